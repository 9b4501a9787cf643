"""The small tracer: its state, the quick path, blocks, counters and marks. Tracer extends it."""

import struct

from . import _log, const
from ._log import admit, commit, fail, put, record, run, send, serve
from .error import Error
from .outlet import set_up

try:
    from . import _fast

    _fast.suspend  # noqa: B018  (fails for whatever stands in for the module)
except Exception:  # no viper here, code for another processor, or no memory for machine code
    _fast = None  # type: ignore[assignment]

if False:
    from collections.abc import Callable
    from typing import Any

    from ._log import Result
    from .clock import Clock
    from .outlet import Outlet

    Entry = int | Error  # False if it was filtered out

_PAGE = const(0x22)
_END = const(0x2E)
_SPAN = const(0x70)
_COUNTER = const(0x73)
_MARK = const(0x74)
_BIAS = const(0x1000000)
_TRACK_FIELD = const(5)
_BLOCK_FIELD = const(7)
_INVALID = const(1)
_UNSENT = const(9)
_SERIAL_MASK = const(0x3FFF)
_OUTER_BIT = const(0x8000)
_DELEGATE_BIT = const(0x10000)
_DETAIL_BIT = const(0x20000)
_WIDE_BITS = const(0xFE0000)
_CELL_NAME_BITS = const(0x3F000000)
_MOST_YOUNG = const(32)
_NEW_BLOCK = const(3)
_ANNOUNCING = const(4)
_CLOSING = const(5)
_FAILING = const(6)
_TALLYING = const(7)
_CLOSED = const(8)
_AS_SPAN = const(0)
_AS_INSTANT = const(1)

try:
    _LOWEST = -1 << 8 * struct.calcsize("<q") - 1  # a literal would not load without long integers
    _HIGHEST = ~_LOWEST
except OverflowError:
    _LOWEST = _HIGHEST = 0


