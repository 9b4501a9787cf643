"""Which spans are a model's layers, and which run each belongs to.

An ExecuTorch dump says so through its instructions. In a board's own trace, the layers are the
spans that follow each other in every run, below any span that merely wraps the run.
"""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from ..model.columns import NONE, Column
from ..model.layers import LOADING, OPERATOR_PREFIX, WRAPPERS, Layer, Output
from ..model.trace import Trace
from .arrays import covered_within, groups, sum_by
from .call_graph import CallGraph
from .runs import RunIndex

MAX_REPEATS = 64  # A name that recurs more often than this in a run is a loop, and gets one row.
MAX_OWN_LAYERS = 1000


@dataclass(frozen=True, eq=False)
class TimedLayer:
    layer: Layer
    name: str
    rows: Column  # its own spans, in the call graph
    run: Column  # for each of them, its place in the `run_ns` of the method
    events: list["TimedLayer"] = field(default_factory=list)  # those that a delegate logged


@dataclass(frozen=True, eq=False)
class TimedMethod:
    """The whole runs of one of a model's methods, or of a board's own program."""

    rank: int
    name: str | None
    run_ns: Column
    layers: list[TimedLayer]
    load_ns: int | None  # the time that loading took, over all methods
    has_instructions: bool


def timed_methods(graph: CallGraph, rank: int) -> list[TimedMethod]:
    trace = graph.traces[rank]
    if trace.layers:
        return _from_instructions(graph, rank)
    is_profile = any(boot.probe_numbers or boot.profile for boot in trace.boots)
    return [] if is_profile or not len(trace.spans) else _OwnSpans(graph, rank).methods()


def lengths(graph: CallGraph, rows: Column) -> Column:
    """How long the spans took, without the tracer's sending."""
    return graph.end[rows] - graph.start[rows] - graph.send_ns[rows]


def _from_instructions(graph: CallGraph, rank: int) -> list[TimedMethod]:
    trace, part = graph.traces[rank], graph.rows(rank)
    spans, names = trace.spans, [*trace.names, ""]
    usable = (spans.layer != NONE) & (graph.depth[part] != NONE)
    if (intact := usable & np.append(trace.blocks.is_whole, False)[spans.block]).any():
        usable = intact
    is_kernel = np.array([name.startswith(OPERATOR_PREFIX) for name in names])[spans.name]
    is_wrapper = np.array([name in WRAPPERS for name in names])[spans.name]
    is_event = (spans.delegate_id != NONE) | (spans.delegate_name != NONE)
    own: dict[str | None, dict[int, Column]] = defaultdict(dict)
    events: dict[int, list[tuple[int, Column]]] = defaultdict(list)
    for row, rows in groups(np.where(usable, spans.layer, NONE)):
        if row != NONE:
            layer = trace.layers[row]
            main = rows[is_kernel[rows]] if is_kernel[rows].any() else rows[is_wrapper[rows]]
            if len(main):
                own[layer.method][row] = main
            rows = rows[is_event[rows]]
            whole = row if layer.inside == NONE else layer.inside
            events[whole] += [(row, rows[at]) for _, at in groups(graph.label[part][rows])]
    loading = np.flatnonzero(np.array([name == LOADING for name in names])[spans.name])
    load_ns = int(lengths(graph, loading + part.start).sum()) if len(loading) else None

    def timed(row: int, rows: Column, name: str, blocks: Column) -> TimedLayer:
        rows = rows[np.isin(spans.block[rows], blocks)]
        run = np.searchsorted(blocks, spans.block[rows])
        return TimedLayer(trace.layers[row], name, rows + part.start, run)

    methods = []
    for method, mains in own.items():
        blocks = np.unique(spans.block[np.concatenate(list(mains.values()))])
        layers = []
        for row, rows in mains.items():
            layers.append(timed(row, rows, trace.layers[row].name, blocks))
            for inner, at in sorted(events[row], key=lambda event: event[1][0]):
                label = graph.labels[graph.label[part][at[0]]]
                layers[-1].events.append(timed(inner, at, label, blocks))
        run_ns = trace.blocks.run_ns[blocks]
        if (run_ns == NONE).any():
            run_ns = np.where(run_ns == NONE, RunIndex(graph, rank).duration[blocks], run_ns)
        methods.append(TimedMethod(rank, method, run_ns, layers, load_ns, has_instructions=True))
    return methods


