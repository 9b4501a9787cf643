"""`sample` mode, in which a hard timer reads the VM's stack. docs/sampling.md explains it.

The interrupt adds samples to a ring, and this module passes them on to the profiler's session. It
also marks imports. Only marking an import needs the heap.
"""

# mypy: disable-error-code="attr-defined"
import gc
import sys
from struct import pack_into
from time import ticks_us

from micropython import const

from etwire import profiler

from . import facts, sampler_viper
from .sampler_viper import held, state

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
SEND_EVERY = const(48)  # samples, unless they fill the ring sooner

# sampler_setup provides these.
schedule: "Any" = None  # It is None on firmware without a scheduler.
only_part: "Any" = None  # the session's parts during a send from the interrupt
all_parts: "Any" = None
skipped: "Any" = None  # the names whose import is not worth two collections
flags = 0  # what the host must know about this run
seed = 1

is_running = False
overdue = 0  # how many samples have been taken since a send was asked for
_piece = 0  # the number of the next piece, while a batch of samples is sent in several
_age = 0  # how old the last sample was when this send began


def start(memory: bool = False, sleeps: bool = False) -> None:
    """Start sampling, or raise ValueError with the reason why that is not sound here.

    `memory` adds the allocator's counter to each sample. `sleeps` stops the timer during
    `machine.lightsleep` and `machine.deepsleep`, which it would otherwise cut short.
    """
    from .sampler_setup import set_up

    set_up(memory, sleeps)


def on_due() -> None:
    """The interrupt calls this, with the heap locked, when there is enough to send."""
    global overdue
    overdue += 1
    try:
        if overdue == 1 and schedule:
            schedule(flush, None)
        elif timer.console and _may_write():
            # The program is stuck in C code or in a callback. The other parts need the heap.
            try:
                profiler.parts = only_part
                profiler.send(_SEND, state)
            finally:
                profiler.parts = all_parts
    except RuntimeError:  # The scheduler's queue is full.
        overdue = 0
    # It cannot be passed on from here, so leave the next one a chance to reach the program.
    except KeyboardInterrupt:
        overdue = -200


def _may_write() -> bool:
    """Whether the interrupt should write a frame now. That must neither block nor deadlock."""
    state[sampler_viper.PATIENCE] = 0  # From now on, this is asked at every sample.
    if facts.IS_LINUX:  # There the console is a system call, which is safe and takes any length.
        if state[sampler_viper.PAUSED] or schedule and overdue < 4:
            return False
        _vary()
        state[sampler_viper.PATIENCE] = SEND_EVERY
        return True
    has_news = state[sampler_viper.NEW] > 2 or state[sampler_viper.TICKS] > SEND_EVERY
    is_safe = 0 < state[sampler_viper.SAFE_AFTER] < overdue
    return is_safe and (has_news or _unsent() > _SMALL) and timer.has_room()


def flush(_: "Any") -> None:
    global overdue
    try:
        if is_running:
            _vary()
            state[sampler_viper.PATIENCE] = SEND_EVERY
            profiler.send()
    finally:
        overdue = 0


def _vary() -> None:
    """Draws a new period, so that sampling cannot fall into step with the program."""
    global seed
    seed = seed * 75 % 65537
    # A new period starts from now, which after a long C call would hide the code that follows it.
    # If the last sample is very old, though, the timer has stopped.
    if not 500 < ticks_us() - state[sampler_viper.LAST] & sampler_viper.TICKS_MASK < 500000:
        # The period is made longer if a serial link could not keep up.
        words = _unsent() + 8 * state[sampler_viper.NEW]
        period = max(4000 + (seed >> 5), 650 * words // (state[sampler_viper.TICKS] + 1))
        timer.set_period(min(period, 40000) * state[sampler_viper.STEP])


def _unsent() -> int:
    return state[sampler_viper.AT] - state[sampler_viper.UNSENT] & sampler_viper.RING_MASK


def part(event: int, detail: "Any") -> None:
    """No sample is taken during a send, and its time is left out of the next one."""
    global is_running, _age
    if event == _SENT:
        sampler_viper.sample(state, 0, held)  # so that a collection of our own does not show
        state[sampler_viper.LAST] = ticks_us() - _age & sampler_viper.TICKS_MASK
        state[sampler_viper.PAUSED] = 0
        return
    state[sampler_viper.PAUSED] = 1
    _age = ticks_us() - state[sampler_viper.LAST] & sampler_viper.TICKS_MASK
    if not facts.IS_LINUX and detail is state:  # The interrupt writes one small record at a time.
        if _unsent() > 2 * _SMALL or not _describe():
            _put_samples(_SMALL)
        return
    if type(detail) is tuple:
        gc.collect()
        profiler.put(_IMPORT_RECORD, b"%d %d %s %s" % ((len(sys.modules), gc.mem_alloc()) + detail))
    if event == _CLOSE:
        timer.stop()
        is_running = False
    while _describe():
        pass
    _put_samples(sampler_viper.ROOM)
    state[sampler_viper.SEEN + (profiler.sends & 63)] = 0  # for a host that came late


def _describe() -> int:
    """Adds the next record about a new function. Gives 0 if there is none."""
    index = state[sampler_viper.NEW] - 2
    if index:
        head = held[index + 1]
        size = 0
        if held[index]:  # It is None if the interrupt and a send from another thread have crossed.
            sampler_viper.find_file(state, held, index)
            text = held[index].__name__ if head & 1 else held[0]
            size = sampler_viper.aim(state, held, index, text)
            count = min(size, sampler_viper.CHUNK)
            at = profiler.reserve(_FUNCTION_RECORD, 4 + count)
            pack_into("<I", profiler.buffer, at, head)
            sampler_viper.copy(state, profiler.buffer, at + 4, count)
        held[index + 1] = head + 1
        if head & 254 and size <= sampler_viper.CHUNK:
            state[sampler_viper.NEW] = index
            held[index] = None
    return index


def _put_samples(most: int) -> None:
    global _piece
    size = min(_unsent(), most)
    left = _unsent() - size
    at = profiler.reserve(_SAMPLES_RECORD, 12 + 4 * size)
    taken = min(state[sampler_viper.TICKS], 0xFFFF)
    pack_into("<BBHII", profiler.buffer, at, _piece, left, taken, state[sampler_viper.LOST], flags)
    sampler_viper.drain(state, profiler.buffer, at + 12, 4 * size)
    _piece = left and _piece % 255 + 1
    if not left:  # The next batch must not refer to this one, in case this is lost.
        state[sampler_viper.TICKS] = state[sampler_viper.MAY_SHARE] = 0


def encode(end: int) -> None:
    """Stands in for `profiler.encode`. It makes no garbage, and so can run in the interrupt."""
    size = sampler_viper.to_text(state, profiler.buffer, end, (end - 11) // 3 * 4 + 11)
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
