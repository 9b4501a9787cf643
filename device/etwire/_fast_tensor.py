"""The viper version of the tensor encoder. It reads straight from the user's memory."""

import micropython

from . import const

if False:
    from typing import Any as object  # viper takes only its own type names

    from micropython import ptr8, ptr32

_SOURCE = const(0)
_CRC_LOW = const(1)
_CRC_HIGH = const(2)


@micropython.viper
def pack(log: object, data: ptr8, count: int, binary: bool, tables: object) -> int:
    """As `_tensor_stream._pack`. `tables` holds that of the CRC, and base64's alphabet."""
    state = ptr32(log.transfer)
    source = ptr8(int(data) + state[_SOURCE])
    state[_SOURCE] += count
    table = ptr32(tables[0])
    crc = state[_CRC_LOW] | state[_CRC_HIGH] << 16  # in this order: see _fast.py
    at = 0
    while at < count:
        crc = table[(crc ^ source[at]) & 255] ^ (crc >> 8 & 0xFFFFFF)
        at += 1
    state[_CRC_LOW] = crc & 0xFFFF
    state[_CRC_HIGH] = crc >> 16 & 0xFFFF

    buffer = ptr8(log.text)
    to = int(log.length)
    at = 0
    if binary:
        while at < count:
            buffer[to] = source[at]
            at += 1
            to += 1
    else:
        alphabet = ptr8(tables[1])
        while at < count:
            word = source[at] << 16
            size = 2
            if at + 1 < count:
                word |= source[at + 1] << 8
                size = 3
                if at + 2 < count:
                    word |= source[at + 2]
                    size = 4
            buffer[to] = alphabet[word >> 18]
            buffer[to + 1] = alphabet[word >> 12 & 63]
            buffer[to + 2] = alphabet[word >> 6 & 63]
            buffer[to + 3] = alphabet[word & 63]
            at += 3
            to += size
    return to
