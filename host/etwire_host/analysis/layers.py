"""The time of each layer and module, and its share of a run."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..model.layers import Operator, Shape, enclosing_modules
from .arrays import sum_by
from .call_graph import CallGraph
from .run_structure import TimedLayer, TimedMethod, lengths, timed_methods


@dataclass(frozen=True, slots=True)
class DelegateEvent:
    """What a backend reported from inside a delegate call, in the backend's own unit of time."""

    name: str
    modules: tuple[str, ...]  # empty unless the ETRecord maps the event's id
    file: str | None
    line: int | None
    per_run_ns: float


@dataclass(frozen=True, slots=True)
class LayerTime:
    instruction: int
    operator: str
    modules: tuple[str, ...]
    file: str | None
    line: int | None
    backend: str | None
    shape: Shape | None  # of its first output
    per_run_ns: float  # the mean over the runs that it took part in
    # Its part of the time of all runs, so that a branch counts as often as it was taken.
    share: float
    name: str  # what filters and diff call it
    module: str | None  # the innermost one that holds all of it
    method: str | None
    rank: int
    runs: int
    calls: int
    median_ns: float
    shapes: tuple[Shape | None, ...]
    macs: int | None
    macs_per_second: float | None
    is_upper_bound: bool  # The model's shapes are dynamic, and `macs` is for the largest.
    weight_bytes: int | None
    operators: tuple[Operator, ...]  # inside a delegate
    events: list[DelegateEvent]


@dataclass(frozen=True, slots=True)
class ModuleTime:
    """A module with all that is inside it. The path "" is the model itself."""

    path: str
    method: str | None
    rank: int
    per_run_ns: float
    self_ns: float  # without the modules inside it
    share: float
    layers: int
    macs: int
    weight_bytes: int
    is_partial: bool  # More of it ran in a delegate, whose time cannot be divided among modules.


@dataclass(frozen=True, slots=True)
class MethodTime:
    method: str | None
    rank: int
    runs: int
    per_run_ns: float
    layers_share: float  # The rest of a run is the runtime's own time, or was filtered out.
    delegated_share: float
    load_ns: int | None


class LayerFigures:
    """`layers` are in the order in which they ran, and `modules` have the slowest first."""

    def __init__(self, graph: CallGraph) -> None:
        self.layers: list[LayerTime] = []
        self.modules: list[ModuleTime] = []
        self.methods: list[MethodTime] = []
        for rank in range(len(graph.traces)):
            for method in timed_methods(graph, rank):
                self._add(graph, method)
        self.modules.sort(key=lambda module: (module.rank, -module.per_run_ns, module.path))

    def _add(self, graph: CallGraph, method: TimedMethod) -> None:
        layers = [_layer_time(graph, method, timed) for timed in method.layers]
        runs, per_run_ns = len(method.run_ns), float(method.run_ns.mean())
        shares = [layer.share for layer in layers]
        pairs = zip(shares, method.layers, strict=True)
        delegated = sum(share for share, timed in pairs if timed.layer.is_delegate)
        self.layers += layers
        self.modules += _module_times(graph, method, per_run_ns)
        self.methods.append(
            MethodTime(
                method.name, method.rank, runs, per_run_ns, sum(shares), delegated, method.load_ns
            )
        )


def _layer_time(graph: CallGraph, method: TimedMethod, timed: TimedLayer) -> LayerTime:
    layer = timed.layer
    runs, run = np.unique(timed.run, return_inverse=True)
    times = sum_by(run, lengths(graph, timed.rows), len(runs))
    total, whole = float(times.sum(dtype=float)), float(method.run_ns.sum(dtype=float))
    has_rate = layer.macs and total > 0 and not layer.is_upper_bound
    return LayerTime(
        instruction=layer.instruction,
        operator=layer.operator,
        modules=layer.modules,
        file=layer.file,
        line=layer.line,
        backend=layer.backend,
        shape=layer.outputs[0].shape if layer.outputs else None,
        per_run_ns=total / len(runs),
        share=total / whole if whole > 0 else 0.0,
        name=timed.name,
        module=layer.common_module,
        method=layer.method,
        rank=method.rank,
        runs=len(runs),
        calls=len(timed.rows),
        median_ns=float(np.median(times)),
        shapes=tuple(output.shape for output in layer.outputs),
        macs=layer.macs,
        macs_per_second=(layer.macs or 0) * len(timed.rows) / total * 1e9 if has_rate else None,
        is_upper_bound=layer.is_upper_bound,
        weight_bytes=layer.weight_bytes,
        operators=layer.operators,
        events=[_event(graph, event, timed, len(runs)) for event in timed.events],
    )


def _event(graph: CallGraph, event: TimedLayer, delegate: TimedLayer, runs: int) -> DelegateEvent:
    per_run_ns = float(lengths(graph, event.rows).sum(dtype=float)) / runs
    if event.layer is delegate.layer:
        return DelegateEvent(event.name, (), None, None, per_run_ns)
    layer = event.layer
    return DelegateEvent(event.name, layer.modules, layer.file, layer.line, per_run_ns)


@dataclass
class _Sum:
    total: float = 0
    own: float = 0
    layers: int = 0
    macs: int = 0
    weight_bytes: int = 0


def _module_times(graph: CallGraph, method: TimedMethod, per_run_ns: float) -> Iterator[ModuleTime]:
    sums: dict[str, _Sum] = defaultdict(_Sum)
    partial: set[str] = set()

    def add(timed: TimedLayer, ns: float, counted: set[str]) -> set[str]:
        """Adds a layer's time to the modules around it, except those that are already counted."""
        module = timed.layer.common_module or ""
        paths = {"", *enclosing_modules(module)} - counted
        sums[module].own += ns
        for path in paths:
            sums[path].total += ns
            sums[path].layers += 1
            sums[path].macs += timed.layer.macs or 0
            sums[path].weight_bytes += timed.layer.weight_bytes or 0
        return paths

    for timed in (timed for timed in method.layers if timed.layer.modules):
        ns = float(lengths(graph, timed.rows).sum(dtype=float)) / len(method.run_ns)
        around = add(timed, ns, set())
        mapped = [event for event in timed.events if event.layer is not timed.layer]
        times = [float(graph.self_ns[e.rows].sum(dtype=float)) / len(method.run_ns) for e in mapped]
        # If the events last longer than their call, they are in another unit, such as cycles. Then
        # only their proportions are used.
        scale = min(1.0, ns / sum(times)) if sum(times) > 0 else 0.0
        told = set(around)
        for event, time in zip(mapped, times, strict=True):
            told |= add(event, time * scale, around)
            sums[timed.layer.common_module or ""].own -= time * scale
        partial |= {path for each in timed.layer.modules for path in enclosing_modules(each)} - told
    for path, each in sums.items():
        share = each.total / per_run_ns if per_run_ns > 0 else 0.0
        times_of = each.total, max(each.own, 0.0), share
        counts = each.layers, each.macs, each.weight_bytes
        yield ModuleTime(path, method.name, method.rank, *times_of, *counts, path in partial)
