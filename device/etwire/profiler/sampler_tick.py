"""The part of the sampler that runs in an interrupt. docs/sampling.md describes the records.

`tick` reads the VM's stack and appends it to a ring of pages, and `send` writes one page as a
frame. All of it is viper, because bytecode would run pending callbacks and raise a pending Ctrl-C
in the middle of whatever the interrupt stopped. Nothing here allocates or raises.

Viper indexes at most 32 bits, so a pointer is read as `p[0] | p[1] << 16 << 16`. On a 32-bit
processor the second half shifts out to nothing. Two bugs in viper shape the code as well.
MicroPython 1.26 and 1.27 clobber a bare variable that is used as an index, so an index is a sum.
Before 1.21, `p[constant]` clobbers a value that was computed to its left.
"""

from array import array
from struct import pack_into
from time import ticks_ms, ticks_us

import micropython
from micropython import const

from etwire import profiler

if False:
    from typing import Any
    from typing import Any as object  # viper takes only its own type names

    from micropython import ptr8, ptr16, ptr32, uint

# The words of `state`. A pointer takes two. sampler_setup fills in those up to _STEP.
_TOP = const(0)  # where the main thread keeps its newest nlr buffer
_COUNTER = const(2)  # where the allocator counts the blocks since the last collection
_WIDTH = const(4)  # of a pointer, in bytes
_FLOOR = const(5)  # below this address, the C stack has no room for our calls
_VM_MARKS = const(6)  # three return addresses, which show that the VM pushed an nlr buffer
_CALLBACK_MARK = const(9)
_FRAME_AT = const(10)  # bytes from an nlr buffer to the pointer to its frame, plus 256
_COLLECTING = const(11)  # the bits of the heap's lock that a collection sets
_NAME_SHIFT = const(12)  # the shift and the tag that turn a qstr into a string object
_NAME_TAG = const(13)
_STEP = const(14)  # words in a sample before its frames: 3 with the allocator's counter, else 2
_PATIENCE = const(15)  # microseconds between sends
_AGE = const(16)
_WAITED = const(17)  # ticks since a send was asked for
_IS_CALM = const(18)  # the interrupted code is certainly not inside the console's driver
_STATUS = const(19)  # the second word of a page, without its length
_SHORT = const(20)  # a flag that sampler_pairs sets for the second sample of a pair
_FOREIGN = const(21)  # nlr buffers that lay above the innermost frame
_OWN_FOREIGN = const(22)  # how many of those the interrupt itself pushes
_SHAPE = const(23)  # the last sample's depth and flags
_LAST = const(24)  # its time, on a clock that leaves out the profiler's work
_BLOCKS = const(25)
_RECORD = const(26)  # where it is, or 0 if it is on an earlier page
_AT = const(27)
_WRITING = const(28)  # the page that is being filled
_READING = const(29)  # the oldest page that has not been sent
_DEBT = const(30)  # microseconds that a 115200 baud link still needs for the pages so far
_TICKS = const(31)
_FUNCTION = const(32)  # the argument of `_describe`
_CALLEES = const(34)  # `print`, sys.stdout, then the functions and streams that wait
_CRC_TABLE = const(48)
_NOW = const(65)  # the stack being read, innermost frame first
_BEFORE = const(85)  # the last sample's stack, outermost frame first
_SEEN = const(105)  # the functions that the host has been told of
_RING = const(169)
_PAGE = const(36)  # as a frame, a page just fits the 256 bytes of a USB console's queue
_END = const(_RING + 7 * _PAGE)

_DEPTH = const(20)
_INNER = const(12)  # of a deeper stack, these and the outermost 8 are kept
_CHUNK = const(60)
_MASK = const(0x3FFFFFFF)

# The words of the profiler's own state that the sampler shares.
_SEQUENCE = const(2)
_BUSY = const(3)
_SPENT = const(11)

state = array("I", range(_END + 1))  # a sample may write one word past its end
session: "Any" = None
deliver: "Any" = None  # the timer's module sets this, to get finished pages sent
write: "Any" = None  # write(buffer, size) if the sink is the console
_name: "Any" = array("O", [None])


