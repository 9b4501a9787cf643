"""The profiler's stream and session. docs/profiler-internals.md describes both.

A profiling mode, and anything else with something to report, appends a function to `parts`. Each
`send` calls all the parts, which add their records, and then writes one frame. Records are added
nowhere else, so the buffer has one writer. Everything here stays on the heap for the whole run,
which is why it is a module of plain functions.
"""

from struct import pack_into
from time import sleep

from . import facts

if False:
    from typing import Any

try:
    from micropython import const
except ImportError:  # CPython

    def const(value: int) -> int:
        return value


_START = const(0)
_SEND = const(1)
_RETURNED = const(2)
_RAISED = const(3)
_CLOSE = const(4)
_SENT = const(5)
_RESETTING = const(113)  # a kind of record
_HEAD_AT = const(11)  # after the marker, the boot and the sequence number
_RECORDS_AT = const(38)

parts: "list[Any]" = []
buffer: "Any" = None  # None unless a session is running
write: "Any" = None
encode: "Any"  # The function below, unless a mode or `opening` sets another.

# `opening` sets these.
ticks: "Any" = None
hz = 0
mask = 0
_milliseconds: "Any" = None
_lock: "Any" = None
_state: "Any" = None

# The words of `_state`, which is an array. The first six are a frame's head.
_NOW = const(2)
_COARSE = const(3)
_SPENT = const(4)
_AT = const(6)
_END = const(7)
_SEQUENCE = const(8)
_BUSY = const(9)
_EVENT = const(10)
_FAULTS = const(11)


def start(mode: int, size: int = facts.FRAME_BYTES, clock: "Any" = None, tie: int = 0) -> None:
    """Open the session. `clock` is (read, hz, bits), and wraps at 2 to the power `bits`.

    `tie` is the boot id of a tracer that uses the same clock.
    """
    if not buffer:
        from .opening import open

        open(mode, size, clock, tie)
        send(_START)


def send(event: int = _SEND, detail: "Any" = None, job: "Any" = None) -> "Any":
    """Send a frame. Returns False if no session is running, or if this interrupted another send.

    `job(detail)` runs after the parts, may add records too, and gives this call's result.
    """
    state = _state
    if not buffer or state[_BUSY] or facts.NEEDS_LOCK and _lock and not _lock.acquire(0):
        return False
    result = True
    try:
        state[_BUSY] = 1
        state[_NOW] = ticks() & mask
        state[_COARSE] = _milliseconds() & 0x1FFFFFFF
        state[_EVENT] = event
        _tell(event, detail)
        try:
            if event == _RAISED and not isinstance(detail, MemoryError):
                from .ending import tell as job
            if job:
                result = job(detail)
            elif event == _RETURNED and detail:  # It names the call that will reset the board.
                put(_RESETTING, detail)
        except Exception:
            state[_FAULTS] += event != _RAISED  # The frame matters more than a traceback.
        state[_EVENT] |= 128  # this send's last frame
        _flush()
        _tell(_SENT, None)
        state[_SPENT] = state[_SPENT] - mask + (ticks() - state[_NOW] & mask) - 1 & mask
    except Exception:
        state[_FAULTS] += 1
    finally:
        state[_BUSY] = 0
        if facts.NEEDS_LOCK and _lock:
            _lock.release()
    return result


def close() -> None:
    global buffer
    if facts.NEEDS_LOCK:
        for _ in range(100):  # another thread may be in the middle of a send
            if not buffer or send(_CLOSE):
                break
            sleep(0.01)
    else:
        send(_CLOSE)
    buffer = None
    parts.clear()


def reserve(kind: int, size: int) -> int:
    """Add a record, and give the offset in `buffer` at which to fill in its `size` bytes."""
    state = _state
    if state[_AT] + size > state[_END]:
        _flush()
        if _RECORDS_AT + size > state[_END]:
            raise ValueError
    at = state[_AT] + 3
    pack_into("<BH", buffer, at - 3, kind, size)
    state[_AT] = at + size
    return at


def put(kind: int, data: "Any", size: "int | None" = None) -> None:
    """Add a record that holds the first `size` bytes of any buffer."""
    if size is None:
        size = len(data)
    pack_into("%ds" % size, buffer, reserve(kind, size), data)


def digits(at: int, value: int) -> None:
    """Writes 24 bits as four characters."""
    for shift in range(18, -1, -6):
        buffer[at] = 48 + (value >> shift & 63)
        at += 1


def _tell(event: int, detail: "Any") -> None:
    for part in parts:
        try:
            part(event, detail)
        except Exception:
            _state[_FAULTS] += 1


def _flush() -> None:
    state = _state
    end = state[_AT]
    state[_AT] = _RECORDS_AT
    digits(7, state[_SEQUENCE])
    state[_SEQUENCE] += 1  # This comes first, so that a frame that fails counts as lost.
    pack_into("<BH24s", buffer, _HEAD_AT, 0, 24, bytes(state) if facts.IS_CPYTHON else state)
    buffer[_HEAD_AT + 4] = state[_EVENT]
    buffer[_HEAD_AT + 6] = min(state[_FAULTS], 255)
    while end % 3 != _HEAD_AT % 3:  # whole groups of three bytes need no padding in base64
        buffer[end] = 0
        end += 1
    encode(end)


if facts.NEEDS_ENCODER:
    binascii: "Any" = None  # `opening` sets this.

    def encode(end: int) -> None:  # noqa: F811
        """Turn the bytes up to `end` into a line of text, in place, and write it."""
        view = memoryview(buffer)
        crc = binascii.crc32(view[:end])
        text = binascii.b2a_base64(view[_HEAD_AT:end])
        end = _HEAD_AT + len(text)
        view[_HEAD_AT:end] = text
        view[end - 1] = 125  # a closing brace takes the place of the line feed
        digits(end, crc >> 16)
        digits(end + 4, crc & 0xFFFF)
        view[end + 8] = 10
        write(view[: end + 9])
