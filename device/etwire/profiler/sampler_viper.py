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
SKIPS_CALLER = const(14)  # The caller of `sample` is bytecode, whose frame is to be left out.
QUEUE = const(15)  # the address of the buffer in which samples wait to be sent
FUNCTIONS = const(17)  # the address of the items of `held`
PAUSED = const(19)  # During a send, this holds how old the last sample was when it began.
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
DESCRIBED = const(36)  # the place in `held` of the function that is being described
PIECES = const(37)  # how many pieces of the newest function's description have been sent
WORK = const(38)  # roughly, the microseconds that the samples since the last send have taken
DEBT = const(39)  # the microseconds that sampling has taken beyond its budget
POLLS = const(40)  # how many times in a row the console has had room
_TAKEN = const(41)  # all samples so far
FORGOTTEN = const(42)  # how many functions have been pushed out of SEEN since it last grew
LAST_ROW = const(43)  # SEEN has a power of two of rows, and this is one less
CALLEES = const(44)  # `print`, sys.stdout, and then the built-in functions and streams that wait
CRC_TABLE = const(58)
_BEFORE = const(74)  # the last sample's frames, outermost first, and then 0
END_OF_HEAP = const(99)  # The collector keeps the blocks at this address, which nothing reads.
# The functions that the host has been told of. A row has 16 bits of the numbers of four of them.
SEEN = const(100)
FIRST_ROWS = const(4)
MOST_ROWS = const(64)

# The session's buffer is idle between sends, so the queue lies in it. It starts where the text of a
# small frame ends, as the interrupt may send the queue a piece at a time.
QUEUE_AT = const(256)
QUEUE_WORDS = const(128)
_DEPTH = const(24)
_ENOUGH = const(QUEUE_WORDS - _DEPTH - 3)  # One more sample always fits.
_STACK_AT = const(QUEUE_AT - 4 * _DEPTH)  # The frames of the sample that is being taken lie here.
HELD = const(24)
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
# Each function that is yet to be described, followed by the name of its file.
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
    room = ptr32(link)[0] - s[FLOOR]  # on the C stack
    flags |= ptr8(link - 3 * width)[0] & _IN_COLLECTION
    flags |= s[SHORT]
    stack = ptr32((s[QUEUE] | s[QUEUE + 1] << 16 << 16) + _STACK_AT)
    s[SAFE_AFTER] = 0
    if not s[PAUSED]:
        # Each running Python function has an nlr buffer, which is MicroPython's setjmp, on a list.
        # Its frame goes into `stack`, innermost first.
        depth = 0
        number = 0
        doubt = 0  # 1 in a call, and more if it may be a call of `print`
        s[HANDLERS] = 0
        if s[SKIPS_CALLER]:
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
            stack[0 + depth] = key << 14 | ip - i & 0x3FFF
            depth += 1
            i = s[LAST_ROW] & key
            seen = ptr16(int(s) + 4 * SEEN + 8 * i)
            key >>= 2
            i = s[NEW]
            if key != seen[0] and key != seen[1] and key != seen[2] and key != seen[3] and i < HELD:
                if seen[3]:
                    s[FORGOTTEN] += 1
                seen[3] = seen[2]
                seen[2] = seen[1]
                seen[1] = seen[0]
                seen[0] = key
                p = ptr32((s[FUNCTIONS] | s[FUNCTIONS + 1] << 16 << 16) + i * width)
                p[0] = function
                p[1] = function >> 16 >> 16
                slot = int(p) + width
                p = ptr32(function + width)  # its context
                p = ptr32((p[0] | p[1] << 16 << 16) + 2 * width)  # the table of its module's names
                key = ptr16(p[0] | p[1] << 16 << 16)[0] << s[_NAME_SHIFT]
                ptr32(slot)[0] = key | s[_NAME_TAG]
                s[NEW] = i + 2
                s[PIECES] = 0

        # The outer frames that are as they were in the last sample are left out.
        flags |= depth << 6
        count = 0
        i = 0
        while i < depth:
            key = stack[depth - i - 1]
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
        s[WORK] += 20 + 2 * depth
        i = s[_TAKEN] + 1
        s[_TAKEN] = i
        if not i & 255:  # In time, every function is described again, for a host that came late.
            p = ptr32(8 * (s[LAST_ROW] & i >> 8) + int(s) + 4 * SEEN)
            p[0] = 0
            p[1] = 0
        if not s[MAY_SHARE]:
            count = depth
        key = flags | count << 11
        run = ptr16((s[_RUN] << 2) + int(stack) + 4 * _DEPTH)
        i = run[0] + now
        size = s[STEP] + count
        if key == s[HEADER] and not i >> 16:
            run[0] = i  # A sample that is the same as the last one only makes that one longer.
        elif s[USED] + size > QUEUE_WORDS:
            s[LOST] += 1
            s[MAY_SHARE] = 0
        else:
            s[HEADER] = flags
            s[MAY_SHARE] = 1
            i = s[USED]
            s[_RUN] = i
            s[USED] = i + size
            p = ptr32((i << 2) + int(stack) + 4 * _DEPTH)
            p[0] = key << 16 | now
            if s[STEP] > 1:
                i = s[_BLOCKS]
                p[count + 1] = i
            while count:
                i = stack[count - 1]
                p[0 + count] = i
                count -= 1
    if room >> 29 & 1:
        return 0
    if s[PATIENCE] >> 29 or s[USED] > _ENOUGH or s[NEW] > HELD - 7:
        return 1
    return 0


