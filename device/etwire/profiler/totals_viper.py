"""The recorder of `totals` mode where the firmware runs viper code: every probe reads microseconds.

Each probe gives the time since the probe before to the site on top of the stack. It also adds its
own calibrated cost, or *price*, which the host takes off again. Total times come from a second
clock that runs only while the program does. Machine code is large, so one function serves as all
the probes, and everything rare is bytecode.

The code works around two bugs in viper. MicroPython 1.26 and 1.27 overwrite a bare variable that
indexes a ptr32. Before 1.21, `ptr[constant]` overwrites a computed operand to its left.
"""

from struct import pack_into
from time import ticks_us as now  # type: ignore[attr-defined]

import micropython
from micropython import const

from .. import profiler
from . import probes

if False:
    from typing import Any

    from micropython import ptr16, ptr32

_MASK = const(0x3FFFFFFF)
_LAST_OWN_SITE = const(2)  # sites 1 and 2 are the profiler at work
_PERIOD_RECORD = const(50)
_ROW_RECORD = const(51)
_CLOSE = const(4)
_SENT = const(5)

# What a probe is to do. Any other value is the time at which a leaf began.
_ENTER = const(-1)
_LEAVE = const(-2)

# A thread's state is one array: these words, its stack, a row for each site, and then for each
# site, 16 bits that say which site first called it in this period.
_DEPTH = const(0)
_LAST = const(1)  # the time of the latest probe
_PROGRAM_TIME = const(2)
_OWED = const(3)  # in 1/256 us: what is yet to come off the program's time
_UNTIL_SEND = const(4)  # microseconds
_HAS_THREADS = const(5)
_SITES = const(6)
_SLOW = const(7)  # a stretch between two probes that is this long is passed to `slow`
_CHARGES = const(8)  # with --memory: _BIAS plus the offset of garbage's table, or 1 to `switch`
_PRICES = const(9)  # five, in 1/256 us: count, leave, enter, around a leaf, inside a leaf
_STACK = const(14)  # for each depth, two words
_SITE = const(0)
_BEGAN = const(1)
_DEEPEST = const(24)  # the time of deeper calls goes to the deepest that has room
_ROWS = const(64)
_CALLS = const(0)
_SELF = const(1)
_TOTAL = const(2)
_PRICE = const(3)  # never 0 in a row that holds anything
_BIAS = const(0x20000000)
_RECURSIVE = const(0x10000)  # on the stack: an outer call of this site holds its total time
_UNANNOUNCED = const(0x20000000)  # in place of a count of calls

state: "Any" = None  # the main thread's
states: "list[Any]" = []  # of all threads
current: "Any" = None  # gives the running thread's state, in a program with threads
slow: "Any" = None
switch: "Any" = None


@micropython.viper
def probe(site: int, action: int) -> int:
    w = ptr32(state)  # The first three locals are kept in registers.
    time = int(now())
    if w[_HAS_THREADS]:
        w = ptr32(current())
    elapsed = w[_LAST]
    w[_LAST] = time
    elapsed = time - elapsed & _MASK
    depth = w[_DEPTH]
    frame = ptr32(int(w) + 4 * _STACK + (depth << 3))
    top = frame[_SITE] & 0xFFFF
    row = ptr32(int(w) + 4 * _ROWS + (top << 4))
    price = w[_PRICES + 3 + (action if action < 0 else 0)]
    row[_SELF] += elapsed
    row[_PRICE] += price
    if top > _LAST_OWN_SITE:
        price += w[_OWED]
        w[_OWED] = price & 255
        w[_PROGRAM_TIME] += elapsed - (price >> 8)
    calls = 0

    if action == _LEAVE:
        while depth > site and depth:
            price = frame[_SITE]
            if price < _RECURSIVE:
                row = ptr32(int(w) + 4 * _ROWS + (price << 4))
                price = frame[_BEGAN]
                row[_TOTAL] += w[_PROGRAM_TIME] - price
            depth -= 1
            frame = ptr32(int(frame) - 8)
        w[_DEPTH] = depth
    elif site < w[_SITES]:  # A module that was instrumented for another program may pass more.
        own = ptr32(int(w) + 4 * _ROWS + (site << 4))
        calls = own[_CALLS]
        own[_CALLS] = (calls & _UNANNOUNCED - 1) + 1
        own[_PRICE] |= 1
        if not calls & _UNANNOUNCED - 1:
            price = w[_SITES]
            ptr16(int(w) + 4 * _ROWS + (price << 4))[site + 0] = top
        if action >= 0:
            action = time - action & _MASK
            if action > elapsed:
                action = elapsed
            row[_SELF] -= action
            own[_SELF] += action
            price = w[_PRICES + 4]
            own[_PRICE] += price
            w[_OWED] += price
            if action + action > elapsed:
                top = site
        elif action == _ENTER and depth < _DEEPEST:
            w[_DEPTH] = depth + 1
            frame = ptr32(int(frame) + 8)
            frame[_SITE] = site
            frame[_BEGAN] = w[_PROGRAM_TIME]
            action = depth
            while action:
                if w[_STACK + action + action] == site:
                    frame[_SITE] |= _RECURSIVE
                action -= 1

    if w[_CHARGES] & 1:
        switch(frame[_SITE] & 0xFFFF)
    elif w[_CHARGES]:  # This is garbage.switch, which as a call would cost ten times as much.
        own = ptr32(int(w) + w[_CHARGES] - _BIAS)
        price = ptr32(own[2] | own[3] << 16 << 16)[0]
        action = own[1]
        own[1] = price
        if price >= action:
            price -= action
        if w[_DEPTH] > depth:
            price -= own[5 + site + site]
        action = own[0]
        own[4 + action + action] += price
        own[0] = frame[_SITE] & 0xFFFF
    action = w[_UNTIL_SEND] - elapsed
    w[_UNTIL_SEND] = action if action > 0 else 0
    if action <= 0 or elapsed >= w[_SLOW] or calls >= _UNANNOUNCED:
        _attend(top, elapsed, site if calls >= _UNANNOUNCED else 0)
    return depth


