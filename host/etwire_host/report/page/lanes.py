"""What goes on a timeline: bars in rows, and values over time. Times are the trace's own."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ...model.columns import Column, Table, column

FULL = 255  # the `fill` of a bar that was busy throughout
MAX_LEVELS = 48


class Names(dict[str, int]):
    """Numbers each name when it is first asked for. The lowest numbers get distinct colours."""

    def __missing__(self, name: str) -> int:
        return self.setdefault(name, len(self))

    def numbers(self, names: Sequence[str]) -> Column:
        return np.array([self[name] for name in names], np.int32)


@dataclass(frozen=True, eq=False)
class Bars(Table):
    start: Column = column(np.int64)
    end: Column = column(np.int64)
    name: Column = column(np.int32)  # from Names
    level: Column = column(np.int32)  # the row within the lane
    fill: Column = column(np.uint8, FULL)


@dataclass(frozen=True)
class BarLane:
    title: str
    kind: str  # spans, estimates, pauses, sending, runs, marks or unended; the script draws by it
    bars: Bars


@dataclass(frozen=True)
class PlotLane:
    title: str
    unit: str  # "bytes" and "ns" are shown with prefixes
    time: Column
    value: Column
    is_from_zero: bool = False  # Otherwise the plot's bottom is its least value.


@dataclass(frozen=True)
class BootLanes:
    """One boot of one trace. No two boots share a clock, so each has a timeline of its own."""

    bars: list[BarLane] = field(default_factory=list)
    plots: list[PlotLane] = field(default_factory=list)
