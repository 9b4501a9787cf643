"""The shape, range, NaNs and saturation of logged values."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from etwire.scalar_type import ScalarType

from ..model.columns import Column
from ..model.tensors import SCALAR_TYPE_NAMES, Tensor
from ..model.trace import Trace, Value

MAX_SHAPES = 8
_BATCH_BYTES = 1 << 22
_LIMITS = {
    ScalarType.CHAR: (-128, 127),
    ScalarType.QINT8: (-128, 127),
    ScalarType.BYTE: (0, 255),
    ScalarType.QUINT8: (0, 255),
}


@dataclass(slots=True)
class ValueStatistics:
    """All occurrences of one label and type. The range is that of the finite elements."""

    rank: int
    name: str
    dtype: str
    count: int = 0
    shapes: list[tuple[int, ...]] = field(default_factory=list)  # the first MAX_SHAPES
    unread: int = 0  # how many occurrences have no bytes in the trace
    elements: int = 0
    min: float | None = None
    max: float | None = None
    nans: int = 0
    infinities: int = 0
    # How many elements of an 8-bit integer type are at its lower and its upper limit.
    at_lowest: int | None = None
    at_highest: int | None = None


def labelled_parts(
    trace: Trace, labels: list[str] | None = None
) -> Iterator[tuple[str, Value, Tensor | bool | int | float]]:
    """Each scalar and tensor with its label. A list's tensors are `label[0]`, `label[1]`, ..."""
    for label, value in zip(labels or trace.value_labels(), trace.values, strict=True):
        if isinstance(value.data, list):
            for index, tensor in enumerate(value.data):
                yield f"{label}[{index}]", value, tensor
        elif value.data is not None:
            yield label, value, value.data


def value_statistics(trace: Trace, rank: int) -> list[ValueStatistics]:
    """In order of first appearance, which for a network is the order of its layers."""
    found: dict[tuple[str, str], list] = {}
    for label, _, part in labelled_parts(trace):
        dtype = type_name(part) if isinstance(part, Tensor) else type(part).__name__
        found.setdefault((label, dtype), []).append(part)

    table = []
    for (label, dtype), parts in found.items():
        row = ValueStatistics(rank, label, dtype, len(parts))
        if isinstance(parts[0], Tensor):
            row.shapes = list(dict.fromkeys(tensor.sizes for tensor in parts))[:MAX_SHAPES]
            readable = [tensor for tensor in parts if tensor.data is not None]
            row.unread = len(parts) - len(readable)
            for elements in _batches(readable):
                _include(row, elements, _LIMITS.get(parts[0].scalar_type))
        else:
            row.shapes = [()]
            _include(row, np.array(parts), None)
        table.append(row)
    return table


def type_name(tensor: Tensor) -> str:
    return SCALAR_TYPE_NAMES.get(tensor.scalar_type, f"type {tensor.scalar_type}")


def _batches(tensors: list[Tensor]) -> Iterator[Column]:
    """The elements, in any order. Dense tensors are joined, as there may be many small ones."""
    joined = bytearray()
    for position, tensor in enumerate(tensors, 1):
        if tensor.data is not None and _is_dense(tensor.sizes, tensor.strides):
            joined += tensor.data[: tensor.byte_count]
        else:
            yield tensor.to_numpy()
        if joined and (len(joined) >= _BATCH_BYTES or position == len(tensors)):
            count = len(joined) // tensor.item_size
            yield Tensor(tensor.scalar_type, (count,), (1,), memoryview(joined)).to_numpy()
            joined = bytearray()


@lru_cache(maxsize=1024)
def _is_dense(sizes: tuple[int, ...], strides: tuple[int, ...]) -> bool:
    """Whether each place in memory is exactly one element."""
    reach = 1
    for stride, size in sorted(zip(strides, sizes, strict=False)):
        if size != 1 and stride != reach:
            return False
        reach *= size
    return True


def _include(row: ValueStatistics, elements: Column, limits: tuple[int, int] | None) -> None:
    row.elements += elements.size
    if elements.dtype.kind == "f":
        nans, finite = int(np.isnan(elements).sum()), elements[np.isfinite(elements)]
        row.nans += nans
        row.infinities += elements.size - finite.size - nans
        elements = finite
    if elements.size:
        low, high = elements.min().item() + 0, elements.max().item() + 0  # bools become numbers
        row.min = low if row.min is None else min(row.min, low)
        row.max = high if row.max is None else max(row.max, high)
    if limits:
        row.at_lowest = (row.at_lowest or 0) + int((elements == limits[0]).sum())
        row.at_highest = (row.at_highest or 0) + int((elements == limits[1]).sum())
