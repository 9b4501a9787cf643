"""Sinks, set up so that a host that stops reading cannot stop the program.

`wait_ms` is how long a frame may wait for a sink that takes nothing. With 0, it is dropped and
counted at once.
"""

from .outlet import Outlet

if False:
    from typing import Any


def console(wait_ms: int = 250) -> Outlet:
    """The REPL's port, shared with `print`."""
    try:
        from usb_cdc import console as port
    except ImportError:
        port = None
    if not port:
        return Outlet(None, wait_ms)
    # CircuitPython's sys.stdout blocks forever on a port that is open but not read.
    port.write_timeout = 0
    outlet = Outlet(port, wait_ms)
    outlet.is_console = True
    return outlet


def usb_data(wait_ms: int = 250, binary: bool = True) -> Outlet:
    """CircuitPython's second USB serial port."""
    try:
        from usb_cdc import data as port
    except ImportError:
        raise ValueError("this firmware has no usb_cdc")
    if not port:
        raise ValueError("usb_cdc.data is off: run `etwire flash --usb-data`, then hard-reset")
    port.timeout = port.write_timeout = 0
    return Outlet(port, wait_ms, binary)


def uart(port: "Any", wait_ms: int = 250, binary: bool = True) -> Outlet:
    """A `machine.UART` or a `busio.UART` that carries nothing else."""
    return Outlet(port, wait_ms, binary)


class _FileOutlet(Outlet):
    room: "int | None" = None

    def write(self, buffer: "Any", at: int, end: int) -> bool:
        """Append to the file, unless that would pass its limit."""
        if self.room is not None:
            self.room -= end - at
            if self.room < 0:
                self.room = 0
                return False
        return Outlet.write(self, buffer, at, end)

    def sync(self) -> None:
        """Commit the file to storage."""
        self.sink.flush()


def file(
    path: str,
    max_bytes: "int | None" = None,
    binary: bool = True,
    *,
    keep_bytes: "int | None" = None,
    commit_ms: "int | None" = 5000,
) -> Outlet:
    """A file on the board, appended to. A reset loses its last `commit_ms` at most.

    Once this tracer has added `max_bytes`, or the disk is full, frames are dropped. With
    `keep_bytes` the oldest data gives way instead. `flush()` and `close()` always commit.
    """
    from ._file_log import FileLog

    outlet = _FileOutlet(FileLog(path, keep_bytes, commit_ms), 0, binary)
    outlet.room = max_bytes
    return outlet
