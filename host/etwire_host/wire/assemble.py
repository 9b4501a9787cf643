"""Builds one boot's Trace: resolves names, blocks and tracks, and turns ticks into nanoseconds."""

from collections.abc import Callable, Iterator, Mapping
from typing import TypeVar

import numpy as np

from etwire import control

from ..core.errors import OVERFLOW_HINT
from ..model.columns import (
    NONE,
    Allocations,
    Blocks,
    Column,
    Counters,
    Marks,
    Sends,
    Spans,
    Table,
    distinct_or_all,
)
from ..model.trace import (
    FIRST_TASK_ID,
    UNNAMED,
    Boot,
    Gap,
    IncompleteSpan,
    Loss,
    Trace,
    Track,
    Value,
)
from . import raw
from .allocators import number_allocators
from .batch import Batch, decode_batch
from .ledger import BootAccount
from .losses import account, errors_of, find_gaps, superseded
from .raw import TRACK_BITS, Placed, track_of
from .tensor_bytes import read_tensors
from .unended import unended

_BATCH_CHARACTERS = 1 << 18
_DEFAULT_BLOCK = 0
_MARK_OF_COMMAND = {control.PAUSE: "etwire: paused", control.RESUME: "etwire: resumed"}
TableT = TypeVar("TableT", bound=Table)
PlacedT = TypeVar("PlacedT", bound=Placed)


def assemble(
    boot: BootAccount,
    events: dict[int, bytes],
    data: Mapping[int, bytes],
    advance: Callable[[int], None],
) -> Trace:
    """`advance` is told of each piece of work done, in characters."""
    batches = list(_batches(boot, events, advance))
    if not batches:
        frames = max(boot.lost_frames, int(bool(data)))
        loss = Loss(frames, None if frames else 0)
        facts = Boot(id=boot.id, terminated=boot.ended, loss=loss, errors=dict(boot.errors))
        return Trace(boots=[facts])
    return _Assembly(boot, batches, data).trace()


