"""Starts the probes of an instrumented program. It leaves the heap as soon as that is done.

The host writes the module `_etwire_probes`, which calls `start`. Everything that the program will
need is loaded here, because an import later on could run in a thread with a small stack, or pass
through an import hook of the program's.
"""

import gc
import sys
from array import array

from .. import profiler
from . import const, probe_prices, probes

if False:
    from typing import Any

_TOTALS = const(2)
_HOUSEKEEPING = const(2)
_MASK = const(0x3FFFFFFF)
_LEAVE = const(2)
_POLLED_BOTTOM = const(24)

# The layout of totals_viper's state.
_TOKEN = const(6)
_LAST = const(7)
_SLOW = const(9)
_END = const(10)
_ROWS = const(61)
_MIXED = const(3)


def start(
    exports: "dict[str, Any]",
    ranges: "tuple[int, int, int, int]",
    needs: "tuple[str, ...]",
    names: bytes = b"",
    spanned: bytes = b"",
    max_tasks: int = 0,
    frames: "Any" = (),
) -> None:
    """Puts the probes into `exports`.

    `ranges` gives the first site that is announced, the first wait, the first call that may block,
    and the number of sites. `needs` lists what the program uses. `names` has a line for each
    site, or is empty if the host has them. `spanned` says for each site whether it is a span, and
    is empty in `totals` mode. `frames` is for `garbage.start`.
    """
    first_announced, probes.first_wait, probes.first_blocking, sites = ranges
    try:
        from time import ticks_ms  # type: ignore[attr-defined]
    except ImportError:
        from .other_firmware import ticks_ms
    probes.ticks_ms = ticks_ms
    # What stays on the heap should not lie among the garbage from loading, which would split the
    # heap.
    gc.collect()
    recorder = _new_recorder(sites, "inline" in needs)
    is_viper = hasattr(recorder, "state")
    threads = "threads" in needs and _follow_threads(recorder, needs)
    garbage = "memory" in needs and hasattr(gc, "mem_alloc") and _load("garbage")
    if garbage:
        garbage.start(sites, frames, recorder)
    exports.update(_etw=probes, _etw_probe=probes.probe)
    if "inline" in needs:
        exports.update(_etw_enter=recorder.enter, _etw_end=recorder.end, _etw_now=ticks_ms)
        exports.update(_etw_calls=recorder.calls, _etw_pop=recorder.stack.pop)
    spans_setup = spanned and _load("spans_setup")
    if spans_setup:
        exports["_etw_probe"] = spans_setup.prepare(recorder, threads, sites, needs, max_tasks)
    probe_prices.measure(recorder, exports)

    parts = [probes.part]
    for need in ("deployed", "imports", "resets", "delegation", "tasks"):
        if need in needs:
            module = exports["_etw_" + need] = _load("probe_" + need)
            if hasattr(module, "adapt"):
                module.adapt(recorder, exports["_etw_probe"])
    if names:
        exports["_etw_deployed"].names = names
        parts.insert(0, exports["_etw_deployed"].part)
    if "imports" in needs:
        parts.append(exports["_etw_imports"].part)
    if "builtins" in needs:
        _hide(exports)
    watchers = hasattr(gc, "mem_alloc") and [_load(name) for name in ("heap_setup", "collector")]
    heap = garbage and _load("heap")
    for name in ("probe_setup", "probe_prices") + ("spans_setup",) * bool(spanned):
        del sys.modules["etwire.profiler." + name]
        delattr(profiler, name)
    profiler.parts[:0] = parts
    session = spans_setup.begin(spanned, bool(names)) if spans_setup else (_TOTALS,)
    gc.collect()
    _clear(recorder, range(first_announced, probes.first_wait))
    if threads:
        threads.begin()
    profiler.start(*session)
    token = probes.probe(_HOUSEKEEPING << 2)
    if garbage:
        garbage.begin()
        heap.start(garbage.hurry)
    if watchers:
        ticks = watchers[0].start(watchers[1])
        probes.slow = watchers[1].slow
        if is_viper:
            recorder.state[_SLOW] = ticks
        else:
            recorder.slow_ms = max(2, ticks * 1000 // profiler.hz)
    probes.probe(token)


def _new_recorder(sites: int, must_poll: bool) -> "Any":
    try:
        if must_poll:
            raise ImportError
        recorder = _load("totals_viper")
    except (ImportError, SyntaxError, ValueError):  # It is absent, or not for this processor.
        recorder = _load("totals_polled")
        recorder.now, recorder.last, recorder.slow_ms = probes.ticks_ms, probes.ticks_ms(), _MASK
        recorder.calls, recorder.own = [0] * sites, [0] * sites
        stack = recorder.stack = [0] * (2 * _POLLED_BOTTOM)
        del stack[_POLLED_BOTTOM:]
        recorder.push, recorder.prices = stack.append, []
        probes.probe = recorder.probe
    else:
        state = recorder.state = array("i", bytearray(4 * (_ROWS + 4 * sites)))
        state[_TOKEN], state[_SLOW], state[_END] = _LEAVE, _MASK, sites << 2
        probes.probe = recorder._etw_probe
    probes.write = recorder.write
    return recorder


def _follow_threads(recorder: "Any", needs: "tuple[str, ...]") -> "Any":
    try:
        threads = _load("totals_threads")
    except ImportError:  # The firmware has no threads.
        return None
    threads.adapt(recorder, "small stacks" in needs and sys.platform in ("linux", "darwin"))
    return threads


def _clear(recorder: "Any", announced: range) -> None:
    """Forget what the measuring of prices has added. The time from here on is the program's."""
    if hasattr(recorder, "state"):
        state = recorder.state
        for at in range(_ROWS, len(state), 4):
            site = at - _ROWS >> 2
            state[at] = state[at + 1] = state[at + 2] = 0
            state[at + _MIXED] = int(site not in announced and site < probes.first_blocking)
        state[_LAST] = recorder.ticks_us() & _MASK
    else:
        for site in range(len(recorder.own)):
            is_announced = site in announced or site >= probes.first_blocking
            recorder.calls[site], recorder.own[site] = None if is_announced else 0, 0
        recorder.paths.clear()
        recorder.last = recorder.now()


def _hide(exports: "dict[str, Any]") -> None:
    """For a program that looks at its own globals, or hooks its imports."""
    import builtins

    exports["_etw_tokens"] = {}
    probes_by_name = {name: exports[name] for name in exports if name.startswith("_etw")}
    try:
        for name in probes_by_name:
            setattr(builtins, name, probes_by_name[name])
        exports["not_in_builtins"] = {}
    except AttributeError:  # this firmware's builtins are fixed
        exports["not_in_builtins"] = probes_by_name


def _load(name: str) -> "Any":
    return __import__("etwire.profiler." + name, None, None, ("",), 0)
