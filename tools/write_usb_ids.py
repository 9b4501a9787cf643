"""List the USB ids in a firmware's board definitions, for `etwire ports` to know those boards by.

Usage: write_usb_ids.py micropython|circuitpython VERSION CHECKOUT
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
_SETTING = r"^[ \t]*(?:#define\s+MICROPY_HW_|config MICROPY_)?USB_(?:DEVICE_)?{}\b[\s=(]*{}"
_NUMBER = r'(?:hex ".*"\s*default )?0[xX]([0-9a-fA-F]+)'
_FILES = ("mpconfigboard*", "mpconfigvariant*", "mpconfigport.h", "circuitpython.toml", "Kconfig")


def usb_ids(checkout: Path) -> Iterator[str]:
    for file in (path for name in _FILES for path in (checkout / "ports").rglob(name)):
        text = file.read_text("utf-8", "replace")
        vendors, products = (
            re.findall(_SETTING.format(kind, _NUMBER), text, re.MULTILINE)
            for kind in ("VID", "PID")
        )
        yield from (f"{int(v, 16):04x}:{int(p, 16):04x}" for v in vendors for p in products)


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    firmware, version, checkout = sys.argv[1:]
    ids = sorted(set(usb_ids(Path(checkout))))
    rows = [" ".join(ids[at : at + 10]) for at in range(0, len(ids), 10)]
    head = (
        f"# The USB ids in the board definitions under ports/ in {firmware} {version}.\n"
        "# Written by tools/write_usb_ids.py.\n"
    )
    (ROOT / "boards" / firmware / "usb_ids.txt").write_text(head + "\n".join(rows) + "\n")
