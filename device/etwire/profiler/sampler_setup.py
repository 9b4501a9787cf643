"""Prepares the sampler, tests it with the real interrupt, and starts it. It is then unloaded.

Names, and strings of up to 25 characters, stay on the heap after a module is unloaded. So few new
ones are used here.
"""

# mypy: disable-error-code="attr-defined"
import builtins
import gc
import sys
import time
from array import array

from etwire import profiler

from . import const, sampler

if False:
    from typing import Any

# The words of the interrupt's state, which sampler_viper explains.
_TOP = const(0)
_COUNTER = const(2)
_WIDTH = const(4)
_STEP = const(14)
_PATIENCE = const(15)
_SHORT = const(16)
_DOUBT = const(17)
_HEADER = const(18)
_LAST = const(19)
_BLOCKS = const(20)
_NEW = const(21)
_AT = const(22)
_TICKS = const(23)
_LOST = const(24)
_CALLEES = const(27)
_NOW = const(41)
_SEEN = const(65)
_SAMPLES = const(153)
_WORDS = const(_SAMPLES + 120 + 26)
_NO_HEADER = const(0xFFFF)
_HELD = const(34)
_BUSY = const(3)
_SPENT = const(11)

# What the host is told about this run. The higher bits are the microseconds that a sample costs.
_HAS_COUNTER = const(1)
_COARSE_TIMER = const(2)
_LOCK_IS_COLLECTION = const(4)
_WIDE = const(8)

_WAITERS = (
    b"time.sleep time.sleep_ms time.sleep_us sys.stdin builtins.input select.poll().poll "
    b"select.poll().ipoll _thread.allocate_lock().acquire machine.idle socket.socket.accept "
    b"socket.socket.recv socket.socket.recvfrom select.select"
)


def start(memory: bool, sleeps: bool) -> None:
    try:
        init(memory, sleeps)
    except BaseException as error:
        sampler.timer = sampler.core = None
        for name in list(sys.modules):
            if name.startswith(sampler.__name__ + "_"):
                remove(name)
        if isinstance(error, MemoryError):
            raise ValueError("the heap has no room for the sampler")
        if isinstance(error, ValueError) or not isinstance(error, Exception):
            raise
        raise ValueError("the sampler could not start on this firmware: %r" % error)


def init(memory: bool, sleeps: bool) -> None:
    is_linux = sys.platform == "linux"
    if sys.implementation.name != "micropython":
        raise ValueError("only MicroPython can run Python code in an interrupt")
    if sys.platform == "esp8266":
        raise ValueError("an interrupt on the ESP8266 cannot safely read code that is in flash")
    if not is_linux:
        try:
            from machine import Timer

            Timer(-1, period=1000, callback=id, hard=True).deinit()
        except (ImportError, TypeError, ValueError, OSError):
            raise ValueError("this firmware has no virtual timer with hard interrupts")

    # What stays is loaded first, so that it lies together at the bottom of the heap.
    state = array("I", range(_WORDS))
    held: Any = array("O", [0] * _HELD)
    core = sampler.core = load(b"sampler_thumb", b"sampler_viper")
    timer = load(b"sampler_signal" if is_linux else b"sampler_timer")
    core.state = held[0] = state
    core.held, timer.callback, timer.parts = held, core.tick, [sampler.part]
    flags = config(state, is_linux, memory)
    flags |= test(core, timer) << 8
    timer.offset = state[_DOUBT] & ~3
    if sys.platform not in ("linux", "rp2"):
        flags |= _COARSE_TIMER
    connect(core, timer)
    if is_linux:
        load(b"sampler_patience").init()
    if sleeps:
        load(b"sampler_sleep").init()
    if flags & _HAS_COUNTER:
        load(b"sampler_pairs").init(timer)

    profiler.start(1)
    if timer.stdout:
        profiler.encode = core.encode
    core.session, core.send = profiler._state, timer.send if is_linux else sampler.send
    sampler.flags, sampler.seed = flags, time.ticks_us() & 0xFFFF | 1
    sampler.skip = ["", "time", "machine", "micropython", "sys", "gc", "os", "math", "struct"]
    if not hasattr(sampler, "__import__"):  # An earlier run left its stand-in there.
        sampler.__import__ = builtins.__import__
        try:
            # Freezing makes bytecode of the stand-in, which would then break relative imports.
            if core.wrap(lambda *args: args[-1], eval)("globals()") is globals():
                builtins.__import__ = core.wrap(sampler.mark, builtins.__import__)
        except (AttributeError, TypeError, NameError):
            pass  # This firmware cannot replace a built-in, so imports have no rows of their own.
    profiler.parts.insert(0, sampler.part)
    clear(core)
    gc.collect()
    state[_PATIENCE] = 30
    state[_LAST] = time.ticks_diff(time.ticks_us(), core.session[_SPENT]) & 0x3FFFFFFF
    sampler.timer, sampler.waiting, sampler.position = timer, 0, 0
    timer.last = 0
    timer.init(4000 + (sampler.seed >> 5))


def load(*args: bytes) -> "Any":
    """The first of these modules that this firmware can load."""
    for name in args:
        is_arm = 4 <= getattr(sys.implementation, "_mpy", 0) >> 10 & 15 <= 8
        if name == b"sampler_thumb" and not is_arm:
            continue
        gc.collect()
        try:
            return __import__(profiler.__name__ + "." + name.decode(), None, None, ("*",))
        except (ImportError, SyntaxError, AttributeError, NameError):
            pass
    raise ValueError("this firmware lacks viper, or a module that the sampler needs")


