"""Searches and sums over columns, without a Python loop over their rows."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from ..model.columns import NONE, Column

NEVER = np.iinfo(np.int64).max  # later than any time
# This many searches at a time stay in the processor's cache, and limit the memory used.
_BATCH = 1 << 15


def groups(keys: Column) -> Iterator[tuple[int, Column]]:
    """Each distinct key, in ascending order, with the rows that have it."""
    if len(keys) and not np.count_nonzero(keys != keys[0]):
        yield int(keys[0]), np.arange(len(keys))
    elif len(keys):
        rows = _stable_order(keys)
        ordered = keys[rows]
        bounds = [0, *(np.flatnonzero(ordered[1:] != ordered[:-1]) + 1).tolist(), len(rows)]
        for first, past in pairwise(bounds):
            yield int(ordered[first]), rows[first:past]


def sum_by(keys: Column, values: Column, size: int) -> Column:
    """The sum of the values for each key. Exact, which `bincount` with its floats is not."""
    sums = np.zeros(size, np.int64)
    np.add.at(sums, keys, values)
    return sums


def first_at_most(values: Column, begin: Column, limit: Column) -> Column:
    """For each search, the first row from `begin` on whose value is at most `limit`, or NONE."""
    found = np.full(len(begin), NONE, np.int64)
    least_from = np.append(np.minimum.accumulate(values[::-1])[::-1], NEVER)
    answerable = np.flatnonzero(least_from[begin] <= np.minimum(limit, NEVER - 1))
    levels = [values]  # Each level holds the lesser of every pair in the level before.
    while len(levels[-1]) > 1 and len(answerable):
        below = levels[-1]
        pairs = below[::2].copy()
        np.minimum(pairs[: len(below) // 2], below[1::2], out=pairs[: len(below) // 2])
        levels.append(pairs)
    for offset in range(0, len(answerable), _BATCH):
        batch = answerable[offset : offset + _BATCH]
        found[batch] = _search(levels, begin[batch], limit[batch])
    return found


def _search(levels: list[Column], at: Column, limit: Column) -> Column:
    values = levels[0]
    missed = np.flatnonzero(values[at] > limit)
    if len(missed):
        limit = limit[missed]
        left = 2 * _search(levels[1:], (at[missed] + 1) >> 1, limit)
        at[missed] = left + (values[left] > limit)
    return at


def least_later(values: Column, keys: Column) -> Column:
    """For each row, the least value of the later rows with its key, or NEVER."""
    count = len(values)
    rows = _stable_order(keys)
    by_value = np.argsort(values, kind="stable")
    rank = np.empty(count, np.int64)
    rank[by_value] = np.arange(count)
    # Each key's ranks are raised above those of the keys before it, so that one running minimum
    # serves all keys.
    ordered = keys[rows].astype(np.int64)
    least = np.minimum.accumulate((ordered * count + rank[rows])[::-1])[::-1] - ordered * count
    result = np.full(count, NEVER)
    result[rows[:-1]] = np.where(ordered[:-1] == ordered[1:], values[by_value[least[1:]]], NEVER)
    return result


def covered_before(times: Column, start: Column, end: Column) -> Column:
    """How much of the time before each of `times` lies in at least one of the intervals."""
    by_start = np.argsort(start, kind="stable")
    start, end = start[by_start], np.maximum.accumulate(np.maximum(start, end)[by_start])
    start[1:] = np.maximum(start[1:], end[:-1])
    whole = np.concatenate([[0], np.cumsum(end - start)])
    passed = np.searchsorted(end, times, "right")
    next_start = np.append(start, NEVER)[passed]
    return whole[passed] + np.maximum(times, next_start) - next_start


def covered_within(
    stretches: tuple[Column, Column, Column], intervals: tuple[Column, Column, Column]
) -> Column:
    """How much of each stretch lies in at least one of the intervals that have its key.

    Each is given as starts, ends and keys.
    """
    (first, last, key), (start, end, owner) = stretches, intervals
    moments = np.unique(np.concatenate([first, last, start, end]))

    def place(times: Column, keys: Column) -> Column:
        """Numbers the moments so that each key's come after those of the keys before it."""
        return keys.astype(np.int64) * len(moments) + np.searchsorted(moments, times)

    def time_at(places: Column) -> Column:
        return moments[places % len(moments)]

    start, end = place(start, owner), place(np.maximum(start, end), owner)
    by_start = np.argsort(start)
    start, end = start[by_start], np.maximum.accumulate(end[by_start])
    start[1:] = np.maximum(start[1:], end[:-1])
    whole = np.append(0, np.cumsum(time_at(end) - time_at(start)))

    def before(times: Column) -> Column:
        places = place(times, key)
        passed = np.searchsorted(end, places, "right")
        next_start = np.minimum(np.append(start, NEVER)[passed], places)
        return whole[passed] + times - time_at(next_start)

    return before(last) - before(first)


def sum_to_root(parent: Column, weight: Column) -> Column:
    """Each node's weight plus its ancestors', in as many passes as the depth has bits."""
    total, above = weight.astype(np.int32), parent.copy()
    climbing = np.flatnonzero(above != NONE)
    while len(climbing):
        step = above[climbing]
        total[climbing] += total[step]
        above[climbing] = step = above[step]
        climbing = climbing[step != NONE]
    return total


def outermost_link(parent: Column, joined: Column) -> Column:
    """For each node, the highest ancestor reached by going up only from `joined` nodes."""
    top = np.where(joined, parent, np.arange(len(parent)))
    climbing = np.flatnonzero(joined)
    while len(climbing := climbing[joined[top[climbing]]]):
        top[climbing] = top[top[climbing]]
    return top


def _stable_order(keys: Column) -> Column:
    if len(keys) and keys.min() >= NONE and keys.max() < 1 << 15:
        keys = keys.astype(np.int16)  # NumPy sorts these by radix
    return np.argsort(keys, kind="stable")
