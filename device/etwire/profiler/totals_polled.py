"""The recorder of `totals` mode where there is no viper, as on CircuitPython.

Timing every call in bytecode would cost too much, and CircuitPython's only clock that makes no
garbage counts milliseconds. So a probe just counts its call, keeps the stack, and looks whether
the millisecond has changed. If it has, that time goes to whatever ran since the probe before.
Over many calls this adds up to the true time, even for calls far shorter than a millisecond.

A call of a Python function is the dearest part of a probe. So for CircuitPython the host writes
most of each probe out in the program, which then uses `enter`, `end`, `calls` and `stack`.
A global can take several times as long to find as an argument, hence the many default arguments.
"""

from array import array
from struct import pack_into

from .. import profiler
from . import const, facts, probes
from .probes import ticks_ms as now

if False:
    from typing import Any

_MASK = const(0x1FFFFFFF)
_PATHS_RECORD = const(49)
_ROW_RECORD = const(52)
_PERIOD_RECORD = const(55)
_COUNT = const(1)  # bits of a probe's code
_LEAVE = const(2)
_HOUSEKEEPING = const(2)  # Sites 1 and 2 are the profiler at work.
_DEEPEST = const(24)
# A list gives up its room once it is half empty. With this many zeros beneath the stack it never
# is, so pushing and popping allocate nothing down to a little beyond _DEEPEST.
_BOTTOM = const(26)
_MOST_SENT = const(48)  # sites of the stack
_SITE_BITS = const(13)
_MOST_PATHS = const(47)  # A dict of this many is exactly full.
_SAMPLED = const(13)  # The path is noted for one single tick in so many.

calls: "list[Any]" = [0] * facts.SITES  # None for a site that is announced at its next call
own = [0] * facts.SITES  # milliseconds
stack = [0] * (2 * _BOTTOM)
del stack[_BOTTOM:]
# A tree of call paths, from which the host estimates callers and total times. A key is a parent's
# number above a site. A value is the path's milliseconds above its own number.
paths: "dict[int, int]" = {}
prices: "list[int]" = []  # from probe_prices
last = now()  # the latest millisecond that has been charged
slow_ms = _MASK  # A stretch this long may have met a collection.


def enter(site: int, time: int, calls: "Any" = calls, push: "Any" = stack.append) -> int:
    if time - last:
        charge(-1, time)
    try:
        calls[site] += 1
    except Exception:
        calls[site] = 1
        probes.attend(0, 0, site)
    push(site)  # No jump may follow, as Ctrl-C could strike there, before the caller's `try`.
    return time


def end(site: int, began: int, own: "Any" = own, now: "Any" = now) -> None:
    """The millisecond has changed during a call of a site that is not on the stack."""
    global last
    if facts.HAS_TASKS and len(stack) < _BOTTOM:
        _mend()
    time = now()
    if time - last:
        if began == last == time - 1 and time % _SAMPLED and own[site]:
            own[site] += 1
            last = time
            return
        stack.append(site)
        try:
            charge(-2, began)
            charge(-1, now())
        finally:
            del stack[-1]


def _mend() -> None:
    """A task's coroutine that is closed from outside the loop pops a site that it has not got."""
    while len(stack) < _BOTTOM:
        stack.append(0)


def probe(code: int, stack: "Any" = stack, now: "Any" = now, size: "Any" = len) -> int:
    if now() - last:
        charge(-1, now())
    depth = size(stack) - _BOTTOM
    if facts.HAS_TASKS and depth < 0:
        _mend()
        depth = 0
    if code & _LEAVE:
        while depth > code >> 3:
            del stack[-1]
            depth -= 1
    elif facts.IS_INLINE:  # It is little used then, and this takes the least heap.
        enter(code >> 2, last)
    elif code >> 2 < facts.SITES:  # A module that was instrumented for another program has more.
        count = calls[code >> 2]
        calls[code >> 2] = (count or 0) + 1
        if count is None:
            probes.attend(0, 0, code >> 2)
        # The time of deeper calls goes to the deepest that has room.
        if not code & _COUNT and (depth < _DEEPEST or code <= _HOUSEKEEPING << 2):
            stack.append(code >> 2)
    return depth << 3 | _LEAVE


def charge(level: int, time: int, own: "Any" = own, stack: "Any" = stack) -> None:
    """This runs up to a thousand times a second, so most ticks get no more than a count."""
    global last
    elapsed = time - last
    top = stack[level]
    if elapsed == 1 and time % _SAMPLED and own[top]:
        own[top] += 1
        last = time
        return
    elapsed &= _MASK
    if not 0 < elapsed <= _MASK >> 1:  # Something else has charged that time already.
        return
    last = time
    weight = _SAMPLED if elapsed == 1 and own[top] else elapsed
    own[top] += elapsed
    try:
        if top > _HOUSEKEEPING:
            note_path(level, weight)
    except Exception:  # The heap is full or locked.
        pass
    if elapsed < slow_ms:
        probes.attend(top, 0, 0)
    else:
        probes.attend(top, elapsed * (profiler.hz // 1000), 0)
        if level == -1:  # With a full heap, looking for a collection takes as long as one.
            last = now()


def note_path(
    level: int, weight: int, paths: "Any" = paths, stack: "Any" = stack, size: "Any" = len
) -> None:
    number = 0
    for at in range(_BOTTOM, size(stack) + level + 1):
        key = number << _SITE_BITS | stack[at]
        if key not in paths:
            if size(paths) == _MOST_PATHS:
                return
            paths[key] = size(paths) + 1
        number = paths[key] & 255
    paths[key] += weight << 8


def write() -> int:
    written = 0
    if probes.notice <= 0:
        for site in range(facts.SITES):
            if calls[site] or own[site]:
                at = profiler.reserve(_ROW_RECORD, 10)
                pack_into("<HII", profiler.buffer, at, site, calls[site] or 0, own[site])
                calls[site], own[site] = 0 if site < facts.FIRST_BLOCKING else None, 0
                written += 1
        for words in paths, paths.values():
            profiler.put(_PATHS_RECORD, bytes(array("i", list(words))))
        for key in paths:
            paths[key] &= 255
        if len(paths) >= _MOST_PATHS:
            paths.clear()
    state = [probes.notice, last] + prices + stack[_BOTTOM : _BOTTOM + _MOST_SENT]
    profiler.put(_PERIOD_RECORD, bytes(array("i", state)))
    return written
