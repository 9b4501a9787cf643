"""Prepares the recorder, and opens the session. It leaves the heap as soon as that is done."""

import gc
import sys
from array import array

from .. import profiler
from . import collector, const, facts, probes

if facts.HAS_VIPER:
    from . import totals_viper
else:
    from . import totals_polled
if facts.HAS_THREADS:
    from . import totals_threads
if facts.MEMORY:
    from . import garbage, heap
if facts.IS_DEPLOYED:
    from . import probe_deployed
if facts.HAS_IMPORTS:
    from . import probe_imports
if facts.IS_TRACE:
    from . import spans_setup

_TOTALS = const(2)
_HOUSEKEEPING = const(2)
_MAIN_MODULE = const(3)
_MASK = const(0x3FFFFFFF)
_LEAVE = const(2)

# The layout of totals_viper's state.
_TOKEN = const(6)
_LAST = const(7)
_SLOW = const(9)
_END = const(10)
_ROWS = const(61)
_MIXED = const(3)


def start() -> None:
    from .probe_prices import measure

    del sys.modules[__name__]
    # What stays on the heap should not lie among the garbage from loading, which would split the
    # heap.
    gc.collect()
    _prepare_recorder()
    if facts.HAS_THREADS:
        totals_threads.adapt()
    probes.program_probe = spans_setup.prepare() if facts.IS_TRACE else probes.probe
    if facts.MEMORY:
        garbage.start()
    measure()
    profiler.parts.insert(0, probes.part)
    if facts.NAMES:
        profiler.parts.insert(0, probe_deployed.part)
    if facts.HAS_IMPORTS:
        profiler.parts.append(probe_imports.part)
    session = spans_setup.begin() if facts.IS_TRACE else (_TOTALS,)
    gc.collect()
    _clear_recorder()
    if facts.HAS_THREADS:
        totals_threads.begin()
    profiler.start(*session)
    token = probes.probe(_HOUSEKEEPING << 2)
    if facts.MEMORY:
        garbage.begin()
        heap.start(garbage.hurry)
    if hasattr(gc, "mem_alloc"):
        _watch_collections()
    probes.probe(token)


def _prepare_recorder() -> None:
    if facts.HAS_VIPER:
        state = totals_viper.state
        state[_TOKEN], state[_SLOW], state[_END] = _LEAVE, _MASK, facts.SITES << 2
        state[_ROWS + 4 * _MAIN_MODULE + _MIXED] = 1  # Measuring prices must not announce it.
        probes.probe, probes.write = totals_viper.probe, totals_viper.write
        try:
            from uctypes import addressof

            totals_viper.place = addressof(state)
        except ImportError:
            pass
    else:
        probes.probe, probes.write = totals_polled.probe, totals_polled.write


def _clear_recorder() -> None:
    """Forget what the measuring of prices has added. The time from here on is the program's."""
    for site in range(facts.SITES):
        is_announced = facts.FIRST_ANNOUNCED <= site < facts.FIRST_WAIT
        is_announced |= site >= facts.FIRST_BLOCKING
        if facts.HAS_VIPER:
            at = _ROWS + 4 * site
            totals_viper.state[at : at + 4] = array("i", (0, 0, 0, not is_announced))
        else:
            totals_polled.calls[site], totals_polled.own[site] = None if is_announced else 0, 0
    if facts.HAS_VIPER:
        totals_viper.state[_LAST] = totals_viper.ticks_us() & _MASK
    else:
        totals_polled.paths.clear()
        totals_polled.last = probes.ticks_ms()


def _watch_collections() -> None:
    from .heap_setup import start

    ticks = start()
    probes.slow = collector.slow
    if facts.HAS_VIPER:
        totals_viper.state[_SLOW] = ticks
    else:
        totals_polled.slow_ms = max(2, ticks * 1000 // profiler.hz)
