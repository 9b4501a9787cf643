"""A Tracer's quick calls (_details.py), on top of _fast.py.

Most are bytecode, as machine code would take five times the heap and save only a tenth of the time.
"""

import micropython

from . import _fast, const
from ._details import detail_of
from ._fast import pop

if False:
    from typing import Any

_DELEGATE_WORD = const(-0x1FFFFFE7)
_HANDLE_BIT = const(0x20000)
_DELEGATE_BIT = const(0x10000)
_OUTER_NOTE = const(0x8000)
_LARGE = const(2)
_CURRENT = const(5)

_type, _int, _str = type, int, str  # A global is found much sooner than a built-in.


class Viper(_fast.Viper):
    """What this cannot do goes on to the general path."""

    def start_slowly(self, name: "Any", chain_id: "Any", debug_handle: "Any") -> "Any":
        """Does `start_profiling` where that has more to do than take the current instruction."""
        key = _type(name) is _str and self.quick.get(name)
        if key:
            detail = 0 if chain_id == -1 else detail_of(chain_id, debug_handle)
            if not detail & _LARGE:
                key = self.open(key + (detail and _HANDLE_BIT), detail)
                if key != 0:
                    return key
        return self.log.start_generally(name, chain_id, debug_handle)

    def start_delegate(self, name: "Any", delegate_debug_index: "Any") -> "Any":
        """Does `start_profiling_delegate`."""
        key = -1
        if _type(delegate_debug_index) is _int and not self.log.gate:
            if name is None:
                if not delegate_debug_index >> 24:
                    key = 0
            elif delegate_debug_index == -1 and _type(name) is _str:
                key = self.quick.get(name, -1)
        if key >= 0:
            key = self.open(key + _DELEGATE_BIT, (delegate_debug_index << 5) + _DELEGATE_WORD)
            if key != 0:
                return key and key + _OUTER_NOTE
        return self.log.start_delegate_generally(self.log.identity(name, delegate_debug_index))

    @micropython.native
    def end_delegate(self, entry: "Any", metadata: "Any" = None) -> "Any":
        """Does `end_profiling_delegate`."""
        try:
            if metadata is None and pop(self, entry ^ _OUTER_NOTE):
                return True
        except Exception:
            pass
        return type(self.log).end_delegate(self.log, entry, metadata)

    def follow(self, instruction: int) -> None:
        """Take note of the log's new `instruction`."""
        self.array[self.size + _CURRENT] = instruction & _LARGE or instruction
