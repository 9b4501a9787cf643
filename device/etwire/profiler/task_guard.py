"""Passes a MemoryError that has ended an asyncio task to `survived`."""

import sys

from . import facts

if facts.HAS_PROBES or facts.MEMORY:  # Plain sampling must stay light, and loads it when needed.
    from . import survived  # noqa: F401

if False:
    from typing import Any

_TASK = 1  # what the error ended


def guard() -> None:
    """Called as the event loop starts. A program's own handler of exceptions is left in place."""
    try:
        loop = sys.modules["asyncio"].get_event_loop()
        loop.set_exception_handler(loop.get_exception_handler() or _handle)
    except (KeyError, AttributeError):
        pass


def _handle(loop: "Any", context: "Any") -> None:
    if isinstance(context["exception"], MemoryError):
        try:
            from .survived import handled

            handled(context["exception"], _TASK)
        except Exception:
            pass  # There is no room for it. The task's own exception is the one to show.
    loop.default_exception_handler(loop, context)
