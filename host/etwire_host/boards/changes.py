"""What must change on a board for it to hold the wanted files, and making those changes."""

import posixpath
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from ..core.errors import EtwireError
from .repl import NoAnswer
from .storage import Storage

DRAFT = ".part"


@dataclass
class Changes:
    write: dict[str, bytes] = field(default_factory=dict)
    keep: dict[str, bytes] = field(default_factory=dict)
    remove: list[str] = field(default_factory=list)
    # the files in `write` that an interrupted attempt has already drafted
    drafted: set[str] = field(default_factory=set)


def package_changes(storage: Storage, folder: str, files: dict[str, bytes]) -> Changes:
    """Removes every other module in the folder, as a .py left there would shadow the new .mpy."""
    present = _files_under(storage, folder)
    changes = Changes()
    for name, content in files.items():
        path = f"{folder}/{name}"
        is_current = name in present and storage.holds(path, content)
        (changes.keep if is_current else changes.write)[path] = content
        if not is_current and name + DRAFT in present and storage.holds(path + DRAFT, content):
            changes.drafted.add(path)
            present.remove(name + DRAFT)
    stale = (name for name in sorted(present) if name.endswith((".py", ".mpy", DRAFT)))
    changes.remove = [f"{folder}/{name}" for name in stale if name not in files]
    return changes


def _files_under(storage: Storage, folder: str) -> list[str]:
    found = []
    for name in storage.names(folder) or ():
        if "." in name or not storage.is_folder(f"{folder}/{name}"):
            found.append(name)
        else:
            found += [f"{name}/{inner}" for inner in _files_under(storage, f"{folder}/{name}")]
    return found


def remove_empty_folders(storage: Storage, folder: str) -> None:
    """Removes those inside `folder`, as an empty folder would still import as a package."""
    for name in storage.names(folder) or ():
        if "." not in name and storage.is_folder(inner := f"{folder}/{name}"):
            remove_empty_folders(storage, inner)
            if not storage.names(inner):
                storage.remove_folder(inner)


def apply(storage: Storage, changes: Changes, progress: Callable[[int, int], None] | None) -> None:
    """Nothing is replaced until every new file has been written and checked."""
    for path in changes.remove:
        if path.endswith(DRAFT):
            storage.remove(path)
    _write_drafts(storage, changes, progress)
    folders = set(map(posixpath.dirname, changes.write))
    present = {folder: storage.names(folder) or () for folder in folders}
    for path in changes.write:
        folder, name = posixpath.split(path)
        if name in present[folder]:  # not every file system renames over a file
            storage.remove(path)
        storage.rename(path + DRAFT, path)
    for path in changes.remove:
        if not path.endswith(DRAFT):
            storage.remove(path)
    storage.sync()


def _write_drafts(
    storage: Storage, changes: Changes, progress: Callable[[int, int], None] | None
) -> None:
    files = {path: data for path, data in changes.write.items() if path not in changes.drafted}
    total = sum(map(len, changes.write.values()))
    done = total - sum(map(len, files.values()))
    undo: list[tuple[Callable[[str], None], str]] = []
    try:
        for folder in sorted({posixpath.dirname(path) for path in files}):
            for missing in missing_folders(storage, folder):
                storage.make_folder(missing)
                undo.append((storage.remove_folder, missing))
        for path, content in files.items():
            undo.append((storage.remove, path + DRAFT))
            storage.write(path + DRAFT, content)
            if not storage.holds(path + DRAFT, content):
                raise EtwireError(
                    f"{path} did not read back as it was written: check the cable, and that the "
                    "board's storage has room"
                )
            done += len(content)
            if progress:
                progress(done, total)
    except NoAnswer:
        raise  # the next attempt keeps the drafts that are whole
    except EtwireError:
        for action, path in reversed(undo):
            with suppress(EtwireError):
                action(path)
        raise


def missing_folders(storage: Storage, folder: str) -> list[str]:
    if folder in ("", "/") or storage.names(folder) is not None:
        return []
    return [*missing_folders(storage, posixpath.dirname(folder)), folder]
