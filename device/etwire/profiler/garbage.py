"""With --memory in the probing modes: the bytes that each function allocates.

Each probe calls `switch` with the site that runs next.
What is allocated between two switches, in one stretch, is charged to the site that was current.
"""

# mypy: disable-error-code="attr-defined"
import gc
from array import array
from struct import pack_into

from etwire import profiler
from etwire.profiler import collector, probes, ram

if False:
    from typing import Any

_GARBAGE = 89  # a kind of record
_SENT = 5
_ROWS = 4
_HOUSEKEEPING = 2
_OWN_SITES = 1, 2  # in which the profiler itself is at work
# This many stretches of each site are measured before they are chosen by chance.
_FEWEST_MEASURED = 2

switch: "Any" = None
# The current site, the last reading, and the counter's address in two halves. Then for each site,
# its blocks or bytes, and the blocks of its frame. The viper probe knows this layout too.
_charges: "Any"
_counter: "Any"

# Without the counter, only some stretches are measured, because that means counting the whole heap.
_stretches: "Any" = None
_measured: "Any"
_countdown = _spacing = _chance = 1
_spent = _began = 0
_credit = 48  # readings that may be taken however long they last, so that a short run has some
leave_out: "Any" = None  # if set, it is told of the ticks that measuring takes


def start(site_count: int, frames: "Any") -> "Any":
    """Gives `switch`. `frames` maps a site to the blocks that its call frame takes on the heap."""
    global switch, _charges, _counter, _stretches, _measured, _began
    from etwire.profiler import allocator

    _charges = array("i", [0] * (_ROWS + 2 * site_count))
    address = allocator.counter()
    if address:
        import uctypes

        _counter = uctypes.struct(address, {"w": (uctypes.ARRAY, uctypes.UINT32 | 1)}).w
        _charges[2], _charges[3] = address & 0xFFFFFFFF, address >> 32
        for site in frames:
            _charges[_ROWS + 2 * site + 1] = frames[site]
        switch = _switch_counting
    else:
        _stretches = [0] * site_count
        _measured = [0] * site_count
        _charges[1] = -1
        _began = profiler.ticks()
        switch = _switch_sparingly
    _hide_own_garbage()
    profiler.parts.append(_tell)
    return switch


def offset_from(state: "Any") -> int:
    """Where the viper probe finds the charges. 0 if there is no counter for it to read."""
    if _stretches:
        return 0
    import uctypes

    return uctypes.addressof(_charges) - uctypes.addressof(state)


def _hide_own_garbage() -> None:
    """Checking for a collection makes garbage, and so does getting ready to send."""
    slow, send, announce = collector.slow, probes.send, probes.announce

    def checking(site: int, ticks: int) -> None:
        previous = switch(_HOUSEKEEPING)
        slow(site, ticks)
        switch(previous)

    def sending() -> None:
        previous = switch(_HOUSEKEEPING)
        send()
        switch(previous)

    def announcing(site: int) -> None:
        previous = switch(_HOUSEKEEPING)
        announce(site)
        switch(previous)

    collector.slow, probes.send, probes.announce = checking, sending, announcing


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
    if _countdown <= 0 or _charges[1] >= 0 or site and _measured[site] < _FEWEST_MEASURED:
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
    if leave_out:
        leave_out(began)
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
