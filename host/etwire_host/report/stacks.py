"""Charts of stacked bars: the flame graph, and the timeline of one run."""

from collections.abc import Iterator, Mapping
from itertools import islice

import numpy as np

from ..analysis.arrays import groups
from ..analysis.call_graph import CallGraph
from ..analysis.call_tree import CallNode, CallTree
from ..analysis.runs import RunIndex
from ..core.text import counted, duration
from ..model.columns import Column
from .markup import Markup, tag
from .sections import percent

MAX_BARS = 300  # in a timeline; shorter spans blur into a band
MAX_LEVELS = 24
_BAND_STEPS = 200
_TICKS = 5
Colours = Mapping[str, str]  # the class of each name


def flame_graph(tree: CallTree, colours: Colours) -> Markup:
    """Callers above their callees. Nested boxes let the style sheet do the zooming."""
    whole = sum(call.total_ns for call in tree.calls)

    def frames(calls: list[CallNode], room: int) -> Iterator[Markup]:
        room = max(room, sum(call.total_ns for call in calls))  # crossing spans add up to more
        for call in calls:
            if call.total_ns:
                hint = (
                    f"{call.name}: {duration(call.total_ns)} ({percent(call.total_ns, whole)}), "
                    f"self {duration(call.self_ns)}, {counted(call.count, 'call')}"
                )
                yield tag(
                    "div",
                    tag("button", call.name, class_=colours[call.name], title=hint),
                    frames(call.children, call.total_ns),
                    style=f"width:{_share(call.total_ns, room)}",
                )

    top = tag("button", f"all: {duration(whole)}", class_="all")
    return tag("div", tag("div", top, frames(tree.calls, whole)), class_="flame")


def timeline(index: RunIndex, block: int, scale_ns: int, colours: Colours) -> Markup:
    """One run, on an axis `scale_ns` long."""
    graph, rows = index.graph, index.rows(block)
    origin, scale = int(graph.start[rows].min()), max(scale_ns, 1)
    lengths = graph.end[rows] - graph.start[rows]
    longest = np.argsort(-lengths, kind="stable")[:MAX_BARS]
    is_drawn = np.zeros(len(rows), np.bool_)
    is_drawn[longest[lengths[longest] * 1000.0 >= scale]] = True

    def bar(row: int) -> Markup:
        name, start = graph.labels[graph.label[row]], int(graph.start[row]) - origin
        length = int(graph.end[row] - graph.start[row])
        return tag(
            "div",
            name if length * 50 > scale else "",
            class_=colours[name],
            title=f"{name}: {duration(length)} at {duration(start)}",
            style=f"left:{_share(start, scale)};width:{_share(length, scale)}",
        )

    lines: list[Markup] = []
    threads = list(groups(graph.thread[rows]))
    room, left_out = max(MAX_LEVELS // len(threads), 1), len(rows)
    for thread, own in threads[:MAX_LEVELS]:
        if len(threads) > 1:
            lines.append(tag("div", graph.threads[thread].name, class_="thread"))
        for _, places in islice(groups(graph.depth[rows[own]]), room):
            left_out -= len(places)
            level, drawn = rows[own[places]], is_drawn[own[places]]
            times = graph.start[level[~drawn]] - origin, graph.end[level[~drawn]] - origin
            band = _band(*times, scale, "too short to draw")
            lines.append(tag("div", band, map(bar, level[drawn].tolist()), class_="level"))
    lines += _sending(graph, index.rank, rows, scale)
    ticks = [tag("span", duration(scale * step / (_TICKS - 1))) for step in range(_TICKS)]
    lines.append(tag("div", ticks, class_="axis"))
    if left_out:
        lines.append(tag("p", f"... and {counted(left_out, 'span')} on further levels"))
    return tag("div", lines, class_="timeline")


def _sending(graph: CallGraph, rank: int, rows: Column, scale: int) -> Iterator[Markup]:
    trace, boot = graph.traces[rank], graph.threads[graph.thread[rows[0]]].boot
    sends, first, last = trace.sends, graph.start[rows].min(), graph.end[rows].max()
    in_boot = np.array([track.boot == boot for track in trace.tracks])[sends.track]
    sends = sends.take(in_boot & (sends.end > first) & (sends.start < last))
    if len(sends):
        start, end = (np.clip(times, first, last) - first for times in (sends.start, sends.end))
        band = _band(start, end, scale, f"tracer sending: {duration((end - start).sum())}")
        yield tag("div", band, class_="level sending")


def _band(start: Column, end: Column, scale: int, hint: str) -> Iterator[Markup]:
    """The stretches in which any of the intervals lie, in a fixed number of steps."""
    if not len(start):
        return
    first = np.clip(np.floor(start / scale * _BAND_STEPS), 0, _BAND_STEPS - 1).astype(np.int64)
    past = np.clip(np.ceil(end / scale * _BAND_STEPS), first + 1, _BAND_STEPS).astype(np.int64)
    begun, ended = (np.bincount(steps, minlength=_BAND_STEPS + 1) for steps in (first, past))
    edges = np.flatnonzero(np.diff(np.cumsum(begun - ended) > 0, prepend=False)).reshape(-1, 2)
    outline = "".join(f"M{left} 0H{right}V1H{left}z" for left, right in edges.tolist())
    shape = tag("path", tag("title", hint), d=outline)
    yield tag("svg", shape, viewBox=f"0 0 {_BAND_STEPS} 1", preserveAspectRatio="none")


def _share(part: int, whole: int) -> str:
    return f"{int(part / whole * 100_000) / 1000:g}%"  # rounded down, so that a row never wraps
