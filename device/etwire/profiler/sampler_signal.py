"""The sampler's interrupt on MicroPython's unix port: a POSIX timer's signal, on Linux on x86.

The timer is a new one with a real-time signal, so the program keeps `alarm` and `setitimer`. The
signal goes to the main thread alone.
"""

import struct
import sys
from array import array

import ffi
import micropython
import uctypes
from micropython import const

from . import sampler

if False:
    from typing import Any

    from micropython import ptr32

_AT = const(22)
_TICKS = const(23)
_ENOUGH = const(153 + 80)
_SIGNAL = const(50)
_SIGINT = const(2)
_SA_RESTART = const(0x10000000)
_SIGEV_THREAD_ID = const(4)
_CLOCK_MONOTONIC = const(1)

_WIDTH = struct.calcsize("P")
_libc = ffi.open("libc.so.6")
_librt = ffi.open("librt.so.1")


def _function(result: str, name: str, arguments: str) -> "Any":
    try:
        return _libc.func(result, name, arguments)
    except OSError:  # before glibc 2.34
        return _librt.func(result, name, arguments)


# sampler_setup provides these.
callback: "Any" = None
parts: "Any" = None
stdout: "Any" = None  # true if frames go to the console

write = sys.stdout.write  # In 1.19, two of these bound methods are not equal.
limit = False  # A write from the handler may be of any length.
_set_time = _function("i", "timer_settime", "pipp")
_get_time = _function("i", "timer_gettime", "pp")
_signal_mask = _function("i", "sigprocmask", "ipp")
_timer = 0
_is_running = False
_times = array("l", [0] * 4)
_blocked = array("I", [0] * 32)
# Where the signal stopped the program, and where libc locks mutexes.
_places = array("I", [0, _libc.addr("pthread_mutex_lock") & 0x3FFFFFFF])
# Calls `sampler.send` with the heap and the scheduler locked, as a board's interrupt has them.
_locking = ffi.callback("v", sampler.send, "", lock=True)
_send_locked = ffi.func("v", _locking.cfun(), "")


def _handler() -> int:
    """The address of a signal handler that notes where it stopped, and calls `callback`.

    `ffi.callback` cannot be used. With its lock it may deadlock with the scheduler's mutex, and
    without, it raises in the middle of C code when the stack is nearly full.
    """
    function = struct.unpack("P", bytes(array("O", [callback])))[0]  # `id` may be wrong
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


def _create() -> int:
    if sys.implementation._mpy >> 10 not in (1, 2):
        raise ValueError("on Linux, the sampler runs on x86 processors only")
    # Ctrl-C raises from its own signal handler, so it has to wait until this one is done.
    action = struct.pack("PI124si", _handler(), 1 << _SIGINT - 1, b"", _SA_RESTART)
    _function("i", "sigaction", "ipp")(_SIGNAL, action + bytes(16), None)
    main_thread = _function("i", "getpid", "")()
    event = struct.pack("Piii", 0, _SIGNAL, _SIGEV_THREAD_ID, main_thread) + bytes(64)
    timer = array("l", [0])
    if _function("i", "timer_create", "ipp")(_CLOCK_MONOTONIC, event, timer):
        raise ValueError("the system refused a timer for the sampler")
    return timer[0]


def init(period: int) -> None:
    """Change the period, in microseconds. The next signal comes no later than it would have."""
    global _timer, _is_running
    if _is_running:
        _get_time(_timer, _times)
    else:
        _timer, _is_running = _create(), True
        _times[3] = 0
    arm(min(_times[3] // 1000 or period, period), period)


@micropython.viper
def arm(first: int, period: int):  # type: ignore[no-untyped-def]
    """Both are microseconds. A period of 0 stays as it was."""
    if period:
        _times[1] = period * 1000
    _times[2] = 0
    _times[3] = first * 1000
    _set_time(_timer, 0, _times, None)


def deinit() -> None:
    global _is_running
    if _is_running:
        _is_running = False
        _function("i", "timer_delete", "p")(_timer)


def schedule(function: "Any", value: None) -> bool:
    if not hasattr(micropython, "schedule"):  # MicroPython 1.19
        sampler.waiting = 100  # which is as if it had stalled
        return False
    micropython.schedule(function, value)
    return True


def poll() -> bool:
    """Whether the handler should write a frame now."""
    state = sampler.core.state
    if not stdout or state[_TICKS] < 30 and state[_AT] < _ENOUGH:
        return False
    sampler.update()
    return True


@micropython.viper
def send():  # type: ignore[no-untyped-def]
    """Locking the scheduler takes a mutex, so wait for another sample if that is not safe.

    The mutex must not be half taken. Nor may a collector in another thread hold it, waiting for a
    signal handler that this one has interrupted.
    """
    _signal_mask(0, None, _blocked)
    blocked = ptr32(_blocked)
    places = ptr32(_places)
    if blocked[0] != 1 << _SIGINT - 1 or blocked[1] != 1 << _SIGNAL - 33:
        return
    distance = places[0] - places[1] + 0x2000 & 0x3FFFFFFF
    if distance >= 0x4000:
        _send_locked()
