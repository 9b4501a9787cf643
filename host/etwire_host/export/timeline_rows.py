"""A rank's events, sorted once into the boots and threads that its timelines are written from.

A board that keeps resetting has thousands of short boots, so NumPy is never called for just one.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ..analysis.call_graph import CallGraph
from ..analysis.memory import allocator_names
from ..model.columns import NONE, Column
from ..model.trace import IncompleteSpan
from .lanes import assign_lanes, in_call_order, may_need_lanes

BATCH = 1 << 14
Row = tuple[Any, ...]


class Grouped:
    """Rows that are sorted by a key, and turned into Python's values a batch at a time."""

    def __init__(self, keys: Column, count: int, columns: Callable[[slice], Sequence[Column]]):
        self._bounds: list[int] = np.searchsorted(keys, np.arange(count + 1)).tolist()
        self._columns = columns
        self._first = 0
        self._batch: list[Row] = []

    def places(self, key: int) -> slice:
        return slice(self._bounds[key], self._bounds[key + 1])

    def rows(self, key: int) -> Iterator[Row]:
        at, past = self._bounds[key : key + 2]
        while at < past:
            if not self._first <= at < self._first + len(self._batch):
                columns = self._columns(slice(at, at + BATCH))
                self._first = at
                self._batch = list(zip(*(each.tolist() for each in columns), strict=True))
            own = self._batch[at - self._first : past - self._first]
            yield from own
            at += len(own)


class TimelineRows:
    """`spans` is keyed by thread, and everything else by boot."""

    def __init__(self, graph: CallGraph, rank: int) -> None:
        self.graph, self.rank = graph, rank
        self.trace = trace = graph.traces[rank]
        self._boot_of_track = np.array([track.boot for track in trace.tracks])
        self.thread_of_track: list[int] = graph.thread_of(
            rank, np.arange(len(trace.tracks))
        ).tolist()
        self.tracks: dict[int, list[int]] = defaultdict(list)
        for row, track in enumerate(trace.tracks):
            self.tracks[track.boot].append(row)
        self.incomplete: dict[int, list[IncompleteSpan]] = defaultdict(list)
        for span in trace.incomplete:
            self.incomplete[trace.tracks[span.track].boot].append(span)

        self._first = np.full(len(trace.boots), np.iinfo(np.int64).max)
        self._last = np.full(len(trace.boots), np.iinfo(np.int64).min)
        self._sort_spans()
        marks, counters, sends = trace.marks, trace.counters, trace.sends
        self.marks = self._by_boot(marks.track, [marks.time], marks.name, marks.track)
        self.counters = self._by_boot(
            counters.track, [counters.time], counters.name, counters.value
        )
        self.sends = self._by_boot(sends.track, [sends.start, sends.end])
        timed = trace.allocations.take(trace.allocations.time != NONE)
        self.allocators, index = allocator_names(trace, timed)
        order = np.lexsort((timed.time, index))
        self.allocations = self._by_boot(
            timed.track[order], [timed.time[order]], index[order], timed.size[order]
        )
        unended = np.array([(each.track, each.start) for each in trace.incomplete], np.int64)
        tracks, starts = unended.reshape(-1, 2).T
        self._widen(self._boot_of_track[tracks], [starts])
        self.extents: list[tuple[int, int]] = [
            (first, last) if first <= last else (0, 0)
            for first, last in zip(self._first.tolist(), self._last.tolist(), strict=True)
        ]

    def lanes(self, thread: int) -> list[int] | None:
        """A lane for each of a thread's spans, or None if the thread's own lane will do."""
        if not self._may_need_lanes[thread]:
            return None
        return list(assign_lanes(self.graph, self._rows[self.spans.places(thread)]).tolist())

    def _sort_spans(self) -> None:
        graph, spans, part = self.graph, self.trace.spans, self.graph.rows(self.rank)
        possible = np.flatnonzero(graph.depth[part] != NONE) + part.start
        self._rows = rows = in_call_order(graph, possible)
        start, end, thread = graph.start[rows], graph.end[rows], graph.thread[rows]
        boot = self._boot_of_track[spans.track[rows - part.start]]
        self._widen(boot, [start, end])
        self._may_need_lanes: list[bool] = may_need_lanes(graph, rows).tolist()
        # HTA rounds each span inwards to microseconds, and fails if its length is then negative.
        vanishes = (end // 1000 <= -(-start // 1000)) & ((start % 1000 > 0) | (end % 1000 > 0))
        self.needs_fractions = set(np.unique(boot[vanishes]).tolist())
        touches = _meet_a_start(thread, start, end) if self.needs_fractions else vanishes

        def columns(places: slice) -> Sequence[Column]:
            some = spans.take(rows[places] - part.start)
            is_delegate = (some.delegate_id != NONE) | (some.delegate_name != NONE)
            times = graph.label[rows[places]], some.start, some.end, touches[places]
            details = some.block, some.chain, some.handle, some.metadata, is_delegate, some.layer
            return *times, *details

        self.spans = Grouped(thread, len(graph.threads), columns)

    def _by_boot(self, track: Column, times: list[Column], *others: Column) -> Grouped:
        boot = self._boot_of_track[track]
        self._widen(boot, times)
        order = np.argsort(boot, kind="stable")
        return Grouped(
            boot[order],
            len(self.trace.boots),
            lambda places: [column[order[places]] for column in (*times, *others)],
        )

    def _widen(self, boot: Column, times: list[Column]) -> None:
        for column in times:
            np.minimum.at(self._first, boot, column)
            np.maximum.at(self._last, boot, column)


def _meet_a_start(thread: Column, start: Column, end: Column) -> Column:
    """Which spans end just as one on their own thread starts."""
    starts = np.unique(start)
    place = np.searchsorted(starts, end).clip(max=len(starts) - 1)
    base = thread.astype(np.int64) * len(starts)
    return (starts[place] == end) & np.isin(base + place, base + np.searchsorted(starts, start))
