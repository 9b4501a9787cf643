"""Finds what holds more and more of the heap, and when the heap would run out.

A leak differs from a cache or a buffer in how it ends: it still grows in each of the run's last
three stretches, and has not slowed by much. Times here leave out the profiler's own. docs/memory.md
defines "look" and "walk".
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from ..model.columns import NONE, Column
from ..model.heap import HeapMaps, HeapPoints, Holders, Intervals, Kind, Walks
from ..model.profile import Profile
from .profiles import BootProfile

FEWEST_LOOKS = 4
_STRETCH = 0.15  # A stretch is at least this fraction of the run.
# The last stretch must grow at least this fraction as fast as the slower of the two before it.
_LEAST_PACE = 0.45
_SLOWING = 0.7  # Below this fraction, the pace is also compared with that of the time before.
_LEAST_BYTES = 512
_LEAST_LIVE_BYTES = 2048
# A holder whose length stays the same must gain this fraction of its size, which may be only an
# estimate.
_LEAST_RISE = 0.15
_MOSTLY = 0.6
_DESKTOP_NOISE_NS = 25_000_000
_NAMESPACES = (Kind.INSTANCE, Kind.CLASS)
Path = tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Growth:
    name: str  # its path from a module's globals, or from a function's locals
    bytes: int  # how many it gained while it was watched
    size_bytes: int  # at the end
    bytes_per_second: float  # towards the end
    kind: str
    length: int | None  # at the end
    is_local: bool
    is_lower_bound: bool  # it holds more than the walk had time to measure
    rank: int
    boot: int


@dataclass(frozen=True, slots=True)
class HeapPoint:
    time_ns: int
    used_bytes: int
    largest_free_bytes: int | None
    is_live: bool  # just after a collection


@dataclass(frozen=True, slots=True)
class HeapMap:
    time_ns: int
    cell_bytes: int
    cells: list[float]  # how full each part of the heap is, from 0 to 1


@dataclass(frozen=True, slots=True)
class HeapHistory:
    """One boot's heap. The live heap is what is left after a collection."""

    rank: int
    boot: int
    size_bytes: int | None
    looks: int  # how often the live heap was measured
    first_live_bytes: int | None
    last_live_bytes: int | None
    bytes_per_second: float | None  # if the live heap keeps growing
    runs_out_in_ns: int | None  # at that rate, from the end of the capture
    is_unexplained: bool  # it keeps growing, and no variable that was measured does
    largest_is_capped: bool  # larger free blocks than the largest in `points` were not looked for
    points: list[HeapPoint]
    map: HeapMap | None  # the last


@dataclass
class _Series:
    """One path in each walk. `size` counts the longer paths under it too."""

    size: Column
    length: Column
    filled: Column
    kind: Kind = Kind.OBJECT
    identity: int = NONE
    is_cut: bool = False
    children: set[Path] = field(default_factory=set)


def growth(profiles: Sequence[BootProfile]) -> list[Growth]:
    rows = [row for each in profiles if Walks in each.profile.tables for row in _growth(each)]
    return sorted(rows, key=lambda row: -row.bytes)


def heap_histories(profiles: Sequence[BootProfile], growing: Sequence[Growth]) -> list[HeapHistory]:
    histories = []
    for each in profiles:
        points = each.profile.table(HeapPoints)
        if len(points):
            own = (row for row in growing if (row.rank, row.boot) == (each.rank, each.boot))
            histories.append(_history(each, points, sum(row.bytes_per_second for row in own)))
    return histories


def largest_holders(profile: Profile) -> list[tuple[str, int]]:
    """The variables that held the most in the last walk, each by its most telling path."""
    walks = profile.table(Walks)
    times = walks.time[walks.function == ""][-1:]
    series = _series(profile, times, is_local=False)
    found = []
    variables: list[Path] = [path for path in series if len(path) == 2]
    for path in variables:
        size = int(series[path].size[-1])
        while inner := [c for c in series[path].children if series[c].size[-1] > 0.9 * size]:
            path = inner[0]
        found.append((_name(path), size))
    return sorted(found, key=lambda row: -row[1])


