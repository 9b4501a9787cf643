"""The viper versions of the quick path in _log.py, and of _frames.py's two loops.

Viper reads an array much faster than attributes, so this quick path keeps its own state behind the
log's words, with a stack of the newest open spans. It hands that state to the general path at the
start of each call there, and takes it back at the end. It keeps the low 30 bits of each reading.

The code works around two bugs in viper. On Thumb and RISC-V, MicroPython 1.26 and 1.27 overwrite a
bare variable that indexes a ptr32. Before 1.21, `ptr[constant]` overwrites a computed operand to
its left.
"""

import micropython

from . import _log, const
from ._words import Words

if False:
    from typing import Any

    from micropython import ptr8, ptr32, uint

_CELLS = const(0x21)
_PAGE = const(0x22)
_SPAN = const(0x70)
_BIAS = const(0x1000000)
_MORE = const(31)
_CRC_FACTOR = const(0x20408)
_LARGE = const(2)
_REENTERED = const(7)
_CELL_NAME_BITS = const(0x3F000000)
_KEY_BITS = const(0x3FFF0000)
_HANDLE_BIT = const(0x20000)
_DELEGATE_BIT = const(0x10000)
_DETAIL_NOTE = const(0x4000)
_SERIAL_MASK = const(0x3FFF)
_LAST_SERIAL = const(16000)
_WINDOW = const(64)
_LOW_BITS = const(0x3FFFFFFF)

# The words of the state.
_MODE = const(0)  # _SUSPENDED, _READY or _IN_CALL
_SINCE = const(1)  # as the log's attributes of these names
_LAST = const(2)
_SERIAL = const(3)
_LIMIT = const(4)
_CURRENT = const(5)  # the log's `instruction`, or _LARGE if that is no word
_LEFT = const(6)  # the bytes from the next word of the log up to this state
_FULL = const(7)  # what they are once the frame is full
_UNCOUNTED = const(8)  # words written that are not events
_TOP = const(9)  # the end of the stack
_CEILING = const(10)
_STACK = const(11)

# An open span on the stack.
_ITS_ENTRY = const(0)
_ITS_START = const(1)
_ITS_DETAIL = const(2)
_ITS_SIZE = const(3)
_DEEPEST = const(16)

_SUSPENDED = const(0)
_READY = const(1)
_IN_CALL = const(2)
_SHUT = const(0x10000000)  # as _FULL: more than any log has


# The viper functions call nothing, which lets `etwire flash` compile them to a third of the size.


@micropython.viper
def push(address: int, entry: int, ms: int, now: int) -> int:
    """Open a span with a key, under the current instruction. Gives its entry, or 0 if it cannot."""
    state = ptr32(address)
    if state[_MODE] != _READY:
        return 0
    state[_MODE] = _IN_CALL
    ms -= state[_SINCE]
    detail = state[_CURRENT]
    if detail and not entry & _DELEGATE_BIT:
        entry |= _HANDLE_BIT
    if (
        ms & _LOW_BITS - _WINDOW + 1
        or detail == _LARGE
        or state[_TOP] >= state[_CEILING]
        or state[_LEFT] <= state[_FULL]
        or state[_SERIAL] >= state[_LIMIT]
    ):
        state[_MODE] = _READY
        return 0
    state[_SERIAL] += 1
    entry |= state[_SERIAL]
    span = ptr32(int(state) + (state[_TOP] << 2))
    span[_ITS_ENTRY] = entry
    span[_ITS_START] = now & _LOW_BITS
    span[_ITS_DETAIL] = detail
    state[_TOP] += _ITS_SIZE
    state[_MODE] = _READY
    return entry


@micropython.viper
def annotate(address: int, entry: int, detail: int) -> int:
    """Give the newest span another detail. 0 if a callback has taken it off the stack."""
    state = ptr32(address)
    span = ptr32(address + (state[_TOP] - _ITS_SIZE << 2))
    if state[_TOP] == _STACK or span[_ITS_ENTRY] != entry:
        return 0
    span[_ITS_DETAIL] = detail
    return state[_TOP] - _STACK


