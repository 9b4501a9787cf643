"""Encodes a Trace as the bytes of one ETDump for each of its boots."""

from collections.abc import Iterator
from functools import cache
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np
from flatbuffers import Builder

from ...model.columns import NONE, Column
from ...model.trace import StoredValue, Trace
from . import built
from .bulk import Blobs, ByteVectors, Field, Lists, Piece, Records, Stamps, Template, reference
from .debug_buffer import DebugBuffer
from .schema import AllocationEvent, DebugEvent, Event, Kind, ProfileEvent, RunData
from .times import stored_times


class Encoding(NamedTuple):
    """An ETDump laid out, so that its size is known before any of it is written."""

    size: int
    debug_buffer: DebugBuffer
    layout: "_Layout"
    boot: int

    def pieces(self) -> Iterator[Piece]:
        return self.layout.pieces(self.boot)


def encode(trace: Trace) -> list[Encoding]:
    """An ETDump for each boot. The rows of every table must be in the order of their boots.

    One boot may be of any length. Several are held in memory while they are written.
    """
    layout = _Layout(trace)
    sized = enumerate(zip(layout.sizes, layout.debug_buffers, strict=True))
    return [Encoding(size, buffer, layout, boot) for boot, (size, buffer) in sized]


class _Layout:
    def __init__(self, trace: Trace) -> None:
        spans, blocks, files = trace.spans, trace.blocks, len(trace.boots)
        value_blocks = np.array([value.block for value in trace.values], np.int32)

        def file_of(block: Column) -> Column:
            return blocks.boot[block] if files > 1 else np.broadcast_to(0, len(block))

        def counts_of(file: Column) -> Column:
            return np.bincount(file, minlength=files) if files > 1 else np.array([len(file)])

        of_span, of_value = file_of(spans.block), file_of(value_blocks)
        value_counts, block_counts = counts_of(of_value), counts_of(blocks.boot)
        bounds = pairwise([0, *value_counts.cumsum().tolist()])
        empty = DebugBuffer([])
        self.debug_buffers = [DebugBuffer(trace.values[a:b]) if b > a else empty for a, b in bounds]
        texts = list(trace.names)
        value_texts = [
            (_appended(texts, [value.delegate_name for value in trace.values]), of_value),
            (_appended(texts, [value.name for value in trace.values]), of_value),
        ]
        names = ByteVectors(
            list(map(built.utf8, texts)),
            files,
            (blocks.name, blocks.boot),
            (spans.name, of_span),
            (spans.delegate_name, of_span),
            *value_texts,
        )
        block_names, span_names, span_delegates, value_delegates, value_names = names.columns
        metadata = ByteVectors(trace.metadata, files, (spans.metadata, of_span))
        entry_rows, entries = _entries(self.debug_buffers)
        span_fields = _span_fields(
            trace,
            reference(ProfileEvent.NAME, span_names, names),
            reference(ProfileEvent.DELEGATE_NAME, span_delegates, names),
            reference(ProfileEvent.METADATA, metadata.columns[0], metadata),
        )
        events = [Records(span_fields, counts_of(of_span), Event.PROFILE)]
        if trace.values or len(trace.allocations):
            value_fields = _value_fields(
                trace,
                reference(DebugEvent.ENTRY, entry_rows, entries),
                reference(DebugEvent.DELEGATE_NAME, value_delegates, names),
                reference(DebugEvent.NAME, value_names, names),
            )
            allocation_counts = counts_of(file_of(trace.allocations.block))
            events.append(Records(_allocation_fields(trace), allocation_counts, Event.ALLOCATION))
            events.append(Records(value_fields, value_counts, Event.DEBUG))
        counts, sequence = event_sequence(trace)
        event_lists = Lists(counts, block_counts, events, sequence)
        list_rows = np.where((counts > 0) | blocks.lists_events, np.arange(len(blocks)), NONE)
        allocator_rows, allocators = _allocators(trace)
        run_fields = [
            reference(RunData.NAME, block_names, names),
            Field(RunData.BUNDLED_INDEX, blocks.bundled_index, "<i4", -1),
            reference(RunData.ALLOCATORS, allocator_rows, allocators),
            reference(RunData.EVENTS, list_rows, event_lists),
        ]
        runs = Records(run_fields, block_counts)
        run_list = Lists(block_counts, np.ones(files, np.int64), [runs])
        sections = [run_list, runs, event_lists, *events, entries, allocators, names, metadata]

        self._head = _head(trace.etdump_version)
        sizes = np.full(files, len(self._head), np.int64)
        for section in sections:
            section.lay_out(sizes)
            sizes = sizes + (section.sizes + 7 & ~7)
        self.sizes: list[int] = sizes.tolist()
        self._sections = [section for section in sections if section.ends[-1]]
        self._encoded: list[tuple[bytes, bytes, list[int]]] = []

    def pieces(self, file: int) -> Iterator[Piece]:
        head = (self.sizes[file] - 4).to_bytes(4, "little") + self._head[4:]
        if len(self.sizes) > 1:
            yield head + self._cut_out(file)
            return
        yield head
        for section in self._sections:
            yield section.prefix
            yield from section.pieces()
            yield bytes(-int(section.ends[0]) % 8)

    def _cut_out(self, file: int) -> bytes:
        """One file's share of every section. They are all encoded when the first is asked for."""
        encoded = self._encoded or [
            (section.prefix, b"".join(section.pieces()), [0, *section.ends.tolist()])
            for section in self._sections
        ]
        self._encoded = encoded if file + 1 < len(self.sizes) else []
        parts: list[bytes] = []
        for prefix, content, bounds in encoded:
            if own := content[bounds[file] : bounds[file + 1]]:
                parts += prefix, own, bytes(-len(own) % 8)
        return b"".join(parts)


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


