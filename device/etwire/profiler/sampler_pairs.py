"""With `--memory`, follows each sample with another one as soon as the timer allows.

What is allocated between two ordinary samples says little about any one line. What is allocated
between the two samples of a pair comes from the line that they found, or from one next to it.
"""

import sys

import micropython
from micropython import const

from . import sampler

if False:
    from typing import Any
    from typing import Any as object  # viper takes only its own type names

    from micropython import ptr32

# The words of `state`, which sampler_viper explains.
_TOP = const(0)
_FLOOR = const(5)
_PATIENCE = const(15)
_SHORT = const(16)
_IS_SHORT = const(8)

core = sampler.core
timer: "Any" = None
second: "Any" = None


def init(source: "Any") -> None:
    global timer, second
    timer = source
    if sys.platform == "linux":
        timer.callback = on_signal
    elif sys.platform == "rp2":  # Other ports' virtual timers count in milliseconds.
        second = timer.Timer(-1)
        timer.callback = on_first


def hurry(milliseconds: int) -> None:
    """Have the next send come in about this time, or at the usual time if that is sooner."""
    if sampler.timer and not sampler.waiting > 1:
        core.state[_PATIENCE] = min(milliseconds // 5, 30)
        if milliseconds < 5:
            sampler.timer.init(500 + 1000 * milliseconds)


@micropython.viper
def on_first(_: object):  # type: ignore[no-untyped-def]
    core.tick(None)
    second.init(mode=second.ONE_SHOT, period=100, tick_hz=1000000, callback=on_second, hard=True)


@micropython.viper
def on_second(_: object):  # type: ignore[no-untyped-def]
    s = ptr32(core.state)
    s[_SHORT] = _IS_SHORT
    core.tick(None)
    s[_SHORT] = 0


@micropython.viper
def on_signal(_: object):  # type: ignore[no-untyped-def]
    s = ptr32(core.state)
    top = ptr32(s[_TOP] | s[_TOP + 1] << 16 << 16)
    if top[0] - s[_FLOOR] & 0x20000000:
        return  # The C stack has no room for a call.
    core.tick(None)
    s[_SHORT] = s[_SHORT] ^ _IS_SHORT
    if s[_SHORT]:
        timer.arm(10, 0)
