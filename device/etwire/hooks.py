"""ExecuTorch's event tracer hooks. Each takes the tracer first, and does nothing for None.

The levels are applied here and not by the tracer's own methods, as in ExecuTorch.
"""

from . import const
from ._log import run
from ._values import give, log_given
from .spans import Span
from .tracer import Tracer

if False:
    from typing import Any

_FLAGS = const(0)
_WITHHELD_FLAG = const(1)


class EventTracerDebugLogLevel:
    """Which values the hooks record."""

    kNoLogging = 0
    kProgramOutputs = 1
    kIntermediateOutputs = 2


class EventTracerProfilingLevel:
    """Which scopes become spans."""

    kProfileMethodOnly = 0
    kProfileAllEvents = 1


class LoggedEValueType:
    """The second argument of `Tracer.log_evalue`."""

    kIntermediateOutput = 0
    kProgramOutput = 1


def event_tracer_enabled() -> bool:
    """True, but False in the disabled build."""
    return True


def event_tracer_create_event_block(tracer: "Tracer | None", name: str) -> "Any":
    """Begin a run."""
    return tracer and tracer.create_event_block(name)


def event_tracer_begin_profiling_event(tracer: "Tracer | None", name: "str | None") -> "Any":
    """Open a span, and give its entry."""
    return tracer and tracer.start_profiling(name)


def event_tracer_end_profiling_event(tracer: "Tracer | None", entry: "Any") -> "Any":
    """End a span."""
    return tracer and tracer.end_profiling(entry)


def event_tracer_track_allocator(tracer: "Tracer | None", name: str) -> "Any":
    """Declare an allocator, and give its id; 0 without a tracer."""
    return tracer.track_allocator(name) if tracer else 0


def event_tracer_track_allocation(tracer: "Tracer | None", allocator_id: int, size: int) -> "Any":
    """Record an allocation."""
    return tracer and tracer.track_allocation(allocator_id, size)


def event_tracer_set_bundled_input_index(tracer: "Tracer | None", index: int) -> "Any":
    """Say which bundled input the following blocks run."""
    return tracer and tracer.set_bundled_input_index(index)


def event_tracer_log_evalue(tracer: "Tracer | None", evalue: "Any") -> "Any":
    """Record an intermediate output, if the debug level is 2."""
    return tracer and _level_allows(tracer, 2) and tracer.log_evalue(evalue, 0)


def event_tracer_log_evalue_output(tracer: "Tracer | None", evalue: "Any") -> "Any":
    """Record a program output, if the debug level is 1 or 2."""
    return tracer and _level_allows(tracer, 1) and tracer.log_evalue(evalue, 1)


def _level_allows(tracer: Tracer, level: int) -> bool:
    if tracer.event_tracer_debug_level() >= level:
        return True
    if isinstance(tracer, Tracer) and not tracer._log.status[_FLAGS] & _WITHHELD_FLAG:
        tracer._log.status[_FLAGS] |= (
            _WITHHELD_FLAG  # so that the host can say why there are no values
        )
        tracer._log.empty = 0
    return False


def event_tracer_start_profiling_delegate(
    tracer: "Tracer | None", name: "str | None", delegate_debug_id: int
) -> "Any":
    """Open a delegate's event, and give its entry."""
    return tracer and tracer.start_profiling_delegate(name, delegate_debug_id)


def event_tracer_end_profiling_delegate(
    tracer: "Tracer | None", entry: "Any", metadata: "Any" = None
) -> "Any":
    """End a delegate's event."""
    return tracer and tracer.end_profiling_delegate(entry, metadata)


def event_tracer_log_profiling_delegate(
    tracer: "Any",
    name: "Any",
    delegate_debug_id: int,
    start_time: int,
    end_time: int,
    metadata: "Any" = None,
) -> "Any":
    """Record a delegate's event after the fact."""
    if not tracer:
        return None
    if type(tracer).log_profiling_delegate is not Tracer.log_profiling_delegate:
        name = (name, delegate_debug_id, start_time)
        name += (end_time, metadata)
        return _log_with_own_method(tracer, name)
    # Passing on five arguments would put this function's frame on the heap at every call.
    tracer = tracer._log
    name = tracer.identity(name, delegate_debug_id)
    while True:
        give(tracer, start_time, end_time)
        delegate_debug_id = run(tracer, log_given, name, metadata)  # the result
        if delegate_debug_id is not give:
            return delegate_debug_id


def _log_with_own_method(tracer: "Any", arguments: "Any") -> "Any":
    return tracer.log_profiling_delegate(*arguments)


def event_tracer_log_output_delegate(
    tracer: "Tracer | None", name: "str | None", delegate_debug_id: int, output: "Any"
) -> "Any":
    """Record a delegate's output."""
    return tracer and tracer.log_intermediate_output_delegate(name, delegate_debug_id, output)


class EventTracerProfileMethodScope(Span):
    """A span at any profiling level."""

    _LEVEL = 0

    def __init__(self, tracer: "Tracer | None", name: str) -> None:
        super().__init__(tracer, name if tracer else None)

    def __enter__(self) -> Span:
        tracer = self._tracer
        if tracer and tracer.event_tracer_profiling_level() >= self._LEVEL:
            return Span.__enter__(self)
        self._skipped += 1
        return self


class EventTracerProfileOpScope(EventTracerProfileMethodScope):
    """A span unless the profiling level is kProfileMethodOnly."""

    _LEVEL = 1


EventTracerProfileScope = EventTracerProfileOpScope


class EventTracerProfileInstructionScope:
    """Sets the chain and the debug handle, and unsets them at its end."""

    def __init__(self, tracer: "Tracer | None", chain_id: int, debug_handle: int) -> None:
        self._tracer = tracer
        self._chain_id = chain_id
        self._debug_handle = debug_handle

    def __enter__(self) -> None:
        if self._tracer:
            self._tracer.set_chain_debug_handle(self._chain_id, self._debug_handle)

    def __exit__(self, kind: "Any", value: "Any", traceback: "Any") -> None:
        if self._tracer:
            self._tracer.set_chain_debug_handle(-1, 0)
