"""A tracer for MicroPython and CircuitPython boards. Its manual is docs/device-api.md.

Importing the package loads nothing else: `__getattr__` loads each name when it is first used.
"""

try:
    from micropython import const
except ImportError:
    const = int  # type: ignore[assignment]

if False:  # for type checkers
    from collections.abc import Callable
    from typing import Any

    from . import clocks as clocks
    from . import hooks as hooks
    from . import sinks as sinks
    from . import ure as ure
    from .clock import Clock as Clock
    from .error import Error as Error
    from .filter import ETDumpFilter as ETDumpFilter
    from .recorder import FlightRecorder as FlightRecorder
    from .scalar_type import ScalarType as ScalarType
    from .spans import SpanTracer as SpanTracer
    from .tensor import Tensor as Tensor
    from .tracer import Tracer as Tracer

__version__ = "0.2.0"

on_open: "Callable[[Any], None] | None" = None  # called with each new tracer
_default: "Tracer | None" = None


def default_tracer(**settings: "Any") -> "Tracer":
    """The program's shared tracer. The call that creates it may pass Tracer's keywords."""
    global _default
    if not _default or _default.closed():
        _default = made = __getattr__("Tracer")(**settings)
        return made
    if settings:
        raise ValueError("the default tracer exists")
    return _default


def __getattr__(name: str) -> "Any":
    home = {
        "ETDumpFilter": "filter",
        "FlightRecorder": "recorder",
        "ScalarType": "scalar_type",
        "SpanTracer": "spans",
    }.get(name, name.lower())
    try:
        found = __import__("etwire." + home, None, None, ("",))
    except ImportError:
        raise AttributeError(name)
    globals()[name] = found = found if home == name else getattr(found, name)
    return found
