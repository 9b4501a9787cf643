"""With `--memory`, follows each sample with another one as soon as the timer allows.

What is allocated between two ordinary samples says little about any one line. What is allocated
between the two samples of a pair comes from the line that they found, or from one next to it.
On Linux, sampler_signal does this itself.
"""

# mypy: disable-error-code="attr-defined"
from time import ticks_us

import micropython

from . import facts, sampler, sampler_viper
from .sampler_viper import held, state

if facts.IS_LINUX:
    from . import sampler_signal as timer
else:
    from . import sampler_timer as timer  # type: ignore[no-redef]

if False:
    from typing import Any

_second: "Any" = None


def take_pairs() -> None:
    global _second
    _second = type(timer.timer)(-1)
    timer.callback = _tick


def hurry(milliseconds: int) -> None:
    """Have the next send come in about this time, or at the usual time if that is sooner."""
    if sampler.is_running and not sampler.overdue > 1:
        state[sampler_viper.PATIENCE] = min(milliseconds // 5, sampler.SEND_EVERY)
        if milliseconds < 5:
            timer.set_period(500 + 1000 * milliseconds)


@micropython.viper
def _tick(source):  # type: ignore[no-untyped-def]
    state[sampler_viper.SHORT] = int(sampler_viper.IS_SHORT) if source is _second else 0
    if sampler_viper.sample(state, ticks_us(), held):
        sampler.on_due()
    if source is not _second:
        _second.init(mode=_second.ONE_SHOT, period=100, tick_hz=1000000, callback=_tick, hard=True)
