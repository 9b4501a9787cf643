"""The tables of an ETDump that `flatbuffers.Builder` makes: the root, allocators and values."""

import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache

from flatbuffers import Builder

from ...model.tensors import Tensor
from ...model.trace import StoredValue
from .schema import IDENTIFIER, ONLY_FIELD, Root, TensorTable, ValueTable


def utf8(text: str) -> bytes:
    return text.encode(errors="backslashreplace")


def finish_root(builder: Builder, version: int, run_data: int) -> bytearray:
    builder.StartObject(2)
    builder.PrependUint32Slot(Root.VERSION, version, 0)
    builder.PrependUOffsetTRelativeSlot(Root.RUN_DATA, run_data, None)
    builder.FinishSizePrefixed(builder.EndObject(), IDENTIFIER)
    return bytearray(builder.Output())


def string_adder(builder: Builder) -> Callable[[str | None], int]:
    """Returns a function that adds a string to the builder, but never the same string twice."""
    return cache(lambda text: 0 if text is None else builder.CreateString(utf8(text)))


def add_list(builder: Builder, tables: Sequence[int]) -> int:
    builder.StartVector(4, len(tables), 4)
    for table in reversed(tables):
        builder.PrependUOffsetTRelative(table)
    return int(builder.EndVector())


def add_holder(builder: Builder, child: int, slot: int = ONLY_FIELD) -> int:
    """A table whose one field is an offset."""
    builder.StartObject(slot + 1)
    builder.PrependUOffsetTRelativeSlot(slot, child, 0)
    return int(builder.EndObject())


def add_allocators(builder: Builder, names: Iterable[int]) -> int:
    return add_list(builder, [add_holder(builder, name) for name in names])


def tensors_of(stored: StoredValue) -> tuple[Tensor, ...]:
    listed = stored.tensor_list or ()
    return listed if stored.tensor is None else (stored.tensor, *listed)


def wide_scalars(stored: StoredValue) -> tuple[int | None, int | None]:
    """The value's 64-bit fields: its integer, and the bits of its double."""
    if stored.double_value is None:
        return stored.int_value, None
    return stored.int_value, struct.unpack("<q", struct.pack("<d", stored.double_value))[0]


def add_value(
    builder: Builder, stored: StoredValue, offsets: Iterator[int]
) -> tuple[int, list[int]]:
    """Builds a Value table, and says where it holds its 8-byte numbers.

    Those are its tensors' offsets, followed by its `wide_scalars` that are not zero.
    """
    holes: list[int] = []

    def add_tensor(tensor: Tensor) -> int:
        sizes = 0 if "sizes" in tensor.omitted else _add_longs(builder, tensor.sizes)
        strides = 0 if "strides" in tensor.omitted else _add_longs(builder, tensor.strides)
        builder.StartObject(4)
        builder.PrependInt64Slot(TensorTable.OFFSET, next(offsets), None)
        holes.append(builder.Offset())
        builder.PrependUOffsetTRelativeSlot(TensorTable.SIZES, sizes, 0)
        builder.PrependUOffsetTRelativeSlot(TensorTable.STRIDES, strides, 0)
        builder.PrependInt8Slot(TensorTable.SCALAR_TYPE, tensor.scalar_type, 0)
        return int(builder.EndObject())

    children = {}
    if stored.tensor is not None:
        children[ValueTable.TENSOR] = add_tensor(stored.tensor)
    if stored.tensor_list is not None:
        tensors = add_list(builder, [add_tensor(tensor) for tensor in stored.tensor_list])
        children[ValueTable.TENSOR_LIST] = add_holder(builder, tensors)
    for slot, bits in zip((ValueTable.INT, ValueTable.DOUBLE), wide_scalars(stored), strict=True):
        if bits is not None:
            builder.StartObject(1)
            builder.PrependInt64Slot(ONLY_FIELD, bits, 0)
            if bits:
                holes.append(builder.Offset())
            children[slot] = builder.EndObject()
    if stored.float_value is not None:
        builder.StartObject(1)
        builder.PrependFloat32Slot(ONLY_FIELD, stored.float_value, None)
        children[ValueTable.FLOAT] = builder.EndObject()
    for slot, flag in ((ValueTable.BOOL, stored.bool_value), (ValueTable.OUTPUT, stored.output)):
        if flag is not None:
            builder.StartObject(1)
            builder.PrependBoolSlot(ONLY_FIELD, flag, False)
            children[slot] = builder.EndObject()
    builder.StartObject(8)
    for slot, child in children.items():
        builder.PrependUOffsetTRelativeSlot(slot, child, 0)
    builder.PrependInt8Slot(ValueTable.KIND, stored.kind, 0)
    return builder.EndObject(), holes


def _add_longs(builder: Builder, numbers: Sequence[int]) -> int:
    builder.StartVector(8, len(numbers), 8)
    for number in reversed(numbers):
        builder.PrependInt64(number)
    return int(builder.EndVector())
