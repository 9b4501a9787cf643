"""With --memory, stands in for the `gc` module, to time the collections that a program asks for.

Its own names are private, as `from gc import *` must not bring them along.
"""

import gc as _gc
import sys as _sys
from array import array as _array
from gc import *  # noqa: F403

from etwire import profiler as _profiler
from etwire.profiler import facts as _facts

if _facts.HAS_PROBES:
    from etwire.profiler import collector as _collector
    from etwire.profiler import garbage as _garbage

if False:
    from typing import Any

_ASKED_COLLECTIONS = 84  # a kind of record
_CLOSE = 4
_HOUSEKEEPING = 2  # a site of the profiler's own
_NO_SITE = 0xFFFF
_KEPT = 12
_log = _array("I", [0] * (1 + 3 * _KEPT))  # a count, then a ring of sites, ends and lengths
_after: "Any"


def _install(after: "Any") -> None:
    """`after` is called after each collection."""
    global _after
    _after = after
    _profiler.parts.append(_tell)
    _sys.modules["gc"] = _sys.modules[__name__]


def collect() -> "Any":  # type: ignore[no-redef]
    switch = _facts.HAS_PROBES and _garbage.switch
    if not switch:
        return _timed(_NO_SITE)
    site = switch(_HOUSEKEEPING)
    result = _timed(site)
    switch(site)
    return result


def _timed(site: int) -> "Any":
    if _facts.HAS_PROBES:
        _collector.slow(_NO_SITE, 0)  # or an earlier collection would pass for this one
    began = _profiler.ticks()
    result = _gc.collect()
    now = _profiler.ticks()
    at = 1 + _log[0] % _KEPT * 3
    _log[0] += 1
    _log[at] = site
    _log[at + 1] = now & _profiler.mask
    _log[at + 2] = now - began & _profiler.mask
    if _facts.HAS_PROBES:
        _collector.slow(0, 0)
    _after()
    return result


def _tell(event: int, detail: "Any") -> None:
    if event <= _CLOSE and _log[0]:
        _profiler.put(_ASKED_COLLECTIONS, _log, 4 + 12 * min(_KEPT, _log[0]))
        _log[0] = 0
    if event == _CLOSE:
        _sys.modules.pop("gc", None)
