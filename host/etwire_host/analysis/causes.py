"""What ran between two moments, from whatever the mode has recorded. Waiting is left out."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..model.columns import NONE, Column
from ..model.heap import Collections, LongCalls
from ..model.profile import RUNNING, SAMPLE, TRACE, Profile
from .arrays import groups, sum_by
from .call_graph import CallGraph
from .profiles import BootProfile

COLLECTION, PROFILER = "garbage collection", "the profiler"
_MOST_CAUSES = 4


@dataclass(frozen=True, slots=True)
class Cause:
    name: str
    ns: int


class _Window(NamedTuple):
    start: int
    end: int

    def overlap(self, began: Column, ended: Column) -> Column:
        return np.maximum(np.minimum(ended, self.end) - np.maximum(began, self.start), 0)


def function_name(profile: Profile, stack: int) -> str | None:
    return None if stack == NONE else profile.functions[profile.stacks.function[stack]].name


class Causes:
    def __init__(self, graph: CallGraph, profiles: Sequence[BootProfile]) -> None:
        self._graph = graph
        self._profiles = {(each.rank, each.boot): each.profile for each in profiles}
        places = [(thread.rank, thread.boot) for thread in graph.threads]
        self._threads = {place: np.zeros(len(places), np.bool_) for place in set(places)}
        for thread, place in enumerate(places):
            self._threads[place][thread] = True

    def spans_loss(self, before: Column, after: Column) -> Column:
        """Which pairs of spans have lost frames between them, which may have held other starts."""
        graph = self._graph
        found = np.zeros(len(before), np.bool_)
        for (rank, boot), threads in self._threads.items():
            for gap in graph.traces[rank].boots[boot].gaps:
                is_near = threads[graph.thread[before]]
                if gap.start is not None:
                    is_near &= graph.start[after] >= gap.start
                if gap.end is not None:
                    is_near &= graph.start[before] <= gap.end
                found |= is_near
        return found

    def between(self, start: int, end: int, rank: int, boot: int) -> list[Cause]:
        """The longest first."""
        window, profile = _Window(start, end), self._profiles.get((rank, boot))
        if profile is None or profile.mode == TRACE:
            times = self._in_spans(window, rank, boot)
            if profile:
                _take_out_sends(times, profile, window)
                _leave_out_waiting(times, profile, window)
        else:
            times = (_in_samples if profile.mode == SAMPLE else _in_totals)(profile, window)
            own = profile.overheads
            times[PROFILER] = int(window.overlap(own.time, own.time + own.duration).sum())
        if profile:
            pauses = profile.table(Collections)
            inside = window.overlap(pauses.time - pauses.duration, pauses.time)
            for row in np.flatnonzero(inside).tolist():
                name = function_name(profile, int(pauses.stack[row]))
                times[f"{COLLECTION} in {name}" if name else COLLECTION] += int(inside[row])
                if name and profile.mode == TRACE:
                    times[name] -= int(inside[row])
        return [
            Cause(name, min(length, end - start))
            for name, length in times.most_common(_MOST_CAUSES)
            if name and length > (end - start) // 50
        ]

    def _in_spans(self, window: _Window, rank: int, boot: int) -> Counter[str]:
        graph = self._graph
        times: Counter[str] = Counter()
        if (rank, boot) not in self._threads:
            return times
        inside = window.overlap(graph.start, graph.end)
        rows = np.flatnonzero(inside)
        rows = rows[self._threads[rank, boot][graph.thread[rows]] & (graph.depth[rows] != NONE)]
        for label, own in groups(graph.label[rows]):
            times[graph.labels[label]] += int(inside[rows[own]].sum())
        children = rows[graph.parent[rows] != NONE]
        for label, own in groups(graph.label[graph.parent[children]]):
            times[graph.labels[label]] -= int(inside[children[own]].sum())
        sends = graph.traces[rank].sends
        is_own = self._threads[rank, boot][graph.thread_of(rank, sends.track)]
        times[PROFILER] += int(window.overlap(sends.start, sends.end)[is_own].sum())
        return times


def _take_out_sends(times: Counter[str], profile: Profile, window: _Window) -> None:
    """A span includes the profiler's sends, and one that looks at the heap is long."""
    # A send's row comes before that of the probes' cost in the period which it begins.
    own = profile.overheads.take(np.unique(profile.overheads.time, return_index=True)[1])
    for length in window.overlap(own.time, own.time + own.duration).tolist():
        if length and (names := times.keys() - {PROFILER}):
            times[max(sorted(names), key=times.__getitem__)] -= length
            times[PROFILER] += length


