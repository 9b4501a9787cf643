"""A Tracer's quick calls (_details.py), on top of _fast.py."""

import micropython

from . import _fast, const
from ._fast import annotate, pop, push

if False:
    from typing import Any

_DELEGATE_WORD = const(-0x1FFFFFE7)
_INSTRUCTION = const(0x7C)
_BIAS = const(0x1000000)
_HANDLE_BITS = const(18)
_HANDLE_BIT = const(0x20000)
_DELEGATE_BIT = const(0x10000)
_DETAIL_NOTE = const(0x4000)
_OUTER_NOTE = const(0x8000)
_LARGE = const(2)
_CURRENT = const(5)


class Viper(_fast.Viper):
    """What this cannot do goes on to the general path."""

    @micropython.native
    def start_slowly(self, name: "Any", chain_id: "Any", debug_handle: "Any") -> "Any":
        """Does `start_profiling` where that has more to do than take the current instruction."""
        try:
            key = self.quick[name]
            if key and chain_id == -1:
                key = self.open(key, 0)
            elif key and not (debug_handle >> _HANDLE_BITS or chain_id >> 6):
                word = (chain_id << _HANDLE_BITS | debug_handle) - _BIAS << 5 | _INSTRUCTION & 31
                entry = push(self.address, key + _HANDLE_BIT, self.coarse(), self.fine())
                if entry and not annotate(self.address, entry, word):
                    self.log.notes[entry | _DETAIL_NOTE] = word
                key = entry or self.open(key + _HANDLE_BIT, word)
            else:
                key = 0
            if key != 0:
                return key
        except Exception:
            pass
        return self.log.start_carefully(name, chain_id, debug_handle)

    @micropython.native
    def start_delegate(self, name: "Any", delegate_debug_index: "Any") -> "Any":
        """Does `start_profiling_delegate`."""
        try:
            word = delegate_debug_index
            if (not word >> 24 if name is None else word == -1) and not self.log.gate:
                key = self.quick[name] + _DELEGATE_BIT
                word = (word << 5) + _DELEGATE_WORD
                entry = push(self.address, key, self.coarse(), self.fine())
                if entry and not annotate(self.address, entry, word):
                    self.log.notes[entry | _DETAIL_NOTE] = word
                key = entry or self.open(key, word)
                if key != 0:
                    return key and key + _OUTER_NOTE
        except Exception:
            pass
        return self.log.start_delegate_generally(self.log.identity(name, delegate_debug_index))

    @micropython.native
    def end_delegate(self, entry: "Any", metadata: "Any" = None) -> "Any":
        """Does `end_profiling_delegate`."""
        try:
            key = entry ^ _OUTER_NOTE
            if metadata is None and pop(self.address, key, self.coarse(), self.fine()):
                return True
        except Exception:
            pass
        return type(self.log).end_delegate(self.log, entry, metadata)

    def begin(self, number: int) -> "Any":
        """Does `Tracer.begin` in the usual case, and gives 0 in any other."""
        number = (number & 63) << 24 | number >> 6 << 18
        try:
            return push(self.address, number, (self.coarse)(), (self.fine)())
        except Exception:
            return 0

    def follow(self, instruction: int) -> None:
        """Take note of the log's new `instruction`."""
        self.array[self.size + _CURRENT] = instruction & _LARGE or instruction
