"""`trace` mode for a program with threads: each has a stack and a track of its own.

Only the root tracer writes to the sink, and the main thread may be asleep. So any thread may have
the root send, and a lock keeps that apart from the main thread's own spans.
"""

from _thread import allocate_lock, get_ident

from . import const, probe_spans, probes, totals_threads
from .totals_skipping import skip

if False:
    from typing import Any

_PROBES_A_SEND = const(96)  # far fewer than a track's buffer holds
_COUNT = const(1)  # a bit of a probe's code

_main_thread = get_ident()
_lock = allocate_lock()
_holder: "Any" = None
_root: "Any" = None
_probe_main: "Any" = None
_spans: "list[Any]" = [None] * 9  # by the thread's number
_unsent = [0] * 9


def adapt(main: "Any") -> None:
    """This module then stands in for the main thread's Spans."""
    global _root, _probe_main
    _spans[0], _root, _probe_main = main, main.tracer, main.probe


def guard(action: "Any", argument: "Any") -> "Any":
    global _holder
    if _holder == get_ident():  # a callback, or a send that a probe has begun
        return action(argument)
    _lock.acquire()
    try:
        _holder = get_ident()
        return action(argument)
    finally:
        _holder = None
        _lock.release()


def probe(code: int) -> int:
    if get_ident() == _main_thread:
        return guard(_probe_main, code)
    number = totals_threads.number()
    spans = _own(number)
    if not spans:
        if number != totals_threads.UNFOLLOWED and not code & _COUNT:
            totals_threads.miss(code)
        return probes.probe(code)
    token = spans.probe(code)
    _unsent[number] += 1
    if _unsent[number] >= _PROBES_A_SEND:
        _unsent[number] = 0
        guard(_flush, None)
        skip()
    return token


def enter_task(code: int, task: "Any") -> int:
    spans = _own(totals_threads.number())
    return guard(lambda _: spans.enter_task(code, task), None) if spans else probe(code)


def _flush(unused: None) -> None:
    _root.flush()


def _own(number: int) -> "Any":
    """A thread's Spans, or None. A small stack has room for the totals, and none for a tracer."""
    if number == totals_threads.UNFOLLOWED or number and totals_threads.only_main_sends:
        return None
    if not _spans[number]:
        try:
            _spans[number] = guard(_new_spans, number)
        except Exception:  # There is no memory, or no track, left.
            pass
        skip()
    return _spans[number]


def _new_spans(number: int) -> "Any":
    name = "thread %d" % number
    return probe_spans.Spans(_root.track(name, buffer_size=4096, max_names=4, max_open=24))
