"""The sampler's interrupt handler. docs/sampling.md describes the records that it writes.

It is viper, because bytecode is too slow, and would raise a pending Ctrl-C inside the interrupt.
sampler_thumb does the same on ARM processors, in a quarter of the heap.

Viper indexes at most 32 bits, so a pointer is read as `p[0] | p[1] << 16 << 16`. On a 32-bit
processor the second half shifts out to nothing.

The code also works around two bugs in viper. MicroPython 1.26 and 1.27 overwrite a bare variable
that is used as an index, so every such index is written as a sum. Before 1.21, `p[constant]`
overwrites a value that was computed to its left.
"""

# mypy: disable-error-code="attr-defined"
import sys
from time import ticks_us

import micropython
from micropython import const

from etwire import profiler

from . import portable

if False:
    from typing import Any
    from typing import Any as object  # viper takes only its own type names

    from micropython import ptr8, ptr16, ptr32

# The words of `state`. A pointer takes two. sampler_setup fills in those up to _PATIENCE.
_TOP = const(0)  # where the main thread keeps its newest nlr buffer
_COUNTER = const(2)  # where the allocator counts the blocks since the last collection
_WIDTH = const(4)  # of a pointer, in bytes
_FLOOR = const(5)  # below this address, the C stack has no room for a call
_VM_MARKS = const(6)  # three return addresses, which show that the VM pushed an nlr buffer
_CALLBACK_MARK = const(9)
_FRAME_AT = const(10)  # bytes from an nlr buffer to the pointer to its frame, plus 256
_NAME_SHIFT = const(11)  # the shift and the tag that turn a qstr into a string object
_NAME_TAG = const(12)
_HASH = const(13)  # a multiplier
_STEP = const(14)  # words in a sample before its frames: 2 with the allocator's counter, else 1
_PATIENCE = const(15)  # samples after which to send
_SHORT = const(16)  # a flag that is set for the second sample of a pair
_DOUBT = const(17)  # how likely the interrupted code is to be in the console's driver: see `tick`
_HEADER = const(18)  # the last sample's flags, depth and count of shared frames
_LAST = const(19)  # its time, on a clock that stands still while the profiler sends
_BLOCKS = const(20)
_NEW = const(21)  # the first free place in `held`
_AT = const(22)  # where the next sample goes
_TICKS = const(23)  # samples taken since the last send
_LOST = const(24)
_SOURCE = const(25)  # where `copy` reads
_CALLEES = const(27)  # `print`, sys.stdout, then the built-in functions and streams that wait
_NOW = const(41)  # the stack being read, innermost frame first
_SEEN = const(65)  # 16 bits of the number of each function that the host has been told of
_BEFORE = const(129)  # the frame last seen at each depth, outermost first
_SAMPLES = const(153)
_ENOUGH = const(_SAMPLES + 80)
_FULL = const(_SAMPLES + 120)  # The longest sample still fits after this.

_DEPTH = const(24)
_HELD = const(34)
_MASK = const(0x3FFFFFFF)
_BUSY = const(3)  # these two are words of the profiler's session
_SPENT = const(11)

# sampler_setup provides these.
state: "Any" = None
held: "Any" = None  # `state`, a scratch place, then pairs of a new function and its number
session: "Any" = None
send: "Any" = None  # gets the samples sent


