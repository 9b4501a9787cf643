"""Leaving a program on a board with a log of its profile, fetching the log, and undoing it all."""

import math
import re
import tempfile
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from ..boards import overlay
from ..boards.changes import package_changes
from ..boards.package import build_package
from ..boards.profiles import CIRCUITPYTHON
from ..boards.resuming import Resumer
from ..boards.simulated import is_simulated, kept_folder
from ..boards.storage import ReplStorage, Storage
from ..boards.target import Target, opened
from ..core.errors import EtwireError, UsageError
from ..core.files import StrPath
from ..core.options import Options
from ..core.text import byte_size, listing
from ..formats.overwriting import check_output
from ..model.profile import SAMPLE, TOTALS, TRACE
from ..program.instrument.build import Instrumented, instrument_program
from ..program.instrument.logged import logged_program, watchdog_seconds
from ..program.instrument.sampled import sampled_program
from ..program.program import Program, load_program, other_files
from ..wire.host_notes import encode_note
from .board_modules import read_board_program
from .capture_file import CaptureFile
from .profile_modes import ProfileSettings

DEFAULT_KEEP_BYTES = 256 * 1024
_LEAST_KEEP_BYTES = 8 * 1024
_COMMIT_SECONDS = 5.0
_COMMIT_SECONDS_ON_FAT = 60.0  # which wears out the same few sectors
_LOG, _HEAD = f"{overlay.FOLDER}/log.etw", f"{overlay.FOLDER}/head.etw"
_LOG_FILES = (f"{_LOG}.old", _LOG)
_ENTRIES = ("code.txt", "code.py", "main.py")  # CircuitPython runs the first that exists.
_NEEDED = {
    SAMPLE: re.compile(r"(__init__|_cause|_file_log)\.|profiler/(?!probe|totals|spans|runner)"),
    TOTALS: re.compile(r"(__init__|_cause|_file_log)\.|profiler/(?!sampler|.*spans|runner)"),
}
# Older firmware does not list its mounts, but there only FAT has such small blocks.
_MOUNTS = """\
try:print(__import__('vfs').mount())
except Exception:print('Fat'*(__import__('os').statvfs('')[0]<=512))
"""

Progress = Callable[[int, int], None]
ResultT = TypeVar("ResultT")


@dataclass(frozen=True)
class Deployed:
    place: str  # the port or the drive
    script: str
    mode: str
    keep_bytes: int
    commit_seconds: float
    spreads_wear: bool  # The file system is littlefs, and not FAT.
    moved_aside: list[str]  # the board's own files
    notes: list[str]


