"""Replaces `machine`, so that a reset loses no samples and the timer ends no sleep early."""

# mypy: disable-error-code="attr-defined"
import sys
import time

from etwire import profiler

from . import facts, sampler

if facts.IS_LINUX:
    from . import sampler_signal as _timer
else:
    from . import sampler_timer as _timer  # type: ignore[no-redef]

if False:
    from typing import Any

try:
    import machine
except ImportError:
    machine = None
if type(machine) is type(sys):  # On the simulated board it is no module.
    from machine import *  # noqa: F403


def __getattr__(name: str) -> "Any":
    return getattr(machine, name)


def replace() -> None:
    for name in ("reset", "soft_reset", "deepsleep", "bootloader"):
        if hasattr(machine, name):
            globals()[name] = _ending(name)
    if not hasattr(machine, "lightsleep"):
        del globals()["lightsleep"]
    if machine:
        sys.modules["machine"] = sys.modules[__name__]


def _stop() -> None:
    if sampler.is_running:
        _timer.stop()
        _timer.tick(None)  # for the work since the last sample
        profiler.send()


def lightsleep(*args: "Any") -> None:
    _stop()
    began = time.ticks_ms()
    try:
        # USB would end the low-power sleep while it delivers the last frame, so begin with an
        # ordinary sleep.
        time.sleep_ms(min(20, *args) if args else 20)
        if not args:
            machine.lightsleep()
        elif args[0] > 20:
            machine.lightsleep(args[0] - 20)
    finally:
        if sampler.is_running:
            # The host counts a sample in this function as waiting. One sample covers a second at
            # most.
            for _ in range(1 + time.ticks_diff(time.ticks_ms(), began) // 1000):
                _timer.tick(None)
            _timer.set_period(1000 + time.ticks_us() % 2003)  # It may soon sleep again.


def _ending(name: str) -> "Any":
    """A stand-in for a function that does not return. It ends the profile first."""
    call, label = getattr(machine, name), b"machine." + name.encode()

    def close(value: "Any" = None) -> None:
        _stop()
        if profiler.send(2, label):  # the event RETURNED
            profiler.close()
        time.sleep_ms(20)  # USB drops what the host has not yet collected.
        call() if value is None else call(value)

    return close
