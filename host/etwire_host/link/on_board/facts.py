"""What `run` must know of the package that is installed on the board."""

import etwire

if False:
    from typing import Any


def _etwire_facts() -> "tuple[Any, ...]":
    """Its version, where `Tracer()` writes as `etwire flash` set it, and a UART's description."""
    version = etwire.__version__
    try:
        from etwire._board import configure
    except ImportError:
        return version, "console", ""
    link = configure(None, None)[0]
    if link is None:
        return version, "console", ""
    if hasattr(link.sink, "connected"):
        return version, "data", ""
    baud = getattr(link.sink, "baudrate", None)
    return version, "uart", "baudrate=" + str(baud) if baud else repr(link.sink)
