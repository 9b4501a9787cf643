"""Tracers for other threads, tasks and interrupt handlers.

A track's log is a ring. The track writes it, and the root tracer frames and sends it. Each
number that they share has one writer, so neither ever waits for the other.
"""

from . import _log, const
from .error import Error
from .outlet import set_up
from .tracer import Tracer, _choose_path

if False:
    from typing import Any

_BIAS = const(0x1000000)
_COUNT_MASK = const(0xFFFFFFF)
_EVENTS_FIELD = const(4)
_LONG_NAME = const(3)
_TRACK_FULL = const(6)
_FAILED = const(8)
_DELEGATE_BIT = const(0x10000)
_AFTER_SEND = const(1)
_NEW_BLOCK = const(3)
_ANNOUNCING = const(4)
_TALLYING = const(7)


class Track(Tracer):
    """The writer's side. When the ring is full, events are dropped and counted."""

    start_profiling = Tracer.start_profiling
    end_profiling = Tracer.end_profiling

    _tail: int  # the root has sent everything before this
    _top: int  # where the records ended when the ring last started over
    _reserve: int  # the most words that one call writes

    def __init__(
        self,
        root: Tracer,
        name: str,
        buffer_size: int = 1024,
        max_names: int = 32,
        max_open: int = 16,
    ) -> None:
        super().__init__(
            root,
            root.clock,
            buffer_size=buffer_size,
            max_age_ms=root._caps[1],
            max_names=max_names,
            max_name_length=root._max_name_length,
            max_open=max_open,
            max_metadata=root._max_metadata,
        )
        set_up("_set_up_track").start(self, name)

    def _find_room(self, extra: int) -> "bool | Error":
        """Make sure of unbroken room for a record and `extra` words."""
        tail = self._tail
        extra += self._reserve
        if tail <= self._at > len(self._log) - extra and tail > extra:
            self._tally = self._tally + self._at & _COUNT_MASK
            self._top = self._at
            self._at = 0
        end = len(self._log) if tail <= self._at else tail - 1
        # The track leaves the quick path at each quarter of the ring, which is how the root learns
        # that the ring is filling.
        if not 0 < self._full - self._at <= self._caps[0] // 20:
            self._full = self._at + self._caps[0] // 20
            self.flush()
        self._full = min(self._full, end - self._reserve - 4)
        return self._at + extra <= end or _log.fail(self, _TRACK_FULL)

    def flush(self) -> bool:
        """Only the root writes to the sink: this has it do so at its next call."""
        self._root._due = True
        _choose_path(self._root)
        return True

    def close(self, failed: bool = False) -> "bool | Error":
        """Stop recording on this track. The root goes on, and sends what the track holds."""
        if self._busy:
            return Error.InvalidState
        self._closed = True
        _choose_path(self)
        return self.flush()


class Cut:
    """Where a track's log ended between two of its calls. Its fields are named as a tracer's."""

    _head: "list[int]"
    _at: int
    _tally: int
    _now: int
    _last: int
    _epoch: int

    def take(self, track: Track) -> bool:
        """False if the track was in the middle of a call, or made one meanwhile."""
        self._at = at = track._at
        if track._busy:
            return False
        self._tally = track._tally
        self._last = track._last
        self._epoch = track._epoch
        for field in range(len(self._head)):
            self._head[field] = track._head[field]
        if track._viper and not track._viper.peek(track, self):
            return False
        self._now = self._last
        self._head[_EVENTS_FIELD] = self._tally + self._at & _COUNT_MASK
        return not track._busy and track._at == at


