"""With --memory in the probing modes: the bytes that each function allocates.

Each probe calls `switch` with the site that runs next.
What is allocated between two switches, in one stretch, is charged to the site that was current.
That needs the allocator's counter. Without it, garbage_sparing measures a few calls instead.
"""

# mypy: disable-error-code="attr-defined"
from array import array
from struct import pack_into

import micropython

from etwire import profiler
from etwire.profiler import collector, facts, probes, ram

if facts.HAS_VIPER:
    from etwire.profiler import garbage_viper, totals_viper
else:
    from etwire.profiler import totals_polled
if facts.IS_CIRCUITPYTHON:  # Imported here, it is linked in. Elsewhere it is seldom needed.
    from etwire.profiler import garbage_sparing  # noqa: F401

if False:
    from typing import Any

_GARBAGE = 89  # a kind of record
_SENT = 5
_ROWS = 4
_HOUSEKEEPING = 2
_COUNT = 1  # bits of a probe's code
_LEAVE = 2
_TOKEN = 6  # words of totals_viper's state
_STACK = 11
_PERIOD_MS = 250

switch: "Any" = None
# The current site, the last reading, and the counter's address in two halves. Then for each site,
# its blocks or bytes, and the blocks of its frame. The viper probe knows this layout too.
_charges: "Any" = None
_counter: "Any"
_probe: "Any"  # the one that measures time


def start() -> None:
    """Puts a probe that also measures the heap in place of the recorder's."""
    global switch, _charges, _counter, _probe
    # Firmware with a stack of its own for Python's calls puts no frames on the heap.
    frames = {} if facts.IS_CIRCUITPYTHON or hasattr(micropython, "pystack_use") else facts.FRAMES
    address = 0
    if not (facts.IS_CIRCUITPYTHON or facts.IS_INLINE):
        from etwire.profiler.allocator import counter

        address = counter()
    if facts.IS_CIRCUITPYTHON or facts.IS_INLINE or not address:
        from etwire.profiler import garbage_sparing

        garbage_sparing.start(frames)
        switch = garbage_sparing.switch
    else:
        import uctypes

        _counter = uctypes.struct(address, {"w": (uctypes.ARRAY, uctypes.UINT32 | 1)}).w
        _charges = array("i", [0] * (_ROWS + 2 * facts.SITES))
        _charges[2], _charges[3] = address & 0xFFFFFFFF, address >> 32
        for site, blocks in frames.items():
            _charges[_ROWS + 2 * site + 1] = blocks
        switch = _switch_counting
        _probe, probes.probe = probes.probe, _probe_and_switch
        if facts.HAS_VIPER and not facts.HAS_THREADS:
            garbage_viper.charges, garbage_viper.place = _charges, totals_viper.place
            probes.probe = garbage_viper.probe
        if not facts.IS_TRACE:
            probes.program_probe = probes.probe


def begin() -> None:
    """The session is open, and the program is about to start."""
    if facts.IS_CIRCUITPYTHON or facts.IS_INLINE or not _charges:
        from etwire.profiler import garbage_sparing

        garbage_sparing.begin()
    else:
        for site in range(_ROWS, len(_charges), 2):
            _charges[site] = 0
        _hide_own_garbage()
        profiler.parts.append(_tell)


def hurry(milliseconds: int) -> None:
    """A part asks for the next send to come sooner."""
    probes.period_ms = max(1, min(milliseconds, _PERIOD_MS))


def _probe_and_switch(code: int) -> int:
    token = _probe(code)
    if code & _LEAVE:
        if facts.HAS_VIPER:
            switch(totals_viper.state[_STACK + (totals_viper.state[_TOKEN] >> 3 << 1)] >> 2)
        else:
            switch(totals_polled.stack[-1])
    elif not code & _COUNT and code >> 2 < facts.SITES:
        switch(code >> 2, True)
    return token


def _hide_own_garbage() -> None:
    """Checking for a collection makes garbage, as do getting ready to send and noting a path."""
    slow, send = collector.slow, probes.send

    def checking(site: int, ticks: int) -> None:
        previous = switch(_HOUSEKEEPING)
        slow(site, ticks)
        switch(previous)

    def sending(reason: int = 0) -> None:
        previous = switch(_HOUSEKEEPING)
        send(reason)
        switch(previous)

    collector.slow, probes.send = checking, sending
    if not facts.HAS_VIPER:
        note_path = totals_polled.note_path

        def noting(level: int, weight: int) -> None:
            previous = switch(_HOUSEKEEPING)
            try:
                note_path(level, weight)
            finally:
                switch(previous)

        totals_polled.note_path = noting  # type: ignore[assignment]


def _switch_counting(site: int, is_call: bool = False) -> int:
    now = _counter[0]
    previous = _charges[0]
    _charges[_ROWS + 2 * previous] += now if now < _charges[1] else now - _charges[1]
    if is_call:
        _charges[_ROWS + 2 * previous] -= _charges[_ROWS + 2 * site + 1]
    _charges[0] = site
    _charges[1] = now
    return previous


def _tell(event: int, detail: "Any") -> None:
    for site in range(0 if event == _SENT else facts.SITES):
        blocks = _charges[_ROWS + 2 * site]
        if blocks > 0:
            at = profiler.reserve(_GARBAGE, 7)
            pack_into("<HBI", profiler.buffer, at, site, 4 * ram.WORD, blocks)
            _charges[_ROWS + 2 * site] -= blocks
