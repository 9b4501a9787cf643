"""The profile of one boot: which functions and lines the time went to, in any profiling mode.

`sample` mode fills the table of samples, and the two probing modes fill the table of totals. Both
tables point into one table of call paths. Times are nanoseconds, and every row has a `time`, by
which a part of a long profile can be cut out.
"""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from .columns import NONE, Column, Table, column

SAMPLE, TOTALS, TRACE = MODES = "sample", "totals", "trace"
RUNNING, WAITING, COLLECTING = range(3)  # what the processor was doing at a sample
TOP_LEVEL = "<module>"
_TIMED_FACTS = {"began", "returned", "raised", "stopped"}  # when the script started and ended
_SUMMED = ("calls", "self_ns", "total_ns", "waiting_ns", "collecting_ns")
TableT = TypeVar("TableT", bound=Table)


class Function(NamedTuple):
    name: str  # module.Class.function, or module.<module>
    file: str | None = None  # relative to the script's folder
    line: int | None = None  # the line of its definition


@dataclass(frozen=True, eq=False)
class Stacks(Table):
    """Call paths. A row is a path's innermost frame, and comes after the row of its parent."""

    parent: Column = column(np.int32, NONE)
    function: Column = column(np.int32)
    line: Column = column(np.int32, NONE)  # the line that this frame was running


@dataclass(frozen=True, eq=False)
class Samples(Table):
    time: Column = column(np.int64)
    duration: Column = column(np.int64)  # the program's time that the sample stands for
    stack: Column = column(np.int32, NONE)  # NONE if none of the program's code was running
    state: Column = column(np.int8)
    thread: Column = column(np.int32)


@dataclass(frozen=True, eq=False)
class Totals(Table):
    """What probes added up between `start` and `time`, without their own cost.

    A row is a function if its stack has no line, and otherwise one statement of that function.
    Self time, waiting and collecting never overlap, within a row or between rows. NONE means that
    a figure is not known.
    """

    time: Column = column(np.int64)
    start: Column = column(np.int64)
    stack: Column = column(np.int32)
    calls: Column = column(np.int64, NONE)
    self_ns: Column = column(np.int64, NONE)
    # This includes callees and waiting. In a recursion, only the outermost call counts.
    total_ns: Column = column(np.int64, NONE)
    waiting_ns: Column = column(np.int64)
    collecting_ns: Column = column(np.int64)
    error_ns: Column = column(np.int64)  # how far `self_ns` may be from the truth
    max_ns: Column = column(np.int64, NONE)
    thread: Column = column(np.int32)


@dataclass(frozen=True, eq=False)
class Loops(Table):
    """How often a loop went round. The stack's line is that of the `while` or `for`."""

    time: Column = column(np.int64)
    stack: Column = column(np.int32)
    rounds: Column = column(np.int64)
    total_ns: Column = column(np.int64)  # the time that those rounds took, without the probes' cost


@dataclass(frozen=True, eq=False)
class Imports(Table):
    """Each module's first import, with the imports inside it. Its `time` is when it ended."""

    time: Column = column(np.int64)
    name: Column = column(object)
    total_ns: Column = column(np.int64)
    bytes: Column = column(np.int64, NONE)


@dataclass(frozen=True, eq=False)
class Overheads(Table):
    """Time that the profiler took for itself."""

    time: Column = column(np.int64)
    duration: Column = column(np.int64)
    is_loading: Column = column(np.bool_)  # the board was waiting for a module from the host


