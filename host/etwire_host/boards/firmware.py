"""What a board reports about its firmware."""

import re
from dataclasses import dataclass

from .profiles import CIRCUITPYTHON, MICROPYTHON

# The processors, as mpy-cross names them, indexed by bits 10 to 13 of sys.implementation._mpy.
_ARCHITECTURES = (
    *(None, "x86", "x64", "armv6", "armv6m", "armv7m", "armv7em", "armv7emsp", "armv7emdp"),
    *("xtensa", "xtensawin", "rv32imc", "rv64imc"),
)

# This code runs on the board. It leaves no name behind, and needs no module that a small build
# lacks.
QUESTION = """\
def _etwire():
 import sys,os
 i=sys.implementation
 try:
  exec('@micropython.viper\\ndef f():pass',{});v=True
 except Exception:v=False
 try:
  exec('@micropython.asm_thumb\\ndef f():pass',{});t=True
 except Exception:t=False
 m=os.uname().machine if hasattr(os,'uname') else getattr(i,'_machine',sys.platform)
 print(repr((i.name,tuple(i.version)[:3],m,getattr(i,'_mpy',getattr(i,'mpy',0)),v,sys.path,t)))
_etwire()
del _etwire
"""


@dataclass(frozen=True)
class Firmware:
    name: str  # "micropython" or "circuitpython"
    version: tuple[int, ...]
    machine: str = ""
    mpy: int = 0  # sys.implementation._mpy; 0 if it loads no .mpy files
    compiles_viper: bool = False
    path: tuple[str, ...] = ("", "/lib")
    runs_thumb: bool = False  # It takes functions in Thumb assembly.

    @property
    def mpy_version(self) -> tuple[int, int]:
        """The version of its bytecode, and the sub-version that native code must have too."""
        return self.mpy & 0xFF, self.mpy >> 8 & 3

    @property
    def architecture(self) -> str | None:
        number = self.mpy >> 10 & 15
        return _ARCHITECTURES[number] if number < len(_ARCHITECTURES) else None

    def __str__(self) -> str:
        name = {MICROPYTHON: "MicroPython", CIRCUITPYTHON: "CircuitPython"}.get(
            self.name, self.name
        )
        release = f"{name} {'.'.join(map(str, self.version))}".strip()
        return f"{release} on {self.machine}" if self.machine else release


def from_boot_out(text: str) -> Firmware:
    """CircuitPython writes its banner to boot_out.txt on its drive."""
    found = re.search(r"CircuitPython (\d+)\.(\d+)\.(\d+)[^;\n]*(?:; ([^\r\n]*))?", text)
    if not found:
        return Firmware(CIRCUITPYTHON, ())
    return Firmware(CIRCUITPYTHON, tuple(map(int, found.groups()[:3])), found[4] or "")
