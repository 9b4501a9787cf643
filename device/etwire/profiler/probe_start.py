"""Importing this starts the probes. It then has all that a rewritten program may call.

The program knows each of these names with `_etw_` before it. Everything that the program will need
is loaded here, because an import later on could run in a thread with a small stack, or pass through
an import hook of the program's. What is imported at the top level stays on the heap.
"""

# ruff: noqa: E402, F401
from . import collector, facts, probes

if facts.HAS_VIPER:
    from . import totals_viper
else:
    from . import totals_polled
if facts.HAS_THREADS:
    from . import totals_threads
if facts.MEMORY:
    from . import garbage, heap
if facts.MEMORY and facts.IS_INLINE:
    from .garbage_sparing import end_watched, enter_watched, leaf_watched, watched
if facts.IS_TRACE:
    from . import probe_spans
if facts.IS_TRACE and facts.HAS_THREADS:
    from . import spans_threads
if facts.IS_DEPLOYED:
    from .probe_deployed import begin_script, end_script
if facts.HAS_IMPORTS:
    from .probe_imports import weigh
if facts.HAS_RESETS:
    from .probe_resets import before_reset
if facts.HAS_DELEGATION:
    from .probe_delegation import hand_over, inherit, pause, resume
if facts.HAS_TASKS:
    from .probe_tasks import end_loop, watch_loop


def _set_up() -> None:
    from .probe_setup import start

    start()


_set_up()
del _set_up

# The set-up has chosen these.
from .probes import before_sleep, send
from .probes import program_probe as probe

if facts.IS_INLINE:
    from .probes import ticks_ms as now
    from .totals_polled import calls, end, enter, stack
