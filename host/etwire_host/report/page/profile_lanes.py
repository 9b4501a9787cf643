"""The lanes for a profile: sampled stacks or each function's load, collections, and the heap."""

from collections.abc import Iterator

import numpy as np

from ...analysis.arrays import groups, sum_by
from ...analysis.stack_times import all_paths
from ...model.columns import NONE, Column
from ...model.heap import Collections, HeapPoints
from ...model.profile import COLLECTING, TOTALS, WAITING, Profile, Samples
from .lanes import MAX_LEVELS, BarLane, Bars, Names, PlotLane

BUSIEST = 5  # functions with a lane of their own
_STATES = {WAITING: "(waiting)", COLLECTING: "(collecting garbage)"}
_INFERRED = "(a collection, of estimated length)"


def profile_lanes(profile: Profile, names: Names) -> Iterator[BarLane | PlotLane]:
    for thread, rows in groups(profile.samples.thread):
        bars = _sampled_stacks(profile, profile.samples.take(rows), names)
        if len(bars):
            yield BarLane(f"{profile.thread_name(thread)}, as sampled", "estimates", bars)
    pauses = profile.table(Collections)
    if len(pauses):
        name = names.numbers([_STATES[COLLECTING], _INFERRED])[pauses.is_inferred.astype(int)]
        bars = Bars.of(start=pauses.time - pauses.duration, end=pauses.time, name=name)
        yield BarLane("garbage collections", "pauses", bars)
    yield from _heap(profile.table(HeapPoints))
    if profile.mode == TOTALS:
        yield from _loads(profile)


def _sampled_stacks(profile: Profile, samples: Samples, names: Names) -> Bars:
    """Samples in a row that share a call make one bar. Each stands for the time before it."""
    samples = samples.take(np.argsort(samples.time, kind="stable"))
    start = samples.time - samples.duration
    # A sample's duration leaves out the profiler's own time. Only a longer gap is a real one.
    follows = start[1:] - samples.time[:-1] <= 2 * np.median(samples.duration)
    start[1:] = np.where(follows, samples.time[:-1], start[1:])

    kinds, kind = np.unique(samples.stack.astype(np.int64) * 4 + samples.state, return_inverse=True)
    paths = all_paths(profile)
    name_at = np.full((MAX_LEVELS, len(kinds)), NONE, np.int32)
    for column, each in enumerate(kinds.tolist()):
        stack, state = divmod(each, 4)
        path = [frame.function.name for frame in paths[stack]]
        path = [*path, _STATES[state]] if state in _STATES else path
        name_at[: len(path), column] = names.numbers(path[:MAX_LEVELS])

    levels, is_first = [], np.append(True, ~follows)
    for level in np.flatnonzero((name_at != NONE).any(axis=1)).tolist():
        name = name_at[level, kind]
        is_first[1:] |= name[1:] != name[:-1]  # a new caller also ends all the calls below it
        firsts = np.flatnonzero(is_first)
        end = samples.time[np.append(firsts[1:], len(name)) - 1]
        bars = Bars.of(start=start[firsts], end=end, name=name[firsts], level=level)
        levels.append(bars.take(bars.name != NONE))
    return Bars.concatenate(levels)


def _loads(profile: Profile) -> Iterator[PlotLane]:
    """The share of each period between two sends in which the busiest functions ran."""
    totals = profile.totals.take(profile.totals.time > profile.totals.start)
    if not len(totals):
        return
    function, own = profile.stacks.function[totals.stack], np.maximum(totals.self_ns, 0)
    end, firsts, period = np.unique(totals.time, return_index=True, return_inverse=True)
    start = totals.start[firsts]

    def lane(title: str, busy: Column) -> PlotLane:
        share = np.round(100 * sum_by(period, busy, len(end)) / (end - start), 2)
        time, value = np.append(start, end[-1]), np.append(share, share[-1])
        return PlotLane(title, "% of the time", time, value, is_from_zero=True)

    yield lane("all running code", own)
    sums = sum_by(function, own, len(profile.functions))
    for number in np.argsort(-sums, kind="stable")[:BUSIEST].tolist():
        if sums[number] > 0.02 * sums.sum():
            yield lane(profile.functions[number].name, own * (function == number))


def _heap(points: HeapPoints) -> Iterator[PlotLane]:
    series = {
        "heap in use": (points.used, np.ones(len(points), np.bool_)),
        "heap left in use by a collection": (points.used, points.is_live),
        "largest free block": (points.largest, points.largest != NONE),
    }
    for title, (values, is_known) in series.items():
        if is_known.any():
            yield PlotLane(title, "bytes", points.time[is_known], values[is_known], True)
