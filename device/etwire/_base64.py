"""The packer that sends words as they are, through `binascii`: quick, but it makes garbage.

It writes W frames in place of the E frames of _frames.py.
"""

from binascii import b2a_base64, crc32

from ._frames import digits

if False:
    from typing import Any

    from ._log import Log

KIND = 87  # W


def add(log: "Log", words: "Any", start: int, end: int) -> None:
    """Append words. The log's own are a whole frame, and need no copy."""
    if log.packed is None:
        log.packed = words if words is log.words else words[start:end]
    else:
        log.packed.extend(words[start:end])


def finish(log: "Log") -> bool:
    """Encode the frame, and write it. False if the sink did not take it."""
    data = bytes(log.packed)  # Where `binascii` is written in Python, it takes no array.
    crc = crc32(data, crc32(log.text[:11]))
    body = b2a_base64(data)
    if len(body) + 20 > len(log.text):  # a track's frame may be longer than the root's
        log.text += bytes(len(body) + 20 - len(log.text))
    log.text[11 : 11 + len(body)] = body
    log.length = end = 11 + (4 * len(data) + 2) // 3  # The padding is left out.
    log.text[end] = 125  # }
    log.text[end + 9] = 10
    log.length += 1
    return digits(digits(log, crc >> 16), crc & 0xFFFF).outlet.write(log.text, 0, end + 10)