# On the unix port Ctrl-C can strike inside machine code, and leave this module's globals in place
# of the caller's. The probe in the caller's `finally` is then looked up here.
_etw_out = _etw_leaf = probe


def _attend(top: int, stretch: int, unannounced: int) -> None:
    own = _own_state()
    if stretch >= own[_SLOW] and top < probes.first_wait:
        slow(top, stretch)
        own[_LAST] = now() & _MASK
    if not own[_UNTIL_SEND]:
        own[_UNTIL_SEND] = _MASK  # With a full heap, a send fails after more than a period.
        _send()
    if unannounced:
        probes.announce(unannounced)


def _send() -> None:
    """This is apart from `_attend` so that neither's frame is large enough to go on the heap."""
    try:
        probes.send()
    finally:
        _send_again()


def _send_again() -> None:
    own = _own_state()
    own[_UNTIL_SEND] = min(own[_UNTIL_SEND], 1000 * probes.next_period())


def enter(site: int) -> int:
    return probe(site, _ENTER)


def leave(token: int) -> None:
    probe(token, _LEAVE)


def stack() -> "list[int]":
    own = _own_state()
    return [own[_STACK + 2 + 2 * at] & 0xFFFF for at in range(own[_DEPTH])]


def _own_state() -> "Any":
    return current() if state[_HAS_THREADS] else state


def part(event: int, detail: "Any") -> None:
    if probes.is_announcing:
        return
    for number, own in enumerate(states):
        if event == _SENT:
            own[_UNTIL_SEND] = 1000 * probes.next_period()
        # A thread that is adding to its rows at this moment will send them itself.
        elif own is _own_state() or event == _CLOSE or now() - own[_LAST] & _MASK > 1000:
            _write_rows(own, number)
    if event != _SENT:
        profiler.reserve(_PERIOD_RECORD, 0)


def _write_rows(own: "Any", thread: int) -> None:
    for at in range(_STACK + 2, _STACK + 2 + 2 * own[_DEPTH], 2):
        if own[at] < _RECURSIVE:
            row = _ROWS + 4 * own[at]
            own[row + _TOTAL] = own[row + _TOTAL] + own[_PROGRAM_TIME] - own[at + 1] & _MASK
            own[row + _PRICE] |= 1
        own[at + 1] = 0
    own[_PROGRAM_TIME] = 0
    callers = _ROWS + 4 * own[_SITES]
    for row in range(_ROWS, callers, 4):
        if own[row + _PRICE]:
            taken = own[row : row + 4]
            own[row] = own[row + _SELF] = own[row + _TOTAL] = own[row + _PRICE] = 0
            site = row - _ROWS >> 2
            caller = own[callers + (site >> 1)] >> 16 * (site & 1) & 0xFFFF
            at = profiler.reserve(_ROW_RECORD, 21)
            pack_into("<HHB16s", profiler.buffer, at, site, caller, thread, taken)
            probes.rows_sent += 1
