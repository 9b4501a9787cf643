"""With `--memory`, follows each sample with another one as soon as the timer allows.

What is allocated between two ordinary samples says little about any one line. What is allocated
between the two samples of a pair comes from the line that they found, or from one next to it.
On Linux, sampler_signal does this itself.
"""

# mypy: disable-error-code="attr-defined"
from . import facts, sampler
from . import sampler_viper as core

if facts.IS_LINUX:
    from . import sampler_signal as timer
else:
    from . import sampler_timer as timer  # type: ignore[no-redef]

if False:
    from typing import Any

_second: "Any" = None
_callback: "Any" = None


def take_pairs(guarded: "Any") -> None:
    global _second, _callback
    _second, _callback = type(timer.timer)(-1), guarded(core.state, _on_second, sampler.on_due)
    timer.tick = guarded(core.state, _on_first, sampler.on_due)
    core.state[core.SKIPS_CALLER] = 1


def hurry(milliseconds: int) -> None:
    """Have the next send come in about this time, or at the usual time if that is sooner."""
    if sampler.is_running and not sampler.overdue > 1:
        core.state[core.PATIENCE] = min(milliseconds // 5, sampler.SAMPLES_A_SEND)
        if milliseconds < 5:
            timer.set_period(500 + 1000 * milliseconds)


# These two have no branch, since at a branch the VM would raise a pending Ctrl-C, and so lose it.


def _on_first(state: "Any", now: int) -> "Any":
    is_due = core.sample(state, now)
    _second.init(mode=_second.ONE_SHOT, period=100, tick_hz=1000000, callback=_callback, hard=True)
    return is_due


def _on_second(state: "Any", now: int) -> int:
    state[core.SHORT] = core.IS_SHORT
    core.sample(state, now)
    state[core.SHORT] = 0
    return 0
