"""Puts `trace` mode on top of a recorder of totals. It is then unloaded."""

import etwire

from .. import extension, profiler
from . import const, probe_spans, probes
from .totals_skipping import skipper

if False:
    from typing import Any

_TRACE = const(3)
_MAX_OPEN = const(56)

_tracer: "Any" = None
_probe: "Any" = None
_guard: "Any" = probe_spans.unguarded


def prepare(recorder: "Any", threads: "Any", sites: int, needs: "Any", max_tasks: int) -> "Any":
    """Gives the probe that the program should call. Nothing is a span until `begin`."""
    global _tracer, _guard, _probe
    _tracer = _shared_tracer()
    probe_spans.spanned = bytes(sites)
    probe_spans.totals, probe_spans.skip = probes.probe, skipper(recorder)
    spans: Any = probe_spans.Spans(_tracer)
    if threads:
        from .. import track  # noqa: F401  (A thread's stack may be too small for an import.)
        from . import spans_threads

        spans_threads.adapt(spans)
        spans, _guard = spans_threads, spans_threads.guard
    if "tasks" in needs:
        from ..probe_tasks import Tasks
        from . import probe_tasks

        probe_spans.new_tasks, probe_spans.most_tasks = Tasks, max_tasks
        probe_tasks.enter_task = spans.enter_task
    _probe = spans.probe
    return _probe


def begin(spanned: bytes, has_names: bool) -> "tuple[Any, ...]":
    """Gives the arguments of `profiler.start`."""
    probe_spans.spanned = spanned
    if has_names:
        from .spans_names import Names

        Names(_tracer)
    streams = probe_spans.Streams(_tracer, _guard, _probe)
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