@micropython.viper
def pop(address: int, entry: int, ms: int, now: int) -> int:
    """End the newest span. 0 if it cannot be done here."""
    state = ptr32(address)
    now &= _LOW_BITS
    if state[_MODE] != _READY:
        return 0
    state[_MODE] = _IN_CALL
    ms -= state[_SINCE]
    span = ptr32(int(state) + (state[_TOP] - _ITS_SIZE << 2))
    step = now - state[_LAST]
    ticks = now - span[_ITS_START]
    if (
        span[_ITS_ENTRY] != entry
        or state[_TOP] == _STACK
        or ms & _LOW_BITS - _WINDOW + 1
        or state[_LEFT] <= state[_FULL]
        or (step | ticks) >> 24
        or entry & _DELEGATE_BIT
        and state[_CURRENT] == _LARGE
    ):
        state[_MODE] = _READY
        return 0
    word = ptr32(int(state) - state[_LEFT])
    if (step | ticks | entry >> 4 & 0xFF000) >> 12:
        if entry & _HANDLE_BIT + _DELEGATE_BIT:
            word[0] = span[_ITS_DETAIL]
            word = ptr32(int(word) + 4)
            if entry & _DELEGATE_BIT and state[_CURRENT]:
                word[0] = state[_CURRENT]
                word = ptr32(int(word) + 4)
        page = entry >> 18 & 63
        if (step | ticks | page << 7) >> 12:
            word[0] = (step - _BIAS << 5) + (_SPAN & 31)
            word[1] = ticks - _BIAS << 5
            word[2] = (page << 6 | entry >> 24) - _BIAS << 5
            word = ptr32(int(word) + 8)
        else:
            if page:
                word[0] = ((page ^ 16) - (16 + _BIAS) << 5) + (_PAGE & 31)
                word = ptr32(int(word) + 4)
            word[0] = entry & _CELL_NAME_BITS | step << 12 | ticks
        page = int(state) - int(word)
        step = state[_LEFT] - page >> 2
        state[_UNCOUNTED] += step
        state[_LEFT] = page
    else:
        word[0] = entry & _CELL_NAME_BITS | step << 12 | ticks
    state[_LEFT] -= 4
    state[_LAST] = now
    state[_TOP] -= _ITS_SIZE
    state[_MODE] = _READY
    return 1


