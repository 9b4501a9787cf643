"""Reads an ETDump's bytes into a Trace, and leaves its times as they are stored."""

from collections.abc import Callable
from itertools import islice

import numpy as np

from ...core.errors import FormatError
from ...core.text import counted
from ...model.columns import Allocations, Blocks, Column, Spans
from ...model.trace import Trace, Value
from .schema import IDENTIFIER, ONLY_FIELD, AllocationEvent, Event, ProfileEvent, Root, RunData
from .tables import Buffer, Damaged, Tables
from .value_reader import ValueReader

HEADER_SIZE = 12
_EVENTS_AT_ONCE = 1 << 16  # keeps the temporary arrays in the processor's cache


def is_etdump(head: bytes) -> bool:
    """Whether a file's first bytes are an ETDump's, with or without the size prefix."""
    # The root's offset holds control characters, unlike text that happens to say ED00 there.
    return any(head[at : at + 4] == IDENTIFIER and min(head[at - 4 : at]) < 9 for at in (8, 4))


def read_etdump(
    data: bytes,
    debug_buffer: bytes | None = None,
    source: str = "the input",
    progress: Callable[[int, int], None] | None = None,
) -> Trace:
    if not is_etdump(data):
        raise FormatError(f"{source} is not an ETDump: it lacks the identifier ED00")
    root_at = 4 if data[8:HEADER_SIZE] == IDENTIFIER else 0
    size = int.from_bytes(data[:root_at], "little") + 4
    if size > len(data):
        raise FormatError(
            f"{source} is an ETDump cut short, with {len(data):,} of its {size:,} bytes: "
            "copy it again"
        )
    buffer = Buffer(data)
    try:
        root = Tables(buffer, buffer.follow(np.array([root_at])))
        trace = _read(root, ValueReader(debug_buffer), progress)
    except Damaged as error:
        raise FormatError(
            f"{source} is a damaged ETDump ({error}): copy it again, in binary mode"
        ) from None
    if root_at and data.count(0, size) < len(data) - size:
        trace.notes.append(f"ignored {counted(len(data) - size, 'byte')} after the ETDump's end")
    return trace


def _read(
    root: Tables, value_reader: ValueReader, progress: Callable[[int, int], None] | None
) -> Trace:
    names: dict[bytes, int] = {}
    metadata: dict[bytes, int] = {}
    *_, runs = root.lists(Root.RUN_DATA)
    has_events, counts, all_events = runs.lists(RunData.EVENTS)
    blocks = Blocks.of(
        name=runs.interned(RunData.NAME, names),
        bundled_index=runs.scalars(RunData.BUNDLED_INDEX, "<i4", -1),
        lists_events=has_events & (counts == 0),
    )
    block_of = np.repeat(np.arange(len(runs), dtype=np.int32), counts)
    spans, allocations = [], []
    values: list[Value] = []
    unknown = 0
    for first in range(0, len(all_events), _EVENTS_AT_ONCE):
        rows = slice(first, first + _EVENTS_AT_ONCE)
        events = Tables(root.buffer, all_events.positions[rows])
        block, order = block_of[rows], np.arange(first, first + len(events))
        is_span, found = events.children(Event.PROFILE)
        spans.append(_spans(found, block[is_span], order[is_span], names, metadata))
        is_allocation, found = events.children(Event.ALLOCATION)
        allocations.append(_allocations(found, block[is_allocation], order[is_allocation]))
        is_value, found = events.children(Event.DEBUG)
        values += value_reader.read(found, block[is_value], order[is_value])
        unknown += int(np.count_nonzero(~(is_span | is_allocation | is_value)))
        if progress:
            size = len(root.buffer.data)
            progress(size * (first + len(events)) // len(all_events), size)
    del all_events, block_of  # The use of memory peaks while the columns are joined.
    findings = value_reader.findings()
    if unknown:
        findings.append(f"skipped {counted(unknown, 'event')} of no known kind")
    return Trace(
        names=list(map(root.buffer.text, names)),
        metadata=list(metadata),
        blocks=blocks,
        allocators=_allocators(runs),
        spans=Spans.concatenate(spans),
        values=values,
        allocations=Allocations.concatenate(allocations),
        findings=findings,
        etdump_version=int(root.scalars(Root.VERSION, "<u4")[0]),
    )


def _spans(
    events: Tables,
    block: Column,
    order: Column,
    names: dict[bytes, int],
    metadata: dict[bytes, int],
) -> Spans:
    return Spans.of(
        block=block,
        order=order,
        start=events.scalars(ProfileEvent.START, "<i8"),
        end=events.scalars(ProfileEvent.END, "<i8"),
        name=events.interned(ProfileEvent.NAME, names),
        delegate_name=events.interned(ProfileEvent.DELEGATE_NAME, names),
        delegate_id=events.scalars(ProfileEvent.DELEGATE_ID, "<i4", -1),
        metadata=events.interned(ProfileEvent.METADATA, metadata),
        chain=events.scalars(ProfileEvent.CHAIN, "<i4"),
        handle=events.scalars(ProfileEvent.HANDLE, "<i4", -1),
    )


def _allocations(events: Tables, block: Column, order: Column) -> Allocations:
    return Allocations.of(
        block=block,
        order=order,
        allocator=events.scalars(AllocationEvent.ALLOCATOR, "<i4"),
        size=events.scalars(AllocationEvent.SIZE, "<u8"),
    )


def _allocators(runs: Tables) -> dict[int, list[str | None]]:
    present, counts, allocators = runs.lists(RunData.ALLOCATORS)
    names = iter(allocators.strings(ONLY_FIELD))
    return {block: list(islice(names, counts[block])) for block in np.flatnonzero(present).tolist()}
