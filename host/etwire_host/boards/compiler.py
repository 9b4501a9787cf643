"""Compiles modules with the version of mpy-cross that suits a board."""

import os
import re
import subprocess
import tempfile
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from .firmware import Firmware
from .profiles import MICROPYTHON
from .thumb import with_compact_viper


def compiled(
    name: str, source: bytes, firmware: Firmware, native: bool = False, has_lines: bool = True
) -> bytes | None:
    """The .mpy file for a module that tracebacks will call `name`, or None if none fits."""
    if firmware.name != MICROPYTHON or (native and not firmware.architecture):
        return None  # CircuitPython has a format, and a compiler, of its own
    if native and firmware.runs_thumb and name.startswith("etwire/"):
        source = with_compact_viper(source.decode()).encode()
    for program in _programs():
        if native and str(firmware.architecture).startswith("rv") and program != _programs()[0]:
            continue  # before 1.26, its RISC-V code crashes the processor
        version = _emits(program)
        # Bytecode loads across sub-versions. Native code does not.
        if version and version[: 1 + native] == firmware.mpy_version[: 1 + native]:
            flags = [f"-march={firmware.architecture}"] if native else []
            flags += [] if has_lines else ["-O3"]
            if result := _run(program, name, source, flags):
                return result
    return None


def runs_native(firmware: Firmware, source: str = "") -> bool:
    """Whether the board, or else this host, can compile native code such as `source`."""
    return firmware.compiles_viper or bool(compiled("-", source.encode(), firmware, native=True))


@cache
def _programs() -> list[Path]:
    """The current compiler, then the older ones that its package carries."""
    spec = find_spec("mpy_cross")  # importing it exits where it has no binary
    if not (spec and spec.origin):
        return []
    folder = Path(spec.origin).parent
    return [*folder.glob("mpy-cross*"), *sorted(folder.glob("archive/*/mpy-cross*"))]


@cache
def _emits(program: Path) -> tuple[int, int] | None:
    with suppress(OSError):  # such as a binary for another processor
        if not os.access(program, os.X_OK):
            program.chmod(0o755)
        told = subprocess.run([program, "--version"], capture_output=True).stdout
        if found := re.search(rb"mpy v(\d+)(?:\.(\d+))?", told):
            return int(found[1]), int(found[2] or 0)
    return None


def _run(program: Path, name: str, source: bytes, flags: list[str]) -> bytes | None:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "in.py").write_bytes(source)
        command = [str(program), *flags, "-s", name, "-o", "out.mpy", "in.py"]
        done = subprocess.run(command, cwd=folder, capture_output=True)
        return None if done.returncode else Path(folder, "out.mpy").read_bytes()


def compiler_message(source: bytes) -> str | None:
    """What the current compiler says of the source, or None if this host cannot run it."""
    if not (_programs() and _emits(_programs()[0])):
        return None
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "in.py").write_bytes(source)
        done = subprocess.run([_programs()[0], "in.py"], cwd=folder, capture_output=True)
        return (done.stdout + done.stderr).decode(errors="replace")
