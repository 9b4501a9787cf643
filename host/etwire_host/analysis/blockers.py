"""The stretches in which one asyncio task kept the event loop from the others."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from etwire.probe_tasks import STEP_COUNTER

from ..model.columns import NONE, Column
from .arrays import covered_before, groups
from .call_graph import CallGraph

DEFAULT_THRESHOLD_MS = 20.0


@dataclass(frozen=True, slots=True)
class Blocker:
    rank: int
    name: str | None  # the span with the most self time in the stretch; None if most had no span
    task: str
    stack: list[str]  # down to that span, in the longest stretch
    count: int
    total_ns: int  # without the tracer's sending
    max_ns: int
    max_at_ns: int  # when the longest began
    boot: int = 0  # of the longest
    file: str | None = None  # where the span to blame is defined
    line: int | None = None


def blockers(graph: CallGraph, threshold_ms: float = DEFAULT_THRESHOLD_MS) -> list[Blocker]:
    """The longest first."""
    stretches: dict[tuple[int, str | None, str], list[tuple[int, ...]]] = defaultdict(list)
    for rank in range(len(graph.traces)):
        for thread, start, length, row in _long_steps(graph, rank, threshold_ms * 1e6):
            name = None if row == NONE else graph.labels[graph.label[row]]
            stretches[rank, name, graph.threads[thread].name].append(
                (length, start, row, graph.threads[thread].boot)
            )
    table = []
    for (rank, name, task), found in stretches.items():
        longest, start, row, boot = max(found)
        total = sum(length for length, *_ in found)
        profile = graph.traces[rank].boots[boot].profile
        places = (each[1:] for each in (profile.functions if profile else ()) if each.name == name)
        figures = len(found), total, longest, start, boot
        table.append(Blocker(rank, name, task, graph.stack(row), *figures, *next(places, ())))
    return sorted(table, key=lambda row: -row.max_ns)


def _long_steps(graph: CallGraph, rank: int, least: float) -> Iterator[tuple[int, int, int, int]]:
    """Each one's thread, start, length, and the row of the span to blame."""
    trace = graph.traces[rank]
    if STEP_COUNTER not in trace.names:
        return
    steps = trace.counters.take(trace.counters.name == trace.names.index(STEP_COUNTER))
    hz = np.array([trace.boots[track.boot].hz or 10**9 for track in trace.tracks])[steps.track]
    start = steps.time - np.nan_to_num(steps.value * 1e9 / hz).astype(np.int64)
    rows_of = dict(groups(np.where(graph.depth == NONE, NONE, graph.thread)))
    for track, own in groups(steps.track):
        first, last = start[own], steps.time[own]
        lengths = last - first
        sends = trace.sends.take(trace.sends.track == track)
        if len(sends):
            lengths -= covered_before(last, sends.start, sends.end)
            lengths += covered_before(first, sends.start, sends.end)
        thread = int(graph.thread_of(rank, np.array(track)))
        rows = rows_of.get(thread, np.empty(0, np.int64))
        rows = rows[np.argsort(graph.end[rows], kind="stable")]
        lows, highs = (np.searchsorted(graph.end[rows], each, "right") for each in (first, last))
        for step in np.flatnonzero(lengths > least).tolist():
            length = int(lengths[step])
            culprit = _culprit(graph, rows[lows[step] : highs[step]], length)
            yield thread, int(first[step]), length, culprit


def _culprit(graph: CallGraph, rows: Column, length: int) -> int:
    if not len(rows):
        return NONE
    labels, index = np.unique(graph.label[rows], return_inverse=True)
    times = np.bincount(index, graph.self_ns[rows])
    if times.max() < length - times.sum():
        return NONE
    rows = rows[graph.label[rows] == labels[times.argmax()]]
    return int(rows[graph.self_ns[rows].argmax()])
