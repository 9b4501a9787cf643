"""The simulated board on the toolchain's MicroPython, with its files at hand."""

import sys
from pathlib import Path

import pytest

from etwire_host.boards.simulated import SimulatedBoard
from support import tool
from support.interpreters import UNIX


class SimBoard(SimulatedBoard):
    def __init__(self, folder, files=None, heap="2M", **settings):
        """`files` maps paths on the board to text or bytes. `heap` is as in `-X heapsize`."""
        if sys.platform == "win32":
            pytest.skip("the simulated board needs Unix")
        root, port = Path(folder, "board"), Path(folder, "tty")
        super().__init__(root, port, str(tool(UNIX.path)), heap, **settings)
        for name, content in (files or {}).items():
            self.write(name, content)

    def write(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)

    def files(self):
        paths = (path for path in sorted(self.root.rglob("*")) if path.is_file())
        return {path.relative_to(self.root).as_posix(): path.read_bytes() for path in paths}
