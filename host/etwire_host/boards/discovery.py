"""Finding boards by their USB ids, without opening any port."""

import os
import re
import sys
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from serial.tools import list_ports
from serial.tools.list_ports_common import ListPortInfo

from ..core.errors import EtwireError
from ..core.options import Options
from ..core.text import listing
from .drives import mounted_drives
from .profiles import MICROPYTHON, Profile, load_profile, profiles, usb_match
from .simulated import is_simulated

USB_BYTES_PER_SECOND = 1e6
# How the ids of chips between USB and a UART begin: FTDI, Prolific, Silicon Labs and WCH, and then
# the debug probes ST-Link, DAPLink and J-Link.
_BRIDGES = ("0403", "067b", "10c4", "1a86", "0483:37", "0d28:0204", "1366")
_USB_DEVICES = Path("/sys/bus/usb/devices")


class NoBoard(EtwireError):
    """Nothing that looks like a board is attached, so far."""


@dataclass(frozen=True)
class Board:
    """A serial port, or a bootloader, which may have none."""

    port: str | None
    usb_id: str | None = None
    description: str = ""
    serial_number: str | None = None
    profile: Profile | None = None
    role: str = "console"  # or "data", for a board's further ports, or "bootloader"


def find_boards(everything: bool = False) -> list[Board]:
    """Likely boards; with `everything`, the other serial ports too."""
    boards: list[Board] = []
    seen = set()
    for port in sorted(list_ports.comports(), key=_interface_order):
        usb_id = None if port.vid is None else f"{port.vid:04x}:{port.pid:04x}"
        identity = usb_id, port.serial_number, (port.location or "").partition(":")[0]
        is_further = "CDC2" in (port.interface or "") and sys.platform == "linux"
        is_further |= any(identity[1:]) and identity in seen
        seen.add(identity)
        profile, role = _by_usb(usb_id), "data" if is_further else "console"
        if loader := _bootloader(usb_id, profile):
            profile, role = loader, "bootloader"
        described = " ".join(filter(None, (port.manufacturer, port.product or port.description)))
        if not profile and (named := re.search("(micro|circuit)python", _words(port).lower())):
            profile = profiles()[named[0]]
        if profile or everything:
            boards.append(Board(port.device, usb_id, described, port.serial_number, profile, role))
    return boards + _portless_bootloaders({board.usb_id for board in boards})


def choose_port(options: Options, data: bool = False, or_bootloader: bool = False) -> str:
    """The port in `options`, or else that of the only board attached.

    With `data`, the board's second port is preferred. `or_bootloader` also accepts a port that
    looks like a bootloader's, for a caller that can find out whether it really is one.
    """
    if options.port:
        return options.port
    boards = find_boards()
    if options.board and (ids := load_profile(options.board).usb):
        boards = [board for board in boards if usb_match(ids, board.usb_id)] or boards
    consoles, seconds = (
        [board.port for board in boards if board.port and board.role == role]
        for role in ("console", "data")
    )
    if len(consoles) > 1:
        raise EtwireError(f"several boards are attached: pick one of {listing(consoles)} with -p")
    if consoles:
        return seconds[0] if data and seconds else consoles[0]
    for board in boards:
        if board.role == "bootloader":
            if or_bootloader and board.port:
                return board.port
            raise NoBoard(in_bootloader(board))
    raise NoBoard(
        offer_of_unknown_ports()
        or "no board is attached: check that the cable carries data and that the board has "
        "MicroPython or CircuitPython, or name its port with -p (see `etwire ports --all`)"
    )


def offer_of_unknown_ports() -> str | None:
    """Lists unknown ports for the user. They are not opened, as one may be a modem or a machine."""
    unknown = [each for each in find_boards(everything=True) if each.usb_id and not each.profile]
    if not unknown:
        return None
    described = [
        f"{each.port} ({each.usb_id} {each.description}".rstrip() + ")" for each in unknown
    ]
    return (
        f"no USB port is known to be a board: if {listing(described)} is yours, "
        f"pass -p {unknown[0].port}"
    )


