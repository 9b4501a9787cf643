"""The packer that sends words as they are, through `binascii`: quick, but it makes garbage.

It has the functions of _text.py that a tracer calls, and writes W frames in place of E frames.
"""

from binascii import b2a_base64, crc32

from . import const
from ._log import fail

if False:
    from typing import Any

_UNSENT = const(9)
_SOURCE = const(0)
_CRC_LOW = const(1)
_CRC_HIGH = const(2)


def start(t: "Any", kind: int) -> "Any":
    """Begin a frame. `_crc` collects what its checksum covers: the header and the words."""
    t._crc = b"~W2" + _digits(t._boot) + _digits(t._sequence)
    t._sequence = t._sequence + 1 & 0xFFFFFF
    return t


def _digits(n: int) -> bytes:
    return bytes((48 + (n >> 18), 48 + (n >> 12 & 63), 48 + (n >> 6 & 63), 48 + (n & 63)))


def add(t: "Any", words: "Any", at: int, end: int) -> None:
    """Append words."""
    t._crc += bytes(words[at:end])


def finish(t: "Any") -> None:
    """Encode the frame, and write it."""
    data, t._crc = t._crc, None
    crc = crc32(data)
    body = b2a_base64(data[11:]).rstrip(b"=\n")
    data = b"".join((data[:11], body, b"}", _digits(crc >> 16), _digits(crc & 0xFFFF), b"\n"))
    if not t._outlet.write(data, 0, len(data)):
        fail(t, _UNSENT)


def pack_tensor(tracer: "Any", data: "Any", count: int, binary: bool) -> None:
    """As `_tensor_stream._pack`."""
    state, stage = tracer._transfer, tracer._stage
    piece = bytearray(count)
    stage.seek(0)
    stage.write(data, state[_SOURCE], count)
    stage.seek(0)
    stage.readinto(piece, count)
    crc = crc32(piece, (state[_CRC_HIGH] ^ 0xFFFF) << 16 | state[_CRC_LOW] ^ 0xFFFF)
    state[_CRC_HIGH] = crc >> 16 ^ 0xFFFF
    state[_CRC_LOW] = crc & 0xFFFF ^ 0xFFFF
    state[_SOURCE] += count
    text = piece if binary else b2a_base64(piece)[: (count * 4 + 2) // 3]
    tracer._text[tracer._length : tracer._length + len(text)] = text
    tracer._length += len(text)
