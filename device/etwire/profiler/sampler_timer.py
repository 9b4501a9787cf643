"""The sampler's interrupt on a board: a virtual timer, which takes no hardware from the program."""

# mypy: disable-error-code="attr-defined"
from . import sampler_viper as core

if False:
    from typing import Any

# sampler_setup provides these.
timer: "Any" = None
tick: "Any" = None  # the timer's callback, which is the assembly in sampler_layout
stop: "Any" = None
console: "Any" = None  # polls the console, if that is where frames go


def set_period(microseconds: int) -> None:
    timer.init(period=microseconds, tick_hz=1000000, callback=tick, hard=True)


def has_room() -> bool:
    """Whether the console will now take a small frame without blocking."""
    state = core.state
    polls = state[core.POLLS] + 1 & 3
    state[core.POLLS] = 0
    for _ in console.ipoll(0) if console else ():
        state[core.POLLS] = polls
        return not polls  # Each poll lets USB send a packet, so four in a row empty its queue.
    return False
