"""Shows samples and totals in the two formats that were made for spans: trace JSON and CSV."""

import csv
import io
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from itertools import count, islice
from typing import Any, BinaryIO

import numpy as np

from ..analysis.arrays import groups
from ..analysis.call_graph import CallGraph
from ..analysis.stack_times import Frame, all_paths
from ..model import profile as states
from ..model.columns import NONE, Counters, Events, Spans
from ..model.profile import TRACE, Profile
from ..model.trace import Trace, Track
from .call_paths import COLLECTING, WAITING

_MOST_COUNTERS = 12
_NAME_OF_STATE = {states.WAITING: WAITING.name, states.COLLECTING: COLLECTING.name}
_HEADINGS = (
    *("rank", "boot", "thread", "start_ns", "end_ns", "function", "file", "line", "calls"),
    *("self_ns", "waiting_ns", "collecting_ns", "total_ns", "stack"),
)


def light_profiles(trace: Trace) -> list[tuple[int, Profile]]:
    """The boots that were profiled without spans."""
    boots = enumerate(trace.boots)
    return [(n, boot.profile) for n, boot in boots if boot.profile and boot.profile.mode != TRACE]


def with_profile_events(graph: CallGraph) -> CallGraph:
    """Turns a function's consecutive samples into a span, and busy ones' totals into counters."""
    if not any(map(light_profiles, graph.traces)):
        return graph
    return CallGraph(map(_with_events, graph.traces))


def _with_events(trace: Trace) -> Trace:
    names = {name: index for index, name in enumerate(trace.names)}
    tracks = {track: row for row, track in enumerate(trace.tracks)}
    orders = count(1 + max(int(t.order.max(initial=0)) for t in trace.event_tables().values()))
    cells: dict[type[Events], dict[str, array[Any]]] = {
        kind: {
            name: array("d" if name == "value" else "q")
            for name in (*own, "name", "track", "order")
        }
        for kind, own in ((Spans, ("start", "end")), (Counters, ("time", "value")))
    }

    def add(kind: type[Events], boot: int, profile: Profile, thread: int, rows: Any) -> None:
        """Each row is a name and the table's two own columns."""
        if rows := list(rows):
            track = Track(boot, thread + 1, profile.thread_name(thread))
            labels, *columns = zip(*rows, strict=True)
            columns.append(tuple(names.setdefault(label, len(names)) for label in labels))
            columns.append((tracks.setdefault(track, len(tracks)),) * len(rows))
            columns.append(tuple(islice(orders, len(rows))))
            for whole, column in zip(cells[kind].values(), columns, strict=True):
                whole.extend(column)

    for boot, profile in light_profiles(trace):
        for thread, rows in groups(profile.samples.thread):
            add(Spans, boot, profile, thread, _runs(profile, rows))
        if len(profile.totals):
            add(Counters, boot, profile, 0, _shares(profile))
    return replace(
        trace,
        names=list(names),
        tracks=list(tracks),
        spans=Spans.concatenate([trace.spans, Spans.of(block=NONE, **cells[Spans])]),
        counters=Counters.concatenate([trace.counters, Counters.of(block=NONE, **cells[Counters])]),
    )


def _runs(profile: Profile, rows: Any) -> Iterator[tuple[str, int, int]]:
    """Each function's name, start and end, for as long as it stays on the stack."""
    paths = [[frame.function.name for frame in path] for path in all_paths(profile)]
    samples = profile.samples.take(rows)
    opened: list[tuple[str, int]] = []
    last = profile.start
    columns = samples.time, samples.duration, samples.stack, samples.state
    for time, length, stack, state in zip(*(each.tolist() for each in columns), strict=True):
        path = paths[stack] + ([_NAME_OF_STATE[state]] if state in _NAME_OF_STATE else [])
        is_after_gap = time - last > 3 * length
        same = 0
        while not is_after_gap and same < min(len(path), len(opened)):
            if path[same] != opened[same][0]:
                break
            same += 1
        yield from ((name, start, last) for name, start in reversed(opened[same:]))
        opened[same:] = [(name, time - length if is_after_gap else last) for name in path[same:]]
        last = max(last, time)
    yield from ((name, start, last) for name, start in reversed(opened))


def _shares(profile: Profile) -> Iterator[tuple[str, int, float]]:
    totals, functions = profile.totals, profile.stacks.function.tolist()
    periods: dict[tuple[int, int], dict[str, int]] = defaultdict(lambda: defaultdict(int))
    whole: Counter[str] = Counter()
    columns = totals.start, totals.time, totals.stack, totals.self_ns
    for start, end, stack, ns in zip(*(each.tolist() for each in columns), strict=True):
        if stack != NONE and ns > 0:
            name = profile.functions[functions[stack]].name
            periods[start, end][name] += ns
            whole[name] += ns
    busiest = [name for name, _ in whole.most_common(_MOST_COUNTERS)]
    for (start, end), times in sorted(periods.items()):
        for name in busiest if end > start else ():
            yield f"{name} (% of the time)", start, 100 * times[name] / (end - start)


def write_profile_rows(graph: CallGraph, file: BinaryIO, cell: Callable[[str], str]) -> None:
    """Writes a row for each sample, or for each function or line in each period.

    `cell` makes a text safe to put in a spreadsheet.
    """
    text = io.TextIOWrapper(file, encoding="utf-8", newline="")
    writer, cell = csv.writer(text), cache(cell)
    writer.writerow(_HEADINGS)
    for rank, trace in enumerate(graph.traces):
        for boot, profile in light_profiles(trace):
            number = trace.first_boot + boot
            cells = [_stack_cells(frames, cell) for frames in all_paths(profile)]
            for thread, start, end, stack, *figures in _rows(profile):
                *place, callers = cells[stack]
                known = [None if figure == NONE else figure for figure in figures]
                name = cell(profile.thread_name(thread))
                writer.writerow([rank, number, name, start, end, *place, *known, callers])
    text.detach()


def _stack_cells(frames: tuple[Frame, ...], cell: Callable[[str], str]) -> list[Any]:
    if not frames:
        return [None] * 4
    (name, file, _), line = frames[-1]
    return [cell(name), cell(file or ""), line, cell(";".join(f.function.name for f in frames))]


def _rows(profile: Profile) -> Iterator[tuple[int, ...]]:
    samples, totals = profile.samples, profile.totals
    unknown = np.full(len(samples), NONE)
    kinds = states.RUNNING, states.WAITING, states.COLLECTING
    times = [samples.duration * (samples.state == state) for state in kinds]
    start = samples.time - samples.duration
    for columns in (
        (samples.thread, start, samples.time, samples.stack, unknown, *times, unknown),
        (totals.thread, totals.start, totals.time, totals.stack, totals.calls, totals.self_ns)
        + (totals.waiting_ns, totals.collecting_ns, totals.total_ns),
    ):
        yield from zip(*(each.tolist() for each in columns), strict=True)
