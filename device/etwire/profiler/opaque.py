"""Looks inside what Python code cannot: closures, generators, bound methods, default arguments.

It reads the interpreter's private layouts, so it deals in addresses and makes no objects of
them. Each layout is tested on an object made here, and one that fails is left out.
"""

import sys
from array import array
from struct import unpack

from etwire.profiler import ram

if False:
    from typing import Any

_WORD = ram.WORD
_BLOCK = 4 * _WORD
_address = ram.address_of
_FORMAT = "%dI" if _WORD == 4 else "%dQ"
_LIST, _TUPLE, _MAP, _SET, _BYTES, _CLOSURE, _CELL, _METHOD, _GENERATOR, _FUNCTION, _IO = range(11)
_STATE_AT = 7  # the first word of a generator that may be one of its variables

_class_marks: "Any" = None
bounds: "Any" = None  # of the heap, if they are known
TYPES: "dict[int, int]" = {}  # the layout of each type, by the type's address


def parts(address: int, most: int) -> "tuple[int, int, Any]":
    """An object's own bytes, how many places it has, and the addresses in at most `most` of them.

    More are given where one of them cannot stand for another, as with a closure's variables.
    """
    if not _is_in_heap(address):
        return 0, 0, ()
    cls, first, second, third = _words(address, 4)
    layout = TYPES.get(cls)
    if layout is None and _is_in_heap(cls) and _marks(cls) == _class_marks:
        layout = _MAP  # an instance begins as a dict does
    if layout == _LIST:
        return _rounded(second * _WORD) + _BLOCK, second, _some(third, second, 1, most)
    if layout == _TUPLE:
        return _rounded((first + 2) * _WORD), first, _some(address + 2 * _WORD, first, 1, most)
    if layout == _MAP:
        return _rounded(2 * second * _WORD) + _BLOCK, 2 * second, _some(third, second, 2, 3 * most)
    if layout == _SET:
        return _rounded(first * _WORD) + _BLOCK, first, _some(third, first, 1, most)
    if layout == _BYTES:
        each = 4 if cls == _address(array) and first & 127 not in b"bBhH" else 1
        return _rounded(second * each) + _BLOCK, 0, ()
    if layout == _IO:
        return _rounded(_words(first, 2)[1]) + 2 * _BLOCK, 1, (0,)
    size = _BLOCK
    inside: Any = ()
    if layout == _CLOSURE:
        size = _rounded((3 + second) * _WORD)
        inside = _words(address + 3 * _WORD, min(second, 32))
    elif layout == _CELL:
        inside = (first,)
    elif layout == _METHOD:
        inside = first, second
    elif layout == _GENERATOR and (bounds or ram.is_checked):
        count = _words(address + 5 * _WORD, 1)[0] & 0xFFFF
        size = _rounded((_STATE_AT + count) * _WORD)
        inside = _words(address + _STATE_AT * _WORD, min(count, 64))
    elif layout == _FUNCTION:
        size = 0
        if _is_in_heap(third):  # its bytecode, whose first bytes tell how many defaults it has
            signature = ram.read(third, 3)
            if signature[0] > 127:
                count = signature[1] & 1 | (signature[2] & 1 if signature[1] > 127 else 0) << 1
                inside = [at for at in _words(address + _BLOCK, count) if _is_in_heap(at)]
    return size, len(inside), inside


def globals_of(module: "Any") -> "Any":
    if hasattr(ram, "__dict__"):
        return module.__dict__
    # MicroPython 1.19. The globals of this module show whether the layout is as expected.
    if ram.read and _words(_address(sys.modules[__name__]), 2)[1] == _address(globals()):
        return unpack("O", ram.read(_address(module) + _WORD, _WORD))[0]


def _marks(cls: int) -> "tuple[int, int]":
    """A type's own type, and one of its C functions, which all classes written in Python share."""
    words = _words(cls, 6)
    return words[0], words[5]


def _some(address: int, count: int, width: int, most: int) -> "Any":
    """The words of `most` entries of an array, evenly spread."""
    if count <= most:
        return _words(address, count * width)
    found: list[int] = []
    for index in range(most):
        found += _words(address + index * count // most * width * _WORD, width)
    return found


def _words(address: int, count: int) -> "Any":
    return unpack(_FORMAT % count, ram.read(address, count * _WORD)) if count else ()


def _is_in_heap(address: int) -> bool:
    if address % _BLOCK or address < 4096:
        return False
    if bounds:
        return bounds[0] <= address < bounds[1]
    region = 20 if ram.is_checked else 26  # This keeps out flash, and most of what is no address.
    return address >> region == _address(TYPES) >> region


def _rounded(size: int) -> int:
    return size + _BLOCK - 1 & -_BLOCK


def _calibrate() -> None:
    global bounds, _class_marks
    import io

    kept = [0]

    def closure() -> "Any":
        return kept

    def generator(argument: "Any") -> "Any":
        yield

    def function(argument: "Any" = kept) -> None:
        pass

    class Instance:
        def method(self) -> None:
            pass

    class Derived(Instance):
        pass

    marks = [_marks(_address(cls)) for cls in (Instance, Derived, list, memoryview, int)]
    if marks[0] == marks[1] and marks[0] not in marks[2:]:
        _class_marks = marks[0]
    instance = Instance()
    instance.member = kept  # type: ignore[attr-defined]
    trials: Any = (
        ([0, kept], _LIST),
        ((0, kept), _TUPLE),
        ({0: kept}, _MAP),
        ({0, instance}, _SET),
        (closure, _CLOSURE),
        (instance.method, _METHOD),
        (generator(kept), _GENERATOR),
        (function, _FUNCTION),
    )
    bounds = 0, 1 << 8 * _WORD  # these objects are known to be sound
    for value, layout in trials:
        TYPES[_address(type(value))] = layout
        inside = parts(_address(value), 4)[2]
        if layout == _CLOSURE and len(inside) == 1 and _words(inside[0], 2)[1] == _address(kept):
            TYPES[_words(inside[0], 1)[0]] = _CELL
        elif _address(instance if layout in (_SET, _METHOD) else kept) not in inside:
            del TYPES[_address(type(value))]
    if _address(kept) not in parts(_address(instance), 4)[2]:
        TYPES.clear()
    for value in ("x" * 99, bytes(99), bytearray(99), array("b", bytes(99))):
        if _words(_address(value), 3)[2] == 99:
            TYPES[_address(type(value))] = _BYTES
    for value in (io.StringIO("x" * 99), io.BytesIO(bytes(99))):
        vstr = _words(_address(value), 2)[1]
        if vstr % _BLOCK == 0 and _words(vstr, 2)[1] == 99:
            TYPES[_address(type(value))] = _IO


if ram.read:
    try:
        _calibrate()
    except Exception:
        TYPES.clear()
    bounds = None
del _calibrate
