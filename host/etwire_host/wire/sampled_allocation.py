"""Divides the bytes that the allocator has counted among the lines that samples found.

The allocator's counter gives the total. Two ordinary samples are too far apart for the bytes
between them to say anything about the line at either one. So every second interval is very short,
and only the short intervals decide each line's share.
"""

from bisect import bisect
from collections import Counter
from itertools import pairwise
from typing import NamedTuple

from ..model.columns import NONE

_ROUNDS = 20


class _Reading(NamedTuple):
    time: int
    stack: int
    counter: int  # bytes since the last collection
    is_short: bool  # The interval that ends at this sample is a short one.
    follows_collection: bool


class SampledAllocation:
    def __init__(self) -> None:
        self._readings: list[_Reading] = []
        self._sends: list[int] = []

    def add(self, time: int, stack: int, counter: int, is_short: bool, collected: bool) -> None:
        self._readings.append(_Reading(time, stack, counter, is_short, collected))

    def add_send(self, time: int) -> None:
        self._sends.append(time)

    def shares(self) -> list[tuple[int, int, int]]:
        """Rows of a time, a stack and bytes."""
        if not self._readings:
            return []
        total = 0
        # For each stack, how many short intervals began or ended there.
        exposure: Counter[int] = Counter()
        short = []
        for before, after in pairwise(self._readings):
            if bisect(self._sends, before.time) != bisect(self._sends, after.time):
                continue  # The profiler makes garbage too.
            if NONE in (before.stack, after.stack):
                continue
            if after.follows_collection or after.counter < before.counter:
                total += after.counter
                continue
            size = after.counter - before.counter
            total += size
            if after.is_short:
                exposure.update((before.stack, after.stack))
                short += [(after.time, before.stack, after.stack, size)] * (size > 0)
        if not short:
            return [(self._readings[-1].time, NONE, total)] if total else []
        # An interval that spans two lines is split by how quickly each allocates elsewhere. That
        # depends on the split in turn, so it is worked out in rounds.
        rates = dict.fromkeys(exposure, 1.0)
        for _ in range(_ROUNDS):
            parts = [
                (time, stack, size * rates[stack] / (rates[first] + rates[second]))
                for time, first, second, size in short
                for stack in (first, second)
            ]
            rates = dict.fromkeys(exposure, 0.0)
            for _, stack, share in parts:
                rates[stack] += share / exposure[stack]
        scale = total / sum(share for *_, share in parts)
        return [(time, stack, round(share * scale)) for time, stack, share in parts]