def _history(each: BootProfile, points: HeapPoints, leak_rate: float) -> HeapHistory:
    """`leak_rate` is that of all the variables that leak."""
    profile = each.profile
    live = _live_points(profile)
    rate = _steady_rate(_ages(profile, live), live.used, _LEAST_LIVE_BYTES)
    is_unexplained = False
    if leak_rate:  # A list grows in steps, and a cache beside it may hide its trend.
        rate = rate or leak_rate
    elif rate:
        # What grows may be a ring buffer that is still filling, which is not a leak.
        is_unexplained = _rate_of_all_holders(profile) < rate / 2
        rate = rate if is_unexplained else None
    maps = profile.table(HeapMaps)
    last_map = None
    if len(maps):
        cells = [round(byte / 255, 3) for byte in bytes.fromhex(maps.cells[-1])]
        last_map = HeapMap(int(maps.time[-1]), int(maps.cell_bytes[-1]), cells)
    columns = points.time, points.used, points.largest, points.is_live
    sizes = (live.used + live.free)[live.free != NONE]
    size = int(sizes[-1]) if len(sizes) else None
    return HeapHistory(
        rank=each.rank,
        boot=each.boot,
        size_bytes=size,
        looks=len(live),
        first_live_bytes=int(live.used[0]) if len(live) else None,
        last_live_bytes=int(live.used[-1]) if len(live) else None,
        bytes_per_second=rate,
        runs_out_in_ns=round((size - int(live.used[-1])) / rate * 1e9) if rate and size else None,
        is_unexplained=is_unexplained,
        largest_is_capped=bool(points.is_at_least.any()),
        points=[
            HeapPoint(time, used, None if largest == NONE else largest, is_live)
            for time, used, largest, is_live in zip(*(c.tolist() for c in columns), strict=True)
        ],
        map=last_map,
    )


def _live_points(profile: Profile) -> HeapPoints:
    points = profile.table(HeapPoints)
    points = points.take(points.is_live)
    return points.take(_since_start(profile, points.time))


def _since_start(profile: Profile, times: Column) -> Column:
    """Of the looks during the profiler's set-up, only the last is kept."""
    return np.arange(len(times)) >= np.count_nonzero(times < profile.start) - 1


def _scopes(profile: Profile) -> Iterator[tuple[str, Column, dict[Path, _Series]]]:
    """The globals, then the locals of each function that was still running towards the end."""
    walks = profile.table(Walks)
    walks = walks.take(_since_start(profile, walks.time))
    ages = _ages(profile, walks)
    for function in sorted(set(walks.function.tolist())):
        rows = walks.function == function
        if rows.any() and ages[rows][-1] >= ages[-1] / 2:
            yield function, ages[rows], _series(profile, walks.time[rows], bool(function))


def _rate_of_all_holders(profile: Profile) -> float:
    total = 0.0
    for _, ages, series in _scopes(profile):
        edges = _last_stretches(ages)
        for path, each in series.items():
            if len(path) == 1 and edges:
                total += _rate(ages, each.size, edges[0], edges[-1])
    return total


def _growth(each: BootProfile) -> Iterator[Growth]:
    profile = each.profile
    live = _live_points(profile)
    live_rate = _steady_rate(_ages(profile, live), live.used, _LEAST_LIVE_BYTES)
    reported = set()
    for function, ages, series in _scopes(profile):
        tops = [path for path in series if len(path) == 2]
        found = [pair for path in tops for pair in _growing(path, ages, series)]
        if live_rate and not found and _rate_of_all_holders(profile) < live_rate / 2:
            found = _outgrown(series, live_rate)
        for path, rate in found:
            one = series[path]
            if one.identity == NONE or one.identity not in reported:
                reported.add(one.identity)
                has_length = one.kind not in (*_NAMESPACES, Kind.FUNCTION, Kind.OBJECT)
                yield Growth(
                    name=_name(path),
                    bytes=int(one.size[-1] - one.size[0]),
                    size_bytes=int(one.size[-1]),
                    bytes_per_second=rate,
                    kind=one.kind.name.lower(),
                    length=int(one.length[-1]) if has_length else None,
                    is_local=bool(function),
                    is_lower_bound=one.is_cut,
                    rank=each.rank,
                    boot=each.boot,
                )


