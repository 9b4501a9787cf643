"""Drops what lies outside a selection from each batch, so that only the part takes memory.

When in doubt, it keeps an event. `model.selection` makes the exact cut afterwards.
"""

import math
from dataclasses import replace

import numpy as np

from ..model.columns import NONE, Column
from ..model.selection import Selection
from .batch import Batch
from .ledger import BootAccount
from .raw import TRACK_BITS, FrameFacts, Placed, RawOpens, RawSpans, track_of
from .records import COUNT_MASK
from .unended import unended

_NEVER = np.iinfo(np.int64).max
_INSTANTS = ("values", "allocations", "counters", "marks")


def first_ticks(batch: Batch) -> list[int | None]:
    """For each boot of a batch, when its first event began."""
    spans, frames = batch.spans, batch.frames
    # A span that was logged after the fact may have times from another clock.
    is_foreign = np.isin(spans.item, batch.details.item[batch.details.end_offset != 0])
    starts = [(spans.item, np.where(is_foreign, spans.tick, spans.start))]
    starts.append((batch.opens.item, batch.opens.start))
    starts += [(getattr(batch, name).item, getattr(batch, name).tick) for name in _INSTANTS]
    first = np.full(len(batch.told), _NEVER)
    for items, ticks in starts:
        np.minimum.at(
            first, frames.boot[np.searchsorted(frames.first_item, items, "right") - 1], ticks
        )
    return [None if tick == _NEVER else tick for tick in first.tolist()]


class Sieve:
    """Takes the batches of one boot, in order."""

    def __init__(self, selection: Selection, account: BootAccount) -> None:
        self._selection, self._account = selection, account
        # The spans that no batch has ended, up to the end of the part.
        self.open_spans = RawOpens.of()
        self._runs = 0
        # The key of each track's latest block.
        self._last_block = np.zeros(1 << TRACK_BITS, np.int64)
        self._runs_end = math.inf  # A tick by which the last selected run was over.
        self._before = self._runs, self._last_block  # These are their values before the part began.
        self._has_begun = False

    def runs_before(self, kept_blocks: Column) -> int:
        """How many runs came before the blocks with these keys, which are those that were kept."""
        runs, last_block = self._before
        return runs - int(
            ((kept_blocks > 0) & (kept_blocks <= last_block[track_of(kept_blocks)])).sum()
        )

    def sift(self, batch: Batch, first_tick: int | None) -> None:
        self._count_runs(batch)
        low, high = self._window(batch, first_tick)
        is_near = batch.frames.last_tick.max() >= low and batch.frames.first_tick.min() <= high
        self._has_begun |= bool(batch.frames.last_tick.max() >= low)
        if not self._has_begun:
            self._before = self._runs, self._last_block

        opens = batch.opens.take(batch.opens.start <= high)
        if len(opens) or len(self.open_spans):
            self.open_spans = unended(RawOpens.concatenate([self.open_spans, opens]), batch.spans)
        batch.opens = RawOpens.of()

        spans, details = batch.spans, batch.details
        starts, ends = spans.start, spans.tick.copy()
        ends[np.searchsorted(spans.item, details.item)] -= details.end_offset
        # A delegate may log only a length, with a start of 0.
        is_length = (starts == 0) & (ends != spans.tick)
        overlaps = (np.maximum(starts, ends) >= low) & (starts <= high) & ~is_length
        batch.spans = spans.take(overlaps | ((spans.tick >= low) & (spans.tick <= high)))
        self._keep_details(batch, batch.spans)
        batch.sends = batch.sends.take((batch.sends.tick >= low) & (batch.sends.start <= high))
        for name in _INSTANTS:
            table: Placed = getattr(batch, name)
            setattr(batch, name, table.take((table.tick >= low) & (table.tick <= high)))
        if not is_near:
            batch.blocks = batch.blocks.take(np.isin(batch.blocks.block, batch.spans.block))
            batch.allocators = batch.allocators.take(np.zeros(0, np.intp))
            if not len(batch.spans):
                batch.frames = without_quiet_frames(batch.frames, self._account)
        lanes = batch.lanes.take(batch.lanes.name > 0)  # A task keeps the first name that it had.
        batch.lanes = lanes.take(np.unique(lanes.thread, return_index=True)[1])

    def _count_runs(self, batch: Batch) -> None:
        keys = np.unique(batch.blocks.block)
        new = keys[(keys > 0) & (keys > self._last_block[track_of(keys)])]
        wanted = self._selection.runs
        self._runs += len(new)
        self._last_block = self._last_block.copy()
        np.maximum.at(self._last_block, track_of(new), new)
        if wanted and wanted.stop is not None and self._runs > wanted.stop:
            self._runs_end = min(self._runs_end, int(batch.frames.last_tick.max()))

    def _window(self, batch: Batch, first_tick: int | None) -> tuple[float, float]:
        """The first and last tick that may be needed from this batch."""
        time, runs = self._selection.time, self._selection.runs
        low, high = -math.inf, self._runs_end
        if runs and runs.start is not None and self._runs <= runs.start:
            low = math.inf
        if time and first_tick is not None:
            slack = 1 + abs(first_tick) / 2**50  # The ticks here are floats, so allow for rounding.
            if time.start is not None:
                low = max(low, first_tick + time.start * batch.clock.hz - slack)
            if time.stop is not None:
                high = min(high, first_tick + time.stop * batch.clock.hz + slack)
        return low, high

    @staticmethod
    def _keep_details(batch: Batch, spans: RawSpans) -> None:
        details = batch.details.take(np.isin(batch.details.item, spans.item))
        has_metadata = details.metadata != NONE
        batch.metadata = [batch.metadata[row] for row in details.metadata[has_metadata].tolist()]
        rows = np.where(has_metadata, np.cumsum(has_metadata) - 1, NONE).astype(np.int32)
        batch.details = replace(details, metadata=rows)


def without_quiet_frames(frames: FrameFacts, account: BootAccount) -> FrameFacts:
    """Drops the rows of frames near which nothing went wrong, to save memory.

    Their events are counted in the row before.
    """
    numbers = range(int(frames.sequence[0]), int(frames.sequence[-1]) + 1)
    holes = np.cumsum([not account.fingerprint(number) for number in numbers])
    is_gap = np.diff(holes[frames.sequence - numbers.start]) > 0
    is_kept = np.append(True, is_gap) | np.append(is_gap, True)

    order = np.argsort(frames.track, kind="stable")
    own = frames.take(order)
    is_break = (np.diff(own.events_before) - own.events[:-1]) & COUNT_MASK != 0
    for column in (own.track, own.dropped, own.errors):
        is_break |= np.diff(column) != 0
    is_kept[order] |= np.append(True, is_break) | np.append(is_break, True)

    events, firsts = frames.events.copy(), np.flatnonzero(is_kept[order])
    events[order[firsts]] = np.add.reduceat(own.events, firsts)
    return replace(frames, events=events).take(is_kept)
