"""The sampler's state, and its machine code. docs/sampling.md describes the samples that it writes.

This is viper because bytecode is too slow, and would raise a pending Ctrl-C inside the interrupt.
The viper functions call nothing and name no global. That lets the host compile them for Arm
processors itself, to less than a third of their usual size.

Viper indexes at most 32 bits, so a pointer is read as `p[0] | p[1] << 16 << 16`. On a 32-bit
processor the second half shifts out to nothing, and the width of a pointer is found the same way.

The code also works around two bugs in viper. MicroPython 1.26 and 1.27 overwrite a bare variable
that is used as an index, so every such index is written as a sum. Before 1.21, `p[constant]`
overwrites a value that was computed to its left.
"""

import micropython
from micropython import const

if False:
    from typing import Any

    from micropython import ptr8, ptr16, ptr32

# The words of `state`. A pointer takes two. Those before PAUSED are set once, by sampler_setup.
TOP = const(0)  # the address of the main thread's newest nlr buffer
_COUNTER = const(2)  # the address of the allocator's count of blocks since the last collection
FLOOR = const(4)  # Below this address, the C stack has no room for a call.
_VM_MARKS = const(5)  # three return addresses, which show that the VM pushed an nlr buffer
_CALLBACK_MARK = const(8)
_FRAME_AT = const(9)  # the distance from an nlr buffer to the pointer to its frame, plus 255
_NAME_SHIFT = const(10)  # the shift and the tag that turn a qstr into a string object
_NAME_TAG = const(11)
_HASH = const(12)  # a multiplier
STEP = const(13)  # a sample's words besides its frames: 2 with the allocator's count, or else 1
_SKIPS_CALLER = const(14)  # The caller of `sample` is bytecode, whose frame is to be left out.
QUEUE = const(15)  # the address of the buffer in which samples wait to be sent
FUNCTIONS = const(17)  # the address of the items of `held`
PAUSED = const(19)
PATIENCE = const(20)  # A send is due when this count of samples falls below zero.
SHORT = const(21)  # a flag that is set for the second sample of a pair
HANDLERS = const(22)  # how many nlr buffers the last sample found above the innermost frame
SAFE_AFTER = const(23)  # The interrupt may write if a send is this many samples late. 0 is never.
LAST = const(24)  # the time of the last sample
_BLOCKS = const(25)  # the allocator's count at that time
NEW = const(26)  # the first free place in `held`
USED = const(27)  # how many words the queue holds
HEADER = const(28)  # the header of a sample that could be added to the last one, or 1 << 16
MAY_SHARE = const(29)  # whether the host has the frames of the last sample
TICKS = const(30)  # the samples taken since the queue was last empty
_RUN = const(31)  # where in the queue the last sample is
OWN_HANDLERS = const(32)  # how many nlr buffers the interrupt itself pushes
_PIECE = const(33)  # These three are the head of a record of samples.
LOST = const(34)
RUN_FLAGS = const(35)
_SOURCE = const(36)  # the address from which `copy` reads
CALLEES = const(38)  # `print`, sys.stdout, and then the built-in functions and streams that wait
CRC_TABLE = const(52)
_BEFORE = const(68)  # the last sample's frames, outermost first, and then 0
SEEN = const(93)  # 16 bits of the number of each function that the host has been told of
WORDS = const(125)

# The session's buffer is idle between sends, so the queue lies in it. It starts where the text of a
# small frame ends, as the interrupt may send the queue a piece at a time.
QUEUE_AT = const(256)
QUEUE_WORDS = const(128)
_DEPTH = const(24)
ROOM = const(
    QUEUE_WORDS - _DEPTH - 2
)  # The rest of the queue is for the sample that is being taken.
_ENOUGH = const(ROOM - 18)
HELD = const(31)
CHUNK = const(120)  # the most bytes of a function's description that go in one record
TICKS_MASK = const(0x3FFFFFFF)

