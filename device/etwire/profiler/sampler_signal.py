"""The sampler's interrupt on MicroPython's unix port: a POSIX timer's signal, on Linux on x86.

The timer is a new one with a real-time signal, so the program keeps `alarm` and `setitimer`. The
signal goes to the main thread alone.
"""

# mypy: disable-error-code="attr-defined, type-var"
import struct
import sys
from array import array
from time import ticks_us

import micropython
from micropython import const

from . import sampler_viper as core

if False:
    from typing import Any

    from micropython import ptr32

_SIGNAL = const(50)
_SIGINT = const(2)
_SA_RESTART = const(0x10000000)
_SIGEV_THREAD_ID = const(4)
_CLOCK_MONOTONIC = const(1)
_WIDTH = struct.calcsize("P")

console: "Any" = None  # sampler_setup sets this if frames go to the console.
write = sys.stdout.write  # In 1.19, two of these bound methods are not equal.

_libraries: "Any" = None
_set_time: "Any" = None
_signal_mask: "Any" = None
_locking: "Any" = None
_send_locked: "Any" = None
_timer: "Any" = None
_times = array("l", [0] * 4)
_blocked = array("I", [0] * 32)
_places = array("I", [0, 0])  # where the signal stopped the program, and where libc locks mutexes


def connect(on_due: "Any") -> None:
    """The handler will call `on_due` with the heap and the scheduler locked, as a board does."""
    global _libraries, _set_time, _signal_mask, _locking, _send_locked
    import ffi

    if sys.implementation._mpy >> 10 not in (1, 2):
        raise ValueError("on Linux, the sampler runs on x86 processors only")
    _libraries = ffi.open("libc.so.6"), ffi.open("librt.so.1")
    _set_time = _function("i", "timer_settime", "pipp")
    _signal_mask = _function("i", "sigprocmask", "ipp")
    _places[1] = _libraries[0].addr("pthread_mutex_lock") & 0x3FFFFFFF
    _locking = ffi.callback("v", on_due, "", lock=True)
    _send_locked = ffi.func("v", _locking.cfun(), "")
    # Ctrl-C raises from its own signal handler, so it has to wait until this one is done.
    action = struct.pack("PI124si", _handler(), 1 << _SIGINT - 1, b"", _SA_RESTART)
    _function("i", "sigaction", "ipp")(_SIGNAL, action + bytes(16), None)


def _function(result: str, name: str, arguments: str) -> "Any":
    try:
        return _libraries[0].func(result, name, arguments)
    except OSError:  # before glibc 2.34
        return _libraries[1].func(result, name, arguments)


def _handler() -> int:
    """The address of a signal handler that notes where it stopped, and calls `tick`.

    `ffi.callback` cannot be used. With its lock it may deadlock with the scheduler's mutex, and
    without, it raises in the middle of C code when the stack is nearly full.
    """
    import uctypes

    function = struct.unpack("P", bytes(array("O", [tick])))[0]  # `id` may be wrong
    entry = struct.unpack("P", uctypes.bytes_at(function + 3 * _WIDTH, _WIDTH))[0]
    places = uctypes.addressof(_places)
    if _WIDTH == 8:
        steps: Any = (
            (b"\x48\x8b\x82\xa8\0\0\0\xa3", places),  # *places = context->rip
            (b"\x48\xbf", function),  # the arguments: the function object,
            (b"\xbe\1\0\0\0\x31\xd2\x48\xb9", places),  # 1, 0, and an array that is not read
            (b"\x48\xb8", entry),
        )
        end = b"\xff\xe0"  # jump to the entry
    else:
        steps = (
            (b"\x8b\x44\x24\x40\xa3", places),  # *places = context.eip
            (b"\x83\xec\x0c\x68", places),  # align the stack, and push the same arguments
            (b"\x6a\0\x6a\1\x68", function),
            (b"\xb8", entry),
        )
        end = b"\xff\xd0\x83\xc4\x1c\xc3"  # call the entry, pop, and return
    code = b"".join(opcodes + struct.pack("P", address) for opcodes, address in steps) + end
    page = _function("p", "mmap", "pliiil")(0, 4096, 7, 0x22, -1, 0)
    if page & 4095:
        raise ValueError("the system gives no executable memory for the sampler's signal handler")
    uctypes.bytearray_at(page, len(code))[:] = code
    return page


def set_period(microseconds: int) -> None:
    global _timer
    if not _timer:
        main_thread = _function("i", "getpid", "")()
        event = struct.pack("Piii", 0, _SIGNAL, _SIGEV_THREAD_ID, main_thread) + bytes(64)
        made = array("l", [0])
        if _function("i", "timer_create", "ipp")(_CLOCK_MONOTONIC, event, made):
            raise ValueError("the system refused a timer for the sampler")
        _timer = made
    _times[1] = _times[3] = microseconds * 1000
    _set_time(_timer[0], 0, _times, None)


def stop() -> None:
    global _timer
    if _timer:
        running, _timer = _timer, None
        _function("i", "timer_delete", "p")(running[0])


@micropython.viper
def tick(_):  # type: ignore[no-untyped-def]
    s = ptr32(core.state)
    at = int(core.TOP)
    top = ptr32(s[0 + at] | s[1 + at] << 16 << 16)
    floor = s[0 + int(core.FLOOR)]
    if top[0] - floor & 0x20000000:
        return  # The C stack has no room for a call.
    is_due = core.sample(core.state, ticks_us())
    if s[0 + int(core.STEP)] > 1 and _timer:  # See sampler_pairs.
        at = int(core.SHORT)
        s[0 + at] = s[0 + at] ^ int(core.IS_SHORT)
        if s[0 + at]:
            _times[3] = 10000
            _set_time(_timer[0], 0, _times, None)
    # A send may have to wait for a few samples, as below, so it begins while they still fit.
    if not is_due and s[0 + int(core.USED)] < 52:
        return
    # Locking the scheduler takes a mutex, so wait for another sample if that is half taken. Nor may
    # a collector in another thread hold it, waiting for a handler that this one has interrupted.
    _signal_mask(0, None, _blocked)
    blocked = ptr32(_blocked)
    places = ptr32(_places)
    if blocked[0] != 1 << _SIGINT - 1 or blocked[1] != 1 << _SIGNAL - 33:
        return
    distance = places[0] - places[1] + 0x2000 & 0x3FFFFFFF
    if distance >= 0x4000:
        _send_locked()
