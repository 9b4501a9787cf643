"""Gives the layers and modules of two traces names under which they can be compared."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

import numpy as np

from ..core.text import listing
from ..model.columns import Column
from ..model.layers import JUMP, enclosing_modules
from .call_graph import CallGraph
from .run_structure import TimedLayer, timed_methods


@dataclass
class LayerRows:
    """Rows of a call graph, by the name that they are compared under."""

    layers: dict[str, Column] = field(default_factory=dict)
    modules: dict[str, Column] = field(default_factory=dict)


def layers_to_compare(a: CallGraph, b: CallGraph) -> tuple[LayerRows, LayerRows]:
    """Layers pair by module if both sides know theirs, or else only if the programs match."""
    sides = [[t for method in timed_methods(g, 0) for t in method.layers] for g in (a, b)]
    knows_modules = [any(timed.layer.modules for timed in side) for side in sides]
    if all(knows_modules):
        return _by_module(sides[0]), _by_module(sides[1])
    if not _is_one_program(*sides):
        return LayerRows(), LayerRows()
    return _by_instruction(sides[0], a), _by_instruction(sides[1], b)


def _is_one_program(ours: list[TimedLayer], theirs: list[TimedLayer]) -> bool:
    """If a layer was added or removed, the numbers of the rest shift and cannot be paired."""
    a, b = (
        {(t.layer.method, t.layer.instruction): t.layer.operator for t in side}
        for side in (ours, theirs)
    )
    has_branches = JUMP in a.values() and JUMP in b.values()
    return a == b or (has_branches and all(b.get(key, name) == name for key, name in a.items()))


def _by_instruction(layers: list[TimedLayer], graph: CallGraph) -> LayerRows:
    """Leaves out a layer that is the only one of its name, as that name is already compared."""
    labels = [graph.label[timed.rows[0]] for timed in layers]
    counts = Counter(labels)
    shared = (timed for timed, label in zip(layers, labels, strict=True) if counts[label] > 1)
    return LayerRows({timed.name: timed.rows for timed in shared})


def _by_module(layers: list[TimedLayer]) -> LayerRows:
    found = LayerRows()
    seen: Counter[str] = Counter()
    members: dict[str, list[Column]] = defaultdict(list)
    hidden: set[str] = set()  # Part of these ran in a delegate, together with other modules.
    is_branched = any(timed.layer.operator == JUMP for timed in layers)
    for timed in layers:
        layer = timed.layer
        paths = listing([path for path in layer.modules if path]) or "(the model)"
        name = layer.in_method(f"{paths}: {layer.operator}")
        seen[name] += 1
        if is_branched:  # Counting would go wrong if the two traces took different branches.
            name += f"@{layer.instruction}"
        elif seen[name] > 1:
            name += f" ({seen[name]})"
        found.layers[name] = timed.rows
        around = enclosing_modules(layer.common_module or "")
        for path in around:
            members[layer.in_method(path)].append(timed.rows)
        inside = {path for module in layer.modules for path in enclosing_modules(module)}
        hidden.update(map(layer.in_method, inside.difference(around)))
    for path, rows in members.items():
        if path not in hidden:
            found.modules[path] = np.sort(np.concatenate(rows))
    return found
