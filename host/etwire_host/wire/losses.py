"""Works out how many events each boot lost, and when, from the counts that each frame carries."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..model.columns import NONE, Column
from ..model.trace import Gap
from .ledger import BootAccount
from .raw import TRACK_BITS, FrameFacts
from .records import COUNT_MASK

_COUNT_BITS = 45  # A status's counts add up to less than this.


class EventCount:
    """Follows each track of each boot from frame to frame. Columns have a row for each frame."""

    def __init__(self, frames: FrameFacts) -> None:
        self._frames = frames
        writer = frames.boot << TRACK_BITS | frames.track
        self._order = order = np.argsort(writer, kind="stable")
        same = writer[order[1:]] == writer[order[:-1]]
        self._lift = np.cumsum(np.append(False, ~same)) << _COUNT_BITS
        self.previous = np.full(len(frames), NONE)  # The row of the track's frame before.
        self.previous[order[1:][same]] = order[:-1][same]
        self._is_last = np.ones(len(frames), np.bool_)
        self._is_last[order[:-1][same]] = False

        # If Ctrl-C stops the board before it has noted that a frame was sent, it sends that frame's
        # events again.
        self.superseded = np.zeros(len(frames), np.bool_)
        self.superseded[order[:-1][same & (np.diff(frames.events_before[order]) == 0)]] = True
        self.superseded &= frames.events > 0
        self._events = np.where(self.superseded, 0, frames.events)

        expected = self._of_previous(frames.events_before + self._events)
        # Events lost on the link before this frame.
        self.missing = (frames.events_before - expected) & COUNT_MASK
        # Events that the board dropped since the frame before.
        self.dropped = self._growth(frames.dropped)
        self.errors = self._growth(frames.errors)

    def _of_previous(self, values: Column) -> Column:
        return np.where(self.previous == NONE, 0, values[self.previous])

    def _growth(self, so_far: Column) -> Column:
        """How much a running count rose with each frame. A frame may leave the count out."""
        reached = np.empty(len(so_far), np.int64)
        # Lifting each track's counts above the last one's lets one running maximum serve all
        # tracks.
        lifted = np.maximum(so_far[self._order], 0) + self._lift
        reached[self._order] = np.maximum.accumulate(lifted) - self._lift
        return reached - self._of_previous(reached)

    def lost_events(
        self, end_tallies: Sequence[int | None], last_gaps: Sequence[int]
    ) -> list[int | None]:
        """For each boot, given the number of its last missing frame. None means unknown."""
        frames, count = self._frames, len(end_tallies)
        lost, is_other = self.missing + self.dropped, frames.track != 0
        totals, of_others = np.zeros((2, count), np.int64)
        np.add.at(totals, frames.boot, lost)
        np.add.at(of_others, frames.boot[is_other], (lost + self._events)[is_other])
        all_heard_after = np.full(count, np.iinfo(np.int64).max)
        np.minimum.at(all_heard_after, frames.boot[self._is_last], frames.sequence[self._is_last])
        found: list[int | None] = []
        for boot, (total, tally) in enumerate(zip(totals.tolist(), end_tallies, strict=True)):
            if tally is None:
                found.append(total if all_heard_after[boot] > last_gaps[boot] else None)
            # The end record counts the other tracks' events, even those of a track that never
            # arrived.
            else:
                unheard = (tally - int(of_others[boot])) & COUNT_MASK
                found.append(total + (unheard if unheard <= COUNT_MASK // 2 else 0))
        return found


def find_gaps(
    account: BootAccount, sequence: Column, first_ns: Column, last_ns: Column
) -> tuple[list[Gap], int]:
    """The runs of missing frames, and the number of the last that is missing, or NONE.

    The columns describe the boot's event frames.
    """
    gaps, last_missing = [], NONE
    if account.frames <= account.latest:
        arrived = np.append(account.arrived(), account.latest + 1)
        missing = np.diff(arrived, prepend=-1) - 1
        resumed_at = arrived[missing > 0]
        reached = np.maximum.accumulate(last_ns)
        places = np.searchsorted(sequence, resumed_at).tolist()
        for count, at in zip(missing[missing > 0].tolist(), places, strict=True):
            start = int(reached[at - 1]) if at else None
            end = int(first_ns[at]) if at < len(first_ns) else None
            gap = Gap(count, start, end)
            # A track's frame may be sent long after its events.
            if start is not None and end is not None and start > end:
                gap = replace(gap, start=end, end=start)
            gaps.append(gap)
        last_missing = int(resumed_at[-1]) - 1
    if account.damaged_after and not account.ended:
        gaps.append(Gap(account.damaged_after, int(last_ns.max()), None))
    return gaps, last_missing
