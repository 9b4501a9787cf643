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
_DEEPEST = const(31)
_EXACT_CHARGES = const(24)  # in each period; after these, the callers' share is sampled

# For each site. The set-up makes them as long as they must be.
calls: "list[Any]" = []
own: "list[int]" = []
below: "list[int]" = []  # the time of what it called
caller: "list[int]" = []  # the latest that was seen, which the host charges for its probes

prices: "tuple[int, ...]" = ()  # nanoseconds: a call, a leaf, a count, a charge
first_wait = 0
slow_ms = _MASK
slow: "Any" = None
period = _MASK
last = sent_at = 0
_stack = [0] * (_DEEPEST + 1)
_depth = _charges = _unshared = _rows_sent = 0


class _Unannounced:
    """Stands for a count of zero, so that `calls[site] += 1` needs no test for a first call."""

    def __iadd__(self, one: int) -> int:
        probes.announce(_stack[min(_depth, _DEEPEST)])
        return 1


UNANNOUNCED = _Unannounced()


def enter(site: int, now: "Any" = now, calls: "Any" = calls) -> int:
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


def leave(token: int, now: "Any" = now) -> None:
    global _depth
    if now() - last:
        _charge(0, now())
    _depth = token


def count(site: int, now: "Any" = now, calls: "Any" = calls) -> None:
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
        _charge(site, began, False)
    depth = _depth
    if depth < _DEEPEST:
        _stack[depth + 1] = site
        _depth = depth + 1
    try:
        _charge(0, time)
    finally:
        _depth = depth


def _charge(callee: int, time: int, may_send: bool = True) -> None:
    global last, sent_at, _charges, _unshared
    elapsed = time - last & _MASK
    last = time
    depth = _depth if _depth < _DEEPEST else _DEEPEST
    top = _stack[depth]
    own[top] += elapsed
    if callee:
        caller[callee] = top
    elif depth:
        caller[top] = _stack[depth - 1]
    if top > _LAST_OWN_SITE:
        _charges += 1
        shared = elapsed
        if elapsed == 1 and _charges > _EXACT_CHARGES:
            _unshared += 1
            shared = 0 if _unshared < 5 else _unshared
            _unshared -= shared
        for level in range(1, depth if shared else 0):
            site = _stack[level]
            if site != top and _stack.index(site) == level:
                below[site] += shared
    if elapsed >= slow_ms and top < first_wait:
        slow(top, elapsed * (profiler.hz // 1000))
    if time - sent_at & _MASK >= period and may_send:
        sent_at = time
        probes.send()


def stack() -> "list[int]":
    return _stack[1 : min(_depth, _DEEPEST) + 1]


def thread() -> int:
    return 0


def part(event: int, detail: "Any") -> None:
    global period, sent_at, _charges, _rows_sent
    if probes.is_announcing:
        return
    if event == _SENT:
        sent_at, period, _rows_sent = now(), probes.next_period(_rows_sent), 0
        return
    for site in range(len(calls)):
        made = calls[site]
        if made is UNANNOUNCED:
            continue
        if made or own[site] or below[site]:
            row = site, caller[site], made, own[site], below[site]
            calls[site] = own[site] = below[site] = 0
            pack_into("<HH3I", profiler.buffer, profiler.reserve(_POLLED_ROW_RECORD, 16), *row)
            _rows_sent += 1
    at = profiler.reserve(_PERIOD_RECORD, 24)
    pack_into("<6I", profiler.buffer, at, 1000, _charges, *prices)
    _charges = 0


def restart() -> None:
    """Forget the time since the latest probe."""
    global last, sent_at, _charges
    last = sent_at = now()
    _charges = 0
