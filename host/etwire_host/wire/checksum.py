"""Digits, and the CRC-24s of event frames and commands."""

import binascii
from collections.abc import Sequence
from functools import cache

import numpy as np

from etwire import wire

from ..model.columns import Column

FRAME_START = 0xFFFFFF
# Polynomials, reflected. The first is 0x864CFB, and the second x^24 + x^14 + x^7 + 1.
STANDARD, SPARSE = 0xDF3261, wire.CRC_FACTOR << 6
_FEW_CHARACTERS = 256
# Digits are base64 in another alphabet.
_DIGITS = bytes(range(48, 112))
_BASE64 = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
_TO_DIGITS, TO_BASE64 = bytes.maketrans(_BASE64, _DIGITS), bytes.maketrans(_DIGITS, _BASE64)
_PLACE_VALUES = 64 ** np.arange(4)[::-1]


def to_digits(value: int) -> bytes:
    """24 bits as four characters."""
    return binascii.b2a_base64((value & 0xFFFFFF).to_bytes(3), newline=False).translate(_TO_DIGITS)


def from_each_four(digits: bytes) -> list[int]:
    """The 24-bit number in each four digits."""
    return list(((np.frombuffer(digits, np.uint8).reshape(-1, 4) - 48) @ _PLACE_VALUES).tolist())


@cache
def _table(polynomial: int) -> list[int]:
    table = list(range(128))
    for _ in range(7):
        table = [value >> 1 ^ (polynomial if value & 1 else 0) for value in table]
    return table


def crc24(text: bytes, crc: int = FRAME_START, polynomial: int = STANDARD) -> int:
    """Over seven bits a character, low bit first."""
    table = _table(polynomial)
    for character in text:
        crc = table[(crc ^ character) & 127] ^ crc >> 7
    return crc


def crc24_of_each(texts: Sequence[bytes], polynomial: int = STANDARD) -> list[int]:
    """The `crc24` of many texts at once.

    A CRC is linear, so it is the XOR of what each character contributes at its position.
    """
    lengths = np.fromiter(map(len, texts), np.int32, len(texts))
    if lengths.sum() <= _FEW_CHARACTERS:
        return [crc24(text, FRAME_START, polynomial) for text in texts]
    shares, starts = _shares(max(1024, 1 << int(lengths.max()).bit_length()), polynomial)
    ends = np.cumsum(lengths, dtype=np.int32)
    index = np.repeat(ends - 1, lengths) - np.arange(ends[-1], dtype=np.int32)
    index <<= 7
    index |= np.frombuffer(b"".join(texts), np.uint8)
    sums = np.bitwise_xor.reduceat(shares.take(index), ends - lengths)
    return list((sums ^ starts[lengths]).tolist())


@cache
def _shares(longest: int, polynomial: int) -> tuple[Column, Column]:
    """What a character adds to a CRC, by how many follow it; and the start value, by length."""
    table = np.array(_table(polynomial), np.int32)
    rows = np.empty((longest, 129), np.int32)
    rows[0] = (*table, FRAME_START)
    for place in range(1, longest):
        rows[place] = table[rows[place - 1] & 127] ^ rows[place - 1] >> 7
    return rows[:, :128].ravel(), rows[:, 128].copy()
