"""Measures the heap that each import keeps. Its time is that of the import's site."""

import gc
import sys
from struct import pack_into

from .. import profiler
from . import const, probes

if False:
    from typing import Any

_HOUSEKEEPING = const(2)  # the site that keeps the collections out of the program's time
_IMPORT_RECORD = const(54)
_SENT = const(5)

_before: "dict[int, Any]" = {}  # by site: the heap in use; None once the import is over
_kept: "list[tuple[int, int]]" = []


def begin(site: int, name: str) -> None:
    if name not in sys.modules and site not in _before:
        try:
            _before[site] = None
            _before[site] = _in_use()
        except MemoryError:
            pass


def end(site: int, name: str) -> None:
    before = _before.get(site)
    if before is not None:
        _before[site] = None
        if name in sys.modules:  # built-in modules are never there
            try:
                _kept.append((site, _in_use() - before))
            except MemoryError:
                pass


def _in_use() -> int:
    token = probes.recorder.enter(_HOUSEKEEPING)
    try:
        gc.collect()
        return getattr(gc, "mem_alloc", int)()
    finally:
        probes.recorder.leave(token)


def part(event: int, detail: "Any") -> None:
    while _kept and event != _SENT and not probes.is_announcing:
        pack_into("<Hi", profiler.buffer, profiler.reserve(_IMPORT_RECORD, 6), *_kept.pop(0))
