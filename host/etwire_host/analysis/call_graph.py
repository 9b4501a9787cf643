"""Each span's parent, depth and self time."""

from collections.abc import Iterable, Iterator

import numpy as np

from ..core.errors import UsageError
from ..model.columns import NONE, Column
from ..model.trace import Trace
from .arrays import covered_before, groups, least_later, sum_by, sum_to_root
from .durations import laid_end_to_end
from .nesting import Nesting, block_by_block, end_to_end, on_restarting_clock
from .threads import ThreadMerge, merge_tracks

# Times past these come from a damaged file or an unset start, and their sums would overflow.
_MAX_TIME, _MAX_LENGTH = 1 << 62, 1 << 55
# A thread with fewer spans than the first is short. More short threads than the second are nested
# together.
_SHORT_THREAD, _MANY_THREADS = 2000, 8


class CallGraph:
    """The call stacks of one trace, or of several, each a rank. The traces are not changed.

    `thread_merge_func(rank, thread_id)` gives the thread that a track's spans are to count as. You
    may pass `{old: new}` or `{rank: {old: new}}` instead of a function.

    The columns have a row for each span: those of rank 0 in their order, then rank 1, and so on. A
    parent always contains its child. A span with impossible times has depth -1.
    """

    def __init__(
        self,
        trace_or_traces: Trace | Iterable[Trace],
        thread_merge_func: ThreadMerge | None = None,
    ) -> None:
        given = trace_or_traces
        self.laid_out = list(map(laid_end_to_end, [given] if isinstance(given, Trace) else given))
        self.traces = [each.trace for each in self.laid_out]
        if not self.traces:
            raise UsageError("there is no trace to analyse: give at least one")
        self.threads, self._thread_of_track = merge_tracks(self.traces, thread_merge_func)
        self._first_rows = np.cumsum([0, *(len(trace.spans) for trace in self.traces)]).tolist()
        self.labels, self.label = self._pool_labels()
        self.start, self.end = self._joined("start"), self._joined("end")
        self.thread = _join(
            [self.thread_of(rank, trace.spans.track) for rank, trace in enumerate(self.traces)]
        )

        self._is_impossible = (self.end < self.start) | (self.end - self.start > _MAX_LENGTH)
        self._is_impossible |= (self.start <= -_MAX_TIME) | (self.end >= _MAX_TIME)

        count = len(self)
        self.parent = np.full(count, NONE, np.int64)
        self.self_ns = np.zeros(count, np.int64)  # without children and sending
        self.send_ns = np.zeros(count, np.int64)  # the tracer's sending, in children too
        self.is_recursive = np.zeros(count, np.bool_)  # inside a span with its own label
        self.is_uncertain = np.zeros(count, np.bool_)  # too short for the clock to place
        crossings = [np.empty((0, 2), np.int64)]
        track, block = self._joined("track"), self._joined("block")
        self.has_own_clock = self._find_own_clocks(block)
        for nesting, sends in self._time_lines():
            crossings.append(self._add_thread(nesting, track, sends))
        apart = np.flatnonzero(self.has_own_clock)
        for _, own in groups(self.thread[apart]):
            nesting = block_by_block(apart[own], self.start, self.end, block)
            crossings.append(self._add_thread(nesting, track, None))
        self.crossings = np.concatenate(crossings)  # rows (a, b): b starts in a, and outlasts it
        self.depth = sum_to_root(self.parent, self.parent != NONE)
        self.depth[self._is_impossible] = NONE

    def __len__(self) -> int:
        return len(self.start)

    def rows(self, rank: int) -> slice:
        """The rows that hold `traces[rank].spans`."""
        return slice(self._first_rows[rank], self._first_rows[rank + 1])

    def stack(self, row: int) -> list[str]:
        """The labels from the outermost span down to this one."""
        labels = []
        while row != NONE:
            labels.append(self.labels[self.label[row]])
            row = self.parent[row]
        return labels[::-1]

    def thread_of(self, rank: int, track: Column) -> Column:
        """Where tracks of `traces[rank]` stand in `threads`."""
        return self._thread_of_track[rank][track]

    def enclosing(self, rank: int, track: Column, order: Column, time: Column) -> Column:
        """The row of the innermost span open at each event, or -1.

        An event without a time came after every span that stands before it, so it gets the
        innermost span that was open even then.
        """
        spans = self.traces[rank].spans
        found = np.full(len(order), NONE, np.int64)
        if not len(spans) or not len(order):
            return found
        ended = np.searchsorted(spans.order, order)
        untimed = time == NONE
        time = np.where(untimed, np.maximum.accumulate(spans.end)[ended - 1], time)
        placeable = np.flatnonzero(~untimed | (ended > 0))

        def innermost(nesting: Nesting, events: Column) -> Column:
            next_row = self._first_rows[rank] + ended[events]
            places = nesting.open_at(time[events], next_row, time[events] - untimed[events])
            return nesting.rows_at(places)

        events_of = dict(groups(self.thread_of(rank, track)[placeable]))
        for thread, spanned in groups(self._nesting_thread()):
            if thread not in events_of:
                continue
            nesting = Nesting(spanned, self.start, self.end)
            events = placeable[events_of[thread]]
            found[events] = innermost(nesting, events)
            # Within one tick, the order of events is known only on each track. So each track is
            # also searched by itself.
            for number, places in groups(spans.track[nesting.rows - self._first_rows[rank]]):
                own = events[track[events] == number]
                if len(own) and len(places) < len(nesting.rows):
                    alone = Nesting(np.sort(nesting.rows[places]), self.start, self.end)
                    rows = innermost(alone, own)
                    is_inner = (found[own] == NONE) | (self.start[rows] > self.start[found[own]])
                    found[own] = np.where((rows != NONE) & is_inner, rows, found[own])
        return found

    def _find_own_clocks(self, block: Column) -> Column:
        """Finds delegate events whose clock restarts in each run. They overlap, but do not nest."""
        found = np.zeros(len(self), np.bool_)
        is_delegate = self._joined("delegate_id") != NONE
        is_delegate |= self._joined("delegate_name") != NONE
        delegates = np.flatnonzero(is_delegate & (self.end > self.start) & ~self._is_impossible)
        for _, own in groups(self.thread[delegates]):
            rows = delegates[own]
            found[rows] = on_restarting_clock(
                self.start[rows], self.end[rows], block[rows], self.label[rows]
            )
        for rank, (_, moved, is_inside) in enumerate(self.laid_out):
            found[self._first_rows[rank] + moved] = not is_inside
        return found

    def _nesting_thread(self) -> Column:
        """Each span's thread, or NONE if it has no place on that thread's time line."""
        return np.where(self._is_impossible | self.has_own_clock, NONE, self.thread)

    def _time_lines(self) -> Iterator[tuple[Nesting, Column | None]]:
        """Each thread's spans and sends. Many short threads are put on one time line, for speed."""
        thread, (sender, sends) = self._nesting_thread(), self._sends()
        counts = np.bincount(thread + 1, minlength=len(self.threads) + 1)[1:]
        is_short = np.append((counts > 0) & (counts < _SHORT_THREAD), False)
        if is_short.sum() > _MANY_THREADS:
            rows, own = np.flatnonzero(is_short[thread]), is_short[sender]
            if shared := end_to_end(rows, thread, self.start, self.end, sender[own], sends[:, own]):
                yield shared
                thread[rows] = NONE
        sent = dict(groups(sender))
        for number, rows in groups(thread):
            if number != NONE:
                own_sends = sends[:, sent[number]] if number in sent else None
                yield Nesting(rows, self.start, self.end), own_sends

    def _add_thread(self, nesting: Nesting, track: Column, sends: Column | None) -> Column:
        """Fills in the rows of one thread, and gives its crossings."""
        rows, start, end = nesting.rows, nesting.start, nesting.end
        parent = nesting.parents()
        crossings = nesting.crossings()
        if len(crossings):
            _prefer_own_track(nesting, parent, track[rows])
        self.parent[rows] = nesting.rows_at(parent)
        self.is_uncertain[rows[nesting.uncertain()]] = True
        child = np.flatnonzero(parent != NONE)
        if len(child):
            self.is_recursive[rows] = (least_later(start, self.label[rows]) <= start) & (
                end > start
            )

        start, end = self.start[rows], self.end[rows]
        if sends is not None:  # From here on, the clock stands still while the tracer sends.
            start = start - covered_before(nesting.start, *sends)
            end = end - covered_before(nesting.end, *sends)
            self.send_ns[rows] = (self.end[rows] - self.start[rows]) - (end - start)
        until = end[child]
        if len(crossings):  # time that two children share is taken off once
            until = np.clip(least_later(start[child], parent[child]), start[child], until)
        self.self_ns[rows] = end - start - sum_by(parent[child], until - start[child], len(rows))
        return rows[crossings]

    def _sends(self) -> tuple[Column, Column]:
        """Each send's thread, and their starts and ends as two rows."""
        threads = [self.thread_of(rank, t.sends.track) for rank, t in enumerate(self.traces)]
        times = [np.stack([trace.sends.start, trace.sends.end]) for trace in self.traces]
        return _join(threads), np.concatenate(times, axis=1)

    def _pool_labels(self) -> tuple[list[str], Column]:
        numbers: dict[str, int] = {}
        columns = []
        for trace in self.traces:
            labels, index = trace.span_labels()
            pooled = [numbers.setdefault(label, len(numbers)) for label in labels]
            columns.append(np.array(pooled, np.int32)[index])
        return list(numbers), _join(columns)

    def _joined(self, name: str) -> Column:
        return _join([getattr(trace.spans, name) for trace in self.traces])


def _join(columns: list[Column]) -> Column:
    return columns[0] if len(columns) == 1 else np.concatenate(columns)


def _prefer_own_track(merged: Nesting, parent: Column, track: Column) -> None:
    """If a span lies inside two that cross, its parent is the one from its own track."""
    for _, places in groups(track):
        if len(places) < len(track):
            alone = Nesting(places, merged.start, merged.end)
            child, own = alone.rows, alone.rows_at(alone.parents())
            crossed = (own != NONE) & (merged.start[parent[child]] < merged.start[own])
            parent[child[crossed]] = own[crossed]