@micropython.viper
def drain(s: ptr32, buffer: ptr8, start: int, count: int):  # type: ignore[no-untyped-def]
    """Fills in a record at `start` with its head, and the first `count` words of the queue."""
    left = s[USED] - count
    head = ptr8(int(s) + 4 * _PIECE)
    head[1] = left
    i = 0xFFFF if s[TICKS] >> 16 else s[TICKS]
    ptr16(head)[1] = i
    source = ptr8((s[QUEUE] | s[QUEUE + 1] << 16 << 16) + QUEUE_AT)
    s[QUEUE] = int(buffer)  # in case the session has moved to another buffer
    s[QUEUE + 1] = int(buffer) >> 16 >> 16
    i = 0
    while i < 12:
        buffer[start + i] = head[0 + i]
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
    i = head[0] + 1
    head[0] = i + (i >> 8)  # After 255 comes 1.
    if not left:  # The next batch must not refer to this one, in case this is lost.
        head[0] = 0
        s[TICKS] = 0
        s[WORK] = 0
        s[MAY_SHARE] = 0


@micropython.viper
def describe(s: ptr32, text: ptr8, file: ptr8, start: int) -> int:
    """Gives the size of the next record about a function. Unless `start` is 0, writes it there.

    `text` is the function's name.
    """
    one = 1
    width = 4 + (one << 16 << 16 >> 30)
    key = s[DESCRIBED] * width
    p = ptr32((s[FUNCTIONS] | s[FUNCTIONS + 1] << 16 << 16) + key)
    function = p[0] | p[1] << 16 << 16
    p = ptr32(function + 3 * width)
    code = ptr8(p[0] | p[1] << 16 << 16)
    out = ptr8((s[QUEUE] | s[QUEUE + 1] << 16 << 16) + start)
    key = (ptr32(function + width)[0] << 7) + int(code)
    key = s[_HASH] * key >> 14 & 0x3FFFF
    if start:
        out[0] = s[PIECES]
        out[1] = key
        out[2] = key >> 8
        out[3] = key >> 16
    # A prelude is a signature, a size, and as many bytes as that size says.
    left = 0
    while code[0 + left] > 127:
        left += 1
    key = code[left + 1]
    size = code[left + 2] >> 1 & 63 if key > 127 else 0
    left += (size << 6) + (key >> 1 & 63) + 4
    size = s[PIECES] * -CHUNK
    names = 2
    while size < CHUNK and left:
        key = text[0]
        text = ptr8(int(text) + 1)
        if start and size >= 0:
            out[size + 4] = key
        size += 1
        if not names:
            left -= 1
        elif not key:
            names -= 1
            text = file if names else code
    return size + 4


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