# The flags of a sample.
_IN_COLLECTION = const(1)
_IN_CALLBACK = const(2)
_AFTER_COLLECTION = const(4)
IS_SHORT = const(8)
_WAITER = const(16)  # The next bit is set if there is more than one.

# sampler_setup provides these arrays.
state: "Any" = None
# The name of a file, and then each function that is yet to be described, each followed by the head
# of its next record.
held: "Any" = None


@micropython.viper
def sample(s: ptr32, now: int) -> int:
    """Adds the main thread's stack to the queue. Gives 1 if a send is due."""
    one = 1
    width = 4 + (one << 16 << 16 >> 30)
    p = ptr32(s[_COUNTER] | s[_COUNTER + 1] << 16 << 16)
    i = p[0]
    flags = i - s[_BLOCKS] >> 27 & _AFTER_COLLECTION
    s[_BLOCKS] = i
    s[PATIENCE] -= 1
    link = s[TOP] | s[TOP + 1] << 16 << 16
    is_cramped = ptr32(link)[0] - s[FLOOR] >> 29 & 1
    flags |= ptr8(link - 3 * width)[0] & _IN_COLLECTION
    flags |= s[SHORT]
    at = s[USED] << 2
    out = ptr32((s[QUEUE] | s[QUEUE + 1] << 16 << 16) + at + QUEUE_AT)
    s[SAFE_AFTER] = 0
    if not s[PAUSED]:
        # Each running Python function has an nlr buffer, which is MicroPython's setjmp, on a list.
        # Its frame goes into the free part of the queue, innermost first.
        depth = 0
        number = 0
        doubt = 0  # 1 in a call, and more if it may be a call of `print`
        s[HANDLERS] = 0
        if s[_SKIPS_CALLER]:
            p = ptr32(link)
            link = p[0] | p[1] << 16 << 16
        while depth < _DEPTH:
            p = ptr32(link)
            link = p[0] | p[1] << 16 << 16
            if not link:
                break
            i = ptr32(link + 2 * width)[0]
            if i == s[_CALLBACK_MARK]:
                flags |= _IN_CALLBACK  # The code that a callback interrupted is not its caller.
                break
            if i != s[_VM_MARKS] and i != s[_VM_MARKS + 1] and i != s[_VM_MARKS + 2]:
                if not depth:
                    s[HANDLERS] += 1
                continue
            p = ptr32(link + s[_FRAME_AT] - 255)
            frame = p[0] | p[1] << 16 << 16
            p = ptr32(frame + width)
            ip = p[0] | p[1] << 16 << 16
            if not depth and ptr8(ip)[0] >> 2 == 13:  # the four opcodes that call
                # What is being called stays among the frame's values until it returns.
                doubt = 1
                slot = ptr16(frame + 3 * width)[0]
                while slot:
                    key = ptr32(frame + (slot + 4) * width)[0]
                    i = CRC_TABLE if key & 3 or not key else CALLEES
                    while i < CRC_TABLE and key != s[0 + i]:
                        i += 1
                    if i < CALLEES + 2:
                        doubt = 2
                    elif i < CRC_TABLE:
                        flags |= (flags & _WAITER) + _WAITER
                    slot -= 1
            p = ptr32(frame)
            function = p[0] | p[1] << 16 << 16
            # A function's number is a hash, as a collection may free its code's address for reuse.
            i = ptr32(function + 3 * width)[0]
            key = ptr32(function + width)[0]
            key = s[_HASH] * (i + (key << 7)) >> 14 & 0x3FFFF
            if key == number:
                continue  # A function that calls itself is one frame.
            number = key
            depth += 1
            out[0 + depth] = key << 14 | ip - i & 0x3FFF
            seen = ptr16(int(s) + 4 * SEEN + 8 * (key & 15))
            key >>= 2
            i = s[NEW]
            if key != seen[0] and key != seen[1] and key != seen[2] and key != seen[3] and i < HELD:
                seen[3] = seen[2]
                seen[2] = seen[1]
                seen[1] = seen[0]
                seen[0] = key
                p = ptr32((s[FUNCTIONS] | s[FUNCTIONS + 1] << 16 << 16) + i * width)
                p[0] = function
                p[1] = function >> 16 >> 16
                ptr32(int(p) + width)[0] = number << 9 | 1  # `number << 8`, as a small int
                s[NEW] = i + 2

        # The outer frames that are as they were in the last sample are left out.
        flags |= depth << 6
        count = 0
        i = 0
        while i < depth:
            key = out[depth - i]
            if not count and key != s[_BEFORE + i]:
                count = depth - i
            s[_BEFORE + i] = key
            i += 1
        s[_BEFORE + i] = 0

        # Writing from the interrupt is unsafe if the interrupted code is in the console's driver.
        # In a callback, it can be there only during a call, and not during one that waits.
        # Elsewhere, the driver would have run the scheduler if it had taken any time.
        if doubt < 2 and s[HANDLERS] <= s[OWN_HANDLERS]:
            if not flags & _IN_CALLBACK:
                s[SAFE_AFTER] = 0 if count else 16
            elif not doubt or flags & _WAITER:
                s[SAFE_AFTER] = 1

        # Time goes in units of 16 microseconds. What a sample cannot hold is left for the next.
        now = now - s[LAST] >> 4 & TICKS_MASK >> 4
        if now >> 16:
            now = 0xFFFF
        s[LAST] = s[LAST] + (now << 4) & TICKS_MASK
        s[TICKS] += 1
        if not s[MAY_SHARE]:
            count = depth
        key = flags | count << 11
        size = count + s[STEP]
        run = ptr16((s[_RUN] << 2) + int(out) - at)
        i = run[0] + now
        if key == s[HEADER] and not i >> 16:
            run[0] = i  # A sample that is the same as the last one only makes that one longer.
        elif s[USED] + size > ROOM:
            s[LOST] += 1
            s[MAY_SHARE] = 0
        else:
            out[0] = key << 16 | now
            i = s[_BLOCKS]
            out[count + 1] = i
            s[HEADER] = flags
            s[MAY_SHARE] = 1
            i = s[USED]
            s[_RUN] = i
            s[USED] = i + size
    if is_cramped:
        return 0
    if s[PATIENCE] >> 29 or s[USED] > _ENOUGH or s[NEW] > HELD - 8:
        return 1
    return 0


