"""The small tracer, with its blocks, counters and marks. Tracer extends it."""

from struct import pack_into

from . import _log, const
from ._log import commit, put, put_name, record
from .outlet import set_up

if False:
    from typing import Any

    from ._log import Log, Result
    from .clock import Clock

_NAME = const(0x26)
_BLOCK = const(0x28)
_END = const(0x2E)
_COUNTER = const(0x73)
_MARK = const(0x74)
_BLOCK_FIELD = const(7)
_UNSENT = const(9)
_OUTER_NOTE = const(0x8000)
_NEW_BLOCK = const(3)
_ANNOUNCING = const(4)
_CLOSING = const(5)
_FAILING = const(6)
_TALLYING = const(7)
_CLOSED = const(8)
_AS_INSTANT = const(1)

try:
    _LOWEST = -1 << int("63")  # A literal would not load on a board without long integers.
    _HIGHEST = ~_LOWEST
except OverflowError:
    _LOWEST = _HIGHEST = 0


class SpanTracer:
    """Records spans and streams them to a sink, in little heap. No recording call raises."""

    _log: "Log"

    def __init__(self, sink: "Any" = None, clock: "Clock | None" = None, **caps: "Any") -> None:
        """The keywords are `buffer_size`, `max_age_ms`, `max_names`, `max_name_length`, `max_open`,
        `wait_ms` and `may_allocate`, which docs/device-api.md describes."""
        set_up().start(self, SpanTracer, _log.Log(), clock, sink, **caps)

    def __enter__(self) -> "Any":
        return self

    def __exit__(self, type: "Any", value: "Any", info: "Any") -> None:
        self.close(bool(type) and type is not SystemExit)

    # The constructor puts the log's own methods in front of these two, which saves a call.

    def start_profiling(self, name: "Any") -> "Any":
        """Open a span, and give its entry."""
        return self._log.start(name)

    def end_profiling(self, entry: "Any") -> "Any":
        """End a span. Entries may end in any order, and a falsy one is passed through."""
        return self._log.end(entry)

    def span(self, name: "str | None") -> "Span":
        """A context manager to make once and enter many times."""
        return Span(self, name)

    def create_event_block(self, name: "str | None") -> "Result":
        """Begin a run. Events before the first block go into one named `Default`."""
        return _log.run(self._log, _begin_block, name)

    def counter(self, name: str, value: "int | float") -> "Result":
        """Record a number that is sampled over time."""
        return _log.run(self._log, _counter, name, value)

    def mark(self, name: str) -> "Result":
        """Record an instant."""
        return _log.run(self._log, _mark, name)

    def flush(self) -> "Result":
        """Send what is buffered, and tell the host which spans are open."""
        return _log.Error.InvalidState if self._log.busy else _log.run(self._log, _flush)

    def close(self, failed: bool = False) -> "Result":
        """Send everything, with all names, and end the stream.

        `failed` says that an exception is ending the program, which empties a flight recorder.
        """
        log = self._log
        if log.closed or log.busy:
            return log.closed or _log.Error.InvalidState
        result = _log.run(log, _flush, True, failed)
        log.closed = True
        _log.serve(log, _CLOSED)
        return result

    def closed(self) -> bool:
        """Whether the tracer has been closed."""
        return self._log.closed


def _begin_block(log: "Log", name: "Any", value: "Any") -> "Result":
    result = _log.admit(log, name)  # Even if its name is refused, it separates two runs.
    log.block = log.block + 32 & 0x1FFFFFFF
    if not (value := _put_block(log, log.block, log.number, log.bundled)):
        return value
    _log.serve(log, _NEW_BLOCK)
    return result


def _put_block(log: "Log", key: int, name: int, index: int) -> "Result":
    put(put(record(log, _BLOCK), key), name)
    if not (result := commit(put(log, index), 0)):
        return result
    log.head[_BLOCK_FIELD] = key
    log.head[_BLOCK_FIELD + 1] = name
    log.head[_BLOCK_FIELD + 2] = index
    return True


def _mark(log: "Log", name: "Any", value: None) -> "Result":
    return _log.admit(log, name, _AS_INSTANT) and commit(put(record(log, _MARK), log.number))


def _counter(log: "Log", name: "Any", value: "Any") -> "Result":
    return _log.admit(log, name, _AS_INSTANT) and _put_number(
        put(record(log, _COUNTER), log.number), value
    )


def _put_number(log: "Log", value: "Any") -> "Result":
    """Finish an event with a kind (0 int, 1 bool, 2 double, 3 long), and a field or eight bytes."""
    if isinstance(value, float):
        pack_into("<d", put(log, 2).text, 0, value)
    elif -0x3FFFFFFF <= value <= 0x3FFFFFFF:
        return commit(put(put(log, isinstance(value, bool)), value))
    elif _LOWEST <= value <= _HIGHEST:  # Packing a long integer allocates nothing, but truncates.
        pack_into("<q", put(log, 3).text, 0, value)
    else:
        raise ValueError
    return commit(_log.put_bytes(log, 8))


def _flush(log: "Log", is_last: "bool | None", failed: "bool | None") -> "Result":
    count = log.status[_UNSENT]
    if is_last:
        if failed:
            _log.serve(log, _FAILING)
            _log.send(log)  # A flight recorder is emptied before the names take its room.
        _log.serve(log, _CLOSING)
        _announce(log)
        _log.serve(log, _TALLYING)
        commit(put(record(log, _END), log.others), 0)
        log.window = 0
    _log.send(log)
    log.outlet.sync()
    return count == log.status[_UNSENT] or _log.Error.AccessFailed


def _announce(log: "Log") -> None:
    """Send the names of all tracks."""
    _log.serve(log, _ANNOUNCING)
    for name in log.keys:
        _log.make_room(log)
        if name is not None:
            record(log, _NAME)
            put_name(log, name, log.keys[name])
            commit(log, 0)
    _log.send(log)


class Span:
    """Made once and entered many times, also recursively. Its entries must nest."""

    def __init__(self, tracer: "Any", name: "str | None") -> None:
        self._tracer = tracer
        self._name = name
        self._entry = 0  # the innermost entry
        self._skipped = 0  # how often it has been entered since then without getting an entry
        # The name is announced now, so that an interrupt handler finds it ready. If it would be
        # refused, that is left for each entering to count.
        log = getattr(tracer, "_log", None)
        if (
            log
            and isinstance(name, str)
            and name not in log.keys
            and len(log.keys) <= log.max_names
            and len(name.encode()) <= log.max_name_length
        ):
            _log.run(log, _log.admit, name)

    def __enter__(self) -> "Span":
        entry = self._tracer.start_profiling(self._name)
        if not entry:
            self._skipped += 1
            return self
        if self._entry:
            self._tracer._log.notes[entry | _OUTER_NOTE] = self._entry
        if self._skipped:
            self._tracer._log.notes[~(entry | _OUTER_NOTE)] = self._skipped
            self._skipped = 0
        self._entry = entry
        return self

    def __exit__(self, type: "Any", value: "Any", info: "Any") -> None:
        if self._skipped:
            self._skipped -= 1
            return
        entry = self._entry
        self._entry = 0
        if self._tracer._log.notes:
            self._entry = self._tracer._log.notes.pop(entry | _OUTER_NOTE, 0)
            self._skipped = self._tracer._log.notes.pop(~(entry | _OUTER_NOTE), 0)
        self._tracer.end_profiling(entry)
