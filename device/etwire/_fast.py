"""The viper versions of the quick path (spans.py) and of a text frame's two loops (_text.py).

Viper reads an array much faster than attributes, so this quick path keeps its own state in an
array, with a stack of the newest open spans. `suspend` hands that state to the general path, and
`resume` takes it back.

The code works around two bugs in viper. On Thumb and RISC-V, MicroPython 1.26 and 1.27 overwrite a
bare variable that indexes a ptr32. Before 1.21, `ptr[constant]` overwrites a computed operand to
its left.
"""

import sys
from array import array

import micropython

from . import const
from ._log import run, window

if False:
    from typing import Any
    from typing import Any as object  # viper takes only its own type names

    from micropython import ptr8, ptr32, uint

_CELLS = const(0x21)
_PAGE = const(0x22)
_SPAN = const(0x70)
_INSTRUCTION = const(0x7C)
_BIAS = const(0x1000000)
_MORE = const(31)
_HANDLE_BITS = const(18)
_SERIAL_MASK = const(0x3FFF)
_DELEGATE_BIT = const(0x10000)
_DETAIL_BIT = const(0x20000)
_CELL_NAME_BITS = const(0x3F000000)
_MOST_YOUNG = const(32)

# The words of a tracer's `_words`. A number of up to 62 bits has its low 30, and then the rest.
_MODE = const(0)  # _SUSPENDED, _READY or _IN_CALL
_ORIGIN = const(1)  # two words: the tracer's `_origin`, from which the times below count
_SINCE = const(3)  # two words: the window's first coarse reading
_LOG = const(5)  # two words: the log's address
_CALM = const(7)  # the window's length
_LAST = const(8)
_AT = const(9)
_FULL = const(10)
_SERIAL = const(11)
_UNCOUNTED = const(12)  # words written that are not events
_CURRENT = const(13)  # the tracer's `_instruction`
_TOP = const(14)  # the end of the stack
_CEILING = const(15)
_STACK = const(16)

# An open span on the stack.
_ITS_ENTRY = const(0)
_ITS_START = const(1)
_ITS_DETAIL = const(2)
_ITS_SIZE = const(3)
_DEEPEST = const(16)

_SUSPENDED = const(0)
_READY = const(1)
_IN_CALL = const(2)
_BY_NAME = const(1)  # as a detail: look the name up, and take the current instruction


@micropython.viper
def push(t: object, name: object, detail: int) -> int:
    """Open a span, by name or by key, and give its entry.

    Gives -1 if the name is filtered out, and 0 if the general path is needed.
    """
    words = ptr32(int(t._address))
    entry = int(t._keys[name] if detail == _BY_NAME else name)
    # The clocks may raise, so they are read first. If a callback runs in between, `now` is too
    # early.
    ms = int(t._coarse())
    now = int(t._read())
    if words[_MODE] != _READY:
        return 0
    words[_MODE] = _IN_CALL
    ms -= words[_SINCE] | words[_SINCE + 1] << 30
    now -= words[_ORIGIN] | words[_ORIGIN + 1] << 30
    if uint(words[_CALM]) <= uint(ms) or words[_LAST] > now:
        entry = 0
    elif entry < 0:
        entry = -1
    elif words[_TOP] >= words[_CEILING] or words[_AT] >= words[_FULL]:
        entry = 0
    else:
        if detail == _BY_NAME:
            detail = words[_CURRENT]
        if detail:
            entry |= _DETAIL_BIT
        words[_SERIAL] = (words[_SERIAL] & _SERIAL_MASK) + 1
        entry |= words[_SERIAL]
        span = ptr32(int(words) + (words[_TOP] << 2))
        span[_ITS_ENTRY] = entry
        span[_ITS_START] = now
        span[_ITS_DETAIL] = detail
        words[_TOP] += _ITS_SIZE
    words[_MODE] = _READY
    return entry


