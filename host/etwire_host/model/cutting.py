"""Cuts a stretch of time, or some runs, out of each boot of a trace."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .columns import NONE, Column, Events, Lapses, Table
from .trace import Boot, Loss, Trace

_EARLIEST, _LATEST = np.iinfo(np.int64).min, np.iinfo(np.int64).max
Edges = tuple[float | None, float | None]


class Outcome(NamedTuple):
    trace: Trace
    cut_spans: int
    runs: int  # The most runs that any boot had before the cut.
    longest_ns: int  # How long the longest boot lasted before the cut.


def cut(trace: Trace, seconds: Edges | None, runs: Edges | None) -> Outcome:
    return _Cut(trace, seconds, runs).outcome()


class _Cut:
    """Applies one selection to one trace.

    A range of time selects an event by its own times, and a range of runs by its block. A span may
    reach into either range from outside. `_low` and `_high` are the edges of the part in each boot.
    For a range of runs, they are the times at which the blocks began.
    """

    def __init__(self, trace: Trace, seconds: Edges | None, runs: Edges | None) -> None:
        self._trace, self._by_time = trace, bool(seconds)
        self._boot_of_track = np.array([track.boot for track in trace.tracks], np.intp)
        self._is_foreign = _on_another_clock(trace)
        self._timed_spans = (
            trace.spans.take(~self._is_foreign) if self._is_foreign.any() else trace.spans
        )
        self._first, self._last = self._extents()
        start, stop = seconds or (None, None)
        self._low, self._high = (
            self._after_first(start, _EARLIEST),
            self._after_first(stop, _LATEST),
        )

        self._numbers = trace.run_numbers()
        first_run, stop_run = runs or (None, None)
        # The extra row is for events without a block, which came before the first.
        numbers = np.append(self._numbers, NONE)
        self._is_earlier = numbers < (NONE if first_run is None else first_run)
        self._is_later = numbers >= (_LATEST if stop_run is None else stop_run)
        self._runs_low = np.full(len(trace.boots), _EARLIEST)
        if first_run is not None:
            self._runs_low = self._start_of(~self._is_earlier, _EARLIEST)
        self._runs_high = self._start_of(self._is_later, _LATEST)
        self._cut_blocks = np.zeros(len(numbers), np.bool_)

    def outcome(self) -> Outcome:
        trace, cut_spans = self._trace, 0
        tables: dict[str, Table] = {}
        for name, table in trace.event_tables().items():
            if len(table):
                tables[name], shortened = self._events(table, marks_blocks=name != "sends")
                cut_spans += shortened if name == "spans" else 0
        facts = [[v.block, v.track, v.order, v.time] for v in trace.values]
        block, track, order, time = np.array(facts, np.int64).reshape(-1, 4).T
        is_kept = self._keeps_instants(Events.of(block=block, track=track, order=order), time)
        self._cut_blocks[block[~is_kept]] = True
        values = [trace.values[row] for row in np.flatnonzero(is_kept).tolist()]

        low, high = np.maximum(self._low, self._runs_low), np.minimum(self._high, self._runs_high)
        edges = list(zip(low.tolist(), high.tolist(), self._last.tolist(), strict=True))
        incomplete = []
        for span in trace.incomplete:
            start, stop, last = edges[trace.tracks[span.track].boot]
            if span.start < stop and (span.start >= start or start <= last < stop):
                incomplete.append(replace(span, start=max(span.start, start)))
        boots = [
            _part_of_boot(replace(boot, first_time=first, last_time=edge[2]), *edge)
            for boot, first, edge in zip(trace.boots, self._first.tolist(), edges, strict=True)
        ]
        part = replace(trace.with_tables(tables), values=values, incomplete=incomplete, boots=boots)
        last_runs = (boot.first_run or 0 for boot in trace.boots)
        runs = max([int(self._numbers.max(initial=NONE)) + 1, *last_runs])
        longest = int((self._last - self._first).max())
        return Outcome(self._without_other_blocks(part, low), cut_spans, runs, longest)

    def _extents(self) -> tuple[Column, Column]:
        """When each boot's first event began, and its last known moment."""
        trace = self._trace
        first, last = (np.full(len(trace.boots), edge) for edge in (_LATEST, _EARLIEST))
        if any(boot.first_time is None or boot.last_time is None for boot in trace.boots):
            for table in (trace.event_tables() | {"spans": self._timed_spans}).values():
                for name in table.moments() if table is not trace.sends else ():
                    timed = table.take(getattr(table, name) != NONE)
                    np.minimum.at(first, self._boot_of_track[timed.track], getattr(timed, name))
                    np.maximum.at(last, self._boot_of_track[timed.track], getattr(timed, name))
        for row, boot in enumerate(trace.boots):
            if boot.last_time is not None:
                last[row] = boot.last_time
            if boot.profile:
                first[row] = min(first[row], boot.profile.start)
                last[row] = max(last[row], boot.profile.end)
            if boot.first_time is not None:
                first[row] = boot.first_time
        last[last == _EARLIEST] = 0
        return np.minimum(first, last), last

    def _after_first(self, seconds: float | None, default: int) -> Column:
        if seconds is None:
            return np.full(len(self._first), default)
        return np.array([min(t + round(seconds * 1e9), _LATEST) for t in self._first.tolist()])

    def _start_of(self, is_chosen: Column, unknown: int) -> Column:
        """When each boot's first chosen block began, if ever. For an ETDump it is `unknown`."""
        blocks, chosen = self._trace.blocks, np.flatnonzero(is_chosen[:-1])
        boots, firsts = np.unique(blocks.boot[chosen], return_index=True)
        starts, found = np.full(len(self._trace.boots), _LATEST), blocks.start[chosen[firsts]]
        starts[boots] = np.where(found == NONE, unknown, found)
        return starts

    def _events(self, table: Events, marks_blocks: bool) -> tuple[Events, int]:
        """The part of a table, and how many of its stretches were shortened."""
        moments = [getattr(table, name) for name in table.moments()]
        if len(moments) == 2:
            is_kept, start, end = self._stretches(table, *moments)
            if table is self._trace.spans and (foreign := self._is_foreign).any():
                no_times = np.full(foreign.sum(), NONE)
                is_kept[foreign] = self._keeps_instants(table.take(foreign), no_times, True)
                start[foreign], end[foreign] = (times[foreign] for times in moments)
            is_whole = is_kept & (start == moments[0]) & (end == moments[1])
            shortened = dict(zip(table.moments(), (start, end), strict=True))
        else:
            time = moments[0] if moments else np.full(len(table), NONE)
            is_kept = is_whole = self._keeps_instants(table, time)
            shortened = {}
        # A span that began before its block, such as a main loop, is not part of that block.
        if marks_blocks:
            began = np.append(self._trace.blocks.start, NONE)[table.block]
            is_own = moments[0] >= began if len(moments) == 2 else True
            self._cut_blocks[table.block[~is_whole & is_own]] = True
        return replace(table, **shortened).take(is_kept), int((is_kept & ~is_whole).sum())

    def _stretches(
        self, table: Events, start: Column, end: Column
    ) -> tuple[Column, Column, Column]:
        boot = self._boot_of_track[table.track]
        is_kept = ~self._is_earlier[table.block]
        low, high = self._runs_low[boot], self._runs_high[boot]
        crosses = self._is_later[table.block] & (start < high) & (high <= end) & (low < high)
        is_kept &= crosses | ~self._is_later[table.block]
        start = np.where((start < low) & (low <= end), low, start)
        end = np.where(crosses, high, end)
        if self._by_time:
            low, high = self._low[boot], self._high[boot]
            is_kept &= (start < high) & ((end > low) | (start >= low))
            start, end = np.maximum(start, low), np.minimum(end, high)
        return is_kept, start, end

    def _keeps_instants(self, table: Events, time: Column, with_next: bool = False) -> Column:
        is_kept = ~(self._is_earlier | self._is_later)[table.block]
        if self._by_time:
            boot = self._boot_of_track[table.track]
            if (time == NONE).any():
                time = np.where(time == NONE, self._times_of_neighbours(table, with_next), time)
            is_kept &= (time >= self._low[boot]) & (time < self._high[boot])
        return is_kept

    def _times_of_neighbours(self, table: Events, with_next: bool) -> Column:
        """An event without a time goes with the span before it in its block, or the one after."""
        spans = self._timed_spans
        if not len(spans):
            return self._first[self._boot_of_track[table.track]]
        after = np.searchsorted(spans.order, table.order)
        before, after = np.maximum(after - 1, 0), np.minimum(after, len(spans) - 1)
        first, second = (after, before) if with_next else (before, after)
        return spans.start[np.where(spans.block[first] == table.block, first, second)]

    def _without_other_blocks(self, part: Trace, low: Column) -> Trace:
        blocks, tables = part.blocks, part.event_tables()
        is_past = self._is_later[:-1] | (blocks.start >= self._high[blocks.boot])
        is_used = np.zeros(len(blocks) + 1, np.bool_)
        for table in tables.values():
            if table is not part.sends:
                is_used[table.block] = True
        is_used[[value.block for value in part.values]] = True
        began_within = (blocks.start >= low[blocks.boot]) & (blocks.start != NONE)
        is_wanted = (is_used[:-1] | began_within | (not self._by_time)) & ~self._is_earlier[:-1]
        if self._by_time:
            # A long span may reach into the part from a run that was over before it. As with a
            # range of runs, that span is then in no block.
            is_followed = (blocks.boot[1:] == blocks.boot[:-1]) & (blocks.start[1:] != NONE)
            is_wanted[:-1] &= ~(is_followed & (blocks.start[1:] <= low[blocks.boot[1:]]))
        # A boot keeps consecutive blocks, so that the runs keep their numbers. A span that was cut
        # at the end of the part moves to the last of them.
        first, last = np.full(len(part.boots), len(blocks)), np.full(len(part.boots), NONE)
        rows = np.flatnonzero(is_wanted & ~is_past)
        np.minimum.at(first, blocks.boot[rows], rows)
        np.maximum.at(last, blocks.boot[rows], rows)
        for row in np.flatnonzero(is_used[:-1] & (last[blocks.boot] == NONE))[::-1].tolist():
            first[blocks.boot[row]] = last[blocks.boot[row]] = row
        rows = np.arange(len(blocks))
        is_kept = (rows >= first[blocks.boot]) & (rows <= last[blocks.boot])
        new_row = np.append(np.cumsum(is_kept) - 1, NONE).astype(np.int32)
        new_row[:-1][rows < first[blocks.boot]] = NONE
        first_runs = np.append(self._numbers, 0)[first].tolist()
        return replace(
            part.with_tables({n: replace(t, block=new_row[t.block]) for n, t in tables.items()}),
            blocks=replace(blocks, partial=blocks.partial | self._cut_blocks[:-1]).take(is_kept),
            allocators={int(new_row[b]): a for b, a in part.allocators.items() if is_kept[b]},
            values=[replace(value, block=int(new_row[value.block])) for value in part.values],
            boots=[replace(b, first_run=n) for b, n in zip(part.boots, first_runs, strict=True)],
        )


