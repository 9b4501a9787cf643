"""Sets a session up. It is needed once, so it unloads itself."""

import os
import sys
import time
from array import array

from etwire import profiler
from etwire._cause import cause
from etwire.profiler import facts

if False:
    from typing import Any

_RESET_CAUSE = 112  # a kind of record
_RECORDS_AT = 38  # after a frame's header and its head record
# An empty note in format 2. A host that knows no P frames stops at it, and asks to be upgraded.
_NEEDS_FORMAT_2 = b"~H200000000e30}0?470;h6\n"


def open(mode: int, size: int, clock: "Any", tie: int) -> None:
    del sys.modules[__name__]
    usual, milliseconds, write = _firmware()
    read, hz, bits = clock or usual
    profiler.ticks, profiler._milliseconds = read, milliseconds
    profiler.hz = hz
    profiler.mask = (1 << bits - 1) - 1 << 1 | 1  # Computed in this order, it stays a small int.
    profiler.write = profiler.write or write
    try:
        profiler.write(_NEEDS_FORMAT_2)
    except Exception:
        pass  # If the sink has failed, the frames that follow are counted as lost.
    if facts.NEEDS_ENCODER:
        _choose_encoder()
    if facts.NEEDS_LOCK:
        try:
            from _thread import allocate_lock

            profiler._lock = allocate_lock()
        except ImportError:
            pass
    head = [mode | bits << 16, hz, 0, 0, 0, tie]
    profiler._state = array("i", head + [_RECORDS_AT, _RECORDS_AT + size, 0, 0, 0, 0])
    boot = read()
    try:
        boot ^= int.from_bytes(os.urandom(3), "little")
    except Exception:
        pass  # The host also tells boots apart by their frame numbers.
    profiler.buffer = bytearray(size * 4 // 3 + 68)
    profiler.buffer[:3] = b"~P1"
    profiler.digits(3, boot & 0xFFFFFF)
    if told := cause():
        profiler.put(_RESET_CAUSE, told.encode())  # No send can be under way yet.


def _choose_encoder() -> None:
    try:
        import binascii

        binascii.crc32(binascii.b2a_base64(b""))
        profiler.binascii = binascii
    except (ImportError, AttributeError):
        from .portable import encode

        profiler.encode = encode


def _firmware() -> "tuple[Any, Any, Any]":
    """The usual clock, a clock of milliseconds, and the function that writes to the console."""
    if facts.IS_CIRCUITPYTHON:
        from supervisor import ticks_ms

        try:
            from usb_cdc import console

            # CircuitPython's sys.stdout blocks forever on a port that is open but not read.
            console.write_timeout = 0.25
        except (ImportError, AttributeError):
            console = sys.stdout
        return (ticks_ms, 1000, 29), ticks_ms, console.write
    elif facts.IS_MICROPYTHON:
        source: Any = time
        return (source.ticks_us, 1000000, 30), source.ticks_ms, sys.stdout.write
    else:
        from . import other_firmware

        return other_firmware.CLOCK, other_firmware.ticks_ms, other_firmware.write
