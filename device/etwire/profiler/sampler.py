"""`sample` mode, in which a hard timer reads the VM's stack. docs/sampling.md explains it.

The interrupt adds samples to a queue, and this module passes them on to the profiler's session. It
also marks imports. Only marking an import needs the heap.
"""

# mypy: disable-error-code="attr-defined"
import gc
import sys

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
_PERIOD = const(5000)
SAMPLES_A_SEND = const(_SEND_EVERY // _PERIOD)
# The budget for a sample and its share of the sends is so many microseconds, and 1% of the period.
_BUDGET = const(45)
_CREDIT = const(6000)  # the microseconds that they may take beyond that, before the rate drops
_MOST_DEBT = const(41000)
_AROUND_A_SEND = const(350)  # what scheduling it and setting the timer take
_WORD_COST = const(12)  # At this many microseconds a word, the budget also fits 115200 baud.

# sampler_setup provides these.
schedule: "Any" = None  # It is None on firmware without a scheduler.
only_part: "Any" = None  # the session's parts during a send from the interrupt
all_parts: "Any" = None  # A local would not do: another thread's collection can miss one.
skipped: "Any" = None  # the names whose import is not worth two collections

is_running = False
overdue = 0  # how many samples have been taken since a send was asked for


def start(memory: bool = False, sleeps: bool = False, used: "Any" = ()) -> None:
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
                and (state[core.NEW] or state[core.USED] > _SMALL or state[core.TICKS] > 40)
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
    """Sends, and sets a new period: a longer one if sampling has cost more than its budget."""
    global overdue
    state = core.state
    try:
        debt = state[core.DEBT]
        period = max(_PERIOD, debt - _CREDIT + _PERIOD)
        state[core.PATIENCE] = _SEND_EVERY // period
        debt += state[core.WORK] - (_BUDGET + period // 100) * state[core.TICKS]
        cost = _WORD_COST * (state[core.USED] + 8 * state[core.NEW] + 20)
        began = profiler.ticks()
        if profiler.send() and is_running:
            # A desktop's clock includes other programs, and --memory has a budget of its own.
            if not (facts.IS_LINUX or facts.MEMORY):
                cost = max(cost, profiler.ticks() - began + _AROUND_A_SEND & core.TICKS_MASK)
            state[core.DEBT] = max(0, min(debt + cost, _MOST_DEBT))
            # A new period starts from now. After a long C call, that would hide the code after it.
            if profiler.ticks() - state[core.LAST] & core.TICKS_MASK < 700:
                # The period varies, so that sampling cannot fall into step with the program.
                timer.set_period((period - 1000 + began % 2003) * state[core.STEP])
    finally:
        overdue = 0


def part(event: int, detail: "Any") -> None:
    """No sample is taken during a send, and its time is left out of the next one."""
    global is_running
    state = core.state
    if event == _SENT:
        core.sample(state, 0)  # so that a collection of our own does not show
        state[core.LAST] = profiler.ticks() - state[core.PAUSED] & core.TICKS_MASK
        state[core.PAUSED] = 0
        return
    state[core.PAUSED] = 1
    if detail != "begin":  # The time before the loader begins the script is not the script's.
        state[core.PAUSED] = profiler.ticks() - state[core.LAST] & core.TICKS_MASK | 1
    count = state[core.USED]
    is_urgent = detail is state  # The interrupt writes one small record at a time.
    if not (is_urgent and count < 2 * _SMALL and state[core.NEW]):
        count = min(count, _SMALL) if is_urgent else count
        # This comes first, as other records would overwrite the queue.
        core.drain(state, profiler.buffer, profiler.reserve(_SAMPLES_RECORD, 12 + 4 * count), count)
        if is_urgent:
            return
    if event == _CLOSE:
        timer.stop()
        is_running = False
    elif detail and type(detail) is tuple:
        gc.collect()
        profiler.put(_IMPORT_RECORD, b"%d %d %s %s" % ((len(sys.modules), gc.mem_alloc()) + detail))
    while state[core.NEW]:  # The host does not know these functions.
        state[core.DESCRIBED] = index = state[core.NEW] - 2
        function, file = core.held[index], core.held[index + 1]
        size = 0
        if function:  # It is 0 if the interrupt and a send from another thread have crossed.
            size = core.describe(state, function.__name__, file, 0)
            core.describe(state, function.__name__, file, profiler.reserve(_FUNCTION_RECORD, size))
        state[core.PIECES] += 1
        if size < 4 + core.CHUNK:
            state[core.NEW] = index
            state[core.PIECES] = core.held[index] = 0
        if is_urgent:
            return
    if state[core.FORGOTTEN] > 8 and state[core.LAST_ROW] < core.MOST_ROWS - 1:
        state[core.FORGOTTEN] = 0
        try:
            state += state[core.SEEN :]  # Whichever half a function now falls in, it is there.
            state[core.LAST_ROW] += state[core.LAST_ROW] + 1
        except MemoryError:
            pass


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
