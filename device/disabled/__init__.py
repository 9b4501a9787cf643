"""etwire with tracing compiled out: the same names, which record nothing and report success."""

import sys

from etwire.error import Error as Error
from etwire.scalar_type import ScalarType as ScalarType

if False:
    from typing import Any

__version__ = "0.2.0"


class Clock:
    max_idle_s = None
    allocates = False

    def __init__(self, read: "Any", hz: int, period: int, coarse: "Any" = None) -> None:
        self.read = read
        self.hz = hz
        self.period = period
        self.coarse = coarse


class Span:
    def __enter__(self) -> "Any":
        return self

    def __exit__(self, kind: "Any", value: "Any", traceback: "Any") -> None:
        pass


_CLOCK = Clock(int, 1000000, 0)
_SPAN = Span()


def best_clock() -> Clock:
    return _CLOCK


def _true(self: "Any") -> bool:
    return True


def _zero(self: "Any") -> int:
    return 0


def _unset(self: "Any") -> int:
    return -1


def _named(self: "Any", name: "Any") -> bool:
    return True


def _level(self: "Any", level: int) -> bool:
    return True


def _same(function: "Any") -> "Any":
    return function


class Tracer(Span):
    def __init__(self, sink: "Any" = None, clock: "Any" = None, **caps: "Any") -> None:
        self.clock = clock or _CLOCK

    create_event_block = mark = _named
    set_event_tracer_debug_level = set_event_tracer_profiling_level = _level
    current_debug_handle = event_tracer_debug_level = event_tracer_profiling_level = _zero
    current_chain_id = bundled_input_index = _unset
    flush = _true

    def close(self, failed: bool = False) -> bool:
        return True

    def begin(self, number: int) -> bool:
        return True

    def closed(self) -> bool:
        return False

    def set_chain_debug_handle(self, chain_id: int, debug_handle: int) -> bool:
        return True

    def set_bundled_input_index(self, index: int) -> bool:
        return True

    def set_delegation_intermediate_output_filter(self, filter: "Any") -> bool:
        return True

    def set_event_filter(self, include: "Any" = None, exclude: "Any" = None) -> bool:
        return True

    def start_profiling(self, name: "Any", chain_id: int = -1, debug_handle: int = 0) -> bool:
        return True

    def end_profiling(self, entry: "Any") -> bool:
        return True

    def start_profiling_delegate(self, name: "Any", delegate_debug_index: int) -> bool:
        return True

    def end_profiling_delegate(self, entry: "Any", metadata: "Any" = None) -> bool:
        return True

    def log_profiling_delegate(
        self,
        name: "Any",
        delegate_debug_index: int,
        start_time: int,
        end_time: int,
        metadata: "Any" = None,
    ) -> bool:
        return True

    def log_intermediate_output_delegate(
        self, name: "Any", delegate_debug_index: int, output: "Any"
    ) -> bool:
        return True

    def log_evalue(self, evalue: "Any", evalue_type: int = 0) -> bool:
        return True

    def counter(self, name: "Any", value: "Any") -> bool:
        return True

    def track_allocator(self, name: "Any") -> int:
        return 1

    def track_allocation(self, allocator_id: int, size: int) -> bool:
        return True

    def span(self, name: "Any") -> Span:
        return _SPAN

    def profile(self, name: "Any" = None) -> "Any":
        return name if callable(name) else _same

    def track(self, name: str, **caps: int) -> "Tracer":
        return self

    def enable_control(self, stream: "Any" = None) -> None:
        pass


class SpanTracer(Tracer):
    def start_profiling(self, name: "Any") -> bool:  # type: ignore[override]
        return True


Track = Tracer
on_open = None
const = int
_default = Tracer()


def default_tracer(**settings: "Any") -> Tracer:
    return _default


class AddressSpaceOverflow(ValueError):
    pass


class Tensor:
    MAX_RANK = 16
    nbytes = 0

    def __init__(
        self,
        data: "Any",
        dtype: int,
        sizes: "Any",
        strides: "Any" = None,
        scale: "Any" = None,
        zero_point: int = 0,
    ) -> None:
        self.scale = scale
        self.zero_point = zero_point
        self.data = data
        self.dtype = dtype
        self.sizes = sizes
        self.strides = strides

    @staticmethod
    def from_array(
        array: "Any", sizes: "Any" = None, scale: "Any" = None, zero_point: int = 0
    ) -> "Tensor":
        return Tensor(array, 0, sizes or (), None, scale, zero_point)


def use_binascii() -> bool:
    return True


class ETDumpFilter:
    MAX_REGEX_PATTERNS = 8
    MAX_PATTERN_LENGTH = 64
    get_n_regex = _zero

    def add_regex(self, pattern: str) -> bool:
        return True

    def set_debug_handle_range(self, start: int, end: int) -> bool:
        return True

    def filter(self, name: "Any", delegate_debug_index: int) -> bool:
        return False


class Outlet:
    sink = None
    binary = is_console = False

    def __init__(self, sink: "Any" = None, wait_ms: int = 250, binary: bool = False) -> None:
        pass

    def write(self, buffer: "Any", at: int, end: int) -> bool:
        return True

    sync = _true


class FlightRecorder(Outlet):
    dump = expedite = request_dump = _true

    def attach(self, log: "Any") -> None:
        pass

    def serve(self, phase: int) -> None:
        pass

    def __init__(self, size: int = 8192, sink: "Any" = None, wait_ms: int = 250) -> None:
        pass


# The modules that these names have in the real package need no files here.
for _name in ("clock", "filter", "outlet", "recorder", "spans", "tensor", "tracer", "track"):
    sys.modules["etwire." + _name] = globals()[_name] = sys.modules["etwire"]


def __getattr__(name: str) -> "Any":
    try:
        return __import__("etwire." + name, None, None, ("",))
    except ImportError:
        raise AttributeError(name)
