"""Lets a tracer use a clock that has no coarse clock of milliseconds beside it."""

if False:
    from typing import Any


class Watch:
    """Stands in for the quick path's two clocks: `check` for the coarse one, and then `read`."""

    def __init__(self, tracer: "Any") -> None:
        clock = tracer.clock
        self._tracer = tracer
        self._read = clock.read
        self._coarse = clock.coarse
        self._now = 0
        # Within this many coarse ticks, no wrap can be missed.
        self._calm = clock.coarse and min(clock.period * clock.coarse.hz // clock.hz >> 1, 1 << 29)

    def check(self) -> int:
        """The tracer's `_since` while its frame is young and the clock has not wrapped; else -1."""
        tracer = self._tracer
        self._now = now = self._read()
        if now < tracer._now or now - tracer._opened >= tracer._age:
            return -1
        if self._coarse:
            if self._calm and not 0 <= self._coarse.read() - tracer._since < self._calm:
                return -1
        elif not tracer._busy:
            tracer._now = now  # only a reading below the last one shows a wrap
        return tracer._since

    def read(self) -> int:
        """The reading that `check` took."""
        return self._now

    def wraps(self, ticks: int) -> int:
        """Without any coarse clock: the wraps within a difference from the tracer's `_now`."""
        tracer = self._tracer
        root = tracer._root
        wraps = 1 if ticks < 0 and tracer.clock.period else 0
        # The root may have seen wraps that passed while a track slept.
        behind = root._epoch - tracer._epoch
        ticks = root._now - tracer._now - ticks
        if root is tracer or root._busy or behind != root._epoch - tracer._epoch:
            return wraps
        return max(wraps, behind + (ticks > tracer._age))