def _leave_out_waiting(times: Counter[str], profile: Profile, window: _Window) -> None:
    """A span does not say if it waited, but the totals of the periods around it do."""
    totals = profile.totals.take(window.overlap(profile.totals.start, profile.totals.time) > 0)
    waited: Counter[str] = Counter()
    ran: Counter[str] = Counter()
    for stack, rows in groups(totals.stack):
        for function, line in profile.frames(stack)[-1:]:
            statement = f"{function.file}:{line}"
            name = statement if statement in times else function.name
            waited[name] += int(totals.waiting_ns[rows].sum())
            ran[name] += int(np.maximum(totals.self_ns[rows], 0).sum())
    for name in +waited:
        times[name] = min(times[name], ran[name])


def _in_samples(profile: Profile, window: _Window) -> Counter[str]:
    samples = profile.samples
    inside = window.overlap(samples.time - samples.duration, samples.time)
    times: Counter[str] = Counter()
    for row in np.flatnonzero(inside * (samples.state == RUNNING)).tolist():
        times[function_name(profile, int(samples.stack[row])) or ""] += int(inside[row])
    return times


def _in_totals(profile: Profile, window: _Window) -> Counter[str]:
    """Totals do not say when in a period time was spent, so there are three clues.

    They are the longest stretch between two probes, the functions that ran more than usual in the
    periods around the window, and one that is called rarely and takes about as long as the window.
    """
    times: Counter[str] = Counter()
    calls, pauses = profile.table(LongCalls), profile.table(Collections)
    inside = window.overlap(calls.time - calls.duration, calls.time)
    for row in np.flatnonzero(inside).tolist():
        stretch = _Window(int(calls.time[row] - calls.duration[row]), int(calls.time[row]))
        paused = stretch.overlap(pauses.time - pauses.duration, pauses.time).sum()
        times[function_name(profile, int(calls.stack[row])) or ""] += int(inside[row] - paused)

    totals = profile.totals.take((profile.totals.stack != NONE) & (profile.totals.self_ns != NONE))
    is_period = totals.self_ns >= 0  # The other rows take collections out.
    is_near = is_period & (window.overlap(totals.start, totals.time) > 0)
    if not is_near.any():
        return times
    near = _Window(int(totals.start[is_near].min()), int(totals.time[is_near].max()))
    is_near |= ~is_period & (totals.time > near.start) & (totals.time <= near.end)
    function, count = profile.stacks.function[totals.stack], len(profile.functions)
    here = sum_by(function, totals.self_ns * is_near, count)
    elsewhere = sum_by(function, totals.self_ns * ~is_near, count)
    length = near.end - near.start
    rest = profile.end - profile.start - length
    excess = here - elsewhere * length / rest if rest > length / 2 else np.zeros(count)
    for number in np.flatnonzero(excess > 0).tolist():
        name = profile.functions[number].name
        times[name] = max(times[name], int(excess[number]))

    lasted = window.end - window.start
    if sum(times.values()) < lasted / 2 and here.sum() > lasted / 2:
        is_call = is_near & (profile.stacks.line[totals.stack] == NONE) & (totals.calls > 0)
        made = np.maximum(sum_by(function, totals.calls * is_call, count), 1)
        busy = sum_by(function, np.maximum(totals.total_ns, 0) * is_call, count)
        each = (busy - sum_by(function, totals.waiting_ns * is_near, count)) / made
        fitting = np.flatnonzero(
            (each > lasted / 3) & (each <= lasted) & (each * made <= 1.5 * here.sum())
        )
        for number in sorted(fitting.tolist(), key=lambda number: each[number])[:1]:
            times = Counter({profile.functions[number].name: int(each[number])})
    return times
