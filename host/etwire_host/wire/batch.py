"""Reads a batch of event frames into raw tables."""

import struct
from collections.abc import Iterator, Sequence

import numpy as np

from etwire import wire

from ..model.columns import NONE, Column
from .raw import (
    DROPS,
    TRACK_BITS,
    Ack,
    ClockDescription,
    FrameFacts,
    Placed,
    RawAllocations,
    RawBlocks,
    RawCounters,
    RawOpens,
    RawSpans,
    RawValues,
    SpanDetails,
    Status,
    TensorBytes,
    Told,
    name_key,
    track_of,
)
from .records import COUNT_MASK, Malformed, Records

_INT32 = -(1 << 31), (1 << 31) - 1
_LAST_NAME = 0xFFFF
_INT, _BOOL, _DOUBLE, _LONG, _TENSOR, _TENSOR_LIST = range(6)


def decode_batch(
    frames: Sequence[tuple[int, bytes]], first_item: int = 0, clock: ClockDescription | None = None
) -> "Batch | None":
    """Decode (sequence, body) pairs. A frame that breaks the format is left out, as if lost."""
    while frames:
        try:
            return Batch(frames, first_item, clock)
        except Malformed as fault:
            frames = [frame for at, frame in enumerate(frames) if at not in fault.frames]
    return None


