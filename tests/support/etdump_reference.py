"""The same ETDump as the encoder's, made one table at a time by `flatbuffers.Builder`.

The bulk path is tested against it, and its speed is measured against it.
"""

from collections.abc import Iterator
from functools import cache

from flatbuffers import Builder

from etwire_host.formats.etdump import built
from etwire_host.formats.etdump.debug_buffer import DebugBuffer
from etwire_host.formats.etdump.schema import (
    AllocationEvent,
    DebugEvent,
    Event,
    Kind,
    ProfileEvent,
    RunData,
)
from etwire_host.formats.etdump.times import stored_times
from etwire_host.model.columns import NONE
from etwire_host.model.trace import Trace


def build_one_by_one(trace: Trace) -> bytes:
    return _Reference(trace).build()


class _Reference:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._builder = Builder()
        self._string = built.string_adder(self._builder)

    def build(self) -> bytes:
        trace, builder = self._trace, self._builder
        events: list[list[int]] = [[] for _ in range(len(trace.blocks))]
        for _, block, event in sorted([*self._spans(), *self._allocations(), *self._values()]):
            events[block].append(event)
        runs = [self._run(block, own) for block, own in enumerate(events)]
        return bytes(
            built.finish_root(builder, trace.etdump_version, built.add_list(builder, runs))
        )

    def _name(self, index: int) -> int:
        return self._string(None if index == NONE else self._trace.names[index])

    def _run(self, block: int, events: list[int]) -> int:
        blocks, builder = self._trace.blocks, self._builder
        name = self._name(blocks.name[block])
        names = self._trace.allocators.get(block)
        allocators = 0 if names is None else built.add_allocators(builder, map(self._string, names))
        listed = built.add_list(builder, events) if events or blocks.lists_events[block] else 0
        builder.StartObject(4)
        builder.PrependUOffsetTRelativeSlot(RunData.NAME, name, 0)
        builder.PrependInt32Slot(RunData.BUNDLED_INDEX, int(blocks.bundled_index[block]), -1)
        builder.PrependUOffsetTRelativeSlot(RunData.ALLOCATORS, allocators, 0)
        builder.PrependUOffsetTRelativeSlot(RunData.EVENTS, listed, 0)
        return int(builder.EndObject())

    def _end_event(self, slot: int) -> int:
        return built.add_holder(self._builder, self._builder.EndObject(), slot)

    def _spans(self) -> Iterator[tuple[int, int, int]]:
        spans, builder = self._trace.spans, self._builder
        vector = cache(
            lambda row: 0 if row == NONE else builder.CreateByteVector(self._trace.metadata[row])
        )
        columns = (
            *(spans.order, spans.block, spans.name, spans.delegate_name, spans.metadata),
            *(spans.chain, spans.handle, spans.delegate_id, *stored_times(self._trace)),
        )
        for row in zip(*(column.tolist() for column in columns), strict=True):
            order, block, name, delegate, metadata, chain, handle, delegate_id, start, end = row
            name, delegate, metadata = self._name(name), self._name(delegate), vector(metadata)
            builder.StartObject(8)
            builder.PrependInt64Slot(ProfileEvent.START, start, 0)
            builder.PrependInt64Slot(ProfileEvent.END, end, 0)
            builder.PrependUOffsetTRelativeSlot(ProfileEvent.NAME, name, 0)
            builder.PrependInt32Slot(ProfileEvent.CHAIN, chain, 0)
            builder.PrependInt32Slot(ProfileEvent.HANDLE, handle, -1)
            builder.PrependInt32Slot(ProfileEvent.DELEGATE_ID, delegate_id, -1)
            builder.PrependUOffsetTRelativeSlot(ProfileEvent.DELEGATE_NAME, delegate, 0)
            builder.PrependUOffsetTRelativeSlot(ProfileEvent.METADATA, metadata, 0)
            yield order, block, self._end_event(Event.PROFILE)

    def _allocations(self) -> Iterator[tuple[int, int, int]]:
        table, builder = self._trace.allocations, self._builder
        columns = table.order, table.block, table.allocator, table.size
        for order, block, allocator, size in zip(*(c.tolist() for c in columns), strict=True):
            builder.StartObject(2)
            builder.PrependUint64Slot(AllocationEvent.SIZE, size, 0)
            builder.PrependInt32Slot(AllocationEvent.ALLOCATOR, allocator, 0)
            yield order, block, self._end_event(Event.ALLOCATION)

    def _values(self) -> Iterator[tuple[int, int, int]]:
        builder, buffer = self._builder, DebugBuffer(self._trace.values)
        offsets = iter(buffer.offsets)
        for value, stored in zip(self._trace.values, buffer.stored, strict=True):
            delegate, name = self._string(value.delegate_name), self._string(value.name)
            has_entry = stored.kind != Kind.NO_ENTRY
            entry = built.add_value(builder, stored, offsets)[0] if has_entry else 0
            builder.StartObject(6)
            builder.PrependInt64Slot(DebugEvent.CHAIN, value.chain, 0)
            builder.PrependInt32Slot(DebugEvent.HANDLE, value.handle, -1)
            builder.PrependUOffsetTRelativeSlot(DebugEvent.ENTRY, entry, 0)
            builder.PrependInt32Slot(DebugEvent.DELEGATE_ID, value.delegate_id, -1)
            builder.PrependUOffsetTRelativeSlot(DebugEvent.DELEGATE_NAME, delegate, 0)
            builder.PrependUOffsetTRelativeSlot(DebugEvent.NAME, name, 0)
            yield value.order, value.block, self._end_event(Event.DEBUG)