class Viper(Words):
    """A log's words, and its quick path. What that cannot do goes to the log's own methods."""

    def __init__(self, log: "Any", size: int) -> None:
        self.size = size
        super().__init__(self.size + _STACK + min(_DEEPEST, log.free) * _ITS_SIZE)
        self.address = _address_of(self.array) + 4 * self.size
        self.array[self.size + _TOP] = _STACK
        self.log = log
        self.quick, self.coarse, self.fine = log.quick, log.coarse, log.fine
        self.enter, self.leave = log.enter, log.leave
        log.enter, log.leave = _suspend, _resume

    # Viper has no default arguments and no keywords, hence the native functions.

    @micropython.native
    def start(self, name: "Any", chain_id: "Any" = -1, debug_handle: "Any" = 0) -> "Any":
        """Does `start_profiling`."""
        try:
            if chain_id == -1:
                key = self.quick[name]
                if key:
                    key = push(self.address, key, self.coarse(), self.fine())
                    if key:
                        return key
                elif key is False and self.log.window:
                    return key
        except Exception:  # The general path meets it again, and counts it.
            pass
        return self.start_slowly(name, chain_id, debug_handle)

    def open(self, key: int, detail: int) -> "Any":
        """Open a span with a key and any detail. Gives 0, or the general path's refusal, if not.

        That path is asked only for a new window, as a span that it starts has to end there too.
        """
        entry = _try_push(self, key)
        if not entry and self.log.window and not self.log.busy:
            entry = _log.run(self.log, _nothing) and _try_push(self, key)
        if entry and detail and not annotate(self.address, entry, detail):
            self.log.notes[entry | _DETAIL_NOTE] = detail
        return entry

    def start_slowly(self, name: "Any", chain_id: "Any", debug_handle: "Any") -> "Any":
        if type(name) is str and (key := self.quick.get(name)) and (key := self.open(key, 0)) != 0:
            return key
        return _log.run(self.log, _log.start_span, name)

    @micropython.native
    def end(self, entry: "Any") -> "Any":
        """Does `end_profiling`."""
        try:
            if entry and pop(self.address, entry, self.coarse(), self.fine()):
                return True
        except Exception:
            pass
        return entry and _log.finish(self.log, entry)

    def extend(self, record: "Any") -> None:
        if self.at + len(record) > self.size:
            raise IndexError
        self.at = _copy(self.array, self.at, record, len(record))

    def shut(self) -> None:
        """Send the next event down the general path. Any thread may call this."""
        self.array[self.size + _FULL] = _SHUT

    def peek(self, cut: "Any") -> bool:
        """Bring a track's cut up to date. False if the track is writing."""
        state = self.size
        mode = self.array[state + _MODE]
        if mode:
            cut.at = state - (self.array[state + _LEFT] >> 2)
            cut.tally -= self.array[state + _UNCOUNTED]
            cut.now = _restored(cut.now, self.array[state + _LAST])
            cut.serial = self.array[state + _SERIAL]
        return mode != _IN_CALL

    def list_open(self, target: "Any") -> None:
        """Call `target.see` with each span's entry, start and detail, newest first."""
        at = self.size + self.array[self.size + _TOP]
        while at > self.size + _STACK:
            at -= _ITS_SIZE
            start = _restored(self.log.now, self.array[at + _ITS_START])
            target.see(self.array[at + _ITS_ENTRY], start, self.array[at + _ITS_DETAIL])

    def see(self, entry: int, start: int, detail: int) -> None:
        """Move the stack's newest span to where the general path looks for it."""
        self.log.young[entry] = start - (entry & _KEY_BITS)
        if entry & _HANDLE_BIT + _DELEGATE_BIT:
            self.log.notes[entry | _DETAIL_NOTE] = detail
        self.array[self.size + _TOP] -= _ITS_SIZE

    def take_back(self) -> None:
        """Undo `see` for the newest span, so that it can end quickly. Call it last in an action."""
        entry = 0
        for at in self.log.young:
            if at & _SERIAL_MASK > entry & _SERIAL_MASK:
                entry = at
        if self.log.due or self.at + len(self.log.young) >= self.log.full:
            return  # The send that comes next has to find it.
        detail = self.log.notes.get(entry | _DETAIL_NOTE, 0)
        if entry and not detail & _LARGE:
            at = self.size + _STACK
            self.array[at + _ITS_ENTRY] = entry
            self.array[at + _ITS_DETAIL] = self.log.notes.pop(entry | _DETAIL_NOTE, 0)
            self.array[at + _ITS_START] = (
                self.log.young.pop(entry) + (entry & _KEY_BITS) & _LOW_BITS
            )
            self.array[self.size + _TOP] = _STACK + _ITS_SIZE


def _try_push(self: Viper, key: int) -> int:
    try:
        return push(self.address, key, (self.coarse)(), (self.fine)())
    except Exception:  # The general path meets it again, and counts it.
        return 0


def _restored(near: int, low: int) -> int:
    """The reading that has these low bits."""
    return near + ((low - (near & _LOW_BITS) & _LOW_BITS ^ 0x20000000) - 0x20000000)


def _nothing(log: "Any", name: None, value: None) -> bool:
    return True


def _suspend(log: "Any") -> "Any":
    """Hand the state to the general path, unless that has interrupted `push` or `pop`."""
    self = log.viper
    words = self.array
    state = self.size
    if words[state + _MODE] == _IN_CALL:
        return _log.fail(log, _REENTERED)
    if words[state + _MODE]:
        words[state + _MODE] = _SUSPENDED
        self.at = state - (words[state + _LEFT] >> 2)
        log.tally -= words[state + _UNCOUNTED]
        log.serial = words[state + _SERIAL]
        log.last += words[state + _LAST] - (log.last & _LOW_BITS)
    if words[state + _TOP] != _STACK:
        self.list_open(self)
    return (self.enter)(log)


