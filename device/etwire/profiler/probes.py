"""What both probing modes share on the board: when to send, and what to send ahead of a hang.

The host rewrites a program so that it calls probes, each with the number of a site: a function, a
statement or a loop. docs/probes.md describes the rewriting. A recorder is a module with a function
`probe(code)`, in which the two lowest bits of the code say what to do:

    site << 2        The site begins. The result is a token.
    site << 2 | 1    The site is counted, and its time stays with whatever is running.
    a token          All that began since the token was given ends, so a missed exit mends itself.

A token is `depth << 3 | 2`. A recorder also has `write()`, which adds its counters and its stack to
a frame and gives the number of rows.

There are no interrupts to rely on, so the probes also do the sending. A hang stops them, which is
why the stack is announced ahead of the places where programs tend to hang.

This module stays on the heap for the whole run. Whatever is needed only once is in probe_setup.
"""

from .. import profiler
from . import const, facts

if facts.IS_CIRCUITPYTHON:
    from supervisor import ticks_ms
else:
    try:
        from time import ticks_ms  # type: ignore[attr-defined]
    except ImportError:  # CPython

        def ticks_ms() -> int:
            return __import__("time").monotonic_ns() // 1000000 & _MASK


if False:
    from typing import Any

_MASK = const(0x1FFFFFFF)
_SENDING = const(1)  # the site that holds the profiler's own sends
_LEAVE_ALL = const(2)
_RETURNED = const(2)
_RAISED = const(3)
_SENT = const(5)
_PERIOD_MS = const(250)  # between two sends
_MS_A_ROW = const(6)  # A program with many busy sites sends less often, to fit a slow link.
_BURST = const(24)  # This many announcements may follow each other at once.
_RESERVE = const(8)  # This many more are allowed, but only for calls that may block.
_REFILL = const(3)  # The allowance grows back by this many in each period.

# probe_setup provides these.
probe: "Any" = None  # the recorder's
program_probe: "Any" = None  # what the program calls, which in `trace` mode also makes spans
write: "Any" = None
slow: "Any" = None  # is told of each stretch that may have met a collection
deliver: "Any" = None  # In `trace` mode, this sends both the spans and the profiler's frame.

# During a send: above zero, the site that is announced; below, a coming sleep in milliseconds.
notice = 0
period_ms = _PERIOD_MS
_credit = _BURST
_sent_at = _delay_ms = _token = 0


def send(reason: int = 0) -> None:
    """Send now, unless this is a bad moment: a hard interrupt, or a locked heap or full stack."""
    global notice, _sent_at
    try:
        find_room(14 if facts.IS_CIRCUITPYTHON else 10)
    except MemoryError:
        return
    except Exception:  # The stack is too full. Try again soon, from a call that may be shallower.
        _sent_at -= _PERIOD_MS
        return
    token = probe(_SENDING << 2)
    try:
        notice = reason
        deliver() if facts.IS_TRACE else profiler.send()
    finally:
        notice = 0
        probe(token)


def attend(top: int, slow_ticks: int, announced: int) -> None:
    """A recorder calls this every few milliseconds, after a slow stretch, and for a first call."""
    global _sent_at, _credit
    if slow_ticks and slow and top < facts.FIRST_WAIT:
        slow(top, slow_ticks)
    if ticks_ms() - _sent_at & _MASK >= period_ms + _delay_ms:
        _sent_at = ticks_ms()
        if top != _SENDING:  # With a full heap, a send fails after more than a period.
            send()
    if announced and _credit > (0 if announced < facts.FIRST_BLOCKING else -_RESERVE):
        _credit -= 1
        send(announced)


def before_sleep(length: "Any", per_second: int) -> "Any":
    """Returns a sleep's argument. If it lasts 0.1 s or more, the host is told first."""
    try:
        if isinstance(length, (int, float)) and length * 10 >= per_second:
            send(-min(int(length * 1000 // per_second), _MASK))
    except Exception:
        pass
    return length


def part(event: int, detail: "Any") -> None:
    global _token, _credit, _delay_ms, _sent_at
    if event == _SENT:
        probe(_token)
        return
    if _RETURNED <= event <= _RAISED:
        probe(_LEAVE_ALL)
    _token = probe(_SENDING << 2)
    if notice > 0:
        write()
    else:
        _sent_at, _credit = ticks_ms(), min(_BURST, _credit + _REFILL)
        _delay_ms = max(0, write() * _MS_A_ROW - _PERIOD_MS)
        if facts.MEMORY and period_ms < _PERIOD_MS:  # A look at the heap is due sooner.
            _delay_ms = 0


def find_room(frames: int) -> "Any":
    """Raises unless the stack has room for so many calls, and the heap can be used."""
    return find_room(frames - 1) if frames else [frames]
