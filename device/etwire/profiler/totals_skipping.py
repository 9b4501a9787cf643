"""Lets short, busy functions go untimed for a while, when the portable probes cost too much.

Such a function's probe begins with `if _etw_skips[site]: _etw_skips[site] -= 1`, so a skipped call
is still counted. All of them are skipped over the same stretch of time. Outside those stretches
every call is timed, and from that the host estimates what the skipped calls took.
"""

from struct import pack_into

from .. import profiler
from . import const, probes
from . import totals_portable as portable

if False:
    from typing import Any

_SKIPPED_RECORD = const(55)
_SENT = const(5)
_MASK = const(0x1FFFFFFF)
_SHORTEST_PERIOD_MS = const(100)  # A period must be this long to show what is busy.
_MOST_CALLS_A_MS = const(8)  # At about 50 us each, more would take over 40% of the time.
_SKIPPED_TO_TIMED = const(2)  # the lengths of the two sorts of stretch
_SPEED_UP = const(4)  # at most, while calls are skipped

skips: "list[int]" = []  # for each site, the calls that it may still skip
_granted: "dict[int, int]" = {}  # what `skips` held at the last send
_left_ms = _sent_at = 0


def part(event: int, detail: "Any") -> None:
    """It runs before the recorder's part, which clears the counts."""
    global _left_ms, _sent_at
    if event == _SENT or probes.is_announcing:
        return
    time = portable.now()
    elapsed, _sent_at = time - _sent_at & _MASK, time
    if _granted:
        _left_ms -= elapsed
        _report(_left_ms < _SHORTEST_PERIOD_MS)
    elif elapsed >= _SHORTEST_PERIOD_MS:
        _left_ms = _SKIPPED_TO_TIMED * elapsed
        _grant(elapsed)


def _report(is_over: bool) -> None:
    for site in _granted:
        at = profiler.reserve(_SKIPPED_RECORD, 6)
        pack_into("<HI", profiler.buffer, at, site, _granted[site] - skips[site])
        _granted[site] = skips[site] = 0 if is_over else skips[site]
    if is_over:
        _granted.clear()


def _grant(elapsed: int) -> None:
    busy, total = [], 0
    for site in range(len(skips)):
        calls = portable.calls[site]
        if calls is not portable.UNANNOUNCED and calls * 10 > elapsed:
            total += calls
            if portable.own[site] + portable.below[site] < calls:  # under 1 ms a call
                busy.append(site)
    for site in busy if total > _MOST_CALLS_A_MS * elapsed else ():
        _granted[site] = skips[site] = portable.calls[site] * _SKIPPED_TO_TIMED * _SPEED_UP
