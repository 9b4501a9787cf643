"""Writing tensors: small ones inside their record, others in data frames of their own.

A tracer calls `timed`, and from within its own call `send_ahead` and then `finish`.
"""

import sys
from array import array

from . import const
from ._frames import begin, digits
from ._log import commit, enter, fail, load, put, put_bytes, record, run
from ._values import SEQUENCES, reading
from .error import Error

if False:
    from typing import Any

_LOGGING = const(0x7B)
_BIAS = const(0x1000000)
_TRACK_FULL = const(6)
_BAD_VALUE = const(10)
_UNSENT = const(9)

# The words of a log's `transfer`.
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
_binascii: "Any" = None  # that module, once `use_binascii` has been called
del _crc_table


def timed(log: "Any", action: "Any", first: "Any", value: "Any") -> "bool | Error":
    """Log a value, and tell the host how long that took, so that no span is charged for it."""
    if not log.busy:
        log.transfer[_BLANK_AT] = 0
    first = run(log, action, first, value)
    value = log.transfer[_BLANK_AT]
    if first and value and log.entered == log.now and _holds_blank(log, value):
        action = reading(log) - log.now
        if 0 <= action < _BIAS:
            log.words[value] = action - _BIAS << 5
    return first


def _holds_blank(log: "Any", at: int) -> bool:
    """False if the record has been sent since."""
    words = getattr(log.words, "array", log.words)
    return at < len(words) and words[at] == _BLANK - _BIAS << 5


def _note_time(log: "Any") -> None:
    """Record the time since logging began, or since a send, which has a record of its own."""
    if log.root is log or log.ring.find_room(16):
        enter(log)
        ticks = max(0, log.now - max(log.entered, log.opened if log.root is log else 0))
        commit(put(put(record(log, _LOGGING), ticks), _BLANK), 0)
        log.transfer[_BLANK_AT] = len(log.words) - 1
        log.entered = log.now
        if (
            log.viper is not None and log.root is log
        ):  # or the span around it would end on the general path
            log.viper.take_back()


def send_ahead(log: "Any", value: "Any") -> "bool | Error":
    """Check that the value fits its record, or send its data."""
    words = _each(log, value, _measure)
    log.transfer[_FIRST_FRAME] = -1
    log.transfer[_UNSENT_BEFORE] = log.status[_UNSENT]
    if words < 0:
        return fail(log, _BAD_VALUE)
    if log.root is not log:  # only the root may write to the sink
        return words <= log.ring.most_words or fail(log, _TRACK_FULL)
    if words > _INLINE_WORDS:
        words = log.sequence
        _each(log, value, _stream)
        log.transfer[_FIRST_FRAME] = words
        log.transfer[_SOURCE] = log.sequence - words & 0xFFFFFF  # now, their count
    return True


def finish(log: "Any", value: "Any") -> "bool | Error":
    """Complete the VALUE record that the tracer has begun."""
    first = log.transfer[_FIRST_FRAME]
    put(log, 5 if isinstance(value, SEQUENCES) else 4)
    if first < 0:
        _each(log, value, _put_tensor)
    else:
        put(put(log, first), log.transfer[_SOURCE])
        put(log, len(value) if isinstance(value, SEQUENCES) else -1)
    if not (value := commit(log)):
        return value
    _note_time(log)
    return log.transfer[_UNSENT_BEFORE] == log.status[_UNSENT] or Error.AccessFailed


def _each(log: "Any", value: "Any", action: "Any") -> int:
    """The sum of `action(log, tensor)` over the value's tensors, or its first negative."""
    if not isinstance(value, SEQUENCES):
        return action(log, value)
    total = at = 0
    while at < len(value):
        result = action(log, value[at])
        if result < 0:
            return result
        total += result
        at += 1
    return total


def _measure(log: "Any", tensor: "Any") -> int:
    """The words that a tensor takes within a record."""
    if not hasattr(type(tensor), "_codec"):
        return -1
    if tensor.nbytes and not load(log, tensor.data, tensor.nbytes - 1, 1):
        raise ValueError  # its buffer has shrunk
    return (min(tensor.nbytes, 0x10000) + len(tensor._description)) * 17 // 48 + 4


def _put_tensor(log: "Any", tensor: "Any") -> int:
    _put_pieces(log, tensor._description, len(tensor._description))
    _put_pieces(log, tensor.data, tensor.nbytes)
    return 0


def _put_pieces(log: "Any", data: "Any", count: int) -> None:
    at = 0
    while at < count:
        most = min(48, count - at)
        most = load(log, data, at, most)
        put_bytes(log, most)
        at += 48


