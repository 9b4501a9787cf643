"""The recorder of `totals` mode where there is no viper, as on CircuitPython.

Timing every call in bytecode would cost too much, and CircuitPython's only clock that makes no
garbage counts milliseconds. So a probe just counts its call, keeps the stack, and looks whether
the millisecond has changed. If it has, that time goes to whatever ran since the probe before.
Over many calls this adds up to the true time, even for calls far shorter than a millisecond.

A call of a Python function is the dearest part of a probe. So for CircuitPython the host writes
most of each probe out in the program, which then uses `enter`, `end`, `calls` and `stack.pop`.
"""

from array import array
from struct import pack_into

from .. import profiler
from . import const, probes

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
# is, so pushing and popping allocate nothing down to the depth of _DEEPEST.
_BOTTOM = const(24)
_SITE_BITS = const(13)
_MOST_PATHS = const(28)  # The path that reaches this number is still completed.
_SAMPLED = const(7)  # The path is noted for one single tick in so many.

# probe_setup provides these.
now: "Any"
last: int  # the latest millisecond that has been charged
slow_ms: int  # A stretch this long may have met a collection.
prices: "list[int]"
calls: "list[Any]"  # for each site; None if it is to be announced at its next call
own: "list[int]"  # for each site, its milliseconds
stack: "list[int]"
push: "Any"

# A tree of call paths, from which the host estimates callers and total times. A key is a parent's
# number above a site. A value is the path's milliseconds above its own number.
paths: "dict[int, int]" = {}


def enter(site: int, time: int) -> int:
    if time != last:
        charge(-1, time)
    try:
        calls[site] += 1
    except Exception:
        _meet(site)
    push(site)  # No jump may follow, as Ctrl-C could strike there, before the caller's `try`.
    return time


def _meet(site: int) -> None:
    if site < len(calls):  # A module that was instrumented for another program may pass more.
        calls[site] = 1
        probes.attend(0, 0, site)


def end(site: int, began: int) -> None:
    """The millisecond has changed during a call of a site that is not on the stack."""
    if now() != last:
        push(site)
        try:
            charge(-2, began)
            charge(-1, now())
        finally:
            stack.pop()


def probe(code: int) -> int:
    time = now()
    depth = len(stack) - _BOTTOM
    if code & _LEAVE:
        if time != last:
            charge(-1, time)
        while depth > code >> 3:
            stack.pop()
            depth -= 1
    elif depth < _DEEPEST or code <= _HOUSEKEEPING << 2:
        enter(code >> 2, time)
        if code & _COUNT:
            stack.pop()
    elif code >> 2 < len(calls):  # The time of deeper calls goes to the deepest that has room.
        calls[code >> 2] = (calls[code >> 2] or 0) + 1
    return depth << 3 | _LEAVE


def charge(level: int, time: int) -> None:
    """This runs up to a thousand times a second, so most ticks get no more than a count."""
    global last
    elapsed = time - last & _MASK
    if not 0 < elapsed <= _MASK >> 1:  # Something else has charged that time already.
        return
    last = time
    top = stack[level]
    weight = elapsed
    try:
        own[top] += elapsed
        if elapsed == 1 and own[top] > 2:
            if time % _SAMPLED:
                return
            weight = _SAMPLED
        if top > _HOUSEKEEPING and len(paths) < _MOST_PATHS:
            number = 0
            for at in range(_BOTTOM, min(len(stack) + level + 1, _BOTTOM + _DEEPEST)):
                key = number << _SITE_BITS | stack[at]
                number = paths.setdefault(key, len(paths) + 1) & 255
            paths[key] += weight << 8
    except Exception:  # The heap is full or locked.
        pass
    if elapsed < slow_ms:
        probes.attend(top, 0, 0)
    else:
        probes.attend(top, elapsed * (profiler.hz // 1000), 0)
        if level == -1:  # With a full heap, looking for a collection takes as long as one.
            last = now()


def write() -> int:
    written = 0
    if probes.notice <= 0:
        for site, count in enumerate(calls):
            if count or own[site]:
                at = profiler.reserve(_ROW_RECORD, 10)
                pack_into("<HII", profiler.buffer, at, site, count or 0, own[site])
                calls[site], own[site] = 0 if site < probes.first_blocking else None, 0
                written += 1
        _put(_PATHS_RECORD, list(paths))
        _put(_PATHS_RECORD, list(paths.values()))
        for key in paths:
            paths[key] &= 255
        if len(paths) >= _MOST_PATHS:
            paths.clear()
    _put(_PERIOD_RECORD, [probes.notice, last] + prices + stack[_BOTTOM : _BOTTOM + 2 * _DEEPEST])
    return written


def _put(kind: int, words: "list[int]") -> None:
    profiler.put(kind, array("i", words), 4 * len(words))
