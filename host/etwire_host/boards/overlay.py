"""Puts files in place of a board's own, in such a way that the board can be restored exactly.

A file that is in the way is renamed, never rewritten. The list of all changes is saved on the board
before the first is made, so `take_off` can undo an attempt that was cut short at any point.
"""

import json
import posixpath
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass

from ..core.errors import EtwireError
from ..core.text import listing
from .changes import DRAFT, Changes, apply, missing_folders
from .repl import NoAnswer
from .storage import Storage

FOLDER = "etwire-log"
_LIST_NAME = "changes.json"
_LIST = f"{FOLDER}/{_LIST_NAME}"
_KEPT = f"{FOLDER}/kept"
_VERSION = 1


@dataclass(frozen=True)
class _Change:
    path: str
    crc: int | None  # of the file that is put there; None if the place is only cleared
    kept_as: str | None  # where the board's own file has gone, if it had one


@dataclass(frozen=True)
class TakenOff:
    restored: list[str]
    removed: list[str]
    left: list[str]  # files that were added, and have been changed since


def is_laid(storage: Storage) -> bool:
    """True also of what is left when the power fails at the very start or end of the work."""
    names = storage.names(FOLDER)
    return names is not None and (_LIST_NAME in names or names in ([], [_LIST_NAME + DRAFT]))


def exists(storage: Storage, path: str) -> bool:
    folder, name = posixpath.split(path)
    names = storage.names(folder) or []
    if name in names or name.lower() not in map(str.lower, names):
        return name in names
    try:  # FAT ignores case, and littlefs does not.
        storage.is_folder(path)
        storage.read(path)
    except NoAnswer:
        raise
    except EtwireError:
        return False
    return True


def lay(
    storage: Storage,
    files: dict[str, bytes],
    cleared: Iterable[str],
    progress: Callable[[int, int], None] | None = None,
) -> list[str]:
    """Write `files`, and move aside those in `cleared`. Gives the board's files that were moved."""
    if left := set(storage.names(FOLDER) or ()) - {_LIST_NAME + DRAFT}:
        raise EtwireError(f"the board's {FOLDER} holds {listing(sorted(left))}: rename that folder")
    places = dict.fromkeys([*files, *cleared, *(path + DRAFT for path in files)])
    listings = {f: storage.names(f) or [] for f in {posixpath.dirname(path) for path in places}}
    changes: list[_Change] = []
    for path in places:
        folder, name = posixpath.split(path)
        is_taken = name.lower() in map(str.lower, listings[folder]) and exists(storage, path)
        if is_taken and storage.is_folder(path):
            raise EtwireError(f"{path} is a folder on the board, and a file here: rename one")
        if is_taken and path in files and storage.holds(path, files[path]):
            continue
        if is_taken or path in files:
            crc = zlib.crc32(files[path]) if path in files else None
            changes.append(
                _Change(path, crc, f"{_KEPT}/{len(changes)}-{name}" if is_taken else None)
            )
    folders = {new for folder in listings for new in missing_folders(storage, folder)} - {FOLDER}
    saved = {"version": _VERSION, "folders": sorted(folders), "files": list(map(asdict, changes))}
    apply(storage, Changes({_LIST: json.dumps(saved).encode()}), None)
    try:
        storage.make_folder(_KEPT)
        for change in changes:
            if change.kept_as:
                storage.rename(change.path, change.kept_as)
        written = {change.path: files[change.path] for change in changes if change.crc is not None}
        apply(storage, Changes(written), progress)
    except NoAnswer:
        raise
    except EtwireError:
        with suppress(EtwireError):
            take_off(storage, force=True)
        raise
    return [change.path for change in changes if change.kept_as]


def take_off(storage: Storage, force: bool = False) -> TakenOff:
    """Undo `lay`, and delete FOLDER. Only `force` discards edits to a replaced file."""
    listed, folders = _read_list(storage) if exists(storage, _LIST) else ([], [])
    waiting = {f"{_KEPT}/{name}" for name in storage.names(_KEPT) or ()}
    # A file that should have been moved, and is not among those kept, is the board's own.
    changes = [change for change in listed if change.kept_as in (None, *waiting)]
    present = {change.path for change in changes if exists(storage, change.path)}
    altered = [
        change
        for change in changes
        if change.path in present
        and not change.path.endswith(DRAFT)
        and storage.checksum(change.path) != change.crc
    ]
    if (in_the_way := [change.path for change in altered if change.kept_as]) and not force:
        raise EtwireError(
            f"{listing(in_the_way)} changed after `etwire deploy`, and restoring would lose that: "
            "copy what you need from the board, and pass --force"
        )
    done = TakenOff([], [], [change.path for change in altered if not change.kept_as])
    own_drafts = {change.path for change in listed}
    for change in changes:
        draft = change.path + DRAFT
        if draft not in own_drafts and change.path not in present and exists(storage, draft):
            storage.remove(draft)
        if change.path in present and change.path not in done.left:
            storage.remove(change.path)
        if change.kept_as:
            for folder in missing_folders(storage, posixpath.dirname(change.path)):
                storage.make_folder(folder)
            storage.rename(change.kept_as, change.path)
            done.restored.append(change.path)
        elif change.path not in done.left:
            done.removed.append(change.path)
    for folder in [*sorted(folders, reverse=True), _KEPT]:
        if storage.names(folder) == []:
            storage.remove_folder(folder)
    for name in sorted(storage.names(FOLDER) or (), key=_LIST_NAME.__eq__):  # The list goes last.
        storage.remove(f"{FOLDER}/{name}")
    storage.remove_folder(FOLDER)
    storage.sync()
    return done


def _read_list(storage: Storage) -> tuple[list[_Change], list[str]]:
    try:
        saved = json.loads(storage.read(_LIST))
        if saved["version"] > _VERSION:
            raise EtwireError("a newer etwire deployed to this board: update yours")
        return [_Change(**each) for each in saved["files"]], list(saved["folders"])
    except (ValueError, TypeError, KeyError):
        raise EtwireError(
            f"{_LIST} on the board is damaged: move your files back by hand, from {_KEPT}"
        ) from None
