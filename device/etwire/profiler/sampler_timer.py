"""The sampler's interrupt on a board: a virtual timer, which takes no hardware from the program."""

# mypy: disable-error-code="attr-defined"
from time import ticks_us

from . import sampler_viper as core

if False:
    from typing import Any

# sampler_setup provides these.
timer: "Any" = None
callback: "Any" = None  # It calls `tick`, if the stack has room.
stop: "Any" = None
actions: "Any" = None  # what to call after a sample: first if no send is due, and then if one is
console: "Any" = None  # polls the console, if that is where frames go

_polls = 0


def tick(_: "Any") -> None:
    """This has no branch, since at a branch the VM would raise a pending Ctrl-C, and so lose it."""
    actions[core.sample(core.state, ticks_us())]()


def set_period(microseconds: int) -> None:
    timer.init(period=microseconds, tick_hz=1000000, callback=callback, hard=True)


def has_room() -> bool:
    """Whether the console will now take a small frame without blocking."""
    global _polls
    before, _polls = _polls, 0
    for _ in console.ipoll(0) if console else ():
        _polls = before + 1 & 3
        return not _polls  # Each poll lets USB send a packet, so four in a row empty its queue.
    return False
