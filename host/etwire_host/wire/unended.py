"""Finds the spans that were reported open, and that no later record of their track ends."""

from collections import defaultdict, deque
from dataclasses import replace
from typing import TypeVar

import numpy as np

from .batch import Batch
from .raw import RawOpens, RawSpans, track_of

_LATEST = 256  # No frame comes later than so many after its turn.
SpansT = TypeVar("SpansT", bound=RawSpans)


class OpenSpans:
    """Follows a live boot, whose frames may come out of order. It keeps only the latest ones."""

    def __init__(self) -> None:
        self._settled = RawOpens.of()
        self._recent: deque[tuple[int, RawOpens, RawSpans]] = deque()  # with their last frame

    def add(self, batch: Batch) -> None:
        last = int(batch.frames.sequence[-1])
        self._recent.append((last, _by_frame(batch.opens, batch), _by_frame(batch.spans, batch)))
        while self._recent[0][0] < last - _LATEST:
            _, opens, spans = self._recent.popleft()
            if len(opens) or len(self._settled):
                self._settled = unended(_joined([self._settled, opens]), spans)

    def settle(self) -> None:
        """Forget the frames, as no more are expected."""
        opens = _joined([self._settled, *(opens for _, opens, _ in self._recent)])
        if len(opens) and self._recent:
            opens = unended(opens, _joined([spans for _, _, spans in self._recent]))
        self._settled = opens
        self._recent.clear()

    def count(self) -> int:
        """How many have not ended so far."""
        copy = OpenSpans()
        copy._settled, copy._recent = self._settled, self._recent.copy()
        copy.settle()
        return len(copy._settled)


def _by_frame(table: SpansT, batch: Batch) -> SpansT:
    """With items that count in the order in which the board sent them."""
    frames = batch.frames
    rows = np.searchsorted(frames.first_item, table.item, "right") - 1
    return replace(table, item=(frames.sequence[rows] << 16) + table.item - frames.first_item[rows])


def _joined(tables: list[SpansT]) -> SpansT:
    table = type(tables[0]).concatenate(tables)
    return table.take(np.argsort(table.item, kind="stable"))


def unended(opens: RawOpens, spans: RawSpans) -> RawOpens:
    spans = spans.take(np.isin(spans.start, opens.start))
    ends: dict[tuple[int, ...], list[int]] = defaultdict(list)
    for identity, item in zip(_identities(spans), spans.item.tolist(), strict=True):
        ends[identity].append(item)
    is_unended = np.zeros(len(opens), np.bool_)
    seen = set()  # a frame that is sent again reports its spans again
    reports = zip(_identities(opens), opens.token.tolist(), opens.item.tolist(), strict=True)
    for row, (identity, token, item) in reversed(list(enumerate(reports))):
        if (identity, token) not in seen:
            seen.add((identity, token))
            if ends[identity] and ends[identity][-1] > item:
                ends[identity].pop()
            else:
                is_unended[row] = True
    return opens.take(is_unended)


def _identities(spans: RawSpans) -> list[tuple[int, ...]]:
    columns = (track_of(spans.thread), spans.name, spans.start)
    return list(zip(*(each.tolist() for each in columns), strict=True))
