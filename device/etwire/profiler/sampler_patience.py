"""On Linux, keeps the sampler's signal from changing how long the program waits.

A signal ends `time.sleep_us` early. In MicroPython 1.19 it also ends `sleep_ms`, and starts the
timeout of a `poll` all over again. So these are replaced by versions that wait for the right time.
"""

# mypy: disable-error-code="attr-defined, call-arg, assignment"
import select
import sys
import time

if False:
    from typing import Any

_sleep_us = time.sleep_us


class _Module:
    def __init__(self, module: "Any", **changes: "Any") -> None:
        for name in dir(module):
            if name != "__class__" and name != "__dict__":
                setattr(self, name, changes.get(name, getattr(module, name)))


def sleep_us(duration: int) -> None:
    end = time.ticks_add(time.ticks_us(), duration)
    while duration > 0:
        _sleep_us(duration)
        duration = time.ticks_diff(end, time.ticks_us())


def sleep_ms(duration: int) -> None:
    sleep_us(duration * 1000)


class _Poll:
    def __init__(self) -> None:
        self._poll = poll = select.poll()
        self.register, self.unregister, self.modify = poll.register, poll.unregister, poll.modify

    def poll(self, timeout: "Any" = -1, flags: int = 0) -> "Any":
        began = time.ticks_ms()
        while True:
            ready = self._poll.poll(_piece(timeout, began), flags)
            if ready or not _piece(timeout, began):
                return ready

    def ipoll(self, timeout: "Any" = -1, flags: int = 0) -> "Any":
        return iter(self.poll(timeout, flags))


def _piece(timeout: "Any", began: int) -> int:
    """How long to wait next: so briefly that it fits between two signals."""
    if timeout is None or timeout < 0:
        return -1
    return max(0, min(1, timeout - time.ticks_diff(time.ticks_ms(), began)))


def init() -> None:
    if sys.modules.get("time", time) is not time:
        return
    changes = {"sleep_us": sleep_us}
    if sys.implementation.version < (1, 21):
        changes["sleep_ms"] = sleep_ms
        sys.modules["select"] = sys.modules["uselect"] = _Module(select, poll=_Poll)
    sys.modules["time"] = sys.modules["utime"] = _Module(time, **changes)
