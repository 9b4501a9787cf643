"""The board that `flash` works on: its firmware, its profile, and the way to its files."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from ..core.errors import EtwireError
from ..core.options import Options
from .circuitpy import boot_out, check_drive, find_drive
from .discovery import NoBoard, choose_port, profile_for
from .firmware import Firmware, from_boot_out
from .port import PortError
from .profiles import CIRCUITPYTHON, MICROPYTHON, Profile
from .repl import NoAnswer, Repl
from .storage import DriveStorage, ReplStorage, Storage

_OLDEST = {MICROPYTHON: (1, 19), CIRCUITPYTHON: (9,)}
_PROGRAMS = {"main.py", "code.py", "main.txt", "code.txt"}


@dataclass
class Target:
    place: str
    firmware: Firmware
    profile: Profile
    storage: Storage
    repl: Repl | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def package_folder(self) -> str:
        """In the library folder that the firmware searches first, as with mip."""
        path = self.firmware.path
        libraries = [each for each in path if each.endswith("/lib") and not each.startswith("/rom")]
        return f"{libraries[0]}/etwire" if libraries else "etwire"

    def check_version(self) -> None:
        if () < self.firmware.version < _OLDEST.get(self.firmware.name, ()):
            raise EtwireError(
                f"the board runs {self.firmware}: update it to MicroPython 1.19 or "
                "CircuitPython 9, or later"
            )


@contextmanager
def opened(options: Options, drive: Path | None, connect: Callable[[], Repl]) -> Iterator[Target]:
    """A board's own program is stopped meanwhile, and started again afterwards."""
    found = drive or _connect(options, connect)
    if isinstance(found, Path):
        yield _by_drive(found, options)
        return
    with found as repl:
        storage = ReplStorage(repl)
        try:
            yield _by_port(repl, storage)
        except NoAnswer:
            raise
        except EtwireError:
            _leave(repl)
            raise
        _leave(repl)


def _leave(repl: Repl) -> None:
    with suppress(NoAnswer):  # the work is done
        if _PROGRAMS & set(repl.eval("__import__('os').listdir()")):
            repl.restart_program()
        else:
            repl.enter()  # which forgets the modules that were imported


def _connect(options: Options, connect: Callable[[], Repl]) -> Repl | Path:
    """Falls back to a CircuitPython drive if no port was named and none can be opened."""
    try:
        return connect()
    except (NoBoard, PortError) as error:
        is_elsewhere = options.port or (
            isinstance(error, PortError)
            and profile_for(choose_port(options), options).firmware != CIRCUITPYTHON
        )
        if is_elsewhere or not (drive := find_drive()):
            raise
        return drive


def _by_drive(drive: Path, options: Options) -> Target:
    check_drive(drive)
    firmware = from_boot_out(boot_out(drive))
    profile = profile_for(None, options, firmware.name, firmware.machine)
    notes = [] if firmware.version else [f"{drive} has no boot_out.txt: is it a CIRCUITPY drive?"]
    return Target(str(drive), firmware, profile, DriveStorage(drive), notes=notes)


def _by_port(repl: Repl, storage: ReplStorage) -> Target:
    target = Target(repl.port, repl.firmware, repl.profile, storage, repl)
    # A board without USB storage lets Python write its files. Any other leaves that to the host.
    if repl.firmware.name == CIRCUITPYTHON and _is_read_only(repl):
        has_log = "boot_out.txt" in (storage.names("/") or ())
        log = storage.read("/boot_out.txt") if has_log else b""
        drive = find_drive(log.decode(errors="replace"))
        if not drive:
            raise EtwireError(
                f"the board runs {repl.firmware}, but its CIRCUITPY drive was not found: mount it, "
                "or give its place with --drive"
            )
        target.place, target.storage = str(drive), DriveStorage(drive)
    return target


def _is_read_only(repl: Repl) -> bool:
    return bool(repl.eval("__import__('storage').getmount('/').readonly"))
