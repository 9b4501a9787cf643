"""`totals` mode for a program with threads.

With viper, each thread adds to a state of its own. The threads that are too many share one more,
which only serves to count their calls as lost. The polled recorder keeps its state in globals, so
it follows the main thread alone.
"""

import sys
from struct import pack_into

from .. import profiler
from . import const, facts, probes

if facts.HAS_VIPER:
    from . import totals_viper
else:
    from . import totals_polled

try:
    from _thread import allocate_lock, get_ident
except ImportError:  # The program has a way to do without them.
    allocate_lock = get_ident = int  # type: ignore[assignment]

if False:
    from typing import Any

_MOST_THREADS = const(8)  # besides the main one
UNFOLLOWED = const(9)  # the number of every other thread
_MISSED_RECORD = const(53)
_MASK = const(0x3FFFFFFF)
_IDLE_US = const(1000000)  # A thread with an empty stack is then taken to have ended.
_LEAVE = const(2)  # also the token of an empty stack
_NO_SIGHTING = const(-0x3FFFFFFF)  # a notice, in a state that another thread writes
_CLOSE = const(4)
_LAST_OWN_CODE = const(8)  # Sites 1 and 2 are the profiler at work.

# The layout of totals_viper's state.
_THREAD = const(3)
_TOKEN = const(6)
_LAST = const(7)
_SLOW = const(9)
_ROWS = const(61)

only_main_sends = facts.HAS_SMALL_STACKS and sys.platform in ("linux", "darwin")
_lock = allocate_lock()
_owners: "list[Any]" = [get_ident()] + [None] * _MOST_THREADS
_states: "list[Any]" = [None] * (UNFOLLOWED + 1)
_is_closing = False
_missed = 0  # calls in threads that are not followed


def adapt() -> None:
    if facts.HAS_VIPER:
        _states[0], _states[UNFOLLOWED] = totals_viper.state, totals_viper.state[:]
    probes.probe, probes.write = _probe, _write


def begin() -> None:
    """The main thread's state now holds the prices, and nothing else."""
    send, attend, senders = probes.send, probes.attend, 1 if only_main_sends else UNFOLLOWED

    def send_if_allowed(reason: int = 0) -> None:
        if number() < senders:
            send(reason)

    def attend_if_allowed(top: int, slow_ticks: int, announced: int) -> None:
        if number() < senders:
            attend(top, slow_ticks, announced)

    probes.send, probes.attend = send_if_allowed, attend_if_allowed
    profiler.parts.insert(0, _note_event)
    if facts.HAS_VIPER:
        _states[UNFOLLOWED][:] = _states[0]
        _states[UNFOLLOWED][_SLOW] = _MASK


def number() -> int:
    """The running thread's, which is 0 for the main one."""
    thread = get_ident()
    return _owners.index(thread) if thread in _owners else _admit(thread)


def miss(code: int) -> None:
    global _missed
    with _lock:
        _missed += code > _LAST_OWN_CODE and not code & _LEAVE


def _admit(thread: int) -> int:
    if not facts.HAS_VIPER:
        return UNFOLLOWED
    with _lock:
        time = totals_viper.ticks_us() & _MASK
        for free in range(1, UNFOLLOWED):
            state = _states[free]
            if not state:
                try:
                    state = _states[free] = _new_state(free)
                except MemoryError:
                    break
            elif state[_TOKEN] != _LEAVE or time - state[_LAST] & _MASK < _IDLE_US:
                continue
            state[_LAST], _owners[free] = time, thread
            return free
    return UNFOLLOWED


def _new_state(free: int) -> "Any":
    state = _states[0][:]
    state[_THREAD], state[_TOKEN] = free, _LEAVE
    for at in range(_ROWS, len(state), 4):
        state[at] = state[at + 1] = state[at + 2] = 0
        state[at + 3] = int(state[at + 3] != 0)
    return state


def current() -> "Any":
    """With viper: the running thread's state."""
    return _states[number()]


def _probe(code: int) -> int:
    if facts.HAS_VIPER:
        state = current()
        token = totals_viper.account(state, code, totals_viper.ticks_us())
        return totals_viper.attend(code, token, state) if token < 0 else token
    if not number():
        return totals_polled.probe(code)
    miss(code)
    return _LEAVE


def _note_event(event: int, detail: "Any") -> None:
    global _is_closing
    _is_closing = event == _CLOSE


def _write() -> int:
    global _missed
    written, spare, mine = 0, _states[UNFOLLOWED], number()
    if facts.HAS_VIPER and probes.notice <= 0:
        notice, probes.notice = probes.notice, _NO_SIGHTING
        for other in range(UNFOLLOWED):
            state = _states[other]
            # A thread that is adding to its rows at this moment will send them itself.
            if state and other != mine and (_is_closing or _is_at_rest(state)):
                written += totals_viper.write(state)
        probes.notice = notice
        for at in range(_ROWS + 12, len(spare), 4):
            calls, spare[at] = spare[at], 0
            _missed += calls
    if _missed:
        with _lock:
            missed, _missed = _missed, 0
        at = profiler.reserve(_MISSED_RECORD, 5)
        pack_into("<IB", profiler.buffer, at, missed, _MOST_THREADS * facts.HAS_VIPER)
    return written + (
        totals_viper.write(_states[mine]) if facts.HAS_VIPER else totals_polled.write()
    )


def _is_at_rest(state: "Any") -> bool:
    return state[_TOKEN] == _LEAVE or totals_viper.ticks_us() - state[_LAST] & _MASK > 1000
