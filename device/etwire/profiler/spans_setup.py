"""Puts `trace` mode on top of a recorder of totals. It is then unloaded."""

import sys

import etwire

from .. import extension, profiler
from . import const, facts, probe_spans, probes

if facts.HAS_THREADS:
    from . import spans_threads
if facts.HAS_TASKS:
    from . import probe_tasks

if False:
    from typing import Any

_TRACE = const(3)
_MAX_OPEN = const(56)

_tracer: "Any" = None


def prepare() -> "Any":
    """Gives the probe that the program should call. Nothing is a span until `begin`."""
    global _tracer
    del sys.modules[__name__]
    _tracer = _shared_tracer()
    probe_spans.spanned = bytes(facts.SITES)
    spans = probe_spans.Spans(_tracer)
    if facts.HAS_THREADS:
        extension.prepare_tracks()
        spans_threads.adapt(spans)
    if facts.HAS_TASKS:
        probe_tasks.enter_task = spans_threads.enter_task if facts.HAS_THREADS else spans.enter_task
    return spans_threads.probe if facts.HAS_THREADS else spans.probe


def begin() -> "tuple[Any, ...]":
    """Gives the arguments of `profiler.start`."""
    probe_spans.spanned = facts.SPANNED
    if facts.NAMES:
        from .spans_names import Names

        Names(_tracer)
    guard = spans_threads.guard if facts.HAS_THREADS else probe_spans.unguarded
    streams = probe_spans.Streams(_tracer, guard)
    probes.deliver = streams.send
    profiler.write = profiler.write or streams.write
    profiler.parts.append(streams.part)
    clock, bits = _tracer.clock, 8
    while bits < 30 and not clock.period >> bits & 1:  # The period is a multiple of 2**bits.
        bits += 1
    return _TRACE, 384, (clock.read, clock.hz, bits), extension.boot_id(_tracer)


def _shared_tracer() -> "Any":
    shared = etwire.default_tracer
    try:
        tracer = shared(max_open=_MAX_OPEN)
    except ValueError:  # The board's start-up code has made it, with a sink of its choice.
        return shared()
    probe_spans.give_way(tracer)
    return tracer
