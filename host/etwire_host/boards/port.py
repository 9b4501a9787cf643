"""Opening and closing a serial port without resetting the board behind it."""

import errno
import os
import socket
from contextlib import suppress

import serial

from ..core.errors import EtwireError, UsageError
from .profiles import Profile
from .simulated import SimulatedPort, is_simulated


class PortError(EtwireError):
    """`cause` is "missing", "busy", "permission" or "other"."""

    def __init__(self, message: str, cause: str = "other") -> None:
        super().__init__(message)
        self.cause = cause


def open_port(port: str, profile: Profile, baud: int | None = None) -> serial.Serial:
    """Opens a port. An ESP32 resets if RTS is raised while DTR is not, so that state is avoided."""
    if is_simulated(port):
        return SimulatedPort(port, baud or profile.baud)
    try:
        link = serial.serial_for_url(port, baud or profile.baud, exclusive=True, do_not_open=True)
        if os.name == "nt":  # other systems raise both lines at once, whatever is asked
            link.dtr = link.rts = False
        _open_keeping_input(link)
    except (ValueError, OverflowError) as error:
        raise UsageError(f"cannot open {port}: {error}; check the port and --baud") from None
    except OSError as error:
        raise _explained(port, error) from None
    _set_tcp_option(link, "TCP_NODELAY")  # the REPL's exchanges are small, and each awaits the last
    with suppress(OSError):  # a pseudo-terminal has no such lines
        if profile.dtr:
            link.dtr = True
        set_lines(link, profile.dtr, profile.rts)
    return link


def set_lines(link: serial.Serial, dtr: bool, rts: bool) -> None:
    """DTR goes last even if it does not change: Windows' usbser.sys sends RTS only with it."""
    link.rts = rts
    link.dtr = dtr


def limit_writes(link: serial.Serial, seconds: float) -> None:
    if not str(link.port).lower().startswith("rfc2217:"):  # Such a port refuses the setting.
        link.write_timeout = seconds


def _open_keeping_input(link: serial.Serial) -> None:
    """pyserial discards what has arrived, and a socket's first frames arrive at once."""
    vars(link)["reset_input_buffer"] = lambda: None
    try:
        link.open()
    finally:
        del vars(link)["reset_input_buffer"]


def acknowledge(link: serial.Serial) -> None:
    """A serial server may hold back its next bytes until TCP confirms the last, 40 ms later."""
    _set_tcp_option(link, "TCP_QUICKACK")


def _set_tcp_option(link: serial.Serial, name: str) -> None:
    if (connection := getattr(link, "_socket", None)) and hasattr(socket, name):
        with suppress(OSError):
            connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), 1)


def close_port(link: serial.Serial) -> None:
    with suppress(OSError):
        set_lines(link, dtr=False, rts=False)
    with suppress(OSError):
        link.close()


def _explained(port: str, error: OSError) -> PortError:
    # On Windows, pyserial keeps only the text of the error, and a busy port denies access.
    text = str(error)
    if error.errno in (errno.EBUSY, errno.EAGAIN) or "PermissionError" in text:
        remedy = "close the program that has it open, such as Thonny, mpremote or a terminal"
        return PortError(f"{port} is busy: {remedy}", "busy")
    if error.errno in (errno.EACCES, errno.EPERM):
        remedy = "join the group that owns it (often dialout or uucp), then log in again"
        return PortError(f"no permission to open {port}: {remedy}", "permission")
    gone = (errno.ENOENT, errno.ENODEV, errno.ENXIO, errno.EIO)
    if error.errno in gone or "FileNotFoundError" in text:
        remedy = "plug the board in, or see `etwire ports`"
        return PortError(f"there is no port {port}: {remedy}", "missing")
    if isinstance(error.__context__, ConnectionError):
        return PortError(f"nothing listens at {port}: start its server", "missing")
    if error.errno == errno.EISDIR or "Could not configure port" in text:
        return PortError(f"{port} is not a serial port: see `etwire ports`")
    return PortError(f"cannot open {port} ({text}): see `etwire ports`")
