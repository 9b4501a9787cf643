"""Which function makes the garbage, in a program that was instrumented with --memory."""

from dataclasses import dataclass

import numpy as np

from etwire.probe_heap import ALLOCATOR, COLLECTION

from ..model.columns import NONE
from .call_graph import CallGraph
from .memory import AllocatorStatistics


@dataclass(frozen=True, slots=True)
class Garbage:
    name: str | None  # None for code outside every span
    calls: int
    total_bytes: int  # allocated by its own statements, and by what it calls that has no probes
    collections: int  # that were seen while it was the innermost span


def garbage(graph: CallGraph, allocators: list[AllocatorStatistics]) -> list[Garbage]:
    """The most bytes first."""
    sizes: dict[str | None, int] = {}
    collections: dict[str | None, int] = {}
    for rank, trace in enumerate(graph.traces):
        if not any("probe_calls" in boot.facts for boot in trace.boots):
            continue
        for allocator in allocators:
            for span in (
                allocator.spans if (allocator.rank, allocator.name) == (rank, ALLOCATOR) else ()
            ):
                sizes[span.name] = sizes.get(span.name, 0) + span.total_bytes
        if COLLECTION in trace.names:
            marks = trace.marks.take(trace.marks.name == trace.names.index(COLLECTION))
            rows = graph.enclosing(rank, marks.track, marks.order, marks.time)
            labels, counts = np.unique(np.append(graph.label, NONE)[rows], return_counts=True)
            for label, count in zip(labels.tolist(), counts.tolist(), strict=True):
                name = None if label == NONE else graph.labels[label]
                collections[name] = collections.get(name, 0) + count
    calls = dict(zip(graph.labels, np.bincount(graph.label).tolist(), strict=False))
    table = [
        Garbage(name, calls.get(name or "", 0), sizes.get(name, 0), collections.get(name, 0))
        for name in sizes | collections
    ]
    return sorted(table, key=lambda row: (row.name is None, -row.total_bytes, -row.collections))
