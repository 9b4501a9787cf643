"""What a boot lost, worked out from frame numbers and the event counts in frame heads."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..model.columns import NONE, Column
from ..model.trace import Gap
from .ledger import BootAccount
from .raw import FrameFacts, Status
from .records import COUNT_MASK

_ERROR_OF = {
    "invalid": "invalid argument",
    "bad_metadata": "metadata left out: not bytes, or over max_metadata",
    "long_name": "name over max_name_length",
    "names_full": "more names than max_names",
    "entries_full": "more open spans than max_open",
    "track_full": "a track's buffer was full",
    "reentered": "a callback re-entered the tracer",
    "failed": "the clock or a filter raised, or the heap or the stack ran out",
    "unsent": "the sink did not take a frame",
}


def errors_of(statuses: list[Status]) -> dict[str, int]:
    counts = {text: sum(getattr(s, cause) for s in statuses) for cause, text in _ERROR_OF.items()}
    return {text: count for text, count in counts.items() if count}


def superseded(frames: FrameFacts) -> Column:
    """Frames whose events come again: Ctrl-C hid from the board that they had been sent."""
    repeated = np.zeros(len(frames), np.bool_)
    for track in np.unique(frames.track).tolist():
        rows = np.flatnonzero(frames.track == track)
        repeated[rows[:-1]] = np.diff(frames.events_before[rows]) == 0
    return repeated & (frames.events > 0)


def find_gaps(
    frames: FrameFacts, boot: BootAccount, to_ns: Callable[[Column], Column]
) -> tuple[list[Gap], int | None]:
    """The runs of missing frames, and the number of the last frame that is missing."""
    arrived = np.append(boot.arrived(), boot.latest + 1)
    missing = np.diff(arrived, prepend=-1) - 1
    resumed_at = arrived[missing > 0]
    ends = [None, *to_ns(np.maximum.accumulate(frames.last_tick)).tolist()]
    starts = [*to_ns(frames.first_tick).tolist(), None]
    gaps = []
    after = np.searchsorted(frames.sequence, resumed_at).tolist()
    for count, at in zip(missing[missing > 0].tolist(), after, strict=True):
        start, end = ends[at], starts[at]
        if start is not None and end is not None and start > end:  # a track's frame lags
            start, end = end, start
        gaps.append(Gap(count, start, end))
    return gaps, int(resumed_at[-1]) - 1 if gaps else None


@dataclass(frozen=True)
class Accounts:
    lost_events: int | None
    damaged_blocks: list[tuple[int | None, int]]  # keys from and to; None: from the start


def account(frames: FrameFacts, last_gap: int | None, end_tally: int | None) -> Accounts:
    """`last_gap` is the number of the last frame that is missing."""
    events = np.where(superseded(frames), 0, frames.events)
    lost: dict[int, int] = {}
    damaged: list[tuple[int | None, int]] = []
    is_known = True
    for track in np.unique(frames.track).tolist():
        own = frames.take(frames.track == track)
        expected = np.append(0, (own.events_before + events[frames.track == track])[:-1])
        missing = (own.events_before - expected) & COUNT_MASK
        dropped = np.maximum.accumulate(np.where(own.dropped == NONE, 0, own.dropped))
        lost[track] = int(missing.sum() + dropped[-1])
        newly_dropped = np.diff(dropped, prepend=0) > 0
        for at in np.flatnonzero((missing > 0) | newly_dropped).tolist():
            until = own.last_block if newly_dropped[at] else own.first_block
            damaged.append((int(own.last_block[at - 1]) if at else None, int(until[at])))
        is_known &= last_gap is None or own.sequence[-1] > last_gap
    if end_tally is None:
        return Accounts(sum(lost.values()) if is_known else None, damaged)
    # The end record counts the other tracks' events, even those of a track that was never heard.
    others = sum(lost.values()) - lost.get(0, 0)
    unheard = (end_tally - others - int(events[frames.track != 0].sum())) & COUNT_MASK
    return Accounts(sum(lost.values()) + (unheard if unheard <= COUNT_MASK // 2 else 0), damaged)
