"""Stands in for the `gc` module, so that the collections which a program asks for are timed.

Importing it installs it. Its own names are private, as `from gc import *` must not bring them.
"""

import gc as _gc
import sys as _sys
from gc import *  # noqa: F403

from etwire import profiler as _profiler
from etwire.profiler import collector as _collector

if False:
    from typing import Any

_ASKED_COLLECTIONS = 84  # a kind of record
_NO_SITE = 0xFFFF
_log = [0] * 25  # a count, then the site, the end and the length of the latest eight
_after: "Any" = None  # called after each collection


def collect() -> "Any":  # type: ignore[no-redef]
    _collector.slow(_NO_SITE, 0)  # or an earlier collection would pass for this one
    began = _profiler.ticks()
    result = _gc.collect()
    now = _profiler.ticks()
    began = now - began & _profiler.mask
    at = _log[0] % 8 * 3
    _log[0] += 1
    _log[at + 1] = _NO_SITE
    _log[at + 2] = now & _profiler.mask
    _log[at + 3] = began
    try:
        probes = _sys.modules.get("etwire.profiler.probes")
        for site in probes.recorder.stack()[-1:] if probes else ():
            _log[at + 1] = site
        _collector.has_collected()
        if _after:
            _after()
    except MemoryError:
        pass
    return result


def _tell(event: int, detail: "Any") -> None:
    if event < 5 and _log[0]:
        _profiler.put(_ASKED_COLLECTIONS, _collector.array("I", _log), 4 + 12 * min(8, _log[0]))
        _log[0] = 0
    if event == 4:
        _sys.modules.pop("gc", None)


_profiler.parts.append(_tell)
_sys.modules["gc"] = _sys.modules[__name__]
