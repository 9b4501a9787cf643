"""The data of the small charts. Each chart is a row of columns, with heights from 0 to 1."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...analysis.compare import Comparison
from ...analysis.growth import HeapMap
from ...analysis.statistics import rows_by_name
from ...core.text import byte_size, counted, duration, printable
from ...model.columns import Column
from ...model.layers import MemoryPlan
from ..model import Figures

MAX_CHARTS = 12  # of one kind
MAX_COLUMNS = 400
_BINS = 36
Chart = dict[str, Any]


def model_charts(report: Figures) -> dict[str, Any] | None:
    """Each layer's error against the reference, and the memory plan."""
    charts = [_memory_plan(plan) for plan in report.memory_plans if plan.peak_bytes]
    if report.accuracy and len(report.accuracy.layers) > 1:
        charts.insert(0, _errors(report.accuracy))
    return _view("model", "Along the model", charts[:MAX_CHARTS])


def heap_maps(report: Figures) -> dict[str, Any] | None:
    mapped = [(heap.boot, heap.map) for heap in report.heap if heap.map][-MAX_CHARTS:]
    when = "at the MemoryError" if report.memory_error else "at the end"
    titles = [f"boot {boot + 1}, {when}" if len(mapped) > 1 else when for boot, _ in mapped]
    charts = [_heap_map(title, found) for title, (_, found) in zip(titles, mapped, strict=True)]
    return _view("heap_map", "Map of the heap", charts)


def latencies(report: Figures) -> dict[str, Any] | None:
    names = [row.name for row in report.spans if row.count > 1]
    graph, shown = report.graph, names[:MAX_CHARTS]
    charts = {
        name: _histogram(name, graph.end[rows] - graph.start[rows])
        for name, rows in rows_by_name(graph)
        if name in shown
    }
    note = f"These are the {len(shown)} spans with the most self time, of {len(names):,}."
    notes = [note] if len(shown) < len(names) else []
    return _view("latency", "Latency", [charts[name] for name in shown], notes)


def _view(
    key: str, title: str, charts: list[Chart], notes: Sequence[str] = ()
) -> dict[str, Any] | None:
    return dict(view="charts", key=key, title=title, charts=charts, notes=notes) if charts else None


def _errors(result: Comparison) -> Chart:
    layers, worst = result.layers[:MAX_COLUMNS], result.adds_most_error
    best = max((each.snr_db for each in layers if math.isfinite(each.snr_db)), default=0)
    columns = [
        {
            "title": printable(layer.name),
            "height": float(np.clip(np.nan_to_num(layer.snr_db / max(best, 1), posinf=1), 0, 1)),
            "facts": [
                ["SNR", f"{layer.snr_db:.1f} dB"],
                ["takes off", f"{layer.added_error_db:.1f} dB"],
            ],
            "place": {"name": printable(layer.layer or layer.name)},
            "is_marked": layer is worst,
        }
        for layer in layers
    ]
    caption = f"Taller is closer to the reference, up to {best:.0f} dB."
    if worst:
        caption += f" Red: {printable(worst.name)}, which adds the most error."
    axis = [columns[0]["title"], columns[-1]["title"]]
    return dict(title="signal-to-noise ratio", caption=caption, axis=axis, columns=columns)


def _memory_plan(plan: MemoryPlan) -> Chart:
    group = -(-len(plan.live_bytes) // MAX_COLUMNS)
    columns = []
    for first in range(0, len(plan.live_bytes), group):
        size, place = max((n, first + i) for i, n in enumerate(plan.live_bytes[first:][:group]))
        facts = [["tensors alive", byte_size(size)]]
        column = dict(title=f"instruction {place}", height=size / plan.peak_bytes, facts=facts)
        columns.append(column | {"is_marked": size == plan.peak_bytes})
    return {
        "title": f"memory in use during {printable(plan.method)}",
        "caption": f"Red: the peak of {byte_size(plan.peak_bytes)}.",
        "axis": ["instruction 0", f"instruction {len(plan.live_bytes) - 1}"],
        "columns": columns,
    }


def _heap_map(title: str, found: HeapMap) -> Chart:
    size = found.cell_bytes
    return {
        "title": title,
        "caption": f"Each column is {byte_size(size)} of the heap, filled as far as it is in use.",
        "axis": ["0", byte_size(size * len(found.cells))],
        "columns": [
            dict(title=f"from {byte_size(n * size)}", height=used, facts=[["used", f"{used:.0%}"]])
            if used
            else {}
            for n, used in enumerate(found.cells)
        ],
    }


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
