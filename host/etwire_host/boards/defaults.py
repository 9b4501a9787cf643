"""Generates etwire/_board.py, which gives `Tracer()` a board's link and buffer size."""

from dataclasses import replace

from ..core.errors import UsageError
from .profiles import BUFFER_SIZES, CIRCUITPYTHON, DEFAULT_BUFFER_SIZE, LINKS, Profile, Uart

_MODULE = """\
# Written by `etwire flash`.
{set_up}

def configure(sink, buffer_size):
    return {sink}, {size} if buffer_size is None else buffer_size
"""

_UART = """\
_port = None


def _sink():
    global _port
    from .sinks import uart

    if not _port:  # its pins can be claimed only once
        import {imports}

        _port = {port}
    return uart(_port)
"""

_DATA = """\
def _sink():
    from .sinks import usb_data

    return usb_data()
"""


def adjusted(
    profile: Profile, link: str | None, buffer_size: int | None, **uart: int | str | None
) -> Profile:
    """The profile with a user's choices. A UART setting implies that link."""
    given = {key: value for key, value in uart.items() if value is not None}
    if link not in (None, *LINKS):
        raise UsageError(f"there is no link {link}: choose from {', '.join(LINKS)}")
    if given and link not in (None, "uart"):
        raise UsageError(f"UART settings do nothing for the link {link}: pass --link uart")
    if buffer_size is not None and buffer_size not in BUFFER_SIZES:
        raise UsageError(f"the buffer size is {buffer_size}: give 128 to 8192 bytes")
    chosen = replace(profile.uart, **given)  # type: ignore[arg-type]
    if chosen.baud <= 0:
        raise UsageError(f"the UART's baud rate is {chosen.baud}: give one such as 921600")
    link = link or ("uart" if given else profile.link)
    return replace(profile, link=link, buffer_size=buffer_size or profile.buffer_size, uart=chosen)


def board_module(profile: Profile, firmware: str) -> bytes | None:
    """The content of _board.py, or None if the profile has only Tracer's own defaults."""
    if profile.link == "console":
        if profile.buffer_size == DEFAULT_BUFFER_SIZE:
            return None
        return _MODULE.format(set_up="", sink="sink", size=profile.buffer_size).encode()
    if profile.link == "data":
        set_up = _DATA
    elif firmware == CIRCUITPYTHON:
        set_up = _UART.format(imports="board, busio", port=_busio_uart(profile.uart))
    else:
        set_up = _UART.format(imports="machine", port=_machine_uart(profile.uart))
    sink = "_sink() if sink is None else sink"
    return _MODULE.format(set_up=set_up, sink=sink, size=profile.buffer_size).encode()


def _machine_uart(uart: Uart) -> str:
    arguments = [str(uart.id), str(uart.baud)]
    for name, pin in (("tx", uart.tx), ("rx", uart.rx)):
        if pin is not None:
            arguments.append(f"{name}=machine.Pin({pin!r})")
    if uart.tx_buffer:
        arguments.append(f"txbuf={uart.tx_buffer}")
    return f"machine.UART({', '.join(arguments)})"


def _busio_uart(uart: Uart) -> str:
    pins = []
    for pin in (uart.tx, uart.rx):
        if pin is not None and not str(pin).isidentifier():
            raise UsageError(f"CircuitPython has no pin {pin}: give a name in `board`, such as GP0")
        pins.append(f"board.{pin}" if pin else "None")
    return f"busio.UART({', '.join(pins)}, baudrate={uart.baud}, timeout=0)"