class SpanTracer:
    """Records spans and streams them to a sink, in little heap. No recording call raises.

    What follows is all of its state, to which _set_up.py gives the first values.
    """

    # The log: an array of words that holds the frame being filled.
    _log: "Any"
    _at: int  # the end of the finished records
    _end: int  # the end of the record that is being written
    _caps: "tuple[int, int]"  # `buffer_size` and `max_age_ms`, as given
    _full: int  # the frame is sent once `_at` gets here
    _prefix: int  # the end of the words that are the same in every frame
    _empty: int  # up to here the frame holds nothing worth sending
    _tally: int  # This plus `_at` is the number of events so far.
    _head: "list[int]"  # the fields of a HEAD record, as of now
    _due: bool  # the frame is to be sent, though it is not full

    # The one writer, and its refusals.
    _busy: "bool | None"  # a call is writing to the log
    _action: "Any"  # what it runs, and with which arguments; OVERTAKEN once it has run
    _name: "Any"
    _value: "Any"
    _closed: bool
    _status: "list[int]"  # the fields of a STATUS record
    _changed: bool  # The status has changed since it was last sent.

    # Time, in readings of the fine clock.
    clock: "Clock"
    _now: int  # the general path's last reading, which its records bear
    _epoch: int  # the wraps before it
    _since: int  # the coarse clock's reading that was taken with it
    _last: int  # the time of the last record or cell
    _opened: int  # the frame's age counts from here
    _age: int  # at so many ticks the frame is due
    _sixteenth: int  # of the period
    _lap: "Any"  # turns coarse ticks into sixteenths: a factor, a divisor, and the top reading
    _watch: "Any"  # stands in where the clock has no coarse one of milliseconds

    # The quick path may run while the coarse clock reads `_ms`, and start spans up to `_limit`.
    _read: "Callable[[], int]"
    _coarse: "Callable[[], int]"
    _step: int  # fine ticks in a coarse one
    _is_plain: bool  # False while every event has to take the general path
    _ms: "int | None"
    _limit: int
    _serial: int  # of the newest entry
    _viper: "Any"  # the module _fast, where it takes the quick path's place
    _words: "Any"  # its state, and that array's address
    _address: int
    _origin: int  # the reading from which its times count

    # Open spans, by entry. The quick path knows only the young ones.
    _young: "dict[int, int]"  # the starts of those that began in this frame
    _held: "dict[int, int]"  # the starts of the rest
    _epochs: "dict[int, int]"  # and their epochs, inverted until the host has been told of them
    _notes: "dict[int, int]"  # their details, and what a Span held before it was entered again
    _max_open: int

    # Names.
    _names: "list[Any]"  # by number
    _keys: "dict[Any, int]"  # see `key_of`; inverted while the name is muted
    _number: int  # of the name that was admitted last
    _max_name_length: int
    _max_metadata = 0
    _cursor: int  # the name that was repeated last
    _owed: int  # names to repeat as soon as there is room
    _rest: int  # full frames to send before a name is repeated again
    _scratch: bytearray  # bytes on their way from a name or a buffer into the log
    _stage: "Any"  # the BytesIO that copies them there

    # Frames. Only a root has these.
    _outlet: "Outlet"
    _packer: "Any"  # the module _text or _base64
    _boot: int
    _sequence: int
    _text: bytearray  # the part of a frame that has not been written yet
    _length: int
    _crc: "Any"

    # The tracer's root, its blocks, its filters and the current instruction.
    _root: "Any"  # itself, unless it is a track
    _services: "list[Any]"
    _block: int  # on the root: the key of the newest block of any track
    _blocks: int  # how many this track has begun
    _others: int  # at the close: the events of all other tracks
    _bundled: int  # the next block's bundled input index
    _gate: "Any"  # this track's part of the filters, once there are any
    _instruction: int  # the word for the current chain and handle, or 0

    def __init__(
        self,
        sink: "Any" = None,
        clock: "Clock | None" = None,
        *,
        buffer_size: "int | None" = None,
        max_age_ms: int = 200,
        max_names: int = 32,
        max_name_length: int = 96,
        max_open: int = 16,
        wait_ms: int = 250,
        may_allocate: "bool | None" = None,
    ) -> None:
        caps = buffer_size, max_age_ms, max_names, max_name_length, max_open
        set_up().tracer(self, sink, clock, caps, wait_ms, may_allocate, _fast)

    def __enter__(self) -> "Any":
        return self

    def __exit__(self, kind: "Any", value: "Any", traceback: "Any") -> None:
        self.close(bool(kind) and kind is not SystemExit)

    # The quick path, on which a short span becomes one word, its cell. Each bytecode here costs a
    # twentieth of the floor that docs/performance.md defines, so run `make bench` after any change.
    # `(self._read)()` is quicker than the same call without its brackets.

    def start_profiling(self, name: "Any", chain_id: int = -1, debug_handle: int = 0) -> "Any":
        """Open a span, and give its entry. With chain -1 it takes the current chain and handle."""
        if chain_id != -1:
            detail = self._pair(chain_id, debug_handle)
            return self._start(name, detail)
        entry = _start_quickly(self, name)
        return self._start(name, 0) if entry is None else entry

    def end_profiling(self, entry: "Any") -> "Any":
        """End a span. Entries may end in any order, and a falsy one is passed through."""
        if entry is False:
            return False
        if not self._busy:
            try:
                if entry in self._young and _end_quickly(self, entry):
                    return True
                self._busy = None  # within the `try`, where Ctrl-C cannot skip it
            except Exception:  # the general path meets it again, and counts it
                self._busy = None
            except BaseException:
                self._busy = None
                raise
        return self._finish(entry, None)

    if _fast:
        start_profiling = _fast.start_profiling  # noqa: F811
        end_profiling = _fast.end_profiling  # noqa: F811

    def _renew(self) -> bool:
        """Let the quick path go on for this coarse tick, and for as many spans as there is room."""
        ms = self._coarse()
        if self._busy or not 0 <= ms - self._since < _log.window(self):
            return False
        self._ms = ms
        self._serial &= _SERIAL_MASK
        ms = min(_MOST_YOUNG, self._max_open - len(self._held), self._full - self._at)
        self._limit = self._serial + ms - len(self._young)
        return self._serial < self._limit

    # The general path of spans. A Tracer overrides these to add chains, handles and delegates.

    def _pair(self, chain_id: int, debug_handle: int) -> "Any":
        return fail(self, _INVALID)

    def _start(self, name: "Any", detail: "Any") -> "Entry":
        return run(self, _start, name) if detail == 0 else detail

    def _finish(self, entry: "Any", metadata: "Any") -> "Any":
        if entry is None or entry is False or type(entry) is Error or entry == 0:
            return entry
        metadata = run(self, type(self)._end_span, entry, metadata)  # the result
        if not (metadata or self._busy) and type(entry) is int:
            if self._viper:
                self._viper.park(self)
            _forget(self, entry)  # its event is lost, but its entry must not leak
        return metadata

    def _end_span(self, entry: int, metadata: "Any") -> "Result":
        _log.settle(self)
        if entry not in self._held:
            raise ValueError
        _log.put_span(record(self, _SPAN), self, entry, self._now)
        metadata = self._commit_span(entry, metadata)
        _forget(self, entry)
        return metadata

    def _commit_span(self, entry: int, metadata: "Any") -> "Result":
        return commit(self, 1)

    def span(self, name: "str | None") -> "Span":
        """A context manager to make once and enter many times."""
        return Span(self, name)

    def create_event_block(self, name: "str | None") -> "Result":
        """Begin a run. Events before the first block go into one named `Default`."""
        return run(self, _begin_block, name)

    def counter(self, name: str, value: "int | float") -> "Result":
        """Record a number that is sampled over time."""
        return run(self, _counter, name, value)

    def mark(self, name: str) -> "Result":
        """Record an instant."""
        return run(self, _mark, name)

    def flush(self) -> "Result":
        """Send what is buffered, and tell the host which spans are open."""
        return Error.InvalidState if self._busy else run(self, _flush)

    def close(self, failed: bool = False) -> "Result":
        """Send everything, with all names, and end the stream.

        `failed` says that an exception is ending the program, which empties a flight recorder.
        """
        if self._closed or self._busy:
            return self._closed or Error.InvalidState
        result = run(self, _flush, _FAILING if failed else _CLOSING)
        self._closed = True
        serve(self, _CLOSED)
        return result

    def closed(self) -> bool:
        """Whether the tracer has been closed."""
        return self._closed


