"""With --memory in `trace` mode: what a call has allocated is also an event inside its span."""

from .. import extension, profiler
from . import const, garbage, probe_spans, ram

if False:
    from typing import Any

_SENT = const(5)
_FIRST_CHARGE = const(2)  # in garbage's array

_tracer: "Any" = None
_told: "list[int]" = []  # for each site, how much of its charge has been an event
_block = _allocator = -1


def start(tracer: "Any", sites: int) -> None:
    """Without the allocator's counter, most calls are not measured, and there are no events."""
    global _tracer, _told
    if not garbage._stretches:
        _tracer, _told = tracer, [0] * sites
        profiler.parts.insert(1, _part)
        probe_spans.before_end = _record


def _record(tracer: "Any", site: int) -> None:
    global _block, _allocator
    blocks = garbage._charges[site + _FIRST_CHARGE] - _told[site]
    if blocks > 0 and tracer is _tracer:
        _told[site] += blocks
        if _block != extension.current_block(tracer):  # An allocator lasts for one block.
            _allocator = tracer.track_allocator("heap")
            _block = extension.current_block(tracer)
        if _allocator:
            tracer.track_allocation(_allocator, blocks * 4 * ram.WORD)


def _part(event: int, detail: "Any") -> None:
    """The charges are about to be sent, and cleared."""
    for site in range(0 if event == _SENT else len(_told)):
        _told[site] -= garbage._charges[site + _FIRST_CHARGE]