def _stream(log: "Any", tensor: "Any") -> int:
    at = 0
    while True:
        if not _stream_frame(log, tensor, at):
            fail(log, _UNSENT)
            return -1
        at += _FRAME_BYTES
        if at >= tensor.nbytes:
            return 0


def _stream_frame(log: "Any", tensor: "Any", at: int) -> bool:
    left = min(_FRAME_BYTES, tensor.nbytes - at)
    description = b"" if at else tensor._description
    _begin_frame(log, len(description) + left)
    log.transfer[_SOURCE] = 0
    if not _stream_bytes(log, description, len(description)):
        return False
    log.transfer[_SOURCE] = at
    return _stream_bytes(log, tensor.data, left) and _end_frame(log)


def _begin_frame(log: "Any", count: int) -> None:
    begin(log, 66 if log.outlet.binary else 68)  # B or D
    if log.outlet.binary:
        digits(log, count)
    state = log.transfer
    state[_CRC_LOW] = state[_CRC_HIGH] = 0xFFFF
    state[_SOURCE] = 0
    count = log.length
    log.length = 0
    _pack(log, log.text, count, True)  # copies the header onto itself, for its CRC


def _stream_bytes(log: "Any", data: "Any", left: int) -> bool:
    while left:
        count = min(left, (len(log.text) - 16 - log.length) // 4 * 3)
        if count > 0:
            _pack(log, data, count, log.outlet.binary)
            left -= count
        if left and not _flush(log):
            return False
    return True


def _flush(log: "Any") -> bool:
    count = log.length
    log.length = 0
    return log.outlet.write(log.text, 0, count)


def _end_frame(log: "Any") -> bool:
    state = log.transfer
    log.text[log.length] = 125  # }
    log.length += 1
    digits(log, state[_CRC_HIGH] ^ 0xFFFF)
    digits(log, state[_CRC_LOW] ^ 0xFFFF)
    log.text[log.length] = 10
    log.length += 1
    return _flush(log)


def _pack(log: "Any", data: "Any", count: int, binary: bool) -> None:
    """Append `count` bytes of `data` to the frame, raw or as base64, and add them to the CRC."""
    if _binascii or hasattr(log.packer, "crc32"):
        _pack_with(_binascii or log.packer, log, data, count, binary)
    elif _viper_pack:
        log.length = _viper_pack(log, data, count, binary, _TABLES)
    else:
        _pack_plainly(log, data, count, _copy if binary else _encode)


def _fetch(log: "Any", data: "Any", piece: bytearray, count: int) -> None:
    """Copy the next bytes of any buffer."""
    log.stream.seek(0)
    log.stream.write(data, log.transfer[_SOURCE], count)
    log.stream.seek(0)
    log.stream.readinto(piece, count)
    log.transfer[_SOURCE] += count


def _pack_with(binascii: "Any", log: "Any", data: "Any", count: int, binary: bool) -> None:
    state = log.transfer
    piece = bytearray(count)
    _fetch(log, data, piece, count)
    crc = binascii.crc32(piece, (state[_CRC_HIGH] ^ 0xFFFF) << 16 | state[_CRC_LOW] ^ 0xFFFF)
    state[_CRC_HIGH] = crc >> 16 ^ 0xFFFF
    state[_CRC_LOW] = crc & 0xFFFF ^ 0xFFFF
    text = piece if binary else binascii.b2a_base64(piece)[: (count * 4 + 2) // 3]
    log.text[log.length : log.length + len(text)] = text
    log.length += len(text)


def _pack_plainly(log: "Any", data: "Any", count: int, append: "Any") -> None:
    while count:
        most = min(count, 48)
        _fetch(log, data, log.piece, most)
        _add_to_crc(log.transfer, log.piece, most)
        append(log, log.piece, most)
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


def _copy(log: "Any", data: bytearray, count: int) -> None:
    text = log.text
    start = log.length
    log.length += count
    while count:
        count -= 1
        text[start + count] = data[count]


def _encode(log: "Any", data: bytearray, count: int) -> None:
    text = log.text
    to = log.length
    log.length += (count * 4 + 2) // 3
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
        import binascii
    except ImportError:
        return False
    _binascii = binascii if hasattr(binascii, "crc32") else None
    return bool(_binascii)


if sys.implementation.name == "cpython":
    use_binascii()
else:
    try:
        from ._fast import Viper  # noqa: F401  (This fails wherever the quick path has no viper.)
        from ._fast_tensor import pack as _viper_pack
    except Exception:
        pass
