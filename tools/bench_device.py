"""The part of the benchmark that runs on MicroPython. It prints nanoseconds, as JSON."""

import io
import json
import sys

import etwire

if False:
    from collections.abc import Callable
    from typing import Any

time: "Any" = __import__("time")
IS_UNIX = sys.platform in ("linux", "darwin")
SPANS = 1000 if IS_UNIX else 400
ROUNDS = 150 if IS_UNIX else 1
UNSENT_SPANS = 180
TENSOR_BYTES = 6000 if IS_UNIX else 3000


class Floor:
    def first(self) -> int:
        return ticks_us()

    def second(self) -> int:
        return ticks_us()


# CircuitPython has no ticks_us. There the floor reads its cheapest clock, as the tracers do.
HAS_TICKS = hasattr(time, "ticks_us")
ticks_us = time.ticks_us if HAS_TICKS else __import__("supervisor").ticks_ms
MAY_ALLOCATE = globals().get("MAY_ALLOCATE", False)
discard: "Any" = open("/dev/null", "wb") if IS_UNIX else io.BytesIO(bytes(20000))


def loop(_: "Any") -> None:
    for _ in range(SPANS):
        pass


def floor(probe: Floor) -> None:
    for _ in range(SPANS):
        probe.first()
        probe.second()


def printed(file: "Any") -> None:
    for _ in range(SPANS):
        start = ticks_us()
        print("%s took %d us" % ("conv", ticks_us() - start), file=file)


def span(tracer: etwire.Tracer) -> None:
    for _ in range(SPANS):
        tracer.end_profiling(tracer.start_profiling("conv"))


def entered(context: "Any") -> None:
    for _ in range(SPANS):
        with context:
            pass


def instruction(tracer: etwire.Tracer) -> None:
    tracer.set_chain_debug_handle(0, 7)
    span(tracer)
    tracer.set_chain_debug_handle(-1, 0)


def set_each_time(tracer: etwire.Tracer) -> None:
    for _ in range(SPANS):
        tracer.set_chain_debug_handle(0, 7)
        tracer.end_profiling(tracer.start_profiling("conv"))
    tracer.set_chain_debug_handle(-1, 0)


def passed(tracer: etwire.Tracer) -> None:
    for _ in range(SPANS):
        tracer.end_profiling(tracer.start_profiling("conv", 0, 7))


def counter(tracer: etwire.Tracer) -> None:
    for _ in range(SPANS):
        tracer.counter("level", 3)


def unsent(tracer: etwire.Tracer) -> int:
    """Spans that all fit one frame: the microseconds that they take, without any sending."""
    tracer.flush()
    start = microseconds()
    for _ in range(UNSENT_SPANS):
        tracer.end_profiling(tracer.start_profiling("conv"))
    return microseconds() - start


def delegate(tracer: etwire.Tracer) -> None:
    for _ in range(SPANS):
        tracer.end_profiling_delegate(tracer.start_profiling_delegate(None, 3))


def tensor(tracer: etwire.Tracer) -> None:
    tracer.log_evalue(TENSOR)


def muted_tracer() -> etwire.Tracer:
    tracer = new_tracer()
    tracer.set_event_filter(exclude="conv")
    return tracer


def microseconds() -> int:
    return ticks_us() if HAS_TICKS else time.monotonic_ns() // 1000


def new_tracer() -> etwire.Tracer:
    """With the clock that a board uses. The unix port's own never wraps."""
    clock = None if MAY_ALLOCATE else etwire.clocks.allocation_free()
    if HAS_TICKS:
        clock = etwire.Clock(ticks_us, 10**6, 1 << 30, etwire.Clock(time.ticks_ms, 1000, 1 << 30))
    return etwire.Tracer(discard, clock, may_allocate=MAY_ALLOCATE)


TENSOR = etwire.Tensor(bytes(TENSOR_BYTES), etwire.ScalarType.BYTE, (TENSOR_BYTES,))
TRACER = new_tracer()
CASES: "dict[str, tuple[Callable[[Any], Any], Any]]" = {
    "loop": (loop, None),
    "floor": (floor, Floor()),
    "print": (printed, discard),
    "span": (span, TRACER),
    "span, outside sending": (unsent, TRACER),
    "with span": (entered, TRACER.span("conv")),
    "muted span": (span, muted_tracer()),
    "span with a handle": (instruction, TRACER),
    "span with a handle, set each time": (set_each_time, TRACER),
    "span with a handle, passed": (passed, TRACER),
    "delegate event": (delegate, TRACER),
    "counter": (counter, TRACER),
    "tensor byte": (tensor, TRACER),
}

# The cases take turns, and each keeps its best round, so that a busy moment harms none alone.
best: "dict[str, Any]" = dict.fromkeys(CASES, 1 << 29)
for _ in range(ROUNDS):
    for name, (case, argument) in CASES.items():
        discard.seek(0)
        start = microseconds()
        own = case(argument)
        us = own * SPANS / UNSENT_SPANS if own else microseconds() - start
        best[name] = min(best[name], us) if us > 0 else best[name]
costs = {name: (us - best["loop"]) * 1000 / SPANS for name, us in best.items()}
costs["tensor byte"] = best["tensor byte"] * 1000 / TENSOR_BYTES
print(json.dumps(costs))
