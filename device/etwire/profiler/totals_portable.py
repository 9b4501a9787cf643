"""The recorder of `totals` mode where there is no viper, as on CircuitPython.

Timing every call in bytecode would cost too much, and CircuitPython's only clock that makes no
garbage counts milliseconds. So a probe just counts its call, keeps the stack, and looks whether
the millisecond has changed. If it has, that time goes to whatever ran since the probe before.
Over many calls this adds up to the true time, even for calls far shorter than a millisecond.
"""

from struct import pack_into

from .. import profiler
from . import const, probes

if False:
    from typing import Any

try:
    from time import ticks_ms as now  # type: ignore[attr-defined]
except ImportError:
    from .other_firmware import ticks_ms as now

_MASK = const(0x1FFFFFFF)
_LAST_OWN_SITE = const(2)  # sites 1 and 2 are the profiler at work
_PERIOD_RECORD = const(50)
_POLLED_ROW_RECORD = const(52)
_SENT = const(5)
_DEEPEST = const(24)
_EXACT_CHARGES = const(24)  # in each period; after these, the callers get their share
_SAMPLED = const(7)  # of only one single tick in so many, multiplied

# For each site. The set-up makes them as long as they must be.
calls: "list[Any]" = []
own: "list[int]" = []
below: "list[int]" = []  # the time of what it called
caller: "list[int]" = []  # the latest that was seen, which the host charges for its probes

prices: "Any" = ()  # nanoseconds: a call, a leaf, a count, a charge, a skipped call
slow_ms = _MASK
slow: "Any" = None
period = _MASK
last = sent_at = 0
_stack = [0] * (_DEEPEST + 1)
_depth = _charges = 0


class _Unannounced:
    """Stands for a count of zero, so that `calls[site] += 1` needs no test for a first call."""

    def __iadd__(self, one: int) -> int:
        probes.announce(_stack[min(_depth, _DEEPEST)])
        return 1


UNANNOUNCED = _Unannounced()


def enter(site: int, _: int = 0, now: "Any" = now, calls: "Any" = calls) -> int:
    global _depth
    if now() - last:
        _charge(site, now())
    depth = _depth
    _depth = depth + 1
    try:
        _stack[depth + 1] = site
    except Exception:
        pass  # the time of deeper calls goes to the deepest that has room
    calls[site] += 1
    return depth


def leave(token: int, _: int = 0, now: "Any" = now) -> None:
    global _depth
    if now() - last:
        _charge(0, now())
    _depth = token


def count(site: int, _: int = 0, now: "Any" = now, calls: "Any" = calls) -> None:
    if now() - last:
        _charge(site, now())
    calls[site] += 1


def leaf(site: int, began: int, now: "Any" = now, calls: "Any" = calls) -> None:
    if now() - last:
        _charge_leaf(site, began)
    calls[site] += 1


def _charge_leaf(site: int, began: int) -> None:
    global _depth
    time = now()
    if began == time:
        _charge(site, time)
        return
    if 0 < began - last & _MASK < time - last & _MASK:
        _charge(site, began)
        if last != began:
            return  # that has led to a send, which has accounted for the rest
    depth = _depth
    if depth < _DEEPEST:
        _stack[depth + 1] = site
        _depth = depth + 1
    try:
        _charge(0, time)
    finally:
        _depth = depth


def _charge(callee: int, time: int) -> None:
    """This runs up to a thousand times a second, so most ticks get no more than a count."""
    global last
    elapsed = time - last & _MASK
    last = time
    top = _stack[_depth if _depth < _DEEPEST else _DEEPEST]
    own[top] += elapsed
    if elapsed > 1 or _charges < _EXACT_CHARGES:
        _follow_up(callee, top, elapsed, elapsed)
    elif not time % _SAMPLED:
        _follow_up(callee, top, 1, _SAMPLED)


def _follow_up(callee: int, top: int, elapsed: int, weight: int) -> None:
    global period, sent_at, _charges
    depth = min(_depth, _DEEPEST)
    if callee:
        caller[callee] = top
    elif depth:
        caller[top] = _stack[depth - 1]
    if top > _LAST_OWN_SITE:
        _charges += weight // elapsed
        for level in range(1, depth):
            site = _stack[level]
            if site != top and _stack.index(site) == level:
                below[site] += weight
    if elapsed >= slow_ms and top < probes.first_wait:
        slow(top, elapsed * (profiler.hz // 1000))
    if last - sent_at & _MASK >= period:
        period = _MASK  # With a full heap, a send fails after more than a period.
        try:
            probes.send()
        finally:
            sent_at, period = now(), probes.next_period()


def stack() -> "list[int]":
    return _stack[1 : min(_depth, _DEEPEST) + 1]


def part(event: int, detail: "Any") -> None:
    global period, sent_at, _charges
    if probes.is_announcing:
        return
    if event == _SENT:
        sent_at, period = now(), probes.next_period()
        return
    for site in range(len(calls)):
        made = calls[site]
        if made is UNANNOUNCED:
            continue
        if made or own[site] or below[site]:
            row = site, caller[site], made, own[site], below[site]
            calls[site] = own[site] = below[site] = 0
            pack_into("<HH3I", profiler.buffer, profiler.reserve(_POLLED_ROW_RECORD, 16), *row)
            probes.rows_sent += 1
    at = profiler.reserve(_PERIOD_RECORD, 24)
    pack_into("<6I", profiler.buffer, at, _charges, *prices)
    _charges = 0