def _outgrown(series: dict[Path, _Series], live_rate: float) -> list[tuple[Path, float]]:
    """A long chain of objects is soon too long to walk. If the heap still grows, suspect it."""
    cut = [
        path for path, one in series.items() if one.is_cut and not one.children and len(path) > 1
    ]
    grown = [path for path in cut if series[path].size[-1] - series[path].size[0] >= _LEAST_BYTES]
    return [(_without_repeats(path), live_rate) for path in grown[:1]]


def _growing(path: Path, ages: Column, series: dict[Path, _Series]) -> list[tuple[Path, float]]:
    """The paths at or under this one that best say where the growth is."""
    one = series[path]
    inner = [pair for child in sorted(one.children) for pair in _growing(child, ages, series)]
    rate = _steady_rate(ages, one.size - _in_rings(path, ages, series), _LEAST_BYTES)
    if not rate:
        return inner
    edges = _last_stretches(ages)
    first, last = edges[0], edges[-1]
    is_longer = one.length[last] > one.length[first]
    if not is_longer and one.size[last] - one.size[first] < _LEAST_RISE * one.size[last]:
        return inner
    rates = [inner_rate for _, inner_rate in inner]
    # Each attribute is reported by itself, but items that all grow alike are one container's leak.
    explained = sum(rates) if one.kind in (*_NAMESPACES, Kind.OBJECT) else max(rates, default=0)
    if explained >= _MOSTLY * rate and not (is_longer and one.kind not in _NAMESPACES):
        return [(_without_repeats(inner_path), each) for inner_path, each in inner]
    return [(path, rate)]


def _in_rings(path: Path, ages: Column, series: dict[Path, _Series]) -> Column:
    """The bytes under a path that are in a deque, or in a list that fills its ready-made places."""
    one = series[path]
    edges = _last_stretches(ages)
    if one.kind == Kind.DEQUE:
        return one.size
    if one.kind == Kind.LIST and edges:
        lengths, filled = one.length[edges], one.filled[edges]
        if np.all(lengths == lengths[0]) and filled[-1] > filled[0]:
            return one.size
    return sum((_in_rings(child, ages, series) for child in one.children), np.zeros_like(one.size))


def _series(profile: Profile, times: Column, is_local: bool) -> dict[Path, _Series]:
    count = len(times)
    series: dict[Path, _Series] = defaultdict(lambda: _Series(*np.zeros((3, count), np.int64)))
    holders = profile.table(Holders)
    holders = holders.take(np.isin(holders.time, times) & (holders.is_local == is_local))
    for row, walk in enumerate(np.searchsorted(times, holders.time).tolist()):
        path = tuple(holders.path[row].split("\0"))
        one = series[path]
        one.length[walk], one.filled[walk] = holders.length[row], holders.filled[row]
        one.kind, one.identity = Kind(holders.sort[row]), int(holders.identity[row])
        for end in range(1, len(path) + 1):
            series[path[:end]].size[walk] += holders.bytes[row]
            series[path[:end]].is_cut |= bool(holders.is_cut[row]) and walk == count - 1
            if end < len(path):
                series[path[:end]].children.add(path[: end + 1])
    for path, one in series.items():  # a small container has no record of its own
        if one.identity == NONE and any(child[-1].startswith("[") for child in one.children):
            is_dict = any(child[-1].startswith("['") for child in one.children)
            series[path].kind = Kind.DICT if is_dict else Kind.LIST
            one.length[:] = len(one.children)
    return dict(series)


