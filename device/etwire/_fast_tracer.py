"""The viper versions of a Tracer's quick calls (_details.py), on top of _fast.py."""

import micropython

from . import _fast, _log, const
from ._fast import pop, push, push_again

if False:
    from typing import Any

_DELEGATE = const(0x79)
_INSTRUCTION = const(0x7C)
_BIAS = const(0x1000000)
_HANDLE_BITS = const(18)
_HANDLE_BIT = const(0x20000)
_DELEGATE_BIT = const(0x10000)
_OUTER_NOTE = const(0x8000)
_LARGE = const(2)
_CURRENT = const(5)


class Viper(_fast.Viper):
    """What this cannot do, or what raises here, goes on to the general path."""

    @micropython.native
    def start(self, name: "Any", chain_id: "Any" = -1, debug_handle: "Any" = 0) -> "Any":
        """Does `start_profiling`."""
        try:
            key = self.quick[name]
            if key:
                if chain_id == -1:
                    entry = push(self, key, 0)
                    if entry:
                        return entry
                    entry = push_again(self, key, 0)
                elif debug_handle >> _HANDLE_BITS or chain_id >> 6:
                    entry = 0
                else:
                    word = (
                        chain_id << _HANDLE_BITS | debug_handle
                    ) - _BIAS << 5 | _INSTRUCTION & 31
                    key |= _HANDLE_BIT
                    entry = push(self, key, word) or push_again(self, key, word)
                if entry != 0:
                    return entry
            elif key is False and self.log.window and chain_id == -1:
                return key
        except Exception:
            pass
        return self.log.start_generally(name, chain_id, debug_handle)

    @micropython.native
    def start_delegate(self, name: "Any", delegate_debug_index: "Any") -> "Any":
        """Does `start_profiling_delegate`."""
        try:
            word = delegate_debug_index
            if (not word >> 24 if name is None else word == -1) and not self.log.gate:
                key = self.quick[name] | _DELEGATE_BIT
                word = (word << 5) + ((_DELEGATE & 31) - (_BIAS << 5))
                entry = push(self, key, word) or push_again(self, key, word)
                if entry != 0:
                    return entry and entry + _OUTER_NOTE
        except Exception:
            pass
        return self.log.start_delegate_generally(self.log.identity(name, delegate_debug_index))

    @micropython.native
    def end_delegate(self, entry: "Any", metadata: "Any" = None) -> "Any":
        """Does `end_profiling_delegate`."""
        try:
            if entry:
                entry ^= _OUTER_NOTE
                if metadata is None and pop(self, entry):
                    return True
        except Exception:
            pass
        return entry and _log.finish(self.log, entry, metadata)

    def open(self, key: int) -> int:
        """Does `_details.open_quickly`."""
        try:
            return push(self, key, 0)
        except Exception:
            return 0

    def follow(self, instruction: int) -> None:
        """Take note of the log's new `instruction`."""
        self.array[self.size + _CURRENT] = instruction & _LARGE or instruction
