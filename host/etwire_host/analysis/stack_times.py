"""A profile's time added up for each call path. Reports and exports both start from here."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ..model.columns import NONE
from ..model.profile import COLLECTING, RUNNING, WAITING, Function, Profile, Samples, Totals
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


def stack_times(profile: Profile) -> list[StackTime]:
    paths = all_paths(profile)
    return [*_sampled(profile.samples, paths), *_probed(profile.totals, paths)]


def _sampled(samples: Samples, paths: list[tuple[Frame, ...]]) -> Iterator[StackTime]:
    if len(samples):
        pairs = (samples.thread.astype(np.int64) << 32) + samples.stack + 1
        places = np.unique(pairs)
        cells = np.searchsorted(places, pairs) * len(_STATES) + samples.state
        sums = sum_by(cells, samples.duration, len(places) * len(_STATES))
        for pair, times in zip(
            places.tolist(), sums.reshape(len(places), -1).tolist(), strict=True
        ):
            yield StackTime(pair >> 32, paths[(pair & 0xFFFFFFFF) - 1], *times)


def _probed(totals: Totals, paths: list[tuple[Frame, ...]]) -> Iterator[StackTime]:
    """There are few enough of these rows for a loop, which is the quicker way for a short boot."""
    sums: dict[tuple[int, int], list[Any]] = defaultdict(lambda: [None, 0, 0, None, None, 0, None])
    columns = [getattr(totals, name) for name in ("thread", "stack", *StackTime._fields[2:])]
    for at in range(0, len(totals), _BATCH):
        rows = zip(*[column[at : at + _BATCH].tolist() for column in columns], strict=True)
        for thread, stack, *figures, longest in rows:
            own = sums[thread, stack]
            for place, figure in enumerate(figures):
                if figure != NONE:
                    own[place] = (own[place] or 0) + figure
            if longest != NONE:
                own[-1] = max(own[-1] or 0, longest)
    for (thread, stack), own in sorted(sums.items()):
        yield StackTime(thread, paths[stack], *[figure and max(figure, 0) for figure in own])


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


def all_paths(profile: Profile) -> list[tuple[Frame, ...]]:
    """The frames of each stack. The last entry is empty, so that NONE indexes it."""
    paths: list[tuple[Frame, ...]] = []
    stacks = profile.stacks
    rows = zip(stacks.parent.tolist(), stacks.function.tolist(), stacks.line.tolist(), strict=True)
    for parent, function, line in rows:
        frame = Frame(profile.functions[function], line if line > 0 else None)
        paths.append((*(() if parent == NONE else paths[parent]), frame))
    return [*paths, ()]