def _span_fields(trace: Trace, name: Field, delegate_name: Field, metadata: Field) -> list[Field]:
    spans = trace.spans
    start, end = stored_times(trace)
    return [
        name,
        Field(ProfileEvent.CHAIN, spans.chain, "<i4"),
        Field(ProfileEvent.HANDLE, spans.handle, "<i4", -1),
        Field(ProfileEvent.DELEGATE_ID, spans.delegate_id, "<i4", -1),
        delegate_name,
        metadata,
        Field(ProfileEvent.START, start, "<i8"),
        Field(ProfileEvent.END, end, "<i8"),
    ]


def _allocation_fields(trace: Trace) -> list[Field]:
    return [
        Field(AllocationEvent.ALLOCATOR, trace.allocations.allocator, "<i4"),
        Field(AllocationEvent.SIZE, trace.allocations.size, "<u8"),
    ]


def _value_fields(trace: Trace, *references: Field) -> list[Field]:
    numbers = [(value.chain, value.handle, value.delegate_id) for value in trace.values]
    chain, handle, delegate_id = np.array(numbers, np.int64).reshape(-1, 3).T
    return [
        # An unset chain, -1, becomes the unsigned 2**64 - 1.
        Field(DebugEvent.CHAIN, chain, "<i8"),
        Field(DebugEvent.HANDLE, handle, "<i4", -1),
        Field(DebugEvent.DELEGATE_ID, delegate_id, "<i4", -1),
        *references,
    ]


def _entries(buffers: list[DebugBuffer]) -> tuple[Column, Stamps]:
    """The Value tables. Those that differ only in their numbers are copies of one built table."""
    groups: dict[tuple[int, object], tuple[list[int], list[int]]] = {}
    entry_rows: list[int] = []
    offsets = (offset for buffer in buffers for offset in buffer.offsets)
    values = [(file, stored) for file, buffer in enumerate(buffers) for stored in buffer.stored]
    for row, (file, stored) in enumerate(values):
        entry_rows.append(NONE if stored.kind == Kind.NO_ENTRY else row)
        if stored.kind == Kind.NO_ENTRY:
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
        rows, numbers = groups.setdefault((file, form), ([], []))
        rows.append(row)
        numbers += islice(offsets, len(tensors))
        numbers += filter(None, scalars)
    templates: dict[object, Template] = {}
    stamped = []
    for (file, shape), (rows, numbers) in groups.items():
        if shape not in templates:
            templates[shape] = _template(values[rows[0]][1], numbers)
        stamped.append((file, templates[shape], rows, numbers))
    return np.array(entry_rows, np.int64), Stamps(stamped, len(buffers))


def _template(stored: StoredValue, numbers: list[int]) -> Template:
    builder = Builder(256)
    root, holes = built.add_value(builder, stored, iter(numbers))
    content = _content(builder)
    return Template(content, len(content) - root, [len(content) - hole for hole in holes])


def _allocators(trace: Trace) -> tuple[Column, Blobs]:
    """Each block's list of allocators. A file holds each distinct list once."""
    rows, count = np.full(len(trace.blocks), NONE), 0
    distinct: list[dict[tuple[str | None, ...], int]] = [{} for _ in trace.boots]
    for block in sorted(trace.allocators):
        own, names = distinct[trace.blocks.boot[block]], tuple(trace.allocators[block])
        if names not in own:
            own[names], count = count, count + 1
        rows[block] = own[names]
    blobs = {lists: _allocator_lists(lists) for lists in set(map(tuple, distinct))}
    return rows, Blobs([blobs[tuple(own)] for own in distinct])


def _allocator_lists(lists: tuple[tuple[str | None, ...], ...]) -> tuple[bytes, list[int]]:
    builder = Builder(256)
    string = built.string_adder(builder)
    places = [built.add_allocators(builder, map(string, names)) for names in lists]
    content = _content(builder)
    return content, [len(content) - place for place in places]


def _content(builder: Builder) -> bytes:
    builder.Prep(8, 0)
    return bytes(builder.Bytes[builder.Head() :])