class Batch:
    def __init__(
        self,
        frames: Sequence[tuple[int, bytes]],
        first_item: int,
        clock: ClockDescription | None,
        frame_counts: Sequence[int] = (),
    ) -> None:
        """With `frame_counts`, the frames are those of several boots that have the same clock."""
        counts = frame_counts or [len(frames)]
        self.told = [Told() for _ in counts]
        self._boot_of_frame = np.repeat(np.arange(len(counts)), counts)
        self._records = records = Records([body for _, body in frames])
        self._sequences = [sequence for sequence, _ in frames]
        self._first_item = first_item
        self.next_item = first_item + records.item_count
        self.clock = self._read_clock(clock)
        self.metadata: list[bytes] = []
        self.oversized: list[tuple[int, int]] = []  # allocations past 64 bits: item, size

        tracks = records.bounded(records.heads, 6, 0, (1 << TRACK_BITS) - 1)
        self._track = tracks[records.frame]
        self._thread = self._carried(wire.LANE, 7, _LAST_NAME) << TRACK_BITS | self._track
        self._block = self._carried(wire.BLOCK, 8, _INT32[1])
        cells = records.cells()
        self._ticks = self._read_ticks(cells[0], cells[2])

        self.spans, self.details = self._read_spans(cells[0], cells[1], cells[3])
        self.opens = self._read_opens()
        self.sends = self._read_sends()
        self.marks = Placed.of(**self._placed(records.rows(wire.MARK), 1))
        self.counters = self._read_counters()
        self.values = self._read_values()
        self.allocators, self.allocations = self._read_allocations()
        self.blocks = self._read_blocks()
        self.lanes = Placed.of(**self._placed(records.rows(wire.LANE), 2))
        self._read_bookkeeping()
        del self._records, self._ticks, self._track, self._thread, self._block, self._boot_of_frame

    def _read_clock(self, known: ClockDescription | None) -> ClockDescription:
        records, heads = self._records, self._records.heads
        hz = records.bounded(heads, 1, 1, 10**10) * 10 ** records.bounded(heads, 2, 0, 9)
        records.require(heads, (hz > 0) & (hz <= 9 * 10**9))
        mantissa, exponent = records.bounded(heads, 3, 0, 1 << 62), records.bounded(heads, 4, 0, 64)
        # A period too long for 64 signed bits is treated as if the clock never wrapped.
        is_reached = np.ldexp(mantissa.astype(float), exponent.astype(np.intc)) <= 2.0**62
        period = np.where(is_reached, mantissa << np.minimum(exponent, 62), 0)
        clock = known or ClockDescription(int(hz[0]), int(period[0]))
        records.require(heads, (hz == clock.hz) & (period == clock.period))
        return clock

    def _carried(self, tag: int, head_field: int, most: int) -> Column:
        """For each record, the latest value that was set by a frame's head or by a `tag` record."""
        records = self._records
        values = np.full(len(records.tags), NONE)
        values[records.heads] = records.bounded(records.heads, head_field, 0, most)
        values[records.rows(tag)] = records.bounded(records.rows(tag), 1, 0, most)
        setters = np.where(values == NONE, 0, np.arange(len(values)))
        return values[np.maximum.accumulate(setters)]

    def _read_ticks(self, cell_items: Column, cell_steps: Column) -> Column:
        """Each item's unwrapped time: a TIME record's, plus the steps since."""
        records = self._records
        steps = np.zeros(records.item_count, np.int64)
        timed = np.flatnonzero(records.is_timed)
        steps[records.first_item[timed]] = records.field(timed, 0)
        steps[cell_items] = cell_steps
        ticks = np.cumsum(steps, out=steps)
        times = records.rows(wire.TIME)
        at = records.first_item[times]
        absolute = records.field(times, 1) * self.clock.period + records.field(times, 2)
        ticks[at[0] :] += np.repeat(absolute - ticks[at], np.diff(at, append=len(ticks)))
        heads = records.first_item[records.heads]
        ticks[heads] = ticks[heads + 1]
        return ticks

    def _placed(self, rows: Column, name_field: int | None, lowest: int = 0) -> dict[str, Column]:
        items = self._records.first_item[rows]
        placed = {
            "item": items + self._first_item,
            "tick": self._ticks[items],
            "thread": self._thread[rows],
            "block": self._block[rows],
        }
        if name_field is not None:
            numbers = self._records.bounded(rows, name_field, lowest, _LAST_NAME)
            placed["name"] = name_key(self._track[rows], numbers)
        return placed

    def _nearest(self, offsets: Column) -> Column:
        period = self.clock.period
        return (offsets + period // 2) % period - period // 2 if period else offsets

    def _read_spans(
        self, cell_items: Column, cell_names: Column, cell_durations: Column
    ) -> tuple[RawSpans, SpanDetails]:
        records = self._records
        rows = records.rows(wire.SPAN)
        counts = records.field_counts[rows]
        elapsed = records.field(rows, 1) + records.field(rows, 3) * self.clock.period
        durations = np.zeros(records.item_count, np.int64)
        numbers = np.full(records.item_count, NONE, np.int32)
        durations[cell_items], numbers[cell_items] = cell_durations, cell_names
        durations[records.first_item[rows]] = np.where(counts > 7, self._nearest(elapsed), elapsed)
        numbers[records.first_item[rows]] = records.bounded(rows, 2, 0, _LAST_NAME)
        items = np.flatnonzero(numbers != NONE)
        threads = self._of_items(self._thread, items)
        spans = RawSpans.of(
            item=items + self._first_item,
            tick=self._ticks[items],
            start=self._ticks[items] - durations[items],
            thread=threads,
            block=self._of_items(self._block, items),
            name=name_key(track_of(threads), numbers[items]),
        )
        rows = rows[counts > 4]
        metadata = np.full(len(rows), NONE)
        for at in np.flatnonzero(records.has_payload(rows)).tolist():
            metadata[at] = len(self.metadata)
            self.metadata.append(records.payload(rows[at]))
        details = SpanDetails.of(
            item=records.first_item[rows] + self._first_item,
            chain=records.bounded(rows, 4, *_INT32),
            handle=records.bounded(rows, 5, *_INT32),
            is_delegate=records.field_counts[rows] > 6,
            delegate_id=records.bounded(rows, 6, *_INT32, default=NONE),
            end_offset=self._nearest(records.field(rows, 7)),
            metadata=metadata,
        )
        if len(prefixed := self._read_prefixes(numbers != NONE, details)):
            details = SpanDetails.concatenate([details, prefixed])
            details = details.take(np.argsort(details.item, kind="stable"))
        return spans, details

    def _read_prefixes(self, is_span: Column, own: SpanDetails) -> SpanDetails:
        """What DELEGATE and INSTRUCTION records say of the span that follows them."""
        records = self._records
        rows = np.flatnonzero((records.tags == wire.DELEGATE) | (records.tags == wire.INSTRUCTION))
        items = records.first_item[rows]
        records.require(rows, np.append(is_span, False)[items])
        records.require(rows, ~np.isin(items + self._first_item, own.item))
        values = records.bounded(rows, 0, NONE, _INT32[1])
        is_new = np.diff(items, prepend=NONE) != 0
        place, count = np.cumsum(is_new) - 1, int(is_new.sum())
        of_delegate = records.tags[rows] == wire.DELEGATE
        is_delegate = np.zeros(count, np.bool_)
        ids, chains, handles = np.full(count, NONE), np.full(count, NONE), np.zeros(count, np.int64)
        is_delegate[place[of_delegate]], ids[place[of_delegate]] = True, values[of_delegate]
        place, values = place[~of_delegate], values[~of_delegate]
        chains[place], handles[place] = np.divmod(values, 1 << wire.HANDLE_BITS)
        return SpanDetails.of(
            item=items[is_new] + self._first_item,
            chain=chains,
            handle=handles,
            is_delegate=is_delegate,
            delegate_id=ids,
            end_offset=np.zeros(count, np.int64),
            metadata=np.full(count, NONE),
        )

    def _of_items(self, by_record: Column, items: Column) -> Column:
        if by_record.min() == by_record.max():  # a constant takes no memory
            return by_record[0]
        return np.repeat(by_record.astype(np.int32), self._records.items)[items]

    def _read_opens(self) -> RawOpens:
        records = self._records
        rows = records.rows(wire.OPEN)
        placed = self._placed(rows, 2)
        elapsed = records.field(rows, 1) + records.field(rows, 3) * self.clock.period
        return RawOpens.of(
            start=placed["tick"] - elapsed,
            delegate_id=records.bounded(rows, 4, *_INT32),
            token=records.field(rows, 5),
            **placed,
        )

    def _read_sends(self) -> RawSpans:
        records = self._records
        rows = records.rows(wire.SEND)
        starts = self._ticks[records.first_item[records.heads[records.frame[rows]]]]
        sends = RawSpans.of(start=starts, **self._placed(rows, None))
        rows = records.rows(wire.LOGGING)
        if not len(rows):
            return sends
        placed = self._placed(rows, None)
        starts = placed["tick"] - records.bounded(rows, 1, 0, 1 << 62)
        placed["tick"] = placed["tick"] + records.field(rows, 2).clip(0, wire.BIAS)
        logging = RawSpans.of(start=starts, **placed)
        sends = RawSpans.concatenate([sends, logging.take(logging.tick > logging.start)])
        return sends.take(np.argsort(sends.item))

    def _number(self, row: int, kind: int, value: int) -> bool | int | float:
        if kind in (_INT, _BOOL):
            return bool(value) if kind == _BOOL else value
        payload = self._records.payload(row)
        if kind not in (_DOUBLE, _LONG) or len(payload) != 8:
            raise Malformed([self._records.frame[row]])
        number: int | float = struct.unpack("<d" if kind == _DOUBLE else "<q", payload)[0]
        return number

    def _read_counters(self) -> RawCounters:
        rows = self._records.rows(wire.COUNTER)
        kinds = self._records.bounded(rows, 2, _INT, _LONG)
        values = self._records.field(rows, 3).astype(np.float64)
        for at in np.flatnonzero(kinds > _BOOL).tolist():
            values[at] = self._number(rows[at], kinds[at], 0)
        return RawCounters.of(value=values, **self._placed(rows, 1))

    def _read_values(self) -> RawValues:
        records = self._records
        rows = records.rows(wire.VALUE)
        kinds = records.bounded(rows, 6, _INT, _TENSOR_LIST)
        numbers, frames = records.field(rows, 7), records.bounded(rows, 8, 0, 0xFFFFFF)
        contents = np.empty(len(rows), np.object_)
        each = zip(*(c.tolist() for c in (rows, kinds, numbers, frames)), strict=True)
        for at, (row, kind, number, frame_count) in enumerate(each):
            if kind < _TENSOR:
                contents[at] = self._number(row, kind, number)
                continue
            listed = records.fields(row)[9:10] if kind == _TENSOR_LIST else [1]
            contents[at] = TensorBytes(
                is_list=kind == _TENSOR_LIST,
                inline=records.payload(row),
                first_frame=number,
                frames=frame_count,
                count=listed[0] if listed else None,
                sequence=self._sequences[records.frame[row]],
            )
        return RawValues.of(
            delegate_id=records.bounded(rows, 2, *_INT32),
            chain=records.bounded(rows, 3, *_INT32),
            handle=records.bounded(rows, 4, *_INT32),
            is_output=records.field(rows, 5) != 0,
            content=contents,
            **self._placed(rows, 1),
        )

    def _read_allocations(self) -> tuple[RawAllocations, RawAllocations]:
        records = self._records
        rows = records.rows(wire.ALLOCATOR)
        numbers = records.bounded(rows, 1, 1, _INT32[1])
        allocators = RawAllocations.of(allocator=numbers, **self._placed(rows, 2))
        rows = records.rows(wire.ALLOCATION)
        is_long = records.is_long(rows, 2)
        records.require(rows, is_long | (records.field(rows, 2) >= 0))
        for row in rows[is_long].tolist():
            if (size := records.fields(row)[2]) >> 64:
                self.oversized.append((int(records.first_item[row]) + self._first_item, size))
        return allocators, RawAllocations.of(
            allocator=records.bounded(rows, 1, 0, _INT32[1]),
            size=records.field(rows, 2).view(np.uint64),
            **self._placed(rows, 3, lowest=NONE),
        )

    def _read_blocks(self) -> RawBlocks:
        records = self._records
        parts = [
            RawBlocks.of(
                bundled_index=records.bounded(rows, name_field + 1, *_INT32),
                **self._placed(rows, name_field, lowest=NONE),
            )
            for rows, name_field in ((records.heads, 9), (records.rows(wire.BLOCK), 2))
        ]
        blocks = RawBlocks.concatenate(parts)
        return blocks.take(np.argsort(blocks.item))

    def _latest(self, rows: Column, keys: Column) -> Iterator[tuple[Told, int, int]]:
        """For each boot and key: the boot's Told, the key, and the last of the rows that has it."""
        boots = self._boot_of_frame[self._records.frame[rows]]
        pairs = zip(boots.tolist(), keys.tolist(), strict=True)
        for (boot, key), row in dict(zip(pairs, rows.tolist(), strict=True)).items():
            yield self.told[boot], key, row

    def _read_bookkeeping(self) -> None:
        records = self._records
        rows = records.rows(wire.NAME)
        keys = name_key(self._track[rows], records.bounded(rows, 1, 1, _LAST_NAME))
        boots = self._boot_of_frame[records.frame[rows]].tolist()
        for boot, key, name in zip(boots, keys.tolist(), records.payloads(rows), strict=True):
            self.told[boot].names[key] = name.decode(errors="surrogateescape")
        rows = records.rows(wire.FACT)
        for told, _, row in self._latest(rows, rows):
            told.facts[records.payload(row).decode(errors="replace")] = records.fields(row)[1]
        rows = records.rows(wire.ACK)
        placed = self._placed(rows, None)
        columns = (*(records.field(rows, i) for i in (1, 2)), records.field(rows, 3) != 0)
        columns += (placed["item"], placed["tick"], placed["block"])
        self.acks = [Ack(*fields) for fields in zip(*(c.tolist() for c in columns), strict=True)]
        rows = records.rows(wire.END)
        for told, tally, _ in self._latest(rows, records.field(rows, 1)):
            told.end_tally = tally

        rows = records.rows(wire.STATUS)
        for told, track, row in self._latest(rows, self._track[rows]):
            told.statuses[track] = Status(*records.fields(row)[1 : len(Status._fields) + 1])
        dropped = np.full(len(records.heads), NONE)
        causes = range(1, len(Status._fields) + 1)[DROPS]
        dropped[records.frame[rows]] = sum(records.bounded(rows, i, 0, 1 << 40) for i in causes)
        errors = np.full(len(records.heads), NONE)
        counts = (
            records.field(rows, i).clip(0, 1 << 40) for i in range(2, len(Status._fields) + 1)
        )
        errors[records.frame[rows]] = sum(counts)
        first_items = records.first_item[records.heads]
        self.frames = FrameFacts.of(
            sequence=self._sequences,
            track=self._track[records.heads],
            first_item=first_items + self._first_item,
            events_before=records.bounded(records.heads, 5, 0, COUNT_MASK),
            events=records.events_by_frame,
            first_tick=self._ticks[first_items],
            last_tick=self._ticks[np.append(first_items[1:], records.item_count) - 1],
            first_block=self._block[records.heads],
            last_block=self._block[np.append(records.heads[1:], len(records.tags)) - 1],
            dropped=dropped,
            errors=errors,
            boot=self._boot_of_frame,
        )
