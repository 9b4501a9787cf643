"""Prepares the sampler, tests it with the real interrupt, and starts it. It is then unloaded."""

import builtins
import gc
import sys
import time

import micropython
from micropython import const

from etwire import profiler

from . import sampler

if False:
    from typing import Any

# The words of sampler_tick.state, where they are explained.
_TOP = const(0)
_COUNTER = const(2)
_WIDTH = const(4)
_FLOOR = const(5)
_VM_MARKS = const(6)
_CALLBACK_MARK = const(9)
_FRAME_AT = const(10)
_COLLECTING = const(11)
_NAME_SHIFT = const(12)
_NAME_TAG = const(13)
_STEP = const(14)
_PATIENCE = const(15)
_AGE = const(16)
_STATUS = const(19)
_SHORT = const(20)
_FOREIGN = const(21)
_OWN_FOREIGN = const(22)
_SHAPE = const(23)
_LAST = const(24)
_AT = const(27)
_WRITING = const(28)
_READING = const(29)
_TICKS = const(31)
_CALLEES = const(34)
_CRC_TABLE = const(48)
_NOW = const(65)
_SEEN = const(105)
_RING = const(169)

# What every page tells the host about this run.
_HAS_COUNTER = const(64)
_COARSE_TIMER = const(128)
_LOCK_IS_COLLECTION = const(256)

_IS_LINUX = sys.platform == "linux"


def start(memory: bool, sleeps: bool) -> None:
    try:
        _start(memory, sleeps)
    except BaseException as error:
        sampler.timer = None
        for name in list(sys.modules):
            if name.startswith(sampler.__name__ + "_") and name != __name__:
                _unload(name.split(".")[-1])
        sampler.core = None
        if isinstance(error, MemoryError):
            raise ValueError("the heap has no room for the sampler")
        if isinstance(error, ValueError) or not isinstance(error, Exception):
            raise
        raise ValueError("the sampler could not start on this firmware (%r)" % error)


def _start(memory: bool, sleeps: bool) -> None:
    if sys.implementation.name != "micropython":
        raise ValueError("only MicroPython can run Python code in an interrupt")
    if sys.platform == "esp8266":
        raise ValueError("an interrupt on the ESP8266 cannot safely read code that is in flash")
    if not _IS_LINUX:
        _require_a_hard_timer()
    try:
        layout = _load("sampler_layout").Layout()
        core = sampler.core = _load("sampler_tick")
    except (ImportError, SyntaxError):
        raise ValueError("this firmware cannot run viper code, which the sampler needs")
    timer = _load("sampler_signal" if _IS_LINUX else "sampler_timer")
    has_counter = _fill(core.state, layout)
    _test(core, timer)

    state = core.state
    state[_STATUS] = 0 if layout.tells_collections else _LOCK_IS_COLLECTION
    if sys.platform not in ("linux", "rp2"):
        state[_STATUS] |= _COARSE_TIMER
    if memory and has_counter:
        state[_STATUS] |= _HAS_COUNTER
        state[_STEP] = 3
    if _IS_LINUX:
        _load("sampler_patience").install()
    _unload("sampler_layout")
    _choose_the_sink(core, timer)
    _watch_imports(core)

    profiler.start(1)
    core.session, core.deliver = profiler._state, timer.deliver
    sampler.timer = timer
    profiler.parts.insert(0, sampler.part)
    _empty(state)
    state[_PATIENCE] = 150000
    state[_LAST] = time.ticks_diff(time.ticks_us(), core.session[11]) & 0x3FFFFFFF
    timer.run()


def _load(name: str) -> "Any":
    gc.collect()  # so that what stays is packed together
    return __import__(profiler.__name__ + "." + name, None, None, ("*",))


def _unload(name: str) -> None:
    del sys.modules[profiler.__name__ + "." + name]
    if hasattr(profiler, name):
        delattr(profiler, name)


def _require_a_hard_timer() -> None:
    try:
        from machine import Timer

        timer = Timer(-1)
        timer.init(period=1000, callback=id, hard=True)
        timer.deinit()
    except (ImportError, TypeError, ValueError, OSError, AttributeError):
        raise ValueError("this firmware has no virtual timer with hard interrupts")


