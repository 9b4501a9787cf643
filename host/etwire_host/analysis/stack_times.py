"""A profile's time added up for each call path. Reports and exports both start from here."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ..model.columns import NONE
from ..model.profile import COLLECTING, RUNNING, WAITING, Function, Profile, Samples, Stacks, Totals
from ..model.profile_builder import FEW_STACKS
from .arrays import sum_by

_STATES = RUNNING, WAITING, COLLECTING  # They count from 0, in the order of StackTime's fields.
_BATCH = 1 << 14


class Frame(NamedTuple):
    function: Function
    line: int | None  # the line that it was running


class StackTime(NamedTuple):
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


_TOTALS_COLUMNS = "thread", "stack", *StackTime._fields[2:]
_NO_FIGURES: list[Any] = [None, *StackTime._field_defaults.values()]


def stack_times(profile: Profile) -> list[StackTime]:
    paths = all_paths(profile)
    return [*_sampled(profile.samples, paths), *_probed(profile.totals, paths)]


def _sampled(samples: Samples, paths: Sequence[tuple[Frame, ...]]) -> Iterator[StackTime]:
    if len(samples):
        width, states = len(paths), len(_STATES)
        places = samples.thread.astype(np.int64) * width + samples.stack + 1  # NONE comes first.
        (seen,) = np.bincount(places).nonzero()
        sums = sum_by(places * states + samples.state, samples.duration, (seen[-1] + 1) * states)
        rows = zip(seen.tolist(), sums.reshape(-1, states)[seen].tolist(), strict=True)
        for place, times in rows:
            yield StackTime(place // width, paths[place % width - 1], *times)


def _probed(totals: Totals, paths: Sequence[tuple[Frame, ...]]) -> Iterator[StackTime]:
    """There are few enough of these rows for a loop, which is the quicker way for a short boot."""
    sums: dict[tuple[int, int], list[Any]] = defaultdict(_NO_FIGURES.copy)
    for at in range(0, len(totals), _BATCH):
        columns = [getattr(totals, name)[at : at + _BATCH].tolist() for name in _TOTALS_COLUMNS]
        rows = zip(*columns, strict=True)
        for thread, stack, *figures, longest in rows:
            own = sums[thread, stack]
            for place, figure in enumerate(figures):
                if figure != NONE:
                    own[place] = (own[place] or 0) + figure
            if longest != NONE:
                own[-1] = max(own[-1] or 0, longest)
    for (thread, stack), own in sorted(sums.items()):
        yield StackTime(thread, paths[stack], *[0 if n and n < 0 else n for n in own])


def merged(times: Iterable[StackTime]) -> Iterator[StackTime]:
    """Adds up those that have the same thread and frames, as the boots of one program do."""
    alike: dict[Any, list[StackTime]] = defaultdict(list)
    for time in times:
        alike[time.thread, time.frames, time.self_ns is None].append(time)
    for (thread, frames, _), group in alike.items():
        columns = list(zip(*group, strict=True))[2:]
        *known, longest = ([each for each in column if each is not None] for column in columns)
        sums: list[Any] = [sum(each) if each else None for each in known]
        yield StackTime(thread, frames, *sums)._replace(max_ns=max(longest, default=None))


def all_paths(profile: Profile) -> Sequence[tuple[Frame, ...]]:
    """The frames of each stack. The last entry is empty, so that NONE indexes it."""
    make = _shared_paths if len(profile.stacks) <= FEW_STACKS else _paths
    return make(tuple(profile.functions), profile.stacks)


def _paths(functions: tuple[Function, ...], stacks: Stacks) -> Sequence[tuple[Frame, ...]]:
    paths: list[tuple[Frame, ...]] = []
    rows = zip(stacks.parent.tolist(), stacks.function.tolist(), stacks.line.tolist(), strict=True)
    for parent, function, line in rows:
        frame = Frame(functions[function], line if line > 0 else None)
        paths.append((*(() if parent == NONE else paths[parent]), frame))
    return [*paths, ()]


_shared_paths = lru_cache(maxsize=64)(_paths)
