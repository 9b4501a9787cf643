"""The recorder of `totals` mode where the firmware runs viper code: every probe reads microseconds.

Each probe gives the time since the probe before, less its own calibrated cost or *price*, to the
site on top of the stack. Total times come from a second clock that runs only while the program
does. Machine code is large, so one function serves all the probes, and the rest is bytecode.

The code works around two bugs in viper. MicroPython 1.26 and 1.27 overwrite a bare variable that
indexes a ptr32. Before 1.21, `ptr[constant]` overwrites a computed operand to its left.
"""

from array import array
from struct import pack_into
from time import ticks_us  # type: ignore[attr-defined]

import micropython
from micropython import const

from .. import profiler
from . import facts, probes

if False:
    from typing import Any

    from micropython import ptr32

_MASK = const(0x3FFFFFFF)
_STATE_RECORD = const(50)
_ROW_RECORD = const(51)
_COUNT = const(1)  # bits of a probe's code
_LEAVE = const(2)
_LAST_OWN_CODE = const(8)  # Sites 1 and 2 are the profiler at work.
_ATTEND_BITS = const(13)  # `probes.attend` is called every 2**13 microseconds.

# A thread's state is one array. It begins with the three prices, in 1/256 us and by the low bits
# of a code. These words follow, then its stack, and then a row for each site.
_THREAD = const(3)  # its number, which is 0 for the main one
_NOTICE = const(4)
_CLOCK = const(5)  # the program's time in this period
_TOKEN = const(6)  # of the top of the stack
_LAST = const(7)  # the time of the latest probe
_OWED = const(8)  # the fraction of a microsecond that is yet to come off the times
_SLOW = const(9)  # A stretch this long may have met a collection.
_END = const(10)  # the code after the last site's
_STACK = const(11)
_STRETCH = const(12)  # for `attend`; this word of depth 0 has no other use
_CODE = const(0)  # Each depth has these two words.
_TOTAL_LESS_CLOCK = const(1)  # As the site began. So in a recursion, the outermost call decides.
_DEEPEST = const(24)  # The time of deeper calls goes to the deepest that has room.
_ROWS = const(61)
_CALLS = const(0)
_SELF = const(1)
_TOTAL = const(2)
# The prices in microseconds, above the latest caller's site plus one. A site whose caller is zero
# is announced at its next call.
_MIXED = const(3)
_CALLER_BITS = const(13)

state = array("i", bytearray(4 * (_ROWS + 4 * facts.SITES)))  # the main thread's
place: "Any" = state  # or its address, if that can be had, which is quicker to pass


@micropython.viper
def probe(code):  # type: ignore[no-untyped-def]  # To viper these are objects, and stay so.
    token = account(place, code, ticks_us())
    if int(token) < 0:
        return attend(code, token)
    return token


def attend(code: int, result: int, own: "Any" = state) -> int:
    """Does what a negative result of `account` asks for, and gives the token."""
    stretch = own[_STRETCH]
    probes.attend(~result >> 10, stretch, code >> 2 if ~result & 1 else 0)
    if stretch:  # With a full heap, looking for a collection takes as long as one.
        own[_LAST] = ticks_us()
    return ~result & 254


@micropython.viper
def account(w: ptr32, code: int, time: int) -> int:
    """Gives the token. If `probes.attend` is due, it gives more, with the bits inverted.

    Those are the code of the site that was on top, then eight bits of token, the lowest of which
    asks for an announcement. This calls nothing, so on Arm the host compiles it compactly.
    """
    last = w[_LAST]
    w[_LAST] = time
    elapsed = time - last & _MASK
    if elapsed >> 20 == _MASK >> 20:  # An interrupt's probes have run since `time` was read.
        elapsed = 0
    token = w[_TOKEN]
    frame = ptr32(int(w) + token + (4 * _STACK - _LEAVE))
    top = frame[_CODE]
    rows = int(w) + 4 * _ROWS
    row = ptr32(rows + (top << 2))
    word = w[_OWED]
    word = w[code & 3] + word
    w[_OWED] = word & 255
    word >>= 8
    row[_MIXED] += word << _CALLER_BITS
    word = elapsed - word
    row[_SELF] += word
    clock = w[_CLOCK]
    if top > _LAST_OWN_CODE:
        clock += word
        w[_CLOCK] = clock

    announced = 0
    if code & _LEAVE:
        while token > code:
            word = frame[_CODE]
            ptr32(rows + (word << 2))[_TOTAL] = frame[_TOTAL_LESS_CLOCK] + clock
            frame = ptr32(int(frame) - 8)
            token -= 8
        w[_TOKEN] = token
    elif code < w[_END]:  # A module that was instrumented for another program may pass more.
        row = ptr32(rows + (code >> 2 << 4))
        row[_CALLS] += 1
        word = row[_MIXED]
        last_caller = word & (1 << _CALLER_BITS) - 1
        row[_MIXED] = word - last_caller + (top >> 2) + 1
        if not last_caller:
            announced = 1
        if not code & _COUNT and token < 8 * _DEEPEST:
            w[_TOKEN] = token + 8
            frame[2 + _CODE] = code
            frame[2 + _TOTAL_LESS_CLOCK] = row[_TOTAL] - clock

    if elapsed < w[_SLOW]:
        elapsed = 0
    if (time ^ last) >> _ATTEND_BITS | elapsed | announced:
        w[_STRETCH] = elapsed
        return -1 - (top << 8 | token | announced)
    return token


def write(own: "Any" = state) -> int:
    written, end = 0, _STACK + 2 + (own[_TOKEN] >> 3 << 1)
    own[_NOTICE] = probes.notice
    for at in range(_ROWS, 0 if probes.notice > 0 else len(own), 4):
        if own[at + _CALLS] or own[at + _SELF] or own[at + _TOTAL]:
            row, site = own[at : at + 4], at - _ROWS >> 2
            own[at + _CALLS] = own[at + _SELF] = own[at + _TOTAL] = 0
            own[at + _MIXED] = int(site < facts.FIRST_BLOCKING)
            at = profiler.reserve(_ROW_RECORD, 19)
            pack_into("<HB16s", profiler.buffer, at, site, own[_THREAD], row)
            written += 1
    profiler.put(_STATE_RECORD, own, 4 * end)
    for at in range(_STACK + _TOTAL_LESS_CLOCK, 0 if probes.notice > 0 else end, 2):
        own[at] = own[_CLOCK] = 0
    return written
