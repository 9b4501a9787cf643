"""`sample` mode, in which a hard timer reads the VM's stack. docs/sampling.md explains it.

The interrupt adds samples to a queue, and this module passes them on to the profiler's session. It
also marks imports. Only marking an import needs the heap.
"""

# mypy: disable-error-code="attr-defined"
import gc
import sys
from struct import pack_into
from time import ticks_us

from micropython import const

from etwire import profiler

from . import facts
from . import sampler_viper as core

if facts.IS_LINUX:
    from . import sampler_signal as timer
else:
    from . import sampler_timer as timer  # type: ignore[no-redef]

if False:
    from typing import Any

_SEND = const(1)
_CLOSE = const(4)
_SENT = const(5)
_SAMPLES_RECORD = const(16)
_IMPORT_RECORD = const(17)
_FUNCTION_RECORD = const(18)
_SMALL = const(32)  # So many words of samples make a frame that fits a USB console's queue.
_SEND_EVERY = const(240000)  # microseconds, unless the queue fills sooner
SAMPLES_A_SEND = const(_SEND_EVERY // 5000)

# sampler_setup provides these.
schedule: "Any" = None  # It is None on firmware without a scheduler.
only_part: "Any" = None  # the session's parts during a send from the interrupt
all_parts: "Any" = None
skipped: "Any" = None  # the names whose import is not worth two collections
seed = 1

is_running = False
sends = 0
overdue = 0  # how many samples have been taken since a send was asked for
_age = 0  # how old the last sample was when this send began


def start(memory: bool = False, sleeps: bool = False, used: bytes = b"") -> None:
    """Start sampling, or raise ValueError with the reason why that is not sound here.

    `memory` adds the allocator's counter to each sample. `sleeps` stops the timer during
    `machine.lightsleep` and `machine.deepsleep`, which it would otherwise cut short. `used`
    names the built-ins that the program looks up most.
    """
    from .sampler_setup import set_up

    set_up(memory, sleeps, used)


def on_due() -> None:
    """The interrupt calls this, with the heap locked, when there is enough to send."""
    global overdue
    state = core.state
    overdue += 1
    try:
        if overdue == 1 and schedule:
            schedule(flush, None)
            return
        # The program may be stuck in C code or in a callback, where the scheduler does not run.
        state[core.PATIENCE] = 0  # From now on, this is called at every sample.
        if facts.IS_LINUX:  # There the console is a system call, which is always safe.
            may_write = not state[core.PAUSED] and (overdue > 3 or not schedule) and timer.console
        else:
            may_write = (
                0 < state[core.SAFE_AFTER] < overdue
                and (state[core.NEW] > 1 or state[core.USED] > _SMALL or state[core.TICKS] > 40)
                and timer.has_room()
            )
        if may_write:
            try:
                profiler.parts = only_part  # The other parts need the heap.
                if facts.IS_LINUX:
                    flush(None)
                    overdue = 3
                else:
                    profiler.send(_SEND, state)
            finally:
                profiler.parts = all_parts
    except RuntimeError:  # The scheduler's queue is full.
        overdue = 0
    # It cannot be passed on from here, so leave the next one a chance to reach the program.
    except KeyboardInterrupt:
        overdue = -200


def flush(_: "Any") -> None:
    """Sends, and draws a new period so that sampling cannot fall into step with the program."""
    global overdue, seed
    state = core.state
    try:
        if is_running:
            seed = seed * 75 % 65537
            # The period is made longer if a serial link could not keep up.
            period = 650 * (state[core.USED] + 8 * state[core.NEW]) // (state[core.TICKS] + 2)
            if period < 4000 or state[core.PAUSED]:
                period = 4000
            period += seed >> 5
            state[core.PATIENCE] = _SEND_EVERY // period
            # A new period starts from now. After a long C call, that would hide the code after it.
            if ticks_us() - state[core.LAST] & core.TICKS_MASK < 500:
                timer.set_period(period * state[core.STEP])
            profiler.send()
    finally:
        overdue = 0


def part(event: int, detail: "Any") -> None:
    """No sample is taken during a send, and its time is left out of the next one."""
    global is_running, sends, _age
    state = core.state
    if event == _SENT:
        core.sample(state, 0)  # so that a collection of our own does not show
        state[core.LAST] = ticks_us() - _age & core.TICKS_MASK
        state[core.PAUSED] = 0
        return
    state[core.PAUSED] = 1
    _age = ticks_us() - state[core.LAST] & core.TICKS_MASK
    count = state[core.USED]
    if detail is state:  # The interrupt writes one small record at a time.
        if count < 2 * _SMALL and state[core.NEW] > 1:
            _describe(state, core.held)
            return
        count = min(count, _SMALL)
    # This comes first, as other records would overwrite the queue.
    core.drain(state, profiler.buffer, profiler.reserve(_SAMPLES_RECORD, 12 + 4 * count), count)
    if detail is state:
        return
    if event == _CLOSE:
        timer.stop()
        is_running = False
    elif detail and type(detail) is tuple:
        gc.collect()
        profiler.put(_IMPORT_RECORD, b"%d %d %s %s" % ((len(sys.modules), gc.mem_alloc()) + detail))
    while state[core.NEW] > 1:
        _describe(state, core.held)
    sends = sends + 1 & 0xFFFFFF
    if sends & 1:  # In time, every function is described again, for a host that came late.
        state[core.SEEN + (sends >> 1 & 31)] = 0


def _describe(state: "Any", held: "Any") -> None:
    """Adds the next record about the newest function that the host does not know."""
    index = state[core.NEW] - 2
    head = held[index + 1]
    size = 0
    if held[index]:  # It is 0 if the interrupt and a send from another thread have crossed.
        size = core.aim(state, held, index, held[index].__name__)
        if not head & 255:
            size = core.aim(state, held, index, held[0])
        at = profiler.reserve(_FUNCTION_RECORD, 4 + size)
        pack_into("<I", profiler.buffer, at, head)
        core.copy(state, profiler.buffer, at + 4, size)
    held[index + 1] = head + 1
    if head & 254 and size < core.CHUNK:
        state[core.NEW] = index
        held[index] = 0


def encode(end: int) -> None:
    """Stands in for `profiler.encode`. It makes no garbage, and so can run in the interrupt."""
    size = core.to_text(core.state, profiler.buffer, end, (end - 11) // 3 * 4 + 11)
    profiler.write(profiler.buffer, size)


def mark(name: "Any", began: "bool | None" = None, module: "Any" = None) -> "Any":
    """Called before an import, which gives `began`, and after it, which gives the module."""
    try:
        if began is None:
            module = False
            if is_running and name not in sys.modules and name not in skipped:
                return profiler.send(_SEND, (name, ""))
        elif began:
            if name not in sys.modules:  # a built-in module, or a relative import
                skipped.append(name)
            profiler.send(_SEND, (name, getattr(module, "__name__", name)))
    except (MemoryError, TypeError):
        pass
    return module
