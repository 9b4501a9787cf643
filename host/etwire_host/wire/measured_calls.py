"""Estimates each site's garbage from the few calls that a board without the counter has measured.

A stretch of code lies between two probes. Each begins with the entry or the exit of some site, and
both happen once a call. So what the measured stretches of a site allocated, times its calls, is an
estimate of all of them. The bytes go to the stretch's owner, which after an exit is the caller.
"""

import struct
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ..model.sites import Probe, SiteTable


class _Stretch(NamedTuple):
    is_exit: bool
    is_first_call: bool
    owner: int
    size: int  # negative if a collection or a send has spoilt the measurement


class MeasuredCalls:
    def __init__(self) -> None:
        self.is_used = False
        self._stretches: defaultdict[int, list[_Stretch]] = defaultdict(list)
        self._calls: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)

    def add_stretches(self, data: bytes) -> None:
        self.is_used = True
        for event, owner, size in struct.iter_unpack("<3i", data):
            stretch = _Stretch(bool(event & 1), bool(event & 2), owner, size)
            self._stretches[event >> 2].append(stretch)

    def add_calls(self, time: int, counts: Iterable[tuple[int, int]]) -> None:
        """`counts` has sites and their calls, in the period that ends at `time`."""
        for site, count in counts:
            if count:
                self._calls[site].append((time, count))

    def forget(self) -> None:
        self._stretches.clear()
        self._calls.clear()

    def estimates(self, table: SiteTable | None) -> Iterator[tuple[int, int, int]]:
        """The bytes of each site in each period, as (time, site, bytes)."""
        sizes: defaultdict[tuple[int, int], float] = defaultdict(float)
        for site, stretches in self._stretches.items():
            # A first call often sets something up, so it stands for the others only if it must.
            first = _bytes_a_call([each for each in stretches if each.is_first_call])
            later = _bytes_a_call([each for each in stretches if not each.is_first_call])
            usual = _or(later, first)
            owners = {owner: self._real_owner(site, owner, table) for _, owner in first | later}
            for period, (time, count) in enumerate(self._calls[site]):
                firsts = int(period == 0)
                for sample, calls in ((_or(first, later), firsts), (usual, count - firsts)):
                    for (_, owner), size in sample.items():
                        sizes[time, owners[owner]] += size * calls
        return ((time, site, round(size)) for (time, site), size in sizes.items())

    def _real_owner(self, site: int, owner: int, table: SiteTable | None) -> int:
        """An inline leaf is not on the board's stack, so only the source tells if it called."""
        known = table.sites if table else {}
        callers = known[site].callers if site in known else ()
        leaves = [each for each in callers if each in known and known[each].probe == Probe.LEAF]
        if owner == site or owner in callers or not leaves:
            return owner
        return max(leaves, key=lambda leaf: sum(count for _, count in self._calls.get(leaf, ())))


_Means = dict[tuple[bool, int], float]  # by whether the stretch follows the exit, and its owner


def _bytes_a_call(stretches: list[_Stretch]) -> _Means:
    sound = [each for each in stretches if each.size >= 0]
    counts = Counter(each.is_exit for each in sound)
    # A coroutine's count is of its resumptions, and not all of those reach its exit.
    exits = sum(each.is_exit for each in stretches)
    share = exits / max(1, exits, len(stretches) - exits)
    means: _Means = defaultdict(float)
    for is_exit, _, owner, size in sound:
        means[is_exit, owner] += size * (share if is_exit else 1) / counts[is_exit]
    return dict(means)


def _or(means: _Means, others: _Means) -> _Means:
    """Takes the entry's stretch, or the exit's, from `others` if `means` lacks it."""
    kinds = {is_exit for is_exit, _ in means}
    return means | {key: size for key, size in others.items() if key[0] not in kinds}
