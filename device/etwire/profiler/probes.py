"""What both probing modes share on the board: when to send, and where the program is.

The host rewrites a program so that it calls a recorder's probes, each with the number of a site:
a function, a statement or a loop. docs/probes.md describes the rewriting. A recorder is a module
with these functions:

    enter(site) -> token    The site begins. The token is the depth of the stack before it.
    leave(token)            Everything above that depth ends, so a missed exit mends itself.
    count(site)             The site is passed, and its time stays with whatever is running.
    stack() -> sites        What this thread is running, outermost first.

Rewritten code passes the first three a second argument, -1, -2 or -3. With that, one viper
function can be all three, and the other recorders ignore it.

There are no interrupts to rely on, so the probes also do the sending. A hang stops them, which is
why the stack is announced ahead of the places where programs tend to hang.
"""

from struct import pack_into
from time import sleep

from .. import profiler
from . import const

if False:
    from typing import Any

_SENDING = const(1)  # the site that holds the profiler's own sends
_SIGHTING = const(49)  # the kind of record
_RETURNED = const(2)
_RAISED = const(3)
_SENT = const(5)
_PERIOD_MS = const(250)  # between two sends
_BURST = const(24)  # This many announcements may follow each other at once.
_RESERVE = const(8)  # This many more are allowed, but only for calls that may block.
_REFILL = const(3)  # The allowance grows back by this many in each period.

period_ms = _PERIOD_MS
recorder: "Any" = None  # of totals
program_recorder: "Any" = None  # what the program calls: the same, or in `trace` mode, spans
deliver: "Any" = profiler.send
only_main_sends = False  # Other threads may have stacks whose overflow is not caught.
stack_needed = 7  # Python frames, for a send
thread: "Any" = int  # gives the running thread's number
rows_sent = 0  # in the current send
first_wait = 0  # the sites from here on are waits
first_blocking = 0  # the sites from here on are calls that may never return
blocked_in: "Any" = None  # for each of those, the period in which it was last announced
is_announcing = False  # the current send carries the stack, and no totals
_credit = _BURST
_period = 1
_ahead = 0  # a site that is about to run, but is not on the stack
_sleep_ms = 0
_token = 0


def send() -> None:
    """Send now, unless this is a bad moment: a hard interrupt, or a locked heap or full stack."""
    if only_main_sends and thread():
        return
    try:
        _find_room(stack_needed)
        token = recorder.enter(_SENDING)
    except Exception:  # A tuple of classes would itself need the heap.
        return
    try:
        if token >= 0:  # or this thread is not recorded
            deliver()
    finally:
        recorder.leave(token)


def announce(site: int) -> None:
    """The site is about to run for the first time, or it is a call that may never return."""
    global is_announcing, _credit, _ahead
    if _credit > (-_RESERVE if site >= first_blocking else 0):
        _credit -= 1
        _ahead, is_announcing = site, True
        try:
            send()
        finally:
            _ahead, is_announcing = 0, False


def before_blocking(site: int) -> None:
    if blocked_in[site - first_blocking] != _period:
        blocked_in[site - first_blocking] = _period
        announce(site)


def before_sleep(length: "Any", per_second: int) -> "Any":
    """Returns a sleep's argument. If it lasts 0.1 s or more, the host is told first."""
    global _sleep_ms
    try:
        if isinstance(length, (int, float)) and length * 10 >= per_second:
            _sleep_ms = min(int(length * 1000 // per_second), 0x3FFFFFFF)
            send()
    except Exception:
        pass
    _sleep_ms = 0
    return length


def before_reset(call: bytes = b"reset") -> None:
    """The board is about to reset, or to sleep until it does. That ends the profile."""
    try:
        _find_room(stack_needed)
    except Exception:
        return
    send()
    if profiler.send(_RETURNED, call):
        profiler.close()
    sleep(0.02)  # USB drops what the host has not yet collected.


def hurry(milliseconds: int) -> None:
    """A part asks for the next send to come sooner."""
    global period_ms
    period_ms = max(1, min(milliseconds, _PERIOD_MS))


def next_period() -> int:
    """In milliseconds. A program with many busy sites sends less often, to fit a slow link."""
    return period_ms if period_ms < _PERIOD_MS else max(period_ms, rows_sent * 6)


def part(event: int, detail: "Any") -> None:
    global rows_sent, _credit, _period, _token
    if event == _SENT:
        recorder.leave(_token)
        return
    if _RETURNED <= event <= _RAISED:
        recorder.leave(0)
    _token = recorder.enter(_SENDING)
    rows_sent = 0
    if not is_announcing:
        _credit = min(_BURST, _credit + _REFILL)
        _period = _period % 255 + 1
    sites = recorder.stack()
    at = profiler.reserve(_SIGHTING, 8 + 2 * len(sites))
    pack_into("<IHH", profiler.buffer, at, _sleep_ms, thread(), _ahead)
    pack_into("<%dH" % len(sites), profiler.buffer, at + 8, *sites)


def _find_room(frames: int) -> "Any":
    """Raises unless the stack has room for so many calls, and the heap can be used."""
    return _find_room(frames - 1) if frames else [frames]
