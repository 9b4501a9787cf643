"""Writing tensors: small ones inside their record, others in data frames of their own.

A tracer calls `timed`, and from within its own call `send_ahead` and then `finish`.
"""

import sys
from array import array

from . import _text, const
from ._log import commit, fail, load, put, put_bytes, record, run, send, tick
from ._values import _SEQUENCES
from .error import Error
from .spans import _fast

if False:
    from typing import Any

_LOGGING = const(0x7B)
_BIAS = const(0x1000000)
_BAD_VALUE = const(10)
_UNSENT = const(9)

# The words of a tracer's `_transfer`.
_SOURCE = const(0)  # the next byte of the data to send
_CRC_LOW = const(1)  # a CRC-32 is kept in halves, which are small ints
_CRC_HIGH = const(2)
_FIRST_FRAME = const(3)  # -1 for a value that travels in its record
_UNSENT_BEFORE = const(4)
_BLANK_AT = const(5)  # where the last LOGGING record's blank is

_BLANK = const(-0x1000000)  # a field whose value `timed` fills in
_INLINE_WORDS = const(24)
_FRAME_BYTES = const(1536)
_BASE64 = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"


def _crc_table() -> "array[int]":
    table = array("H", bytearray(1024))
    for byte in range(256):
        low, high = byte, 0
        for _ in range(8):
            odd = low & 1
            low = (low >> 1 | (high & 1) << 15) ^ 0x8320 * odd
            high = high >> 1 ^ 0xEDB8 * odd
        table[2 * byte] = low
        table[2 * byte + 1] = high
    return table


_TABLE = _crc_table()
_TABLES = _TABLE, _BASE64
_viper_pack: "Any" = None
_binascii: "Any" = None  # the module _base64, once `use_binascii` has been called
del _crc_table


def timed(tracer: "Any", action: "Any", first: "Any", value: "Any") -> "bool | Error":
    """Log a value, and tell the host how long that took, so that no span is charged for it."""
    if not tracer._busy:
        tracer._entered = _reading(tracer)
    first = run(tracer, action, first, value)
    value = tracer._transfer[_BLANK_AT]
    if first and tracer._log[value] == _BLANK - _BIAS << 5:  # unless the record has been sent
        action = _reading(tracer) - tracer._now
        if 0 <= action < _BIAS:
            tracer._log[value] = action - _BIAS << 5
    return first


def _reading(tracer: "Any") -> int:
    try:
        return tracer.clock.read() | 0
    except Exception:  # the general path meets it again, and counts it
        return tracer._now


def _note_time(tracer: "Any") -> None:
    """Record the time since logging began, or since a send, which has a record of its own."""
    if tracer._at <= tracer._full or tracer._root is tracer:
        tick(tracer)
        ticks = max(0, tracer._now - max(tracer._entered, tracer._opened))
        commit(record(tracer, _LOGGING, ticks, _BLANK))
        tracer._transfer[_BLANK_AT] = tracer._at - 1


def send_ahead(tracer: "Any", value: "Any") -> "bool | Error":
    """Make room for the value's record, or send its data."""
    words = _each(tracer, value, _measure)
    state = tracer._transfer
    state[_FIRST_FRAME] = -1
    state[_UNSENT_BEFORE] = tracer._status[_UNSENT]
    if words < 0:
        return fail(tracer, _BAD_VALUE)
    if tracer._root is not tracer:  # only the root may write to the sink
        return tracer._find_room(words)
    if words > _INLINE_WORDS:
        _note_time(tracer)
        send(tracer, _stream_all, value)
    return True


def finish(tracer: "Any", value: "Any") -> "bool | Error":
    """Complete the VALUE record that the tracer has begun."""
    first = tracer._transfer[_FIRST_FRAME]
    put(tracer, 5 if isinstance(value, _SEQUENCES) else 4)
    if first < 0:
        _each(tracer, value, _put_tensor)
    else:
        put(put(tracer, first), tracer._transfer[_SOURCE])
        put(tracer, len(value) if isinstance(value, _SEQUENCES) else -1)
    commit(tracer, 1)
    _note_time(tracer)
    return tracer._transfer[_UNSENT_BEFORE] == tracer._status[_UNSENT] or Error.AccessFailed


def _each(tracer: "Any", value: "Any", action: "Any") -> int:
    """The sum of `action(tracer, tensor)` over the value's tensors, or its first negative."""
    if not isinstance(value, _SEQUENCES):
        return action(tracer, value)
    total = at = 0
    while at < len(value):
        result = action(tracer, value[at])
        if result < 0:
            return result
        total += result
        at += 1
    return total


def _measure(tracer: "Any", tensor: "Any") -> int:
    """The words that a tensor takes within a record."""
    if not hasattr(type(tensor), "_codec"):
        return -1
    if tensor.nbytes and not load(tracer, tensor.data, tensor.nbytes - 1, 1):
        raise ValueError  # its buffer has shrunk
    return (min(tensor.nbytes, 0x10000) + len(tensor._description)) * 17 // 48 + 4


def _put_tensor(tracer: "Any", tensor: "Any") -> int:
    _put_pieces(tracer, tensor._description, len(tensor._description))
    _put_pieces(tracer, tensor.data, tensor.nbytes)
    return 0


