"""The actions behind a Tracer's values, allocations and late events, which `_log.run` calls."""

from . import const
from ._details import admit_delegate, commit_with, is_int32
from ._log import admit, commit, fail, put, record
from .spans import _put_number

if False:
    from typing import Any

    from ._log import Result

_ALLOCATOR = const(0x2C)
_SPAN = const(0x70)
_VALUE = const(0x71)
_ALLOCATION = const(0x72)
_BLOCK_FIELD = const(7)
_BAD_VALUE = const(10)
_NAMED_ALLOCATORS = const(8)
_AS_SPAN = const(0)
_AS_OUTPUT = const(2)
_AS_EVALUE = const(3)
_AS_ALLOCATION = const(4)

# Made once, as writing a tuple of types allocates. MicroPython's bool is not an int.
_NUMBERS = (int, float, bool)
SEQUENCES = (list, tuple)


def give(log: "Any", start: "Any", end: "Any") -> None:
    """Set two arguments aside for `log_given`."""
    if not log.busy:  # else they are another call's, and this one will be refused
        log.given[2] = True  # first, so that a callback that replaces the others shows
        log.given[0] = start
        log.given[1] = end


def log_given(log: "Any", who: "Any", metadata: "Any") -> "Any":
    """The action of `log_profiling_delegate`. Gives `give` if that has to be called again."""
    if not log.given[2]:
        return give
    log.given[2] = False
    start = log.given[0]
    end = log.given[1]
    if start < 0 or end < 0 or start >> 63 or end >> 63:
        raise ValueError
    result = admit_delegate(log, who, _AS_SPAN)
    if not result:
        return result
    put(put(record(log, _SPAN), log.now - start), log.number)
    put(put(put(log, 0), log.chain), log.handle)
    put(put(log, -1 if log.number else who), log.now - end)
    return commit_with(log, metadata)


def reading(log: "Any") -> int:
    """The clock's, for the time that logging a tensor takes."""
    try:
        return log.clock.read() | 0
    except Exception:  # The general path meets it again, and counts it.
        return log.now


def codec_of(value: "Any") -> "Any":
    """The module that writes a Tensor, or a list of them. This one must not have to load it."""
    first = value[0] if isinstance(value, SEQUENCES) and value else value
    return getattr(type(first), "_codec", None)


def log_output(log: "Any", who: "Any", value: "Any") -> "Result":
    return admit_delegate(log, who, _AS_OUTPUT) and _log_value(
        log, -1 if log.number else who, 0, value
    )


def log_evalue(log: "Any", evalue_type: int, value: "Any") -> "Result":
    if evalue_type not in (0, 1):
        raise ValueError
    return admit(log, None, _AS_EVALUE) and _log_value(log, -1, evalue_type, value)


def _log_value(log: "Any", who: int, is_output: int, value: "Any") -> "Result":
    codec = codec_of(value)
    if codec:
        result = codec.send_ahead(log, value)
        if not result:
            return result
    elif isinstance(value, _NUMBERS):
        is_output = 0  # as in ETDumpGen
    elif not isinstance(value, SEQUENCES) or value:
        return fail(log, _BAD_VALUE)
    put(put(record(log, _VALUE), log.number), who)
    put(put(put(log, log.chain), log.handle), is_output)
    if codec:
        return codec.finish(log, value)
    return _put_number(log, value) if isinstance(value, _NUMBERS) else commit(put(log, 5))


def _count_allocators(log: "Any") -> int:
    if log.allocators[0] != log.head[_BLOCK_FIELD]:
        log.allocators[0] = log.head[_BLOCK_FIELD]
        log.allocators[1] = 0
    return log.allocators[1]


def declare_allocator(log: "Any", name: "Any", value: None) -> "Any":
    result = admit(log, name)
    if not result:
        return result
    number = _count_allocators(log) + 1
    if not (result := commit(put(put(record(log, _ALLOCATOR), number), log.number), 0)):
        return result
    log.allocators[1] = number
    if number <= _NAMED_ALLOCATORS:
        log.allocators[1 + number] = log.number
    return number


def log_allocation(log: "Any", number: int, size: int) -> "Result":
    # Sizes past 64 bits are sent, so that the host can name the overflow.
    if not is_int32(number) or number < 0 or size < 0 or size >> 200:
        raise ValueError
    result = admit(log, None, _AS_ALLOCATION)
    if not result:
        return result
    put(put(record(log, _ALLOCATION), number), size)
    # The name again, in case the frame that declared the allocator is lost.
    size = min(_NAMED_ALLOCATORS, _count_allocators(log))
    return commit(put(log, log.allocators[1 + number] if 0 < number <= size else -1))
