"""The lanes for a profile that has no spans: its sampled stacks, or each function's load."""

from collections.abc import Iterator

import numpy as np

from ...analysis.arrays import groups, sum_by
from ...analysis.stack_times import all_paths
from ...model.columns import NONE, Column
from ...model.profile import COLLECTING, TOTALS, WAITING, Profile, Samples
from .lanes import MAX_LEVELS, BarLane, Bars, Names, fill_of

BUSIEST = 12  # functions with a lane of their own
_STATES = {WAITING: "(waiting)", COLLECTING: "(collecting garbage)"}


def profile_lanes(profile: Profile, names: Names) -> Iterator[BarLane]:
    for thread, rows in groups(profile.samples.thread):
        bars = _sampled_stacks(profile, profile.samples.take(rows), names)
        if len(bars):
            yield BarLane(f"{profile.thread_name(thread)}, as sampled", "estimates", bars)
    if profile.mode == TOTALS:
        yield from _loads(profile, names)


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


def _loads(profile: Profile, names: Names) -> Iterator[BarLane]:
    """For the busiest functions, the share of each period between two sends that they ran."""
    totals = profile.totals.take(profile.totals.time > profile.totals.start)
    function, own = profile.stacks.function[totals.stack], np.maximum(totals.self_ns, 0)

    def lane(name: str, busy: Column) -> Iterator[BarLane]:
        rows = np.flatnonzero(busy > 0)
        end, firsts, period = np.unique(totals.time[rows], return_index=True, return_inverse=True)
        if len(end):
            start = totals.start[rows[firsts]]
            fill = fill_of(sum_by(period, busy[rows], len(end)), end - start)
            yield BarLane(name, "load", Bars.of(start=start, end=end, name=names[name], fill=fill))

    sums = sum_by(function, own, len(profile.functions))
    busiest = np.argsort(-sums, kind="stable")[:BUSIEST]
    for number in busiest.tolist():
        yield from lane(profile.functions[number].name, own * (function == number))
    yield from lane("(other functions)", own * ~np.isin(function, busiest))
    yield from lane(_STATES[COLLECTING], totals.collecting_ns)
    yield from lane(_STATES[WAITING], totals.waiting_ns)
