"""A profile's time added up for each call path. Reports and exports both start from here."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..model.columns import NONE, Column
from ..model.profile import COLLECTING, RUNNING, WAITING, Function, Profile
from .arrays import sum_by


class Frame(NamedTuple):
    function: Function
    line: int | None  # the line that it was running


@dataclass(frozen=True, slots=True)
class StackTime:
    """The time with exactly this stack. None is a figure that the mode cannot give."""

    thread: int
    frames: tuple[Frame, ...]  # innermost last; empty if none of the program's code was running
    self_ns: int | None
    waiting_ns: int = 0
    collecting_ns: int = 0
    calls: int | None = None
    # This is the total as probes measured it. For samples it follows from the call paths.
    total_ns: int | None = None
    error_ns: int = 0  # likewise
    max_ns: int | None = None

    @property
    def elapsed_ns(self) -> int:
        return (self.self_ns or 0) + self.waiting_ns + self.collecting_ns


def stack_times(profile: Profile) -> list[StackTime]:
    paths = all_paths(profile)
    times = []
    samples = profile.samples
    places, key = _places(samples.thread, samples.stack)
    running, waiting, collecting = (
        sum_by(key, samples.duration * (samples.state == state), len(places)).tolist()
        for state in (RUNNING, WAITING, COLLECTING)
    )
    for row, (thread, stack) in enumerate(places):
        times.append(StackTime(thread, paths[stack], running[row], waiting[row], collecting[row]))

    totals = profile.totals
    places, key = _places(totals.thread, totals.stack)

    def known_sums(values: Column) -> list[int | None]:
        is_known = np.bincount(key, values != NONE, len(places)) > 0
        sums = sum_by(key, np.where(values == NONE, 0, values), len(places))
        return [max(int(s), 0) if known else None for s, known in zip(sums, is_known, strict=True)]

    longest = np.full(len(places), NONE, np.int64)
    np.maximum.at(longest, key, totals.max_ns)
    own, calls, total = map(known_sums, (totals.self_ns, totals.calls, totals.total_ns))
    waiting, collecting, error = (
        np.maximum(sum_by(key, values, len(places)), 0).tolist()
        for values in (totals.waiting_ns, totals.collecting_ns, totals.error_ns)
    )
    for row, (thread, stack) in enumerate(places):
        most = None if longest[row] == NONE else int(longest[row])
        figures = own[row], waiting[row], collecting[row], calls[row], total[row], error[row]
        times.append(StackTime(thread, paths[stack], *figures, most))
    return times


def all_paths(profile: Profile) -> list[tuple[Frame, ...]]:
    """The frames of each stack. The last entry is empty, so that NONE indexes it."""
    paths: list[tuple[Frame, ...]] = []
    stacks = profile.stacks
    rows = zip(stacks.parent.tolist(), stacks.function.tolist(), stacks.line.tolist(), strict=True)
    for parent, function, line in rows:
        frame = Frame(profile.functions[function], line if line > 0 else None)
        paths.append((*(() if parent == NONE else paths[parent]), frame))
    return [*paths, ()]


def _places(thread: Column, stack: Column) -> tuple[list[tuple[int, int]], Column]:
    """The distinct pairs of thread and stack, and each row's index among them."""
    pairs, key = np.unique((thread.astype(np.int64) << 32) + stack + 1, return_inverse=True)
    return [(pair >> 32, (pair & 0xFFFFFFFF) - 1) for pair in pairs.tolist()], key
