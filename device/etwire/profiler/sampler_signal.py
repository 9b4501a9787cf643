"""The sampler's interrupt on MicroPython's unix port: a POSIX timer's signal, on Linux on x86.

The timer is a new one with a real-time signal, so the program keeps `alarm` and `setitimer`. The
signal goes to the main thread alone.
"""

import struct
import time
from array import array

import ffi
import micropython
import uctypes
from micropython import const

from . import sampler
from . import sampler_tick as core

if False:
    from typing import Any
    from typing import Any as object  # viper takes only its own type names

    from micropython import ptr32

_WAITED = const(17)
_SHAPE = const(23)
_SIGNAL = const(50)
_SIGINT = const(2)
_SA_RESTART = const(0x10000000)
_SIGEV_THREAD_ID = const(4)
_CLOCK_MONOTONIC = const(1)
_ROUND_US = const(400000)

_WIDTH = struct.calcsize("P")
_libc = ffi.open("libc.so.6")
_librt = ffi.open("librt.so.1")


def _function(result: str, name: str, arguments: str) -> "Any":
    try:
        return _libc.func(result, name, arguments)
    except OSError:  # before glibc 2.34
        return _librt.func(result, name, arguments)


callback: "Any" = core.tick
_set_time = _function("i", "timer_settime", "pipp")
_signal_mask = _function("i", "sigprocmask", "ipp")
_write = _function("i", "write", "ipi")
_schedule = getattr(micropython, "schedule", None)  # 1.19 has none
_timer = 0
_is_running = False
_times = array("l", [0] * 4)
_blocked = array("I", [0] * 32)
# Where the signal stopped the program, where libc locks mutexes, and the last round's time.
_places = array("I", [0, _libc.addr("pthread_mutex_lock") & 0x3FFFFFFF, 0])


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
    with open("/proc/self/exe", "rb") as program:
        if program.read(20)[18] not in (3, 62):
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


def run(period: int = 0) -> None:
    global _timer, _is_running
    if not _is_running:
        _timer = _create()
        _is_running = True
    arm(period, period)


def stop() -> None:
    global _is_running
    if _is_running:
        _is_running = False
        _function("i", "timer_delete", "p")(_timer)


@micropython.viper
def arm(first: int, period: int):  # type: ignore[no-untyped-def]
    """Both are microseconds, and 0 means a random period of about 5 ms."""
    if not period:
        period = 4000 + (int(time.ticks_us()) * 40503 >> 4 & 2047)
    if not first:
        first = period
    _times[1] = period * 1000
    _times[3] = first * 1000
    if _is_running:
        _set_time(_timer, 0, _times, None)


@micropython.viper
def write(buffer: object, size: int):  # type: ignore[no-untyped-def]
    _write(1, buffer, size)  # sys.stdout could raise


def drain() -> None:
    """The signal handler has sent the pages already."""


def is_round() -> bool:
    return True


@micropython.viper
def deliver():  # type: ignore[no-untyped-def]
    s = ptr32(core.state)
    places = ptr32(_places)
    arm(0, 0)
    now = int(time.ticks_us())
    if core.write:
        while core.send():
            pass
        if now - places[2] & 0x3FFFFFFF < _ROUND_US or int(len(sampler.profiler.parts)) < 2:
            return
    if not _schedule or s[_SHAPE] & 0x400:
        return
    # Scheduling takes a mutex. It must not be half taken, nor be held by a collector in another
    # thread, which waits for a signal handler that this one has interrupted.
    _signal_mask(0, None, _blocked)
    blocked = ptr32(_blocked)
    if blocked[0] != 1 << _SIGINT - 1 or blocked[1] != 1 << _SIGNAL - 33:
        return
    if places[0] - places[1] + 0x4000 & 0x3FFFFFFF < 0x8000:
        return
    places[2] = now
    micropython.heap_lock()
    try:
        if core.write or not s[_WAITED]:
            _schedule(sampler.flush, None)
            if not core.write:
                s[_WAITED] = 1
    except RuntimeError:  # the queue is full
        pass
    micropython.heap_unlock()
