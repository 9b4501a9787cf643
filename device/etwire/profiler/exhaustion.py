"""Reports a MemoryError. It is loaded only then, once `failure.raised` has made room."""

import sys
from struct import pack

from etwire import profiler
from etwire.profiler import failure

if False:
    from typing import Any

_FAILURE, _TRACEBACK = 82, 83  # kinds of record
_SENT = 5
_PIECE = 120


def explain(error: "Any") -> None:
    """The script is over. The records go out with the next send."""
    failure.measure = None
    waiting = [_prepared(error)]

    def tell(event: int, detail: "Any") -> None:
        if event != _SENT and waiting:
            _put(*waiting.pop())

    profiler.parts.append(tell)


def put(error: "Any") -> None:
    """Call it during a send."""
    _put(*_prepared(error))


def _prepared(error: "Any") -> "tuple[bytes, Any]":
    """The traceback, and the walk of the program's globals if those are all still there."""
    text = traceback_of(error).encode()
    try:
        if not failure.figures[7]:
            from etwire.profiler.walk import globals_of_program

            return text, globals_of_program
    except Exception:
        pass  # The rest can be told without it.
    return text, None


def _put(text: bytes, walk: "Any") -> None:
    figures = failure.figures
    profiler.put(_FAILURE, pack("<6i", *figures[:6]) + "\0".join(figures[6:]).encode()[:_PIECE])
    for at in range(0, len(text), _PIECE):
        profiler.put(_TRACEBACK, text[at : at + _PIECE])
    if walk:
        walk()


def traceback_of(error: "Any") -> str:
    if not hasattr(sys, "print_exception"):
        import traceback

        return "".join(traceback.format_exception(error))
    import io

    text = io.StringIO()
    sys.print_exception(error, text)
    return text.getvalue()
