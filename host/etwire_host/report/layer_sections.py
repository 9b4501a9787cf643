"""The report on a model: its slowest layer, then its layers, modules, delegates and memory plan."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import PureWindowsPath
from weakref import WeakKeyDictionary

from ..analysis.call_graph import CallGraph
from ..analysis.layers import LayerFigures, LayerTime, MethodTime, ModuleTime
from ..core.text import byte_size, counted, duration, listing
from ..model.layers import MemoryPlan, Shape
from .layout import Heading, Place, Row, Section, Sentence, cut, number, percent
from .model import Figures, Topic, of_rank

_figures: WeakKeyDictionary[CallGraph, LayerFigures] = WeakKeyDictionary()


def _of(report: Figures) -> LayerFigures:
    if report.graph not in _figures:
        _figures[report.graph] = LayerFigures(report.graph)
    return _figures[report.graph]


def _by_method(figures: LayerFigures) -> Iterator[tuple[MethodTime, list[LayerTime]]]:
    for method in figures.methods:
        key = method.rank, method.method
        yield method, [layer for layer in figures.layers if (layer.rank, layer.method) == key]


def _headlines(report: Figures) -> Iterator[str]:
    for method, layers in _by_method(_of(report)):
        slowest = max(layers, key=lambda layer: layer.share)
        if not slowest.share:
            continue
        where = f" of {method.method}" if method.method else ""
        text = (
            f"The slowest layer{where} is {_described(slowest)}: {duration(slowest.per_run_ns)}, "
            f"or {_share(slowest.share)} of a run of {duration(method.per_run_ns)}."
        )
        yield Sentence(of_rank(report, method.rank, text), _place(slowest))
        if slowest.events:
            event = max(slowest.events, key=lambda each: each.per_run_ns)
            yield f"The slowest event inside it is {event.name}, with {duration(event.per_run_ns)}."
        usual = max(layers, key=lambda layer: layer.median_ns * layer.runs)
        if usual.median_ns * usual.runs > slowest.median_ns * slowest.runs:
            text = (
                f"A few slow runs cause that. In a typical run it is {_described(usual)}, "
                f"with {duration(usual.median_ns)} against {duration(slowest.median_ns)}."
            )
            yield Sentence(text, _place(usual))
        if method.delegated_share:
            backends = listing(sorted({layer.backend for layer in layers if layer.backend}))
            which = f" ({backends})" if backends else ""
            yield f"Delegates{which} take {_share(method.delegated_share)} of a run{where}."


def _described(layer: LayerTime) -> str:
    module = listing([path for path in layer.modules if path])
    module = f"module {module}" if module.isdecimal() else module  # as in an nn.Sequential
    details = [layer.name if module else "", _source(layer.file, layer.line)]
    rest = ", ".join(filter(None, details))
    if len(layer.modules) > 1:
        return f"{layer.name}, which runs {module}"
    return (module or layer.name) + (f" ({rest})" if rest else "")


def _sections(report: Figures, top: int | None) -> Iterator[Section]:
    for method, layers in _by_method(_of(report)):
        key = method.rank, method.method
        modules = [each for each in report.modules if (each.rank, each.method) == key]
        for section in (
            layer_section(method, layers, top),
            _modules(modules, top),
            _delegates(layers, top),
            _work(layers, top),
        ):
            title = f"{method.method}: {section.title}" if method.method else section.title
            yield replace(section, title=of_rank(report, method.rank, title))
    for plan in report.memory_plans:
        yield _memory_plan(plan, top)


def layer_sections(graph: CallGraph, top: int | None) -> list[Section]:
    """The tables of layers alone."""
    return [layer_section(*each, top) for each in _by_method(LayerFigures(graph))]


def layer_section(method: MethodTime, layers: list[LayerTime], top: int | None) -> Section:
    headings = [
        Heading("layer"),
        Heading("module", is_text=True),
        *map(Heading, ("in a run", "share")),
        Heading("median", spare=2),
        Heading("runs"),
        Heading("output", is_text=True),
        Heading("source"),
    ]
    shown = _largest(layers, top, lambda layer: layer.share)
    rows = [
        Row(
            _name(layer),
            [
                layer.module or (counted(len(layer.modules), "module") * (len(layer.modules) > 1)),
                duration(layer.per_run_ns),
                _share(layer.share),
                duration(layer.median_ns) if method.runs > 2 else "",
                f"{layer.runs:,}" if layer.runs < method.runs else "",
                _shape(layer.shape),
                _source(layer.file, layer.line),
            ],
            place=_place(layer),
        )
        for layer in shown
    ]
    notes = []
    if len(shown) < len(layers):
        rest = method.layers_share - sum(layer.share for layer in shown)
        notes.append(f"... and {len(layers) - len(shown):,} quicker, with {_share(rest)} of a run")
    notes.append(f"{_share(max(1 - method.layers_share, 0))} of a run is outside these layers.")
    if method.load_ns is not None:
        loading = "Loading all methods" if method.method else "Loading"
        notes[-1] += f" {loading} took {duration(method.load_ns)}, and is in no run."
    title = f"Layers, in order ({counted(method.runs, 'run')} of {duration(method.per_run_ns)})"
    return Section("layers", title, headings, rows, notes)


def _largest(
    layers: list[LayerTime], top: int | None, size: Callable[[LayerTime], float]
) -> list[LayerTime]:
    """The `top` largest, still in their order."""
    chosen = sorted(range(len(layers)), key=lambda row: -size(layers[row]))[:top]
    return [layers[row] for row in sorted(chosen)]


def _modules(modules: list[ModuleTime], top: int | None) -> Section:
    rows = [
        Row(
            (module.path or "(the model)") + "*" * module.is_partial,
            [
                duration(module.per_run_ns),
                _share(module.share),
                duration(module.self_ns),
                f"{module.layers:,}",
            ],
        )
        for module in modules
        if len(modules) > 1
    ]
    headings = list(map(Heading, ("module", "in a run", "share", "self", "layers")))
    section = cut(Section("modules", "Modules, each with those inside it", headings, rows), top)
    if any(module.is_partial for module in modules[:top]):
        section.notes.append("* More of it ran in a delegate, which counts towards a wider module.")
    return section


def _delegates(layers: list[LayerTime], top: int | None) -> Section:
    rows = []
    delegates = [layer for layer in layers if layer.operators or layer.events or layer.backend]
    for layer in sorted(delegates, key=lambda layer: -layer.share):
        cells = duration(layer.per_run_ns), layer.backend or ""
        rows.append(Row(_name(layer), cells, place=_place(layer)))
        computing = [each for each in layer.operators if "quantize" not in each.operator]
        by_module: dict[str, list[str]] = {}
        for each in computing or layer.operators:
            by_module.setdefault(each.module, []).append(each.operator)
        for module, operators in by_module.items():
            names = (f"{n} x{count}" if count > 1 else n for n, count in Counter(operators).items())
            rows.append(Row(module or "(the model)", ("", ", ".join(names)), 1))
        for event in layer.events:
            cells = duration(event.per_run_ns), listing(list(event.modules))
            rows.append(Row(event.name, cells, 1, Place(event.name, event.file, event.line)))
    headings = [Heading("delegate and its parts"), Heading("in a run"), Heading("what", 0, True)]
    title = "Inside delegates: the operators of each module, then the backend's own events"
    return cut(Section("delegated", title, headings, rows), top)


def _work(layers: list[LayerTime], top: int | None) -> Section:
    working = [layer for layer in layers if layer.macs or layer.weight_bytes]
    shown = _largest(working, top, lambda layer: layer.macs or 0)
    rows = [
        Row(
            _name(layer),
            [
                layer.module or "",
                f"{'<=' * layer.is_upper_bound}{layer.macs:,}" if layer.macs else "",
                number(layer.macs_per_second / 1e6) if layer.macs_per_second else "",
                byte_size(layer.weight_bytes) if layer.weight_bytes else "",
            ],
            place=_place(layer),
        )
        for layer in shown
    ]
    headings = [
        Heading("layer"),
        Heading("module", is_text=True),
        *map(Heading, ("MACs", "million/s", "weights")),
    ]
    notes = [f"... and {len(working) - len(shown):,} with less"] if shown != working else []
    return Section("work", "Multiply-accumulates (MACs) and weights", headings, rows, notes)


def _memory_plan(plan: MemoryPlan, top: int | None) -> Section:
    rows = [
        Row(
            tensor.name,
            [
                tensor.modules[-1] if tensor.modules else "",
                byte_size(tensor.bytes),
                _shape(tensor.shape),
                f"{tensor.first}-{tensor.last}",
            ],
        )
        for tensor in plan.alive_at_peak
    ]
    headings = [
        Heading("tensor, by its writer"),
        Heading("module", is_text=True),
        Heading("bytes"),
        Heading("shape", is_text=True),
        Heading("alive"),
    ]
    title = (
        f"Memory plan of {plan.method}: {byte_size(plan.peak_bytes)} at its peak, "
        f"in {plan.peak_layer}"
    )
    section = cut(Section("memory_plan", title, headings, rows), top)
    section.notes.append(
        f"Its arenas take {byte_size(plan.arena_bytes)}. "
        f"The file has {byte_size(plan.file_data_bytes)} of weights and delegates' data."
    )
    return section


def _name(layer: LayerTime) -> str:
    return layer.name.removeprefix(f"{layer.method}:") if layer.method else layer.name


def _place(layer: LayerTime) -> Place:
    return Place(layer.name, layer.file, layer.line, rank=layer.rank)


def _source(file: str | None, line: int | None) -> str:
    return f"{PureWindowsPath(file).name}:{line}" if file else ""  # It knows both kinds of slash.


def _shape(shape: Shape | None) -> str:
    return "" if shape is None else "x".join(map(str, shape)) or "scalar"


def _share(fraction: float) -> str:
    return percent(fraction, 1)


def _is_model(report: Figures) -> bool:
    """For a model the slowest layer is the answer. In other programs it is one finding of many."""
    has_instructions = any(trace.layers for trace in report.graph.traces)
    return has_instructions or any(layer.shapes for layer in report.layers)


MODEL_ANSWER = Topic(headlines=lambda report: _headlines(report) if _is_model(report) else ())
TOPIC = Topic(
    figures={
        "layers": lambda report: _of(report).layers,
        "modules": lambda report: _of(report).modules,
        "methods": lambda report: _of(report).methods,
        "memory_plans": lambda r: [plan for trace in r.graph.traces for plan in trace.memory_plans],
    },
    headlines=lambda report: () if _is_model(report) else _headlines(report),
    sections=_sections,
)
