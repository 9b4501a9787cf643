"""What etwire knows of a board: one boards/NAME/profile.toml, and the files beside it."""

import re
import tomllib
from dataclasses import dataclass, field, fields
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from ..core.errors import FormatError, UsageError
from ..core.resources import BOARDS

T = TypeVar("T")

MICROPYTHON, CIRCUITPYTHON = "micropython", "circuitpython"
LINKS = ("console", "uart", "data")
BUFFER_SIZES = range(128, 8193)  # what Tracer takes
DEFAULT_BUFFER_SIZE = 1024
_USB_ID = re.compile(r"[0-9a-f]{4}:[0-9a-f?]{4}")


@dataclass(frozen=True)
class Uart:
    """The UART of the link "uart". A pin is a GPIO number, or a name in `board` or `Pin.board`."""

    id: int = 1
    tx: int | str | None = None
    rx: int | str | None = None
    baud: int = 921600
    tx_buffer: int | None = None


@dataclass(frozen=True)
class Profile:
    """The keys of a profile.toml, which docs/boards.md explains."""

    name: str
    folder: Path
    description: str = ""
    firmware: str = MICROPYTHON
    machine: str = ""
    usb: list[str] = field(default_factory=list)
    bootloader_usb: list[str] = field(default_factory=list)
    bootloader_drives: list[str] = field(default_factory=list)
    firmware_help: str = "install MicroPython or CircuitPython on it"
    link: str = "console"
    baud: int = 115200
    console_copy_baud: int | None = None
    buffer_size: int = DEFAULT_BUFFER_SIZE
    dtr: bool = True
    rts: bool = True
    rts_resets: bool = False
    uart: Uart = Uart()

    @property
    def usb_data_boot_file(self) -> Path:
        """This board's own boot.py, or else that of the generic CircuitPython profile."""
        own = self.folder / "boot.py"
        return own if own.is_file() else BOARDS / CIRCUITPYTHON / "boot.py"


def usb_match(patterns: list[str], usb_id: str | None) -> int:
    """How well a USB id matches: 0 for not at all, and more for each digit that a pattern fixes."""
    if usb_id in patterns:
        return len(usb_id)
    matching = (each for each in patterns if usb_id and "?" in each and fnmatchcase(usb_id, each))
    return max((len(each) - each.count("?") for each in matching), default=0)


@cache
def profiles() -> dict[str, Profile]:
    paths = sorted(BOARDS.glob("*/profile.toml"))
    return {path.parent.name: _read(path) for path in paths}


def load_profile(name: str) -> Profile:
    """A profile that ships with etwire, or the user's own file or folder."""
    if name in profiles():
        return profiles()[name]
    for path in (Path(name), Path(name, "profile.toml")):
        if path.is_file():
            return _read(path)
    raise UsageError(
        f"there is no board profile {name}: give a .toml file, or one of {', '.join(profiles())}"
    )


def _read(path: Path) -> Profile:
    try:
        table = tomllib.loads(path.read_text("utf-8-sig"))
        if isinstance(table.get("uart"), dict):
            table["uart"] = _filled(Uart, table["uart"])
        name = path.resolve().parent.name if path.name == "profile.toml" else path.stem
        profile = _filled(Profile, table, name=name, folder=path.parent)
        if (ids := path.with_name("usb_ids.txt")).is_file() and path.name == "profile.toml":
            listed = re.sub("#.*", "", ids.read_text("utf-8-sig")).split()
            # An id that a pattern already covers is not added. It would then match exactly, and a
            # more particular profile could not win.
            profile.usb.extend([each for each in listed if not usb_match(profile.usb, each)])
        _check(profile)
    except ValueError as error:
        raise FormatError(f"{path} is not a board profile: {error}") from None
    return profile


def _filled(kind: type[T], table: dict[str, Any], **fixed: object) -> T:
    types: dict[str, Any] = {each.name: each.type for each in fields(kind)}  # type: ignore[arg-type]
    keys = [key for key in types if key not in fixed]
    for key, value in table.items():
        if key not in keys:
            raise ValueError(f"it has the key {key}, which is not among {', '.join(keys)}")
        if types[key] == list[str]:
            fits = isinstance(value, list) and all(isinstance(item, str) for item in value)
        else:
            fits = isinstance(value, types[key]) and isinstance(value, bool) == (types[key] is bool)
        if not fits:
            raise ValueError(f"{key} cannot be {value!r}")
    return kind(**table, **fixed)


def _check(profile: Profile) -> None:
    ids = (*profile.usb, *profile.bootloader_usb)
    known = MICROPYTHON, CIRCUITPYTHON
    for holds, rule in (
        (profile.firmware in known, f"firmware must be {' or '.join(known)}"),
        (profile.link in LINKS, f"link must be one of {', '.join(LINKS)}"),
        (profile.baud > 0 and profile.uart.baud > 0, "baud must be above 0"),
        ((profile.console_copy_baud or 0) >= 0, "console_copy_baud cannot be below 0"),
        (profile.buffer_size in BUFFER_SIZES, "buffer_size must be from 128 to 8192"),
        (all(map(_USB_ID.fullmatch, ids)), "a USB id must look like 2e8a:0005 or 239a:????"),
    ):
        if not holds:
            raise ValueError(rule)
    try:
        re.compile(profile.machine)
    except re.error as error:
        raise ValueError(f"machine is not a regular expression: {error}") from None
