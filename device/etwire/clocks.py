"""The clocks of firmware without a sound `time.ticks_us`: CircuitPython, Zephyr and CPython."""

import sys

from . import const
from .clock import Clock, best_clock

if False:
    from typing import Any

time: "Any" = __import__("time")  # its functions differ from port to port

_SMALL = const(0x3FFFFFFF)
_LARGEST_SKEW = const(30000)  # in microseconds: three of the slowest usual kernel ticks


def precise() -> "Clock | None":
    """Microseconds, or None on a board without long integers.

    On CircuitPython they never wrap, and every reading allocates.
    """
    if hasattr(time, "ticks_us"):
        if sys.platform != "zephyr":
            return best_clock()
        milliseconds = Clock(time.ticks_ms, 1000, time.ticks_add(0, -1) + 1)
        return Clock(_ZephyrTicks().read, 1000000, _SMALL + 1, milliseconds)
    nanoseconds = getattr(time, "perf_counter_ns", None) or getattr(time, "monotonic_ns", None)
    if not nanoseconds:
        return None
    try:
        nanoseconds()
    except (NotImplementedError, OverflowError):
        return None
    # Milliseconds are much cheaper to read, and tell the tracer when its buffer has grown old.
    ticks_ms = _supervisor_ticks()
    clock = Clock(lambda: nanoseconds() // 1000, 1000000, 0, ticks_ms and Clock(*ticks_ms))
    clock.allocates = True
    return clock


def allocation_free() -> Clock:
    """On CircuitPython, milliseconds whose reading allocates nothing. Elsewhere, the best clock."""
    ticks_ms = _supervisor_ticks()
    if not ticks_ms:
        return best_clock()
    # CircuitPython's floats are not objects, and unlike time.time() this never jumps.
    return Clock(*(ticks_ms + (Clock(lambda: int(time.monotonic()), 1, 0),)))


def _supervisor_ticks() -> "Any":
    try:
        from supervisor import ticks_ms
    except ImportError:
        return None
    return ticks_ms, 1000, 1 << 29


class _ZephyrTicks:
    """Zephyr's `ticks_us` scales a 32-bit count of cycles, and jumps back when that overflows.

    Its `ticks_ms` is right, so the microseconds are set by it whenever the two disagree.
    """

    def __init__(self) -> None:
        self._offset = self._last = 0

    def read(self) -> int:
        raw = time.ticks_us() & _SMALL
        now = raw - self._offset & _SMALL
        expected = _in_microseconds(time.ticks_ms())
        if min(now - expected & _SMALL, expected - now & _SMALL) > _LARGEST_SKEW:
            # Milliseconds are rounded down, and time must not run backwards for that.
            now = self._last if self._last - expected & _SMALL < _LARGEST_SKEW else expected
            self._offset = raw - now & _SMALL
        self._last = now
        return now


def _in_microseconds(ms: int) -> int:
    """1000 times `ms`, modulo 2**30, in steps that all stay small ints."""
    high = ((ms >> 13 & 0x3FFF) * 125 & 0x3FFF) << 13
    return (high + (ms & 0x1FFF) * 125 & 0x7FFFFFF) << 3
