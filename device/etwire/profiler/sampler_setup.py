"""Prepares the sampler, tests it with the real interrupt, and starts it. It is then unloaded.

Strings of up to 25 characters stay on the heap after a module is unloaded, so bytes stand in for
those that the firmware does not have already.
"""

# mypy: disable-error-code="attr-defined, call-overload"
import builtins
import gc
import sys
from array import array
from time import ticks_diff, ticks_ms, ticks_us

import micropython
from micropython import const

from etwire import profiler

from . import facts, sampler
from . import sampler_viper as core

if facts.IS_LINUX:
    from . import sampler_signal as timer
else:
    from . import sampler_timer as timer  # type: ignore[no-redef]

if False:
    from typing import Any

    from micropython import ptr8, uint

# What the host is told about this run. The upper half is the microseconds that a sample costs.
_HAS_COUNTER = const(1)
_COARSE_TIMER = const(2)
_LOCK_IS_COLLECTION = const(4)
_WIDE = const(8)

_SAMPLE_MODE = const(1)
_BUFFER_SIZE = core.QUEUE_AT + 4 * core.QUEUE_WORDS
_NEVER = const(0xFFFFFFF)
_WAITERS = (
    b"time.sleep time.sleep_ms time.sleep_us sys.stdin builtins.input select.poll().poll "
    b"select.poll().ipoll _thread.allocate_lock().acquire machine.idle socket.socket.accept "
    b"socket.socket.recv socket.socket.recvfrom select.select"
)

_unloaded: "list[Any]" = []  # the globals of this module and of sampler_layout


def set_up(memory: bool, sleeps: bool, used: "Any") -> None:
    _unload(set_up)
    try:
        if not sampler.is_running:
            _start(memory, sleeps, used)
    except MemoryError:
        raise ValueError("the heap has no room for the sampler")
    except ValueError:
        raise
    except Exception as error:
        raise ValueError("the sampler could not start on this firmware: %r" % error)
    finally:
        # Otherwise one stale pointer in the C stack could keep all of a module.
        for names in _unloaded:
            names.clear()


def _unload(function: "Any") -> None:
    """Unloads the module that has this function."""
    _unloaded.append(function.__globals__)
    name = function.__globals__["__name__"]
    del sys.modules[name]
    end = name.rfind(".")
    if end > 0:  # A linked profiler's modules are in no package.
        delattr(sys.modules[name[:end]], name[end + 1 :])


