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
    first_announced, first_wait, sites, end = ranges
    probes.first_wait, probes.first_blocking = first_wait, sites
    probes.only_main_sends = "small stacks" in needs and sys.platform in ("linux", "darwin")
    probes.blocked_in = bytearray(end - sites)
    # What stays on the heap should not lie among the garbage from loading, which would split the
    # heap.
    gc.collect()
    setup, spans_setup = _load("totals_setup"), spanned and _load("spans_setup")
    recorder = probes.recorder = probes.program_recorder = setup.prepare(sites, needs)
    if spans_setup:
        probes.program_recorder = spans_setup.prepare(
            setup.totals, recorder, sites, needs, max_tasks
        )
    by_name = setup.probes_of(probes.program_recorder, recorder)
    setup.calibrate(by_name, range(first_announced, first_wait))
    exports.update(by_name, _etw=probes, _etw_tokens={})
    parts = [probes.part, recorder.part]
    if "skipping" in needs:
        skipping = _load("totals_skipping")
        exports["_etw_skips"] = skipping.skips = [0] * sites
        setup.calibrate_skipping()
        parts.insert(1, skipping.part)
    for need in ("deployed", "imports", "delegation", "tasks"):
        if need in needs:
            exports["_etw_" + need] = _load("probe_" + need)
    if names:
        exports["_etw_deployed"].names = names
        parts.insert(1, exports["_etw_deployed"].part)
    if "imports" in needs:
        parts.append(exports["_etw_imports"].part)
    if "builtins" in needs:
        _hide(exports)
    watchers = hasattr(gc, "mem_alloc") and [_load(name) for name in ("heap_setup", "collector")]
    garbage, heap = [watchers and "memory" in needs and _load(n) for n in ("garbage", "heap")]
    for name in ("probe_setup", "totals_setup") + ("spans_setup",) * bool(spanned):
        _unload(name)
    profiler.parts[:0] = parts
    session = spans_setup.begin(spanned, bool(names)) if spans_setup else (_TOTALS,)
    gc.collect()
    setup.restart()
    profiler.start(*session)
    if watchers:
        token = recorder.enter(_HOUSEKEEPING)
        switch = garbage and garbage.start(sites, frames)
        if heap:
            heap.start(probes.hurry)
        setup.watch(watchers[1].slow, watchers[0].start(watchers[1]), garbage, switch)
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
