"""Writing files so that nothing a user has is lost."""

import errno
import os
import re
import stat
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from .errors import EtwireError
from .text import listing

StrPath = str | os.PathLike[str]
_LONGEST_NAME = 255  # The bytes that common file systems allow.


@contextmanager
def replacing(path: StrPath) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is whole, and is discarded otherwise."""
    try:
        is_plain = stat.S_ISREG(os.lstat(path).st_mode)
    except OSError:
        is_plain = True  # It is not there yet, or else opening it will say what is wrong.
    if not is_plain and os.path.exists(path) and not os.path.isfile(path):
        try:
            with open(path, "wb") as device:  # A device such as /dev/null must not be replaced.
                yield device
        except OSError as error:
            if not is_closed_pipe(error):
                raise EtwireError(f"cannot write {path}: {error.strerror}") from error
        return
    target = os.fspath(path) if is_plain else os.path.realpath(path)
    draft = os.path.join(os.path.dirname(target), f".etwire-{os.urandom(6).hex()}.part")
    try:
        with open(draft, "wb") as file:
            yield file
        os.replace(draft, target)
    except BaseException as error:
        with suppress(OSError):
            os.unlink(draft)
        if isinstance(error, OSError):
            raise EtwireError(f"cannot write {path}: {error.strerror}") from error
        raise


def is_closed_pipe(error: OSError) -> bool:
    """Windows reports a pipe whose reader has gone as an invalid argument."""
    return isinstance(error, BrokenPipeError) or (os.name == "nt" and error.errno == errno.EINVAL)


def beside(path: Path, stem: str, ending: str) -> Path:
    """A further file in the folder of `path`. A stem too long for its ending is shortened."""
    room, whole = _LONGEST_NAME - len(os.fsencode(ending)), os.fsencode(stem)
    if len(whole) > room:  # The checksum keeps names apart that differ only in what is cut off.
        stem = f"{whole[: room - 9].decode(errors='ignore')}~{zlib.crc32(whole):08x}"
    return path.with_name(stem + ending)


def leftovers(written: list[Path], ending: str) -> list[str]:
    """A note on files that an earlier command left, and that look like part of this output."""
    first = written[0]
    if not first.is_file():
        return []
    stem = re.escape(first.name.removesuffix(ending))
    sibling = re.compile(rf"{stem}(\.(rank|boot|part)\d+)+{re.escape(ending)}")
    names = set(filter(sibling.fullmatch, os.listdir(first.parent)))
    older = sorted(names - {each.name for each in written})
    return [f"left from before, and not of this trace: {listing(older)}"] if older else []