def deploy(
    script: StrPath | Program | None = None,
    options: Options | None = None,
    *,
    drive: StrPath | None = None,
    mode: str = TOTALS,
    keep_bytes: int = DEFAULT_KEEP_BYTES,
    commit_seconds: float | None = None,
    memory: bool = False,
    lines: Sequence[str] = (),
    functions: Sequence[str] = (),
    skip_functions: Sequence[str] = (),
    with_other_files: bool = False,
    progress: Progress | None = None,
) -> Deployed:
    """Make `script` the board's own program, with a log, as `etwire deploy` does.

    Without a script, the board's present program gets the log. `with_other_files` also copies
    those files in the script's folder that the board lacks.
    """
    settings = ProfileSettings(mode, memory, lines, functions, skip_functions)
    if keep_bytes < _LEAST_KEEP_BYTES:
        raise UsageError(f"a log of {byte_size(keep_bytes)} holds too little: give 8K or more")
    if commit_seconds is not None and not 0 <= commit_seconds <= 86400:
        raise UsageError(f"--commit is {commit_seconds:g}: give 0 to 86400 seconds")
    given = script if script is None or isinstance(script, Program) else load_program(script)
    copy = given and _instrumented(given, settings)  # A fault in it does not disturb the board.
    has_begun = False

    def work(target: Target, report: Progress) -> Deployed:
        nonlocal has_begun
        storage = target.storage
        target.check_version()
        if mode == SAMPLE and target.firmware.name == CIRCUITPYTHON:
            raise UsageError("CircuitPython cannot sample: use --mode totals")
        if overlay.is_laid(storage):
            if not has_begun:
                raise EtwireError(
                    "a program is deployed there already: run `etwire restore` first, with -o to "
                    "keep its log"
                )
            overlay.take_off(storage, force=True)  # A watchdog cut the last attempt short.
        with tempfile.TemporaryDirectory(prefix="etwire-") as folder:
            program = given or _own_program(target, Path(folder, "program"))
            probed = copy or _instrumented(program, settings)
        spreads_wear = _spreads_wear(target)
        commit = _commit_for(program, spreads_wear) if commit_seconds is None else commit_seconds
        is_circuitpython = target.firmware.name == CIRCUITPYTHON
        entry = "code.py" if is_circuitpython and program.main != "main.py" else "main.py"
        logged = logged_program(
            program,
            probed,
            mode,
            entry,
            _LOG,
            keep_bytes,
            math.ceil(commit * 1000),
            not spreads_wear,
        )
        notes = [f"left alone: {name} ({why})" for name, why in probed.left_alone.items()]
        files = _data_files(program, storage, notes) if given and with_other_files else {}
        package = package_changes(storage, target.package_folder, _package(target, program, mode))
        files |= package.write | logged.files | {_HEAD: logged.head + _caveat(commit)}
        _check_room(target, sum(map(len, files.values())), keep_bytes)
        hiding = [path.removesuffix("mpy") + "py" for path in program.compiled]
        hiding += _ENTRIES[: _ENTRIES.index(entry)] * is_circuitpython
        hiding += [path for path in package.remove if not path.endswith("/_board.py")]
        has_begun = True
        moved = overlay.lay(storage, files, hiding, report)
        own = [path for path in moved if not path.startswith(target.package_folder)]
        notes += probed.warnings + _remarks(target)
        return Deployed(
            target.place, program.main, mode, keep_bytes, commit, spreads_wear, own, notes
        )

    return _on_board(options, drive, work, progress)


def fetch_log(
    path: StrPath,
    options: Options | None = None,
    *,
    drive: StrPath | None = None,
    force: bool = False,
    clear: bool = False,
) -> int:
    """Save the log as a capture, and give its size. With `clear`, the board then starts a new one.

    The board's program is interrupted meanwhile, and restarted afterwards.
    """
    check_output(path, force=force)
    CaptureFile(path, force).close()
    size = 0

    def work(target: Target, report: Progress) -> int:
        nonlocal size
        size = size or _save_log(_deployed(target), path, force)
        if not size:
            raise EtwireError(f"the log is empty: {_why_empty(target)}")
        for name in _LOG_FILES * clear:
            if overlay.exists(target.storage, name):
                target.storage.remove(name)
        return size

    return _on_board(options, drive, work, None)


def restore(
    options: Options | None = None,
    *,
    drive: StrPath | None = None,
    path: StrPath | None = None,
    force: bool = False,
) -> overlay.TakenOff:
    """Put the board's files back as they were before `deploy`. `path` keeps the log, if any."""
    if path is not None:
        check_output(path, force=force)
        CaptureFile(path, force).close()
    is_saved = False

    def work(target: Target, report: Progress) -> overlay.TakenOff:
        nonlocal is_saved
        storage = _deployed(target)
        if path is not None and not is_saved:
            _save_log(storage, path, force)
            is_saved = True
        return overlay.take_off(storage, force)

    return _on_board(options, drive, work, None)


def _on_board(
    options: Options | None,
    drive: StrPath | None,
    work: Callable[[Target, Progress], ResultT],
    progress: Progress | None,
) -> ResultT:
    """The work is tried again if a watchdog that the program started resets the board."""
    chosen = options or Options()
    if not drive and is_simulated(chosen.port or "") and not kept_folder(chosen.port or ""):
        raise UsageError(f"{chosen.port} forgets its files: give -p sim:FOLDER, which keeps them")
    resumer = Resumer(chosen)

    def report(done: int, total: int) -> None:
        resumer.made_progress()
        if progress:
            progress(done, total)

    def attempt() -> ResultT:
        with opened(chosen, None if drive is None else Path(drive), resumer.connect) as target:
            return work(target, report)

    return resumer.run(attempt)


