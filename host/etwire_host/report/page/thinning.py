"""Fewer bars and samples, for a trace that is too long for one page."""

from collections.abc import Sequence

import numpy as np

from ...model.columns import Column
from .lanes import FULL, Bars


def most_wanted(rows: Sequence[Bars], is_favoured: Sequence[Column], count: int) -> list[Column]:
    """For each row, which bars are among the `count` to keep: the favoured, then the longest."""
    lengths = np.concatenate([row.end - row.start for row in rows])
    wish = np.where(np.concatenate(is_favoured), np.iinfo(np.int64).max, lengths)
    is_kept = np.zeros(len(wish), np.bool_)
    is_kept[np.argsort(-wish, kind="stable")[:count]] = True
    return np.split(is_kept, np.cumsum([len(row) for row in rows])[:-1])


def pooled(row: Bars, is_kept: Column, step: int, name: int) -> Bars:
    """The row, with each series of other bars within one `step` of time joined into one.

    The joined bar is filled as much as its parts were busy, so the row looks the same from afar.
    """
    slot = row.start // step
    is_first = np.append(True, is_kept[1:] | is_kept[:-1] | (slot[1:] != slot[:-1]))
    firsts = np.flatnonzero(is_first)
    start, end = row.start[firsts], np.maximum.reduceat(row.end, firsts)
    busy = np.add.reduceat((row.end - row.start) * (row.fill / FULL), firsts)
    fill = np.clip(np.rint(FULL * busy / np.maximum(end - start, 1)), 1, FULL)
    is_whole = is_kept[firsts]
    return Bars.of(
        start=start,
        end=end,
        name=np.where(is_whole, row.name[firsts], name),
        fill=np.where(is_whole, row.fill[firsts], fill),
    )


def extremes(values: Column, count: int) -> Column:
    """About `count` rows: the least and the greatest of each stretch, so that no spike is lost."""
    if len(values) <= count:
        return np.arange(len(values))
    size = -(-2 * len(values) // count)
    stretches = np.pad(values, (0, -len(values) % size), "edge").reshape(-1, size)
    firsts = np.arange(len(stretches)) * size
    ends = [0, len(values) - 1]
    return np.unique([*ends, *firsts + stretches.argmin(1), *firsts + stretches.argmax(1)])
