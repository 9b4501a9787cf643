"""What every profile knows of the heap: that a collection ran, and its state at a MemoryError.

This module stays on the heap for the whole run, so all that can wait is in `exhaustion` or on the
host. docs/memory.md describes the methods.
"""

# mypy: disable-error-code="attr-defined"
import gc
import sys
from array import array

from etwire import profiler

if False:
    from typing import Any

try:
    from micropython import const
except ImportError:  # CPython
    from etwire.profiler import const

_SLOW_CALLS = const(80)  # kinds of record
_TIMED_COLLECTION = const(81)
_CLOSE = const(4)
_NO_SITE = const(0xFFFF)
# The log: a count of collections, the longest call, then each call that met a collection.
_FIRST_HIT = const(4)
_LOG_WORDS = const(40)
_ROOM = const(12000)  # free bytes with which the last frames and the tear-down can run

WORD = len(bytes(array("l", [0])))
before_release: "Any" = None  # called at a MemoryError, while the heap is as the program left it
_log = array("I", range(_LOG_WORDS))
_bait = _taken = 0
_bait_bytes: "Any" = None
read: "Any" = None  # read(address, size) gives bytes of RAM. None where the firmware cannot
try:
    read = __import__("uctypes").bytes_at
    __import__("micropython").alloc_emergency_exception_buf(112)
except AttributeError:
    pass
except ImportError:
    try:
        ram = __import__("memorymap").AddressRange
        read = lambda address, size: ram(start=address, length=size)[:]  # noqa: E731
        read(id(_log), 1)
    except (ImportError, ValueError):
        read = None


def address_of(value: "Any") -> int:
    """`id` loses the sign for addresses from 2**30 to 2**31, as on an ESP32-C6."""
    at = id(value)
    return at & 0x7FFFFFFF if at < 0 else at


def start() -> int:
    """Note the heap that the profiler has taken. Gives the ticks below which `slow` has no use."""
    global _taken
    ticks = timed_collection()
    _taken = gc.mem_alloc()
    _log[0] = _log[3] = 0
    return max(2, ticks // 2)


def timed_collection() -> int:
    began = profiler.ticks()
    gc.collect()
    began = profiler.ticks() - began & profiler.mask
    has_collected()
    return began


def has_collected() -> bool:
    """Whether a collection has run since the last call.

    Each call leaves one block of garbage as bait. The allocator hands out the lowest free block,
    so after a collection it comes back to the bait, unless the program has overwritten it already.
    """
    global _bait, _bait_bytes
    for tries in range(24):
        # This is the address of the tuple's item. The tuple's own would keep it alive.
        at = address_of((profiler.ticks(),)) + 2 * WORD
        if not tries:
            found = at <= _bait and not read
        if at >= _bait and read:
            break
    if read:
        found = at <= _bait or _bait > 0 and read(_bait, 4) != _bait_bytes
        _bait_bytes = read(at, 4)
    _bait = at
    return found


def slow(site: int, ticks: int) -> None:
    """A probe calls this at the end of a stretch of code that was long enough for a collection."""
    now = profiler.ticks() & profiler.mask
    at = 1 if ticks > _log[3] else _LOG_WORDS
    try:
        if has_collected():
            at = _FIRST_HIT + 3 * _log[0]
            _log[0] += 1
    except MemoryError:  # a hard interrupt cannot allocate, so it cannot have collected
        pass
    if at < _LOG_WORDS:
        _log[at] = site
        _log[at + 1] = now
        _log[at + 2] = ticks


def tell(event: int, detail: "Any") -> None:
    if event > _CLOSE:
        has_collected()  # one that the send has caused is the profiler's own time
    else:
        slow(_NO_SITE, 0)
        if _log[0] or _log[3]:
            profiler.put(_SLOW_CALLS, _log, 4 * min(_LOG_WORDS, _FIRST_HIT + 3 * _log[0]))
            _log[0] = _log[3] = 0
        if event == _CLOSE:
            profiler.put(_TIMED_COLLECTION, timed_collection().to_bytes(4, "little"))


def largest_free(most: int) -> int:
    """The largest allocation of at most `most` bytes that succeeds, found by trying."""
    was_enabled = gc.isenabled()
    gc.disable()
    low = 0
    step = most >> 6
    try:
        while most - low > 16 + (low >> 6):
            # Coming from above matters where a success makes the heap grow.
            size = max(most - step, low + most >> 1)
            step += step + 8
            try:
                ([None] * (size // WORD)).clear()  # this gives the block back at once
                low = size
            except MemoryError:
                most = size
    finally:
        if was_enabled:
            gc.enable()
    return low


def raised(error: "Any") -> None:
    """Call this first when the script has raised, since any allocation may collect the evidence."""
    if not isinstance(error, MemoryError):
        return
    try:
        free = gc.mem_free()
        used = gc.mem_alloc()
        largest = before_release and before_release() or largest_free(free)
        gc.collect()
        unwound = gc.mem_free() - free
        # The program is over. If it holds the whole heap, its globals have to go, one at a time,
        # which also shows which of them held the most.
        most = 0
        holder = owner = ""
        for module in sys.modules:
            scope = getattr(sys.modules[module], "__dict__", ())
            for name in () if "etwire" in module else scope:
                before = gc.mem_free()
                if before > _ROOM and largest_free(2600) > 2400:
                    break
                if not (name.startswith("__") or "etwire" in name):
                    scope[name] = None  # type: ignore[index]
                    gc.collect()
                    if gc.mem_free() - before > most:
                        most = gc.mem_free() - before
                        owner = module
                        holder = name
        from etwire.profiler.exhaustion import explain

        explain(error, (free, largest, used, unwound, most, _taken), owner + "\0" + holder)
    except Exception:
        pass  # the program's own exception is the one to show
