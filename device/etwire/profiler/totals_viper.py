"""The recorder of `totals` mode where the firmware runs viper code: every probe reads microseconds.

Each probe gives the time since the one before to the site on top of the stack, along with the
probe's own calibrated price, which the host takes off again. Total times come from a second
clock that runs only while the program does.

Two viper bugs shape the code. MicroPython 1.26 and 1.27 clobber a bare variable that indexes a
ptr32, and before 1.21 `ptr[constant]` clobbers a computed operand to its left.
"""

from array import array
from struct import pack_into
from time import ticks_us as now  # type: ignore[attr-defined]

import micropython
from micropython import const

from .. import profiler
from . import probes

if False:
    from typing import Any
    from typing import Any as object  # viper takes only its own type names

    from micropython import ptr32

_MASK = const(0x3FFFFFFF)
_LAST_OWN_SITE = const(2)  # sites 1 and 2 are the profiler at work
_PERIOD_RECORD = const(50)
_ROW_RECORD = const(51)
_SENT = const(5)
_CLOSE = const(4)

# The second argument of `_step`. Any other value is the time at which a leaf began.
_ENTER = const(-1)
_LEAVE = const(-2)
_COUNT = const(-3)

# A thread's state is one array: these words, its stack, and a row for each site.
_DEPTH = const(0)
_LAST = const(1)  # the time of the latest probe
_PROGRAM_TIME = const(2)
_OWED = const(3)  # the fraction of a microsecond that is yet to come off the program's time
_SENT_AT = const(4)
_PERIOD = const(5)
_SITES = const(6)
_FIRST_WAIT = const(7)
_SLOW = const(8)  # a stretch between two probes that is this long is passed to `slow`
_SWITCHES = const(9)  # whether `switch` is told the innermost site
_PRICES = const(11)  # five, in 1/256 us: count, leave, enter, around a leaf, inside a leaf
_STACK = const(16)  # for each depth: the site, and the program's time when it began
_DEEPEST = const(31)
_ROWS = const(80)
_CALLS = const(0)
_SELF = const(1)
_TOTAL = const(2)
_PRICE = const(3)
_RECURSIVE = const(0x10000)  # on the stack: an outer call of this site holds its total time
_UNANNOUNCED = const(0x20000000)  # in place of a count of calls

state: "Any" = None  # None in a program with threads, where `current()` finds each one's own
states: "list[Any]" = []
current: "Any" = None
slow: "Any" = None
switch: "Any" = None
_rows_sent = 0
row_taken = array("I", range(5))


