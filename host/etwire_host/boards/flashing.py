"""Installing the device package on a board, and taking it off again."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from posixpath import dirname

from ..core.errors import EtwireError, UsageError
from ..core.files import StrPath
from ..core.options import Options
from .changes import Changes, apply, package_changes, remove_empty_folders
from .circuitpy import enable_usb_data, remove_own_boot_file
from .defaults import adjusted, board_module
from .firmware import Firmware
from .package import build_package
from .profiles import CIRCUITPYTHON, Profile
from .repl import BoardError, NoAnswer, Repl
from .resuming import Resumer
from .simulated import is_simulated, kept_folder
from .storage import DriveStorage, NoRoom, ReplStorage
from .target import Target, opened

_IMPORT_S = 60  # a slow board compiles source for many seconds


@dataclass(frozen=True)
class Flashed:
    """What `flash` did, or in a dry run would do. Paths are the board's."""

    place: str  # the port or the drive
    firmware: Firmware
    profile: Profile
    folder: str
    written: dict[str, int]  # sizes in bytes
    unchanged: dict[str, int]
    removed: list[str]
    has_fast_path: bool
    was_imported: bool
    notes: list[str]


def flash(
    options: Options | None = None,
    *,
    drive: StrPath | None = None,
    disabled: bool = False,
    portable: bool = False,
    source: bool = False,
    link: str | None = None,
    buffer_size: int | None = None,
    uart: int | None = None,
    tx: int | str | None = None,
    rx: int | str | None = None,
    uart_baud: int | None = None,
    usb_data: bool = False,
    uninstall: bool = False,
    dry_run: bool = False,
    progress: Callable[[int, int], None] | None = None,
) -> Flashed:
    """Install the package on the board in `options`, or on a drive, as `etwire flash` does."""

    def with_choices(profile: Profile) -> Profile:
        return adjusted(profile, link, buffer_size, id=uart, tx=tx, rx=rx, baud=uart_baud)

    with_choices(Profile("", Path()))  # a bad choice should not stop the board's program
    if uninstall and (disabled or usb_data):
        raise UsageError("--uninstall installs nothing: leave out --disabled and --usb-data")
    chosen = options or Options()
    resumer = Resumer(chosen)

    def on_progress(done: int, total: int) -> None:
        resumer.made_progress()
        if progress:
            progress(done, total)

    def attempt() -> Flashed:
        with opened(chosen, None if drive is None else Path(drive), resumer.connect) as target:
            target.profile = with_choices(target.profile)
            files: dict[str, bytes] = {}
            is_fast = False
            if not uninstall:
                target.check_version()
                files, is_fast = build_package(
                    target.firmware, disabled=disabled, portable=portable, as_source=source
                )
                if not disabled and (module := board_module(target.profile, target.firmware.name)):
                    files["_board.py"] = module
            folder = target.package_folder
            changes = package_changes(target.storage, folder, files)
            if uninstall:
                remove_own_boot_file(target.storage, target.profile, changes)
            elif usb_data or (target.profile.link == "data" and not disabled):
                _check_usb_data(target)
                target.notes.append(enable_usb_data(target.storage, target.profile, changes))
            if is_simulated(target.place) and not kept_folder(target.place):
                target.notes.append(
                    "this simulated board forgets its files, and `run` needs none on it: "
                    "-p sim:FOLDER keeps them in a folder"
                )
            target.notes += _warnings_of_link(target.profile) * (not (uninstall or disabled))
            was_imported = False
            if not dry_run:
                _apply_what_fits(target, changes, on_progress)
                if changes.remove:
                    remove_empty_folders(target.storage, folder)
                if uninstall:
                    _remove_folder(target)
                elif target.repl:
                    _prove(target, target.repl, changes, "_board.py" in files)
                    was_imported = True
            return Flashed(
                *(target.place, target.firmware, target.profile, folder),
                *(_sizes(changes.write), _sizes(changes.keep), changes.remove),
                *(is_fast, was_imported, [*resumer.notes, *target.notes]),
            )

    return resumer.run(attempt)


