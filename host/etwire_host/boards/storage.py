"""A board's files, reached through its REPL or through its drive. Paths use "/"."""

import errno
import os
import re
import stat
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

from ..core.errors import EtwireError
from .repl import BoardError, Repl

_ON_BOARD = """\
import os
def _list(p):
 try:return os.listdir(p)
 except OSError:return None
def _pieces(p):
 with open(p,'rb') as f:
  while 1:
   b=f.read(256)
   if not b:break
   yield b
def _sum(p):
 try:from binascii import crc32
 except ImportError:return None
 c=n=0
 for b in _pieces(p):c=crc32(b,c);n+=len(b)
 return n,c
"""


class Storage(Protocol):
    def names(self, folder: str) -> list[str] | None:
        """None if there is no such folder."""

    def is_folder(self, path: str) -> bool: ...
    def read(self, path: str) -> bytes: ...
    def holds(self, path: str, content: bytes) -> bool: ...
    def checksum(self, path: str) -> int: ...
    def write(self, path: str, content: bytes) -> None: ...
    def rename(self, path: str, new_path: str) -> None: ...
    def remove(self, path: str) -> None: ...
    def make_folder(self, path: str) -> None: ...
    def remove_folder(self, path: str) -> None: ...
    def sync(self) -> None: ...


class NoRoom(EtwireError):
    """The board's file system is full."""


def _failure(code: int | None, path: str, reason: str) -> EtwireError:
    if code == errno.ENOSPC:
        remedy = "delete some files, or an older etwire with --uninstall"
        return NoRoom(f"the board has no room for {path}: {remedy}")
    if code in (errno.EROFS, errno.EACCES, errno.EPERM):
        remedy = "see whether boot.py remounts the storage, and reset the board"
        return EtwireError(f"cannot change {path}, which is read-only: {remedy}")
    return EtwireError(f"cannot use {path} ({reason}): check the board's file system")


class ReplStorage:
    """A board's files, reached through its REPL. It works until the next soft reset."""

    def __init__(self, repl: Repl) -> None:
        self._repl = repl
        repl.exec(_ON_BOARD)

    def release(self) -> None:
        """Give the board back the heap that this takes. Nothing else may follow."""
        self._repl.exec("del _list,_pieces,_sum")

    def is_folder(self, path: str) -> bool:
        with self._explaining(path):
            return bool(self._repl.eval(f"os.stat({path!r})[0]") & stat.S_IFDIR)

    def names(self, folder: str) -> list[str] | None:
        found: list[str] | None = self._repl.eval(f"_list({folder!r})")
        return found

    def read(self, path: str) -> bytes:
        content = b""
        with self._explaining(path):
            self._repl.exec(f"f=_pieces({path!r})")
            while pieces := self._repl.eval("[b for _,b in zip(range(8),f)]"):
                content += b"".join(pieces)
        return content

    def holds(self, path: str, content: bytes) -> bool:
        with self._explaining(path):
            summed = self._repl.eval(f"_sum({path!r})")
        if summed is None:
            return self.read(path) == content
        return bool(summed == (len(content), zlib.crc32(content)))

    def checksum(self, path: str) -> int:
        with self._explaining(path):
            summed = self._repl.eval(f"_sum({path!r})")
        return zlib.crc32(self.read(path)) if summed is None else int(summed[1])

    def write(self, path: str, content: bytes) -> None:
        with self._explaining(path):
            self._repl.write_file(path, content)

    def rename(self, path: str, new_path: str) -> None:
        self._call("rename", path, new_path)

    def remove(self, path: str) -> None:
        self._call("remove", path)

    def make_folder(self, path: str) -> None:
        self._call("mkdir", path)

    def remove_folder(self, path: str) -> None:
        self._call("rmdir", path)

    def sync(self) -> None:
        self._repl.exec("if hasattr(os,'sync'):os.sync()")

    def _call(self, function: str, *paths: str) -> None:
        with self._explaining(paths[0]):
            self._repl.exec(f"os.{function}(*{paths!r})")

    @contextmanager
    def _explaining(self, path: str) -> Iterator[None]:
        try:
            yield
        except BoardError as error:
            code = re.match(r"OSError: (?:\[Errno )?(\d+)", error.last_line)
            raise _failure(int(code[1]) if code else None, path, error.last_line) from None


class DriveStorage:
    def __init__(self, root: Path) -> None:
        self.root = root

    def names(self, folder: str) -> list[str] | None:
        with self._at(folder) as place:
            return os.listdir(place) if place.is_dir() else None

    def is_folder(self, path: str) -> bool:
        with self._at(path) as place:
            return place.is_dir()

    def read(self, path: str) -> bytes:
        with self._at(path) as place:
            return place.read_bytes()

    def holds(self, path: str, content: bytes) -> bool:
        return self.read(path) == content

    def checksum(self, path: str) -> int:
        return zlib.crc32(self.read(path))

    def write(self, path: str, content: bytes) -> None:
        with self._at(path) as place, place.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())  # a reset with writes still cached corrupts the drive

    def rename(self, path: str, new_path: str) -> None:
        with self._at(path) as place, self._at(new_path) as new_place:
            place.replace(new_place)

    def remove(self, path: str) -> None:
        with self._at(path) as place:
            place.unlink(missing_ok=True)  # macOS removes a file's ._ companion with it

    def make_folder(self, path: str) -> None:
        with self._at(path) as place:
            place.mkdir()

    def remove_folder(self, path: str) -> None:
        with self._at(path) as place:
            place.rmdir()

    def sync(self) -> None:
        if hasattr(os, "sync") and os.path.ismount(self.root):
            os.sync()

    @contextmanager
    def _at(self, path: str) -> Iterator[Path]:
        place = self.root / path.lstrip("/")
        try:
            yield place
        except OSError as error:
            raise _failure(error.errno, str(place), str(error.strerror)) from None