@micropython.viper
def tick(_: object):  # type: ignore[no-untyped-def]
    s = ptr32(state)
    if session[_BUSY]:
        return
    now = int(ticks_us())
    spent = int(session[_SPENT])
    elapsed = now - s[_LAST] - spent & _MASK
    debt = s[_DEBT] - elapsed
    if debt > 300000:
        return
    if debt < 0:
        debt = 0
    s[_DEBT] = debt
    s[_LAST] = now - spent
    s[_AGE] += elapsed

    width = s[_WIDTH]
    p = ptr32(s[_COUNTER] | s[_COUNTER + 1] << 16 << 16)
    blocks = p[0]
    p = ptr32(s[_TOP] | s[_TOP + 1] << 16 << 16)
    shape = s[_SHORT]
    if blocks < s[_BLOCKS]:
        shape |= 0x1000
    s[_BLOCKS] = blocks
    if not blocks:  # a collection starts by clearing the counter
        lock = ptr16(int(p) - 3 * width)[0]
        if lock & s[_COLLECTING]:
            shape |= 0x400
    link = p[0] | p[1] << 16 << 16
    if link - s[_FLOOR] & 0x20000000:
        s[_STATUS] += 0x400
        return

    # Each running Python function has an nlr buffer, which is MicroPython's setjmp, on a list.
    depth = 0
    doubt = 0  # 1 if the innermost frame calls C code that may print, 2 if it surely does
    s[_FOREIGN] = 0
    while link:
        i = ptr32(link + width + width)[0]
        if i == s[_CALLBACK_MARK]:
            shape |= 0x800  # the code that a callback interrupted is not its caller
            break
        if i == s[_VM_MARKS] or i == s[_VM_MARKS + 1] or i == s[_VM_MARKS + 2]:
            p = ptr32(link + s[_FRAME_AT] - 256)
            frame = p[0] | p[1] << 16 << 16
            p = ptr32(frame + width)
            ip = p[0] | p[1] << 16 << 16
            if not depth and ptr8(ip)[0] >> 2 == 13:  # the four opcodes that call
                # What is being called stays among the frame's values until it returns.
                doubt = 1
                slot = ptr16(frame + 3 * width)[0]
                if slot > 31:
                    slot = 31
                while slot:
                    key = ptr32(frame + (slot + 4) * width)[0]
                    i = 0
                    while i < _CRC_TABLE - _CALLEES and key != s[_CALLEES + i]:
                        i += 1
                    if i < 2:
                        doubt = 2
                    elif i < _CRC_TABLE - _CALLEES:
                        if shape & 0xF8000:
                            shape = shape & 0x107FFF | 0x4000
                        shape |= slot << 15
                        doubt &= 2
                    slot -= 1
            p = ptr32(frame)
            frame = p[0] | p[1] << 16 << 16  # from here on, the function object
            p = ptr32(frame + 3 * width)
            code = p[0] | p[1] << 16 << 16
            # A function is known by a hash. Its address alone is used again after a collection.
            key = ptr32(frame + width)[0]
            i = ptr8(code)[1]
            key = (code + (key << 7) + (i << 21)) * 0x2F0B4C47 >> 2 & _MASK | 255
            i = _SEEN + (key >> 14 & 60)
            p = ptr32(int(s) + (i << 2))
            if key != p[0] and key != p[1] and key != p[2] and key != p[3]:
                s[_FUNCTION] = frame
                s[_FUNCTION + 1] = frame >> 16 >> 16
                _describe(key)
            i = depth
            if i >= _DEPTH:
                i = _INNER + (i - _INNER & 7)
                shape |= 0x2000
            s[_NOW + i] = key >> 14 << 16 | ip - code & 0xFFFF
            depth += 1
        elif not depth:
            s[_FOREIGN] += 1
        p = ptr32(link)
        link = p[0] | p[1] << 16 << 16

    same = 0
    slot = 0
    while depth:
        depth -= 1
        if depth < _INNER or slot < _DEPTH - _INNER:
            i = depth
            if i >= _INNER:
                i = _INNER + (i - _INNER & 7)
            key = s[_NOW + i]
            if same == slot and slot < s[_SHAPE] >> 5 & 31 and key == s[_BEFORE + slot]:
                same += 1
            s[_BEFORE + slot] = key
            slot += 1
    shape |= slot << 5
    is_repeat = 0
    if same == slot and shape == s[_SHAPE]:
        is_repeat = 1
    s[_SHAPE] = shape

    i = s[_RECORD]
    if is_repeat and i and not s[0 + i] >> 30:
        s[0 + i] += 0x200000
        s[1 + i] += elapsed
    else:
        step = s[_STEP]
        if s[_AT] - s[_WRITING] + step + slot - same > _PAGE:
            turn_page()
        if not s[_RECORD]:
            same = 0  # a page makes sense without the one before it
        i = s[_AT]
        if i - s[_WRITING] + step + slot - same > _PAGE:
            s[_STATUS] += 0x400
            s[_RECORD] = 0
        else:
            s[_RECORD] = i
            s[0 + i] = 0x200000 | shape | same
            s[1 + i] = elapsed
            s[2 + i] = blocks
            i += step
            while same < slot:
                s[0 + i] = s[_BEFORE + same]
                same += 1
                i += 1
            s[_AT] = i
    s[0 + s[_WRITING]] = now

    # Forget one function now and then, so that a host that attached late is told of it too.
    i = s[_TICKS] + 1
    s[_TICKS] = i
    s[_SEEN + (i >> 4 & 63)] = 0

    i = s[_WRITING] - s[_READING]
    if i < 0:
        i += _END - _RING
    if s[_AGE] > s[_PATIENCE] and not (i and s[_WAITED]):
        turn_page()
    if s[_AGE] > s[_PATIENCE] or i > 2 * _PAGE or s[_WAITED]:
        # A callback keeps the USB driver from running. Elsewhere, only standing still proves it.
        if shape & 0x800:
            is_repeat = 1
            doubt <<= 1
        s[_IS_CALM] = 0
        if is_repeat and doubt < 2 and s[_FOREIGN] <= s[_OWN_FOREIGN]:
            s[_IS_CALM] = 1
        deliver()
    session[_SPENT] = spent + int(ticks_us()) - now & _MASK


