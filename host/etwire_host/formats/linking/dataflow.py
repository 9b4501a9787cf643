"""Follows tensors through an ETRecord's graph: who reads them, and whose output they are."""

import math
from collections import defaultdict

from ...model.layers import ModuleOutput, Output
from ..etrecord import Call, Graph, Node
from .operators import is_quantization, node_name

# These operators give the same numbers in the same order, apart from rounding.
_RESHAPES = {"view_copy", "alias_copy", "clone", "_clone_dim_order", "detach_copy"}
_RESHAPES |= {"squeeze_copy", "unsqueeze_copy"}


class Dataflow:
    """The flow of tensors through one graph.

    A tensor's *origin* is where its numbers were computed, before any view or quantization.
    """

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.writer = {name: node for node in graph.nodes for name in node.outputs}
        self.readers: dict[str, list[Node]] = defaultdict(list)
        self.rounded_bytes: dict[Node, int] = {}  # the narrowest quantized type up to each node
        self._origin: dict[str, str] = {}
        self._quantizer: dict[str, Node] = {}  # by origin
        self._rounded: set[str] = set()
        for node in graph.nodes:
            self._follow(node)
        self._modules = self._module_outputs()

    def origin(self, name: str) -> str:
        return self._origin.get(name, name)

    def _follow(self, node: Node) -> None:
        name = node_name(node.operator)
        for each in node.inputs:
            self.readers[each].append(node)
        before = (self.writer[each] for each in node.inputs if each in self.writer)
        widths = [self.rounded_bytes[each] for each in before if each in self.rounded_bytes]
        if is_quantization(name):
            levels = node.numbers.get("quant_max", 0) - node.numbers.get("quant_min", 0)
            widths += [1] if levels < 1 << 8 else [2] if levels < 1 << 16 else []
        if widths:
            self.rounded_bytes[node] = min(widths)
        if node.inputs and node.outputs and (_rounds(node) or name in _RESHAPES):
            source, result = node.inputs[0], node.outputs[0]
            self._origin[result] = self.origin(source)
            if _rounds(node) or source in self._rounded:
                self._rounded.add(result)
            if name.startswith("quantize_"):
                self._quantizer.setdefault(self.origin(source), node)

    def _module_outputs(self) -> dict[str, list[ModuleOutput]]:
        """The modules' outputs, by origin.

        The outputs of a module's call are the tensors that it makes and something else reads.
        """
        unrounded: dict[str, str] = {}  # Quantization belongs to no module, so it is skipped over.
        made: dict[Call, dict[str, None]] = {}

        def read(name: str, within: tuple[Call, ...]) -> None:
            name = unrounded.get(name, name)
            for call in reversed(self.writer[name].calls if name in self.writer else ()):
                if call not in within:
                    made.setdefault(call, {})[name] = None

        calls: dict[str, dict[Call, None]] = defaultdict(dict)
        for node in self.graph.nodes:
            if _rounds(node) and node.inputs and node.outputs:
                unrounded[node.outputs[0]] = unrounded.get(node.inputs[0], node.inputs[0])
                continue
            for call in node.calls:
                calls[call.path][call] = None
            for name in node.inputs:
                read(name, node.calls)
        for name in self.graph.outputs:
            read(name, ())
        number = {call: n for each in calls.values() for n, call in enumerate(each)}
        found: dict[str, list[ModuleOutput]] = defaultdict(list)
        for call, names in made.items():
            for name in names if call in number else ():
                shape = self.graph.tensors[name].shape if name in self.graph.tensors else None
                place = number[call], len(calls[call.path])
                found[self.origin(name)].append(
                    ModuleOutput(call.path, *place, shape, is_only=len(names) == 1)
                )
        return found

    def output(self, name: str) -> Output:
        origin = self.origin(name)
        modules = list(self._modules.get(origin, ()))
        writer = self.writer.get(origin)
        if writer and writer.inputs and (limits := clamp_limits(writer)):
            before = self._modules.get(self.origin(writer.inputs[0]), ())
            modules += [module._replace(limits=limits) for module in before]
        numbers = self._quantizer[origin].numbers if origin in self._quantizer else {}
        scale, zero_point = numbers.get("scale", 0), numbers.get("zero_point", 0)
        is_known = 0 < scale < math.inf and math.isfinite(zero_point)
        return Output(
            shape=self.graph.tensors[name].shape if name in self.graph.tensors else None,
            scale=scale if is_known else None,
            zero_point=int(zero_point) if is_known else 0,
            is_rounded=name in self._rounded,
            modules=tuple(modules),
        )

    def leaving(self, nodes: list[Node]) -> list[str]:
        """The tensors that these nodes make for others, in the order of the graph."""
        inside, results = set(nodes), set(self.graph.outputs)
        return [
            name
            for node in nodes
            for name in node.outputs
            if name in results or not inside.issuperset(self.readers.get(name, ()))
        ]


def _rounds(node: Node) -> bool:
    return node_name(node.operator).startswith(("quantize_", "dequantize_"))


def clamp_limits(node: Node) -> tuple[float, float] | None:
    """The range that a ReLU or one of its kind keeps. Backends fuse these into the layer before."""
    name, numbers = node_name(node.operator), node.numbers
    if name == "relu":
        return 0.0, math.inf
    if name == "hardtanh":
        return numbers.get("min_val", -1.0), numbers.get("max_val", 1.0)
    if name == "clamp" and len(node.inputs) == 1:
        return numbers.get("min", -math.inf), numbers.get("max", math.inf)
    return None
