"""What an ETRecord says about each instruction of a method."""

import math
import re
from dataclasses import replace

from ...model.layers import OPERATOR_CALL, Layer, Operator, Output
from ..etrecord import Node
from .dataflow import Dataflow, clamp_limits
from .operators import is_quantization, multiply_accumulates, node_name
from .placing import RecordIndex
from .steps import Path, Step


class RecordedLayers:
    def __init__(self, index: RecordIndex, steps: dict[int, Step], paths: list[Path]) -> None:
        self._index, self._steps, self._method = index, steps, index.method
        self._placed = index.place(steps, paths)
        self._instruction_of = {n: at for at, nodes in self._placed.items() for n in nodes}
        graphs = list(self._method.graph.all_graphs())
        flows = {graph: Dataflow(graph) for graph in graphs[1:]} | {graphs[0]: index.flow}
        self._flow_of = {node: flows[graph] for graph in graphs for node in graph.nodes}
        self._cond_of = {
            node: cond
            for cond in self._flow_of
            for branch in cond.branches
            for node in branch.nodes
        }

    def output_count(self, instruction: int) -> int | None:
        delegate = self._method.delegates.get(instruction)
        return delegate.output_count if delegate else None

    def described(self, layer: Layer) -> Layer:
        """Adds what its nodes tell to a layer that so far has only its outputs' shapes."""
        if delegate := self._method.delegates.get(layer.instruction):
            layer = replace(layer, backend=delegate.backend)
        nodes = self._placed.get(layer.instruction)
        if not nodes:
            return layer
        flow = self._flow_of[nodes[0]]
        if layer.operator == OPERATOR_CALL:
            layer = replace(layer, operator=node_name(nodes[0].operator))
        layer = self._with_origin(layer, nodes, lists_operators=layer.is_delegate)
        if nodes[0].branches:  # a jump or a move
            return replace(layer, weight_bytes=0)
        widths = [flow.rounded_bytes[node] for node in nodes if node in flow.rounded_bytes]
        return replace(
            layer,
            outputs=self._outputs(layer, nodes, flow),
            rounded_bytes=min(widths, default=None),
            inputs=self._inputs(nodes, flow) if flow.graph is self._method.graph else None,
        )

    def inner(self, delegate: Layer, event: str) -> Layer | None:
        """The part of a delegate that one of its own events stands for, if the record says."""
        handles = self.inner_handles(delegate.instruction, event)
        own = set(self._placed.get(delegate.instruction, ()))
        nodes = [node for node in self._index.nodes_of(handles) if node in own]
        if not nodes:
            return None
        flow = self._flow_of[nodes[0]]
        layer = Layer(delegate.instruction, event, delegate.method, delegate.backend)
        layer = self._with_origin(layer, nodes, lists_operators=True)
        outputs = tuple(map(flow.output, flow.leaving(nodes)[-1:]))
        return replace(layer, outputs=outputs, rounded_bytes=flow.rounded_bytes.get(nodes[-1]))

    def inner_handles(self, instruction: int, event: str) -> tuple[int, ...]:
        delegate = self._method.delegates.get(instruction)
        return delegate.handles_by_id.get(event, ()) if delegate else ()

    def _with_origin(self, layer: Layer, nodes: list[Node], lists_operators: bool) -> Layer:
        computing = [node for node in nodes if not is_quantization(node_name(node.operator))]
        operators = [self._operator(node) for node in computing or nodes]
        modules = dict.fromkeys(each.module for each in operators if each.module) or [""]
        first = next((each for each in operators if each.file), operators[0])
        tensors = self._flow_of[nodes[0]].graph.tensors
        weights = {name for node in nodes for name in node.inputs if name in self._method.weights}
        sizes = [tensors[name] for name in weights if name in tensors]
        work = [self._work(node) for node in nodes]
        return replace(
            layer,
            modules=tuple(modules),
            file=first.file,
            line=first.line,
            operators=tuple(map(self._operator, nodes)) if lists_operators else (),
            macs=None if None in work else sum(filter(None, work)),
            weight_bytes=sum(math.prod(each.shape or ()) * each.item_size for each in sizes),
        )

    def _operator(self, node: Node) -> Operator:
        """A node without a module or a line takes those of the node that it came with."""
        siblings = self._index.by_handle.get(node.handle, [])[:16] if node.handle else []
        kin = [node, *siblings]
        while cond := self._cond_of.get(kin[-1]):
            kin.append(cond)
        module = next((each.calls[-1].path for each in kin if each.calls), "")
        source = next((each for each in kin if each.file), node)
        return Operator(node_name(node.operator), module, source.file, source.line)

    def _work(self, node: Node) -> int | None:
        tensors = self._flow_of[node].graph.tensors
        inputs, outputs = (
            [tensors[name].shape if name in tensors else None for name in names]
            for names in (node.inputs, node.outputs)
        )
        is_transposed = bool(node.numbers.get("transposed"))
        output = outputs[0] if outputs else None
        return multiply_accumulates(node_name(node.operator), inputs, output, is_transposed)

    def _outputs(self, layer: Layer, nodes: list[Node], flow: Dataflow) -> tuple[Output, ...]:
        if layer.is_delegate:
            unused = list(map(flow.output, flow.leaving(nodes)))
        else:
            unused = [flow.output(self._after_fused(name, flow)) for name in nodes[0].outputs]
        if not layer.outputs:
            return tuple(unused)
        outputs = []
        for logged in layer.outputs:
            fitting = (n for n, each in enumerate(unused) if each.shape in (logged.shape, None))
            place = next(fitting, None if layer.is_delegate or not unused else 0)
            known = logged if place is None else unused.pop(place)
            outputs.append(known if logged.shape is None else replace(known, shape=logged.shape))
        return tuple(outputs)

    def _after_fused(self, name: str, flow: Dataflow) -> str:
        """A kernel's output includes a following ReLU, if no instruction runs that ReLU."""
        readers = flow.readers.get(name, [])
        if len(readers) == 1 and readers[0] not in self._instruction_of and readers[0].outputs:
            return readers[0].outputs[0] if clamp_limits(readers[0]) else name
        return name

    def _inputs(self, nodes: list[Node], flow: Dataflow) -> tuple[int, ...] | None:
        """The instructions that feed these nodes, through views. After a cond, none is known."""
        found: set[int] = set()
        seen, waiting = set(nodes), list(nodes)
        while waiting:
            for name in waiting.pop().inputs:
                writer = flow.writer.get(name)
                if writer is not None and writer not in seen:
                    seen.add(writer)
                    if writer.branches:
                        return None
                    if writer in self._instruction_of:
                        found.add(self._instruction_of[writer])
                    else:
                        waiting.append(writer)
        return tuple(sorted(found))


def with_labels(layers: list[Layer]) -> list[Layer]:
    """Names one output after each call of a module, preferring the first that is quantized."""
    chosen: dict[tuple[str, int], tuple[bool, int, int]] = {}
    for row, layer in enumerate(layers):
        for slot, output in enumerate(layer.outputs):
            own = [each for each in output.modules if each.is_only and not each.limits]
            # A module may be called "output", but that is the name of the model's own result.
            if own and not re.fullmatch(r"output\d*", own[0].path):
                key, claim = (own[0].path, own[0].call), (not output.is_rounded, row, slot)
                chosen[key] = min(chosen.get(key, claim), claim)
    labelled = list(layers)
    for (path, _), (_, row, slot) in chosen.items():
        outputs = list(labelled[row].outputs)
        outputs[slot] = replace(outputs[slot], label=layers[row].in_method(path))
        labelled[row] = replace(labelled[row], outputs=tuple(outputs))
    return labelled