@micropython.viper
def drain(s: ptr32, buffer: ptr8, start: int, count: int):  # type: ignore[no-untyped-def]
    """Fills in a record at `start` with its head, and the first `count` words of the queue."""
    left = s[USED] - count
    ticks = 0xFFFF if s[TICKS] >> 16 else s[TICKS]
    piece = s[_PIECE] & 255
    s[_PIECE] = ticks << 16 | left << 8 | piece
    source = ptr8((s[QUEUE] | s[QUEUE + 1] << 16 << 16) + QUEUE_AT)
    s[QUEUE] = int(buffer)  # in case the session has moved to another buffer
    s[QUEUE + 1] = int(buffer) >> 16 >> 16
    i = 0
    while i < 12:
        buffer[start + i] = ptr8(s)[4 * _PIECE + i]
        i += 1
    start += 12
    count <<= 2
    i = 0
    while i < count + 4 * left:
        if i == count:
            start = QUEUE_AT - count  # The rest moves to the head of the queue.
        buffer[start + i] = source[0 + i]
        i += 1
    s[USED] = left
    s[HEADER] = 1 << 16
    s[_PIECE] = piece + 1 if piece < 255 else 1
    if not left:  # The next batch must not refer to this one, in case this is lost.
        s[_PIECE] = 0
        s[TICKS] = 0
        s[MAY_SHARE] = 0


