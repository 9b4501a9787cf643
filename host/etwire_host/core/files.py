"""Writing files so that nothing a user has is lost."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from .errors import EtwireError, FormatError, UsageError
from .text import listing

StrPath = str | os.PathLike[str]


@contextmanager
def replacing(path: StrPath) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is whole, and is discarded otherwise."""
    if os.path.exists(path) and not os.path.isfile(path):
        with open(path, "wb") as device:  # such as /dev/null, which must not be renamed over
            yield device
        return
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{target.name}.{os.getpid()}.part")
    try:
        with open(draft, "wb") as file:
            yield file
        os.replace(draft, target)
    except OSError as error:
        raise EtwireError(f"cannot write {path}: {error.strerror}") from error
    finally:
        draft.unlink(missing_ok=True)


def check_output(path: StrPath, inputs: Iterable[StrPath] = (), force: bool = False) -> None:
    """Refuse to write a derived file over an input or a capture, unless forced."""
    if os.fspath(path) in ("", "-"):
        raise UsageError(f"{os.fspath(path)!r} is not a file to write: name one, or /dev/stdout")
    if os.path.isdir(path):
        raise EtwireError(f"{path} is a folder: name a file in it")
    if force or not os.path.isfile(path):
        return
    if any(os.path.exists(source) and os.path.samefile(path, source) for source in inputs):
        raise EtwireError(f"{path} is an input: choose another output, or pass --force")
    if Path(path).suffix.lower() == ".etw" or _starts_with_frames(path):
        raise EtwireError(f"{path} is a capture: choose another output, or pass --force")


def leftovers(written: list[Path], ending: str) -> list[str]:
    """A note on files that look like further boots, ranks or parts of the first, and are not."""
    first = written[0]
    if not first.is_file():
        return []
    stem = re.escape(first.name.removesuffix(ending))
    sibling = re.compile(rf"{stem}(\.(rank|boot|part)\d+)+{re.escape(ending)}")
    names = set(filter(sibling.fullmatch, os.listdir(first.parent)))
    older = sorted(names - {each.name for each in written})
    return [f"left from before, and not of this trace: {listing(older)}"] if older else []


def _starts_with_frames(path: StrPath) -> bool:
    """A terminal's log is as hard to get back as a capture, whatever it is called."""
    from ..formats.logs import read_chunks
    from ..wire.decoder import decode

    try:
        return decode(next(read_chunks(path), b"")) is not None
    except FormatError:  # frames of a newer version
        return True
