"""Finds the allocator's counter and its table of blocks, in MicroPython's private state.

Each is searched for, tested, and only ever read. On any doubt the answer is that there is none.
Nothing here is needed afterwards, so the module may be deleted.
"""

# mypy: disable-error-code="attr-defined"
import gc
import sys
from struct import unpack

from etwire.profiler.ram import WORD
from etwire.profiler.ram import address_of as _address

if False:
    from typing import Any

_BLOCK = 4 * WORD
_REACH = 4096  # words from sys.modules, which is part of the same structure
_SIGNS = 0x1357AC, 0x2468BD


def counter() -> int:
    """The address of a 32-bit count of the blocks allocated since the last collection, or 0."""
    try:
        at = _threshold_address() - WORD
        gc.collect()
        for blocks in (3, 40):
            before = _word(at)
            bytearray(blocks * _BLOCK)
            # The bytearray's own object, and reading the counter, take a few blocks too.
            if not blocks < _word(at) - before < blocks + 24:
                return 0
        before = _word(at)
        gc.collect()
        return at if _word(at) < 24 < before and sys.byteorder == "little" else 0
    except Exception:
        return 0


def table() -> "tuple[Any, int] | None":
    """The table, two bits to a block, and the address of the first block. None for a split heap."""
    try:
        import uctypes

        size = gc.mem_alloc() + gc.mem_free()
        at = _threshold_address()
        while _word(at + WORD) - _word(at) != size:
            at -= WORD
            if at < _address(sys.modules):
                return None
        pool = _word(at)
        for _ in range(4):  # the tables of finalisers and of weak references may come between
            at -= WORD
            if _word(at) * 4 * _BLOCK == size and 0 < pool - _word(at - WORD) < size:
                found = uctypes.bytearray_at(_word(at - WORD), _word(at))
                return (found, pool) if _describes_heap(found, pool) else None
    except Exception:
        pass
    return None


def _describes_heap(found: "Any", pool: int) -> bool:
    """A new object of three blocks must show as a head and two tails."""
    sample = tuple(range(9))
    first = (_address(sample) - pool) // _BLOCK
    kinds = [found[block >> 2] >> (block & 3) * 2 & 3 for block in range(first, first + 4)]
    return first >= 0 and kinds[:3] == [1, 2, 2] and kinds[3] != 2


def _threshold_address() -> int:
    """`gc.threshold` stores its argument next to the counter, so an odd one can be looked for."""
    threshold = gc.threshold
    usual = threshold()
    try:
        threshold(_SIGNS[0] * _BLOCK)
        words = _words(_address(sys.modules), _REACH)
        step = WORD // 4
        for index in range(0, _REACH * step, step):
            if words[index] == _SIGNS[0]:
                threshold(_SIGNS[1] * _BLOCK)
                if words[index] == _SIGNS[1]:
                    return _address(sys.modules) + 4 * index
                break
    finally:
        threshold(usual)
    raise ValueError


def _words(address: int, count: int) -> "Any":
    import uctypes

    return uctypes.struct(address, {"w": (uctypes.ARRAY, uctypes.INT32 | 2 * count)}).w


def _word(address: int) -> int:
    import uctypes

    return unpack("P", uctypes.bytes_at(address, WORD))[0]
