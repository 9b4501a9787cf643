"""Counts, times and percentiles for each name."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..model.columns import NONE, Column
from .arrays import groups
from .call_graph import CallGraph


@dataclass(frozen=True, slots=True)
class SpanStatistics:
    name: str
    count: int
    total_ns: int  # The time as recorded. A recursive call counts once.
    self_ns: int  # without children and sending
    send_ns: int  # the part of the total that the tracer spent sending
    min_ns: int
    p50_ns: float
    p90_ns: float
    p99_ns: float
    max_ns: int


def span_statistics(graph: CallGraph, rank: int | None = None) -> list[SpanStatistics]:
    """A row for each name, with the most self time first.

    All boots are added together, and so are all ranks unless `rank` is given.
    """
    alike: dict[int, dict[str, Column]] = {}
    for name, rows in rows_by_name(graph, rank):
        alike.setdefault(len(rows), {})[name] = rows
    table = []
    # There may be many names, so those with the same count of calls share one matrix.
    for count, rows_of in alike.items():
        rows = np.stack(list(rows_of.values()))
        lengths, outermost = graph.end[rows] - graph.start[rows], ~graph.is_recursive[rows]
        summed = lengths * outermost, graph.self_ns[rows], graph.send_ns[rows] * outermost
        columns = [
            *map(exact_sums, summed),
            lengths.min(axis=1).tolist(),
            *np.percentile(lengths, (50, 90, 99), axis=1).tolist(),
            lengths.max(axis=1).tolist(),
        ]
        table += [SpanStatistics(n, count, *row) for n, *row in zip(rows_of, *columns, strict=True)]
    return sorted(table, key=lambda row: (-row.self_ns, -row.total_ns, row.name))


def rows_by_name(graph: CallGraph, rank: int | None = None) -> Iterator[tuple[str, Column]]:
    """The rows that count towards each name's statistics."""
    part = slice(0, None) if rank is None else graph.rows(rank)
    for label, rows in groups(np.where(graph.depth[part] == NONE, NONE, graph.label[part])):
        if label != NONE:
            yield graph.labels[label], rows + part.start


def exact_sums(matrix: Column) -> list[int]:
    """The sum of each row, which may pass 64 bits."""
    highs, lows = (half.sum(axis=1).tolist() for half in (matrix >> 32, matrix & 0xFFFFFFFF))
    return [(high << 32) + low for high, low in zip(highs, lows, strict=True)]


def exact_sum(values: Column) -> int:
    return exact_sums(values[np.newaxis])[0]