def _on_another_clock(trace: Trace) -> Column:
    """Marks the spans that a delegate must have timed on a clock of its own.

    They end before the boot began or, in an ETDump, before their run began.
    """
    spans = trace.spans
    is_delegated = (spans.delegate_id != NONE) | (spans.delegate_name != NONE)
    if not is_delegated.any():
        return is_delegated
    first_native = np.full(len(trace.blocks) + 1, _LATEST)
    np.minimum.at(first_native, spans.block[~is_delegated], spans.start[~is_delegated])
    began = np.where(first_native == _LATEST, NONE, first_native)[spans.block]
    if all(boot.first_time is not None for boot in trace.boots):
        began = np.array([trace.boots[track.boot].first_time for track in trace.tracks])[
            spans.track
        ]
    return is_delegated & ((spans.end < began) | ((spans.start == 0) & (began > 0)))


def _part_of_boot(boot: Boot, low: int, high: int, last: int) -> Boot:
    """Removes the losses that happened outside the part. Those with no known time stay."""
    gaps = tuple(
        gap
        for gap in boot.gaps
        if (_EARLIEST if gap.start is None else gap.start) < high
        and (_LATEST if gap.end is None else gap.end) > low
    )
    lapses = boot.lapses or Lapses.of() if boot.loss or boot.errors else None
    frames = boot.loss.frames - sum(gap.frames for gap in boot.gaps) + sum(g.frames for g in gaps)
    events, errors = boot.loss.events, boot.errors
    if lapses is not None:
        is_inside = (lapses.start < high) & (lapses.end > low)
        if boot.loss.frames and not frames:
            events = int(lapses.events[is_inside].sum())
        elif events is not None:
            events -= int(lapses.events[~is_inside].sum())
        if outside := int(lapses.errors[~is_inside].sum()):
            left = (
                sum(errors.values()) - outside
            )  # The count of errors is known for each time, but their causes are not.
            errors = {", or ".join(errors): left} if left > 0 else {}
        lapses = lapses.take(is_inside)
    start, stop = None if low == _EARLIEST else low, None if high == _LATEST else high
    return replace(
        boot,
        terminated=boot.terminated or not low <= last < high,
        loss=Loss(frames, events),
        gaps=gaps,
        lapses=lapses,
        frames_before_capture=min(frames, boot.frames_before_capture * (boot.gaps[:1] == gaps[:1])),
        errors=errors,
        profile=boot.profile and boot.profile.between(start, stop),
    )
