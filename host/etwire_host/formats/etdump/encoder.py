"""Encodes the Trace of one boot as the bytes of one ETDump."""

from collections.abc import Iterator
from functools import cache
from itertools import islice

import numpy as np
from flatbuffers import Builder

from ...model.columns import NONE, Column
from ...model.trace import StoredValue, Trace
from . import built
from .bulk import Blob, ByteVectors, Field, Lists, Piece, Records, Stamps, Template, reference
from .debug_buffer import DebugBuffer
from .schema import AllocationEvent, DebugEvent, Event, Kind, ProfileEvent, RunData
from .times import stored_times


class Encoding:
    """An ETDump laid out, so that its size is known before any of it is written."""

    def __init__(self, trace: Trace) -> None:
        self.debug_buffer = DebugBuffer(trace.values)
        spans, blocks = trace.spans, trace.blocks
        texts = list(trace.names)
        value_delegates = _appended(texts, [value.delegate_name for value in trace.values])
        value_names = _appended(texts, [value.name for value in trace.values])
        name_columns = blocks.name, spans.name, spans.delegate_name, value_delegates, value_names
        names = ByteVectors(list(map(built.utf8, texts)), *name_columns)
        metadata = ByteVectors(trace.metadata, spans.metadata)
        entry_rows, entries = _entries(self.debug_buffer)
        events = [_span_records(trace, names, metadata)]
        if trace.values or len(trace.allocations):
            references = (
                reference(DebugEvent.ENTRY, entry_rows, entries),
                reference(DebugEvent.DELEGATE_NAME, value_delegates, names),
                reference(DebugEvent.NAME, value_names, names),
            )
            events += _allocation_records(trace), _value_records(trace, *references)
        counts, sequence = event_sequence(trace)
        event_lists = Lists(counts, events, sequence)
        list_rows = np.where((counts > 0) | blocks.lists_events, np.arange(len(blocks)), NONE)
        allocator_rows, allocators = _allocators(trace)
        runs = Records(
            [
                reference(RunData.NAME, blocks.name, names),
                Field(RunData.BUNDLED_INDEX, blocks.bundled_index, "<i4", -1),
                reference(RunData.ALLOCATORS, allocator_rows, allocators),
                reference(RunData.EVENTS, list_rows, event_lists),
            ]
        )
        run_list = Lists(np.array([len(blocks)]), [runs])
        sections = [
            run_list,
            runs,
            event_lists,
            *events,
            entries,
            allocators,
            names,
            metadata,
        ]

        self._sections = [section for section in sections if section.size]
        self._head = _head(trace.etdump_version)
        self.size = len(self._head)
        for section in self._sections:
            section.start = self.size
            self.size += section.size + -section.size % 8

    def pieces(self) -> Iterator[Piece]:
        yield (self.size - 4).to_bytes(4, "little") + self._head[4:]
        for section in self._sections:
            yield from section.pieces()
            yield bytes(-section.size % 8)


@cache
def _head(version: int) -> bytes:
    builder = Builder(64)
    builder.Prep(8, 0)
    # To a builder, offset 0 is the end of its buffer, which is where the list of runs starts.
    return bytes(built.finish_root(builder, version, run_data=0))


def event_sequence(trace: Trace) -> tuple[Column, Column | None]:
    """Each block's number of events, and the order of the events in the file.

    The order indexes the spans, allocations and values as if they were one joined table. It is None
    if they are already in that order.
    """
    block = trace.spans.block
    sequence = None
    if trace.values or len(trace.allocations):
        placed = np.array([(v.block, v.order) for v in trace.values], np.int64).reshape(-1, 2)
        block = np.concatenate([block, trace.allocations.block, placed[:, 0].astype(np.int32)])
        order = np.concatenate([trace.spans.order, trace.allocations.order, placed[:, 1]])
        sequence = np.argsort(order, kind="stable")
        block = block[sequence]
    if (block[1:] < block[:-1]).any():
        by_block = np.argsort(block, kind="stable")
        sequence = by_block if sequence is None else sequence[by_block]
        block = block[by_block]
    edges = block.searchsorted(np.arange(len(trace.blocks) + 1, dtype=np.int32))
    return edges[1:] - edges[:-1], sequence