def _start_quickly(t: "Any", entry: "Any") -> "Any":
    """Turns a name into its entry. False if it is muted; None if the general path is needed."""
    try:
        if t._serial < t._limit and (t._coarse)() == t._ms or t._renew():
            entry = t._keys[entry]
            if entry < 0:
                return False
            t._serial += 1
            entry |= t._serial
            if t._instruction:
                entry |= _DETAIL_BIT
                t._notes[entry] = t._instruction
            t._young[entry] = (t._read)()
            return entry
    except Exception:
        pass
    return None


def _end_quickly(t: "Any", entry: int) -> "bool | None":
    """Write a span's cell, and any words before it. If it cannot, `_busy` may be left set."""
    if (t._coarse)() == t._ms or t._renew():
        t._busy = True
        now = (t._read)()
        step = now - t._last
        ticks = now - t._young[entry]
        if not (step | ticks) >> 12:
            ticks |= entry & _CELL_NAME_BITS | step << 12
            if entry & _WIDE_BITS:
                step = _put_prefix(t, entry)
                if not step:
                    return None
                t._notes.pop(entry, 0)
                t._at += step  # no jump, and so no Ctrl-C, comes between here and the end
                t._tally -= step
                t._limit -= step
            t._log[t._at] = ticks
            del t._young[entry]
            t._at += 1
            t._last = now
            t._busy = None
            return True
    return None


def _put_prefix(t: "Any", entry: int) -> int:
    """Write a span's detail and its name's page, and give the count of words; 0 if it cannot."""
    at = t._at
    if at + len(t._young) >= t._full or entry & 0x800000 or ~entry in t._notes:
        return 0
    if entry & _DETAIL_BIT:
        t._log[at] = t._notes[entry]
        at += 1
        if entry & _DELEGATE_BIT and t._instruction:
            t._log[at] = t._instruction
            at += 1
    if entry & 0x7C0000:  # pages up to 31 are one signed digit
        t._log[at] = ((entry >> 18 & 31 ^ 16) - (16 + _BIAS) << 5) + (_PAGE & 31)
        at += 1
    return at - t._at


def _start(t: "Any", name: "Any", value: None) -> "Entry":
    return admit(t, name, _AS_SPAN) and _log.start(t, _log.key_of(t._number))


