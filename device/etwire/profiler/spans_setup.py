"""Puts `trace` mode on top of a recorder of totals. It is then unloaded."""

import etwire

from .. import extension, profiler
from . import const, probe_spans, probes

if False:
    from typing import Any

_TRACE = const(3)
_MAX_OPEN = const(56)
_STACK_NEEDED = const(12)

_tracer: "Any" = None
_guard: "Any" = probe_spans.unguarded


def prepare(totals: "Any", recorder: "Any", sites: int, needs: "Any", max_tasks: int) -> "Any":
    """Gives what the program's probes should call. Nothing is a span until `begin`."""
    global _tracer, _guard
    _tracer = _shared_tracer()
    probe_spans.spanned = bytes(sites)
    if hasattr(totals, "probe"):
        from .spans_viper import skip

        probe_spans.skip = skip
    else:
        probe_spans.portable, probe_spans.skip = totals, probe_spans.skip_in_portable
    probe_spans.enter_totals = getattr(recorder, "probe", recorder.enter)
    probe_spans.leave_totals = getattr(recorder, "probe", recorder.leave)
    if "tasks" in needs:
        from ..probe_tasks import Tasks

        probe_spans.new_tasks, probe_spans.most_tasks = Tasks, max_tasks
    spans = probe_spans.Spans(_tracer)
    if not hasattr(recorder, "is_followed"):
        return spans
    from .. import track  # noqa: F401  (A thread's stack may be too small for an import.)
    from . import spans_threads

    spans_threads.adapt(spans)
    _guard = spans_threads.guard
    return spans_threads


def begin(spanned: bytes, has_names: bool) -> "tuple[Any, ...]":
    """Gives the arguments of `profiler.start`."""
    probe_spans.spanned = spanned
    if has_names:
        from .spans_names import Names

        Names(_tracer)
    streams = probe_spans.Streams(_tracer, _guard)
    probes.deliver, probes.stack_needed = streams.send, _STACK_NEEDED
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
