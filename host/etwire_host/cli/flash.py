"""`etwire flash`: install the device package on a board."""

import argparse

from ..boards.flashing import Flashed, flash
from ..boards.profiles import LINKS
from ..core.errors import UsageError
from ..core.text import byte_size, counted, printable
from .board_options import add_board_arguments, options_from
from .console import note
from .progress import showing_progress

_SWITCHES = {
    "disabled": "install a tiny build with the same names that does nothing",
    "portable": "leave out the viper fast path",
    "source": "install .py files, even where .mpy files would load",
    "usb_data": "on CircuitPython, enable usb_cdc.data with a boot.py, unless there is one",
    "uninstall": "remove what flash installed",
    "dry_run": "list what would change, and change nothing",
}
_DEFAULTS = ("link", "buffer_size", "uart", "tx", "rx", "uart_baud")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_board_arguments(parser)
    parser.add_argument("--drive", metavar="DIR", help="a CIRCUITPY drive, instead of a port")
    for name, meaning in _SWITCHES.items():
        parser.add_argument(f"--{name.replace('_', '-')}", action="store_true", help=meaning)
    group = parser.add_argument_group("what Tracer() uses on this board (default: the profile's)")
    group.add_argument("--link", choices=LINKS, help="where the trace is sent")
    group.add_argument("--buffer-size", type=int, metavar="BYTES", help="128 to 8192")
    group.add_argument("--uart", type=int, metavar="N", help="the UART's number, on MicroPython")
    group.add_argument("--tx", type=_pin, metavar="PIN", help="the UART's output pin")
    group.add_argument("--rx", type=_pin, metavar="PIN", help="the UART's input pin")
    group.add_argument("--uart-baud", type=int, metavar="N", help="the UART's baud rate")


def run(arguments: argparse.Namespace) -> int:
    if arguments.port is not None and arguments.drive is not None:
        raise UsageError("--port and --drive each name a board: give one of them")
    choices = {name: getattr(arguments, name) for name in ("drive", *_SWITCHES, *_DEFAULTS)}
    with showing_progress("installing etwire") as progress:
        done = flash(options_from(arguments), progress=progress, **choices)
    lines = [f"{done.place}: {done.firmware} (profile {done.profile.name})"]
    lines += _plan(done) if arguments.dry_run else _outcome(done, arguments)
    print("\n".join(map(printable, lines)))
    for line in done.notes:
        note(line)
    return 0


def _pin(text: str) -> int | str:
    return int(text) if text.isdecimal() else text


def _plan(done: Flashed) -> list[str]:
    lines = [f"would write {path} ({byte_size(size)})" for path, size in done.written.items()]
    return [*lines, *(f"would remove {path}" for path in done.removed)] or ["nothing would change"]


def _outcome(done: Flashed, arguments: argparse.Namespace) -> list[str]:
    if arguments.uninstall:
        removed = counted(len(done.removed), "file")
        return [f"removed etwire: {removed}" if done.removed else "etwire was not installed"]
    sizes = {**done.written, **done.unchanged}
    build = "disabled" if arguments.disabled else "viper" if done.has_fast_path else "portable"
    form = ".mpy" if any(path.endswith(".mpy") for path in sizes) else "source"
    lines = [
        f"installed etwire in {done.folder} ({build}, {form}, {byte_size(sum(sizes.values()))})",
        f"{counted(len(done.written), 'file')} written and checked, {len(done.unchanged)} "
        f"unchanged, {len(done.removed)} removed",
        "it imports on the board" if done.was_imported else "importing it was not tried: no port",
    ]
    if not arguments.disabled:
        lines.append(_next_step(done))
    return lines


def _next_step(done: Flashed) -> str:
    if done.profile.link == "uart":
        uart = done.profile.uart
        pin = f"UART {uart.id}" if uart.tx is None else f"pin {uart.tx}"
        return f"traces leave by {pin}: etwire capture -p ADAPTER --baud {uart.baud} -o app.etw"
    if done.profile.link == "data":
        return "traces leave by the second USB port: etwire capture -p THAT_PORT -o app.etw"
    return "next: etwire run app.py -o app.etw"
