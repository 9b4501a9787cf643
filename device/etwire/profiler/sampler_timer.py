"""The sampler's interrupt on a board: a virtual timer, which takes no hardware from the program."""

import select
import sys
import time

import micropython
from machine import Timer
from micropython import const

from . import sampler
from . import sampler_tick as core

if False:
    from typing import Any

    from micropython import ptr32

_WAITED = const(17)
_IS_CALM = const(18)
_STALLED = const(16)  # ticks after which the scheduler is taken not to be running
_ROUND_US = const(400000)

callback: "Any" = core.tick
_ticker = Timer(-1)
_reviver = Timer(-1)
_console = select.poll()
_console.register(sys.stdout, select.POLLOUT)
_console.ipoll(0)  # the first call allocates
_writable = 0
_asked = 0
_round = 0
_seed = time.ticks_us() & 0xFFFF


def run(period: int = 0) -> None:
    """Start the timer again, by default at a new random period, so that it follows no rhythm."""
    global _seed
    _seed = _seed * 75 % 65537 or 1
    period = period or 4000 + (_seed >> 5)
    _ticker.init(period=period, tick_hz=1000000, callback=callback, hard=True)
    # The firmware stops a timer whose interrupt finds the stack nearly full. This restarts it.
    _reviver.init(mode=Timer.ONE_SHOT, period=2000, callback=_revive, hard=False)


def stop() -> None:
    _ticker.deinit()
    _reviver.deinit()


def _revive(_: "Any") -> None:
    if sampler.timer:
        run()


def drain() -> None:
    # A new period starts from now. After a long C call, that would hide the code that follows it.
    if time.ticks_us() - _asked & 0x3FFFFFFF < 400:
        run()
    while core.send():
        pass


def is_round() -> bool:
    """Whether it is time for the profiler's other parts to report."""
    global _round
    now = time.ticks_us()
    if now - _round & 0x3FFFFFFF < _ROUND_US:
        return False
    _round = now
    return True


@micropython.viper
def deliver():  # type: ignore[no-untyped-def]
    global _asked, _writable
    s = ptr32(core.state)
    s[_WAITED] += 1
    if s[_WAITED] == 1:
        _asked = time.ticks_us()
        try:
            micropython.schedule(sampler.flush, None)
        except RuntimeError:  # the queue is full
            s[_WAITED] = 0
    elif s[_WAITED] > _STALLED and s[_IS_CALM] and core.write:
        # The program is stuck in C code or in a callback, so write from the interrupt. That must
        # not block. Each poll lets USB send a packet, and six in a row have emptied its queue.
        count = 0
        for _ in _console.ipoll(0):
            count = int(_writable) + 1
        if count > 5:
            count = 0
            core.send()
        _writable = count
