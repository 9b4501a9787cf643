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

# The layout of totals_viper's state.
_DEPTH = const(0)
_LAST = const(1)
_SENT_AT = const(4)
_PERIOD = const(5)
_SLOW = const(8)

_recorder: "Any" = None
_main = get_ident()
_lock = allocate_lock()
_owners = [_main] + [None] * _MOST_THREADS  # of the recorder's states, in their order
_blank: "Any" = None  # the state that a new thread starts from
_discarded: "Any" = None  # the state of every thread that has none; it is never sent
_missed = 0  # calls in those threads


def adapt(recorder: "Any") -> "Any":
    """Gives the recorder that the probes should call."""
    global _recorder, _blank, _discarded
    _recorder = recorder
    profiler.parts.append(_part)
    if not hasattr(recorder, "states"):
        return _MainThreadOnly()
    _blank = recorder.state[:]
    _blank[_SLOW] = _MASK
    _discarded = _blank[:]
    recorder.state, recorder.current = None, _current
    return _AllThreads()


def _current() -> "Any":
    thread = get_ident()
    if thread in _owners:
        return _recorder.states[_owners.index(thread)]
    return _discarded


def _admit(thread: int, site: int) -> bool:
    """Finds a state for a new thread. A call that finds none is counted."""
    global _missed
    states, time = _recorder.states, _recorder.now() & _MASK
    with _lock:
        for number in range(1, _MOST_THREADS + 1):
            if number == len(states):
                try:
                    states.append(_blank[:])
                except MemoryError:
                    break
            elif states[number][_DEPTH] or time - states[number][_LAST] & _MASK < _IDLE_US:
                continue
            states[number][_LAST] = states[number][_SENT_AT] = time
            states[number][_PERIOD] = 1000 * probes.period_ms
            _owners[number] = thread
            return True
        _missed += site > _LAST_OWN_SITE
    return False


class _AllThreads:
    """A token below zero is that of a call which is not recorded."""

    def __getattr__(self, name: str) -> "Any":
        return getattr(_recorder, name)

    def enter(self, site: int) -> int:
        if get_ident() in _owners or _admit(get_ident(), site):
            return _recorder.enter(site)
        return -1000

    def count(self, site: int) -> None:
        if get_ident() in _owners:
            _recorder.count(site)


class _MainThreadOnly:
    """The portable recorder keeps its state in globals, so it cannot follow two threads."""

    def __getattr__(self, name: str) -> "Any":
        return getattr(_recorder, name)

    def enter(self, site: int) -> int:
        global _missed
        if get_ident() == _main:
            return _recorder.enter(site)
        with _lock:
            _missed += site > _LAST_OWN_SITE
        return -1000

    def leave(self, token: int) -> None:
        if get_ident() == _main:
            _recorder.leave(token)

    def count(self, site: int) -> None:
        if get_ident() == _main:
            _recorder.count(site)


def _part(event: int, detail: "Any") -> None:
    global _missed
    if _missed and event != _SENT:
        with _lock:
            missed, _missed = _missed, 0
        at = profiler.reserve(_MISSED_RECORD, 5)
        pack_into("<IB", profiler.buffer, at, missed, _MOST_THREADS if _blank else 0)
