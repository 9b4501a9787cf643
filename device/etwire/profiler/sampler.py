"""`sample` mode: a hard timer reads the VM's stack. docs/sampling.md says how, and its limits.

This module is what the profiler's session sees, and it measures imports. sampler_tick runs in the
interrupt. sampler_timer provides that interrupt on a board, and sampler_signal on Linux.
sampler_setup calibrates and tests them, and is then unloaded.
"""

import gc
import sys
import time

from etwire import profiler

if False:
    from typing import Any

try:
    from micropython import const
except ImportError:  # CPython, where `start` refuses

    def const(value: int) -> int:
        return value


_CLOSE = const(4)
_SENT = const(5)
_PAGE_RECORD = const(16)
_IMPORT_RECORD = const(17)
_BUSY = const(3)
_SPENT = const(11)
_WAITED = const(17)

core: "Any" = None
timer: "Any" = None
original_import: "Any" = None
loads_nothing: "Any" = None  # the names whose import is not worth two collections
_imported: "Any" = None


def start(memory: bool = False, sleeps: bool = False) -> None:
    """Start sampling, or raise ValueError with the reason why that is not sound here.

    `memory` adds the allocator's counter to each sample. `sleeps` stops the timer during
    `machine.lightsleep` and `machine.deepsleep`, which it would otherwise cut short.
    """
    if timer:
        return
    try:
        from . import sampler_setup
    except (ImportError, SyntaxError, ValueError, AttributeError):
        raise ValueError("this firmware cannot run viper code, which the sampler needs")
    try:
        sampler_setup.start(memory, sleeps)
    finally:
        del sys.modules[sampler_setup.__name__], profiler.sampler_setup


def part(event: int, _: "Any") -> None:
    global timer, _imported
    if event == _SENT:
        return
    if event == _CLOSE:
        timer.stop()
        timer = None
        builtins: Any = __import__("builtins")
        if type(builtins.__import__) is type(core.around(0, 0, 0)):
            builtins.__import__ = original_import
    if _imported:
        profiler.put(_IMPORT_RECORD, _imported)
        _imported = None
    for _ in "12":  # a full ring has no room to finish its last page until it is emptied
        core.turn_page()
        while size := core.take(0):
            core.take(profiler.reserve(_PAGE_RECORD, size))


def flush(_: "Any") -> None:
    """Send the finished pages. The timer's module has this scheduled."""
    if timer:
        if core.write:
            aside(timer.drain)
        if len(profiler.parts) > 1 and timer.is_round() or not core.write:
            profiler.send()
        core.state[_WAITED] = 0


def aside(work: "Any") -> "Any":
    """Call `work`, and count its time as the profiler's. Gives None if a send is under way."""
    session = core.session
    if session[_BUSY]:
        return None
    try:
        session[_BUSY] = 1
        began = time.ticks_us()
        return work()
    finally:
        began = time.ticks_diff(time.ticks_us(), began)
        session[_SPENT] = time.ticks_add(session[_SPENT], began) & 0x3FFFFFFF
        session[_BUSY] = 0


def _used() -> int:
    gc.collect()
    return gc.mem_alloc()


def _clock() -> int:
    """Microseconds, without those that the profiler took."""
    return time.ticks_diff(time.ticks_us(), core.session[_SPENT]) & 0x3FFFFFFF


def before_import(name: "Any") -> "Any":
    if timer and type(name) is str and name not in sys.modules and name not in loads_nothing:
        try:
            return len(sys.modules), aside(_used), _clock()
        except MemoryError:
            pass


def after_import(name: str, module: "Any", began: "Any") -> None:
    global _imported
    try:
        count, used, clock = began
        clock = _clock() - clock & 0x3FFFFFFF
        if len(sys.modules) == count:
            loads_nothing.append(name)
        elif timer:
            if name not in sys.modules:  # a relative import
                name = module.__name__
            _imported = "%d %d %s" % (clock, aside(_used) - used, name)
            profiler.send()
    except (MemoryError, TypeError, AttributeError):
        pass  # the heap is full, another thread is sending, or the module replaced itself
