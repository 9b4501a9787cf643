"""Finds where this firmware keeps what the sampler reads. It is loaded only while starting.

None of these layouts is public, so each is found by planting something known and looking for it. A
pointer is followed only after it has been shown to lie in the C stack, or to be an object's.
docs/sampling.md explains terms such as "nlr buffer".
"""

# mypy: disable-error-code="attr-defined, call-overload"
import gc
import struct
import sys
from array import array
from time import ticks_us

import micropython

if False:
    from typing import Any

    from micropython import ptr8, uint

WIDTH = struct.calcsize(b"P")
_STACK_MARGIN = 256  # the bytes of C stack that rp2 leaves beyond the recursion limit
_OVERRUN = 384  # how far past those an interrupt may reach

# These are Thumb instructions. They are numbers because the assembler lacks most of them.
_GUARD = b"""
@micropython.asm_thumb
def read(r0):
    align(4)
    data(2, 0xA40B)  # r4 = the address of the constants
    data(2, 0xCC21)  # r0 = the floor; r5 = the sampler's state
    data(2, 0x4585, 0xD311)  # if the stack pointer is below the floor, go to the end
    data(2, 0xCC41, 0x2100, 0x2200, 0x47B0)  # r0 = ticks_us(), by the C function in r6
    data(2, 0x0006, 0xB460, 0x466B)  # push the state and that time, as two arguments
    data(2, 0xCC41, 0x2102, 0x2200, 0x47B0, 0xB002)  # r0 = sample(state, time)
    data(2, 0x2801, 0xD003)  # if that is the small int 0, go to the end
    data(2, 0xCC41, 0x2100, 0x2200, 0x47B0)  # on_due()
    data(2, 0x2000, 0xE00F)  # the end: return 0, and skip the constants
    data(4, %d, %d, %d, %d, %d, %d, %d, %d)
"""


@micropython.viper
def read(start: uint, size: int) -> uint:
    """This uses no global, so it pushes no nlr buffer, and its caller's is the newest."""
    value = uint(0)
    while size:
        size -= 1
        byte = ptr8(start)[0 + size]
        value = value << 8 | uint(byte)
    return value


def word(start: int, index: int = 0) -> int:
    return read(start + index * WIDTH, WIDTH)


def addressof(value: "Any") -> int:
    """On 32 bits, `id` gives a wrong number for an address between 1 and 2 GB."""
    return struct.unpack(b"P", bytes(array(b"O", [value])))[0]


def check(value: "Any", name: bytes) -> None:
    if not value:
        raise ValueError((b"this firmware's %s not as the sampler expects" % name).decode())


def find() -> "tuple[int, int, list[int], int, int, int, int, bool]":
    """Finds the firmware's layout, and raises ValueError on any doubt.

    Returns the address of nlr_top, the end of the C stack, the VM's return addresses, that of the
    scheduler, a frame's offset from its nlr buffer, the shift and tag of a qstr (an interned
    string), and whether a collection can be told from a locked heap.
    """
    # sys.modules lies inside the VM's state, shortly after the main thread's own.
    top, wanted = addressof(sys.modules), addressof(word.__globals__)
    for _ in range(200):
        if word(top, -1) == wanted:
            break
        top -= WIDTH
    else:
        raise ValueError("the sampler can be started only from the main thread")
    high = word(top, -5)
    low = high - word(top, -4)
    check(high - low < 1 << 26 and low < word(top) < high, b"C stack is")

    marks: set[int] = set()
    offsets = set(range(-24, 64))
    frame = 0

    def link_above(count: int) -> int:
        """The nlr buffer of the function so many calls above this one."""
        link = read(top, WIDTH)
        for _ in range(count):
            link = word(link)
            check(low < link < high and not link % WIDTH, b"exception handlers are")
        return link

    class Probe:
        def __getitem__(self, _: "Any") -> None:
            """Keep the offsets from the caller's nlr buffer at which the planted frame is."""
            link = link_above(2)
            marks.add(word(link, 2))
            for index in list(offsets):
                if link + index * WIDTH >= high or word(link, index) != frame:
                    offsets.remove(index)

        __add__ = __call__ = __getitem__

        def __iter__(self) -> "Any":
            return self

        def __next__(self) -> None:
            raise StopIteration

    def exercise(value: "Any") -> "Any":
        # Stale copies of the pointer to a frame lie about on the C stack. So look from within
        # several opcodes, and after each way in which the VM recovers from an exception.
        value(0), value[0], value + 0  # noqa: B018
        yield
        try:
            raise KeyError
        except KeyError:
            value(0)
        try:
            [][0]  # noqa: B018
        except IndexError:
            value[0]
        for _ in value:
            pass
        value(0)
        yield from value
        value(0)

    for generator in (exercise(Probe()), exercise(Probe())):
        frame = addressof(generator) + 2 * WIDTH
        for _ in generator:
            pass
    check(offsets and len(marks) <= 3, b"frames are")
    # Words 3 to 11 of an nlr buffer hold registers, and so never change. They are the best choice.
    offset = WIDTH * min(offsets, key=lambda index: (not 3 <= index < 12, abs(index)))

    def position_in(function: "Any") -> int:
        link = link_above(2)
        frame = word(link + offset)
        check(word(link, 2) in marks and low < frame < high, b"frames are")
        check(word(frame) == addressof(function), b"frames are")
        return word(frame, 1)

    def caller(value: "Any", function: "Any") -> int:
        return value(function)  # A frame this small is on the C stack.

    at = addressof(caller)
    ip, context, code = caller(position_in, caller), word(at, 1), word(at, 3)
    check(getattr(sys.implementation, "_mpy", 0) & 255 == 6, b"bytecode is")
    check(0 < ip - code < 40 and word(context, 1) == wanted, b"functions are")
    check(read(ip, 1) >> 2 == 13 and word(context, 2) > 0xFFFF, b"functions are")
    # The name's index follows a signature and a size, which each take one byte here.
    name = addressof(caller.__name__)
    shift, tag = (3, 2) if name & 7 == 2 else (4, 6)
    index = read(code + 2, 1)
    if index > 127:
        index = (index & 127) << 7 | read(code + 3, 1)
    check(read(word(context, 2) + 2 * index, 2) << shift | tag == name, b"names are")

    # The lock's lowest bit means "collecting". In older firmware, a collection locks the heap.
    lock = top - 3 * WIDTH
    micropython.heap_lock()
    step = read(lock, 2)
    micropython.heap_unlock()
    check(step in (1, 2) and not read(lock, 2), b"heap lock is")

    found = [1]  # No return address is 1.
    if hasattr(micropython, "schedule"):
        micropython.schedule(lambda _: found.append(word(link_above(2), 2)), None)
        for _ in range(40):  # Each jump runs one pending callback.
            pass
        for _ in range(16):  # The queue would keep this module alive until it is overwritten.
            micropython.schedule(id, None)
        check(found[-1] not in marks, b"callbacks are")
    return top, low, list(marks), found[-1], offset, shift, tag, step == 2


