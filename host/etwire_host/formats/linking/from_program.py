"""What a .pte file says about each instruction of a method, and its memory plan."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from ...model.layers import OPERATOR_CALL, Layer, LiveTensor, MemoryPlan, Output
from ..pte import Instruction, Kind, PlannedTensor, ProgramMethod
from .operators import kernel_name, multiply_accumulates
from .steps import Path, Step

_TRANSPOSED = 6  # The position of the flag `transposed` among a convolution's arguments.


@dataclass
class _Life:
    tensor: PlannedTensor
    writer: int | str  # an instruction, or "input" or "state"
    first: int
    last: int


class ProgramIndex:
    """One method of a program. Its tensors are followed from their writers to their readers."""

    def __init__(self, method: ProgramMethod, output_counts: Mapping[int, int | None]) -> None:
        self.method = method
        self.writes: list[list[int]] = []  # for each instruction, its output values
        self._lives: dict[int, _Life] = {}  # by value. A view shares the life of its base.
        self._latest: dict[tuple[int, int], _Life] = {}  # by place in the arenas
        self._end = max(len(method.instructions) - 1, 0)
        for value in method.tensors_in(method.inputs):
            self._begin(value, "input", 0)
        for index, instruction in enumerate(method.instructions):
            written = self._written(instruction, output_counts.get(index))
            self.writes.append(written)
            arguments = method.tensors_in(instruction.arguments)
            for value in set(arguments).difference(written):
                self._read(value, index)
            for value in written:
                self._begin(value, index, index)
        for value in method.tensors_in(method.outputs):
            self._read(value, self._end)
        self._keep_alive_through_loops()

    def _written(self, instruction: Instruction, count: int | None) -> list[int]:
        method = self.method
        if instruction.kind != Kind.DELEGATE:
            has_result = instruction.kind in (Kind.KERNEL, Kind.MOVE)
            return method.tensors_in(instruction.arguments[-1:]) if has_result else []
        arguments = method.tensors_in(instruction.arguments)
        if count is not None:
            return arguments[max(len(arguments) - count, 0) :]
        written = arguments[-1:]
        # The outputs are the last arguments. They are new tensors, and consecutive.
        for value in reversed(arguments[1:-1]):
            if value != written[-1] - 1 or value in self._lives or self._is_given(value):
                break
            written.append(value)
        return written[::-1]

    def _is_given(self, value: int) -> bool:
        """Whether it is a weight, or a view of a tensor that nothing has read yet."""
        tensor = self.method.tensors[value]
        base = self._latest.get(tensor.place) if tensor.place else None
        if base is None or base.first != base.last:
            return tensor.is_weight
        return base.tensor.byte_count == tensor.byte_count

    def _begin(self, value: int, writer: int | str, index: int) -> None:
        life = self._lives.setdefault(
            value, _Life(self.method.tensors[value], writer, index, index)
        )
        life.last = max(life.last, index)
        if life.tensor.place and life.tensor.byte_count:
            self._latest[life.tensor.place] = life

    def _read(self, value: int, index: int) -> None:
        place = self.method.tensors[value].place
        if value not in self._lives and place:
            if place in self._latest:
                self._lives[value] = self._latest[place]
            else:  # Nothing wrote it in this run, so it is kept from one run to the next.
                self._begin(value, "state", 0)
                index = self._end
        if life := self._lives.get(value):
            life.last = max(life.last, index)

    def _keep_alive_through_loops(self) -> None:
        """A tensor that a loop reads, and that was written before it, lives until the jump back."""
        loop_end = np.arange(self._end + 1)
        loop_start = np.zeros(self._end + 1, np.int64)
        for index, instruction in enumerate(self.method.instructions):
            start = instruction.destination
            if start is not None and 0 <= start < index:
                loop_start[start:index], loop_end[start:index] = start, index
        for life in self._lives.values():
            if life.first < loop_start[life.last]:
                life.last = int(loop_end[life.last])

    def mismatch(self, path: Path) -> str | None:
        """What shows that these runs are not of this method, if anything does."""
        instructions = self.method.instructions
        for step in path.steps:
            if step.instruction >= len(instructions):
                return f"instruction {step.instruction} is {step.operator}, not in the program"
            expected = instructions[step.instruction]
            is_unnamed = step.operator == OPERATOR_CALL and expected.kind == Kind.KERNEL
            if not is_unnamed and kernel_name(step.operator) != kernel_name(expected.operator):
                return f"instruction {step.instruction} is {step.operator}, not {expected.operator}"
            if fault := self._shape_mismatch(step):
                return fault
        ran = {step.instruction for step in path.steps}
        ends_early = max(ran) == len(ran) - 1 < self._end
        if path.is_whole and ends_early and instructions[max(ran)].kind != Kind.JUMP:
            return f"a run ends at instruction {max(ran)}, not at {self._end}"
        return None

    def _shape_mismatch(self, step: Step) -> str | None:
        written = self.writes[step.instruction]
        if not written or not step.shapes or step.shapes[-1] is None:
            return None
        tensor, logged = self.method.tensors[written[-1]], list(step.shapes[-1])
        if tensor.is_dynamic or list(tensor.shape) == logged:
            return None
        return f"instruction {step.instruction} gives the shape {logged}, not {list(tensor.shape)}"

    def described(self, layer: Layer) -> Layer:
        """Adds to a layer what the trace and the ETRecord did not tell."""
        method = self.method
        if layer.instruction >= len(method.instructions):
            return layer
        instruction = method.instructions[layer.instruction]
        written = [method.tensors[value] for value in self.writes[layer.instruction]]
        outputs = layer.outputs or tuple(Output() for _ in written)
        if len(outputs) == len(written):
            pairs = zip(outputs, written, strict=True)
            outputs = tuple(replace(o, shape=t.shape) if o.shape is None else o for o, t in pairs)
        name, arguments = kernel_name(instruction.operator), instruction.arguments
        if name == "quantize_per_tensor" and len(arguments) > 2 and len(outputs) == 1:
            scale, zero_point = (method.numbers.get(value, 0) for value in arguments[1:3])
            if 0 < scale < math.inf and math.isfinite(zero_point):
                outputs = (replace(outputs[0], scale=scale, zero_point=int(zero_point)),)
        layer = replace(
            layer,
            operator=instruction.operator,
            backend=instruction.backend or layer.backend,
            file=layer.file or instruction.file,
            line=layer.line or instruction.line,
            outputs=outputs,
            is_upper_bound=any(tensor.is_dynamic for tensor in written),
        )
        if instruction.kind != Kind.KERNEL:  # The file does not show a delegate's work or weights.
            return layer
        inputs = [method.tensors[value].shape for value in method.tensors_in(arguments)]
        flag = arguments[_TRANSPOSED] if len(arguments) > _TRANSPOSED else None
        is_transposed = name == "convolution" and flag is not None and method.numbers.get(flag)
        shape = written[0].shape if written else None
        return replace(
            layer,
            macs=multiply_accumulates(name, inputs, shape, bool(is_transposed)) or layer.macs or 0,
            weight_bytes=self._weight_bytes([instruction]),
        )

    def _weight_bytes(self, instructions: list[Instruction]) -> int:
        values = {v for each in instructions for v in self.method.tensors_in(each.arguments)}
        tensors = (self.method.tensors[value] for value in values)
        return sum(tensor.byte_count for tensor in tensors if tensor.is_weight)

    def memory_plan(self, layers: Mapping[int, Layer], file_data_bytes: int) -> MemoryPlan:
        instructions = self.method.instructions

        def layer_at(index: int) -> Layer:
            return layers.get(index) or Layer(index, instructions[index].operator)

        tensors = []
        change = [0] * (self._end + 2)
        for life in {id(life): life for life in self._lives.values()}.values():
            tensor, writer = life.tensor, life.writer
            if tensor.place and tensor.byte_count:
                name = writer if isinstance(writer, str) else layer_at(writer).name
                modules = () if isinstance(writer, str) else layer_at(writer).modules
                size, span = tensor.byte_count, (life.first, life.last)
                tensors.append(LiveTensor(name, modules, tensor.shape, size, *tensor.place, *span))
                change[life.first] += size
                change[life.last + 1] -= size
        live = np.cumsum(np.array(change[:-1], object)).tolist()
        peak = live.index(max(live))
        alive = [tensor for tensor in tensors if tensor.first <= peak <= tensor.last]
        return MemoryPlan(
            method=self.method.name,
            arena_bytes=sum(self.method.arenas[1:]),
            peak_bytes=live[peak],
            peak_instruction=peak,
            peak_layer=layer_at(peak).name if instructions else "",
            alive_at_peak=sorted(alive, key=lambda tensor: -tensor.bytes),
            weight_bytes=self._weight_bytes(instructions),
            file_data_bytes=file_data_bytes,
            live_bytes=live,
            tensors=tensors,
        )
