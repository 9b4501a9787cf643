"""Prepares a recorder of totals, and measures what its probes cost. It is then unloaded."""

import time
from array import array

from .. import profiler
from . import const, probes

if False:
    from typing import Any

_MASK = const(0x3FFFFFFF)
_HOUSEKEEPING = const(2)
_SITE = const(3)  # Every program has this one.
_ROUNDS = const(5)  # The quickest round is free of collections and interrupts.
_ROUND_US = const(1500)  # at least

# The layout of totals_viper's state.
_LAST = const(1)
_UNTIL_SEND = const(4)
_SITES = const(6)
_SLOW = const(7)
_CHARGES = const(8)
_BIAS = const(0x20000000)
_PRICES = const(9)
_ROWS = const(64)
_SELF = const(1)
_TOTAL = const(2)
_UNANNOUNCED = const(0x20000000)

totals: "Any" = None  # totals_viper or totals_portable
_etw_in: "Any" = None
_etw_out: "Any" = None
_etw_count: "Any" = None
_etw_leaf: "Any" = None
_etw_now: "Any" = None
_etw_skips = [_MASK]


def prepare(sites: int, needs: "Any") -> "Any":
    """Gives the recorder: `totals`, or a module that stands in for it."""
    global totals
    module: Any
    try:
        if "skipping" in needs:
            raise ImportError
        from . import totals_viper as module
    except (ImportError, SyntaxError, ValueError):  # It is absent, or not for this processor.
        from . import totals_portable as module
    totals = module
    if hasattr(totals, "probe"):
        state = totals.state = array("I", bytearray(4 * (_ROWS + 4 * sites + (sites + 1 >> 1))))
        totals.states.append(state)
        state[_SITES] = sites
        state[_UNTIL_SEND] = state[_SLOW] = _MASK
    else:
        for table in totals.calls, totals.own, totals.below, totals.caller:
            table += [0] * sites
    restart()
    if "threads" in needs:
        try:
            from . import totals_threads

            totals_threads.adapt(totals)
            return totals_threads
        except ImportError:  # The firmware has no threads.
            pass
    if "memory" in needs and not hasattr(totals, "probe"):
        from . import totals_switching

        return totals_switching
    return totals


def probes_of(program_recorder: "Any", recorder: "Any") -> "dict[str, Any]":
    """The probes, by the names that rewritten code calls them."""
    probe = getattr(program_recorder, "probe", None)
    return {
        "_etw_in": probe or program_recorder.enter,
        "_etw_out": probe or program_recorder.leave,
        "_etw_count": getattr(recorder, "probe", None) or recorder.count,
        "_etw_leaf": probe or getattr(program_recorder, "leaf", None),
        "_etw_now": totals.now,
    }


def restart() -> None:
    """The time from here on is the program's."""
    if hasattr(totals, "probe"):
        totals.state[_LAST] = totals.now() & _MASK
    else:
        totals.last = totals.sent_at = totals.now()
        totals._charges = 0


def watch(slow: "Any", ticks: int, garbage: "Any", switch: "Any") -> None:
    """Have `slow` told of each stretch of so many ticks, and `switch` of each change of site."""
    totals.slow = slow
    if hasattr(totals, "probe"):
        totals.state[_SLOW] = ticks
        if garbage:
            offset, totals.switch = garbage.offset_from(totals.state), switch
            totals.state[_CHARGES] = offset + _BIAS & 0xFFFFFFFF if offset else 1
        return
    totals.slow_ms = max(2, ticks * 1000 // profiler.hz)
    if garbage and hasattr(probes.recorder, "leave_out"):
        probes.recorder.switch = switch
        garbage.leave_out = probes.recorder.leave_out


def calibrate(probes_by_name: "dict[str, Any]", announced: "Any") -> None:
    """Measure the very probes that the program will call, and then clear what they have added."""
    globals().update(probes_by_name)
    if hasattr(totals, "probe"):
        _calibrate_viper(totals.state, announced)
    else:
        _calibrate_portable(announced)
    if hasattr(probes.recorder, "copy_state"):
        probes.recorder.copy_state()


def _calibrate_viper(state: "Any", announced: "Any") -> None:
    def taken() -> "tuple[int, int]":
        inside, skipped = _ROWS + 4 * _SITE + _SELF, _ROWS + 4 * _HOUSEKEEPING + _TOTAL
        both = state[inside], state[skipped]
        state[inside] = state[skipped] = 0
        return both

    call, in_call = _price(_called, taken)
    leaf, in_leaf = _price(_leaf_called, taken) if _etw_leaf else (0, 0)
    prices = _price(_counted, taken)[0], in_call, call - in_call, leaf - in_leaf, in_leaf
    for at, nanoseconds in enumerate(prices):
        state[_PRICES + at] = max(1, nanoseconds * 32 // 125)
    for at in range(_ROWS, len(state)):
        state[at] = 0
    for site in announced:
        state[_ROWS + 4 * site] = _UNANNOUNCED


def _calibrate_portable(announced: "Any") -> None:
    def charged(value: int) -> int:
        totals._charge(0, totals.last + 1)
        return value

    for _ in range(4):  # a stack of the usual depth
        totals.enter(_SITE)
    charge = _price(charged)[0]
    totals.leave(0)
    totals.last = totals.now()
    call, leaf, count = [
        probe and _price(probe)[0] for probe in (_called, _etw_leaf and _leaf_called, _counted)
    ]
    # In `trace` mode part of each probe is skipped. But the tracer's code empties the interpreter's
    # cache of names in between, and the rest then costs about what the whole does here.
    kept = 1000 - min(500, charge // 1000)  # Each millisecond of a round also held one charge.
    totals.prices = [(price or 0) // 100 * kept // 10 for price in (call, leaf, count)] + [
        charge,
        0,
    ]
    for table in totals.calls, totals.own, totals.below, totals.caller:
        table[:] = [0] * len(table)
    for site in announced:
        totals.calls[site] = totals.UNANNOUNCED


def calibrate_skipping() -> None:
    totals.prices[-1] = _price(_skipped)[0]


def _skipped(value: int) -> int:
    if _etw_skips[0]:
        _etw_skips[0] -= 1
        token = None
    try:
        return value
    finally:
        if token is not None:
            pass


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


def _price(function: "Any", taken: "Any" = lambda: (0, 0)) -> "tuple[int, int]":
    """The nanoseconds that probes add to a call, and how many of those the call itself shows.

    `taken()` gives the microseconds that the call's site has been given, and those skipped.
    """
    calls = 16
    least = _ROUND_US * (1 if hasattr(time, "ticks_us") or hasattr(time, "monotonic_ns") else 20)
    while _microseconds(function, calls) < least:
        calls *= 2
    bare = min([_microseconds(_bare, calls) for _ in range(_ROUNDS)])
    taken()
    rounds = [(_microseconds(function, calls), taken()) for _ in range(_ROUNDS)]
    whole, (shown, skipped) = min(rounds)
    whole = max(0, whole - bare - skipped)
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
