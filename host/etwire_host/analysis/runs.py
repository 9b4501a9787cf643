"""How long runs take, which were slowest, and why. A run is an event block."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..model.columns import NONE, Column
from ..model.trace import FIRST_TASK_ID
from .arrays import NEVER, covered_within, groups, sum_by
from .call_graph import CallGraph

SLOWEST = 5  # This many runs are listed for each kind.
CAUSES = 3  # This many causes are listed for each run.
MAX_KINDS = 20
# This many runs, spread evenly from fastest to slowest, give each span's typical time.
BASELINE_RUNS = 101
SENDING, OUTSIDE = "(tracer sending)", "(outside spans)"


@dataclass(frozen=True, slots=True)
class Cause:
    """Why a run was slow: a name's self time in that run, beside its median over all runs."""

    name: str
    self_ns: int
    typical_ns: float


@dataclass(frozen=True, slots=True)
class Run:
    block: int  # its row in the trace's blocks
    duration_ns: int
    causes: list[Cause]
    boot: int = 0
    start_ns: int = 0
    number: int = 0  # its number, as --runs counts
    latency_ns: int = 0  # the duration without the tracer's own time


@dataclass(frozen=True, slots=True)
class Runs:
    """The runs of one rank that share a name. Damaged runs count only in `damaged`."""

    rank: int
    name: str
    count: int
    damaged: int
    p50_ns: float
    p99_ns: float
    typical: Run
    slowest: list[Run]  # only runs that took longer than the median
    latency_p50_ns: float = 0
    latency_p99_ns: float = 0


def run_statistics(graph: CallGraph) -> list[Runs]:
    """The MAX_KINDS kinds of run of each rank that took the most time; the most frequent first."""
    found = [runs for rank in range(len(graph.traces)) for runs in RunIndex(graph, rank).kinds()]
    return sorted(found, key=lambda runs: (runs.rank, -runs.count))


