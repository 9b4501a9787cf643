"""`totals` mode for a program with threads. Each thread adds to counters of its own."""

from _thread import allocate_lock, get_ident
from struct import pack_into

from .. import profiler
from . import const, probes

if False:
    from typing import Any

_MOST_THREADS = const(8)  # besides the main one
_MISSED_RECORD = const(53)
_SENT = const(5)
_LAST_OWN_SITE = const(2)  # sites 1 and 2 are the profiler at work
_MASK = const(0x3FFFFFFF)
_IDLE_US = const(1000000)  # a thread with an empty stack is then taken to have ended
_UNRECORDED = const(-1000)  # the token of a call in a thread that has no counters
_ENTER = const(-1)

# The layout of totals_viper's state.
_DEPTH = const(0)
_LAST = const(1)
_UNTIL_SEND = const(4)
_HAS_THREADS = const(5)

_recorder: "Any" = None
_lock = allocate_lock()
_owners: "list[Any]" = [get_ident()] + [None] * _MOST_THREADS  # of the states, in their order
_blank: "Any" = None  # what a new thread starts from; None if only the main one is followed
_missed = 0  # calls in threads that have no counters


def adapt(recorder: "Any") -> None:
    """This module then stands in for the recorder."""
    global _recorder, _blank
    _recorder = recorder
    probes.thread = lambda: _owners.index(get_ident()) if get_ident() in _owners else 0
    # The portable recorder keeps its state in globals, so it cannot follow two threads.
    if hasattr(recorder, "states"):
        _blank = recorder.state
        recorder.current = lambda: recorder.states[probes.thread()]
        recorder.state[_HAS_THREADS] = 1


def copy_state() -> None:
    """The main thread's state now holds the prices, and nothing else."""
    global _blank
    _blank = _blank and _blank[:]


def enter(site: int, _: int = 0) -> int:
    if is_followed(site):
        return _recorder.probe(site, _ENTER) if _blank else _recorder.enter(site)
    return _UNRECORDED


def leave(token: int, _: int = 0) -> None:
    if token >= 0 and get_ident() in _owners:
        _recorder.leave(token)


def count(site: int, action: int) -> None:
    if get_ident() in _owners:
        (_recorder.probe if _blank else _recorder.count)(site, action)


def stack() -> "list[int]":
    return _recorder.stack()


def part(event: int, detail: "Any") -> None:
    global _missed
    _recorder.part(event, detail)
    if _missed and event != _SENT:
        with _lock:
            missed, _missed = _missed, 0
        at = profiler.reserve(_MISSED_RECORD, 5)
        pack_into("<IB", profiler.buffer, at, missed, _MOST_THREADS if _blank else 0)


def is_followed(site: int) -> bool:
    """Whether this thread has counters. If not, the call of this site is counted as missed."""
    return get_ident() in _owners or _admit() or miss(site)


def miss(site: int) -> bool:
    global _missed
    with _lock:
        _missed += site > _LAST_OWN_SITE
    return False


def _admit() -> bool:
    """Finds a state for a new thread."""
    with _lock:
        for number in range(1, _MOST_THREADS + 1 if _blank else 0):
            states, time = _recorder.states, _recorder.now() & _MASK
            if number == len(states):
                try:
                    states.append(_blank[:])
                except MemoryError:
                    break
            elif states[number][_DEPTH] or time - states[number][_LAST] & _MASK < _IDLE_US:
                continue
            states[number][_LAST] = time
            states[number][_UNTIL_SEND] = 1000 * probes.period_ms
            _owners[number] = get_ident()
            return True
    return False