def in_bootloader(board: Board) -> str:
    assert board.profile
    return (
        f"the board ({board.port or board.description}) is in its bootloader, by its USB id, and "
        f"runs no Python: reset it, or if it has no firmware, {board.profile.firmware_help}"
    )


def has_own_usb(board: Board) -> bool:
    """Whether the port is the microcontroller's own, and not a bridge to its UART."""
    return board.usb_id is not None and not board.usb_id.startswith(_BRIDGES)


def link_capacity(board: Board, baud: int) -> float:
    """The bytes a second that a board can send to its port without waiting."""
    if has_own_usb(board):
        copy = board.profile.console_copy_baud if board.profile else None
        return copy / 10 if copy else USB_BYTES_PER_SECOND
    return USB_BYTES_PER_SECOND if is_simulated(board.port or "") else baud / 10


def board_at(port: str) -> Board:
    """What is known of a port, which may be a link to one, or a URL."""
    names = {port.lower(), os.path.realpath(port).lower()}
    found = (each for each in find_boards(everything=True) if (each.port or "").lower() in names)
    return next(found, Board(port))


def profile_for(
    port: str | None, options: Options, firmware: str | None = None, machine: str = ""
) -> Profile:
    """The profile in `options`, or else the best match for the board's answer and its USB id."""
    if options.board:
        return load_profile(options.board)
    board = board_at(port) if port else Board(None)
    if not firmware:
        return board.profile or profiles()[MICROPYTHON]
    named = [
        each
        for each in profiles().values()
        if each.firmware == firmware and each.machine and re.search(each.machine, machine)
    ]
    if named:
        return max(named, key=lambda each: usb_match(each.usb, board.usb_id))
    by_usb = board.profile
    return (
        by_usb
        if by_usb and by_usb.firmware == firmware and not by_usb.machine
        else (profiles()[firmware])
    )


def _words(port: ListPortInfo) -> str:
    return f"{port.manufacturer} {port.product} {port.interface} {port.description}"


def _interface_order(port: ListPortInfo) -> tuple[str, ListPortInfo]:
    # Windows numbers a board's ports in any order, but its locations end in the interface.
    return (port.location or "").partition(":")[2], port


def _by_usb(usb_id: str | None) -> Profile | None:
    """The profile for a USB id. In a tie, one for particular machines beats a general one."""
    best = max(
        profiles().values(), key=lambda each: (usb_match(each.usb, usb_id), bool(each.machine))
    )
    return best if usb_match(best.usb, usb_id) else None


def _bootloader(usb_id: str | None, running: Profile | None) -> Profile | None:
    best = max(profiles().values(), key=lambda each: usb_match(each.bootloader_usb, usb_id))
    rival = usb_match(running.usb, usb_id) if running else 0
    return best if usb_match(best.bootloader_usb, usb_id) > rival else None


def _portless_bootloaders(listed: set[str | None]) -> list[Board]:
    """Linux lists every USB device. Elsewhere, only a bootloader with a drive shows."""
    found: dict[str, Board] = {}
    for device in _USB_DEVICES.glob("*/idVendor"):
        try:
            usb_id = ":".join(
                device.with_name(name).read_text().strip() for name in ("idVendor", "idProduct")
            )
        except OSError:  # just unplugged
            continue
        if usb_id not in listed and (profile := _bootloader(usb_id, _by_usb(usb_id))):
            found[profile.name] = Board(None, usb_id, f"USB {usb_id}", None, profile, "bootloader")
    for drive in mounted_drives():
        for profile in profiles().values():
            named = any(fnmatchcase(drive.label, each) for each in profile.bootloader_drives)
            if named and os.path.isfile(drive.path / "INFO_UF2.TXT"):
                usb_id_seen = found[profile.name].usb_id if profile.name in found else None
                where = f"drive {drive.path}"
                found[profile.name] = Board(None, usb_id_seen, where, None, profile, "bootloader")
    return list(found.values())
