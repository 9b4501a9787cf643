"""The lanes for a tracer's events: runs, each thread's spans, sending, marks and counters."""

import re
from collections.abc import Iterator

import numpy as np

from ...analysis.arrays import groups
from ...analysis.call_graph import CallGraph
from ...analysis.counters import rows_by_event_name
from ...analysis.runs import RunIndex
from ...model.columns import NONE, Column
from ...model.trace import Trace
from .lanes import BarLane, Bars, Names, PlotLane

SENDING = "(tracer sending)"
_UNIT = re.compile(r"(.+?) ?[(\[]([^()\[\]]{1,12})[)\]]")  # as in "battery (mV)"
_SIZES = re.compile(r"heap\b.*|.*[ _]bytes")


def trace_lanes(runs: RunIndex, names: Names) -> Iterator[tuple[int, BarLane | PlotLane]]:
    """Each lane of one trace, with its boot."""
    graph, trace = runs.graph, runs.trace
    boot_of_track = np.array([track.boot for track in trace.tracks])
    own_names = names.numbers([*trace.names, trace.name_at(NONE)])

    blocks = np.flatnonzero(runs.filled)
    if len(blocks) > 1:
        start = runs.start[blocks]
        name = own_names[trace.blocks.name[blocks]]
        bars = Bars.of(start=start, end=start + runs.duration[blocks], name=name)
        yield from _by_boot("runs", "runs", bars, trace.blocks.boot[blocks])

    yield from _span_lanes(graph, runs.rank, names)
    yield from _unended(trace, boot_of_track, names)

    sends, marks = trace.sends, trace.marks
    if len(sends):
        bars = Bars.of(start=sends.start, end=sends.end, name=names[SENDING])
        yield from _by_boot("tracer sending", "sending", bars, boot_of_track[sends.track])
    bars = Bars.of(start=marks.time, end=marks.time, name=own_names[marks.name])
    yield from _by_boot("marks", "marks", bars, boot_of_track[marks.track])
    yield from _counters(trace, boot_of_track)


def _by_boot(title: str, kind: str, bars: Bars, boots: Column) -> Iterator[tuple[int, BarLane]]:
    for boot, rows in groups(boots):
        yield boot, BarLane(title, kind, bars.take(rows))


def _span_lanes(graph: CallGraph, rank: int, names: Names) -> Iterator[tuple[int, BarLane]]:
    part = graph.rows(rank)
    name = _span_names(graph, rank, names)
    is_placed = (graph.depth[part] != NONE) & ~graph.has_own_clock[part]
    for thread, rows in groups(np.where(is_placed, graph.thread[part], NONE)):
        if thread != NONE:
            rows = rows + part.start
            bars = Bars.of(
                start=graph.start[rows],
                end=graph.end[rows],
                name=name[rows - part.start],
                level=graph.depth[rows],
            )
            yield graph.threads[thread].boot, BarLane(graph.threads[thread].name, "spans", bars)


def _span_names(graph: CallGraph, rank: int, names: Names) -> Column:
    """The outermost span of a model's layer goes by the layer's name, not by OPERATOR_CALL."""
    trace, part = graph.traces[rank], graph.rows(rank)
    name = names.numbers(graph.labels)[graph.label[part]]
    if trace.layers:
        layer, parent = trace.spans.layer, graph.parent[part]
        above = np.where(parent == NONE, NONE, layer[np.maximum(parent - part.start, 0)])
        is_instruction = np.array([each.inside == NONE for each in trace.layers])[layer]
        rows = np.flatnonzero((layer != NONE) & (layer != above) & is_instruction)
        name[rows] = names.numbers([each.name for each in trace.layers])[layer[rows]]
    return name


def _unended(trace: Trace, boot_of_track: Column, names: Names) -> Iterator[tuple[int, BarLane]]:
    """A span whose end never came is drawn up to the last thing known of its boot."""
    if not trace.incomplete:
        return
    start = np.array([span.start for span in trace.incomplete])
    boots = boot_of_track[[span.track for span in trace.incomplete]]
    last = np.full(len(trace.boots), start.min())
    np.maximum.at(last, boots, start)
    for events in (trace.spans, trace.sends):
        np.maximum.at(last, boot_of_track[events.track], events.end)
    name = names.numbers([span.name for span in trace.incomplete])
    for boot, rows in groups(boots):
        rows = rows[np.argsort(start[rows], kind="stable")]
        level = np.arange(len(rows))
        bars = Bars.of(start=start[rows], end=last[boot], name=name[rows], level=level)
        yield boot, BarLane("spans whose end never arrived", "unended", bars)


def _counters(trace: Trace, boot_of_track: Column) -> Iterator[tuple[int, PlotLane]]:
    counters = trace.counters.take(np.isfinite(trace.counters.value))
    for name, rows in rows_by_event_name(trace, counters).items():
        named = _UNIT.fullmatch(name)
        unit = named[2] if named else "bytes" if _SIZES.fullmatch(name) else ""
        for boot, places in groups(boot_of_track[counters.track[rows]]):
            own = rows[places]
            yield boot, PlotLane(name, unit, counters.time[own], counters.value[own])
