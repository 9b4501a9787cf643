"""Prepares a recorder for `totals` mode, and measures what its probes cost. It is then unloaded."""

import time
from array import array

from .. import profiler
from . import const, probes

if False:
    from typing import Any

_TOTALS = const(2)
_MASK = const(0x3FFFFFFF)
_SITE = const(2)  # the profiler's own site for its housekeeping
_ROUNDS = const(5)  # the quickest round is free of collections and interrupts
_ROUND_US = const(1500)  # at least

# The layout of totals_viper's state.
_LAST = const(1)
_UNTIL_SEND = const(4)
_SITES = const(6)
_SLOW = const(7)
_SWITCHES = const(8)
_PRICES = const(9)
_ROWS = const(64)
_UNANNOUNCED = const(0x20000000)

_recorder: "Any"
_etw_in: "Any" = None
_etw_out: "Any" = None
_etw_count: "Any" = None
_etw_leaf: "Any" = None
_etw_now: "Any" = None


def prepare(first_announced: int, first_wait: int, sites: int, needs: "Any") -> "Any":
    global _recorder
    recorder: Any
    try:
        from . import totals_viper as recorder
    except (ImportError, SyntaxError, ValueError):  # absent, or not for this processor
        from . import totals_portable as recorder
    _recorder = recorder
    globals().update(exports(recorder))
    announced = range(first_announced, first_wait)
    if hasattr(recorder, "states"):
        _prepare_viper(recorder, announced, sites)
    else:
        _prepare_portable(recorder, announced, sites)
        if "memory" in needs and "threads" not in needs:
            from . import totals_switching

            return totals_switching
    if "threads" in needs:
        try:
            from . import totals_threads
        except ImportError:  # the firmware has no threads
            return recorder
        totals_threads.adapt(recorder)
        return totals_threads
    return recorder


def exports(recorder: "Any") -> "dict[str, Any]":
    """The probes, by the names that rewritten code calls them."""
    probe = getattr(recorder, "probe", None)
    return {
        "_etw_in": probe or recorder.enter,
        "_etw_out": probe or recorder.leave,
        "_etw_count": probe or recorder.count,
        "_etw_leaf": probe or getattr(recorder, "leaf", None),
        "_etw_now": _recorder.now,
    }


def begin(tasks: "Any", max_tasks: int) -> None:
    """The time from here on is the program's."""
    if hasattr(_recorder, "states"):
        _recorder.states[0][_LAST] = _recorder.now() & _MASK
    else:
        _recorder.restart()
    profiler.start(_TOTALS)


def watch(slow: "Any", ticks: int, garbage: "Any", switch: "Any") -> None:
    """Have `slow` told of each stretch of so many ticks, and `switch` of each change of site."""
    _recorder.slow = slow
    if hasattr(_recorder, "states"):
        state = _recorder.states[0]
        _recorder.switch = switch
        state[_SLOW], state[_SWITCHES] = ticks, bool(switch)
        return
    _recorder.slow_ms = max(2, ticks // (profiler.hz // 1000))
    if hasattr(probes.recorder, "leave_out"):
        probes.recorder.switch = switch
        garbage.leave_out = probes.recorder.leave_out


def _prepare_viper(recorder: "Any", announced: "Any", sites: int) -> None:
    state = recorder.state = array("I", bytearray(4 * (_ROWS + 4 * sites)))
    recorder.states.append(state)
    state[_SITES] = sites
    state[_UNTIL_SEND] = state[_SLOW] = _MASK
    state[_LAST] = recorder.now() & _MASK

    def inside() -> int:
        at = _ROWS + 4 * _SITE + 1
        taken, state[at] = state[at], 0
        return taken

    call, in_call = _price(_called, inside)
    leaf, in_leaf = _price(_leaf_called, inside)
    prices = _price(_counted, inside)[0], in_call, call - in_call, leaf - in_leaf, in_leaf
    for at, nanoseconds in enumerate(prices):
        state[_PRICES + at] = max(1, nanoseconds * 32 // 125)
    for at in range(_ROWS, len(state)):
        state[at] = 0
    for site in announced:
        state[_ROWS + 4 * site] = _UNANNOUNCED


def _prepare_portable(recorder: "Any", announced: "Any", sites: int) -> None:
    tables = recorder.calls, recorder.own, recorder.below, recorder.caller
    for table in tables:
        table += [0] * sites
    recorder.restart()

    def charged(value: int) -> int:
        recorder._charge(0, recorder.last + 1)
        return value

    for _ in range(4):  # a stack of the usual depth
        _etw_in(sites - 1)
    charge = _price(charged, int)[0]
    _etw_out(0)
    recorder.restart()
    # Each millisecond of a round also held one charge.
    kept = 1000 - min(500, charge // 1000)
    prices = [
        _price(probe, int)[0] // 100 * kept // 10 for probe in (_called, _leaf_called, _counted)
    ]
    recorder.prices = tuple(prices) + (charge,)
    for table in tables:
        table[:] = [0] * sites
    for site in announced:
        recorder.calls[site] = recorder.UNANNOUNCED


def _bare(value: int) -> int:
    return value


def _called(value: int) -> int:
    token = _etw_in(_SITE, -1)
    try:
        return value
    finally:
        _etw_out(token, -2)


def _leaf_called(value: int) -> int:
    began = _etw_now()
    try:
        return value
    finally:
        _etw_leaf(_SITE, began)


def _counted(value: int) -> int:
    _etw_count(_SITE, -3)
    return value


def _price(function: "Any", inside: "Any") -> "tuple[int, int]":
    """The nanoseconds that probes add to a call, and how many of those the call itself shows."""
    calls = 16
    least = _ROUND_US * (1 if hasattr(time, "ticks_us") or hasattr(time, "monotonic_ns") else 20)
    while _microseconds(function, calls) < least:
        calls *= 2
    bare = min([_microseconds(_bare, calls) for _ in range(_ROUNDS)])
    inside()
    whole, shown = min([(_microseconds(function, calls), inside()) for _ in range(_ROUNDS)])
    whole = max(0, whole - bare)
    return whole * 1000 // calls, min(whole, shown) * 1000 // calls


def _microseconds(function: "Any", calls: int) -> int:
    source: Any = time
    read = getattr(source, "ticks_us", None) or getattr(source, "monotonic_ns", _etw_now)
    began = read()
    for _ in range(calls):
        function(0)
    elapsed = read() - began
    if hasattr(time, "ticks_us"):
        return elapsed & _MASK
    return elapsed // 1000 if hasattr(time, "monotonic_ns") else (elapsed & _MASK >> 1) * 1000
