"""ExecuTorch's EventTracer interface, on top of SpanTracer."""

from array import array

from . import _details, _values, const
from ._details import detail_of, is_int32, open_quickly
from ._log import fail, run
from ._values import give
from .clock import best_clock
from .outlet import set_up
from .spans import SpanTracer

if False:
    from typing import Any

    from ._log import Result
    from .clock import Clock
    from .control import Control
    from .error import Error

_FIRST_NUMBERED = const(1024)
_LAST_NUMBERED = const(4095)
_INVALID = const(1)
_NO_GOOD = const(3)
_NAMED_ALLOCATORS = const(8)

try:
    from _thread import allocate_lock

    _creating_track: "Any" = allocate_lock()
except ImportError:
    _creating_track = None


class Tracer(SpanTracer):
    """Records events and streams them to a sink. No recording call raises."""

    clock: "Clock"
    _log: "Any"

    def __init__(
        self,
        sink: "Any" = None,
        clock: "Clock | None" = None,
        *,
        max_names: int = 100,
        max_open: int = 32,
        max_metadata: int = 64,
        **caps: "Any",
    ) -> None:
        """The other keywords are those of SpanTracer."""
        log = _details.Log()
        self.clock = log.clock = clock or best_clock()
        log.root = sink.root if hasattr(sink, "find_room") else log  # A track's sink is its ring.
        log.levels = [0, 1] if log.root is log else log.root.levels
        log.tracer, log.max_open = self, max_open
        log.chain = -1
        log.handle = log.instruction = log.entered = 0
        log.allocators = [0] * (2 + _NAMED_ALLOCATORS)
        log.given = [0, 0, False]
        log.transfer = array("i", bytearray(24))
        log.piece = bytearray(50)
        log.max_metadata = max_metadata
        log.ending, log.wide = _details.end_span, _details.end_wide
        caps["max_names"], caps["max_open"] = max_names, max_open
        set_up().start(self, Tracer, log, clock, sink, **caps)

    # Settings

    def set_chain_debug_handle(self, chain_id: int, debug_handle: int) -> "Result":
        """Say which instruction is running. Chain -1 and handle 0 mean none."""
        log = self._log
        detail = detail_of(chain_id, debug_handle)
        if detail == _NO_GOOD:
            return fail(log, _INVALID)
        log.chain = chain_id
        log.handle = debug_handle
        if detail != log.instruction:
            log.instruction = detail
            if log.viper is not None:
                log.viper.follow(detail)
            if log.gate:
                log.gate.follow()
        return True

    def current_chain_id(self) -> int:
        """The chain that `set_chain_debug_handle` set."""
        return self._log.chain

    def current_debug_handle(self) -> int:
        """The handle that `set_chain_debug_handle` set."""
        return self._log.handle

    def set_bundled_input_index(self, index: int) -> "Result":
        """Say which bundled input the following blocks run."""
        if not is_int32(index):
            return fail(self._log, _INVALID)
        self._log.bundled = index
        return True

    def bundled_input_index(self) -> int:
        """The index that `set_bundled_input_index` set, or -1."""
        return self._log.bundled

    def _set_level(self, index: int, level: int) -> "Result":
        if not (isinstance(level, int) and 0 <= level <= 2 - index):
            return fail(self._log, _INVALID)
        self._log.levels[index] = level
        return True

    def set_event_tracer_debug_level(self, level: int) -> "Result":
        """For the hooks: 0 logs no values, 1 program outputs, 2 intermediate outputs too."""
        return self._set_level(0, level)

    def event_tracer_debug_level(self) -> int:
        """The level that `set_event_tracer_debug_level` set. It starts at 0."""
        return self._log.levels[0]

    def set_event_tracer_profiling_level(self, level: int) -> "Result":
        """For the hooks: 0 profiles methods only, 1 operators too."""
        return self._set_level(1, level)

    def event_tracer_profiling_level(self) -> int:
        """The level that `set_event_tracer_profiling_level` set. It starts at 1."""
        return self._log.levels[1]

    # Spans

    def start_profiling(self, name: "Any", chain_id: int = -1, debug_handle: int = 0) -> "Any":
        """Open a span, and give its entry. With chain -1 it takes the current chain and handle."""
        return self._log.start(name, chain_id, debug_handle)

    def begin(self, number: int) -> "Any":
        """As `start_profiling`, for a name that the host numbers, from 1024 to 4095."""
        key = (number & 63) << 24 | number >> 6 << 18
        entry = open_quickly(self._log, key)
        return run(self._log, _start_numbered, number, key) if entry == 0 else entry

    def start_profiling_delegate(self, name: "str | None", delegate_debug_index: int) -> "Any":
        """Open a delegate's event, which has either a name and the id -1, or None and an id."""
        return self._log.start_delegate(name, delegate_debug_index)

    def end_profiling_delegate(self, entry: "Any", metadata: "Any" = None) -> "Result":
        """End a delegate's event, with the chain and handle current now. Metadata is any buffer."""
        return self._log.end_delegate(entry, metadata)

    def log_profiling_delegate(
        self,
        name: "str | None",
        delegate_debug_index: int,
        start_time: int,
        end_time: int,
        metadata: "Any" = None,
    ) -> "Result":
        """Record a delegate's event after the fact. The times are readings of `clock.read()`."""
        name = self._log.identity(name, delegate_debug_index)
        while True:
            give(self._log, start_time, end_time)
            delegate_debug_index = run(self._log, _values.log_given, name, metadata)  # the result
            if delegate_debug_index is not give:
                return delegate_debug_index

    # Values and allocations

    def log_intermediate_output_delegate(
        self, name: "str | None", delegate_debug_index: int, output: "Any"
    ) -> "Result":
        """Record a delegate's output: a number, a Tensor, or a list of Tensors."""
        self._log.entered = _values.reading(self._log)
        name = self._log.identity(name, delegate_debug_index)
        codec = _values.codec_of(output)
        return (codec.timed if codec else run)(self._log, _values.log_output, name, output)

    def log_evalue(self, evalue: "Any", evalue_type: int = 0) -> "Result":
        """Record a value of the current instruction. Type 1 marks it as a program output."""
        self._log.entered = _values.reading(self._log)
        codec = _values.codec_of(evalue)
        return (codec.timed if codec else run)(self._log, _values.log_evalue, evalue_type, evalue)

    def track_allocator(self, name: "str | None") -> "int | Error":
        """Declare an allocator, and give its id. Ids count from 1 in each block."""
        return run(self._log, _values.declare_allocator, name)

    def track_allocation(self, allocator_id: int, size: int) -> "Result":
        """Record that an allocator gave out so many bytes."""
        return run(self._log, _values.log_allocation, allocator_id, size)

    # Parts that are loaded when they are asked for

    def set_delegation_intermediate_output_filter(self, filter: "Any") -> "Result":
        """Drop the delegate outputs that an ETDumpFilter matches. None lifts it."""
        from .gate import set_output_filter

        return set_output_filter(self._log, filter)

    def set_event_filter(self, include: "Any" = None, exclude: "Any" = None) -> "Result":
        """Record only what `include` matches and `exclude` does not: patterns, or filters."""
        from .gate import set_event_filter

        return set_event_filter(self._log, include, exclude)

    def profile(self, name: "Any" = None) -> "Any":
        """A decorator that makes each call a span: `@profile` or `@profile("name")`."""
        from .profile import profile

        return profile(self, name)

    def track(self, name: str, **caps: int) -> "Tracer":
        """A tracer for another thread, task or interrupt handler."""
        if _creating_track:
            _creating_track.acquire()  # two threads must not import, or take a number, at once
        try:
            from .track import Track

            return Track(self, name, **caps)
        finally:
            if _creating_track:
                _creating_track.release()

    def enable_control(self, stream: "Any" = None) -> "Control":
        """Take the host's commands from `stream`; by default, from the other side of the sink."""
        from .control import Control

        return Control(self._log.root, stream)


def _start_numbered(log: "Any", number: int, key: int) -> "Any":
    if not _FIRST_NUMBERED <= number <= _LAST_NUMBERED:
        raise ValueError
    return not (log.gate and log.gate.rules.paused) and _details.open_span(
        log, key, log.instruction
    )
