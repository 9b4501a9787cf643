"""The device package, as the files that one board needs."""

import re
from pathlib import Path

from ..core.resources import DEVICE_PACKAGE, DISABLED_PACKAGE
from .compiler import compiled
from .firmware import Firmware

_CPYTHON_ONLY = "_cpython.py"
_CONSTANTS = ("error.py", "scalar_type.py")  # the disabled build shares these
_NATIVE = re.compile(rb"^\s*@micropython\.(viper|native)\b", re.MULTILINE)


def source_files(disabled: bool = False) -> list[Path]:
    if disabled:
        return [*sorted(DISABLED_PACKAGE.glob("*.py")), *map(DEVICE_PACKAGE.joinpath, _CONSTANTS)]
    return [path for path in sorted(DEVICE_PACKAGE.glob("*.py")) if path.name != _CPYTHON_ONLY]


def build_package(
    firmware: Firmware, *, disabled: bool = False, portable: bool = False, as_source: bool = False
) -> tuple[dict[str, bytes], bool]:
    """Each file's content by its name in the package, and whether the fast path is among them."""
    files, is_fast = {}, False
    for path in source_files(disabled):
        source = path.read_bytes()
        native = bool(_NATIVE.search(source))
        if native and portable:
            continue
        name = f"etwire/{path.name}"
        if code := None if as_source else compiled(name, source, firmware, native):
            files[f"{path.stem}.mpy"] = code
        elif firmware.compiles_viper or not native:
            files[path.name] = source
        else:
            continue
        is_fast |= native
    return files, is_fast
