"""A progress line on standard error, for work that turns out to be long."""

import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ..core.text import printable

QUIET_SECONDS = 0.5
_REDRAW_SECONDS = 0.1


@contextmanager
def showing_progress(activity: str) -> Iterator[Callable[[int, int], None] | None]:
    """A callback for the amount done and the total, or None if no terminal would show it."""
    if not sys.stderr.isatty():
        yield None
        return
    due = time.monotonic() + QUIET_SECONDS
    shown = ""

    def show(done: int, total: int) -> None:
        nonlocal due, shown
        if time.monotonic() >= due:
            due = time.monotonic() + _REDRAW_SECONDS
            room = max(shutil.get_terminal_size().columns - 7, 0)
            shown = f"{printable(activity)[:room]} {done / max(total, 1):4.0%}"
            print(f"\r{shown}", end="", file=sys.stderr, flush=True)

    try:
        yield show
    finally:
        if shown:
            print(f"\r{' ' * len(shown)}\r", end="", file=sys.stderr, flush=True)
