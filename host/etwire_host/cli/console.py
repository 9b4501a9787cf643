"""Messages on standard error."""

import sys

from ..core.text import printable

CHECK_FAILED = 3  # the exit status of --strict and of thresholds


def tell(kind: str, message: str) -> None:
    print(f"etwire: {kind}: {printable(message)}", file=sys.stderr)


def warn(message: str) -> None:
    tell("warning", message)


def note(message: str) -> None:
    tell("note", message)
