"""Sets a session up. It is needed once, so `start` unloads it again."""

import os
import sys
import time

import etwire.profiler
from etwire._cause import cause

if False:
    from typing import Any

_RESET_CAUSE = 112  # a kind of record
_RECORDS_AT = 38  # after a frame's header and its head record
# An empty note in format 2. A host that knows no P frames stops at it, and asks to be upgraded.
_NEEDS_FORMAT_2 = b"~H200000000e30}0?470;h6\n"


def open(mode: int, size: int, clock: "Any", tie: int) -> None:
    session: Any = etwire.profiler
    source: Any = time
    if not hasattr(time, "ticks_us"):
        from . import other_firmware as source
    read, hz, bits = clock or getattr(source, "CLOCK", None) or (source.ticks_us, 1000000, 30)
    session.ticks, session.hz, session._milliseconds = read, hz, source.ticks_ms
    session.mask = (1 << bits - 1) - 1 << 1 | 1  # Computed in this order, it stays a small int.
    session.write = session.write or getattr(source, "write", sys.stdout.write)
    try:
        session.write(_NEEDS_FORMAT_2)
    except Exception:
        pass  # If the sink has failed, the frames that follow are counted as lost.
    try:
        from binascii import b2a_base64, crc32

        session.b2a_base64, session.crc32 = b2a_base64, crc32
    except ImportError:
        from .portable import encode

        session.encode = encode
    try:
        session._lock = __import__("_thread").allocate_lock()
    except ImportError:
        session._lock = None
    session._state = [_RECORDS_AT, _RECORDS_AT + 3 + size, 0, 0, mode, 0, bits, 0, hz, 0, 0, 0, tie]
    boot = read()
    try:
        boot ^= int.from_bytes(os.urandom(3), "little")
    except Exception:
        pass  # The host also tells boots apart by their frame numbers.
    session.buffer = bytearray(size * 4 // 3 + 68)
    session.buffer[:3] = b"~P1"
    session.digits(3, boot & 0xFFFFFF)
    if told := cause():
        session.put(_RESET_CAUSE, told.encode())  # No send can be under way yet.
