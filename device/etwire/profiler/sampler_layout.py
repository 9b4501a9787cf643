"""Finds where this firmware keeps what the sampler reads. It is loaded only while starting.

None of these layouts is public, so each is found by planting something known and looking for it.
A pointer is followed only after it has been shown to lie in the C stack or to equal an object's id.
"""

import struct
import sys
from array import array

import micropython

if False:
    from typing import Any

    from micropython import ptr8, ptr16, ptr32, uint

WIDTH = struct.calcsize("P")
_REGISTERS = range(3, 12)  # the words of an nlr buffer that hold registers, and so never change


@micropython.viper
def _word(address: uint, width: int) -> uint:
    """Naming no global, this pushes no nlr buffer, and so sees its caller's as the newest."""
    p = ptr32(address)
    value = uint(p[0])
    if width == 8:
        high = uint(p[1])
        value |= high << 16 << 16
    return value


def word(address: int, index: int = 0) -> int:
    return _word(address + index * WIDTH, WIDTH)


def address_of(thing: "Any") -> int:
    """On 32 bits, `id` gives a wrong number for an address between 1 and 2 GB."""
    return struct.unpack("P", bytes(array("O", [thing])))[0]


def _require(holds: "Any", what: str) -> None:
    if not holds:
        raise ValueError("this firmware's %s not laid out as the sampler expects" % what)


class _Ends:
    """An iterator that ends by raising, which makes the VM push its nlr buffer again."""

    def __iter__(self) -> "Any":
        return self

    def __next__(self) -> None:
        raise StopIteration


class Layout:
    """Raises ValueError on any doubt."""

    width = WIDTH
    address_of = staticmethod(address_of)

    def __init__(self) -> None:
        self._find_thread()
        self.vm_marks: set[int] = set()
        self._offsets = set(range(-24, 64))
        self._frame = 0
        for _ in range(2):
            self._observe_a_generator()
        _require(self._offsets and len(self.vm_marks) <= 3, "frames are")
        self.frame_at = WIDTH * min(self._offsets, key=lambda i: (i not in _REGISTERS, abs(i)))
        self._check_a_function()
        self._find_lock()
        self._find_callback_mark()

    def _find_thread(self) -> None:
        # sys.modules lies inside the VM's state, shortly after the main thread's own.
        at, wanted = address_of(sys.modules), address_of(globals())
        for _ in range(200):
            at -= WIDTH
            if word(at) == wanted:
                break
        else:
            raise ValueError("the sampler found no main thread's state: was it started in another?")
        self.top = at + WIDTH
        self._stack_top, size = word(self.top, -5), word(self.top, -4)
        self.stack_end = self._stack_top - size
        _require(size < 1 << 26 and self._is_on_stack(word(self.top)), "C stack is")

    def _is_on_stack(self, address: int) -> bool:
        return self.stack_end < address < self._stack_top and not address % WIDTH

    def _buffer(self, steps: int) -> int:
        """The nlr buffer of the function so many calls above this one."""
        link = _word(self.top, WIDTH)
        for _ in range(steps):
            link = word(link)
            _require(self._is_on_stack(link), "exception handlers are")
        return link

    def _look(self, _: "Any" = None) -> None:
        """Keep the offsets from the caller's nlr buffer at which the planted frame is found."""
        link = self._buffer(2)
        self.vm_marks.add(word(link, 2))
        self._offsets = {
            index
            for index in self._offsets
            if self._is_on_stack(link + index * WIDTH) and word(link, index) == self._frame
        }

    __getitem__ = __add__ = _look

    def _observe_a_generator(self) -> None:
        # A generator's frame is two words into it. Stale copies of that pointer lie about on the
        # C stack, so look from within several opcodes, and after each way that the VM recovers.
        def steps() -> "Any":
            self._look()
            self[0]
            self + 0
            yield
            try:
                raise KeyError
            except KeyError:
                self._look()
            try:
                [][0]  # noqa: B018
            except IndexError:
                self[0]
            for _ in _Ends():
                pass
            self._look()
            yield from _Ends()
            self._look()

        self._generator = steps(), getattr(self, "_generator", None)  # each at a new address
        self._frame = address_of(self._generator[0]) + 2 * WIDTH
        for _ in self._generator[0]:
            pass

    def _callers_ip(self, caller: "Any") -> int:
        link = self._buffer(2)
        frame = word(link + self.frame_at)
        _require(word(link, 2) in self.vm_marks and self._is_on_stack(frame), "frames are")
        _require(word(frame) == address_of(caller), "frames are")
        return word(frame, 1)

    def _check_a_function(self) -> None:
        def planted(layout: "Any", itself: "Any") -> int:
            return layout._callers_ip(itself)  # so small a frame is on the C stack

        function = address_of(planted)
        ip, context, code = planted(self, planted), word(function, 1), word(function, 3)
        _require(0 < ip - code < 200 and word(context, 1) == address_of(globals()), "functions are")
        _require(getattr(sys.implementation, "_mpy", 6) & 255 == 6, "bytecode is")
        # The table of a module's names is missing from firmware that cannot load .mpy files.
        names = word(context, 2)
        _require(names > 0xFFFF, "names are")
        wanted = address_of(planted.__name__)
        for self.name_shift, self.name_tag in ((3, 2), (4, 6)):  # noqa: B020
            if wanted & (1 << self.name_shift) - 1 == self.name_tag:
                break
        else:
            _require(False, "strings are")
        # The prelude is a signature, a size and the name's index. The first two are short here.
        at = code + 1 + (_byte(code) >> 7)
        at += 1 + (_byte(at) >> 7)
        index = _byte(at) if _byte(at) < 128 else (_byte(at) & 127) << 7 | _byte(at + 1)
        at = names + 2 * index
        _require(_byte(at) | _byte(at + 1) << 8 == wanted >> self.name_shift, "names are")

    def _find_lock(self) -> None:
        # Since 1.25 the lowest bit means "collecting". Before, a collection just locked the heap.
        at = self.top - 3 * WIDTH
        micropython.heap_lock()
        step = _half(at)
        micropython.heap_unlock()
        _require(step in (1, 2) and not _half(at), "heap lock is")
        self.tells_collections = step == 2

    def _find_callback_mark(self) -> None:
        self.callback_mark = 1  # no return address is 1

        def note(_: "Any") -> None:
            self.callback_mark = word(self._buffer(2), 2)

        if hasattr(micropython, "schedule"):
            micropython.schedule(note, None)
            for _ in range(100):  # each jump runs one pending callback
                pass
            _require(self.callback_mark not in self.vm_marks, "callbacks are")


@micropython.viper
def _byte(address: uint) -> int:
    return ptr8(address)[0]


@micropython.viper
def _half(address: uint) -> int:
    return ptr16(address)[0]
