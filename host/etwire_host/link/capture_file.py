"""A capture on disk, written as the bytes arrive."""

import os
import uuid
from io import FileIO
from pathlib import Path

from ..core.errors import EtwireError
from ..core.files import StrPath
from ..core.text import byte_size


class CaptureFile:
    """The file is made at the first byte, so an attempt that hears nothing changes nothing."""

    def __init__(self, path: StrPath, force: bool = False, head: bytes = b"") -> None:
        self.path = Path(path)
        self.size = 0
        self._force = force
        self.head = head
        self._file: FileIO | None = None
        self._check()

    def _check(self) -> None:
        """Checks now that the file can be written, as failing later would lose the first bytes."""
        self._refuse_to_overwrite()
        if self.path.is_dir():
            raise EtwireError(f"{self.path} is a folder: name a file, such as trace.etw")
        try:
            if not self.path.exists():
                # Not a TemporaryFile, which Windows keeps retrying in a read-only folder.
                trial = Path(os.path.realpath(self.path)).with_name(f".etwire-{uuid.uuid4().hex}")
                trial.touch(exist_ok=False)
                trial.unlink()
            elif self.path.is_file():
                open(self.path, "ab").close()
        except OSError as error:
            raise EtwireError(f"cannot write {self.path}: {error.strerror}") from error

    def _refuse_to_overwrite(self) -> None:
        if not self._force and self.path.is_file() and self.path.stat().st_size:
            raise EtwireError(f"{self.path} exists: choose another output, or pass --force")

    def write(self, data: bytes) -> None:
        """Unbuffered: once this returns, killing the process loses none of it."""
        try:
            if self._file is None:
                self._refuse_to_overwrite()  # it may have been made during a long wait
                self._file = FileIO(self.path, "w")
                data = self.head + data
            rest = memoryview(data)
            while rest:
                count = self._file.write(rest)
                self.size += count
                rest = rest[count:]
        except OSError as error:
            kept = f"; its first {byte_size(self.size)} are kept, and decode" if self.size else ""
            raise EtwireError(f"cannot write {self.path}: {error.strerror}{kept}") from error

    def close(self) -> None:
        if self._file:
            self._file.close()
