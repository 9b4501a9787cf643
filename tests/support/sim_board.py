"""The simulated board on the toolchain's MicroPython, with its files at hand."""

import sys
from functools import partial
from pathlib import Path

import pytest

from etwire_host.boards.simulated import SimulatedBoard
from support import tool
from support.interpreters import UNIX
from support.wine.bridge import borrow, on_linux


class BoardFiles:
    root: Path

    def write(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)

    def files(self):
        paths = (path for path in sorted(self.root.rglob("*")) if path.is_file())
        return {path.relative_to(self.root).as_posix(): path.read_bytes() for path in paths}


class BoardOnLinux(BoardFiles, SimulatedBoard):
    def __init__(self, folder, files=None, heap="2M", farewell=None, **settings):
        """`files` maps paths on the board to text or bytes. `heap` is as in `-X heapsize`.

        `farewell` is what the board says as it restarts, in place of MicroPython's words.
        """
        root, port = Path(folder, "board"), Path(folder, "tty")
        super().__init__(root, port, str(tool(UNIX.path)), heap, **settings)
        self.farewell = self.farewell if farewell is None else farewell
        for name, content in (files or {}).items():
            self.write(name, content)


class BoardFromWine(BoardFiles):
    """The same board, run by the Linux side, on a COM port."""

    def __init__(self, folder, *arguments, **settings):
        if type(self) is not BoardFromWine:
            pytest.skip("it changes the simulated board's inside, which is on Linux")
        self.root = Path(folder, "board")
        Path(folder).mkdir(parents=True, exist_ok=True)
        self._use = borrow(f"{__name__}:SimBoard", on_linux(folder), *arguments, **settings)
        self._com = borrow("support.wine.bridge:ComPort", self._use("port"))
        self.port = self._com("name")
        for name in ("plug", "unplug", "hard_reset", "soft_reset"):
            setattr(self, name, partial(self._use, name))

    @property
    def boots(self):
        return self._use("boots")

    def __enter__(self):
        self.plug()
        return self

    def __exit__(self, *exception):
        self.unplug()


SimBoard = BoardFromWine if sys.platform == "win32" else BoardOnLinux