@micropython.viper
def pop(t: object, entry: int) -> bool:
    """End the newest span. False if the general path is needed."""
    words = ptr32(int(t._address))
    ms = int(t._coarse())
    now = int(t._read())
    if words[_MODE] != _READY:
        return False
    words[_MODE] = _IN_CALL
    ms -= words[_SINCE] | words[_SINCE + 1] << 30
    now -= words[_ORIGIN] | words[_ORIGIN + 1] << 30
    span = ptr32(int(words) + (words[_TOP] - _ITS_SIZE << 2))
    step = now - words[_LAST]
    ticks = now - span[_ITS_START]
    if (
        words[_TOP] == _STACK
        or span[_ITS_ENTRY] != entry
        or uint(words[_CALM]) <= uint(ms)
        or words[_AT] >= words[_FULL]
        or (step | ticks) >> 24
    ):
        words[_MODE] = _READY
        return False
    at = words[_LOG] | words[_LOG + 1] << 30
    at += words[_AT] << 2
    log = ptr32(at)
    if entry & _DETAIL_BIT:
        log[0] = span[_ITS_DETAIL]
        log = ptr32(int(log) + 4)
        if entry & _DELEGATE_BIT and words[_CURRENT]:
            log[0] = words[_CURRENT]
            log = ptr32(int(log) + 4)
    page = entry >> 18 & 63
    if (step | ticks | page << 7) >> 12:
        log[0] = (step - _BIAS << 5) + (_SPAN & 31)
        log[1] = ticks - _BIAS << 5
        log[2] = (page << 6 | entry >> 24) - _BIAS << 5
        log = ptr32(int(log) + 8)
    else:
        if page:
            log[0] = ((page ^ 16) - (16 + _BIAS) << 5) + (_PAGE & 31)
            log = ptr32(int(log) + 4)
        log[0] = entry & _CELL_NAME_BITS | step << 12 | ticks
    at = int(log) - at >> 2
    words[_UNCOUNTED] += at
    words[_AT] += at + 1
    words[_LAST] = now
    words[_TOP] -= _ITS_SIZE
    words[_MODE] = _READY
    return True


# Viper has no default arguments and no `try`, hence the native functions.


@micropython.native
def start_profiling(self: "Any", name: "Any", chain_id: int = -1, debug_handle: int = 0) -> "Any":
    """Open a span, and give its entry. With chain -1 it takes the current chain and handle."""
    try:
        if chain_id == -1:
            entry = push(self, name, _BY_NAME)
        elif debug_handle >> _HANDLE_BITS or chain_id >> 6 or self._gate:
            entry = 0
        else:
            entry = ((chain_id << _HANDLE_BITS | debug_handle) - _BIAS << 5) + (_INSTRUCTION & 31)
            entry = push(self, self._keys[name], entry)
        if entry > 0:
            return entry
        if entry:
            return False
    except Exception:  # the general path meets it again, and counts it
        pass
    if chain_id != -1:
        return self._start(name, self._pair(chain_id, debug_handle))
    return _start_in_next_frame(self, name) or self._start(name, 0)


def _start_in_next_frame(t: "Any", name: "Any") -> int:
    """A span that the general path starts has to end there too, so it only sends the frame here."""
    words = t._words
    if words[_MODE] != _READY or words[_AT] < words[_FULL] or t._root is not t or t._busy:
        return 0
    run(t, _nothing)
    return max(0, open_span(t, name, _BY_NAME))


def _nothing(t: "Any", name: None, value: None) -> None:
    pass


@micropython.native
def open_span(t: "Any", key: "Any", detail: int) -> int:
    """As `push`, but it does not raise."""
    try:
        return push(t, key, detail)
    except Exception:
        return 0


@micropython.native
def end_profiling(self: "Any", entry: "Any") -> "Any":
    """End a span. Entries may end in any order, and a falsy one is passed through."""
    try:
        if not entry:
            return entry
        if pop(self, entry):
            return True
    except Exception:
        pass
    return self._finish(entry, None)


@micropython.viper
def _address_of(data: ptr8) -> uint:
    return uint(data)


