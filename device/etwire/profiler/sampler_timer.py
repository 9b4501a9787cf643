"""The sampler's interrupt on a board: a virtual timer, which takes no hardware from the program."""

# mypy: disable-error-code="attr-defined"
import time

import micropython
from machine import Timer
from micropython import const

from . import sampler

if False:
    from typing import Any

_DOUBT = const(17)
_HEADER = const(18)
_NEW = const(21)
_AT = const(22)
_TICKS = const(23)
_SAMPLES = const(153)

# sampler_setup provides these.
callback: "Any" = None
parts: "Any" = None
stdout: "Any" = None  # polls the console, if that is where frames go
offset = 0  # how much the interrupt's own handlers add to `_DOUBT`: see sampler_viper

limit = True  # A write from the interrupt must fit the console's queue.
timer = Timer(-1)
alarm = Timer(-1)
count = 0
last = 0


def init(period: int) -> None:
    """Change the period, in microseconds."""
    # A new period starts from now. After a long C call, that would hide the code that follows it.
    if not last or time.ticks_diff(time.ticks_us(), last) < 500:
        timer.init(period=period, tick_hz=1000000, callback=callback, hard=True)
    # The firmware stops a timer whose interrupt finds the stack nearly full. This starts it again.
    alarm.init(mode=Timer.ONE_SHOT, period=3000, callback=reset, hard=False)


def reset(_: "Any") -> None:
    global last
    if sampler.timer:
        sampler.waiting = last = 0
        init(5003)


def deinit() -> None:
    alarm.deinit()
    timer.deinit()


def schedule(function: "Any", value: None) -> bool:
    global last, count
    last, count = time.ticks_us() | 1, 0
    micropython.schedule(function, value)
    return True


def poll() -> bool:
    """Whether the interrupt should write a frame now. That must neither block nor deadlock."""
    global count
    state = sampler.core.state
    doubt = state[_DOUBT] - offset
    # It is not safe to write if the interrupted code is in the console's driver. In a callback, it
    # can be there only during a call, and not during one that waits. Elsewhere, the driver would
    # run the scheduler if it took any time.
    header = state[_HEADER]
    if header & 2:
        is_safe = doubt < 1 or doubt == 1 and header & 16
    else:
        stands_still = header >> 11 == header >> 6 & 31  # It shares all of its frames.
        is_safe = doubt < 2 and stands_still and sampler.waiting > 16
    if is_safe and stdout:
        # Each poll lets USB send a packet, so four in a row have emptied its queue.
        before, count = count, 0
        for _ in stdout.ipoll(0):
            count = before + 1
        if count > 3 and (state[_TICKS] > 30 or state[_AT] > _SAMPLES + 32 or state[_NEW] > 2):
            count = 0
            return True
    return False
