"""Stands in for `machine`, so that the sampler's timer does not end a low-power sleep early."""

# mypy: disable-error-code="attr-defined"
import sys
import time

import machine
from machine import *  # noqa: F403

from etwire import profiler

from . import sampler

if False:
    from typing import Any


def init() -> None:
    sys.modules["machine"] = sys.modules[__name__]


def stop() -> None:
    if sampler.timer:
        sampler.timer.deinit()
        sampler.core.tick(None)  # for the work since the last sample
        profiler.send()


def lightsleep(*args: "Any") -> None:
    stop()
    began = time.ticks_ms()
    try:
        machine.lightsleep(*args)
    finally:
        if sampler.timer:
            # The host counts a sample in this function as waiting. One holds a second at most.
            for _ in range(1 + time.ticks_diff(time.ticks_ms(), began) // 1000):
                sampler.core.tick(None)
            sampler.timer.last = 0
            sampler.timer.init(1000 + (sampler.seed >> 5))  # The program may soon sleep again.


def deepsleep(*args: "Any") -> None:
    stop()
    machine.deepsleep(*args)