def _apply_what_fits(
    target: Target, changes: Changes, progress: Callable[[int, int], None]
) -> None:
    """The profiler is half of the package, and a Pyboard has room only for the other half."""
    profiler = f"{target.package_folder}/profiler"
    is_new = target.storage.names(profiler) is None
    try:
        apply(target.storage, changes, progress)
    except NoRoom:
        rest = {path: data for path, data in changes.write.items() if dirname(path) != profiler}
        if not is_new or rest == changes.write:
            raise
        changes.write = rest
        apply(target.storage, changes, progress)
        target.notes.append(
            "the board has no room for the profiler, so it is left out: `profile` and `run` send "
            "it from here, but a copy that `instrument` wrote will not start"
        )


def _warnings_of_link(profile: Profile) -> list[str]:
    if profile.link != "console" or not profile.console_copy_baud:
        return []
    return [
        f"stock firmware also sends this console to a UART at {profile.console_copy_baud} baud, "
        "and the program waits for it: for a busy trace, use --link uart"
    ]


def _sizes(files: dict[str, bytes]) -> dict[str, int]:
    return {path: len(content) for path, content in files.items()}


def _check_usb_data(target: Target) -> None:
    try:
        if target.firmware.name == CIRCUITPYTHON:
            if target.repl:
                target.repl.exec("import usb_cdc")
            return
    except BoardError:
        pass
    raise EtwireError(f"{target.firmware} has no usb_cdc.data: use the console, or --link uart")


def _remove_folder(target: Target) -> None:
    left = target.storage.names(target.package_folder)
    if left:
        target.notes.append(f"{target.package_folder} stays: it holds files that are not etwire's")
    elif left is not None:
        target.storage.remove_folder(target.package_folder)
        target.storage.sync()


def _prove(target: Target, repl: Repl, changes: Changes, has_defaults: bool) -> None:
    """Import the package in a fresh interpreter, and see that it is the one just installed."""
    if isinstance(target.storage, DriveStorage):
        _await_files(repl, changes)
    repl.enter()
    try:
        repl.exec("import etwire\netwire.Tracer", _IMPORT_S)  # the import alone loads nothing
    except BoardError as error:
        is_large = error.last_line.startswith("MemoryError")
        remedy = (
            "free some memory in boot.py, or freeze it" if is_large else "try --portable --source"
        )
        _check_unshadowed(target, repl)
        raise EtwireError(f"etwire does not import ({error.last_line}): {remedy}") from None
    _check_unshadowed(target, repl)
    if has_defaults and target.profile.link == "uart":
        try:
            repl.exec("from etwire._board import configure\nconfigure(None,None)", _IMPORT_S)
        except BoardError as error:
            raise EtwireError(
                f"etwire is installed, but its UART does not open ({error.last_line}): flash again "
                "with the right --uart, --tx and --rx"
            ) from None


def _check_unshadowed(target: Target, repl: Repl) -> None:
    storage = ReplStorage(repl)
    loaded = repl.eval("getattr(globals().get('etwire'),'__file__',None)")
    if loaded and loaded.startswith(f"{target.package_folder}/"):
        return
    for folder in target.firmware.path:
        if f"{folder}/etwire".lstrip("/") == target.package_folder.lstrip("/"):
            break
        for name in {"etwire", "etwire.py", "etwire.mpy"} & set(storage.names(folder) or ()):
            raise EtwireError(
                f"{folder}/{name} on the board hides the copy in {target.package_folder}: "
                "delete or rename it"
            )
    if loaded:
        raise EtwireError(
            f"the firmware has etwire frozen in, which hides the copy in {target.package_folder}: "
            "rebuild the firmware, or put that folder's parent first in sys.path"
        )


def _await_files(repl: Repl, changes: Changes) -> None:
    """Waits for the files, as both the host's system and the board delay writes to a drive."""
    deadline = time.monotonic() + repl.timeout
    while True:
        repl.enter()
        storage = ReplStorage(repl)
        try:
            if all(storage.holds(*file) for file in changes.write.items()):
                return
        except NoAnswer:
            raise
        except EtwireError:
            pass  # not there yet
        if time.monotonic() > deadline:
            raise EtwireError(
                "the board does not see the files that were copied to the drive: eject the drive, "
                "reset the board, and try again"
            )
        time.sleep(0.5)