@micropython.viper
def tick(_: object):  # type: ignore[no-untyped-def]
    s = ptr32(state)
    blocks = ptr32(s[_COUNTER] | s[_COUNTER + 1] << 16 << 16)[0]
    growth = blocks - s[_BLOCKS]
    s[_BLOCKS] = blocks
    if session[_BUSY]:
        return
    width = s[_WIDTH]
    link = s[_TOP] | s[_TOP + 1] << 16 << 16
    room = ptr32(link)[0] - s[_FLOOR]
    # The flags are 1 during a collection, 2 in a callback, 4 after a collection, and 16 for each
    # function that waits among the innermost frame's values.
    flags = s[_SHORT] | ptr8(link - 3 * width)[0] & 1
    flags |= growth >> 27 & 4

    # Each running Python function has an nlr buffer, which is MicroPython's setjmp, on a list.
    depth = 0
    number = 0
    doubt = 0  # 1 in a call, 2 near `print`, and 4 for each handler above the innermost frame
    while depth < _DEPTH:
        p = ptr32(link)
        link = p[0] | p[1] << 16 << 16
        if not link:
            break
        i = ptr32(link + width + width)[0]
        if i == s[_CALLBACK_MARK]:
            flags |= 2  # The code that a callback interrupted is not its caller.
            break
        if i != s[_VM_MARKS] and i != s[_VM_MARKS + 1] and i != s[_VM_MARKS + 2]:
            if not depth:
                doubt += 4
            continue
        p = ptr32(link + s[_FRAME_AT] - 256)
        frame = p[0] | p[1] << 16 << 16
        p = ptr32(frame + width)
        ip = p[0] | p[1] << 16 << 16
        if not depth and ptr8(ip)[0] >> 2 == 13:  # the four opcodes that call
            # What is being called stays among the frame's values until it returns.
            doubt += 1
            slot = ptr16(frame + 3 * width)[0]
            while slot:
                key = ptr32(frame + (slot + 4) * width)[0]
                i = _CALLEES
                while i < _NOW and key != s[0 + i]:
                    i += 1
                if i < _CALLEES + 2:
                    doubt |= 2
                elif i < _NOW:
                    flags |= (flags & 16) + 16
                slot -= 1
        p = ptr32(frame)
        function = p[0] | p[1] << 16 << 16
        code = ptr32(function + 3 * width)[0]
        # A function's number is a hash, as the address of its code may be reused after a
        # collection.
        key = ptr32(function + width)[0]
        key = s[_HASH] * (code + (key << 7)) >> 14 & 0x3FFFF
        if key == number:
            continue  # A function that calls itself is one frame.
        number = key
        s[_NOW + depth] = key << 14 | ip - code & 0x3FFF
        depth += 1
        seen = ptr16(int(s) + 4 * (_SEEN + (key & 63)))
        key >>= 2
        i = s[_NEW]
        if key != seen[0] and key != seen[1] and i < _HELD:
            seen[1] = seen[0]
            seen[0] = key
            p = ptr32(int(ptr8(held)) + i * width)
            p[0] = function
            p[1] = function >> 16 >> 16
            ptr32(int(p) + width)[0] = number + number + 1  # as a small int
            s[_NEW] = i + 2
    s[_DOUBT] = doubt

    # Time goes in units of 16 microseconds. What a sample cannot hold is left for the next.
    key = int(ticks_us()) - int(session[_SPENT])
    i = s[_LAST]
    elapsed = key - i >> 4 & _MASK >> 4
    if elapsed > 0xFFFF:
        elapsed = 0xFFFF
    s[_LAST] = i + (elapsed << 4)
    at = s[_AT]
    if at > _FULL:
        s[_LOST] = s[_LOST] + 1
    else:
        # Outer frames that are the same as when last seen are only counted.
        header = ptr16(int(s) + 4 * at)
        s[1 + at] = blocks
        at += s[_STEP]
        first = at
        flags |= depth << 6
        i = _BEFORE
        while depth:
            depth -= 1
            key = s[_NOW + depth]
            if at == first and key == s[0 + i]:
                flags += 1 << 11
            else:
                s[0 + i] = key
                s[0 + at] = key
                at += 1
            i += 1
        previous = ptr16(int(header) - 4 * s[_STEP])
        i = previous[1] + elapsed
        if at == first and flags == s[_HEADER] and i <= 0xFFFF:
            previous[1] = i  # A sample that is the same as the last one only makes that one longer.
        else:
            header[0] = flags
            header[1] = elapsed
            s[_HEADER] = flags
            s[_AT] = at
    i = s[_TICKS] + 1
    s[_TICKS] = i
    if (i > s[_PATIENCE] or at > _ENOUGH) and not room & 0x20000000:
        send()


@micropython.viper
def find(s: ptr32, things: ptr8, index: int, start: int):  # type: ignore[no-untyped-def]
    """Aim `copy` into `things[index]`. For a function, put its file's name in `things[1]`."""
    width = s[_WIDTH]
    p = ptr32(int(things) + index * width)
    thing = p[0] | p[1] << 16 << 16
    p = ptr32(thing + 3 * width)  # an array's items, or a function's code
    start += p[0] | p[1] << 16 << 16
    s[_SOURCE] = start
    s[_SOURCE + 1] = start >> 16 >> 16
    if index:
        p = ptr32(thing + width)  # its module's context
        p = ptr32((p[0] | p[1] << 16 << 16) + width + width)  # the table of that module's names
        index = ptr16(p[0] | p[1] << 16 << 16)[0]
        ptr32(int(things) + width)[0] = s[_NAME_TAG] | index << s[_NAME_SHIFT]


@micropython.viper
def copy(s: ptr32, buffer: ptr8, start: int, size: int):  # type: ignore[no-untyped-def]
    source = ptr8(s[_SOURCE] | s[_SOURCE + 1] << 16 << 16)
    for i in range(size):
        buffer[start + i] = source[0 + i]


def encode(end: int, usual: "Any" = profiler.encode) -> None:
    """In the interrupt the heap is locked, and only the slow encoder can do without it."""
    micropython.heap_lock()
    is_locked = micropython.heap_unlock()
    (portable.encode if is_locked or sys.platform == "linux" else usual)(end)


def wrap(mark: "Any", function: "Any") -> "Any":
    """A stand-in for `__import__`. Native code that names no global runs in its caller's globals,
    which is where older firmware looks to resolve a relative import."""

    @micropython.native
    def __import__(name: "Any", *args: "Any") -> "Any":
        return mark(name, mark(name), function(name, *args))

    return __import__