def _resume(log: "Any") -> None:
    """Take the state back."""
    self = log.viper
    if self.array[self.size + _MODE] == _IN_CALL:
        return
    (self.leave)(log)
    since, log.since = log.since, -_WINDOW  # The log's own quick path stays shut.
    if log.ms - since < _WINDOW:
        _set_time(self.address, since, log.last, _last_free_serial(log))
        since = self.size - self.at << 16 | self.size - log.full
        _set_room(self.address, since, min(log.free - len(log.young), _DEEPEST), log.serial)


def _last_free_serial(log: "Any") -> int:
    count = _LAST_SERIAL - log.serial
    for key in log.notes:
        count = min(count, key - log.serial - 1 & _SERIAL_MASK)
    return log.serial + count


@micropython.viper
def _set_time(address: int, since: int, last: int, limit: int) -> int:
    state = ptr32(address)
    state[_SINCE] = since & _LOW_BITS
    state[_LAST] = last & _LOW_BITS
    state[_LIMIT] = limit
    return 0


@micropython.viper
def _set_room(address: int, left: int, free: int, serial: int) -> int:
    """`left` has the words that are left now, above those that will be once the frame is full."""
    state = ptr32(address)
    state[_LEFT] = left >> 16 << 2
    state[_FULL] = (left & 0xFFFF) << 2
    state[_CEILING] = _STACK + free * _ITS_SIZE
    state[_SERIAL] = serial
    state[_UNCOUNTED] = 0
    state[_MODE] = _READY
    return 0


@micropython.viper
def _copy(words: ptr32, at: int, source: ptr32, count: int) -> int:
    """Put so many words at a place, and give their end."""
    target = ptr32(int(words) + (at << 2))
    at += count
    while count:
        count -= 1
        word = source[0]
        target[0] = word
        source = ptr32(int(source) + 4)
        target = ptr32(int(target) + 4)
    return at


@micropython.viper
def _address_of(data: ptr8) -> uint:
    return uint(data)


def add(log: "_log.Log", words: "Any", start: int, end: int) -> None:
    """As `_frames.add`."""
    words = words.array if words is log.viper else words
    log.length = _encode(log.text, log.length, words, start << 15 | end)


@micropython.viper
def _encode(text: ptr8, length: int, source: ptr32, end: int) -> int:
    """`end` has the start above its low 15 bits, as a viper function takes only four arguments."""
    out = ptr8(int(text) + length)
    length = int(source)
    source = ptr32(length + (end >> 15 << 2))
    end = length + ((end & 0x7FFF) << 2)
    tag = 0
    while int(source) != end:
        word = source[0]
        source = ptr32(int(source) + 4)
        if word >> 30:
            tag = word & 31
            word = (word >> 5 & 0x1FFFFFF) - _BIAS
            if tag == _MORE:
                word = word & 0x1FFFFFF | 0x2000000
            elif tag:
                out[0] = tag + (0x20 + ((tag & 16) << 2))
                out = ptr8(int(out) + 1)
            while word + 16 >> 5:
                out[0] = 80 + (word & 31)
                out = ptr8(int(out) + 1)
                word >>= 5
            if tag != _MORE:
                out[0] = 48 + (word & 31)
                out = ptr8(int(out) + 1)
        else:
            if tag != _PAGE & 31:
                tag = _PAGE & 31
                out[0] = _CELLS
                out = ptr8(int(out) + 1)
            out[0] = 48 + (word >> 24)
            out[1] = 48 + (word >> 18 & 63)
            out[2] = 48 + (word >> 12 & 63)
            out[3] = 48 + (word >> 6 & 63)
            out[4] = 48 + (word & 63)
            out = ptr8(int(out) + 5)
    return int(out) - int(text)


@micropython.viper
def crc(text: ptr8, count: int, value: int) -> int:
    """As `_frames.crc`."""
    count += int(text)
    while int(text) != count:
        value = (text[0] ^ value & 127) * _CRC_FACTOR ^ value >> 7
        text = ptr8(int(text) + 1)
    return value
