"""The values that a program logs: numbers, tensors and lists of tensors."""

from dataclasses import dataclass, field
from typing import NamedTuple

from .columns import NONE
from .tensors import Tensor


class StoredValue(NamedTuple):
    """The fields of ETDump's Value table. None is an absent field."""

    kind: int
    tensor: Tensor | None = None
    tensor_list: tuple[Tensor, ...] | None = None
    int_value: int | None = None
    float_value: float | None = None
    double_value: float | None = None
    bool_value: bool | None = None
    output: bool | None = None


@dataclass(frozen=True, slots=True)
class Value:
    """A logged value. Only a delegate's values have a name or an id."""

    block: int
    order: int
    data: bool | int | float | Tensor | list[Tensor] | None
    chain: int = NONE
    handle: int = 0
    delegate_name: str | None = None
    delegate_id: int = NONE
    is_output: bool = False
    track: int = 0
    time: int = NONE  # an ETDump has none
    name: str | None = None  # ETDump has the field, though ETDumpGen leaves it out
    # This is set if an ETDump stored the value differently from how ETDumpGen would, so that it can
    # be written back unchanged.
    stored: StoredValue | None = field(default=None, compare=False, repr=False)
    layer: int = field(default=NONE, compare=False)  # row of Trace.layers
    # Which of the layer's outputs it is, or ~n for the layer's input n.
    slot: int = field(default=0, compare=False)

    @property
    def tensors(self) -> list[Tensor]:
        if isinstance(self.data, Tensor):
            return [self.data]
        return self.data if isinstance(self.data, list) else []

    @property
    def is_named(self) -> bool:
        return self.delegate_id != NONE or self.delegate_name is not None or self.name is not None
