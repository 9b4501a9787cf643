"""A flight recorder: a sink that keeps the newest frames in RAM until they are wanted."""

import io

from . import const
from ._log import run
from .error import Error
from .outlet import Outlet
from .spans import _announce, _flush

if False:
    from typing import Any

_FRESH_FRAME = const(16)
_SENT = const(2)
_FAILING = const(6)


class FlightRecorder(Outlet):
    """Sends its `size` bytes to `sink` on `dump()`, on the host's command, or when an exception
    ends the tracer's `with` block."""

    def __init__(self, size: int = 8192, sink: "Any" = None, wait_ms: int = 250) -> None:
        if not isinstance(size, int) or size < 1024:
            raise ValueError("a flight recorder needs 1024 bytes or more")
        self._out = sink if isinstance(sink, Outlet) else Outlet(sink, wait_ms)
        self._ring = io.BytesIO()
        self._ring.write(bytes(size))
        self._ring_outlet = Outlet(self._ring)
        # The recorder is never binary. Its ring is cut at a frame's marker, and binary data could
        # contain one.
        super().__init__(self._out.sink, wait_ms)
        self.sink = self._out.sink
        self.is_console = self._out.is_console
        self._size = size
        self._head = 0
        self._used = 0
        self._log: Any = None
        self._passing = False
        self._passing_one = True  # the first frame tells the host that a tracer is running
        self._wanted = self._ending = self._refused = False

    def attach(self, log: "Any") -> None:
        """Called by the tracer that will write here."""
        if self._log:
            raise ValueError("a flight recorder serves one tracer")
        if self._size < (log.full - _FRESH_FRAME) * 5:
            raise ValueError("a flight recorder must be at least the tracer's buffer_size")
        self._log = log
        log.services.append(self)

    def write(self, buffer: "Any", at: int, end: int) -> bool:
        """Keep a frame, or a part of one, in place of the oldest bytes."""
        if self._passing or self._passing_one:
            self._passing_one = self._passing_one and buffer[end - 1] != 10
            return self._out.write(buffer, at, end)
        while at < end:
            at += self._keep(buffer, at, end)
        return True

    def _keep(self, buffer: "Any", at: int, count: int) -> int:
        count = min(count - at, self._size - self._head)
        self._ring.seek(self._head)
        self._ring_outlet.write(buffer, at, at + count)
        self._head = (self._head + count) % self._size
        self._used = min(self._size, self._used + count)
        return count

    def expedite(self) -> None:
        """Let the next frame through, as the host is waiting for it."""
        self._passing_one = True

    def request_dump(self) -> bool:
        """Dump after the next send. Unlike `dump`, this may be called from within the tracer."""
        self._wanted = True
        return True

    def sync(self) -> None:
        """Pass a flush on to the sink."""
        self._out.sync()

    def dump(self) -> "bool | Error":
        """Send what is kept, with all names, and go on recording."""
        if not self._log:
            return Error.InvalidState
        self._refused = False
        if self._log.closed:  # the names and the end record are the last that was kept
            _pour(self._log, self)
            self.sync()
        else:
            self._wanted = True
            flushed = Error.InvalidState if self._log.busy else run(self._log, _flush)
            if not flushed:
                return flushed
        return not self._refused or Error.AccessFailed

    def serve(self, phase: int) -> None:
        """Dump between two frames, if that is wanted."""
        if phase == _FAILING:
            self._wanted = self._ending = True
        elif phase == _SENT and self._wanted:
            self._wanted = False
            _pour(self._log, self)
            if not self._ending:
                _announce(self._log)
                self._passing = False

    def _read_oldest(self, buffer: bytearray) -> int:
        self._ring.seek((self._head - self._used) % self._size)
        return min(self._used, self._ring.readinto(buffer))


def _pour(log: "Any", recorder: FlightRecorder) -> None:
    buffer = log.text
    in_frame = False  # the oldest frame has lost its start
    while recorder._used:
        count = recorder._read_oldest(buffer)
        at = 0
        while not in_frame and at < count:
            in_frame = buffer[at] == 126
            at += not in_frame
        if not recorder._out.write(buffer, at, count):
            recorder._refused = True
        recorder._used -= count
    recorder._passing = True