def _fill(state: "Any", layout: "Any") -> bool:
    """Tell the interrupt where things are. False if the allocator's counter was not found."""
    for index in range(len(state)):
        state[index] = 0
    counter = _find_counter()
    zero = __import__("uctypes").addressof(state) + 4 * _SHORT  # stands in for a missing counter
    for index, address in ((_TOP, layout.top), (_COUNTER, counter or zero)):
        state[index], state[index + 1] = address & 0xFFFFFFFF, address >> 32
    state[_WIDTH] = width = layout.width
    state[_FLOOR] = layout.stack_end + (1000 * width if _IS_LINUX else 600) & 0xFFFFFFFF
    for index, mark in enumerate((list(layout.vm_marks) * 3)[:3]):
        state[_VM_MARKS + index] = mark & 0xFFFFFFFF
    state[_CALLBACK_MARK] = layout.callback_mark & 0xFFFFFFFF
    state[_FRAME_AT] = layout.frame_at + 256
    state[_COLLECTING] = 1 if layout.tells_collections else 0xFFFF if _IS_LINUX else 0xFFFE
    state[_NAME_SHIFT], state[_NAME_TAG] = layout.name_shift, layout.name_tag
    state[_STEP] = 2
    state[_PATIENCE] = 0x3FFFFFFF
    callees = [print, sys.stdout] + _waiters()
    for index in range(_CRC_TABLE - _CALLEES):
        callee = callees[min(index, len(callees) - 1)]
        state[_CALLEES + index] = layout.address_of(callee) & 0xFFFFFFFF
    for index in range(16):
        crc = index
        for _ in range(4):
            crc = crc >> 1 ^ 0xEDB88320 * (crc & 1)
        state[_CRC_TABLE + index] = crc
    state[_CRC_TABLE + 16] = 0xFFFFFFFF
    return bool(counter)


def _find_counter() -> int:
    was_loaded = hasattr(profiler, "allocator")
    try:
        address = _load("allocator").counter()
    except ImportError:
        return 0
    if not was_loaded:
        _unload("allocator")
    return address


def _waiters() -> "list[Any]":
    """The built-in functions, methods and streams in which a program waits."""
    found = [time.sleep, time.sleep_ms, time.sleep_us, sys.stdin]
    for module, path in (
        ("select", lambda m: type(m.poll()).poll),
        ("select", lambda m: type(m.poll()).ipoll),
        ("builtins", lambda m: m.input),
        ("_thread", lambda m: m.LockType.acquire),
        ("machine", lambda m: m.idle),
        ("socket", lambda m: m.socket.accept),
        ("socket", lambda m: m.socket.recv),
        ("socket", lambda m: m.socket.recvfrom),
        ("select", lambda m: m.select),
    ):
        was_loaded = module in sys.modules
        try:
            found.append(path(__import__(module)))
        except (ImportError, AttributeError):
            pass
        if not was_loaded:
            sys.modules.pop(module, None)
    return found


def _empty(state: "Any") -> None:
    for index in range(_SEEN, _RING):
        state[index] = 0
    for index in range(_SHAPE, _TICKS + 1):
        state[index] = 0
    state[_AGE] = 0
    state[_WRITING] = state[_READING] = _RING
    state[_AT] = _RING + 2


def _test(core: "Any", timer: "Any") -> None:
    """The interrupt must find the stack that a direct call finds, in each kind of frame."""
    state = core.state
    core.session, core.deliver = [0] * 12, int

    def spin() -> None:
        _empty(state)
        core.tick(None)
        depth, function = state[_SHAPE] >> 5 & 31, state[_NOW] >> 16
        began, agreed = time.ticks_ms(), 0
        while agreed < 2:
            _empty(state)
            timer.run(1000)
            while not state[_TICKS] and time.ticks_diff(time.ticks_ms(), began) < 2000:
                pass
            core.session[3] = 1  # which makes the interrupt return at once
            if not state[_TICKS]:
                raise ValueError("the sampler's timer never fired")
            agreed += state[_SHAPE] >> 5 & 31 == depth and state[_NOW] >> 16 == function
            if not depth or state[_STATUS] or time.ticks_diff(time.ticks_ms(), began) > 4000:
                raise ValueError("the sampler read a wrong stack in its self-test")
            state[_OWN_FOREIGN] = state[_FOREIGN]
            core.session[3] = 0

    def in_a_generator() -> "Any":
        try:
            raise KeyError
        except KeyError:
            yield spin()

    try:
        spin()
        list(in_a_generator())
    finally:
        timer.stop()


def _choose_the_sink(core: "Any", timer: "Any") -> None:
    """Only the console is known to be safe to write to from an interrupt."""
    is_console = profiler.write is None or profiler.write == sys.stdout.write
    duplicate = getattr(__import__("os"), "dupterm", None)
    if duplicate and not _IS_LINUX:
        stream = duplicate(None)
        duplicate(stream)
        is_console = is_console and not stream
    if is_console:
        core.write = timer.write if _IS_LINUX else sys.stdout.write
    elif hasattr(micropython, "schedule"):
        core.write = None
    else:
        raise ValueError("without a scheduler, the sampler can write only to the console")


def _watch_imports(core: "Any") -> None:
    sampler.original_import = builtins.__import__
    sampler.loads_nothing = ["", "time", "machine", "micropython", "sys", "gc", "os", "math"]
    try:
        builtins.__import__ = core.around(
            sampler.before_import, builtins.__import__, sampler.after_import
        )
    except (AttributeError, TypeError):
        pass  # this firmware cannot replace a built-in, so imports are only sampled