def remove(name: str) -> None:
    del sys.modules[name]
    if hasattr(profiler, name.split(".")[-1]):
        delattr(profiler, name.split(".")[-1])


def config(state: "Any", is_linux: bool, memory: bool) -> int:
    """Tell the interrupt where things are. Gives flags for the host."""
    layout = load(b"sampler_layout")
    remove(layout.__name__)
    top, stack_end, marks, callback_mark, frame_at, shift, tag, tells_collections = layout.find()
    counter = layout.count()
    has_counter = bool(memory and counter)
    # Without the counter, a word that stays 0 stands in for it.
    counter = counter or layout.word(layout.addressof(state), 3) + 4 * _SHORT
    floor = stack_end + (1500 * layout.WIDTH if is_linux else 1200)
    words = [top, top >> 32, counter, counter >> 32, layout.WIDTH, floor] + (marks * 3)[:3]
    words += [callback_mark, frame_at + 256, shift, tag, 0x2F0B4C47, 1 + has_counter]
    words += [0] * (_CALLEES - len(words)) + [layout.addressof(print), layout.addressof(sys.stdout)]

    for path in _WAITERS.decode().split():
        module, *names = path.split(".")
        was_loaded = module in sys.modules
        try:
            found: Any = __import__(module)
            for name in names:
                owner, found = found, getattr(found, name.strip("()"))
                found = type(found()) if name[-1] == ")" else found
            at = layout.addressof(found)
            # A built-in class gives its method in a wrapper, which holds the class and then the
            # method.
            words.append(
                layout.word(at, 2) if layout.word(at, 1) == layout.addressof(owner) else at
            )
        except (ImportError, AttributeError):
            pass
        if not was_loaded:
            sys.modules.pop(module, None)
    for index in range(_NOW):
        state[index] = words[min(index, len(words) - 1)] & 0xFFFFFFFF
    state[_PATIENCE] = 0x1FFFFFFF
    flags = has_counter * _HAS_COUNTER | (not tells_collections) * _LOCK_IS_COLLECTION
    return flags | layout.WIDTH & _WIDE


def clear(core: "Any") -> None:
    state = core.state
    for index in range(_SEEN, _SAMPLES):
        state[index] = 0
    for index in range(2, _HELD):
        core.held[index] = None
    state[_NEW], state[_AT] = 2, _SAMPLES
    state[_HEADER] = _NO_HEADER
    state[_BLOCKS] = state[_TICKS] = state[_LOST] = 0


def test(core: "Any", timer: "Any") -> int:
    """Checks that the interrupt finds the running function, at the same depth as a direct call.

    Returns the microseconds that a sample takes from the program.
    """
    state, session = core.state, [0] * 12
    core.session, core.send = session, int
    costs = []

    def run() -> None:
        timer.deinit()
        clear(core)
        core.tick(None)
        function, depth = core.held[2], state[_HEADER] >> 6 & 31
        if getattr(function, "__name__", None) != "run":
            raise ValueError("the sampler read a wrong stack in its self-test")
        ticks_us, began, agreed = time.ticks_us, time.ticks_ms(), 0
        while agreed < 3:
            session[_BUSY] = 1  # which makes the interrupt return at once
            if time.ticks_diff(time.ticks_ms(), began) > 3000:
                raise ValueError("the sampler's timer did not pass its self-test")
            clear(core)
            timer.init(1500)
            times = [ticks_us()] * 4
            session[_BUSY] = rounds = 0
            while not state[_TICKS] and rounds < 50000:
                times[rounds & 3] = ticks_us()
                rounds += 1
            now = ticks_us()
            session[_BUSY] = 1
            # A callback of the program's may have been running instead.
            is_same = core.held[2] is function and state[_HEADER] >> 6 & 31 == depth
            if state[_TICKS] == 1 and is_same:
                agreed += 1
                first, second, third = (times[rounds - back & 3] for back in (4, 3, 2))
                if rounds > 3:
                    usual = time.ticks_diff(second, first)
                    costs.append(time.ticks_diff(now, third) - 2 * usual)
        session[_BUSY] = 0

    def read() -> "Any":
        try:
            raise KeyError
        except KeyError:
            run()
            yield

    try:
        run()
        list(read())
    finally:
        timer.deinit()
    # The smallest cost is the one that was least disturbed.
    return min(max(min(costs), 0), 200) if costs else 0


def connect(core: "Any", timer: "Any") -> None:
    """Only the console is known to be safe to write to from an interrupt."""
    import os
    import select

    console = getattr(timer, "write", sys.stdout.write)
    is_console = (profiler.write or console) == console
    if hasattr(os, "dupterm") and timer.limit:
        stream = os.dupterm(None)
        os.dupterm(stream)
        is_console = is_console and not stream
    timer.stdout = None
    if is_console and timer.limit:
        timer.stdout = select.poll()
        timer.stdout.register(sys.stdout, select.POLLOUT)
        timer.stdout.ipoll(0)  # The first call allocates.
    elif is_console:
        timer.stdout = profiler.write = console
    elif not hasattr(__import__("micropython"), "schedule"):
        raise ValueError("without a scheduler, the sampler can write only to the console")
