"""The pauses for garbage collection: when they came, how long they took, and what they hit.

Only a call of `gc.collect()` can be timed directly. A sampler sees that a collection is under way,
and a probe sees afterwards that one has run, so the others' lengths are inferred.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import fields, replace
from typing import NamedTuple

import numpy as np

from ..model.columns import NONE, Column
from ..model.heap import Collections, CollectionSigns, LongCalls, OwnCollections
from ..model.profile import COLLECTING, SAMPLE, TOP_LEVEL, Profile, TableT, Totals

# A collection of a heap that is full of garbage takes longer than the profiler's own, which may
# find little. These limit how much longer it is taken to be.
_MOST_TIMES, _MOST_MORE_NS = 3, 8_000_000
_LEAST_TIMES = 0.3
_COLLECT = re.compile(r"^[^#]*\bgc\.collect\(\)")


class _Pause(NamedTuple):
    """A row of Collections."""

    time: int
    duration: int
    stack: int
    is_asked_for: bool = False
    is_inferred: bool = True


def with_pauses(profile: Profile) -> Profile:
    """The profile with all collections in one table, and taken out of functions' self time."""
    has_collected = profile.mode == SAMPLE and (profile.samples.state == COLLECTING).any()
    if not (has_collected or profile.tables.keys() & {Collections, CollectionSigns}):
        return profile
    asked = _during(profile, profile.table(Collections))
    pauses = [
        _Pause(*row) for row in zip(*(getattr(asked, f.name) for f in fields(asked)), strict=True)
    ]
    tables = dict(profile.tables)
    if profile.mode == SAMPLE:
        pauses = _sampled(profile, pauses)
    else:
        pauses += _probed(profile, asked)
        if pauses:
            tables[Totals] = Totals.concatenate([profile.totals, _corrections(profile, pauses)])
    if not pauses:
        return replace(profile, tables=tables | {Collections: Collections.of()})
    asking = {stack for stack in {pause.stack for pause in pauses} if _collects(profile, stack)}
    if not len(asked):  # With --memory, the board has told each that the program asked for.
        pauses = [pause._replace(is_asked_for=pause.stack in asking) for pause in pauses]
    columns = zip(*sorted(pauses), strict=True)
    tables[Collections] = Collections.of(**dict(zip(_Pause._fields, columns, strict=True)))
    return replace(profile, tables=tables)


def _collects(profile: Profile, stack: int) -> bool:
    """Whether the line that a stack was running, or else its function, calls `gc.collect()`."""
    for function, line in profile.frames(stack)[-1:]:
        source = profile.sources.get(function.file or "", "").split("\n")
        if line or not function.line or function.name.endswith(TOP_LEVEL):
            return bool(line and _COLLECT.search("".join(source[line - 1 : line])))
        head, *rest = source[function.line - 1 :] or [""]
        depth = len(head) - len(head.lstrip())
        for text in rest:
            if text[: depth + 1].strip():
                break
            if _COLLECT.search(text):
                return True
    return False


def _during(profile: Profile, table: TableT) -> TableT:
    """The rows from while the script ran. The set-up and the tear-down collect garbage too."""
    time = vars(table)["time"]
    return table.take((time >= profile.start) & (time <= profile.end))


def _usual_ns(profile: Profile, time: int) -> int | None:
    """The longer of the profiler's own two collections that were nearest in time."""
    own = profile.table(OwnCollections)
    return int(own.duration[np.argsort(np.abs(own.time - time))[:2]].max()) if len(own) else None


