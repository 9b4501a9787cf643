"""Tracers for other threads, tasks and interrupt handlers.

A track's log is a ring. The track writes it, and the root tracer frames and sends it. Each
number that they share has one writer, so neither ever waits for the other.
"""

from . import _frames, _log, const
from ._log import put
from ._words import Words
from .error import Error
from .outlet import set_up
from .spans import _put_block
from .tracer import Tracer

if False:
    from typing import Any

_PAGE = const(0x22)
_TIME = const(0x24)
_OPEN = const(0x29)
_COUNT_MASK = const(0xFFFFFFF)
_EVENTS_FIELD = const(4)
_BLOCK_FIELD = const(7)
_LONG_NAME = const(3)
_TRACK_FULL = const(6)
_FAILED = const(8)
_UNSENT = const(9)
_KEY_BITS = const(0x3FFF0000)
_DELEGATE_BIT = const(0x10000)
_DETAIL_NOTE = const(0x4000)
_AFTER_SEND = const(1)
_NEW_BLOCK = const(3)
_ANNOUNCING = const(4)
_TALLYING = const(7)

_SPARE = const(8)  # words that are kept free for a time, or for a span from the quick path


class Track(Tracer):
    """The writer's side. When the ring is full, events are dropped and counted."""

    def __init__(
        self,
        tracer: Tracer,
        name: str,
        buffer_size: int = 1024,
        max_names: int = 32,
        max_open: int = 16,
    ) -> None:
        root = tracer._log.root
        super().__init__(
            Ring(root),
            root.clock,
            buffer_size=buffer_size,
            max_names=max_names,
            max_name_length=root.max_name_length,
            max_open=max_open,
            max_metadata=root.max_metadata,
        )
        set_up("_set_up_track").start(self._log, name)

    def flush(self) -> bool:
        """Only the root writes to the sink: this has it do so at its next call."""
        self._log.root.due = True
        self._log.root.shut()
        return True

    def close(self, failed: bool = False) -> "bool | Error":
        """Stop recording on this track. The root goes on, and sends what the track holds."""
        if self._log.busy:
            return Error.InvalidState
        self._log.closed = True
        self._log.shut()
        return self.flush()


