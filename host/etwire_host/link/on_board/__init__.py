"""Code that runs on a board during `etwire run`. The host reads these files, and imports none.

All but files.py are typed into the REPL, among boot.py's globals, which is why their names are
prefixed. They stay on the heap beside the program, so they are as small as they can be.
"""

import re
from pathlib import Path

from ...boards.stripping import stripped

_FOR_TYPE_CHECKERS = re.compile(r"^if False:\n(?: .*\n|\n)*", re.MULTILINE)


def on_board(name: str) -> str:
    text = Path(__file__).with_name(f"{name}.py").read_text("utf-8")
    return re.sub(r"\n+", "\n", stripped(_FOR_TYPE_CHECKERS.sub("", text)))
