"""`trace` mode for a program with threads: each has a stack and a track of its own.

Only the root tracer writes to the sink, and the main thread may be asleep. So any thread may have
the root send, and a lock keeps that apart from the main thread's own spans.
"""

from _thread import allocate_lock, get_ident

from . import const, probe_spans, probes, totals_threads

if False:
    from typing import Any

_SPANS_A_SEND = const(48)  # far fewer than a track's buffer holds
_UNRECORDED = const(-1000)

_main_thread = get_ident()
_lock = allocate_lock()
_holder: "Any" = None
_root: "Any" = None
_spans: "list[Any]" = [None] * 9  # by the thread's number
_unsent = [0] * 9


def adapt(main: "Any") -> None:
    """This module then stands in for the main thread's Spans."""
    global _root
    _spans[0], _root = main, main.tracer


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


def enter(site: int, _: int = 0) -> int:
    if get_ident() == _main_thread:
        return guard(_enter_in_main, site)
    if probes.only_main_sends:  # The stack has room for the totals, and none for a tracer.
        totals_threads.miss(site)
        return totals_threads.enter(site)
    spans = _own(site)
    return spans.enter(site) if spans else _UNRECORDED


def leave(token: int, _: int = 0) -> None:
    if get_ident() == _main_thread:
        guard(_leave_in_main, token)
    elif probes.only_main_sends:
        totals_threads.leave(token)
    elif token >= 0 and probes.thread():
        number = probes.thread()
        _spans[number].leave(token)
        _unsent[number] += 1
        if _unsent[number] >= _SPANS_A_SEND:
            _unsent[number] = 0
            guard(_flush, None)
            probe_spans.skip()


def enter_task(site: int, task: "Any") -> int:
    spans = _own(site)
    return guard(lambda _: spans.enter_task(site, task), None) if spans else _UNRECORDED


def stack() -> "list[int]":
    spans = _own(0)
    return spans.stack() if spans else []


def _enter_in_main(site: int) -> int:
    return _spans[0].enter(site)


def _leave_in_main(token: int) -> None:
    _spans[0].leave(token)


def _flush(unused: None) -> None:
    _root.flush()


def _own(site: int) -> "Any":
    """This thread's Spans. Without any, the call is counted as missed."""
    if not totals_threads.is_followed(site) or probes.only_main_sends and probes.thread():
        return None
    number = probes.thread()
    if not _spans[number]:
        try:
            _spans[number] = guard(_new_spans, number)
        except Exception:  # There is no memory, or no track, left.
            totals_threads.miss(site)
        probe_spans.skip()
    return _spans[number]


def _new_spans(number: int) -> "Any":
    name = "thread %d" % number
    return probe_spans.Spans(_root.track(name, buffer_size=4096, max_names=4, max_open=24))