@dataclass(frozen=True, eq=False)
class Profile:
    mode: str
    start: int = 0
    end: int = 0
    functions: list[Function] = field(default_factory=list)
    stacks: Stacks = field(default_factory=Stacks.of)
    tables: dict[type[Table], Table] = field(default_factory=dict)  # each has a `time` column
    facts: dict[str, Any] = field(default_factory=dict)  # what is known that has no time
    notes: list[str] = field(default_factory=list)  # what the mode cannot see, in sentences
    sources: dict[str, str] = field(default_factory=dict)  # the text of each file
    threads: dict[int, str] = field(default_factory=dict)  # names; thread 0 is the main one

    def table(self, kind: type[TableT]) -> TableT:
        table: Any = self.tables.get(kind)
        return kind.of() if table is None else cast(TableT, table)

    @property
    def samples(self) -> Samples:
        return self.table(Samples)

    @property
    def totals(self) -> Totals:
        return self.table(Totals)

    @property
    def loops(self) -> Loops:
        return self.table(Loops)

    @property
    def imports(self) -> Imports:
        return self.table(Imports)

    @property
    def overheads(self) -> Overheads:
        return self.table(Overheads)

    @property
    def is_whole_run(self) -> bool:
        """Whether it covers a script from its start to its own end, and nothing else."""
        return self.facts.get("began") == self.start and self.facts.get("returned") == self.end

    def last_activity(self) -> int:
        """When the program's code was last seen to run; 0 if it never was."""
        samples, totals = self.samples, self.totals
        ran = (totals.stack != NONE) & ((totals.calls > 0) | (totals.self_ns > 0))
        times = samples.time[samples.stack != NONE], totals.time[ran]
        return int(np.concatenate(times).max(initial=0))

    def thread_name(self, thread: int) -> str:
        return self.threads.get(thread, f"thread {thread}" if thread else "main")

    def frames(self, stack: int) -> list[tuple[Function, int | None]]:
        """The functions of a call path, each with the line that it was running. Innermost last."""
        frames, stacks = [], self.stacks
        while stack != NONE:
            line = stacks.line.item(stack)
            function = self.functions[stacks.function.item(stack)]
            frames.append((function, None if line == NONE else line))
            stack = stacks.parent.item(stack)
        return frames[::-1]

    def shifted(self, by: int) -> "Profile":
        """The same profile, later by so many nanoseconds."""
        tables = {
            kind: kind(*[c + by if name in ("time", "start") else c for name, c in vars(t).items()])
            for kind, t in self.tables.items()
        }
        facts = self.facts | {n: self.facts[n] + by for n in _TIMED_FACTS & self.facts.keys()}
        return replace(self, start=self.start + by, end=self.end + by, tables=tables, facts=facts)

    def between(self, start: int | None, end: int | None) -> "Profile":
        """The part from `start` up to `end`. A period that crosses an edge is kept in part."""
        first = self.start if start is None else min(max(start, self.start), self.end)
        last = self.end if end is None else max(min(end, self.end), first)
        tables: dict[type[Table], Table] = {}
        for kind, table in self.tables.items():
            if isinstance(table, Totals):
                tables[kind] = _totals_between(table, first, last)
                continue
            time = vars(table)["time"]
            is_kept = np.ones(len(table), np.bool_)
            if start is not None:
                is_kept &= time >= start
            if end is not None:
                is_kept &= time < end
            tables[kind] = table.take(is_kept)
        return replace(self, start=first, end=last, tables=tables)


def _totals_between(totals: Totals, first: int, last: int) -> Totals:
    """The board does not say when in a period its time was spent, so a cut adds to the error."""
    start, end = np.maximum(totals.start, first), np.minimum(totals.time, last)
    length = totals.time - totals.start
    is_kept = np.where(length > 0, end > start, end >= start)
    share = np.where(length > 0, (end - start) / np.maximum(length, 1), 1)[is_kept]
    kept = totals.take(is_kept)

    def scaled(values: Column) -> Column:
        return np.where(values == NONE, NONE, np.rint(values * share)).astype(np.int64)

    own = np.maximum(kept.self_ns, 0)
    doubt = np.minimum(own * np.maximum(share, 1 - share), (end - start)[is_kept])
    return replace(
        kept,
        start=start[is_kept],
        time=end[is_kept],
        error_ns=scaled(kept.error_ns) + np.where(share < 1, doubt, 0).astype(np.int64),
        **{n: scaled(getattr(kept, n)) for n in _SUMMED},
    )