@micropython.viper
def turn_page():  # type: ignore[no-untyped-def]
    """Finish the page that is being filled, unless that would leave none to fill."""
    s = ptr32(state)
    page = s[_WRITING]
    following = page + _PAGE
    if following == _END:
        following = _RING
    if following != s[_READING]:
        s[1 + page] = s[_STATUS] | s[_AT] - page
        s[_DEBT] += (s[_AT] - page) * 600 + 7000
        s[_AT] = following + 2
        s[_RECORD] = 0
        s[_WRITING] = following


@micropython.viper
def _describe(key: int):  # type: ignore[no-untyped-def]
    """Record a function's file, its name and its prelude, as far as there is room."""
    s = ptr32(state)
    width = s[_WIDTH]
    i = key >> 14 & 60
    entry = i + (s[_TICKS] & 3)
    for i in range(i, i + 4):  # noqa: B020
        if s[_SEEN + i] >> 14 == key >> 14:
            entry = i
            break
        if not s[_SEEN + i]:
            entry = i
    part = s[_SEEN + entry]  # its low byte says how far an earlier tick got
    key -= 255
    if part >> 8 != key >> 8:
        part = 0
    part &= 255

    function = s[_FUNCTION] | s[_FUNCTION + 1] << 16 << 16
    p = ptr32(function + 3 * width)
    code = ptr8(p[0] | p[1] << 16 << 16)
    p = ptr32(function + width)
    p = ptr32((p[0] | p[1] << 16 << 16) + width + width)
    names = ptr16(p[0] | p[1] << 16 << 16)
    i = 0
    while code[0 + i] & 128:  # the signature
        i += 1
    i += 1
    length = code[0 + i] >> 1 & 63
    shift = 6
    while code[0 + i] & 128:
        i += 1
        length |= (code[0 + i] >> 1 & 63) << shift
        shift += 6
    i += 1
    length += i
    index = code[0 + i] & 127
    while code[0 + i] & 128:
        i += 1
        index = index << 7 | code[0 + i] & 127

    while part < 255:
        if part < 2:  # a module's first name is that of its file
            i = names[part * index]
            ptr32(_name)[0] = s[_NAME_TAG] | i << s[_NAME_SHIFT]
            source = int(ptr8(_name[0]))
            size = 0
            while ptr8(source)[0 + size]:
                size += 1
            if size > 2 * _CHUNK:
                source += size - 2 * _CHUNK
                size = 2 * _CHUNK
        else:
            i = (part - 2) * _CHUNK
            source = int(code) + i
            size = length - i
            if size <= 0:
                part = 255
                break
            if size > _CHUNK:
                size = _CHUNK
        i = size + 11 >> 2
        if s[_AT] - s[_WRITING] + i > _PAGE:
            shift = s[_READING] - s[_WRITING]
            if shift == 2 * _PAGE or shift == 2 * _PAGE - (_END - _RING):
                break  # the last page is kept for samples
            turn_page()
            if s[_AT] - s[_WRITING] + i > _PAGE:
                break
        p = ptr32(int(s) + (s[_AT] << 2))
        s[_AT] += i
        p[0] = size << 5 | 31
        p[1] = key | part
        while size:
            size -= 1
            ptr8(p)[8 + size] = ptr8(source)[0 + size]
        part += 1
    s[_SEEN + entry] = key | part