def _appended(texts: list[str], more: list[str | None]) -> Column:
    """Add the distinct texts of `more` to `texts`, and give each one's index."""
    distinct = [text for text in dict.fromkeys(more) if text is not None]
    index: dict[str | None, int] = {text: row for row, text in enumerate(distinct, len(texts))}
    texts += distinct
    return np.array([index.get(text, NONE) for text in more], np.int32)


def _span_records(trace: Trace, names: ByteVectors, metadata: ByteVectors) -> Records:
    spans = trace.spans
    start, end = stored_times(trace)
    fields = [
        reference(ProfileEvent.NAME, spans.name, names),
        Field(ProfileEvent.CHAIN, spans.chain, "<i4"),
        Field(ProfileEvent.HANDLE, spans.handle, "<i4", -1),
        Field(ProfileEvent.DELEGATE_ID, spans.delegate_id, "<i4", -1),
        reference(ProfileEvent.DELEGATE_NAME, spans.delegate_name, names),
        reference(ProfileEvent.METADATA, spans.metadata, metadata),
        Field(ProfileEvent.START, start, "<i8"),
        Field(ProfileEvent.END, end, "<i8"),
    ]
    return Records(fields, Event.PROFILE)


def _allocation_records(trace: Trace) -> Records:
    fields = [
        Field(AllocationEvent.ALLOCATOR, trace.allocations.allocator, "<i4"),
        Field(AllocationEvent.SIZE, trace.allocations.size, "<u8"),
    ]
    return Records(fields, Event.ALLOCATION)


def _value_records(trace: Trace, *references: Field) -> Records:
    numbers = [(value.chain, value.handle, value.delegate_id) for value in trace.values]
    chain, handle, delegate_id = np.array(numbers, np.int64).reshape(-1, 3).T
    fields = [
        # An unset chain, -1, becomes the unsigned 2**64 - 1.
        Field(DebugEvent.CHAIN, chain, "<i8"),
        Field(DebugEvent.HANDLE, handle, "<i4", -1),
        Field(DebugEvent.DELEGATE_ID, delegate_id, "<i4", -1),
        *references,
    ]
    return Records(fields, Event.DEBUG)


def _entries(buffer: DebugBuffer) -> tuple[Column, Stamps]:
    """The Value tables. Those that differ only in their numbers are copies of one built table."""
    groups: dict[object, tuple[list[int], list[int]]] = {}
    offsets = iter(buffer.offsets)
    entry_rows = np.arange(len(buffer.stored))
    for row, stored in enumerate(buffer.stored):
        if stored.kind == Kind.NO_ENTRY:
            entry_rows[row] = NONE
            continue
        tensors, scalars = built.tensors_of(stored), built.wide_scalars(stored)
        form = (
            stored.kind,
            stored.tensor is None,
            stored.tensor_list is None,
            repr(stored.float_value),
            stored.bool_value,
            stored.output,
            *[scalar and 1 for scalar in scalars],
            *[(t.scalar_type, t.sizes, t.strides, t.omitted) for t in tensors],
        )
        rows, numbers = groups.setdefault(form, ([], []))
        rows.append(row)
        numbers += islice(offsets, len(tensors))
        numbers += filter(None, scalars)
    stamps = Stamps()
    for rows, numbers in groups.values():
        stamps.add(_template(buffer.stored[rows[0]], numbers), rows, numbers)
    return entry_rows, stamps


def _template(stored: StoredValue, numbers: list[int]) -> Template:
    builder = Builder(256)
    root, holes = built.add_value(builder, stored, iter(numbers))
    content = _content(builder)
    return Template(content, len(content) - root, [len(content) - hole for hole in holes])


def _allocators(trace: Trace) -> tuple[Column, Blob]:
    rows = np.full(len(trace.blocks), NONE)
    if not trace.allocators:
        return rows, Blob(b"", rows[:0])
    builder = Builder(256)
    distinct: dict[tuple[str | None, ...], int] = {}
    for block, names in trace.allocators.items():
        rows[block] = distinct.setdefault(tuple(names), len(distinct))
    string = built.string_adder(builder)
    lists = [built.add_allocators(builder, map(string, names)) for names in distinct]
    content = _content(builder)
    return rows, Blob(content, len(content) - np.array(lists, np.int64))


def _content(builder: Builder) -> bytes:
    builder.Prep(8, 0)
    return bytes(builder.Bytes[builder.Head() :])