@micropython.viper
def aim(s: ptr32, functions: ptr8, index: int, text: ptr8) -> int:
    """Aims `copy` at the next part of a function's description. Gives that part's size.

    Parts 0 and 1 are `text`. The others are the pieces of the function's prelude. This also puts
    the name of the function's file in `functions[0]`.
    """
    one = 1
    width = 4 + (one << 16 << 16 >> 30)
    p = ptr32(int(functions) + index * width)
    part = ptr32(int(p) + width)[0] >> 1 & 255
    function = p[0] | p[1] << 16 << 16
    p = ptr32(function + width)  # its context
    p = ptr32((p[0] | p[1] << 16 << 16) + 2 * width)  # the table of its module's names
    size = ptr16(p[0] | p[1] << 16 << 16)[0] << s[_NAME_SHIFT]
    ptr32(functions)[0] = size | s[_NAME_TAG]
    size = 0
    if part < 2:
        while text[0 + size]:
            size += 1
        skipped = size - CHUNK if size > CHUNK else 0
    else:
        p = ptr32(function + 3 * width)
        text = ptr8(p[0] | p[1] << 16 << 16)
        # A prelude is a signature, a size, and as many bytes as that size says.
        while text[0 + size] > 127:
            size += 1
        low = text[size + 1]
        high = text[size + 2] >> 1 & 63 if low > 127 else 0
        size += (high << 6) + (low >> 1 & 63) + 4
        skipped = (part - 2) * CHUNK
    s[_SOURCE] = int(text) + skipped
    s[_SOURCE + 1] = int(text) + skipped >> 16 >> 16
    if size - skipped > CHUNK:
        return CHUNK
    return size - skipped


@micropython.viper
def copy(s: ptr32, buffer: ptr8, start: int, size: int):  # type: ignore[no-untyped-def]
    source = ptr8(s[_SOURCE] | s[_SOURCE + 1] << 16 << 16)
    while size:
        size -= 1
        buffer[start + size] = source[0 + size]


@micropython.viper
def to_text(s: ptr32, buffer: ptr8, end: int, close: int) -> int:
    """Does in place what `profiler.encode` does, without any heap. Gives the line's length.

    The frame's bytes reach to `end`, and their base64 is to reach to `close`.
    """
    crc = -1
    at = 0
    while at < end:
        crc ^= buffer[0 + at]
        crc = s[CRC_TABLE + (crc & 15)] ^ crc >> 4 & 0xFFFFFFF
        crc = s[CRC_TABLE + (crc & 15)] ^ crc >> 4 & 0xFFFFFFF
        at += 1
    # The line is written from its end, so that text overwrites only bytes that are done with.
    at = close + 9
    buffer[0 + at] = 10
    crc ^= -1
    bits = 0
    while at > close + 1:
        if not at - close - 1 & 3:
            bits = crc & 0xFFFF
            crc >>= 16
        at -= 1
        buffer[0 + at] = 48 + (bits & 63)
        bits >>= 6
    at = close
    buffer[0 + at] = 125  # a closing brace
    while at > 11:
        if at & 3 == 3:
            end -= 3
            bits = buffer[0 + end] << 8 | buffer[end + 1]
            bits = bits << 8 | buffer[end + 2]
        digit = bits & 63
        bits >>= 6
        at -= 1
        if digit < 52:
            digit = digit + 65 if digit < 26 else digit + 71  # a letter
        else:
            digit = digit - 4 if digit < 62 else 4 * digit - 205  # a figure, + or /
        buffer[0 + at] = digit
    return close + 10


def marking(mark: "Any", function: "Any") -> "Any":
    """A stand-in for `__import__`, which calls `mark` before and after `function`.

    Native code that names no global runs in its caller's globals, which is where older firmware
    looks to resolve a relative import.
    """

    @micropython.native
    def __import__(name: "Any", *args: "Any") -> "Any":
        return mark(name, mark(name), function(name, *args))

    return __import__
