"""The viper versions of a Tracer's quick calls. Each falls back on the plain version."""

import micropython

from . import const
from ._fast import pop, push

if False:
    from typing import Any

_DELEGATE = const(0x79)
_BIAS = const(0x1000000)
_OUTER_BIT = const(0x8000)
_DELEGATE_BIT = const(0x10000)


@micropython.native
def start_profiling_delegate(self: "Any", name: "Any", delegate_debug_index: int) -> "Any":
    """Open a delegate's event, which has either a name and the id -1, or None and an id."""
    try:
        is_valid = not delegate_debug_index >> 24 if name is None else delegate_debug_index == -1
        if is_valid and not self._gate:
            entry = (delegate_debug_index << 5) + ((_DELEGATE & 31) - (_BIAS << 5))
            entry = push(self, self._keys[name] | _DELEGATE_BIT, entry)
            if entry:
                return entry ^ _OUTER_BIT
    except Exception:  # the general path meets it again, and counts it
        pass
    return self._start_delegate(name, delegate_debug_index)


@micropython.native
def end_profiling_delegate(self: "Any", entry: "Any", metadata: "Any" = None) -> "Any":
    """End a delegate's event, with the chain and handle current now. Metadata is any buffer."""
    try:
        if metadata is None and entry and pop(self, entry ^ _OUTER_BIT):
            return True
    except Exception:
        pass
    return self._end_delegate(entry, metadata)
