"""CircuitPython's drive, and the boot.py that enables its second serial port."""

import os
import re
from contextlib import suppress
from pathlib import Path

from ..core.errors import EtwireError
from ..core.text import listing
from .changes import Changes
from .drives import mounted_drives
from .profiles import Profile
from .storage import Storage

_BOOT_FILES = ("boot.py", "boot.txt")  # CircuitPython runs the first that exists
_HARD_RESET = "usb_cdc.data appears after a hard reset: press the reset button, or replug the board"


def boot_out(drive: Path) -> str:
    with suppress(OSError):
        return (drive / "boot_out.txt").read_text("utf-8", "replace")
    return ""


def find_drive(boards_boot_out: str = "") -> Path | None:
    """Finds the only CircuitPython drive or, given a board's boot_out.txt, that board's drive."""
    drives = [
        drive.path
        for drive in mounted_drives()
        if drive.label.startswith("CIRCUITPY") or "CircuitPython" in boot_out(drive.path)
    ]
    if uid := re.search(r"UID:\w+", boards_boot_out):
        drives = [drive for drive in drives if uid[0] in boot_out(drive).split()]
    if len(drives) > 1:
        names = listing([str(drive) for drive in drives])
        raise EtwireError(
            f"several CircuitPython drives are mounted: pick one of {names} with --drive"
        )
    return drives[0] if drives else None


def check_drive(drive: Path) -> None:
    if not drive.is_dir():
        raise EtwireError(f"{drive} is not a folder: give --drive the place of CIRCUITPY")
    if "INFO_UF2.TXT" in map(str.upper, os.listdir(drive)):
        raise EtwireError(
            f"{drive} is a bootloader's drive, so the board runs no Python: reset it, or copy a "
            "MicroPython or CircuitPython .uf2 file there"
        )


def enable_usb_data(storage: Storage, profile: Profile, changes: Changes) -> str:
    """Adds boot.py to the changes unless the board has one. Returns what the user must do."""
    name = _boot_file(storage)
    if not name:
        changes.write["/boot.py"] = profile.usb_data_boot_file.read_bytes()
        return _HARD_RESET
    enabling = rb"^[^#\n]*usb_cdc\.enable\([^)]*data\s*=\s*True"
    if re.search(enabling, storage.read(f"/{name}"), re.MULTILINE):
        return f"{name} already enables it; {_HARD_RESET}"
    return (
        f"{name} is yours, and was left alone: add `import usb_cdc; "
        f"usb_cdc.enable(console=True, data=True)` to it; {_HARD_RESET}"
    )


def remove_own_boot_file(storage: Storage, profile: Profile, changes: Changes) -> None:
    own = profile.usb_data_boot_file.read_bytes()
    is_marked = b"etwire flash" in own  # one beside a user's profile may be the user's own
    if is_marked and _boot_file(storage) == "boot.py" and storage.holds("/boot.py", own):
        changes.remove.append("/boot.py")


def _boot_file(storage: Storage) -> str | None:
    present = {name.lower(): name for name in storage.names("/") or ()}  # FAT ignores case
    return next((present[name] for name in _BOOT_FILES if name in present), None)
