"""Writing to a sink, within a bounded wait."""

import sys
import time

from . import const

if False:
    from typing import Any

# A FIFO that took bytes this recently is still draining, so the host has not stalled.
_GRACE_MS = const(3)


class Outlet:
    """A sink, and what to do when it stops taking bytes.

    A write waits for up to `wait_ms` in total for a sink that has stopped. Its frame is then
    dropped, and later frames are dropped without waiting until one goes through. `binary` sends
    tensors as raw bytes, which suits only a sink that carries nothing else.
    """

    sink: "Any"
    binary: bool
    is_console: bool
    is_stream: bool  # it takes an offset and a length, as firmware streams do, and needs no slice
    _poll: "Any"  # tells whether the console has room, where the firmware can
    wait_ms: int
    _rest: int  # the milliseconds that are left to wait
    _buffer: "Any"  # what is being offered, and how much of it
    _length: int

    def __init__(self, sink: "Any" = None, wait_ms: int = 250, binary: bool = False) -> None:
        set_up().outlet(self, sink, wait_ms, binary)

    def write(self, buffer: "Any", at: int, end: int) -> bool:
        """Send a part of a buffer. False if the sink did not take all of it."""
        while at < end:
            self._length = end - at
            self._buffer = buffer
            sent = self._try(at)
            if sent and sent > 0:
                at += sent
                self._rest = max(self._rest, _GRACE_MS)
            elif sent or not self._rest:
                self._rest = 0
                return False
            else:
                self._rest -= 1
                if hasattr(time, "sleep_ms"):
                    time.sleep_ms(1)
                else:
                    time.sleep(0.001)
        self._rest = self.wait_ms
        return True

    def _try(self, at: int) -> "int | None":
        """How many bytes the sink took; -1 if it raised."""
        try:
            return self._write(self._buffer, at)
        except Exception:
            return -1

    def _write(self, buffer: "Any", at: int) -> "int | None":
        if self._poll and not any(self._poll.ipoll(0)):
            return 0
        if self.is_stream:
            return self.sink.write(buffer, at, self._length)
        sent = self.sink.write(memoryview(buffer)[at : at + self._length])
        return self._length if sent is None or sent is True else sent + 0

    def sync(self) -> None:
        """Called after a flush or a close."""


def set_up(name: str = "_set_up") -> "Any":
    """A module of code that only constructors and setters run. Its heap is freed after them."""
    module = __import__("etwire." + name, None, None, ("",))
    if not hasattr(module, "is_kept"):
        sys.modules.pop(module.__name__, None)
        setattr(sys.modules["etwire"], name, None)
    return module