class Ring:
    """Where a track may write. Its methods take the places of those that send a root's frames."""

    log: "Any"
    tail: int  # the root has sent everything before this
    top: int  # where the records ended when the ring last started over
    mark: int  # The root is asked to send whenever the words pass this,
    stride: int  # which then moves on by so many.
    most_words: int  # of a record's tensors
    longest: int  # and of a whole record

    new_words = Words

    def __init__(self, root: "Any") -> None:
        self.root = root

    def attach(self, log: "Any", size: int) -> None:
        """Called by the constructor, before the log has its words."""
        self.log = log
        self.tail = self.top = self.mark = 0
        self.stride = size // 20
        self.most_words = size // 8 + 12
        # The longest record must fit before or after any place.
        self.longest = max(log.capacity - log.full, self.most_words + 16)
        log.capacity = max(size // 5 + 32, 2 * (self.longest + _SPARE) + 2)
        log.services = [self]
        log.ring = self
        log.enter, log.leave, log.emit, log.room = self.enter, self.leave, self.emit, self.room

    def find_room(self, count: int) -> bool:
        """Make sure of unbroken room for so many words."""
        log = self.log
        tail = self.tail
        if tail <= log.words.at > log.capacity - count and tail > count:
            self.top = log.words.at
            log.tally = log.tally + self.top & _COUNT_MASK
            log.words.at = 0
        return log.words.at + count <= self._end(tail)

    def _end(self, tail: int) -> int:
        return self.log.capacity if tail <= self.log.words.at else tail - 1

    def room(self, log: "Any") -> "bool | Error | None":
        """None if the record fits. A report of an open span that does not is no lost event."""
        kind = log.record[0] & 31
        if kind == _TIME & 31 or self.find_room(len(log.record) + _SPARE):
            return None
        return kind == _OPEN & 31 or _log.fail(log, _TRACK_FULL)

    def enter(self, log: "Any") -> "bool | Error":
        """Begin a call, if there is room for the time and the block."""
        if not self.find_room(3 * _SPARE):
            return _log.fail(log, _TRACK_FULL)
        return enter(log)

    def leave(self, log: "Any") -> None:
        """Tell the quick path how far it may write."""
        log.full = min(self.mark, self._end(self.tail) - _SPARE)
        if self.mark - log.words.at > self.stride:  # The ring has started over.
            log.due = True
        _log.leave(log)

    def serve(self, phase: int) -> None:
        """When this track begins a block, have the others notice it at their next event."""
        if phase == _NEW_BLOCK:
            self.root.newest = self.log.block
            for log in self.root.logs:
                log.shut()

    def emit(self, log: "Any") -> None:
        """Ask the root to send."""
        self.mark = log.words.at + self.stride
        log.full = min(self.mark, self._end(self.tail) - _SPARE)
        log.opened = log.now
        log.due = False
        self.root.due = True
        self.root.shut()


def enter(log: "Any") -> "bool | Error":
    """As `_log.enter`, and join any block that another track has begun."""
    _log.enter(log)
    key = log.root.newest
    return log.head[_BLOCK_FIELD] == key or _put_block(log, key, -1, -1)


class Cut:
    """Where a track's log ended between two of its calls. Its fields are named as a log's."""

    head: "list[int]"
    at: int
    tally: int
    now: int
    wraps: int
    serial: int

    def take(self, log: "Any") -> bool:
        """False if the track was in the middle of a call."""
        self.at = log.words.at
        self.serial = log.serial
        if log.busy:
            return False
        self.tally = log.tally
        self.now = log.last
        self.wraps = log.wraps
        for index in range(len(self.head)):
            self.head[index] = log.head[index]
        if log.viper is not None and not log.viper.peek(self):
            return False
        self.head[_EVENTS_FIELD] = self.tally + self.at & _COUNT_MASK
        return not log.busy


class Reader:
    """The root's side of a track: a service that runs between two of the root's own frames."""

    log: "Any"
    sent: Cut  # where the last frame ended, which is the next frame's head
    next: Cut
    check: Cut  # taken after `next`, to see that the track has not moved meanwhile
    young: "list[int]"  # the entry, start and detail of each span that was young at `next`
    count: int  # the items of that list that are in use
    owed: int  # names to repeat at once
    sends_all: bool  # the next turn waits for the track, and sends all of those

    def serve(self, phase: int) -> None:
        """Send what the track has written since the last turn."""
        log = self.log
        if phase == _AFTER_SEND:
            while self._take_cut() and (
                self.next.at != self.sent.at
                or self.next.serial != self.sent.serial
                or self.owed
                or not log.empty
            ):
                self._send_frame(log.root)
                if not self.owed:
                    break
            self.sends_all = False
        elif phase == _NEW_BLOCK:
            log.root.newest = log.root.block
            log.shut()
        elif phase == _ANNOUNCING:
            self.owed = len(log.keys)
            self.sends_all = True
        elif phase == _TALLYING:
            log.closed = self.sends_all = True
            log.shut()
            count = (self.next if self._take_cut() else self.sent).head[_EVENTS_FIELD]
            for phase in range(_LONG_NAME, _FAILED + 1):  # the causes that drop an event
                count += log.status[phase] & 0xFFFFFF
            log.root.others = log.root.others + count & _COUNT_MASK

    def _take_cut(self) -> bool:
        """False if the writer was never between two calls. The next send then tries again."""
        count = 2000 if self.sends_all else 40
        while count:
            count -= 1
            try:
                if self.next.take(self.log) and self._copy_young():
                    return True
            except Exception:  # The writer has changed a table meanwhile.
                pass
        return False

    def _is_still(self) -> bool:
        """A call that writes nothing may still change how the events are counted."""
        cut = self.check
        is_same = cut.take(self.log) and cut.at == self.next.at and cut.now == self.next.now
        return is_same and cut.serial == self.next.serial and cut.head == self.next.head

    def _copy_young(self) -> bool:
        """A span that is open after a cut ends after it too, so its report precedes its record."""
        self.count = 0
        for key in self.log.young:  # While the writer is at work a key may be junk, unsafe to use.
            self.young[self.count] = key
            self.count += 3
        if not self._is_still():
            return False
        for at in range(0, self.count, 3):
            key = self.young[at]
            self.young[at + 1] = self.log.young.get(key, 0) + (key & _KEY_BITS)
            self.young[at + 2] = self.log.notes.get(key | _DETAIL_NOTE)
        if self.log.viper is not None:
            self.log.viper.list_open(self)
        return self._is_still()

    def see(self, key: int, start: int, detail: int) -> None:
        """Viper tells of a span that is on its stack."""
        self.young[self.count] = key
        self.young[self.count + 1] = start
        self.young[self.count + 2] = detail
        self.count += 3

    def _send_frame(self, root: "Any") -> None:
        """The records that the track has not written itself are put together in the root's."""
        log = self.log
        log.empty = 1
        _frames.put_head(root, self.sent)
        if not (_frames.put_next_name(root, log) or self.owed):
            _frames.put_next_name(root, log)
        _frames.put_status(root, log.status)
        _add(_frames.begin(root, root.packer.KIND), root.record, 0, len(root.record))
        at = self.sent.at
        if self.next.at < at:
            _add(root, log.words.array, at, log.ring.top)
            at = 0
        _add(root, log.words.array, at, self.next.at)
        while self.count:
            self.count -= 3
            self._put_open(root, self.count)
            _add(root, root.record, 0, len(root.record))
        if root.crc < 0 or not root.packer.finish(root):
            _log.fail(root, _UNSENT)
        self.owed = max(0, self.owed - 1)
        # Swapped, not copied: a KeyboardInterrupt must find one cut or the other.
        self.sent, self.next = self.next, self.sent
        log.ring.tail = self.sent.at

    def _put_open(self, root: "Any", at: int) -> None:
        key = self.young[at]
        put(_log.record(root, 0), 0, _OPEN)
        put(root, self.next.now - self.young[at + 1])
        put(put(root, _log.number_of(key)), 0)
        at = root.delegate_id(self.young[at + 2]) if key & _DELEGATE_BIT else -1
        put(put(root, at), key)


def _add(root: "Any", words: "Any", at: int, end: int) -> None:
    """Add to a frame that may be longer than the root's text, and is then written in parts.

    Once the sink has refused a part, the root's `crc` is negative.
    """
    while at < end and root.crc >= 0:
        count = min(end, at + (len(root.text) - root.length) // 6 - 4)
        if count > at:
            count += words[count - 1] < 0 and words[count - 1] & 31 == _PAGE & 31  # and its cell
            root.packer.add(root, words, at, count)
            at = count
        else:
            count, root.length = root.length, 0
            root.crc = _frames.crc(root.text, count, root.crc)
            if not root.outlet.write(root.text, 0, count):
                root.crc = -1
