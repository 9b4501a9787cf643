"""Does the host's part in a deployed copy: it names the sites, and ends the run."""

from struct import pack_into

from .. import profiler
from . import const, facts, probes

if False:
    from typing import Any

_SITE_RECORD = const(48)
_FIRST_SITE = const(3)
_SEND = const(1)
_RETURNED = const(2)
_RAISED = const(3)
_CLOSE = const(4)
_EACH_SEND = const(4)  # sites, for a host that attaches late

_at = 0
_site = _FIRST_SITE
_has_begun = False
_scripts = 0  # more than one while a module imports the main script


def begin_script() -> None:
    global _scripts
    _scripts += 1


def end_script(error: "Any", leaves_callbacks: bool) -> None:
    global _scripts
    _scripts -= 1
    if not _scripts:
        if hasattr(profiler, "failure"):
            profiler.failure.raised(error)
        profiler.send(_RETURNED if error is None else _RAISED, error)
        if error is not None or not leaves_callbacks:
            profiler.close()


def part(event: int, detail: "Any") -> None:
    global _has_begun
    if event == _CLOSE or not _has_begun:
        _has_begun = True
        _write(facts.NAMES.count(b"\n"))
    elif event == _SEND and probes.notice <= 0:
        _write(_EACH_SEND)


def _write(count: int) -> None:
    global _at, _site
    for _ in range(count):
        end = facts.NAMES.find(b"\n", _at)
        at = profiler.reserve(_SITE_RECORD, 2 + end - _at)
        pack_into("<H%ds" % (end - _at), profiler.buffer, at, _site, facts.NAMES[_at:end])
        _at, _site = (end + 1, _site + 1) if end + 1 < len(facts.NAMES) else (0, _FIRST_SITE)
