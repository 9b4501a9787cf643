"""The part of a constructor that sets a log up for a Clock. Its heap is freed once it has run."""

import sys
import time

from .clock import Clock

if False:
    from typing import Any


def start(log: "Any", clock: Clock, max_age_ms: int, has_viper: "Any") -> "Any":
    """Start the time line. Gives the object whose `start` and `end` suit this clock."""
    if not isinstance(clock, Clock):
        raise ValueError("bad setting of clock")
    hz, period, coarse = clock.hz, clock.period, clock.coarse
    log.fine, log.coarse = clock.read, coarse and coarse.read
    log.now, log.ms = log.fine(), log.coarse() if coarse else 0
    if not isinstance(log.now + log.ms, int):
        raise ValueError("a clock must give integers")
    log.top = small(period - 1 if period else 0x3FFFFFFF)
    age = hz * max_age_ms // 1000
    log.max_age = small(max(1, min(age, period >> 3 or age, 1 << 29)))

    # `_log.update` knows only clocks that are like `ticks_us` and `ticks_ms`.
    is_usual = coarse and (hz, coarse.hz, coarse.period) == (1000000, 1000, period)
    if not (is_usual and period >> 28 and not period & log.top):
        from ._watch import Watch

        Watch(log, clock)

    # Each frame describes the clock, as mantissas and exponents.
    tens = twos = 0
    while not hz % 10:
        hz //= 10
        tens += 1
    while period and not period & 1:
        period >>= 1
        twos += 1
    log.head = [small(hz), tens, small(period), twos]

    # The firmware's own clocks never raise, and their readings are small ints.
    own = [getattr(time, "ticks_" + name, 0) for name in ("us", "ms", "cpu")]
    if has_viper or log.fine in own and log.coarse in own and sys.implementation.name != "cpython":
        return log
    from ._watch import Guard

    return Guard(log)


def small(value: int) -> int:
    """Make a small int. Older firmware keeps a long integer's results long, which allocates."""
    return int(str(value))