def _start(memory: bool, sleeps: bool, used: "Any") -> None:
    # Without a scheduler every send has the heap locked, so the table of functions can never grow.
    rows = core.FIRST_ROWS * (1 if hasattr(micropython, "schedule") else 4)
    core.state = array(b"I", range(core.SEEN + 2 * rows))
    core.held = array(b"O", range(core.HELD))
    _open_timer()
    flags, guarded = _calibrate(memory)
    if not facts.IS_LINUX:
        timer.tick = guarded(core.state, core.sample, sampler.on_due)
    queue = bytearray(_BUFFER_SIZE)  # until there is a session
    _point(core.QUEUE, queue)
    _point(core.FUNCTIONS, core.held)
    flags |= _self_test() << 16
    if not facts.IS_LINUX and sys.platform != "rp2":
        flags |= _COARSE_TIMER
    sampler.schedule = getattr(micropython, "schedule", None)
    _connect()
    if facts.IS_LINUX:
        from .sampler_patience import init

        init()
    if flags & _HAS_COUNTER and not flags & _COARSE_TIMER and not facts.IS_LINUX:
        from .sampler_pairs import take_pairs

        take_pairs(guarded)
    if sleeps:
        from .sampler_sleep import replace

        replace()

    # A session's buffer has room for the text of its records, and 68 bytes more.
    profiler.start(_SAMPLE_MODE, (_BUFFER_SIZE - 68) * 3 // 4)
    if len(profiler.buffer) < _BUFFER_SIZE or profiler.ticks is not ticks_us:
        raise ValueError("another profile is running already, with another buffer or clock")
    _point(core.QUEUE, profiler.buffer)
    if facts.NEEDS_ENCODER and timer.console:
        profiler.encode = sampler.encode
    _watch_imports(used)
    core.state[core.RUN_FLAGS] = flags
    sampler.only_part, sampler.all_parts = (sampler.part,), profiler.parts
    profiler.parts.insert(0, sampler.part)
    gc.collect()
    core.sample(core.state, 0)  # This notes the allocator's count.
    _clear()
    core.state[core.PATIENCE] = sampler.SAMPLES_A_SEND
    core.state[core.LAST] = ticks_us() & core.TICKS_MASK
    core.state[core.PAUSED] = sampler.overdue = 0
    sampler.is_running = True
    timer.set_period(4000 + ticks_us() % 2003)


def _point(index: int, buffer: "Any") -> None:
    address = _address_of(buffer)
    core.state[index], core.state[index + 1] = address & 0xFFFFFFFF, address >> 32


@micropython.viper
def _address_of(buffer: ptr8) -> uint:
    return uint(buffer)


def _open_timer() -> None:
    if facts.IS_LINUX:
        timer.connect(sampler.on_due)
        return
    if sys.platform.encode() == b"esp8266":
        raise ValueError("an interrupt on the ESP8266 cannot safely read code that is in flash")
    try:
        from machine import Timer

        timer.timer = Timer(-1)
        timer.timer.init(period=1000, callback=id, hard=True)
        timer.stop = timer.timer.deinit
        timer.stop()
    except (ImportError, TypeError, ValueError, OSError):
        raise ValueError("this firmware has no virtual timer with hard interrupts")


def _calibrate(memory: bool) -> "tuple[int, Any]":
    """Tells the interrupt where things are. Gives flags for the host, and a board's guard."""
    gc.collect()
    from . import sampler_layout as layout

    _unload(layout.find)
    top, stack_end, marks, callback_mark, frame_at, shift, tag, tells_collections = layout.find()
    if not facts.IS_LINUX:
        core.state[core.END_OF_HEAP] = layout.end_of_heap(stack_end)
    counter = layout.count()
    has_counter = bool(memory and counter)
    # Without the counter, a word that never changes stands in for it.
    counter = counter or layout.addressof(int)
    floor = stack_end + (1500 * layout.WIDTH if facts.IS_LINUX else 1200)
    words = [top, top >> 32, counter, counter >> 32, floor] + (marks * 3)[:3]
    words += [callback_mark, frame_at + 255, shift, tag, 0x2F0B4C47, 1 + has_counter]
    words += [0] * (core.CALLEES - len(words))
    words[core.PAUSED], words[core.LAST_ROW] = 1, (len(core.state) - core.SEEN) // 2 - 1
    words += [layout.addressof(print), layout.addressof(sys.stdout)]

    for path in _WAITERS.split():
        module, *names = path.decode().split(".")
        was_loaded = module in sys.modules
        try:
            found: Any = __import__(module)
            for name in names:
                is_called = name.encode()[-1:] == b")"
                owner, found = found, getattr(found, name[:-2] if is_called else name)
                found = type(found()) if is_called else found
            at = layout.addressof(found)
            # A built-in class gives its method in a wrapper, after a pointer to the class.
            is_wrapped = layout.word(at, 1) == layout.addressof(owner)
            words.append(layout.word(at, 2) if is_wrapped else at)
        except (ImportError, AttributeError):
            pass
        if not was_loaded:
            sys.modules.pop(module, None)
    words = (words + [0] * 12)[: core.CRC_TABLE]

    for entry in range(16):  # for four bits at a time
        for _ in range(4):
            entry = entry >> 1 ^ 0xEDB88320 * (entry & 1)
        words.append(entry)
    for index, word in enumerate(words):
        core.state[index] = word & 0xFFFFFFFF
    flags = has_counter * _HAS_COUNTER | (not tells_collections) * _LOCK_IS_COLLECTION
    return flags | layout.WIDTH & _WIDE, None if facts.IS_LINUX else layout.guard(stack_end + 400)


def _clear() -> None:
    for index in range(core.SEEN, len(core.state)):
        core.state[index] = 0
    for index in range(core.HELD):
        core.held[index] = 0
    core.state[core.USED] = core.state[core.MAY_SHARE] = 0
    core.state[core.TICKS] = core.state[core.LOST] = core.state[core.WORK] = 0
    core.state[core.NEW], core.state[core.HEADER] = 0, 1 << 16
    core.state[core.PATIENCE] = _NEVER


def _self_test() -> int:
    """Gives the microseconds that a sample takes from the program."""
    costs: list[int] = []

    def after_an_exception() -> "Any":
        try:
            raise KeyError
        except KeyError:
            _compare(costs)
            yield

    try:
        _compare(costs)
        list(after_an_exception())
    finally:
        timer.stop()
    # The smallest cost is the one that was least disturbed.
    return min(max(min(costs), 0), 200) if costs else 0


def _compare(costs: "list[int]") -> None:
    """Checks that the interrupt finds this function, at the same depth as a direct call does."""
    timer.stop()
    _clear()
    core.state[core.PAUSED] = 0
    timer.tick(None)
    core.state[core.PAUSED] = 1
    depth = core.state[core.HEADER] >> 6
    if core.held[0] is not _compare:
        raise ValueError("the sampler read a wrong stack in its self-test")
    clock, began, agreed = ticks_us, ticks_ms(), 0
    while agreed < 3:
        if ticks_diff(ticks_ms(), began) > 3000:
            raise ValueError("the sampler's timer did not pass its self-test")
        _clear()
        timer.set_period(1500)
        times = [clock()] * 4
        core.state[core.PAUSED] = rounds = 0
        while not core.state[core.TICKS] and rounds < 50000:
            times[rounds & 3] = clock()
            rounds += 1
        now = clock()
        core.state[core.PAUSED] = 1
        # A callback of the program's may have been running instead.
        if core.held[0] is _compare and core.state[core.HEADER] >> 6 == depth:
            agreed += 1
            core.state[core.OWN_HANDLERS] = core.state[core.HANDLERS]
            first, second, third = (times[rounds - back & 3] for back in (4, 3, 2))
            if rounds > 3:
                costs.append(ticks_diff(now, third) - 2 * ticks_diff(second, first))


def _connect() -> None:
    """Only the console is known to be safe to write to from an interrupt."""
    console = timer.write if facts.IS_LINUX else sys.stdout.write
    timer.console = None
    if (profiler.write or console) != console:
        if not sampler.schedule:
            raise ValueError("without a scheduler, the sampler can write only to the console")
    elif facts.IS_LINUX:
        timer.console = profiler.write = console
    elif not _is_duplicated():
        import select

        timer.console = select.poll()
        timer.console.register(sys.stdout, select.POLLOUT)
        timer.console.ipoll(0)  # The first call allocates.


def _is_duplicated() -> bool:
    import os

    if not hasattr(os, "dupterm"):
        return False
    stream = os.dupterm(None)
    os.dupterm(stream)
    return bool(stream)


def _watch_imports(used: "Any") -> None:
    if sampler.skipped:
        return  # An earlier run has left its stand-in there.
    sampler.skipped = ["", "time", "machine", "micropython", "sys", "gc", "os", "math"]
    try:
        # Freezing makes bytecode of the stand-in, which would then break relative imports.
        scope = core.marking(lambda *args: args[-1], eval)(b"globals()")
        if scope is _watch_imports.__globals__:
            builtins.__import__ = core.marking(sampler.mark, builtins.__import__)
            # From now on the VM looks for each built-in among the replaced ones first, and a miss
            # is slow. So those that the program uses are replaced too, each by itself.
            for name in used:
                if hasattr(builtins, name):
                    setattr(builtins, name, getattr(builtins, name))
    except (AttributeError, TypeError, NameError):
        pass  # This firmware cannot replace a built-in, so imports have no rows of their own.
    del core.marking
