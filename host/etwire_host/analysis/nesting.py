"""Works out which span lies inside which, on one thread."""

import numpy as np

from ..model.columns import NONE, Column
from .arrays import NEVER, first_at_most, groups


class Nesting:
    """The spans of one thread, sorted so that each comes before all that contain it.

    A span's parent is then the first one after it that started no later. The methods take and
    return positions in this order, and `rows` maps those to the caller's rows.
    """

    def __init__(self, rows: Column, start: Column, end: Column) -> None:
        """`rows` must be in the order of recording, which decides where times are equal."""
        if (np.diff(end[rows]) < 0).any():
            rows = rows[np.argsort(end[rows], kind="stable")]
        lasting = np.flatnonzero(end[rows] > start[rows])
        tied = np.diff(end[rows[lasting]]) == 0
        # Some spans were logged after the fact.
        if (tied & (np.diff(start[rows[lasting]]) > 0)).any():
            rows, moved = rows.copy(), rows[lasting]
            rows[lasting] = moved[np.lexsort((-start[moved], end[moved]))]
        self.rows, self.start, self.end = rows, start[rows], end[rows]

    def rows_at(self, places: Column) -> Column:
        return np.where(places == NONE, NONE, self.rows[places])

    def parents(self) -> Column:
        """Each span's parent.

        A span of length 0 is never a parent, or a loop within one tick would look like a recursion.
        """
        starts = np.where(self.end > self.start, self.start, NEVER)
        return first_at_most(starts, np.arange(1, len(starts) + 1), self.start)

    def uncertain(self) -> Column:
        """The spans of length 0 that may lie either inside or before one that starts with them."""
        instant = np.flatnonzero(self.end == self.start)
        if not len(instant):
            return instant
        around = first_at_most(self.start, instant + 1, self.start[instant])
        return instant[(around != NONE) & (self.start[around] == self.start[instant])]

    def crossings(self) -> Column:
        """Pairs (a, b) in which b starts inside a and outlasts it; one pair for each such b."""
        first_overlapped = np.searchsorted(self.end, self.start, "right")
        later = np.flatnonzero(first_overlapped < np.arange(len(self.rows)))
        earlier = first_at_most(self.start, first_overlapped[later], self.start[later] - 1)
        return np.stack([earlier, later], axis=1)[(earlier != NONE) & (earlier < later)]

    def open_at(self, time: Column, next_row: Column, started_by: Column) -> Column:
        """The innermost span that began by `started_by` and had not ended at `time`.

        Of those that end at that very time, the rows before `next_row` had ended.
        """
        low, high = (np.searchsorted(self.end, time, side) for side in ("left", "right"))
        while len(tied := np.flatnonzero(low < high)):
            middle = (low[tied] + high[tied]) >> 1
            ended = self.rows[middle] < next_row[tied]
            low[tied[ended]] = middle[ended] + 1
            high[tied[~ended]] = middle[~ended]
        return first_at_most(self.start, low, started_by)


def on_restarting_clock(start: Column, end: Column, block: Column, label: Column) -> Column:
    """Which spans overlap those of other blocks because their clock restarts.

    Overlap alone does not show that: one span may hold many blocks. It takes a block in which time
    has gone back, or a name that overlaps itself.
    """
    shared = _shared_between_blocks(start, end, block)
    start, end, block, label = (column[shared] for column in (start, end, block, label))
    goes_back = (end[1:] < np.maximum.accumulate(end)[:-1]) & (block[1:] > block[:-1])
    restarts = goes_back.any() or any(
        _shared_between_blocks(start[rows], end[rows], block[rows]).any()
        for _, rows in groups(label)
    )
    return shared & restarts


def _shared_between_blocks(start: Column, end: Column, block: Column) -> Column:
    """Which spans lie in a stretch of overlapping spans that come from more than one block."""
    by_start = np.argsort(start, kind="stable")
    reached = np.maximum.accumulate(end[by_start])
    opens = np.append(True, start[by_start][1:] >= reached[:-1])
    firsts, blocks = np.flatnonzero(opens), block[by_start]
    mixed = np.minimum.reduceat(blocks, firsts) != np.maximum.reduceat(blocks, firsts)
    shared = np.empty(len(start), np.bool_)
    shared[by_start] = mixed[np.cumsum(opens) - 1]
    return shared


def block_by_block(rows: Column, start: Column, end: Column, block: Column) -> Nesting:
    """Nests each block by itself, using made-up times that keep the order of the real ones.

    In the made-up times, blocks never overlap.
    """
    times, rank = np.unique(np.append(start[rows], end[rows]), return_inverse=True)
    start, end = rank.reshape(2, -1) + block[rows].astype(np.int64) * len(times)
    nesting = Nesting(np.arange(len(rows)), start, end)
    nesting.rows = rows[nesting.rows]
    return nesting


def end_to_end(
    rows: Column, thread: Column, start: Column, end: Column, sender: Column, sends: Column
) -> tuple[Nesting, Column] | None:
    """Nests several threads at once, by moving each thread's spans and sends after the last's.

    Returns None if their times together do not fit 64 bits.
    """
    thread, start, end = thread[rows], start[rows], end[rows]
    first, last = np.full(thread.max() + 1, start.max()), np.full(thread.max() + 1, end.min())
    np.minimum.at(first, thread, start)
    np.maximum.at(last, thread, end)
    room = np.maximum(last - first, 0) + 1
    if room.sum(dtype=float) > 2**62:
        return None
    shift = np.cumsum(room) - room - first
    nesting = Nesting(np.arange(len(rows)), start + shift[thread], end + shift[thread])
    nesting.rows = rows[nesting.rows]
    return nesting, np.clip(sends, first[sender], last[sender]) + shift[sender]
