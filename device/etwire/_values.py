"""The actions behind a Tracer's values and allocations, which `_log.run` calls."""

from . import const
from ._log import admit, commit, fail, put, record
from .spans import _put_number

if False:
    from typing import Any

    from ._log import Result

_ALLOCATOR = const(0x2C)
_VALUE = const(0x71)
_ALLOCATION = const(0x72)
_BLOCK_FIELD = const(7)
_BAD_VALUE = const(10)
_NAMED_ALLOCATORS = const(8)
_AS_OUTPUT = const(2)
_AS_EVALUE = const(3)
_AS_ALLOCATION = const(4)

# Made once, as writing a tuple of types allocates. MicroPython's bool is not an int.
_NUMBERS = (int, float, bool)
_SEQUENCES = (list, tuple)


def _is_int32(value: int) -> bool:
    return isinstance(value, int) and -1 <= value >> 31 <= 0


def _admit_delegate(t: "Any", who: "Any", use: int) -> "Result":
    if who is None:
        raise ValueError
    if isinstance(who, str):
        return admit(t, who, use)
    t._number = 0
    return not t._gate or t._gate.admit(0, who, use)


def _codec_of(value: "Any") -> "Any":
    """The module that writes a Tensor, or a list of them. This one must not have to load it."""
    first = value[0] if isinstance(value, _SEQUENCES) and value else value
    return getattr(type(first), "_codec", None)


def _log_output(t: "Any", who: "Any", value: "Any") -> "Result":
    return _admit_delegate(t, who, _AS_OUTPUT) and _log_value(t, -1 if t._number else who, 0, value)


def _log_evalue(t: "Any", evalue_type: int, value: "Any") -> "Result":
    if evalue_type not in (0, 1):
        raise ValueError
    return admit(t, None, _AS_EVALUE) and _log_value(t, -1, evalue_type, value)


def _log_value(t: "Any", delegate_id: int, is_output: int, value: "Any") -> "Result":
    codec = _codec_of(value)
    if codec:
        result = codec.send_ahead(t, value)
        if not result:
            return result
    elif isinstance(value, _NUMBERS):
        is_output = 0  # as in ETDumpGen
    elif not isinstance(value, _SEQUENCES) or value:
        return fail(t, _BAD_VALUE)
    record(t, _VALUE, t._number, delegate_id)
    put(put(put(t, t._chain), t._handle), is_output)
    if codec:
        return codec.finish(t, value)
    return _put_number(t, value) if isinstance(value, _NUMBERS) else commit(put(t, 5), 1)


def _count_allocators(t: "Any") -> int:
    if t._allocators[0] != t._head[_BLOCK_FIELD]:
        t._allocators[0] = t._head[_BLOCK_FIELD]
        t._allocators[1] = 0
    return t._allocators[1]


def _declare_allocator(t: "Any", name: "Any", value: None) -> "Any":
    result = admit(t, name)
    if not result:
        return result
    t._allocators[1] = number = _count_allocators(t) + 1
    if number <= _NAMED_ALLOCATORS:
        t._allocators[1 + number] = t._number
    commit(record(t, _ALLOCATOR, number, t._number))
    return number


def _log_allocation(t: "Any", number: int, size: int) -> "Result":
    # Sizes past 64 bits are sent, so that the host can name the overflow.
    if not _is_int32(number) or number < 0 or size < 0 or size >> 200:
        raise ValueError
    result = admit(t, None, _AS_ALLOCATION)
    if not result:
        return result
    record(t, _ALLOCATION, number, size)
    # The name again, in case the frame that declared the allocator is lost.
    size = min(_NAMED_ALLOCATORS, _count_allocators(t))
    return commit(put(t, t._allocators[1 + number] if 0 < number <= size else -1), 1)