@micropython.viper
def take(at: int) -> int:
    """The size of the oldest finished page, or 0. Given an offset, moves it to the frame there."""
    s = ptr32(state)
    page = s[_READING]
    if page == s[_WRITING]:
        return 0
    size = s[1 + page] & 63
    size <<= 2
    if at:
        source = ptr8(int(s) + (page << 2))
        target = ptr8(int(ptr8(profiler.buffer)) + at)
        i = size
        while i:
            i -= 1
            target[0 + i] = source[0 + i]
        page += _PAGE
        if page == _END:
            page = _RING
        s[_READING] = page
        s[_AGE] = 0
    return size


@micropython.viper
def send() -> int:
    """Write the oldest finished page to the console as a frame. Gives 0 if there was none.

    The frame is the one that `profiler.send` would write, but no heap and no bytecode is used.
    """
    end = int(take(41))
    if not end:
        return 0
    buffer = profiler.buffer
    i = int(session[_SEQUENCE])
    session[_SEQUENCE] = i + 1 & 0xFFFFFF
    _digits(buffer, 7, i)
    head = b"\0\x18\0\1\x81\x1e\0\x40\x42\x0f\0"  # a send in sample mode, with a 1 MHz clock
    now = int(ticks_us()) & _MASK
    i = int(ticks_ms()) & _MASK >> 1
    pack_into("<11s4IBH", buffer, 11, head, now, i, session[_SPENT], 0, 16, end)
    b = ptr8(buffer)
    end += 41
    b[0 + end] = 0
    b[1 + end] = 0
    close = 11
    i = 11
    while i < end:
        i += 3
        close += 4
    end = i

    table = ptr32(int(ptr8(state)) + 4 * _CRC_TABLE)
    crc = uint(table[16])
    i = 0
    while i < end:
        crc ^= uint(b[0 + i])
        crc = uint(table[int(crc) & 15]) ^ crc >> 4
        crc = uint(table[int(crc) & 15]) ^ crc >> 4
        i += 1
    _digits(buffer, close + 1, int(crc >> 16) ^ 0xFFFF)
    _digits(buffer, close + 5, int(crc) & 0xFFFF ^ 0xFFFF)
    b[0 + close] = 125  # a closing brace
    b[9 + close] = 10

    alphabet = ptr8(b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/")
    i = close
    while end > 11:  # backwards, so that the text overwrites only bytes that are done
        end -= 3
        group = 0x1000000 | b[0 + end] << 16 | b[1 + end] << 8 | b[2 + end]
        while group > 1:
            i -= 1
            b[0 + i] = alphabet[group & 63]
            group >>= 6
    write(buffer, close + 10)
    return 1


@micropython.viper
def _digits(buffer: ptr8, at: int, value: int):  # type: ignore[no-untyped-def]
    i = 4
    while i:
        i -= 1
        buffer[at + i] = 48 + (value & 63)
        value >>= 6


def around(before: "Any", function: "Any", after: "Any") -> "Any":
    """A stand-in for `__import__`. Native code that names no global runs in its caller's globals,
    which is where older firmware looks to resolve a relative import."""

    @micropython.native
    def importer(name: "Any", *rest: "Any") -> "Any":
        began = before(name)
        module = function(name, *rest)
        if began:
            after(name, module, began)
        return module

    return importer
