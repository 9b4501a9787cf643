"""Where the files that ship with etwire are, in a wheel or in a checkout."""

from pathlib import Path

import etwire

DEVICE_PACKAGE = Path(etwire.__file__).parent
_PACKED = Path(__file__).parents[1] / "data"

BOARDS = _PACKED / "boards" if _PACKED.is_dir() else DEVICE_PACKAGE.parents[1] / "boards"
DISABLED_PACKAGE = _PACKED / "disabled" if _PACKED.is_dir() else DEVICE_PACKAGE.parent / "disabled"
EXAMPLES = _PACKED / "examples" if _PACKED.is_dir() else DEVICE_PACKAGE.parent / "examples"