def _ages(profile: Profile, looks: Walks | HeapPoints) -> Column:
    """How far the program had come at each look.

    A desktop may suspend it for longer than a short run takes. So on a desktop, while a main loop
    is going round, the count of its rounds is a better clock.
    """
    rounds = profile.table(Intervals)
    if len(looks) < FEWEST_LOOKS or not len(rounds) or not profile.facts["run"].get("is_desktop"):
        return looks.age
    rounds = rounds.take(rounds.mark == rounds.mark[-1])
    order = np.argsort(rounds.time, kind="stable")
    passed = np.append(0, np.cumsum(rounds.weight[order]))
    done = passed[np.searchsorted(rounds.time[order], looks.time, "right")]
    began = max(int(np.searchsorted(done, 0, "right")) - 1, 0)
    ended = int(np.searchsorted(done, done[-1]))
    lasted = looks.age[ended] - looks.age[began]
    if lasted < 0.9 * (looks.age[-1] - looks.age[0]) and ended - began < 0.7 * len(looks):
        return looks.age
    if looks.age[-1] - looks.age[ended] > max(_STRETCH * lasted, _DESKTOP_NOISE_NS):
        return looks.age
    return (done / done[-1] * lasted).astype(np.int64)


def _last_stretches(ages: Column) -> list[int]:
    """The four looks that bound the last three stretches, or none if there are too few."""
    if len(ages) < FEWEST_LOOKS:
        return []
    least = max(_STRETCH * (ages[-1] - ages[0]), 1)
    edges = [len(ages) - 1]
    while len(edges) < FEWEST_LOOKS:
        earlier = int(np.searchsorted(ages, ages[edges[0]] - least, "right")) - 1
        if earlier < 0:
            return []
        edges.insert(0, earlier)
    return edges


def _steady_rate(ages: Column, sizes: Column, least: int) -> float | None:
    """Bytes a second, if the sizes keep growing to the end."""
    edges = _last_stretches(ages)
    if not edges or sizes[-1] - sizes[0] < least or sizes[-1] - sizes[edges[0]] < least / 2:
        return None
    rates = [_rate(ages, sizes, *pair) for pair in zip(edges, edges[1:], strict=False)]
    if min(rates) <= 0 or rates[-1] < _LEAST_PACE * min(rates[:-1]):
        return None
    if rates[-1] < _SLOWING * rates[0] and _is_levelling_off(ages, sizes, edges):
        return None
    # A batch that is emptied now and then grows too, but only back to where it has been.
    above = sizes - sizes.min()
    peaks = np.maximum.accumulate(above)
    was_emptied = (above < peaks / 2) & (peaks >= least / 2)
    if was_emptied.any() and above[-1] < 2 * peaks[was_emptied].max():
        return None
    return _rate(ages, sizes, edges[0], edges[-1])


def _is_levelling_off(ages: Column, sizes: Column, edges: list[int]) -> bool:
    """A cache that is filled by chance never quite stops, but it finds ever fewer new keys."""
    halfway = max(int(np.searchsorted(ages, ages[edges[0]] / 2, "right")) - 1, 0)
    early = max(_rate(ages, sizes, start, edges[1]) for start in range(halfway, edges[0] + 1))
    return _rate(ages, sizes, edges[1], edges[-1]) < early / 2


def _rate(ages: Column, sizes: Column, first: int, last: int) -> float:
    return float((sizes[last] - sizes[first]) / (ages[last] - ages[first]) * 1e9)


def _without_repeats(path: Path) -> Path:
    """The head of a linked list stands for all of it."""
    for at in range(2, len(path) - 2):
        if path[at] == path[at + 1] == path[at + 2]:
            return path[:at]
    return path


def _name(path: Path) -> str:
    return "".join(path)
