"""Measures what the probes cost on this board, by timing functions that have them.

The functions here have the same lines as those that the host writes. This module is unloaded
before the program starts.
"""

import sys
import time

from . import const, facts, probes

if facts.HAS_VIPER:
    from . import totals_viper
else:
    from . import totals_polled

if False:
    from typing import Any

_MASK = const(0x3FFFFFFF)
_SITE = const(3)  # Every program has this one.
_ROUNDS = const(5)  # The quickest round is free of collections and interrupts.
_ROUND_US = const(1500)  # at least
_SAMPLED_US = const(120000)  # of calls, where only a count of ticks can tell their cost
_USUAL_DEPTH = const(4)
_LEAVE_ALL = const(2)
_OUTSIDE_SELF = const(62)  # words of totals_viper's state
_SITE_SELF = const(74)

_probe: "Any"
_enter: "Any"
_end: "Any"
_now: "Any"
_stack: "Any"
_calls: "Any"


def measure() -> None:
    global _probe, _enter, _end, _now, _stack, _calls
    del sys.modules[__name__]
    _probe = probes.program_probe
    if facts.IS_INLINE:
        _enter, _end, _now = totals_polled.enter, totals_polled.end, probes.ticks_ms
        _stack, _calls = totals_polled.stack, totals_polled.calls
    period_ms, probes.period_ms = probes.period_ms, _MASK  # Nothing is sent meanwhile.
    _measure_viper(totals_viper.state) if facts.HAS_VIPER else _measure_polled()
    probes.period_ms = period_ms


def _measure_viper(state: "Any") -> None:
    """Each price is what the probe itself adds to the times, so in `trace` mode not the tracer."""

    def shown(function: "Any") -> "tuple[int, int]":
        _probe(_LEAVE_ALL)
        state[_OUTSIDE_SELF] = state[_SITE_SELF] = 0
        _microseconds(function, calls)
        _probe(_LEAVE_ALL)
        return state[_OUTSIDE_SELF] + state[_SITE_SELF], state[_SITE_SELF]

    calls = _enough_calls(_counted)
    bare, counted, called = [
        min([shown(each) for _ in range(_ROUNDS)]) for each in (_bare, _counted, _called)
    ]
    inside = min(called[1], called[0] - bare[0])
    for at, taken in enumerate((called[0] - bare[0] - inside, counted[0] - bare[0], inside)):
        state[at] = max(0, taken) * 256 // calls


def _measure_polled() -> None:
    """The order is that of the host's `Prices`."""
    if facts.IS_TRACE:  # The work that follows a tick is skipped too.
        totals_polled.prices = [0, _unskipped(_called), _price(_counted), 0, 0, 0, 0]
        return
    for _ in range(_USUAL_DEPTH):
        totals_polled.probe(_SITE << 2)
    charge = _price(_charged)
    totals_polled.probe(_LEAVE_ALL)
    totals_polled.last = probes.ticks_ms()
    functions = [_called, _bare if facts.IS_INLINE else _counted]
    if facts.IS_INLINE:
        functions += [_called_inline, _leaf_inline, _counted_inline, _compared]
    kept = 1000 - min(500, charge // 1000)  # Each millisecond of a round also held one charge.
    prices = [charge] + [_price(each) // 100 * kept // 10 for each in functions]
    totals_polled.prices = prices + [0] * (7 - len(prices))


def _unskipped(function: "Any") -> int:
    """The nanoseconds that probes add to a call's recorded time, which leaves out the tracer's."""
    calls = _enough_calls(function)
    calls = calls * _SAMPLED_US // max(_ROUND_US, _microseconds(function, calls)) + 1
    bare = _microseconds(_bare, calls)
    _probe(_LEAVE_ALL)
    own = totals_polled.own
    own[0] = own[_SITE] = 0
    _microseconds(function, calls)
    return max(0, (own[0] + own[_SITE]) * 1000 - bare) * 1000 // calls


def _charged(value: int) -> int:
    totals_polled.charge(-1, totals_polled.last + 1 & _MASK >> 1)
    return value


def _bare(value: int) -> int:
    return value


def _called(value: int) -> int:
    token = _probe(_SITE << 2)
    try:
        return value
    finally:
        _probe(token)


def _counted(value: int) -> int:
    _probe(_SITE << 2 | 1)
    return value


def _called_inline(value: int) -> int:
    began = _enter(_SITE, _now())
    try:
        return value
    finally:
        del _stack[-1]
        if _now() - began:
            _end(_SITE, began)


def _leaf_inline(value: int) -> int:
    began = _now()
    _calls[_SITE] += 1
    try:
        return value
    finally:
        if _now() - began:
            _end(_SITE, began)


def _counted_inline(value: int) -> int:
    _calls[_SITE] += 1
    return value


def _compared(value: int) -> int:
    """This is the part of an inline probe that lies outside its two readings of the clock."""
    if _now() - value:
        pass
    return value


def _price(function: "Any") -> int:
    """The nanoseconds that probes add to a call."""
    calls = _enough_calls(function)
    bare, whole = [
        min([_microseconds(each, calls) for _ in range(_ROUNDS)]) for each in (_bare, function)
    ]
    return max(0, whole - bare) * 1000 // calls


def _enough_calls(function: "Any") -> int:
    calls = 16
    while _microseconds(function, calls) < _ROUND_US * (1 if _fine_clock() else 20):
        calls *= 2
    return calls


def _fine_clock() -> "Any":
    """None where there are only milliseconds, as on CircuitPython without long integers."""
    if facts.IS_MICROPYTHON:
        return time.ticks_us  # type: ignore[attr-defined]
    return getattr(time, "monotonic_ns", None)


def _microseconds(function: "Any", calls: int) -> int:
    read = _fine_clock() or probes.ticks_ms
    began = read()
    for _ in range(calls):
        function(0)
    elapsed: int = read() - began
    if facts.IS_MICROPYTHON:
        return elapsed & _MASK
    return elapsed // 1000 if _fine_clock() else (elapsed & _MASK >> 1) * 1000
