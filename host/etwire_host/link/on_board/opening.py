"""Makes `open` look in the script's folder on the host for a file that the board lacks."""

import builtins

if False:
    from typing import Any

    from .asking import _etwire_ask
    from .unmounted import _etwire_import

_etwire_open = open


def _etwire_open_anywhere(file: "Any", mode: str = "r", *args: "Any", **keys: "Any") -> "Any":
    try:
        return _etwire_open(file, mode, *args, **keys)
    except OSError:
        size = mode in ("r", "rb", "rt") and _etwire_ask("size " + str(file))
        if not size:
            raise
    return _etwire_import("_etwire_files").opened(file, mode, int(size), _etwire_ask)


try:  # noqa: SIM105
    builtins.open = _etwire_open_anywhere
except AttributeError:  # the smallest builds cannot replace a built-in
    pass
