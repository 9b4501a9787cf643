"""Reads RAM, where the firmware allows it."""

from struct import calcsize

if False:
    from typing import Any

WORD = calcsize("l")


def address_of(value: "Any") -> int:
    """`id` is negative for addresses from 2**30 to 2**31, as on an ESP32-C6."""
    at = id(value)
    return at & 0x7FFFFFFF if at < 0 else at


def _read_high(address: int, size: int) -> bytes:
    return _bytes_at(address & 0x7FFFFFFF if address < 0 else address, size)


def _read_mapped(address: int, size: int) -> bytes:
    return AddressRange(start=address, length=size)[:]


read: "Any" = None  # read(address, size), which also takes an address as `id` gives it
is_checked = False  # `read` refuses an address outside RAM, and does not crash
try:
    from uctypes import bytes_at as _bytes_at

    read = _bytes_at if id([]) > 0 else _read_high
except ImportError:
    try:
        from memorymap import AddressRange

        _read_mapped(id([]), 1)
        read, is_checked = _read_mapped, True
    except (ImportError, ValueError):
        pass
