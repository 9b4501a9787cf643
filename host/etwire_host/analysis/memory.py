"""Allocations, for each allocator and span."""

from dataclasses import dataclass

import numpy as np

from ..model.columns import NONE, Allocations, Column
from ..model.trace import UNNAMED, Trace
from .arrays import groups
from .call_graph import CallGraph
from .statistics import exact_sum


@dataclass(frozen=True, slots=True)
class SpanAllocations:
    name: str | None  # the innermost span known to be open; None if there is none
    count: int
    total_bytes: int
    largest_bytes: int


@dataclass(frozen=True, slots=True)
class AllocatorStatistics:
    rank: int
    name: str
    count: int
    total_bytes: int
    largest_bytes: int
    # If allocations have no times, one may belong to a span inside the one that is named.
    timed: bool
    spans: list[SpanAllocations]  # the most bytes first


def allocator_statistics(graph: CallGraph) -> list[AllocatorStatistics]:
    table = []
    for rank, trace in enumerate(graph.traces):
        events = trace.allocations
        span = graph.enclosing(rank, events.track, events.order, events.time)
        label = np.full(len(events), NONE, np.int32)
        label[span != NONE] = graph.label[span[span != NONE]]
        names, allocator = allocator_names(trace, events)
        for number, rows in groups(allocator):
            sizes = events.size[rows]
            spans = [
                SpanAllocations(None if key == NONE else graph.labels[key], *_figures(sizes[own]))
                for key, own in groups(label[rows])
            ]
            spans.sort(key=lambda row: -row.total_bytes)
            timed = bool((events.time[rows] != NONE).all())
            table.append(AllocatorStatistics(rank, names[number], *_figures(sizes), timed, spans))
    return sorted(table, key=lambda row: (row.rank, -row.total_bytes))


def allocator_names(trace: Trace, events: Allocations) -> tuple[list[str], Column]:
    """Distinct names, and each allocation's index into them. Ids hold within one block only."""
    pairs = events.block.astype(np.int64) << 32 | events.allocator.astype(np.uint32)
    _, firsts, index = np.unique(pairs, return_index=True, return_inverse=True)
    numbers: dict[str, int] = {}
    numbered = []
    for block, id_ in np.stack([events.block[firsts], events.allocator[firsts]], 1).tolist():
        known = trace.allocators.get(block, [])
        name = (known[id_ - 1] or UNNAMED) if 1 <= id_ <= len(known) else f"<allocator {id_}>"
        numbered.append(numbers.setdefault(name, len(numbers)))
    return list(numbers), np.array(numbered, np.int32)[index]


def _figures(sizes: Column) -> tuple[int, int, int]:
    return len(sizes), exact_sum(sizes), int(sizes.max())
