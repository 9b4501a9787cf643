"""Finds the functions whose call frames MicroPython puts on the heap.

Such a frame is freed on return, so it is no garbage, but the allocator's counter counts it. Probes
make frames larger, so without this a caller would seem to allocate only because it is profiled.
The sizes are read from the .mpy file, version 6, that the compiler makes of the text.
"""

import io
from collections.abc import Iterator

from ..boards.compiler import compiled
from ..boards.firmware import Firmware
from ..boards.profiles import MICROPYTHON

_ANY_MICROPYTHON = Firmware(MICROPYTHON, (), mpy=6)
_MOST_ON_STACK = 11  # words
_HEADER = 5  # words
_WORDS_A_HANDLER = 3
_IS_GENERATOR = 1
_LOAD_GLOBAL, _LOAD_SMALL_INT, _LOAD_ZERO = b"\x12", 0x22, 0x80  # opcodes
# The kinds of constant that are followed by a length and that many bytes, and a tuple's kind.
_STR, _BYTES, _INT, _FLOAT, _COMPLEX, _TUPLE = range(5, 11)


def heap_frames(text: str) -> dict[int, int]:
    """Blocks of heap that a call takes, by the site that the function's first probe passes.

    Empty for a text that has native code, whose layout is not read here.
    """
    code = compiled("in.py", text.encode(), _ANY_MICROPYTHON)
    if code is None or code[2]:
        return {}
    file = io.BytesIO(code[4:])
    name_count, constant_count = _number(file), _number(file)
    names = [_name(file) for _ in range(name_count)]
    for _ in range(constant_count):
        _skip_constant(file)
    return dict(_functions(file, names))


def _functions(file: io.BytesIO, names: list[str | None]) -> Iterator[tuple[int, int]]:
    head = _number(file)
    code = io.BytesIO(file.read(head >> 3))
    byte = code.read(1)[0]
    state, handlers, flags = byte >> 3 & 15, byte >> 2 & 1, 0
    for place in range(8):
        if byte < 128:
            break
        byte = code.read(1)[0]
        state |= (byte >> 4 & 3) << 4 + 2 * place
        handlers |= (byte >> 1 & 1) << 1 + place
        flags |= (byte >> 6 & 1) << place
    words = state + 1 + _WORDS_A_HANDLER * handlers
    if words > _MOST_ON_STACK and not flags & _IS_GENERATOR:
        _skip_line_table(code)
        if (site := _first_site(code, names)) is not None:
            yield site, -(-(words + _HEADER) // 4)
    for _ in range(_number(file) if head & 4 else 0):
        yield from _functions(file, names)


def _skip_line_table(code: io.BytesIO) -> None:
    length = 0
    for place in range(8):
        byte = code.read(1)[0]
        length += ((byte >> 1 & 63) << 6 * place) + ((byte & 1) << place)
        if byte < 128:
            break
    code.read(length)


def _first_site(code: io.BytesIO, names: list[str | None]) -> int | None:
    """A probed function starts by loading its probe, a global, and then the site's number."""
    if code.read(1) != _LOAD_GLOBAL or not (names[_number(code)] or "").startswith("_etw_"):
        return None
    opcode = code.read(1)[0]
    if opcode == _LOAD_SMALL_INT:
        return _number(code)
    return opcode - _LOAD_ZERO if _LOAD_ZERO <= opcode < _LOAD_ZERO + 48 else None


def _number(file: io.BytesIO) -> int:
    value = 0
    while True:
        byte = file.read(1)[0]
        value = value << 7 | byte & 127
        if byte < 128:
            return value


def _name(file: io.BytesIO) -> str | None:
    """None for a name that every firmware has built in, such as `read` or `__init__`."""
    length = _number(file)
    return None if length & 1 else file.read((length >> 1) + 1)[:-1].decode()


def _skip_constant(file: io.BytesIO) -> None:
    kind = file.read(1)[0]
    if kind == _TUPLE:
        for _ in range(_number(file)):
            _skip_constant(file)
    elif kind >= _STR:
        file.read(_number(file) + (kind in (_STR, _BYTES)))