class Reader:
    """The root's side of a track: a service that runs between two of the root's own frames.

    For `report_open`, it stands in for the track, with a copy of its open spans.
    """

    track: Track
    _root: "Any"
    _sent: Cut  # where the last frame ended, which is the next frame's head
    _next: Cut
    _sends_all: bool  # the next turn sends everything, with all names
    _held: "dict[int, int]"
    _epochs: "dict[int, int]"
    _ids: "dict[int, int]"  # the delegate ids of those that were open at the last look
    _last: int
    _epoch: int
    _changed: bool  # some of them have yet to be reported

    def serve(self, phase: int) -> None:
        """Send what the track has written since the last turn."""
        track = self.track
        if phase == _AFTER_SEND:
            frames = len(track._keys) + track._max_open if self._sends_all else 1
            while frames and self._take_cut() and self._has_news():
                self._send_frame()
                frames -= 1
            self._sends_all = False
        elif phase == _NEW_BLOCK:
            _choose_path(track)  # the next event notices the block
            _choose_path(self._root)
        elif phase == _ANNOUNCING:
            track._owed = len(track._keys) - 1
            self._sends_all = True
        elif phase == _TALLYING:
            track._closed = self._sends_all = True
            _choose_path(track)
            events = (self._next if self._take_cut() else self._sent)._head[_EVENTS_FIELD]
            for phase in range(_LONG_NAME, _FAILED + 1):  # the causes that drop an event
                events += track._status[phase] & 0xFFFFFF
            self._root._others = self._root._others + events & _COUNT_MASK

    def _take_cut(self) -> bool:
        tries = 2000 if self._sends_all else 40
        while tries and not (self._next.take(self.track) and self._copy_open()):
            tries -= 1
        return tries > 0  # if the writer was never between two calls, the next send tries again

    def _has_news(self) -> "Any":
        if self._next._at != self._sent._at or self.track._changed or self._changed:
            return True
        return self._sends_all and self.track._owed

    def _copy_open(self) -> bool:
        """A span that is open after a cut ends after it too, so its report precedes its record."""
        self._last = self._next._last
        self._epoch = self._next._epoch
        while self._ids:
            del self._ids[min(self._ids)]
        try:
            self._list_open(self.track._held)
            self._list_open(self.track._young)
            if self.track._viper:
                self.track._viper.list_open(self.track, self)
        except (KeyError, RuntimeError):  # the writer changed a table meanwhile
            return False
        self._changed = False
        while self._drop_ended():
            pass
        return True

    def _list_open(self, starts: "dict[int, int]") -> None:
        for entry in starts:
            self._see(entry)

    def _see(self, entry: int, start: "Any" = None, detail: int = 0) -> None:
        if start is None:
            start = (self.track._young if entry in self.track._young else self.track._held)[entry]
        if entry & _DELEGATE_BIT:
            detail = (detail >> 5) + _BIAS if detail else self.track._delegate_id(entry)
        self._ids[entry] = detail
        if entry not in self._held and (
            len(self._held) < self.track._max_open or self._drop_ended()
        ):
            detail = self._epoch + ((self._last - start) // self.track._sixteenth + 8 >> 4)
            detail = self.track._epochs.get(entry, detail)
            self._epochs[entry] = min(detail, ~detail)
            self._held[entry] = start

    def _drop_ended(self) -> bool:
        """Forget one span that has not been seen again. False if there is none."""
        for entry in self._held:
            if entry not in self._ids:
                del self._held[entry], self._epochs[entry]
                return True
            self._changed = self._changed or self._epochs[entry] < 0
        return False

    def _delegate_id(self, entry: int) -> int:
        return self._ids[entry]

    def _send_frame(self) -> None:
        """The head and the notes are put together in the free part of the root's log."""
        root = self._root
        root._end = root._at
        _log.put_head(root, self._sent)
        root._packer.add(root._packer.start(root, 69), root._log, root._at, root._end)
        self._add_ring(root, self._sent._at)
        root._end = root._at
        _log.put_notes(root, self.track)
        _log.report_open(root, self)
        root._packer.add(root, root._log, root._at, root._end)
        root._packer.finish(root)
        # Swapped, not copied: a KeyboardInterrupt must find one cut or the other.
        self._sent, self._next = self._next, self._sent
        self.track._tail = self._sent._at

    def _add_ring(self, root: "Any", at: int) -> None:
        if self._next._at < at:
            root._packer.add(root, self.track._log, at, self.track._top)
            at = 0
        root._packer.add(root, self.track._log, at, self._next._at)
