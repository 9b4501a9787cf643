"""Tick sources."""

import sys
import time

if False:
    from collections.abc import Callable


class Clock:
    """`read()` gives ticks at `hz`, which wrap at `period` (0: never).

    `coarse` is a slower Clock, which counts the wraps that pass between two recording calls.
    """

    allocates = False  # true of the built-in clocks whose every reading makes garbage
    hz: int

    def __init__(
        self, read: "Callable[[], int]", hz: int, period: int, coarse: "Clock | None" = None
    ) -> None:
        if not (
            callable(read)
            and isinstance(hz, int)
            and isinstance(period, int)
            and 0 <= (hz - 1) // 1000 < 9000000
            and (period == 0 or period >= 256 and not (period - 1) >> 64)
            and (coarse is None or isinstance(coarse, Clock))
            and (not (coarse and period) or period * coarse.hz >= 8 * hz)
        ):
            raise ValueError("bad clock")
        self.read = read
        self.hz = hz
        self.period = period
        self.coarse = coarse
        slowest = coarse or self
        self.max_idle_s = period and slowest.period // slowest.hz or None


def best_clock() -> Clock:
    """The finest clock that is right on this firmware."""
    if hasattr(time, "ticks_us") and sys.platform != "zephyr":
        period = time.ticks_add(0, -1) + 1  # type: ignore[attr-defined]
        milliseconds = Clock(time.ticks_ms, 1000, period)  # type: ignore[attr-defined]
        return Clock(time.ticks_us, 1000000, period, milliseconds)
    from . import clocks

    return clocks.precise() or clocks.allocation_free()
