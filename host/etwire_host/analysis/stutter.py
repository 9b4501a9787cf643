"""What holds a program up: its collections, and the intervals between the starts of what recurs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..model.columns import NONE, Column
from ..model.heap import RECURRING, Collections, Intervals
from .arrays import groups
from .call_graph import CallGraph
from .causes import PROFILER, Cause, Causes, function_name
from .profiles import BootProfile

_WORST = 3
_MOST_EXPLAINED = 40  # names whose worst intervals are searched for causes, among spans
_FEWEST_STARTS = 3
_FEWEST_REGULAR = 10
_LEAST_DELAY_NS = 2_000_000
_LEAST_LOOP_DELAY_NS = 8_000_000
_DESKTOP_NOISE_NS = 25_000_000  # A desktop may run another process instead for this long.
_LEAST_PERIOD_NS = 1_000_000


@dataclass(frozen=True, slots=True)
class Pause:
    start_ns: int
    duration_ns: int
    function: str | None  # the function that it interrupted, or that asked for it
    is_asked_for: bool
    rank: int
    boot: int


@dataclass(frozen=True, slots=True)
class PausesIn:
    name: str | None
    count: int
    total_ns: int
    max_ns: int
    is_asked_for: bool


@dataclass(frozen=True, slots=True)
class CollectionFigures:
    count: int
    total_ns: int
    max_ns: int
    inferred: int  # how many of the lengths are estimates
    longest: Pause | None
    functions: list[PausesIn]


@dataclass(frozen=True, slots=True)
class LongInterval:
    start_ns: int
    duration_ns: int
    causes: list[Cause]  # what ran in it, the longest first. Waiting is left out
    rank: int
    boot: int


@dataclass(frozen=True, slots=True)
class IntervalFigures:
    name: str  # a loop is named by its function and line, as in app.main:12
    p50_ns: int
    p99_ns: int
    max_ns: int
    count: int  # of intervals
    kind: str  # callback, loop or span
    is_exact: bool  # otherwise the two percentiles come from a part of the intervals
    is_regular: bool  # many intervals are close to the median
    stutters: bool  # it keeps a pace, and something that ran has held it up
    worst: list[LongInterval]
    file: str | None = None
    line: int | None = None


def collection_figures(profiles: Sequence[BootProfile]) -> CollectionFigures | None:
    """None if no profile could have seen a collection."""
    pauses: list[Pause] = []
    inferred = 0
    for each in profiles:
        table = each.profile.table(Collections)
        inferred += int(table.is_inferred.sum())
        columns = table.time, table.duration, table.stack, table.is_asked_for
        for time, length, stack, is_asked in zip(*(c.tolist() for c in columns), strict=True):
            name = function_name(each.profile, stack)
            pauses.append(Pause(time - length, length, name, is_asked, each.rank, each.boot))
    if not pauses and not any("run" in each.profile.facts for each in profiles):
        return None
    lengths: dict[tuple[str | None, bool], list[int]] = {}
    for pause in pauses:
        lengths.setdefault((pause.function, pause.is_asked_for), []).append(pause.duration_ns)
    rows = [
        PausesIn(name, len(ns), sum(ns), max(ns), asked) for (name, asked), ns in lengths.items()
    ]
    longest = max(pauses, key=lambda pause: pause.duration_ns, default=None)
    return CollectionFigures(
        count=len(pauses),
        total_ns=sum(row.total_ns for row in rows),
        max_ns=longest.duration_ns if longest else 0,
        inferred=inferred,
        longest=longest,
        functions=sorted(rows, key=lambda row: -row.total_ns),
    )


def interval_figures(graph: CallGraph, profiles: Sequence[BootProfile]) -> list[IntervalFigures]:
    """The longest worst case first."""
    causes = Causes(graph, profiles)
    rows = {row.name: row for row in _of_marks(profiles, causes)}
    has_marks = bool(rows)
    for row in _of_spans(graph, causes):
        if marked := rows.get(row.name):  # spans give every interval, and the mark says what it is
            row = replace(row, kind=marked.kind, file=marked.file, line=marked.line)
            row = replace(row, stutters=_stutters(row))
        elif has_marks:
            row = replace(row, stutters=False)
        rows[row.name] = row
    if any(each.profile.facts.get("run", {}).get("is_desktop") for each in profiles):
        for name, row in rows.items():
            if row.max_ns - row.p50_ns < _DESKTOP_NOISE_NS:
                rows[name] = replace(row, stutters=False)
    return sorted(rows.values(), key=lambda row: -row.max_ns)


def _of_marks(profiles: Sequence[BootProfile], causes: Causes) -> Iterator[IntervalFigures]:
    parts: dict[str, list[tuple[BootProfile, dict, Intervals]]] = {}
    for each in profiles:
        table = each.profile.table(Intervals)
        for number, rows in groups(table.mark):
            mark = each.profile.facts[RECURRING][number]
            parts.setdefault(mark["name"], []).append((each, mark, table.take(rows)))
    for name, found in parts.items():
        table = Intervals.concatenate([table for *_, table in found])
        if table.weight.sum() < _FEWEST_STARTS - 1:
            continue
        longest = [
            (length, time, each.rank, each.boot)
            for each, _, own in found
            for length, time in zip(
                own.duration[own.is_longest].tolist(),
                own.time[own.is_longest].tolist(),
                strict=True,
            )
        ]
        worst = [
            LongInterval(time - length, length, causes.between(time - length, time, *place), *place)
            for length, time, *place in sorted(longest, reverse=True)[:_WORST]
        ]
        mark = found[0][1]
        row = _figures(name, table.duration, table.weight, mark["kind"], worst)
        yield replace(row, file=mark["file"], line=mark["line"], stutters=_stutters(row))


def _of_spans(graph: CallGraph, causes: Causes) -> Iterator[IntervalFigures]:
    # A model's instructions share their names, so the time between two of them is not a period.
    is_own = np.concatenate([trace.spans.layer == NONE for trace in graph.traces])
    is_own &= (graph.depth != NONE) & ~graph.is_recursive & ~graph.has_own_clock
    usable = np.flatnonzero(is_own)
    found = []
    for label, own in groups(graph.label[usable]):
        rows = usable[own]
        rows = rows[np.lexsort((graph.start[rows], graph.thread[rows]))]
        follows = graph.thread[rows[1:]] == graph.thread[rows[:-1]]
        before, after = rows[:-1][follows], rows[1:][follows]
        is_whole = ~causes.spans_loss(before, after)
        before, after = before[is_whole], after[is_whole]
        if len(before) >= _FEWEST_STARTS - 1:
            lengths = graph.start[after] - graph.start[before]
            found.append(
                (_figures(graph.labels[label], lengths, None, "span", []), before, lengths)
            )
    found.sort(key=lambda entry: (not entry[0].is_regular, entry[0].p50_ns - entry[0].max_ns))
    for place, (row, before, lengths) in enumerate(found):
        worst = []
        for index in np.argsort(-lengths, kind="stable")[:_WORST].tolist():
            start, length = int(graph.start[before[index]]), int(lengths[index])
            thread = graph.threads[graph.thread[before[index]]]
            where = thread.rank, thread.boot
            ran = causes.between(start, start + length, *where) if place < _MOST_EXPLAINED else []
            worst.append(LongInterval(start, length, ran, *where))
        row = replace(row, worst=worst)
        yield replace(row, stutters=_stutters(row) and _keeps_a_pace(graph, row, before))


def _keeps_a_pace(graph: CallGraph, row: IntervalFigures, spans: Column) -> bool:
    """Whether a span recurs at a steady pace, so that a long interval is a delay.

    A span that is called in bursts has long intervals too, between the bursts. So a delay counts
    only if it lies in the span itself, or if the span is an outermost one that has the processor to
    itself, with rests between its starts.
    """
    is_outermost = len(set(graph.parent[spans].tolist())) == 1
    if not is_outermost:
        return False
    start, end = graph.start[spans], graph.end[spans]
    late = spans[start == row.worst[0].start_ns][0]
    if graph.end[late] - graph.start[late] - np.median(end - start) > (row.max_ns - row.p50_ns) / 2:
        return True
    siblings = (graph.parent == graph.parent[late]) & (graph.thread == graph.thread[late])
    order = np.argsort(graph.start[siblings])
    began = graph.start[siblings][order]
    busy = np.append(0, np.cumsum((graph.end - graph.start)[siblings][order]))
    rounds = (
        busy[np.searchsorted(began, start + row.p50_ns * 0.9)] - busy[np.searchsorted(began, start)]
    )
    return bool(np.median(rounds) < 0.7 * row.p50_ns and row.p50_ns >= _LEAST_PERIOD_NS)


def _figures(
    name: str, lengths: Column, weights: Column | None, kind: str, worst: list[LongInterval]
) -> IntervalFigures:
    order = np.argsort(lengths)
    passed = np.arange(1, len(order) + 1) if weights is None else np.cumsum(weights[order])
    ranks = np.searchsorted(passed, np.array([0.5, 0.99]) * passed[-1] - 1e-9)
    median, p99 = lengths[order[ranks]].tolist()
    # CircuitPython's clock has whole milliseconds. A late timer catches up with short intervals.
    is_close = np.abs(lengths - median) <= max(0.2 * median, 1_000_000)
    count = round(passed[-1])
    return IntervalFigures(
        name=name,
        p50_ns=median,
        p99_ns=p99,
        max_ns=int(lengths[order[-1]]),
        count=count,
        kind=kind,
        is_exact=count == len(lengths),
        is_regular=count >= _FEWEST_REGULAR and bool(np.average(is_close, weights=weights) >= 0.4),
        stutters=False,
        worst=worst,
    )


def _stutters(row: IntervalFigures) -> bool:
    """A long interval that was spent waiting is the program's own choice, and not stutter."""
    if not (row.is_regular and row.worst):
        return False
    delay = row.max_ns - row.p50_ns
    if row.kind == "callback":
        least = max(_LEAST_DELAY_NS, row.p50_ns // 2)
    else:
        least = max(_LEAST_LOOP_DELAY_NS, row.p50_ns)
    if delay < least:
        return False
    ran = sum(cause.ns for cause in row.worst[0].causes if cause.name != PROFILER)
    own = sum(cause.ns for cause in row.worst[0].causes if cause.name == PROFILER)
    return ran >= delay / 2 and own < delay / 2
