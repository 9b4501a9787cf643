"""Starts the probes of a copy that `etwire instrument` wrote, from the package on the board.

Under `etwire profile` the host links the profiler instead, and this module is not used.
"""

import gc
import sys

from .. import profiler
from . import facts

if False:
    from typing import Any


def start(exports: "dict[str, Any]", used: "tuple[str, ...]", **known: "Any") -> None:
    """Puts the `used` names of probe_start into `exports`. `known` has values for `facts`."""
    for name in known:
        setattr(facts, name, known[name])
    facts.MEMORY = facts.MEMORY and hasattr(gc, "mem_alloc")
    facts.HAS_THREADS = facts.HAS_THREADS and bool(_optional("_thread"))
    viper = not facts.IS_INLINE and _optional("etwire.profiler.totals_viper")
    facts.HAS_VIPER = bool(viper)
    from . import probe_start

    for name in used:
        exports["_etw_" + name] = getattr(probe_start, name)
    # On the unix port Ctrl-C can strike inside machine code, and leave that module's globals in
    # place of the caller's. The probe in the caller's `finally` is then looked up there.
    for module in viper, getattr(profiler, "garbage_viper", None):
        if module:
            module._etw_probe = probe_start.probe
    for name in "probe_start", "probe_copy":
        del sys.modules["etwire.profiler." + name]
    for name in dir(profiler):
        module = getattr(profiler, name)
        is_ours = type(module) is type(sys) and module.__name__ == "etwire.profiler." + name
        if is_ours and module.__name__ not in sys.modules:
            delattr(profiler, name)


def _optional(name: str) -> "Any":
    try:
        return __import__(name, None, None, ("",), 0)
    except (ImportError, SyntaxError, ValueError):  # It is absent, or not for this processor.
        return None