@micropython.viper
def encode(text: ptr8, to: int, words: ptr32, at: int, end: int) -> int:
    """Write words as text from `to` on, in at most six characters each. Gives the text's end."""
    out = ptr8(int(text) + to)
    tag = 0
    while at < end:
        word = words[at + 0]
        at += 1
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
def crc(value: int, text: ptr8, end: int, table: ptr32) -> int:
    """Continue a CRC-24 over the start of a text."""
    end += int(text)
    while int(text) != end:
        value = table[(text[0] ^ value) & 127] ^ value >> 7
        text = ptr8(int(text) + 1)
    return value


def prepare(t: "Any") -> None:
    """Give a new tracer this path's state."""
    t._words = words = array("i", bytearray(4 * (_STACK + min(_DEEPEST, t._max_open) * _ITS_SIZE)))
    t._address = _address_of(words)  # which viper reads sooner than the array
    t._origin = t._last
    words[_TOP] = _STACK
    words[_LOG] = _address_of(t._log) & 0x3FFFFFFF
    words[_LOG + 1] = _address_of(t._log) >> 30
    if not sys.maxsize >> 32 and (t.clock.period - 1 | t._since) >> 30:
        t._step = (
            1 << 29 | 1
        )  # closes the window for good: 32 bits would lose a reading's high ones


def suspend(t: "Any") -> bool:
    """Hand the state to the general path. False if that has interrupted `push` or `pop`."""
    words = t._words
    if words[_MODE] == _IN_CALL:
        return False
    if words[_MODE]:
        words[_MODE] = _SUSPENDED
        t._at = words[_AT]
        t._tally -= words[_UNCOUNTED]
        t._serial = words[_SERIAL]
        t._last = t._origin + words[_LAST]
    return True


def park(t: "Any") -> None:
    """Move the spans on the stack to `_young`, where the general path looks for them."""
    words = t._words
    while words[_TOP] > _STACK:
        at = words[_TOP] - _ITS_SIZE
        t._young[words[at]] = t._origin + words[at + _ITS_START]
        if words[at + _ITS_DETAIL]:
            t._notes[words[at]] = words[at + _ITS_DETAIL]
        words[_TOP] = at


@micropython.viper
def resume(t: object):  # type: ignore[no-untyped-def]
    """Take the state back."""
    words = ptr32(t._words)
    calm = int(window(t))
    free = int(t._max_open) - int(len(t._held))
    if free > _MOST_YOUNG:
        free = _MOST_YOUNG
    free -= int(len(t._young))
    if free > _DEEPEST:
        free = _DEEPEST
    if words[_TOP] == _STACK:
        t._origin = t._last
    value = int(t._origin)
    last = int(t._last) - value
    if calm > 0 and free >= 0 and last >= 0 and int(t._full) > 0:
        words[_CALM] = calm
        words[_ORIGIN] = value & 0x3FFFFFFF
        words[_ORIGIN + 1] = value >> 30
        value = int(t._since)
        words[_SINCE] = value & 0x3FFFFFFF
        words[_SINCE + 1] = value >> 30
        words[_LAST] = last
        words[_UNCOUNTED] = 0
        words[_AT] = int(t._at)
        words[_FULL] = int(t._full)
        words[_SERIAL] = int(t._serial)
        words[_CURRENT] = int(t._instruction)
        words[_CEILING] = _STACK + free * _ITS_SIZE
        words[_MODE] = _READY


def interrupt(t: "Any") -> None:
    """Send the next event down the general path. Any thread may call this."""
    t._words[_CALM] = 0


def peek(t: "Any", cut: "Any") -> bool:
    """Bring a track's cut up to date. False if the track was writing meanwhile."""
    words = t._words
    if not words[_MODE]:
        return True
    cut._at = words[_AT]
    if words[_MODE] != _READY:
        return False
    cut._tally = t._tally - words[_UNCOUNTED]
    cut._last = t._origin + words[_LAST]
    return words[_MODE] == _READY and words[_AT] == cut._at


def list_open(t: "Any", reader: "Any") -> None:
    """Show a track's reader each span on the stack."""
    at = _STACK
    while at < t._words[_TOP]:
        detail = t._words[at + _ITS_DETAIL]
        start = t._origin + t._words[at + _ITS_START]
        reader._see(t._words[at], start, detail)
        at += _ITS_SIZE
