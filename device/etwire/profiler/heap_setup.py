"""Starts what every profile knows of the heap. Each of its functions unloads it again."""

# mypy: disable-error-code="attr-defined"
import gc
import sys
from array import array

from etwire import profiler
from etwire.profiler import facts, failure

if facts.HAS_PROBES:
    from etwire.profiler import collector

if False:
    from typing import Any

_OWN_COLLECTION = 81  # a kind of record
_SEND = 1
_LOG_WORDS = 28


def start() -> int:
    """Call this last before the script.

    Gives the ticks below which a stretch of code cannot have met a collection.
    """
    if not facts.IS_CIRCUITPYTHON:
        try:
            # With a full heap, this keeps the MemoryError's message and its innermost two frames.
            from micropython import alloc_emergency_exception_buf

            alloc_emergency_exception_buf(112)
        except ImportError:
            pass
    if facts.HAS_PROBES:
        collector.log = array("i", bytearray(4 * _LOG_WORDS))
        collector.read = _reader() or min  # `min` gives the size each time
        collector.last = [id(collector.log) + 8, None]
        collector.slow(0, 0)
        profiler.parts.insert(1, collector.tell)  # after the probes' part, before any that collects
    ticks = time_a_collection()
    failure.figures[5] = gc.mem_alloc()
    return max(2, ticks // 2)


def _reader() -> "Any":
    """The function that reads RAM. The usual one is had without loading `ram`, and its names."""
    if facts.IS_CIRCUITPYTHON:
        try:
            return collector.read(id([]), 1) and collector.read
        except (ImportError, ValueError):
            return None
    else:
        try:
            from uctypes import bytes_at

            if id([]) > 0:
                return bytes_at
        except ImportError:
            pass
        from etwire.profiler import ram

        if not facts.MEMORY:
            del sys.modules[ram.__name__]
        return ram.read


def time_a_collection() -> int:
    """The host compares this with the pauses that it has to infer."""
    sys.modules.pop(__name__, None)
    return int(profiler.send(_SEND, None, _collect))


def _collect(_: None) -> int:
    began = profiler.ticks()
    gc.collect()
    taken: int = profiler.ticks() - began & profiler.mask
    profiler.put(_OWN_COLLECTION, taken.to_bytes(4, "little"))
    return taken