@micropython.viper
def _step(site: int, action: int) -> int:
    time = int(now())
    own = state
    if not own:
        own = current()
    w = ptr32(own)
    depth = w[_DEPTH]
    level = depth if depth < _DEEPEST else _DEEPEST
    top = w[_STACK + level * 2] & 0xFFFF
    last = w[_LAST]
    w[_LAST] = time & _MASK
    elapsed = time - last & _MASK
    if action != _LEAVE and site >= w[_SITES]:
        site = 0  # a module that was instrumented for another program
    row = _ROWS + site * 4
    price = w[_PRICES + 3 + (action if action < 0 else 0)]
    clock = w[_PROGRAM_TIME] + elapsed
    owed = w[_OWED] + price
    longest = top
    stretch = elapsed
    if action >= 0:
        inside = time - action & _MASK
        if inside > elapsed:
            inside = elapsed
        elapsed -= inside
        stretch = elapsed
        if inside > elapsed:
            longest = site
            stretch = inside
        leaf_price = w[_PRICES + 4]
        owed += leaf_price
        w[row + _SELF] = w[row + _SELF] + inside & _MASK
        w[row + _PRICE] = w[row + _PRICE] + leaf_price & _MASK
    at = _ROWS + top * 4
    w[at + _SELF] = w[at + _SELF] + elapsed & _MASK
    w[at + _PRICE] = w[at + _PRICE] + price & _MASK
    if top == 0 or top > _LAST_OWN_SITE:
        w[_PROGRAM_TIME] = clock - (owed >> 8) & _MASK
        w[_OWED] = owed & 255
    clock = w[_PROGRAM_TIME]

    calls = 0
    if action == _LEAVE:
        if site >= 0 and site < depth:
            while level > site:
                entry = w[_STACK + level * 2]
                if entry < _RECURSIVE:
                    at = _ROWS + _TOTAL + entry * 4
                    w[at + 0] = w[at + 0] + clock - w[_STACK + 1 + level * 2] & _MASK
                level -= 1
            w[_DEPTH] = site
            top = w[_STACK + level * 2] & 0xFFFF
    else:
        calls = w[row + _CALLS]
        w[row + _CALLS] = (calls & _UNANNOUNCED - 1) + 1
        if action == _ENTER:
            top = site
            w[_DEPTH] = depth + 1
            if depth < _DEEPEST:
                entry = site
                while level > 0:
                    if w[_STACK + level * 2] == site:
                        entry |= _RECURSIVE
                    level -= 1
                w[_STACK + 2 + depth * 2] = entry
                w[_STACK + 3 + depth * 2] = clock

    if stretch >= w[_SLOW] and longest < w[_FIRST_WAIT]:
        slow(longest, stretch)
        w[_LAST] = int(now()) & _MASK
    if w[_SWITCHES]:
        switch(top)
    sent = w[_SENT_AT]
    period = w[_PERIOD]
    if time - sent & _MASK >= period:
        w[_SENT_AT] = time & _MASK
        probes.send()
    if calls >= _UNANNOUNCED:
        probes.announce(site)
    return depth


@micropython.viper
def enter(site: object) -> object:
    return _step(site, _ENTER)


@micropython.viper
def leave(token: object) -> object:
    return _step(token, _LEAVE)


def count(site: int) -> None:
    _step(site, _COUNT)


leaf = _step


@micropython.viper
def take(own: object, site: int) -> int:
    """Move the next row that holds anything to `row_taken`. Gives the site after it, or 0."""
    w = ptr32(own)
    row = ptr32(row_taken)
    while site < w[_SITES]:
        at = _ROWS + site * 4
        if (w[at + _CALLS] & _UNANNOUNCED - 1) | w[at + _PRICE] | w[at + _TOTAL] | w[at + _SELF]:
            row[0] = site
            for word in range(4):
                row[word + 1] = w[at + word]
                w[at + word] = 0
            return site + 1
        site += 1
    return 0


def stack() -> "list[int]":
    own = state or current()
    return [own[_STACK + 2 + 2 * at] & 0xFFFF for at in range(min(own[_DEPTH], _DEEPEST))]


def thread() -> int:
    own = state or current()
    return [each is own for each in states].index(True)


def part(event: int, detail: "Any") -> None:
    global _rows_sent
    if probes.is_announcing:
        return
    time = now() & _MASK
    if event == _SENT:
        for own in states:
            own[_SENT_AT] = time
            own[_PERIOD] = 1000 * probes.next_period(_rows_sent)
        _rows_sent = 0
        return
    for number, own in enumerate(states):
        # A thread that is adding to its rows at this moment will send them itself.
        is_quiet = time - own[_LAST] & _MASK > 1000
        if not (is_quiet or event == _CLOSE or number == thread()):
            continue
        clock = own[_PROGRAM_TIME]
        for at in range(_STACK + 2, _STACK + 2 + 2 * min(own[_DEPTH], _DEEPEST), 2):
            if own[at] < _RECURSIVE:
                total = _ROWS + _TOTAL + 4 * own[at]
                own[total] = own[total] - own[at + 1] + clock & _MASK
            own[at + 1] = clock
        site = take(own, 0)
        while site:
            row_taken[0] |= number << 16
            profiler.put(_ROW_RECORD, row_taken, 20)
            site = take(own, site)
            _rows_sent += 1
    pack_into("<I", profiler.buffer, profiler.reserve(_PERIOD_RECORD, 4), 1000000)
