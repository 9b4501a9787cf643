"""Tells the host of the heap in use before and after each first import.

An import's time is that of its site.
"""

import gc
import sys
from struct import pack

from .. import profiler
from . import const, probes

if False:
    from typing import Any

_HOUSEKEEPING = const(2)  # the site that keeps the collections out of the program's time
_IMPORT_RECORD = const(54)
_SENT = const(5)

_unsent: "list[bytes]" = []
_is_under_way: "dict[int, bool]" = {}  # by site, for each import that has been tried


def weigh(site: int, name: str) -> None:
    """This is called on both sides of the import. Built-in modules are never in `sys.modules`."""
    is_loaded = name in sys.modules
    if _is_under_way.get(site, not is_loaded):
        token = probes.probe(_HOUSEKEEPING << 2)
        try:
            _is_under_way[site] = site not in _is_under_way
            gc.collect()
            _unsent.append(pack("<HBi", site, is_loaded, getattr(gc, "mem_alloc", int)()))
        except MemoryError:
            pass
        finally:
            probes.probe(token)


def part(event: int, detail: "Any") -> None:
    while _unsent and event != _SENT:
        profiler.put(_IMPORT_RECORD, _unsent.pop(0))
