"""What an optional part, such as the probes, may do with a tracer beyond its public methods.

docs/device-internals.md describes this interface. None of it allocates, but for `add_service`,
`prepare_tracks` and `quick_begin`.
"""

from . import _log, const
from ._log import admit, commit, load, put, put_bytes, record

if False:
    from typing import Any

    from ._log import Result

BEFORE_SEND = const(0)  # records may be added, as far as `has_room` allows
AFTER_SEND = const(1)  # the service may send frames of its own
SENT = const(2)  # the next frame is open
CLOSING = const(5)  # the last records may be added, after `make_room`
CLOSED = const(8)  # the stream has ended

_NAME = const(0x26)
_LANE = const(0x27)
_SPAN = const(0x70)
_LANE_FIELD = const(6)


def add_service(tracer: "Any", service: "Any") -> None:
    """Have the root call `service.serve(phase)` in each phase. It must ignore unknown ones."""
    root = tracer._log.root
    root.services = root.services + [service]  # the root may be going through the old list


def prepare_tracks() -> None:
    """Load all that `track` needs, and keep it. A thread's stack may be too small for an import."""
    for name in ("track", "_set_up", "_set_up_clock", "_set_up_track"):
        __import__("etwire." + name, None, None, ("",)).is_kept = True  # type: ignore[attr-defined]


def boot_id(tracer: "Any") -> int:
    """The number that all of the tracer's frames bear."""
    return tracer._log.root.boot


def open_limit(tracer: "Any") -> int:
    """Its `max_open`."""
    return tracer._log.max_open


def quick_begin(tracer: "Any") -> "Any":
    """A function like `tracer.begin` that is quicker, but may give 0 to leave the span to that."""
    return (lambda number: 0) if tracer._log.viper is None else tracer._log.viper.begin


def is_busy(tracer: "Any") -> bool:
    """Whether it is closed, or the caller has interrupted one of its calls."""
    return bool(tracer._log.closed or tracer._log.busy)


def set_lane(tracer: "Any", lane: int, name: "str | int | None" = None) -> "Result":
    """Later events belong to this task of the track, and 0 is none. A name may be a number."""
    return _log.run(tracer._log, _write_lane, lane, name)


def _write_lane(log: "Any", lane: int, name: "Any") -> "Result":
    if not isinstance(name, int):
        name = admit(log, name) and log.number or 0
    log.head[_LANE_FIELD] = lane
    return commit(put(put(record(log, _LANE), lane), name), 0)


def log_span_since(tracer: "Any", number: int, start: int) -> "Result":
    """Record a span that held no entry, from a reading of `tracer.clock` until now."""
    return _log.run(tracer._log, _write_span, number, start)


def _write_span(log: "Any", number: int, start: int) -> "Result":
    put(put(record(log, _SPAN), log.now - start), number)
    return commit(put(log, log.now < start))  # whether the clock wrapped


def write_bytes(tracer: "Any", data: "Any") -> bool:
    """Write a frame of another kind to the tracer's sink. Not within one of its sends."""
    return tracer._log.root.outlet.write(data, 0, len(data))


def run(tracer: "Any", action: "Any", argument: "Any" = None) -> "Any":
    """Call `action(tracer, argument)` as the one writer, which may use the functions below."""
    return _log.run(tracer._log, _perform, action, argument)


def _perform(log: "Any", action: "Any", argument: "Any") -> "Any":
    action = action(log.tracer, argument)
    return action is None or action


def has_room(tracer: "Any", payload: int) -> bool:
    """Whether the frame can take a record with so many bytes without being sent first."""
    return len(tracer._log.words) + payload // 3 + 6 <= tracer._log.capacity


def make_room(tracer: "Any") -> bool:
    """Send the frame if it is full. Not for the phases of a send."""
    _log.make_room(tracer._log)
    return True


def write_name(tracer: "Any", number: int, data: "Any", at: int, count: int) -> None:
    """Give a numbered name its text: a part of a buffer, cut to `max_name_length`."""
    tracer = tracer._log
    count = min(count, tracer.max_name_length)
    count = load(tracer, data, at, count)
    commit(put_bytes(put(record(tracer, _NAME), number), count), 0)