def count() -> int:
    """The address of the allocator's count of blocks since the last collection, or 0.

    `allocator.counter` finds the same, but loading it would leave 1 kB of names on the heap.
    """
    threshold: Any = getattr(gc, "threshold", None)
    if not threshold:
        return 0
    # The threshold is stored in blocks, right after the count.
    usual, block, start = threshold(), 4 * WIDTH, addressof(sys.modules)
    try:
        threshold(0x1357AC * block)
        for at in range(start, start + 4096 * WIDTH, WIDTH):
            if read(at + WIDTH, 4) == 0x1357AC:
                gc.collect()
                before = read(at, 4)
                bytearray(40 * block)
                return at if before < 24 and 40 < read(at, 4) - before < 64 else 0
    finally:
        threshold(usual)
    return 0


def end_of_heap(stack_end: int) -> int:
    """On rp2, allocates the heap's last blocks so that no object gets them. Gives their address.

    The C stack grows down towards them. At the recursion limit the firmware alone overruns it by
    136 bytes, and by 296 if the timer's interrupt comes just then.
    """
    if sys.platform != "rp2":
        return 0
    end, pieces = stack_end - _STACK_MARGIN, []

    def take(size: int) -> int:
        pieces.append([0] * (size // WIDTH))
        return word(addressof(pieces[-1]), 3)

    try:
        gc.collect()
        size = gc.mem_free() // 32 * 16  # too large for any hole
        at = take(size) + size
        size = end - _OVERRUN - at
        at = take(size) + size
        while take(end - at) < at:  # The first ones go into holes.
            pass
        return word(addressof(pieces.pop()), 3)
    except MemoryError:  # Those blocks are in use already.
        return 0
    finally:
        for piece in pieces:
            piece.clear()  # This frees it at once.


def guard(floor: int) -> "Any":
    """Gives a function that makes a timer's callback, which does nothing on a nearly full stack.

    Calling any Python function there raises an exception, and printing that raises another, out of
    the interrupt. The board then hangs. Only a call of assembly does not check the stack.
    """

    def slot(kind: type, position: int) -> int:
        """A type has a byte for each of its 12 slots, which says where after them that slot is."""
        return word(addressof(kind), 4 + read(addressof(kind) + 8 + position, 1))

    # Native modules define types too, so their layout changes only with the version of .mpy files.
    check(WIDTH == 4 and slot(KeyError, 10) == addressof(LookupError), b"types are")
    calls = {slot(type(function), 2) for function in (word, read, ticks_us)}
    check(len(calls) == 3 and all(call & 1 for call in calls), b"types are")

    def guarded(state: "Any", sample: "Any", on_due: "Any") -> "Any":
        """The callback does `if sample(state, ticks_us()): on_due()`."""
        words = [floor, addressof(state)]
        for function in (ticks_us, sample, on_due):
            words += [addressof(function), slot(type(function), 2)]
        scope: dict[str, Any] = {}
        try:
            exec(_GUARD % tuple(words), scope)
        except (SyntaxError, NameError):
            raise ValueError("the sampler needs Arm assembly, which this firmware cannot compile")
        return scope["read"]

    return guarded