class _OwnSpans:
    def __init__(self, graph: CallGraph, rank: int) -> None:
        self.graph, self.rank, self.trace = graph, rank, graph.traces[rank]
        self.first = graph.rows(rank).start
        self.index = RunIndex(graph, rank)
        self.run_of = np.full(len(graph), NONE)

    def methods(self) -> list[TimedMethod]:
        top, run_ns, load_ns = self._runs()
        level = self._layer_level(top, len(run_ns))
        layers = self._layers(level, len(run_ns)) if len(level) else []
        if not 2 <= len(layers) <= MAX_OWN_LAYERS:
            return []
        return [TimedMethod(self.rank, None, run_ns, layers, load_ns, has_instructions=False)]

    def _runs(self) -> tuple[Column, Column, int | None]:
        """The outermost spans of the commonest kind of run, each run's length, and the loading."""
        graph, blocks, index = self.graph, self.trace.blocks, self.index
        intact = np.flatnonzero(index.filled & blocks.is_whole)
        kinds = {name: intact[at] for name, at in groups(blocks.name[intact])}
        if not kinds:
            return intact, intact, None
        name = max(kinds, key=lambda n: (len(kinds[n]), self.trace.name_at(n) == "Execute"))
        chosen = kinds.pop(name)
        loading = [own for other, own in kinds.items() if self.trace.name_at(other) == "Default"]
        load_ns = int(index.duration[loading[0]].sum()) if loading else None
        rows = np.concatenate(list(map(index.rows, chosen.tolist())))
        top = rows[~np.isin(graph.parent[rows], rows)]
        thread = np.argmax(sum_by(graph.thread[top], lengths(graph, top), len(graph.threads)))
        top = top[graph.thread[top] == thread]
        block = self.trace.spans.block[top - self.first]
        if len(chosen) == 1 and len(top) > 1 and len(np.unique(graph.label[top])) == 1:
            self.run_of[top] = np.arange(len(top))  # With no blocks, a repeated span is the run.
            return top, lengths(graph, top), load_ns
        if len(chosen) == 1 and self.trace.name_at(name) != "Execute":
            return top[:0], top[:0], None
        _, firsts, self.run_of[top] = np.unique(block, return_index=True, return_inverse=True)
        start = np.minimum.reduceat(graph.start[top], firsts)
        end = np.maximum.reduceat(graph.end[top], firsts)
        boot = blocks.boot[block[firsts]]
        sends = self.trace.sends
        send_boot = np.array([track.boot for track in self.trace.tracks])[sends.track]
        sending = covered_within((start, end, boot), (sends.start, sends.end, send_boot))
        return top, end - start - sending, load_ns

    def _children(self, rows: Column) -> Column:
        children = np.flatnonzero(np.isin(self.graph.parent, rows))
        self.run_of[children] = self.run_of[self.graph.parent[children]]
        return children

    def _layer_level(self, level: Column, runs: int) -> Column:
        graph = self.graph
        for _ in range(16):
            if not len(level) or len(level) > runs:
                break
            level = self._children(level)  # Each run has a single span here, which only wraps it.
        if not len(level):
            return level
        # One of several spans may hold the whole model, as between reading a sensor and sending the
        # result.
        inner = self._children(level)
        spans = self.trace.spans.take(inner - self.first)
        plain = inner[(spans.delegate_id == NONE) & (spans.delegate_name == NONE)]
        holders = np.unique(graph.label[graph.parent[plain]])
        if len(holders) == 1 and len(np.unique(graph.label[plain])) > 1:
            holds = graph.label[level] == holders[0]
            if 2 * lengths(graph, level[holds]).sum() > lengths(graph, level).sum():
                return np.concatenate([level[~holds], inner])
        return level

    def _layers(self, level: Column, runs: int) -> list[TimedLayer]:
        graph = self.graph
        level = level[np.lexsort((level, graph.start[level], self.run_of[level]))]
        spans = self.trace.spans.take(level - self.first)
        run, handle = self.run_of[level], np.where(spans.chain == NONE, NONE, spans.handle)
        keys = graph.label[level].astype(np.int64) << 32 | handle.astype(np.uint32)
        kinds = list(groups(keys))
        if len(kinds) > MAX_OWN_LAYERS:
            return []
        found = []
        for _, at in kinds:
            counts = np.bincount(run[at], minlength=runs)
            is_fixed = counts.min() == counts.max() <= MAX_REPEATS
            repeats = int(counts[0]) if is_fixed else 1
            found += [at[nth::repeats] for nth in range(repeats)]
        place = np.arange(len(level)) - np.searchsorted(run, run)
        found.sort(key=lambda at: (place[at].mean(), at[0]))
        numbers = [int(handle[at[0]]) for at in found]
        if NONE in numbers or len(set(numbers)) < len(numbers):
            numbers = list(range(len(found)))
        labels = [graph.labels[graph.label[level[at[0]]]] for at in found]
        shapes = _LoggedShapes(self.trace, int(spans.block[0]))
        layers = []
        for at, number, label in zip(found, numbers, labels, strict=True):
            layer = Layer(number, label, outputs=shapes.next_of(label, int(handle[at[0]])))
            name = label if labels.count(label) == 1 else layer.name
            layers.append(TimedLayer(layer, name, level[at], run[at]))
        return layers


class _LoggedShapes:
    """The shapes that one block logged under a span's name or handle."""

    def __init__(self, trace: Trace, block: int) -> None:
        self._found: dict[str | int, list[Output]] = defaultdict(list)
        for value in trace.values:
            if value.block == block and value.tensors and not value.is_output:
                output = Output(value.tensors[0].sizes)
                if value.is_named:
                    name = value.delegate_name or value.name or trace.id_label(value.delegate_id)
                    self._found[name].append(output)
                if value.chain != NONE:
                    self._found[value.handle].append(output)

    def next_of(self, label: str, handle: int) -> tuple[Output, ...]:
        waiting = self._found.get(label) or self._found.get(handle)
        return (waiting.pop(0),) if waiting else ()