def _batches(
    boot: BootAccount, events: dict[int, bytes], advance: Callable[[int], None]
) -> Iterator[Batch]:
    numbers = sorted(events)
    sizes = np.cumsum([len(events[number]) for number in numbers], dtype=np.int64)
    last: Batch | None = None
    for group in np.split(numbers, np.flatnonzero(np.diff(sizes // _BATCH_CHARACTERS)) + 1):
        frames = [(number, events.pop(number)) for number in group.tolist()]
        batch = decode_batch(frames, last.next_item if last else 0, last.clock if last else None)
        advance(sum(len(body) for _, body in frames))
        for number in set(group.tolist()).difference(
            batch.frames.sequence.tolist() if batch else ()
        ):
            boot.strike(number)
        if batch:
            yield (last := batch)


class _Assembly:
    def __init__(self, boot: BootAccount, batches: list[Batch], data: Mapping[int, bytes]):
        self._boot, self._batches, self._data = boot, batches, data
        self._clock = batches[0].clock
        self._text_of = {number << TRACK_BITS: name for number, name in boot.names.items()}
        for batch in batches:
            self._text_of |= batch.names
        self._names: dict[str, int] = {}
        self._findings: list[str] = []
        self._frames = self._joined("frames", raw.FrameFacts)
        self._superseded = superseded(self._frames)

        self._metadata = [b""]
        self._spans = self._events("spans", raw.RawSpans)
        self._detailed_rows, self._details = self._of_kept_spans(self._joined_details())
        self._values = self._events("values", raw.RawValues)
        self._allocations = self._fitting(self._events("allocations", raw.RawAllocations))
        self._allocators = self._joined("allocators", raw.RawAllocations)
        self._counters = self._events("counters", raw.RawCounters)
        self._marks = self._events("marks", Placed)
        self._sends = self._events("sends", raw.RawSpans)
        self._opens = self._joined("opens", raw.RawOpens)
        # A time given as before the first reading belongs to an earlier lap of the clock.
        self._shift = self._clock.period if self._earliest_given() < 0 else 0

    def trace(self) -> Trace:
        tracks = self._number_tracks()
        blocks = self._number_blocks()
        self._marks = self._with_commands(self._marks)
        incomplete = self._incomplete()
        self._merge_tracks()
        allocators, allocator_ids = number_allocators(
            self._allocators, self._allocations, self._block_rows, self._text
        )
        values, lost_values = self._read_values()
        boot, damaged = self._account(len(lost_values), len(blocks))
        damaged[self._block_rows(np.array(lost_values, np.int32))] = True
        return Trace(
            blocks=Blocks.of(name=blocks.name, bundled_index=blocks.bundled_index, damaged=damaged),
            allocators=allocators,
            spans=self._read_spans(),
            values=values,
            allocations=Allocations.of(
                allocator=allocator_ids,
                size=self._allocations.size,
                time=self._ns(self._allocations.tick),
                **self._place(self._allocations),
            ),
            counters=Counters.of(value=self._counters.value, **self._instant(self._counters)),
            marks=Marks.of(**self._instant(self._marks)),
            sends=Sends.of(
                start=self._ns(self._sends.start),
                end=self._ns(self._sends.tick),
                **self._place(self._sends),
            ),
            incomplete=incomplete,
            tracks=tracks,
            boots=[boot],
            findings=self._findings,
            metadata=self._metadata,
            names=list(self._names),
        )

    def _joined(self, name: str, kind: type[TableT]) -> TableT:
        return kind.concatenate([vars(batch).pop(name) for batch in self._batches])

    def _events(self, name: str, kind: type[PlacedT]) -> PlacedT:
        table = self._joined(name, kind)
        if not self._superseded.any():
            return table
        frame = np.searchsorted(self._frames.first_item, table.item, side="right") - 1
        return table.take(~self._superseded[frame])

    def _joined_details(self) -> raw.SpanDetails:
        rows = []
        for batch in self._batches:
            own = batch.details.metadata
            rows.append(np.where(own == NONE, 0, own + len(self._metadata)))
            self._metadata += batch.metadata
        details = self._joined("details", raw.SpanDetails)
        metadata = np.where(details.is_delegate, np.concatenate(rows), NONE)
        return raw.SpanDetails.of(**(vars(details) | {"metadata": metadata}))

    def _fitting(self, allocations: raw.RawAllocations) -> raw.RawAllocations:
        oversized = dict(pair for batch in self._batches for pair in batch.oversized)
        is_oversized = np.isin(allocations.item, list(oversized))
        shown = allocations.take(np.flatnonzero(is_oversized)[:5])
        for item, key, number in zip(shown.item, shown.name, shown.allocator, strict=True):
            allocator = self._text(int(key)) if key > 0 else f"allocator {number}"
            self._findings.append(
                f"address space overflow: an allocation of {oversized[item]:,} bytes from "
                f"{allocator} cannot fit ETDump's 64 bits, and is left out; {OVERFLOW_HINT}"
            )
        return allocations.take(~is_oversized) if oversized else allocations

    def _earliest_given(self) -> int:
        ends = self._spans.tick[self._detailed_rows] - self._details.end_offset
        return int(min(self._spans.start.min(initial=0), ends.min(initial=0)))

    def _of_kept_spans(self, details: raw.SpanDetails) -> tuple[Column, raw.SpanDetails]:
        rows = np.searchsorted(self._spans.item, details.item)
        is_kept = np.append(self._spans.item, NONE)[rows] == details.item if len(rows) else []
        return rows[is_kept], details.take(np.asarray(is_kept, np.bool_))

    # Names, tracks, blocks and time

    def _text(self, key: int) -> str:
        return self._text_of.get(key, f"<unknown:{key >> TRACK_BITS}>")

    def _index(self, text: str) -> int:
        return self._names.setdefault(text, len(self._names))

    def _name_indexes(self, keys: Column) -> Column:
        lookup = np.full(keys.max(initial=0) + 1, NONE, np.int32)
        is_used = np.zeros(len(lookup), np.bool_)
        is_used[keys] = True
        for key in np.flatnonzero(is_used[1:]).tolist():
            lookup[key + 1] = self._index(self._text(key + 1))
        return lookup[keys]

    def _all_events(self) -> list[Placed]:
        return [
            self._spans,
            self._values,
            self._allocations,
            self._counters,
            self._marks,
            self._sends,
        ]

    def _number_tracks(self) -> list[Track]:
        lanes = self._joined("lanes", Placed)
        lanes = lanes.take(lanes.name > 0)  # a task is named after its first step has begun
        lane_names = dict(zip(lanes.thread[::-1].tolist(), lanes.name[::-1].tolist(), strict=True))
        used = {0, *self._frames.track.tolist()}
        for table in (*self._all_events(), self._opens):
            used.update(np.flatnonzero(np.bincount(distinct_or_all(table.thread))).tolist())
        self._threads = np.array(sorted(used), np.int32)
        tracks: list[Track] = []
        for thread in sorted(used):
            lane, number = divmod(thread, 1 << TRACK_BITS)
            if lane:
                name = self._text(lane_names[thread]) if lane_names.get(thread) else f"task {lane}"
                thread_id = FIRST_TASK_ID + sum(t.thread_id >= FIRST_TASK_ID for t in tracks)
            else:
                name = self._text(int(raw.name_key(number, 1))) if number else "main"
                thread_id = number + 1
            tracks.append(Track(0, thread_id, name))
        return tracks

    def _number_blocks(self) -> raw.RawBlocks:
        """Blocks in the order in which they began, each as the track that began it tells it."""
        mentions = self._joined("blocks", raw.RawBlocks)
        held = (self._spans, self._values, self._allocations, self._allocators)
        if not any((distinct_or_all(table.block) == _DEFAULT_BLOCK).any() for table in held):
            mentions = mentions.take(mentions.block != _DEFAULT_BLOCK)
        is_hearsay = track_of(mentions.block) != track_of(mentions.thread)
        mentions = mentions.take(np.argsort(is_hearsay, kind="stable"))
        self._block_keys, first = np.unique(mentions.block, return_index=True)
        blocks = mentions.take(first)
        has_one_creator = len(np.unique(track_of(blocks.block))) < 2
        began = blocks.block if has_one_creator else np.where(blocks.block, blocks.tick, -1)
        order = np.argsort(began, kind="stable")
        self._row_of_key = np.append(np.argsort(order), NONE).astype(np.int32)
        blocks = blocks.take(order)
        names = self._name_indexes(np.maximum(blocks.name, 0))
        for row in np.flatnonzero(blocks.name < 0).tolist():
            key = int(blocks.block[row])
            names[row] = self._index(f"<unknown:{key >> TRACK_BITS}>" if key else "Default")
        return raw.RawBlocks.of(name=names, bundled_index=blocks.bundled_index)

    def _block_rows(self, keys: Column) -> Column:
        """NONE for what came before the first block, if that is nothing that ETDump holds."""
        at = np.searchsorted(self._block_keys, keys)
        at[np.append(self._block_keys, NONE)[at] != keys] = NONE
        return self._row_of_key[at]

    def _ns(self, ticks: Column) -> Column:
        hz = self._clock.hz
        if len(ticks) and (int(ticks.max()) + self._shift) * 10**9 // hz >> 63:
            finding = "some times pass 2**63 ns and are wrong: check the clock's rate"
            self._findings += [finding] * (finding not in self._findings)
        ticks = ticks + self._shift
        if 10**9 % hz == 0:
            return np.multiply(ticks, 10**9 // hz, out=ticks)
        seconds, rest = np.divmod(ticks, hz)
        return seconds * 10**9 + rest * 10**9 // hz

    def _merge_tracks(self) -> None:
        """With several tracks, order events by time; each track keeps the order that it wrote."""
        self._order_of: Callable[[Column], Column] = lambda items: items
        if not self._frames.track.any():
            return
        tables = self._all_events()
        items = np.concatenate([table.item for table in tables])
        as_sent = np.argsort(items, kind="stable")
        items = items[as_sent]
        ticks = np.concatenate([table.tick for table in tables])[as_sent]
        tracks = np.concatenate([track_of(table.thread) for table in tables])[as_sent]
        for track in np.unique(self._frames.track).tolist():
            ticks[tracks == track] = np.maximum.accumulate(ticks[tracks == track])
        ranks = np.empty(len(items), np.int64)
        ranks[np.argsort(ticks, kind="stable")] = np.arange(len(items))
        self._order_of = lambda wanted: ranks[np.searchsorted(items, wanted)]
        self._values = self._in_order(self._values)
        self._allocations = self._in_order(self._allocations)
        self._counters = self._in_order(self._counters)
        self._marks = self._in_order(self._marks)

    def _in_order(self, table: PlacedT) -> PlacedT:
        return table.take(np.argsort(self._order_of(table.item)))

    def _place(self, table: Placed) -> dict[str, Column]:
        def mapped(values: Column, rows_of: Callable[[Column], Column]) -> Column:
            return np.broadcast_to(rows_of(distinct_or_all(values)), len(values))

        return {
            "order": self._order_of(table.item),
            "block": mapped(table.block, self._block_rows),
            "track": mapped(table.thread, lambda t: np.searchsorted(self._threads, t).astype("i4")),
        }

    def _instant(self, table: Placed) -> dict[str, Column]:
        named = {"name": self._name_indexes(table.name), "time": self._ns(table.tick)}
        return named | self._place(table)

    # Events

    def _read_spans(self) -> Spans:
        spans = self._spans
        columns = self._place(spans) | {"name": self._name_indexes(spans.name)}
        ends = spans.tick
        rows, details = self._detailed_rows, self._details
        if len(rows):
            for name in ("chain", "handle", "delegate_id", "metadata"):
                columns[name] = np.full(len(spans), 0 if name == "handle" else NONE, np.int32)
                columns[name][rows] = getattr(details, name)
            delegates = rows[details.is_delegate]
            columns["delegate_name"] = np.full(len(spans), NONE, np.int32)
            columns["delegate_name"][delegates] = columns["name"][delegates]
            columns["name"][delegates] = NONE
            ends = ends.copy()
            ends[rows] -= details.end_offset
        table = Spans.of(start=self._ns(spans.start), end=self._ns(ends), **columns)
        return table.take(np.argsort(table.order)) if self._frames.track.any() else table

    def _read_values(self) -> tuple[list[Value], list[int]]:
        """The values, and the block keys of those whose tensors did not arrive whole."""
        table = self._values
        columns = self._place(table) | {"time": self._ns(table.tick), "data": table.content}
        columns |= {name: getattr(table, name) for name in ("chain", "handle", "delegate_id")}
        columns |= {"is_output": table.is_output, "key": table.name, "block_key": table.block}
        values, lost = [], []
        for row in zip(*(each.tolist() for each in columns.values()), strict=True):
            given = dict(zip(columns, row, strict=True))
            key, block_key = given.pop("key"), given.pop("block_key")
            if isinstance(given["data"], raw.TensorBytes):
                given["data"] = read_tensors(given["data"], self._data)
            if given["data"] is None:
                lost.append(block_key)
            else:
                values.append(Value(delegate_name=self._text(key) if key else None, **given))
        return values, lost

    def _with_commands(self, marks: Placed) -> Placed:
        """A pause shows as marks, so that the silence is not taken for idleness."""
        acks = [ack for batch in self._batches for ack in batch.acks if ack.done]
        acks = [ack for ack in acks if ack.command in _MARK_OF_COMMAND]
        if not acks:
            return marks
        first_free = max(max(self._text_of, default=0), marks.name.max(initial=0)) + 1
        self._text_of |= {first_free + code: text for code, text in _MARK_OF_COMMAND.items()}
        _, commands, _, items, ticks, blocks = map(np.array, zip(*acks, strict=True))
        added = Placed.of(item=items, tick=ticks, block=blocks, name=first_free + commands)
        marks = Placed.concatenate([marks, added])
        return marks.take(np.argsort(marks.item))

    def _incomplete(self) -> list[IncompleteSpan]:
        opens = unended(self._opens, self._spans)
        names = [
            f"#{number}" if number != NONE else self._text(key) if key else UNNAMED
            for key, number in zip(opens.name.tolist(), opens.delegate_id.tolist(), strict=True)
        ]
        tracks = np.searchsorted(self._threads, opens.thread).tolist()
        return list(map(IncompleteSpan, tracks, names, self._ns(opens.start).tolist()))

    def _account(self, lost_values: int, block_count: int) -> tuple[Boot, Column]:
        frames = self._frames
        tally = next((b.end_tally for b in self._batches[::-1] if b.end_tally is not None), None)
        gaps, last_missing = find_gaps(frames, self._boot, self._ns)
        accounts = account(frames, last_missing, tally)
        events = accounts.lost_events
        if tally is None and self._boot.damaged_after:
            gaps.append(Gap(self._boot.damaged_after, int(self._ns(frames.last_tick).max()), None))
            events = None

        damaged = np.zeros(block_count + 1, np.bool_)  # the last stands for NONE
        for keys in accounts.damaged_blocks:
            first, last = self._block_rows(np.array([keys[0] or _DEFAULT_BLOCK, keys[1]]))
            damaged[max(first, 0) : last + 1] = True
        damaged[block_count - 1] |= tally is None
        statuses: dict[int, raw.Status] = {}
        for batch in self._batches:
            statuses |= batch.statuses
        boot = Boot(
            id=self._boot.id,
            hz=self._clock.hz,
            address_bits=next((status.address_bits for status in statuses.values()), None),
            terminated=tally is not None,
            loss=Loss(
                sum(g.frames for g in gaps), None if events is None else events + lost_values
            ),
            gaps=tuple(gaps),
            errors=errors_of(list(statuses.values())) | self._boot.errors,
            values_withheld=any(status.values_withheld for status in statuses.values()),
            probe_numbers={
                text: key >> TRACK_BITS
                for key, text in self._text_of.items()
                if key >> TRACK_BITS >= raw.FIRST_NUMBERED
            },
            facts={name: fact for batch in self._batches for name, fact in batch.facts.items()},
        )
        return boot, damaged[:-1]