def _sampled(profile: Profile, asked: list[_Pause]) -> list[_Pause]:
    samples = profile.samples.take(profile.samples.thread == 0)
    if not len(samples):
        return asked
    period = int(np.mean(samples.duration))
    # A sample that falls in one of these collections does not count as a further one.
    ends = np.array([*(pause.time for pause in asked), *profile.table(OwnCollections).time])
    ends.sort()
    starts = np.sort([pause.time - pause.duration for pause in asked])
    asked_ends = np.sort([pause.time for pause in asked])

    def is_explained(after: int, until: int) -> bool:
        has_end = np.searchsorted(ends, until, "right") > np.searchsorted(ends, after)
        is_inside = np.searchsorted(starts, until, "right") > np.searchsorted(asked_ends, until)
        return bool(has_end or is_inside)

    pauses = []
    for pause in asked:  # A sample inside one says who asked for it.
        row = min(int(np.searchsorted(samples.time, pause.time - pause.duration)), len(samples) - 1)
        is_inside = pause.time - pause.duration <= samples.time[row] <= pause.time
        pauses.append(pause._replace(stack=int(samples.stack[row])) if is_inside else pause)
    is_collecting = np.concatenate([[False], samples.state == COLLECTING, [False]])
    edges = np.flatnonzero(is_collecting[1:] != is_collecting[:-1]).reshape(-1, 2)
    for first, past in edges.tolist():
        began, ended = int(samples.time[first]), int(samples.time[past - 1])
        if not is_explained(began, ended):
            length = int(samples.duration[first:past].sum())
            if ended - began < period / 4:  # one sample says only that it is not much longer
                length = min(length, _usual_ns(profile, ended) or length)
            end = ended + max(length - (ended - began), 0) // 2
            pauses.append(_Pause(end, length, int(samples.stack[first])))
    signs = _during(profile, profile.table(CollectionSigns))
    for time in signs.time.tolist():
        row = int(np.searchsorted(samples.time, time))
        before = int(samples.time[row - 1]) if row else profile.start
        if row and not (is_collecting[row : row + 2].any() or is_explained(before, time)):
            length = min(_usual_ns(profile, time) or period // 2, time - before)
            pauses.append(_Pause(time, length, NONE))
    return pauses


def _probed(profile: Profile, asked: Collections) -> Iterator[_Pause]:
    """The collections that probes saw. Each gives the stretch of code in which one ran."""
    signs, long_calls = _during(profile, profile.table(CollectionSigns)), profile.table(LongCalls)
    typical = _typical_ns(profile, signs, asked)
    shortest = int(min(profile.table(OwnCollections).duration, default=0))
    for time, stack, length in zip(
        signs.time.tolist(), signs.stack.tolist(), signs.call_ns.tolist(), strict=True
    ):
        usual = _usual_ns(profile, time)
        if not length:  # a send found it, in the middle of a stretch whose end comes later
            spans = (long_calls.time >= time) & (long_calls.time - long_calls.duration <= time)
            for row in np.flatnonzero(spans)[:1]:
                stack, length = int(long_calls.stack[row]), int(long_calls.duration[row])
        if stack in typical:
            excess = length - typical[stack]
        else:
            excess = min(length, 2 * usual) if usual else length
        if usual and excess < _LEAST_TIMES * shortest:
            yield _Pause(time, min(length, shortest) or usual, stack if length else NONE)
        else:
            most = _MOST_TIMES * usual + _MOST_MORE_NS if usual else excess
            yield _Pause(time, max(min(excess, most), 0), stack)


def _place(profile: Profile, stack: int) -> tuple[int, int]:
    """The function and line of a stack, which may have rows under several callers."""
    if stack == NONE:
        return NONE, NONE
    return int(profile.stacks.function[stack]), int(profile.stacks.line[stack])


def _by_place(profile: Profile, stacks: Column, values: Column) -> dict[tuple[int, int], int]:
    sums: dict[tuple[int, int], int] = defaultdict(int)
    for stack, value in zip(stacks.tolist(), values.tolist(), strict=True):
        if value != NONE:
            sums[_place(profile, stack)] += value
    return sums


def _typical_ns(profile: Profile, signs: CollectionSigns, asked: Collections) -> dict[int, int]:
    """The own time of a call that meets no collection, where there are enough of those."""
    totals = profile.totals
    own = _by_place(profile, totals.stack, totals.self_ns)
    calls = _by_place(profile, totals.stack, totals.calls)
    hit = _by_place(profile, signs.stack, signs.call_ns)
    hits = _by_place(profile, signs.stack, np.ones(len(signs), np.int64))
    timed = _by_place(profile, asked.stack, asked.duration)
    typical = {}
    for stack in set(signs.stack.tolist()) - {NONE}:
        place = _place(profile, stack)
        if (clean := calls[place] - hits[place]) >= 2:
            typical[stack] = max(own[place] - hit[place] - timed[place], 0) // clean
    return typical


def _corrections(profile: Profile, pauses: list[_Pause]) -> Totals:
    """Rows that move each pause from the own time of what it hit to its time of collecting."""
    totals = profile.totals
    left: dict[tuple[int, int], dict[tuple[int, int], int]] = defaultdict(lambda: defaultdict(int))
    for stack, thread, own in zip(
        totals.stack.tolist(), totals.thread.tolist(), totals.self_ns.tolist(), strict=True
    ):
        if own != NONE:
            left[_place(profile, stack)][stack, thread] += own
    rows = []
    for pause in pauses:
        owed = int(pause.duration)
        holders = left[_place(profile, pause.stack)] if pause.stack != NONE else {}
        for key in sorted(holders, key=lambda key: -holders[key]):
            taken = min(owed, holders[key])
            if taken > 1:  # -1 would read as NONE
                holders[key] -= taken
                owed -= taken
                rows.append((pause.time, *key, taken))
    times, stacks, threads, moved = np.array(rows, np.int64).reshape(-1, 4).T
    return Totals.of(
        time=times,
        start=times - moved,
        stack=stacks,
        thread=threads,
        self_ns=-moved,
        collecting_ns=moved,
    )
