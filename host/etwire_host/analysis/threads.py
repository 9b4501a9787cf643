"""The threads of several traces, after merging."""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..core.errors import UsageError
from ..model.columns import Column
from ..model.trace import Trace

ThreadMerge = Callable[[int, int], int] | Mapping[int, int] | Mapping[int, Mapping[int, int]]


@dataclass(frozen=True, slots=True)
class Thread:
    """One call stack, made of one track or of several merged tracks, always within one boot."""

    rank: int
    boot: int
    thread_id: int
    name: str


def merge_tracks(
    traces: Sequence[Trace], merge: ThreadMerge | None
) -> tuple[list[Thread], list[Column]]:
    """The threads, and for each trace the thread that each of its tracks belongs to."""
    numbers: dict[Thread, int] = {}
    thread_of_track = []
    for rank, trace in enumerate(traces):
        names = {(track.boot, track.thread_id): track.name for track in trace.tracks}
        own = []
        for track in trace.tracks:
            thread_id = _merged_id(merge, rank, track.thread_id)
            name = names.get((track.boot, thread_id), f"thread {thread_id}")
            own.append(numbers.setdefault(Thread(rank, track.boot, thread_id, name), len(numbers)))
        thread_of_track.append(np.array(own, np.int32))
    return list(numbers), thread_of_track


def _merged_id(merge: ThreadMerge | None, rank: int, thread_id: int) -> int:
    merged: object
    if merge is None:
        return thread_id
    if not isinstance(merge, Mapping):
        merged = merge(rank, thread_id)
    elif any(isinstance(value, Mapping) for value in merge.values()):
        of_rank = merge.get(rank, {})
        merged = of_rank.get(thread_id, thread_id) if isinstance(of_rank, Mapping) else None
    else:
        merged = merge.get(thread_id, thread_id)
    if not isinstance(merged, int | np.integer):
        raise UsageError(
            f"thread_merge_func gave {merged!r} for thread {thread_id} of rank {rank}: "
            "it must give a thread id, or be {old: new} or {rank: {old: new}}"
        )
    return operator.index(merged)
