"""The sampler's interrupt on a board: a virtual timer, which takes no hardware from the program."""

# mypy: disable-error-code="attr-defined"
from time import ticks_us

from . import sampler_viper as core

if False:
    from typing import Any

# sampler_setup provides these.
timer: "Any" = None
alarm: "Any" = None
callback: "Any" = None  # `tick`, unless samples come in pairs
actions: "Any" = None  # what to call after a sample: first if no send is due, and then if one is
on_alarm: "Any" = None
console: "Any" = None  # polls the console, if that is where frames go

_polls = 0


def tick(_: "Any") -> None:
    """This has no branch, since at a branch the VM would raise a pending Ctrl-C, and so lose it."""
    actions[core.sample(core.state, ticks_us())]()


def set_period(microseconds: int) -> None:
    """A period of 0 leaves it as it is."""
    if microseconds:
        timer.init(period=microseconds, tick_hz=1000000, callback=callback, hard=True)
    # The firmware stops a timer whose interrupt finds the stack nearly full. This starts it again.
    alarm.init(mode=alarm.ONE_SHOT, period=1000, callback=on_alarm, hard=False)


def stop() -> None:
    alarm.deinit()
    timer.deinit()


def has_room() -> bool:
    """Whether the console will now take a small frame without blocking."""
    global _polls
    before, _polls = _polls, 0
    for _ in console.ipoll(0) if console else ():
        _polls = before + 1 & 3
        return not _polls  # Each poll lets USB send a packet, so four in a row empty its queue.
    return False
