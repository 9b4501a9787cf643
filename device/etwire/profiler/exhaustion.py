"""Reports a MemoryError. It is loaded only then, once `failure.raised` has made room."""

import sys
from struct import pack

from etwire import profiler
from etwire.profiler import failure

if False:
    from typing import Any

_FAILURE, _TRACEBACK, _TASK_FAILURE = 82, 83, 92  # kinds of record
_SENT = 5
_PIECE = 120


def explain(error: "Any", figures: "Any", in_task: bool = False) -> None:
    """The records go out with the next send."""
    text = traceback_of(error).encode()
    if not in_task:
        failure.measure = None
    holder = "\0".join(figures[6:])
    waiting = [True]

    def tell(event: int, detail: "Any") -> None:
        if event != _SENT and waiting:
            waiting.clear()
            kind = _TASK_FAILURE if in_task else _FAILURE
            profiler.put(kind, pack("<6i", *figures[:6]) + holder.encode()[:_PIECE])
            for at in range(0, len(text), _PIECE):
                profiler.put(_TRACEBACK, text[at : at + _PIECE])
            if look:
                look()

    look: Any = None
    try:
        if holder == "\0":  # the program's globals are all still there
            from etwire.profiler.walk import globals_of_program

            look = globals_of_program
    finally:
        profiler.parts.append(tell)


def traceback_of(error: "Any") -> str:
    if not hasattr(sys, "print_exception"):
        import traceback

        return "".join(traceback.format_exception(error))
    import io

    text = io.StringIO()
    sys.print_exception(error, text)
    return text.getvalue()
