"""Lets a pipe be read like a file: more than once, and with a known size."""

import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..core.errors import EtwireError, UsageError
from ..core.files import StrPath


@contextmanager
def rereadable(path: StrPath) -> Iterator[Path]:
    """The file itself, or a copy of what comes through a pipe."""
    is_stdin = path == "-"
    if not is_stdin and os.path.isfile(path):
        yield Path(path)
        return
    with (
        open(0 if is_stdin else path, "rb", closefd=not is_stdin) as pipe,
        tempfile.TemporaryDirectory(prefix="etwire-") as folder,
    ):
        if pipe.isatty():
            raise UsageError(
                f"{path} is a serial port or a terminal: record it with etwire capture"
            )
        # A device that has data may never end.
        if stat.S_ISCHR(os.fstat(pipe.fileno()).st_mode) and pipe.peek(1):
            raise UsageError(f"{path} is a device: give a file or a pipe")
        copy = Path(folder, "piped")
        with open(copy, "wb") as file:
            shutil.copyfileobj(pipe, file)
        try:
            yield copy
        except EtwireError as error:
            raise type(error)(str(error).replace(str(copy), str(path))) from None
