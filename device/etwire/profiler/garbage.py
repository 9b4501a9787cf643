"""With --memory in the probing modes: the bytes that each function allocates.

Each probe calls `switch` with the site that runs next.
What is allocated between two switches, in one stretch, is charged to the site that was current.
"""

# mypy: disable-error-code="attr-defined"
import gc
from array import array
from struct import pack_into

from etwire import profiler
from etwire.profiler import collector, facts, probes, ram
from etwire.profiler.totals_skipping import skip

if facts.HAS_VIPER:
    from etwire.profiler import garbage_viper, totals_viper
else:
    from etwire.profiler import totals_polled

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
_OWN_SITES = 1, 2  # in which the profiler itself is at work
# This many stretches of each site are measured before they are chosen by chance.
_FEWEST_MEASURED = 2

switch: "Any" = None
# The current site, the last reading, and the counter's address in two halves. Then for each site,
# its blocks or bytes, and the blocks of its frame. The viper probe knows this layout too.
_charges: "Any"
_counter: "Any"
_probe: "Any"  # the one that measures time

# Without the counter, only some stretches are measured, because that means counting the whole heap.
_stretches: "Any" = None
_measured: "Any"
_countdown = _spacing = _chance = 1
_spent = _began = 0
_credit = 48  # readings that may be taken however long they last, so that a short run has some
_is_measuring = False


def start() -> None:
    """Puts a probe that also measures the heap in place of `probes.probe`."""
    global switch, _charges, _counter, _stretches, _measured, _probe
    from etwire.profiler.allocator import counter

    _charges = array("i", [0] * (_ROWS + 2 * facts.SITES))
    _probe, probes.probe = probes.probe, _probe_and_switch
    address = counter()
    if address:
        import uctypes

        _counter = uctypes.struct(address, {"w": (uctypes.ARRAY, uctypes.UINT32 | 1)}).w
        _charges[2], _charges[3] = address & 0xFFFFFFFF, address >> 32
        for site, blocks in facts.FRAMES.items():
            _charges[_ROWS + 2 * site + 1] = blocks
        switch = _switch_counting
        if facts.HAS_VIPER and not facts.HAS_THREADS:
            garbage_viper.charges, garbage_viper.place = _charges, totals_viper.place
            probes.probe = garbage_viper.probe
    else:
        _stretches = [0] * facts.SITES
        _measured = [0] * facts.SITES
        _charges[1] = -1
        switch = _switch_sparingly


def begin() -> None:
    """The session is open, and the program is about to start."""
    global _began, _is_measuring
    for site in range(_ROWS, len(_charges), 2):
        _charges[site] = 0
    for site in range(len(_stretches or ())):
        _stretches[site] = 0
    _began, _is_measuring = profiler.ticks(), True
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


def _switch_sparingly(site: int, is_call: bool = False) -> int:
    global _countdown
    previous = _charges[0]
    _charges[0] = site
    if site == previous or site in _OWN_SITES or previous in _OWN_SITES:
        if _charges[1] >= 0 and (site in _OWN_SITES) != (previous in _OWN_SITES):
            # While the profiler is at work, the word holds the bytes so far, and not a reading.
            # One subtraction turns each into the other. A collection leaves it negative.
            _charges[1] = _heap_in_use() - _charges[1]
        return previous
    _stretches[previous] += 1
    _countdown -= 1
    is_due = _countdown <= 0 or _charges[1] >= 0 or site and _measured[site] < _FEWEST_MEASURED
    if is_due and _is_measuring:
        _measure(previous, site)
    return previous


def _measure(ended: int, begun: int) -> None:
    """End the stretch that is being measured, and begin another if it is time to."""
    global _countdown, _spacing, _chance, _spent, _began
    elapsed = profiler.ticks() - _began & profiler.mask
    has_time = 14 * _spent <= elapsed
    is_wanted = _measured[begun] < _FEWEST_MEASURED and (_credit > 0 or 5 * _spent <= elapsed)
    if _countdown <= 0:
        is_wanted = is_wanted or has_time
        _spacing = _spacing + 1 >> 1 if has_time else min(2 * _spacing, 4096)
        _chance = (_chance * 75 + 74) % 65537
        _countdown = 1 + _chance % _spacing
    if not is_wanted and _charges[1] < 0:
        return
    used = _heap_in_use()
    if 0 <= _charges[1] <= used:  # Otherwise a collection has spoilt it.
        _charges[_ROWS + 2 * ended] += used - _charges[1]
        _measured[ended] += 1
    _charges[1] = used if is_wanted else -1
    if elapsed > 4 * profiler.hz:  # Forget the distant past, before the clock wraps.
        _spent >>= 1
        _began = _began + (elapsed >> 1) & profiler.mask


def _heap_in_use() -> int:
    global _spent, _credit
    began = profiler.ticks()
    used = gc.mem_alloc()
    began = profiler.ticks() - began & profiler.mask
    _spent += began
    _credit -= _credit > 0
    skip()
    return used


def _tell(event: int, detail: "Any") -> None:
    unit = 1 if _stretches else 4 * ram.WORD
    for site in range(0 if event == _SENT else (len(_charges) - _ROWS) // 2):
        stretches = _stretches[site] if _stretches else 0
        amount = _charges[_ROWS + 2 * site]
        if stretches or amount > 0:
            # A count of measured stretches runs on from send to send, and so do their bytes.
            measured = _measured[site] if _stretches else 0
            at = profiler.reserve(_GARBAGE, 15)
            pack_into("<HB3I", profiler.buffer, at, site, unit, amount, stretches, measured)
            if _stretches:
                _stretches[site] = 0
            else:
                _charges[_ROWS + 2 * site] -= amount
