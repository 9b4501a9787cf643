"""Sends the traceback with which a script ended. It is loaded only then."""

from etwire import profiler
from etwire.profiler.exhaustion import traceback_of

if False:
    from typing import Any

_TRACEBACK = 114  # a kind of record
_PIECE = 120
_LONGEST = 2400  # bytes; of a deep recursion, the innermost frames are kept
_LONGEST_LINE = 200


def tell(error: "Any") -> bool:
    """Call it during a send. The first line names the exception's class."""
    lines = [line[:_LONGEST_LINE] for line in traceback_of(error).split("\n")]
    text = type(error).__name__.encode() + b"\n" + "\n".join(lines).encode()[-_LONGEST:]
    for at in range(0, len(text), _PIECE):
        profiler.put(_TRACEBACK, text[at : at + _PIECE])
    return True
