"""Runs a program, with the device package importable, on each real interpreter."""

import json
import os
import subprocess
import sys
import tempfile
import textwrap
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from support import REPO, tool
from support.wine.bridge import run_linux_program

WASM = "wasm/node_modules/@micropython/micropython-webassembly-pyscript"
LIBRARIES = (REPO / "device", REPO / "tests" / "support" / "on_device")


@dataclass(frozen=True)
class Interpreter:
    name: str
    path: str = ""
    has_viper: bool = False

    def command(self, folder, libraries):
        if not self.path:
            return [sys.executable, "main.py"]
        if self.path.endswith(".wasm"):
            runner = Path(__file__).with_name("wasm_runner.mjs")
            return [tool("node/bin/node"), runner, tool(self.path), folder, *libraries]
        return [tool(self.path), "-X", "heapsize=16M", "main.py"]

    def run(self, program, files=None, libraries=LIBRARIES, timeout=120):
        """The program's standard output. `files` maps names to text or bytes put beside it."""
        with tempfile.TemporaryDirectory() as folder:
            for name, content in {"main.py": textwrap.dedent(program), **(files or {})}.items():
                path = Path(folder, name)
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content.encode() if isinstance(content, str) else content)
            search = os.pathsep.join(map(str, libraries))
            run = (
                run_linux_program
                if self.path
                else partial(subprocess.run, capture_output=True, input=b"")
            )
            done = run(
                self.command(folder, libraries),
                cwd=folder,
                env={**os.environ, "MICROPYPATH": f":.frozen:{search}", "PYTHONPATH": search},
                timeout=timeout,
            )
        told = (done.stdout[-2000:] + done.stderr).decode(errors="replace")
        assert done.returncode == 0, f"{self.name} exited with {done.returncode}:\n{told}"
        return done.stdout

    def result(self, program, files=None, **settings):
        """The JSON that the program prints on its last line."""
        return json.loads(self.run(program, files, **settings).splitlines()[-1])


UNIX = Interpreter("micropython-1.29", "micropython/bin/micropython", has_viper=True)
OLDEST = Interpreter("micropython-1.19", "micropython-1.19/bin/micropython", has_viper=True)
WASM32 = Interpreter("micropython-32bit", f"{WASM}/micropython.wasm")
WASM32_ULAB = Interpreter("micropython-32bit-ulab", f"{WASM}/micropython-ulab.wasm")
CPYTHON = Interpreter("cpython")
MICROPYTHONS = (UNIX, OLDEST, WASM32)