def _instrumented(program: Program, settings: ProfileSettings) -> Instrumented:
    if settings.mode == SAMPLE:
        return sampled_program(program, settings.memory)
    return instrument_program(
        program,
        settings.functions,
        settings.skip_functions,
        mode=settings.mode,
        lines=settings.lines,
        memory=settings.memory,
        sends_names=False,  # The log's head has them, and they would be much of a short boot.
    )


def _package(target: Target, program: Program, mode: str) -> dict[str, bytes]:
    """A board that has no etwire yet gets only what the mode needs, which is much quicker."""
    files = build_package(target.firmware)[0]
    is_used = any("etwire" in text for text in program.sources.values())
    if mode == TRACE or is_used or target.storage.names(target.package_folder):
        return files
    return {name: content for name, content in files.items() if _NEEDED[mode].match(name)}


def _own_program(target: Target, folder: Path) -> Program:
    if not target.repl:
        raise UsageError(f"name the script to deploy, such as {Path(target.place, 'code.py')}")
    program = read_board_program(target.repl, folder)
    if isinstance(target.storage, ReplStorage):
        ReplStorage(target.repl)  # Reading the program has taken its functions off the board.
    return program


def _data_files(program: Program, storage: Storage, notes: list[str]) -> dict[str, bytes]:
    files, different = {}, []
    for path in other_files(program):
        content = (program.root / path).read_bytes()
        if not overlay.exists(storage, path):
            files[path] = content
        elif not storage.holds(path, content):
            different.append(path)
    notes += [f"the board has a different {listing(different)}, and keeps it"] * bool(different)
    return files


def _spreads_wear(target: Target) -> bool:
    if target.firmware.name == CIRCUITPYTHON or not target.repl:
        return False
    return "Fat" not in target.repl.exec(_MOUNTS).decode(errors="replace")


def _commit_for(program: Program, spreads_wear: bool) -> float:
    """The time between commits of the log.

    The last stack must reach the flash before a watchdog resets the board, if the flash can bear so
    many writes.
    """
    if not spreads_wear:
        return _COMMIT_SECONDS_ON_FAT
    return min(_COMMIT_SECONDS, (watchdog_seconds(program) or math.inf) / 2)


def _check_room(target: Target, program_bytes: int, keep_bytes: int) -> None:
    if target.repl:
        block, _, _, _, free, *_ = target.repl.eval("os.statvfs(os.getcwd())")
        if block * free < program_bytes + keep_bytes:
            raise EtwireError(
                f"the board has {byte_size(block * free)} free, and the program and etwire take "
                f"{byte_size(program_bytes)}: give a smaller --size, or delete some files"
            )


def _caveat(commit_seconds: float) -> bytes:
    if not commit_seconds:
        return b""
    return encode_note(
        f"this is a log from the board's flash: a boot that was cut off may lack its last "
        f"{commit_seconds:g} s"
    )


def _remarks(target: Target) -> list[str]:
    if isinstance(target.storage, ReplStorage):
        return []
    return [
        "CircuitPython cannot write the log while a computer has its drive: eject the drive and "
        "reset the board, or give it another source of power"
    ]


def _deployed(target: Target) -> Storage:
    if not overlay.is_laid(target.storage):
        raise EtwireError(f"nothing is deployed on {target.place}: see `etwire deploy`")
    return target.storage


def _save_log(storage: Storage, path: StrPath, force: bool) -> int:
    log = b"".join(storage.read(name) for name in _LOG_FILES if overlay.exists(storage, name))
    if log:
        head = storage.read(_HEAD) if overlay.exists(storage, _HEAD) else b""
        with closing(CaptureFile(path, force, head)) as file:
            file.write(log)
    return len(log)


def _why_empty(target: Target) -> str:
    return next(iter(_remarks(target)), "let the program run, or see what it prints as it starts")
