"""Code that runs on a board during `etwire run`. The host reads these files, and imports none.

All except files.py are typed into the REPL, where they share boot.py's globals. That is why their
names have a prefix. They stay on the heap beside the program, so they are as small as they can be.
"""

import re
from pathlib import Path

from ...boards.stripping import stripped

_FOR_TYPE_CHECKERS = re.compile(r"^if False:\n(?: .*\n|\n)*", re.MULTILINE)


def on_board(name: str) -> str:
    text = Path(__file__).with_name(f"{name}.py").read_text("utf-8")
    return re.sub(r"\n+", "\n", stripped(_FOR_TYPE_CHECKERS.sub("", text)))
