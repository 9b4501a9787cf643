"""The data of the small charts. Each chart is a row of columns, with heights from 0 to 1."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ...analysis.statistics import rows_by_name
from ...core.text import counted, duration, printable
from ...model.columns import Column
from ..model import Figures

MAX_HISTOGRAMS = 12
_BINS = 36
Chart = dict[str, Any]


def chart_views(report: Figures) -> Iterator[dict[str, Any]]:
    names = [row.name for row in report.spans if row.count > 1]
    if names:
        graph, shown = report.graph, names[:MAX_HISTOGRAMS]
        charts = {
            name: _histogram(name, graph.end[rows] - graph.start[rows])
            for name, rows in rows_by_name(graph)
            if name in shown
        }
        note = f"These are the {len(shown)} spans with the most self time, of {len(names):,}."
        notes = [note] if len(shown) < len(names) else []
        yield _view("latency", "Latency", [charts[name] for name in shown], notes)


def _view(key: str, title: str, charts: list[Chart], notes: list[str]) -> dict[str, Any]:
    return dict(view="charts", key=key, title=title, charts=charts, notes=notes)


def _histogram(name: str, lengths: Column) -> Chart:
    """On a logarithmic axis if the times are far apart."""
    low, high = float(lengths.min()), float(lengths.max())
    is_log = low > 0 and high > 10 * low
    edges = (np.geomspace if is_log else np.linspace)(low, high, _BINS + 1)
    counts = np.bincount(np.searchsorted(edges[1:-1], lengths), minlength=_BINS)
    p50, p99 = np.percentile(lengths, (50, 99)).tolist()
    name = printable(name)

    def column(count: int, first: float, last: float) -> dict[str, Any]:
        facts = [["lasting", f"{duration(first)} to {duration(last)}"], ["count", f"{count:,}"]]
        return dict(title=name, height=count / counts.max(), facts=facts, place={"name": name})

    return {
        "title": name,
        "caption": f"{counted(len(lengths), 'span')}, p50 {duration(p50)}, p99 {duration(p99)}",
        "axis": [duration(low), "log scale" if is_log else "", duration(high)],
        "columns": [
            column(count, first, last) if count else {}
            for count, first, last in zip(counts.tolist(), edges, edges[1:], strict=False)
        ],
    }