def _forget(t: "Any", entry: int) -> None:
    t._young.pop(entry, 0)
    t._held.pop(entry, 0)
    t._epochs.pop(entry, 0)
    t._notes.pop(entry, 0)


def _begin_block(t: "Any", name: "Any", value: None) -> "Result":
    # A block whose name is refused must still separate one run from the next.
    result = admit(t, name) if name is None or isinstance(name, str) else fail(t, _INVALID)
    if result or t._at <= t._full + 4:
        t._blocks = t._blocks + 1 & 0xFFFFFF
        name = t._number if result else -1
        _log.write_block(t, t._blocks << 5 | t._head[_TRACK_FIELD], name, t._bundled)
        t._root._block = t._head[_BLOCK_FIELD]
        serve(t._root, _NEW_BLOCK)
    return result


def _mark(t: "Any", name: "Any", value: None) -> "Result":
    return admit(t, name, _AS_INSTANT) and commit(record(t, _MARK, t._number), 1)


def _counter(t: "Any", name: "Any", value: "Any") -> "Result":
    return admit(t, name, _AS_INSTANT) and _put_number(record(t, _COUNTER, t._number), value)


def _put_number(t: "Any", value: "Any") -> bool:
    """Finish an event with a kind (0 int, 1 bool, 2 double, 3 long), and a field or eight bytes."""
    if isinstance(value, float):
        struct.pack_into("<d", t._scratch, 0, value)
        _log.put_bytes(put(t, 2), 8)
    elif -0x3FFFFFFF <= value <= 0x3FFFFFFF:
        put(put(t, isinstance(value, bool)), value)
    elif _LOWEST <= value <= _HIGHEST:  # packing a long integer does not allocate, but truncates
        struct.pack_into("<q", t._scratch, 0, value)
        _log.put_bytes(put(t, 3), 8)
    else:
        raise ValueError
    return commit(t, 1)


def _flush(t: "Any", name: "int | None", value: None) -> "Result":
    """`name` is the phase in which the stream ends, if it does."""
    unsent = t._status[_UNSENT]
    if name:
        serve(t, name)
        if name == _FAILING:
            serve(t, _CLOSING)
    while not send(t):
        pass
    if name:
        _repeat_names(t)
        serve(t, _TALLYING)
        commit(record(t, _END, t._others))
        t._closed = True
        send(t)
    t._outlet.sync()
    return unsent == t._status[_UNSENT] or Error.AccessFailed


def _repeat_names(t: "Any") -> None:
    """Send the names of all tracks."""
    t._owed = len(t._keys) - 1
    serve(t, _ANNOUNCING)
    t._changed = True
    while not send(t) or t._owed:
        t._changed = True


class Span:
    """Made once and entered many times, also recursively. Its entries must nest."""

    def __init__(self, tracer: "Any", name: "str | None") -> None:
        self._tracer = tracer
        self._name = name
        self._entry = 0  # the innermost entry
        self._skipped = 0  # how often it has been entered since then without getting an entry
        # The name is announced now, so that an interrupt handler finds it ready. If it is refused,
        # it is refused again on entering.
        if (
            isinstance(name, str)
            and name not in tracer._keys
            and len(tracer._keys) < len(tracer._names)
            and len(name.encode()) <= tracer._max_name_length
        ):
            run(tracer, admit, name)

    def __enter__(self) -> "Span":
        entry = self._tracer.start_profiling(self._name)
        if not entry:
            self._skipped += 1
            return self
        if self._entry:
            self._tracer._notes[entry | _OUTER_BIT] = self._entry
        if self._skipped:
            self._tracer._notes[~(entry | _OUTER_BIT)] = self._skipped
            self._skipped = 0
        self._entry = entry
        return self

    def __exit__(self, kind: "Any", value: "Any", traceback: "Any") -> None:
        if self._skipped:
            self._skipped -= 1
            return
        entry = self._entry
        self._entry = 0
        if self._tracer._notes:
            self._entry = self._tracer._notes.pop(entry | _OUTER_BIT, 0)
            self._skipped = self._tracer._notes.pop(~(entry | _OUTER_BIT), 0)
        self._tracer.end_profiling(entry)
