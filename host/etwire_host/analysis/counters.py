"""Counters and marks, for each name."""

from dataclasses import dataclass

import numpy as np

from ..model.columns import Column, Marks
from ..model.trace import Trace
from .arrays import groups


@dataclass(frozen=True, slots=True)
class CounterStatistics:
    """The least, mean and greatest of the finite samples; None if there are none."""

    rank: int
    name: str
    count: int
    min: float | None
    mean: float | None
    max: float | None
    last: float


@dataclass(frozen=True, slots=True)
class MarkCount:
    rank: int
    name: str
    count: int


def counter_statistics(trace: Trace, rank: int) -> list[CounterStatistics]:
    table = []
    for name, rows in rows_by_event_name(trace, trace.counters).items():
        values = trace.counters.value[rows]
        finite = values[np.isfinite(values)]
        low = mean = high = None
        if len(finite):
            low, high = float(finite.min()), float(finite.max())
            mean = float((finite / len(finite)).sum())  # dividing first cannot overflow
        table.append(CounterStatistics(rank, name, len(rows), low, mean, high, float(values[-1])))
    return table


def mark_counts(trace: Trace, rank: int) -> list[MarkCount]:
    found = rows_by_event_name(trace, trace.marks)
    return [MarkCount(rank, name, len(rows)) for name, rows in found.items()]


def rows_by_event_name(trace: Trace, events: Marks) -> dict[str, Column]:
    """By text, since a name may stand in `trace.names` once for each boot."""
    found: dict[str, Column] = {}
    for index, rows in groups(events.name):
        name = trace.name_at(index)
        found[name] = np.union1d(found[name], rows) if name in found else rows
    return found
