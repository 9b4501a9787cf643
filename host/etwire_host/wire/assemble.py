"""Builds a Trace from batches: resolves names, blocks and tracks, and turns ticks into nanoseconds.

The batches are those of one boot, or one batch that holds several short boots.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from etwire import control

from ..core.errors import OVERFLOW_HINT
from ..model.columns import NONE, Allocations, Column, Counters, Marks, Sends, Spans, Table
from ..model.trace import UNNAMED, IncompleteSpan, Trace, Value
from . import raw
from .allocators import number_allocators
from .batch import Batch
from .boot_records import BootRecords
from .boot_stream import BootStream
from .frames import DATA
from .losses import EventCount
from .numbering import BOOT_SHIFT, BlockRows, Names, TrackRows, boot_of, in_boot
from .raw import Placed, track_of
from .tensor_bytes import read_tensors
from .unended import unended

_MARK_OF_COMMAND = {control.PAUSE: "etwire: paused", control.RESUME: "etwire: resumed"}
_FIRST_COMMAND_KEY = 1 << 21  # This is above the key of every name that a board can send.
TableT = TypeVar("TableT", bound=Table)
PlacedT = TypeVar("PlacedT", bound=Placed)


def assemble(streams: Sequence[BootStream], batches: list[Batch]) -> Trace:
    """Builds the Trace. It removes each table from the batches once joined, to free its memory."""
    return _Assembly(streams, batches).trace()


class _Assembly:
    def __init__(self, streams: Sequence[BootStream], batches: list[Batch]) -> None:
        self._streams, self._batches = streams, batches
        self._clock = batches[0].clock
        self._told = batches[0].told
        for batch in batches[1:]:
            self._told[0].names |= batch.told[0].names
            if batch.told[0].end_tally is not None:
                self._told[0].end_tally = batch.told[0].end_tally
        hosts = [stream.account.names for stream in streams]
        self._names = Names([told.names for told in self._told], hosts)
        self._findings: list[str] = []
        self._frames = self._joined("frames", raw.FrameFacts)
        self._count = EventCount(self._frames)

        self._metadata = [b""]
        self._spans = self._events("spans", raw.RawSpans)
        self._detailed_rows, self._details = self._of_kept_spans(self._joined_details())
        self._values = self._events("values", raw.RawValues)
        self._allocations = self._fitting(self._events("allocations", raw.RawAllocations))
        self._allocators = self._keyed(self._joined("allocators", raw.RawAllocations))
        self._counters = self._events("counters", raw.RawCounters)
        self._marks = self._keyed(self._with_commands(self._once(self._joined("marks", Placed))))
        self._sends = self._events("sends", raw.RawSpans)
        self._unended = self._find_unended()
        self._shifts = self._find_shifts()

        roots = np.arange(len(streams), dtype=np.int64) << BOOT_SHIFT
        threads = [table.thread for table in (*self._all_events(), self._unended)]
        threads += [roots, in_boot(self._frames.track, self._frames.boot)]
        self._tracks = TrackRows(threads, self._keyed(self._joined("lanes", Placed)), self._names)
        held = (self._spans, self._values, self._allocations, self._allocators)
        mentions = self._keyed(self._joined("blocks", raw.RawBlocks))
        self._blocks = BlockRows(mentions, (table.block for table in held))

    def trace(self) -> Trace:
        incomplete = self._incomplete()
        self._merge_tracks()
        allocators, allocator_ids = number_allocators(
            self._allocators, self._allocations, self._blocks.rows, self._names.text
        )
        values, lost_values = self._read_values()
        records = BootRecords(self._frames, self._count, self._blocks, lost_values, self._ns)
        boots = records.boots(self._streams, self._told, self._clock.hz)
        blocks = self._blocks.table(self._names, records.block_starts, records.damaged(boots))
        return Trace(
            blocks=blocks,
            allocators=allocators,
            spans=self._read_spans(),
            values=values,
            allocations=Allocations.of(
                allocator=allocator_ids,
                size=self._allocations.size,
                time=self._times(self._allocations, self._allocations.tick),
                **self._place(self._allocations),
            ),
            counters=Counters.of(value=self._counters.value, **self._instant(self._counters)),
            marks=Marks.of(**self._instant(self._marks)),
            sends=Sends.of(
                start=self._times(self._sends, self._sends.start),
                end=self._times(self._sends, self._sends.tick),
                **self._place(self._sends),
            ),
            incomplete=incomplete,
            tracks=self._tracks.tracks,
            boots=boots,
            findings=self._findings,
            metadata=self._metadata,
            names=list(self._names.rows),
        )

    # The batches' tables, joined

    def _joined(self, name: str, kind: type[TableT]) -> TableT:
        return kind.concatenate([vars(batch).pop(name) for batch in self._batches])

    def _events(self, name: str, kind: type[PlacedT]) -> PlacedT:
        return self._keyed(self._once(self._joined(name, kind)))

    def _frame_of(self, table: Placed) -> Column:
        return np.searchsorted(self._frames.first_item, table.item, side="right") - 1

    def _once(self, table: PlacedT) -> PlacedT:
        superseded = self._count.superseded
        return table.take(~superseded[self._frame_of(table)]) if superseded.any() else table

    def _keyed(self, table: PlacedT) -> PlacedT:
        """The table with keys that tell its boots apart."""
        if len(self._streams) == 1:
            return table
        boots = self._frames.boot[self._frame_of(table)]
        return replace(
            table,
            thread=in_boot(table.thread, boots),
            block=in_boot(table.block, boots),
            name=in_boot(table.name, np.where(table.name > 0, boots, 0)),
        )

    def _joined_details(self) -> raw.SpanDetails:
        rows = []
        for batch in self._batches:
            own = batch.details.metadata
            rows.append(np.where(own == NONE, 0, own + len(self._metadata)))
            self._metadata += batch.metadata
        details = self._joined("details", raw.SpanDetails)
        metadata = np.where(details.is_delegate, np.concatenate(rows), NONE)
        return raw.SpanDetails.of(**(vars(details) | {"metadata": metadata}))

    def _of_kept_spans(self, details: raw.SpanDetails) -> tuple[Column, raw.SpanDetails]:
        rows = np.searchsorted(self._spans.item, details.item)
        is_kept = np.append(self._spans.item, NONE)[rows] == details.item if len(rows) else []
        return rows[is_kept], details.take(np.asarray(is_kept, np.bool_))

    def _fitting(self, allocations: raw.RawAllocations) -> raw.RawAllocations:
        oversized = dict(pair for batch in self._batches for pair in batch.oversized)
        is_oversized = np.isin(allocations.item, list(oversized))
        shown = allocations.take(np.flatnonzero(is_oversized)[:5])
        for item, key, number in zip(shown.item, shown.name, shown.allocator, strict=True):
            allocator = self._names.text(int(key)) if key > 0 else f"allocator {number}"
            self._findings.append(
                f"address space overflow: an allocation of {oversized[item]:,} bytes from "
                f"{allocator} cannot fit ETDump's 64 bits, and is left out; {OVERFLOW_HINT}"
            )
        return allocations.take(~is_oversized) if oversized else allocations

    def _with_commands(self, marks: Placed) -> Placed:
        """Adds the host's commands as marks, so that a pause does not look like idleness."""
        acks = [ack for batch in self._batches for ack in batch.acks if ack.done]
        acks = [ack for ack in acks if ack.command in _MARK_OF_COMMAND]
        if not acks:
            return marks
        for told in self._told:
            told.names |= {
                _FIRST_COMMAND_KEY + code: text for code, text in _MARK_OF_COMMAND.items()
            }
        _, commands, _, items, ticks, blocks = map(np.array, zip(*acks, strict=True))
        added = Placed.of(item=items, tick=ticks, block=blocks, name=_FIRST_COMMAND_KEY + commands)
        marks = Placed.concatenate([marks, added])
        return marks.take(np.argsort(marks.item))

    def _find_unended(self) -> raw.RawOpens:
        if sieve := self._streams[0].sieve if len(self._streams) == 1 else None:
            return sieve.open_spans
        opens = self._keyed(self._joined("opens", raw.RawOpens))
        if len(self._streams) == 1:
            return unended(opens, self._spans)
        # A span without a name must not end one of another boot.
        spans = replace(self._spans, name=self._spans.name | _boot_bits(self._spans))
        left = unended(replace(opens, name=opens.name | _boot_bits(opens)), spans)
        return opens.take(np.isin(opens.item, left.item))

    def _all_events(self) -> list[Placed]:
        return [
            self._spans,
            self._values,
            self._allocations,
            self._counters,
            self._marks,
            self._sends,
        ]

    # Time and order

    def _find_shifts(self) -> Column:
        """Finds how far to shift each boot's times.

        A time that is given as before a boot's first reading is from before a wrap of the clock.
        """
        spans, rows = self._spans, self._detailed_rows
        early = np.append(
            np.flatnonzero(spans.start < 0), rows[spans.tick[rows] < self._details.end_offset]
        )
        shifts = np.zeros(len(self._streams), np.int64)
        shifts[boot_of(spans.thread[early])] = self._clock.period
        return shifts

    def _times(self, table: Placed, ticks: Column) -> Column:
        return self._ns(ticks, boot_of(table.thread))

    def _ns(self, ticks: Column, boots: Column) -> Column:
        hz = self._clock.hz
        if len(ticks) and (int(ticks.max()) + int(self._shifts.max())) * 10**9 // hz >> 63:
            finding = "some times pass 2**63 ns and are wrong: check the clock's rate"
            self._findings += [finding] * (finding not in self._findings)
        ticks = ticks + self._shifts[boots]
        if 10**9 % hz == 0:
            return np.multiply(ticks, 10**9 // hz, out=ticks)
        seconds, rest = np.divmod(ticks, hz)
        return seconds * 10**9 + rest * 10**9 // hz

    def _merge_tracks(self) -> None:
        """Orders the events of several tracks by time. Each track's own order is kept."""
        self._order_of: Callable[[Column], Column] = lambda items: items
        if not self._frames.track.any():
            return
        tables = self._all_events()
        items = np.concatenate([table.item for table in tables])
        as_sent = np.argsort(items, kind="stable")
        items = items[as_sent]
        ticks = np.concatenate([table.tick for table in tables])[as_sent]
        threads = np.concatenate([table.thread for table in tables])[as_sent]
        if len(self._streams) > 1:  # Put each boot's times after those of the boots before it.
            ticks = threads >> BOOT_SHIFT << BOOT_SHIFT | np.unique(ticks, return_inverse=True)[1]
        tracks = track_of(threads)
        for track in np.unique(self._frames.track).tolist():
            ticks[tracks == track] = np.maximum.accumulate(ticks[tracks == track])
        ranks = np.empty(len(items), np.int64)
        ranks[np.argsort(ticks, kind="stable")] = np.arange(len(items))
        self._order_of = lambda wanted: ranks[np.searchsorted(items, wanted)]
        self._values = self._in_order(self._values)
        self._allocations = self._in_order(self._allocations)
        self._counters = self._in_order(self._counters)
        self._marks = self._in_order(self._marks)
        self._sends = self._in_order(self._sends)

    def _in_order(self, table: PlacedT) -> PlacedT:
        return table.take(np.argsort(self._order_of(table.item)))

    # Events

    def _place(self, table: Placed) -> dict[str, Column]:
        return {
            "order": self._order_of(table.item),
            "block": self._blocks.rows(table.block),
            "track": self._tracks.rows(table.thread),
        }

    def _instant(self, table: Placed) -> dict[str, Column]:
        named = {"name": self._names.column(table.name), "time": self._times(table, table.tick)}
        return named | self._place(table)

    def _read_spans(self) -> Spans:
        spans = self._spans
        columns = self._place(spans) | {"name": self._names.column(spans.name)}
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
        start, end = self._times(spans, spans.start), self._times(spans, ends)
        table = Spans.of(start=start, end=end, **columns)
        return table.take(np.argsort(table.order)) if self._frames.track.any() else table

    def _read_values(self) -> tuple[list[Value], Placed]:
        """The values, and the records of those whose tensors did not arrive whole."""
        table = self._values
        columns = self._place(table) | {"time": self._times(table, table.tick)}
        columns |= {name: getattr(table, name) for name in ("chain", "handle", "delegate_id")}
        columns |= {"data": table.content, "is_output": table.is_output, "key": table.name}
        values, lost = [], []
        for at, row in enumerate(zip(*(each.tolist() for each in columns.values()), strict=True)):
            given = dict(zip(columns, row, strict=True))
            key = given.pop("key")
            if isinstance(given["data"], raw.TensorBytes):
                stream = self._streams[self._tracks.tracks[given["track"]].boot]
                given["data"] = read_tensors(given["data"], stream.bodies[DATA])
            if given["data"] is None:
                lost.append(at)
            else:
                values.append(Value(delegate_name=self._names.text(key) if key else None, **given))
        return values, table.take(np.array(lost, np.intp))

    def _incomplete(self) -> list[IncompleteSpan]:
        opens = self._unended
        names = [
            f"#{number}" if number != NONE else self._names.text(key) if key else UNNAMED
            for key, number in zip(opens.name.tolist(), opens.delegate_id.tolist(), strict=True)
        ]
        tracks = self._tracks.rows(opens.thread).tolist()
        return list(map(IncompleteSpan, tracks, names, self._times(opens, opens.start).tolist()))


def _boot_bits(table: Placed) -> Column:
    return table.thread >> BOOT_SHIFT << BOOT_SHIFT