class RunIndex:
    """Finds the spans of each run. A span from an earlier run, such as a main loop, is in none."""

    def __init__(self, graph: CallGraph, rank: int) -> None:
        self.graph, self.rank, self.trace = graph, rank, graph.traces[rank]
        part, block = graph.rows(rank), self.trace.spans.block
        timed = graph.depth[part] != NONE
        on_the_clock = timed & ~graph.has_own_clock[part]
        own = np.flatnonzero(on_the_clock if on_the_clock.any() else timed)
        own = own[(block[own] != NONE) & (block[own] < len(self.trace.blocks))]
        own = own[np.argsort(block[own], kind="stable")]
        if on_the_clock.any():
            own = own[~self._began_earlier(own + part.start, block[own])]
        self._numbers = self.trace.run_numbers()
        self._rows = own + part.start
        self._bounds = np.searchsorted(block[own], np.arange(len(self.trace.blocks) + 1))
        self.filled = np.diff(self._bounds) > 0
        self.start = np.zeros(len(self.filled), np.int64)
        self.duration = np.zeros(len(self.filled), np.int64)
        self.latency = self.duration.copy()
        if len(own):
            firsts = self._bounds[:-1][self.filled]
            start = np.minimum.reduceat(graph.start[self._rows], firsts)
            self.start[self.filled] = start
            self.duration[self.filled] = np.maximum.reduceat(graph.end[self._rows], firsts) - start
            tracks = self.trace.spans.track[own[firsts]]
            self.latency[self.filled] = self._without_tracer(start, tracks)

    def _without_tracer(self, start: Column, tracks: Column) -> Column:
        """The durations, less the time in which the tracer sent, or logged tensors.

        Tasks share a thread, so all of a boot's tasks count with its main track.
        """
        sends, duration = self.trace.sends, self.duration[self.filled]
        known = self.trace.tracks
        if not len(sends):
            return duration
        keys = [(t.boot, 1 if t.thread_id >= FIRST_TASK_ID else t.thread_id) for t in known]
        numbers = {key: number for number, key in enumerate(set(keys))}
        thread = np.array([numbers[key] for key in keys])
        runs = start, start + duration, thread[tracks]
        return duration - covered_within(runs, (sends.start, sends.end, thread[sends.track]))

    def _began_earlier(self, rows: Column, block: Column) -> Column:
        """Which spans were open when the previous run's last span ended, on any thread."""
        if not len(rows):
            return np.zeros(0, np.bool_)
        end = self.graph.end[rows]
        firsts = np.flatnonzero(np.append(True, block[1:] != block[:-1]))
        boot = self.trace.blocks.boot[block[firsts]]
        previous_end = np.roll(np.maximum.reduceat(end, firsts), 1)
        previous_end[np.append(True, boot[1:] != boot[:-1])] = NEVER
        previous_end = np.repeat(previous_end, np.diff(firsts, append=len(rows)))
        return (self.graph.start[rows] < previous_end) & (previous_end <= end)

    def rows(self, block: int) -> Column:
        return self._rows[self._bounds[block] : self._bounds[block + 1]]

    def run(self, block: int, causes: Sequence[Cause] = ()) -> Run:
        boot, start = int(self.trace.blocks.boot[block]), int(self.start[block])
        number, latency = int(self._numbers[block]), int(self.latency[block])
        return Run(block, int(self.duration[block]), list(causes), boot, start, number, latency)

    def kinds(self) -> list[Runs]:
        blocks = self.trace.blocks
        intact = self.filled & blocks.is_whole
        kinds = [(name, rows) for name, rows in groups(blocks.name) if intact[rows].any()]
        kinds.sort(key=lambda kind: -self.duration[kind[1]].sum())
        return [
            self._rank(name, rows[intact[rows]], int(blocks.damaged[rows].sum()))
            for name, rows in kinds[:MAX_KINDS]
        ]

    def _rank(self, name: int, blocks: Column, damaged: int) -> Runs:
        ranking = blocks[np.argsort(-self.duration[blocks], kind="stable")]
        p50, p99 = np.percentile(self.duration[blocks], (50, 99)).tolist()
        slow = [block for block in ranking[:SLOWEST].tolist() if self.duration[block] > p50]
        slowest = []
        if slow:
            sample = np.linspace(0, len(ranking) - 1, min(len(ranking), BASELINE_RUNS))
            baseline = ranking[sample.round().astype(np.int64)]
            typical = np.median([self._time_spent(block) for block in baseline], axis=0)
            slowest = [self._explain(block, typical) for block in slow]
        middle = int(ranking[len(ranking) // 2])
        run = self.run(middle)
        kind = self.trace.name_at(name)
        latencies = np.percentile(self.latency[blocks], (50, 99)).tolist()
        return Runs(self.rank, kind, len(blocks), damaged, p50, p99, run, slowest, *latencies)

    def _time_spent(self, block: int) -> Column:
        """A run's self time for each label, then its sending, then the time between spans."""
        graph, rows = self.graph, self.rows(block)
        spent = sum_by(graph.label[rows], graph.self_ns[rows], len(graph.labels) + 2)
        spent[-2] = graph.send_ns[rows[~np.isin(graph.parent[rows], rows)]].sum()
        by_start = rows[np.argsort(graph.start[rows], kind="stable")]
        reached = np.maximum.accumulate(graph.end[by_start])
        spent[-1] = np.clip(graph.start[by_start][1:] - reached[:-1], 0, NEVER).sum()
        return spent

    def _explain(self, block: int, typical: Column) -> Run:
        spent, names = self._time_spent(block), [*self.graph.labels, SENDING, OUTSIDE]
        excess = spent - typical
        causes = [
            Cause(names[label], int(spent[label]), float(typical[label]))
            for label in np.argsort(-excess, kind="stable")[:CAUSES].tolist()
            if excess[label] > max(excess.max() / 10, 0)
        ]
        return self.run(block, causes)
