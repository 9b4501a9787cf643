"""Keeps the profiler together at the bottom of the heap. A linked profiler loads this first.

What stays must not lie among what is freed after the set-up. The program's small objects would go
into the holes, and its heap would then fragment in other ways than without the profiler.
"""

import gc
import sys

gc.collect()  # the garbage from loading

from etwire import profiler  # noqa: E402

if False:
    from typing import Any

_ROOM = 6000  # bytes, for all that a set-up makes


def load_high(load: "Any") -> "Any":
    """Loads set-up code above a free stretch, into which what it makes will then go.

    `load` imports a function from that module, and gives it. So does this.
    """
    names = load().__globals__  # Its names are never freed, so this first time puts them low.
    del sys.modules[names["__name__"]]
    names.clear()  # Otherwise one stale pointer in the C stack could keep all of it.
    gc.collect()
    room = [0] * (min(_ROOM, gc.mem_free() // 8) // 4)  # type: ignore[attr-defined]
    function = load()
    room.clear()
    gc.collect()
    return function


def settle() -> None:
    """Once the set-up's code is unloaded, the buffer can move down to where that was."""
    gc.collect()
    if profiler.buffer:
        profiler.buffer = bytearray(profiler.buffer)
