"""Reads an ETDump's debug events as values, with their tensors' bytes from the debug buffer."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from ...model.columns import NONE, Column
from ...model.tensors import MAX_RANK, Tensor, contiguous_strides
from ...model.trace import StoredValue, Value
from .schema import (
    ONLY_FIELD,
    UNBOUNDED_HINT,
    DebugEvent,
    Kind,
    TensorTable,
    ValueTable,
    event_of,
    stored_form,
)
from .tables import Damaged, Tables

_MAX_FINDINGS = 20
_MAX_SHARING = 64  # how many times over the tensors may cover the debug buffer


class _Layout(NamedTuple):
    tensor: Tensor  # without data
    byte_count: int
    fault: str | None


class ValueReader:
    def __init__(self, debug_buffer: bytes | None) -> None:
        self._buffer = None if debug_buffer is None else memoryview(debug_buffer)
        self._allowance = _MAX_SHARING * len(debug_buffer or b"") + (1 << 24)
        self._faults: dict[int, str] = {}  # by the identity of a tensor
        self._findings: list[str] = []
        self._unlisted = 0

    def findings(self) -> list[str]:
        rest = [f"{self._unlisted:,} more tensors cannot be read"] if self._unlisted else []
        return self._findings + rest

    def read(self, events: Tables, block: Column, order: Column) -> list[Value]:
        if not len(events):
            return []
        has_entry, entries = events.children(DebugEvent.ENTRY)
        values = list(
            map(
                _value,
                block.tolist(),
                order.tolist(),
                _where(has_entry, self._entries(entries), StoredValue(Kind.NO_ENTRY)),
                events.scalars(DebugEvent.CHAIN, "<i8").tolist(),  # signed, so that unset is NONE
                events.scalars(DebugEvent.HANDLE, "<i4", -1).tolist(),
                events.strings(DebugEvent.DELEGATE_NAME),
                events.scalars(DebugEvent.DELEGATE_ID, "<i4", -1).tolist(),
                events.strings(DebugEvent.NAME),
            )
        )
        if self._faults:
            self._report_faults(values)
        return values

    def _entries(self, entries: Tables) -> Iterator[StoredValue]:
        def boxed(slot: int, dtype: str) -> list[Any]:
            present, boxes = entries.children(slot)
            numbers = boxes.scalars(ONLY_FIELD, dtype)
            return _where(present, (numbers != 0 if dtype == "u1" else numbers).tolist())

        has_tensor, tensors = entries.children(ValueTable.TENSOR)
        has_list, lists = entries.children(ValueTable.TENSOR_LIST)
        _, counts, members = lists.lists(ONLY_FIELD)
        listed = self._tensors(members)
        return map(
            StoredValue,
            entries.scalars(ValueTable.KIND, "i1").tolist(),
            _where(has_tensor, self._tensors(tensors)),
            _where(has_list, (tuple(islice(listed, count)) for count in counts.tolist())),
            boxed(ValueTable.INT, "<i8"),
            boxed(ValueTable.FLOAT, "<f4"),
            boxed(ValueTable.DOUBLE, "<f8"),
            boxed(ValueTable.BOOL, "u1"),
            boxed(ValueTable.OUTPUT, "u1"),
        )

    def _tensors(self, tables: Tables) -> Iterator[Tensor]:
        known: dict[bytes, int] = {}
        keys = zip(
            tables.scalars(TensorTable.SCALAR_TYPE, "i1").tolist(),
            tables.interned(TensorTable.SIZES, known, 8).tolist(),
            tables.interned(TensorTable.STRIDES, known, 8).tolist(),
            strict=True,
        )
        if max(map(len, known), default=0) > 8 * MAX_RANK:
            raise Damaged(f"a tensor has more than {MAX_RANK} dimensions")
        vectors = [*(tuple(np.frombuffer(raw, "<i8").tolist()) for raw in known), None]
        layouts: dict[tuple[int, int, int], _Layout] = {}
        offsets = tables.scalars(TensorTable.OFFSET, "<i8").tolist()
        for key, offset in zip(keys, offsets, strict=True):
            if key not in layouts:
                layouts[key] = _layout(key[0], vectors[key[1]], vectors[key[2]])
            yield self._tensor(layouts[key], offset)

    def _tensor(self, layout: _Layout, offset: int) -> Tensor:
        like, size, fault = layout
        data: bytes | memoryview | None = None
        if fault:
            pass
        elif not size:
            data = b""
        elif offset < NONE or offset + size >= 1 << 63:
            fault = (
                f"{_extent(like, size)} at offset {offset % (1 << 64):,}, "
                f"which overflows the address space: {UNBOUNDED_HINT}"
            )
        elif self._buffer is None or offset == NONE:
            pass
        elif offset + size > len(self._buffer):
            fault = f"{_extent(like, size)} at offset {offset:,}, " + (
                f"which overflows a 32-bit address space: {UNBOUNDED_HINT}"
                if offset + size > 1 << 32
                else f"outside the {len(self._buffer):,}-byte debug buffer: is it this dump's?"
            )
        else:
            data = self._buffer[offset : offset + size]
            self._allowance -= size
            if self._allowance < 0:
                raise Damaged("its tensors overlap")
        tensor = Tensor(like.scalar_type, like.sizes, like.strides, data, offset, like.omitted)
        if fault:
            self._faults[id(tensor)] = fault
        return tensor

    def _report_faults(self, values: list[Value]) -> None:
        for value in values:
            for tensor in value.tensors:
                if id(tensor) not in self._faults:
                    continue
                if len(self._findings) == _MAX_FINDINGS:
                    self._unlisted += 1
                    continue
                fault = self._faults[id(tensor)]
                self._findings.append(
                    f"the tensor of {event_of(value)} in block {value.block} {fault}"
                )
        self._faults.clear()


def _layout(
    scalar_type: int, sizes: tuple[int, ...] | None, strides: tuple[int, ...] | None
) -> _Layout:
    omitted = ("sizes",) * (sizes is None) + ("strides",) * (strides is None)
    sizes = sizes or ()
    if strides is None:
        strides = contiguous_strides(sizes)
    tensor = Tensor(scalar_type, sizes, strides, None, omitted=omitted)
    # An unbounded dimension is 2**64 - 1, which reads as -1.
    size = replace(tensor, sizes=tuple(each % (1 << 64) for each in sizes)).byte_count
    if size >= 1 << 63:
        overflow = f"{_extent(tensor, size)}, which overflows ETDump's 64-bit address space"
        return _Layout(tensor, size, f"{overflow}: {UNBOUNDED_HINT}")
    return _Layout(tensor, size, tensor.layout_fault())


def _extent(tensor: Tensor, size: int) -> str:
    return f"has shape {list(tensor.sizes)} and needs {size:,} bytes"


def _value(
    block: int,
    order: int,
    stored: StoredValue,
    chain: int,
    handle: int,
    delegate_name: str | None,
    delegate_id: int,
    name: str | None,
) -> Value:
    data: Any = None
    if stored.kind == Kind.TENSOR_LIST:
        data = list(stored.tensor_list or ())
    elif stored.kind in _FIELD_OF:
        data = stored[_FIELD_OF[stored.kind]]
    is_output = bool(stored.output)
    value = Value(
        block, order, data, chain, handle, delegate_name, delegate_id, is_output, name=name
    )
    return value if stored_form(value) == stored else replace(value, stored=stored)


_FIELD_OF: dict[int, int] = {
    Kind.TENSOR: ValueTable.TENSOR,
    Kind.INT: ValueTable.INT,
    Kind.FLOAT: ValueTable.FLOAT,
    Kind.DOUBLE: ValueTable.DOUBLE,
    Kind.BOOL: ValueTable.BOOL,
}


def _where(present: Column, items: Iterable[Any], absent: Any = None) -> list[Any]:
    remaining = iter(items)
    return [next(remaining) if is_present else absent for is_present in present.tolist()]
