"""The device package, as the files that one board needs."""

import re
from pathlib import Path

from ..core.resources import DEVICE_PACKAGE, DISABLED_PACKAGE
from .compiler import compiled
from .firmware import Firmware
from .stripping import stripped

_CPYTHON_ONLY = "_cpython.py"
_CONSTANTS = ("error.py", "scalar_type.py")  # the disabled build shares these
_NATIVE = re.compile(r"^[ \t]*@micropython\.(?:native|viper|asm_)", re.MULTILINE)


def package_sources(disabled: bool = False) -> dict[str, Path]:
    """Each source file, by its path inside the package."""
    folder = DISABLED_PACKAGE if disabled else DEVICE_PACKAGE
    paths = (path for path in sorted(folder.rglob("*.py")) if path.name != _CPYTHON_ONLY)
    found = {path.relative_to(folder).as_posix(): path for path in paths}
    return found | {name: DEVICE_PACKAGE / name for name in _CONSTANTS if disabled}


def is_native(text: str) -> bool:
    """Whether the source has functions that compile to machine code."""
    return bool(_NATIVE.search(text))


def build_package(
    firmware: Firmware, *, disabled: bool = False, portable: bool = False, as_source: bool = False
) -> tuple[dict[str, bytes], bool]:
    """Each file's content by its path in the package, and whether the fast path is among them."""
    files, is_fast = {}, False
    for name, path in package_sources(disabled).items():
        text = path.read_text("utf-8")
        native = is_native(text)
        if native and portable:
            continue
        code = None if as_source else compiled(f"etwire/{name}", text.encode(), firmware, native)
        if code:
            files[f"{name.removesuffix('.py')}.mpy"] = code
        elif firmware.compiles_viper or not native:
            files[name] = stripped(text).encode()
        else:
            continue
        is_fast |= native
    return files, is_fast
