"""Keeps an output from replacing a file that cannot be made again, such as a capture."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from ..core.errors import EtwireError, FormatError, UsageError
from ..core.files import StrPath
from .logs import read_chunks


def check_output(path: StrPath, inputs: Iterable[StrPath] = (), force: bool = False) -> None:
    """Refuse to write a derived file over an input or a capture, unless forced."""
    if os.fspath(path) in ("", "-"):
        raise UsageError(f"{os.fspath(path)!r} is not a file to write: name one, or /dev/stdout")
    if not os.path.exists(path):
        return
    if os.path.isdir(path):
        raise EtwireError(f"{path} is a folder: name a file in it")
    if force or not os.path.isfile(path):
        return
    if any(os.path.exists(source) and os.path.samefile(path, source) for source in inputs):
        raise EtwireError(f"{path} is an input: choose another output, or pass --force")
    if Path(path).suffix.lower() == ".etw" or _starts_with_frames(path):
        raise EtwireError(f"{path} is a capture: choose another output, or pass --force")


def existing(paths: Sequence[Path]) -> list[Path]:
    """Which of many files in one folder may be there already. One listing answers for them all."""
    try:
        names = {name.casefold() for name in os.listdir(paths[0].parent)} if paths[8:] else None
    except OSError:
        names = None
    if names is None or not paths[0].name.isascii():  # A file system may spell accents its own way.
        return list(paths)
    return [path for path in paths if path.name.casefold() in names]


def _starts_with_frames(path: StrPath) -> bool:
    """Whether a file holds frames. A terminal's log is as precious as a capture, by any name."""
    from ..wire.decoder import decode

    try:
        return decode(next(read_chunks(path), b"")) is not None
    except FormatError:  # They are frames of a newer version.
        return True
