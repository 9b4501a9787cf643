"""Makes `os.stat` and `os.listdir` ask the host about paths that the board lacks."""

import os
import sys

if False:
    from typing import Any

    from .asking import _etwire_ask
    from .unmounted import _etwire_import


class _EtwireOs:
    def __getattr__(self, name: str) -> "Any":
        function = getattr(os, name)
        if name not in ("stat", "listdir", "ilistdir"):
            return function

        def anywhere(*args: "Any") -> "Any":
            try:
                return function(*args)
            except OSError:
                key = "%s:%s" % (name, args[0])  # noqa: UP031
                if not _etwire_ask("read 0 " + key):
                    raise
            return eval(_etwire_import("_etwire_files").whole(key, _etwire_ask))

        return anywhere


sys.modules["os"] = _EtwireOs()  # type: ignore[assignment]
