"""`sample` mode, in which a hard timer reads the VM's stack. docs/sampling.md explains it.

This module passes samples on to the profiler's session, and marks imports. `core` is the interrupt
handler, either sampler_thumb or sampler_viper. `timer` provides the interrupt: it is sampler_timer
on a board, and sampler_signal on Linux. sampler_setup calibrates and tests both, and is then
unloaded.

Every new identifier stays on the heap for the whole run. So this module reuses names that the
firmware already has, even where another name would be clearer.
"""

import gc
import sys
from struct import pack_into

from etwire import profiler

from . import const

if False:
    from typing import Any

# The words of `state`, which sampler_viper explains.
_STEP = const(14)
_PATIENCE = const(15)
_HEADER = const(18)
_NEW = const(21)
_AT = const(22)
_TICKS = const(23)
_LOST = const(24)
_SEEN = const(65)
_BEFORE = const(129)
_SAMPLES = const(153)

_CLOSE = const(4)
_SENT = const(5)
_SPENT = const(11)
_SAMPLES_RECORD = const(16)
_IMPORT_RECORD = const(17)
_FUNCTION_RECORD = const(18)
_CHUNK = const(64)
_SCRATCH = const(560)  # in the session's buffer, beyond its records
_SMALL = const(32)  # words of samples in a frame that fits a USB console's queue
# After this many samples without a send, the scheduler is taken not to be running.
_STALLED = const(3)

# sampler_setup provides these.
core: "Any" = None
timer: "Any" = None
flags = 0  # what the host must know about this run
skip: "Any" = None  # names whose import is not worth two collections

position = 0  # the number of the next piece, while a batch of samples is sent in several
waiting = 0  # samples since a send was asked for
seed = 1


def start(memory: bool = False, sleeps: bool = False) -> None:
    """Start sampling, or raise ValueError with the reason why that is not sound here.

    `memory` adds the allocator's counter to each sample. `sleeps` stops the timer during
    `machine.lightsleep` and `machine.deepsleep`, which it would otherwise cut short.
    """
    if not timer:
        from . import sampler_setup

        del sys.modules[sampler_setup.__name__], profiler.sampler_setup
        sampler_setup.start(memory, sleeps)


def send() -> None:
    """The interrupt calls this, with the heap locked, when there is enough to send."""
    global waiting
    waiting += 1
    try:
        if waiting == 1 and not timer.schedule(flush, None) or waiting > _STALLED:
            core.state[_PATIENCE] = 0  # From now on, this is called at every sample.
            if timer.poll():
                # The program is stuck in C code or in a callback. The other parts need the heap.
                parts, profiler.parts = profiler.parts, timer.parts
                try:
                    profiler.send(1, timer)
                finally:
                    profiler.parts = parts
    except RuntimeError:  # The scheduler's queue is full.
        waiting = 0
    # It cannot be passed on from here, so leave the next one a chance to reach the program.
    except KeyboardInterrupt:
        waiting = -200


def flush(_: "Any") -> None:
    global waiting
    try:
        if timer:
            update()
            core.state[_PATIENCE] = 30
            profiler.send()
    finally:
        waiting = 0


def update() -> None:
    global seed
    state = core.state
    state[_SEEN + (profiler.sends & 63)] = 0  # Describe these again, for a host that came late.
    seed = seed * 75 % 65537
    # A random period cannot fall into step with the program. It is made longer if the link could
    # not keep up.
    size = state[_AT] - _SAMPLES + 8 * state[_NEW]
    period = min(max(4000 + (seed >> 5), 650 * size // (state[_TICKS] + 1)), 40000)
    timer.init(period * state[_STEP])  # With the allocator's counter, samples come in pairs.


def part(event: int, detail: "Any") -> None:
    global timer
    if event == _SENT:
        core.tick(None)  # This only notes the counter, so that our own collections do not show.
        return
    if detail is timer and timer.limit:
        write(_SMALL)
        return
    if type(detail) is tuple:
        gc.collect()
        figures = core.session[_SPENT], len(sys.modules), gc.mem_alloc()  # type: ignore[attr-defined]
        profiler.put(_IMPORT_RECORD, ("%d %d %d %s %s" % (figures + detail)).encode())
    if event == _CLOSE:
        timer.deinit()
        timer = None
    while write(92):
        pass


def write(limit: int) -> bool:
    """Add the records of one new function, or else up to `limit` words of samples. No heap is used.

    False once all has been written.
    """
    global position
    state, held, buffer = core.state, core.held, profiler.buffer
    index = state[_NEW] - 2
    if index and (limit > _SMALL or state[_AT] < _SAMPLES + 2 * _SMALL):
        state[_NEW] = index
        if not held[index]:  # The interrupt and a send from another thread have crossed.
            return True
        core.find(state, held, index, 0)
        core.copy(state, buffer, _SCRATCH, 8)
        # The function's prelude is a signature, a size, and as many bytes as that size says.
        at = _SCRATCH
        while buffer[at] > 127:
            at += 1
        end = at - _SCRATCH + 4 + (buffer[at + 1] >> 1 & 63)
        if buffer[at + 1] > 127:
            end += (buffer[at + 2] >> 1 & 63) << 6
        for start in range(-2 * _CHUNK, 1 if limit == _SMALL else end, _CHUNK):
            text = held[index].__name__ if start == -_CHUNK else held[1]
            if len(text) > 120:
                text = text[-120:]
            size = len(text) + 8 if start < 0 else min(end - start, _CHUNK)  # 8 spare, for UTF-8
            at = profiler.reserve(_FUNCTION_RECORD, 4 + size)
            pack_into("<I140s", buffer, at, held[index + 1] << 8 | start // _CHUNK + 2, text)
            if start >= 0:
                core.find(state, held, index, start)
                core.copy(state, buffer, at + 4, size)
        held[index] = None
        return True

    size = min(state[_AT] - _SAMPLES, limit)
    at = profiler.reserve(_SAMPLES_RECORD, 12 + 4 * size)
    end = state[_AT] - _SAMPLES - size
    pack_into("<BBHII", buffer, at, position, end, min(state[_TICKS], 0xFFFF), state[_LOST], flags)
    core.find(state, held, 0, 4 * _SAMPLES)
    core.copy(state, buffer, at + 12, 4 * size)
    state[_AT] -= size
    # This stops the interrupt from adding time to a sample that has already been sent.
    state[_HEADER] = 0xFFFF
    if end:
        position = position % 255 + 1
        core.find(state, held, 0, 4 * (_SAMPLES + size))
        core.copy(state, state, 4 * _SAMPLES, 4 * end)
    else:
        position = state[_TICKS] = 0
        # The next samples must not refer to these frames, in case this send is lost.
        pack_into("96s", state, 4 * _BEFORE, b"")
    return end > 0


def mark(name: "Any", began: "bool | None" = None, module: "Any" = None) -> "Any":
    """Called before an import, which gives `began`, and after it, which gives the module."""
    try:
        if began is None:
            module = False
            if timer and name not in sys.modules and name not in skip:
                return profiler.send(1, (name, ""))
        elif began:
            if name not in sys.modules:  # a built-in module, or a relative import
                skip.append(name)
            profiler.send(1, (name, getattr(module, "__name__", name)))
    except (MemoryError, TypeError):
        pass
    return module
