"""What is known of a model's instructions, from the trace alone or from the model's files.

ExecuTorch runs a method as a list of instructions, and an event's handle is an index into it. A
layer is one such instruction. Spans and values refer to their layer by its row in `Trace.layers`.
"""

from dataclasses import dataclass
from typing import NamedTuple

from .columns import NONE

OPERATOR_PREFIX = "native_call_"
OPERATOR_CALL, DELEGATE_CALL = "OPERATOR_CALL", "DELEGATE_CALL"
JUMP, MOVE, FREE = "JF_CALL", "MOVE_CALL", "FREE_CALL"
WRAPPERS = {OPERATOR_CALL, DELEGATE_CALL, JUMP, MOVE, FREE}  # One surrounds each instruction.
RUN, LOADING = "Method::execute", "Program::load_method"
Shape = tuple[int, ...]


class ModuleOutput(NamedTuple):
    """Says that a tensor is the output of the module `path`, as a PyTorch forward hook sees it."""

    path: str
    call: int  # Which of the module's calls in a run it is, from 0.
    calls: int
    shape: Shape | None  # as the hook sees it, which may be a view of the tensor
    is_only: bool = True  # If not, the module has several outputs, and this is one of them.
    limits: tuple[float, float] | None = None  # The tensor is that output clamped, as by a ReLU.


@dataclass(frozen=True, slots=True)
class Output:
    """One of the tensors that a layer writes."""

    shape: Shape | None = None
    scale: float | None = None
    zero_point: int = 0
    is_rounded: bool = False  # It has been quantized, even if it is a float again.
    label: str | None = None  # the path of the module whose output it best stands for
    modules: tuple[ModuleOutput, ...] = ()  # innermost first


@dataclass(frozen=True, slots=True)
class Operator:
    """An operator of the exported graph, before any delegate took it."""

    operator: str
    module: str
    file: str | None
    line: int | None


@dataclass(frozen=True, slots=True)
class Layer:
    instruction: int
    operator: str  # such as "convolution.out" or "DELEGATE_CALL"
    method: str | None = None  # None if the trace runs only one
    backend: str | None = None
    modules: tuple[str, ...] = ()  # paths as in named_modules(), where "" is the model itself
    file: str | None = None
    line: int | None = None
    operators: tuple[Operator, ...] = ()  # those inside a delegate
    outputs: tuple[Output, ...] = ()
    macs: int | None = None  # multiply-accumulates in one call
    weight_bytes: int | None = None
    is_upper_bound: bool = False  # Shapes are dynamic, so they and `macs` are the largest allowed.
    rounded_bytes: int | None = None  # the narrowest quantized type in this layer or before it
    inputs: tuple[int, ...] | None = None  # the instructions whose outputs it reads
    # A delegate's own event gets a row too, if the ETRecord maps its id. This is then the row of
    # the delegate that it ran in.
    inside: int = NONE

    @property
    def name(self) -> str:
        return self.in_method(f"{self.operator}@{self.instruction}")

    @property
    def is_delegate(self) -> bool:
        return self.operator == DELEGATE_CALL

    @property
    def common_module(self) -> str | None:
        """The innermost module that holds all of the layer, or None if that is not known."""
        if not self.modules:
            return None
        paths = {each.module for each in self.operators if each.module} | set(self.modules)
        shared = set.intersection(*({"", *enclosing_modules(path)} for path in paths))
        return max(shared, key=len)

    @property
    def title(self) -> str:
        """The name to show: its module and operator if they are known, or else its own name."""
        if not (module := self.common_module):
            return self.name
        return self.in_method(f"{module}: {self.operator}")

    def names_by_module(self) -> list[list[str]]:
        """For each of its modules, that module's path and those of the modules around it."""
        paths = [enclosing_modules(module) for module in self.modules]
        return [list(dict.fromkeys([*each, *map(self.in_method, each)])) for each in paths]

    def label(self, plain: str, slot: int, by_module: bool) -> str:
        """The label of one of its values. `plain` is the label of the instruction."""
        if slot < 0:
            return f"{plain}:input{~slot or ''}"
        if by_module and slot < len(self.outputs) and (module := self.outputs[slot].label):
            return module
        return f"{plain}[{slot}]" if slot else plain

    def in_method(self, name: str) -> str:
        return f"{self.method}:{name}" if self.method else name


@dataclass(frozen=True, slots=True)
class LiveTensor:
    """A tensor in the memory plan, from the instruction that writes it to the last that reads."""

    name: str  # that of the layer that writes it, or "input", or "state" if it outlives a run
    modules: tuple[str, ...]
    shape: Shape
    bytes: int
    arena: int
    offset: int
    first: int
    last: int


@dataclass(frozen=True, slots=True)
class MemoryPlan:
    """Where a method's tensors lie in its arenas, which the exporter fixed ahead of time."""

    method: str
    arena_bytes: int
    # The most that is alive at once. No plan for this order of instructions can need less.
    peak_bytes: int
    peak_instruction: int
    peak_layer: str
    alive_at_peak: list[LiveTensor]  # the largest first
    weight_bytes: int  # of the tensors that its operators read
    file_data_bytes: int  # all weights and delegates' data in the program's file
    live_bytes: list[int]  # for each instruction
    tensors: list[LiveTensor]


def enclosing_modules(path: str) -> list[str]:
    """For "a.b.c", these are "a", "a.b" and "a.b.c"."""
    parts = path.split(".", 64) if path else []
    return [".".join(parts[: count + 1]) for count in range(len(parts))]