def _put_pieces(tracer: "Any", data: "Any", count: int) -> None:
    at = 0
    while at < count:
        most = min(48, count - at)
        most = load(tracer, data, at, most)
        put_bytes(tracer, most)
        at += 48


def _stream_all(tracer: "Any", value: "Any") -> None:
    first = tracer._sequence
    _each(tracer, value, _stream)
    tracer._transfer[_FIRST_FRAME] = first
    tracer._transfer[_SOURCE] = tracer._sequence - first & 0xFFFFFF  # now, their count


def _stream(tracer: "Any", tensor: "Any") -> int:
    at = 0
    while True:
        if not _stream_frame(tracer, tensor, at):
            fail(tracer, _UNSENT)
            return -1
        at += _FRAME_BYTES
        if at >= tensor.nbytes:
            return 0


def _stream_frame(tracer: "Any", tensor: "Any", at: int) -> bool:
    left = min(_FRAME_BYTES, tensor.nbytes - at)
    description = b"" if at else tensor._description
    _begin_frame(tracer, len(description) + left)
    tracer._transfer[_SOURCE] = 0
    if not _stream_bytes(tracer, description, len(description)):
        return False
    tracer._transfer[_SOURCE] = at
    return _stream_bytes(tracer, tensor.data, left) and _end_frame(tracer)


def _begin_frame(tracer: "Any", count: int) -> None:
    _text.start(tracer, 66 if tracer._outlet.binary else 68)  # B or D
    if tracer._outlet.binary:
        _text.put(tracer, count)
    state = tracer._transfer
    state[_CRC_LOW] = state[_CRC_HIGH] = 0xFFFF
    state[_SOURCE] = 0
    count = tracer._length
    tracer._length = 0
    _pack(tracer, tracer._text, count, True)  # copies the header onto itself, for its CRC


def _stream_bytes(tracer: "Any", data: "Any", left: int) -> bool:
    while left:
        count = min(left, (len(tracer._text) - 16 - tracer._length) // 4 * 3)
        if count > 0:
            _pack(tracer, data, count, tracer._outlet.binary)
            left -= count
        if left and not _flush(tracer):
            return False
    return True


def _flush(tracer: "Any") -> bool:
    count = tracer._length
    tracer._length = 0
    return tracer._outlet.write(tracer._text, 0, count)


def _end_frame(tracer: "Any") -> bool:
    state = tracer._transfer
    tracer._text[tracer._length] = 125  # }
    tracer._length += 1
    _text.put(tracer, state[_CRC_HIGH] ^ 0xFFFF)
    _text.put(tracer, state[_CRC_LOW] ^ 0xFFFF)
    tracer._text[tracer._length] = 10
    tracer._length += 1
    return _flush(tracer)


def _pack(tracer: "Any", data: "Any", count: int, binary: bool) -> None:
    """Append `count` bytes of `data` to the frame, raw or as base64, and add them to the CRC."""
    if _binascii or tracer._packer is not _text:
        (_binascii or tracer._packer).pack_tensor(tracer, data, count, binary)
    elif _viper_pack:
        tracer._length = _viper_pack(tracer, data, count, binary, _TABLES)
    else:
        _pack_plainly(tracer, data, count, _copy if binary else _encode)


def _pack_plainly(tracer: "Any", data: "Any", count: int, append: "Any") -> None:
    while count:
        most = min(count, len(tracer._scratch) // 3 * 3 - 3)
        load(tracer, data, tracer._transfer[_SOURCE], most)
        _add_to_crc(tracer._transfer, tracer._scratch, most)
        append(tracer, tracer._scratch, most)
        tracer._transfer[_SOURCE] += most
        count -= most


def _add_to_crc(state: "Any", data: bytearray, count: int) -> None:
    low = state[_CRC_LOW]
    high = state[_CRC_HIGH]
    at = 0
    while at < count:
        index = ((low ^ data[at]) & 255) << 1
        low = (low >> 8 | (high & 255) << 8) ^ _TABLE[index]
        high = high >> 8 ^ _TABLE[index + 1]
        at += 1
    state[_CRC_LOW] = low
    state[_CRC_HIGH] = high


def _copy(tracer: "Any", data: bytearray, count: int) -> None:
    text = tracer._text
    start = tracer._length
    tracer._length += count
    while count:
        count -= 1
        text[start + count] = data[count]


def _encode(tracer: "Any", data: bytearray, count: int) -> None:
    text = tracer._text
    to = tracer._length
    tracer._length += (count * 4 + 2) // 3
    data[count] = at = 0
    while at < count:
        word = data[at] << 16 | data[at + 1] << 8 | data[at + 2]
        text[to] = _BASE64[word >> 18]
        text[to + 1] = _BASE64[word >> 12 & 63]
        text[to + 2] = _BASE64[word >> 6 & 63]
        text[to + 3] = _BASE64[word & 63]
        at += 3
        to += 4


def use_binascii() -> bool:
    """Encode tensors with `binascii`, which is quick but allocates. False if it is missing."""
    global _binascii
    try:
        # This comes first, as MicroPython 1.19 keeps a module whose own import has failed.
        from binascii import crc32  # noqa: F401

        _binascii = __import__("etwire._base64", None, None, ("",))
    except ImportError:
        return False
    return True


if sys.implementation.name == "cpython":
    use_binascii()
elif _fast:
    try:
        from ._fast_tensor import pack as _viper_pack
    except Exception:  # as for the quick path
        pass
