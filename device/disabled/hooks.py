"""The hooks, as ExecuTorch has them without ET_EVENT_TRACER_ENABLED."""

from etwire.spans import Span

if False:
    from typing import Any


class EventTracerDebugLogLevel:
    kNoLogging, kProgramOutputs, kIntermediateOutputs = 0, 1, 2


class EventTracerProfilingLevel:
    kProfileMethodOnly, kProfileAllEvents = 0, 1


class LoggedEValueType:
    kIntermediateOutput, kProgramOutput = 0, 1


def event_tracer_enabled() -> bool:
    return False


def event_tracer_create_event_block(tracer: "Any", name: "Any") -> None:
    pass


event_tracer_begin_profiling_event = event_tracer_create_event_block


def event_tracer_end_profiling_event(tracer: "Any", entry: "Any") -> None:
    pass


def event_tracer_track_allocator(tracer: "Any", name: str) -> int:
    return 0


def event_tracer_track_allocation(tracer: "Any", allocator_id: int, size: int) -> None:
    pass


def event_tracer_set_bundled_input_index(tracer: "Any", index: int) -> None:
    pass


def event_tracer_log_evalue(tracer: "Any", evalue: "Any") -> None:
    pass


event_tracer_log_evalue_output = event_tracer_log_evalue


def event_tracer_start_profiling_delegate(
    tracer: "Any", name: "Any", delegate_debug_id: int
) -> None:
    pass


def event_tracer_end_profiling_delegate(
    tracer: "Any", entry: "Any", metadata: "Any" = None
) -> None:
    pass


def event_tracer_log_profiling_delegate(
    tracer: "Any",
    name: "Any",
    delegate_debug_id: int,
    start_time: int,
    end_time: int,
    metadata: "Any" = None,
) -> None:
    pass


def event_tracer_log_output_delegate(
    tracer: "Any", name: "Any", delegate_debug_id: int, output: "Any"
) -> None:
    pass


class EventTracerProfileMethodScope(Span):
    def __init__(self, tracer: "Any", name: str) -> None:
        pass


EventTracerProfileOpScope = EventTracerProfileScope = EventTracerProfileMethodScope


class EventTracerProfileInstructionScope(Span):
    def __init__(self, tracer: "Any", chain_id: int, debug_handle: int) -> None:
        pass
