"""Reads a port on a thread of its own, so that decoding or a slow terminal cannot delay it."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress

import serial

from ..boards.port import limit_writes
from .file_server import REQUEST_END

_MOST_WAITING = 8 << 20  # bytes; past this the port is left to hold the board back
_READ_SIZE = 1 << 16
_TAKE_SIZE = 1 << 18
_IDLE_SECONDS = 0.003
_HURRY_SECONDS = 0.05  # a board that has asked for a piece of a file soon asks for the next
_WRITE_SECONDS = 0.2


class Receiver:
    """Passes every byte to `keep` at once, and also holds it until `take` is called."""

    def __init__(self, port: serial.Serial, keep: Callable[[bytes], None] | None) -> None:
        with suppress(OSError):
            port.timeout = 0  # a read that waits throws away what it has if the port then vanishes
            limit_writes(port, _WRITE_SECONDS)
            if hasattr(port, "set_buffer_size"):  # Windows queues only 4 kB unless asked
                port.set_buffer_size(rx_size=1 << 20)
        self.port = port
        self._keep = keep
        self._waiting = bytearray()
        self._lock = threading.Lock()
        self._stopping = False
        self._is_asked = threading.Event()
        self._hurry_until = 0.0
        self._failure: Exception | None = None
        self._thread = threading.Thread(target=self._read_all, name="etwire-receiver", daemon=True)
        self._thread.start()

    @property
    def has_more(self) -> bool:
        return bool(self._waiting)

    @property
    def is_finished(self) -> bool:
        """The port is gone or closed, and everything has been taken."""
        return not (self._thread.is_alive() or self._waiting or self._failure)

    def wait(self, seconds: float) -> None:
        """Bytes are cheaper to decode in batches, so only a board's request ends this early."""
        self._is_asked.wait(seconds)
        self._is_asked.clear()

    def take(self) -> bytes:
        """Raises what `keep` raised, after the bytes that came before."""
        failure = self._failure
        with self._lock:
            data = bytes(self._waiting[:_TAKE_SIZE])
            del self._waiting[:_TAKE_SIZE]
        if failure and not data:
            self._failure = None
            raise failure
        return data

    def send(self, data: bytes) -> None:
        """Ignores errors: reading notices a port that has gone, and a lost command is repeated."""
        with suppress(OSError):
            if data:
                self.port.write(data)

    def stop(self) -> None:
        self._stopping = True
        self._thread.join()

    def _read_all(self) -> None:
        is_open = True
        while is_open and not self._stopping:
            data = bytearray()
            if len(self._waiting) < _MOST_WAITING:
                is_open = self._read_into(data)
            if not data:
                is_hurried = time.monotonic() < self._hurry_until
                time.sleep(_IDLE_SECONDS / 10 if is_hurried else _IDLE_SECONDS)
                continue
            try:
                if self._keep:
                    self._keep(bytes(data))
            except Exception as error:
                self._failure = error
                return
            with self._lock:
                self._waiting += data
            if REQUEST_END in data:
                self._is_asked.set()
                self._hurry_until = time.monotonic() + _HURRY_SECONDS

    def _read_into(self, data: bytearray) -> bool:
        try:
            while len(data) < _READ_SIZE and (part := self.port.read(_READ_SIZE)):
                data += part
        except OSError:
            return False
        return True
