"""Starts the probes of an instrumented program. It leaves the heap as soon as that is done.

The host writes the module `_etwire_probes`, which calls `start`. Everything that the program will
need is loaded here, because an import later on could run in a thread with a small stack, or pass
through an import hook of the program's.
"""

import gc
import sys

from .. import profiler
from . import const, probes

if False:
    from typing import Any

_TOTALS = const(2)
_HOUSEKEEPING = const(2)


def start(
    exports: "dict[str, Any]",
    mode: int,
    ranges: "tuple[int, int, int, int]",
    needs: "tuple[str, ...]",
    names: bytes = b"",
    max_tasks: int = 0,
) -> None:
    """Puts the probes into `exports`.

    `ranges` gives the first site that is announced, the first wait, the first call that may block,
    and the number of sites. `needs` lists what the program uses. `names` has a line for each
    site, or is empty if the host has them.
    """
    first_announced, first_wait, first_blocking, end = ranges
    probes.first_wait, probes.first_blocking = first_wait, first_blocking
    probes.blocked_in = bytearray(end - first_blocking)
    gc.collect()  # what stays should not lie among the garbage of loading, and split the heap
    starter = _load("totals_setup" if mode == _TOTALS else "spans_setup")
    recorder = probes.recorder = starter.prepare(first_announced, first_wait, first_blocking, needs)
    exports.update(starter.exports(recorder), _etw=probes)
    parts = [probes.part, recorder.part]
    if names:
        announcer = exports["_etw_deployed"] = _load("probe_deployed")
        announcer.names = names
        parts.insert(1, announcer.part)
    for need in ("imports", "delegation", "tasks"):
        if need in needs:
            exports["_etw_" + need] = _load("probe_" + need)
    if "imports" in needs:
        parts.append(exports["_etw_imports"].part)
    exports["_etw_tokens"] = {}
    if "builtins" in needs:
        _hide(exports)
    watches_heap = hasattr(gc, "mem_alloc")
    collector = watches_heap and _load("collector")
    garbage, heap = [watches_heap and "memory" in needs and _load(n) for n in ("garbage", "heap")]
    heap_setup = watches_heap and _load("heap_setup")
    _unload("probe_setup")
    _unload(starter.__name__.split(".")[-1])
    profiler.parts[:0] = parts
    gc.collect()
    starter.begin(exports.get("_etw_tasks"), max_tasks)
    if collector:
        token = recorder.enter(_HOUSEKEEPING)
        switch = garbage and garbage.start(first_blocking)
        if heap:
            heap.start(probes.hurry)
        starter.watch(collector.slow, heap_setup.start(collector), garbage, switch)
        recorder.leave(token)


def _hide(exports: "dict[str, Any]") -> None:
    """For a program that looks at its own globals, or hooks its imports."""
    import builtins

    probes_by_name = {name: exports[name] for name in exports if name.startswith("_etw")}
    try:
        for name in probes_by_name:
            setattr(builtins, name, probes_by_name[name])
        exports["not_in_builtins"] = {}
    except AttributeError:  # this firmware's builtins are fixed
        exports["not_in_builtins"] = probes_by_name


def _load(name: str) -> "Any":
    return __import__("etwire.profiler." + name, None, None, ("",), 0)


def _unload(name: str) -> None:
    del sys.modules["etwire.profiler." + name]
    delattr(profiler, name)
