"""Which functions and lines make the garbage, in a program that was profiled with --memory."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..model.columns import NONE
from ..model.heap import Allocated, Collections
from ..model.profile import TOP_LEVEL
from ..wire.heap_events import ALLOCATOR, COLLECTION
from .arrays import groups
from .call_graph import CallGraph
from .causes import function_name
from .memory import AllocatorStatistics
from .profiles import BootProfile


@dataclass(frozen=True, slots=True)
class Garbage:
    name: str | None  # None for code outside every function
    calls: int  # 0 if the mode does not count them
    total_bytes: int  # allocated by its own statements, and by what it calls that has no probes
    collections: int  # that came while it was the innermost function
    is_estimate: bool = False


@dataclass(frozen=True, slots=True)
class LineGarbage:
    file: str | None
    line: int
    function: str
    total_bytes: int
    text: str | None


def garbage(
    graph: CallGraph, allocators: list[AllocatorStatistics], profiles: Sequence[BootProfile]
) -> list[Garbage]:
    """The most bytes first."""
    table = _of_profiles(profiles) or _of_spans(graph, allocators)
    return sorted(table, key=lambda row: (row.name is None, -row.total_bytes, -row.collections))


def garbage_lines(profiles: Sequence[BootProfile]) -> list[LineGarbage]:
    """For the lines that the mode sees: all in sample mode, and otherwise the timed statements."""
    sizes: Counter[tuple[str | None, int, str]] = Counter()
    texts = {}
    for each in profiles:
        allocated = each.profile.table(Allocated)
        for stack, rows in groups(allocated.stack):
            for function, line in each.profile.frames(stack)[-1:]:
                if line:
                    key = function.file, line, function.name
                    sizes[key] += int(allocated.bytes[rows].sum())
                    source = each.profile.sources.get(function.file or "", "").split("\n")
                    texts[key] = "".join(source[line - 1 : line]).strip() or None
    return [LineGarbage(*key, size, texts[key]) for key, size in sizes.most_common() if size]


def _of_profiles(profiles: Sequence[BootProfile]) -> list[Garbage]:
    sizes: Counter[str | None] = Counter()
    collections: Counter[str | None] = Counter()
    calls: Counter[str | None] = Counter()
    is_estimate = False
    for each in profiles:
        profile = each.profile
        allocated = profile.table(Allocated)
        if not len(allocated):
            continue
        is_estimate |= bool(allocated.is_estimate.any())
        for stack, rows in groups(allocated.stack):
            name = function_name(profile, stack)
            if name and name.endswith(TOP_LEVEL) and not profile.facts["run"]:
                name = None  # Only `etwire profile` treats the top level as a function.
            sizes[name] += int(allocated.bytes[rows].sum())
        stacks = profile.table(Collections).stack.tolist()
        collections.update(function_name(profile, stack) for stack in stacks if stack != NONE)
        for time in each.times:
            if time.frames and time.frames[-1].line is None:
                calls[time.frames[-1].function.name] += time.calls or 0
    return [
        Garbage(name, calls[name], sizes[name], collections[name], is_estimate)
        for name in +sizes | collections
    ]


def _of_spans(graph: CallGraph, allocators: list[AllocatorStatistics]) -> list[Garbage]:
    """Version 0.1 recorded a function's bytes as allocations inside its spans."""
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
    return [
        Garbage(name, calls.get(name or "", 0), sizes.get(name, 0), collections.get(name, 0))
        for name in sizes | collections
    ]
