"""In the probing modes, notices that a collection has run, and in which stretch of code.

Each check leaves one block of garbage as bait. The allocator hands out the lowest free block, so
after a collection it hands out the bait's block again, unless the program has already reused it.
This module stays on the heap for the whole run, so whatever can wait is done on the host.
"""

from etwire import profiler
from etwire.profiler import facts

if False:
    from typing import Any

try:
    from micropython import const
except ImportError:  # CPython
    from etwire.profiler import const

_SLOW_CALLS = const(80)  # a kind of record
_SENT = const(5)
_LAST_OWN_SITE = const(2)  # In sites up to this one, the profiler itself is at work.
_NO_SITE = const(0xFFFF)
# The log: a count of collections, the longest stretch, then the stretches that met a collection.
_FIRST_HIT = const(4)
_KEPT = const(8)  # the latest of those
_STARVED = const(2)

# heap_setup provides these.
log: "Any" = None
read: "Any" = None  # read(address, size), or something that always gives the same
last: "Any" = None  # the bait's address, and the bytes that were there

if facts.IS_CIRCUITPYTHON:

    def read(address: int, size: int) -> bytes:  # noqa: F811
        from memorymap import AddressRange

        return AddressRange(start=address, length=size)[:]


def slow(site: int, ticks: int) -> None:
    """A probe calls this at the end of a stretch that was long enough for a collection."""
    now = profiler.ticks() & profiler.mask
    try:
        for _ in range(24):
            # Keeping the object's own address in a long int would keep the object alive.
            at = id(range(now, now)) + 8
            if at >= last[0]:
                break
        mark: int = at <= last[0] or read(last[0], 8) != last[1]
        last[1] = read(at, 8)
        last[0] = at
    except MemoryError:  # In a hard interrupt, or while a MemoryError unwinds this site.
        mark = _STARVED
    if site > _LAST_OWN_SITE and (mark or ticks > log[3]):
        at = _FIRST_HIT + log[0] % _KEPT * 3 if mark else 1
        log[0] += mark > 0
        log[at] = site | mark << 16
        log[at + 1] = now
        log[at + 2] = ticks


def tell(event: int, detail: "Any") -> None:
    slow(0 if event == _SENT else _NO_SITE, 0)
    if event != _SENT and log[0] | log[3]:
        profiler.put(_SLOW_CALLS, log, 4 * _FIRST_HIT + 12 * min(_KEPT, log[0]))
        log[0] = log[3] = 0
