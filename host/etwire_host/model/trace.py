"""The one model of a trace, whether it came from a capture or an ETDump."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sized
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from .columns import (
    NONE,
    Allocations,
    Blocks,
    Column,
    Counters,
    Events,
    Lapses,
    Marks,
    Sends,
    Spans,
    Table,
)
from .instructions import operator_spans
from .layers import Layer, MemoryPlan
from .profile import Profile
from .values import StoredValue as StoredValue
from .values import Value as Value

UNNAMED = "<unnamed>"
DEFAULT_BLOCK = "Default"  # It holds what came before the first run.
FIRST_TASK_ID = 33  # the thread id of the first asyncio task, after the root and its 31 tracks


@dataclass(frozen=True, slots=True)
class Track:
    """A thread, task or interrupt handler within one boot."""

    boot: int = 0
    thread_id: int = 1  # counts from 1, the root tracer, in each boot
    name: str = "main"


@dataclass(frozen=True, slots=True)
class IncompleteSpan:
    """A span that began and whose end never arrived."""

    track: int
    name: str
    start: int


@dataclass(frozen=True, slots=True)
class Gap:
    """Frames that never arrived, between two times. `start` is None before the first frame."""

    frames: int
    start: int | None
    end: int | None

    def later_by(self, ns: int) -> "Gap":
        start, end = (None if edge is None else edge + ns for edge in (self.start, self.end))
        return Gap(self.frames, start, end)


@dataclass(frozen=True, slots=True)
class Loss:
    frames: int = 0
    events: int | None = 0  # Events lost on the link or on the board; None if unknown.

    def __bool__(self) -> bool:
        return bool(self.frames or self.events)

    def __add__(self, other: "Loss") -> "Loss":
        if self.events is None or other.events is None:
            return Loss(self.frames + other.frames, None)
        return Loss(self.frames + other.frames, self.events + other.events)


@dataclass(frozen=True)
class Boot:
    """What is known of one life of a tracer. The times of different boots cannot be compared."""

    hz: int | None = None  # None for an ETDump, which stores no unit
    address_bits: int | None = None
    terminated: bool = True
    loss: Loss = Loss()
    gaps: tuple[Gap, ...] = ()
    errors: dict[str, int] = field(default_factory=dict)  # what the board refused, and how often
    values_withheld: bool = False  # a hook skipped values because of the debug level
    facts: dict[str, int] = field(default_factory=dict)  # such as the cost of a probe
    # the numbers of the instrumented functions, by name
    probe_numbers: dict[str, int] = field(default_factory=dict)
    wrapped: bool = False  # an ETDump's 32-bit times were unwrapped; a rewrite wraps them again
    id: int | None = None  # the random number in each of its frames
    profile: Profile | None = None  # what the profiler's own stream reported
    frames_before_capture: int = 0  # how many of the lost frames came before the first that arrived
    lapses: Lapses | None = field(default=None, compare=False, repr=False)
    # The start of the boot's first event, and its last known moment. They describe the whole boot,
    # even after a selection.
    first_time: int | None = None
    last_time: int | None = None
    # The run number of its first block. If it is None, Trace.run_numbers works it out.
    first_run: int | None = None


@dataclass(frozen=True, eq=False)
class Trace:
    """Everything that was recorded, as tables of events.

    A name column holds indexes into `names`. Block, track and boot columns hold indexes into their
    tables. The fields below are the only list of the tables. What is known of a single boot belongs
    in Boot.
    """

    names: list[str] = field(default_factory=list)
    metadata: list[bytes] = field(default_factory=list)
    blocks: Blocks = field(default_factory=Blocks.of)
    allocators: dict[int, list[str | None]] = field(default_factory=dict)  # by block
    spans: Spans = field(default_factory=Spans.of)
    values: list[Value] = field(default_factory=list)
    allocations: Allocations = field(default_factory=Allocations.of)
    counters: Counters = field(default_factory=Counters.of)
    marks: Marks = field(default_factory=Marks.of)
    sends: Sends = field(default_factory=Sends.of)
    incomplete: list[IncompleteSpan] = field(default_factory=list)
    tracks: list[Track] = field(default_factory=lambda: [Track()])
    boots: list[Boot] = field(default_factory=lambda: [Boot()])
    # a line for each thing that could not be kept
    findings: list[str] = field(default_factory=list)
    delegate_labels: dict[int, str] = field(default_factory=dict)  # from a delegate map
    delegate_handles: dict[int, tuple[int, ...]] = field(default_factory=dict)  # likewise
    notes: list[str] = field(default_factory=list)  # lines that say how the input was understood
    layers: list[Layer] = field(default_factory=list)  # an ExecuTorch model's instructions
    memory_plans: list[MemoryPlan] = field(default_factory=list)  # from its .pte file
    etdump_version: int = 0
    # The files that it was read from. A writer replaces one of them only if it is forced to.
    sources: tuple[str, ...] = ()
    scope: tuple[str, ...] = ()  # a sentence for each selection or filter that narrowed it
    first_boot: int = 1  # The number that reports show for its first boot.

    @property
    def loss(self) -> Loss:
        return sum((boot.loss for boot in self.boots), Loss())

    @property
    def is_empty(self) -> bool:
        """Whether nothing that the program did is in it."""
        tables = [table for table in self.event_tables().values() if table is not self.sends]
        profiles = [boot.profile for boot in self.boots if boot.profile]
        rows: list[Sized] = [
            *tables,
            self.values,
            *(t for each in profiles for t in each.tables.values()),
        ]
        return not any(map(len, rows))

    def tables(self) -> dict[str, Table]:
        """Every table, by the name of its field."""
        found = {each.name: getattr(self, each.name) for each in fields(self)}
        return {name: table for name, table in found.items() if isinstance(table, Table)}

    def event_tables(self) -> dict[str, Events]:
        return {name: table for name, table in self.tables().items() if isinstance(table, Events)}

    def with_tables(self, tables: Mapping[str, Any]) -> "Trace":
        return replace(self, **tables)

    def run_numbers(self) -> Column:
        """Each block's number among its boot's runs, from 0. A leading Default block has -1."""
        blocks = self.blocks
        firsts = np.searchsorted(blocks.boot, np.arange(len(self.boots)))
        numbers = np.arange(len(blocks)) - firsts[blocks.boot]
        names = np.append(blocks.name, NONE)[firsts].tolist()
        offsets = [
            -(self.name_at(name) == DEFAULT_BLOCK) if boot.first_run is None else boot.first_run
            for boot, name in zip(self.boots, names, strict=True)
        ]
        return numbers + np.array(offsets, np.int64)[blocks.boot]

    def name_at(self, index: int) -> str:
        return UNNAMED if index == NONE else self.names[index]

    def id_label(self, delegate_id: int) -> str:
        return self.delegate_labels.get(delegate_id, f"#{delegate_id}")

    def span_labels(self) -> tuple[list[str], Column]:
        """The distinct names that reports show for spans, and each span's index into them."""
        spans = self.spans
        index = np.where(spans.delegate_name != NONE, spans.delegate_name, spans.name) + 1
        has_id = spans.delegate_id != NONE
        ids, id_index = np.unique(spans.delegate_id[has_id], return_inverse=True)
        index[has_id] = 1 + len(self.names) + id_index
        candidates = [UNNAMED, *self.names, *map(self.id_label, ids.tolist())]
        labels: dict[str, int] = {}
        renumbered = np.zeros(len(candidates), np.int32)
        for used in np.flatnonzero(np.bincount(index)).tolist():
            renumbered[used] = labels.setdefault(candidates[used], len(labels))
        return list(labels), renumbered[index]

    def value_labels(self, by_module: bool = True) -> list[str]:
        """The name that reports show for each value. It recurs in each run that logs it."""
        labels = self.instruction_labels()
        for row, value in enumerate(self.values if self.layers else ()):
            if value.layer != NONE:
                labels[row] = self.layers[value.layer].label(labels[row], value.slot, by_module)
        return labels

    def instruction_labels(self) -> list[str]:
        """Like `value_labels`, but all the values that one instruction logs share a label."""
        operators = [
            None if name == NONE else self.names[name]
            for name in np.append(self.spans.name, NONE)[operator_spans(self)].tolist()
        ]
        places: dict[str | None, set[tuple[int, int]]] = defaultdict(set)
        for value, operator in zip(self.values, operators, strict=True):
            if not (value.is_named or value.is_output):
                places[operator].add((value.chain, value.handle))
        outputs: Counter[int] = Counter()

        def label(value: Value, operator: str | None) -> str:
            if value.delegate_id != NONE:
                return self.id_label(value.delegate_id)
            if value.is_named:
                return value.delegate_name or value.name or ""
            if value.is_output:
                outputs[value.block] += 1
                return f"output{outputs[value.block] - 1 or ''}"
            if value.chain == NONE:
                return "value"
            if operator is not None and len(places[operator]) == 1:
                return operator
            place = f"{value.chain}:{value.handle}" if value.chain else value.handle
            return f"{operator or 'value'}@{place}"

        return list(map(label, self.values, operators))

    def for_boot(self, boot: int) -> "Trace":
        """The events of one boot, as a trace of their own."""
        return next(self.split_boots([range(boot, boot + 1)]))

    def split_boots(self, ranges: Iterable[range] | None = None) -> Iterator["Trace"]:
        """Each boot, or each range of boots, as a trace of its own with its rows in boot order.

        It takes one pass over the events.
        """
        if ranges is None:
            ranges = (range(boot, boot + 1) for boot in range(len(self.boots)))
        rows = None
        for boots in ranges:
            if len(self.boots) == 1 and boots == range(1):
                yield self
            else:
                rows = rows or self._rows_by_boot()
                yield self._of_boots(boots, rows)

    def _rows_by_boot(self) -> dict[str, "_Grouping"]:
        """For each list and table whose rows belong to boots. The others are shared by all."""
        of_track = np.array([track.boot for track in self.tracks], np.int32)
        boot_of: dict[str, Column] = {
            "boots": np.arange(len(self.boots)),
            "tracks": of_track,
            "values": of_track[[value.track for value in self.values]],
            "incomplete": of_track[[span.track for span in self.incomplete]],
        }
        for name, table in self.tables().items():
            for column, target in table.references().items():
                if target in ("boots", "tracks"):
                    boot_of[name] = boot_of[target][getattr(table, column)]
        return {name: _Grouping(boots, len(self.boots)) for name, boots in boot_of.items()}

    def _of_boots(self, boots: range, by_boot: dict[str, "_Grouping"]) -> "Trace":
        own = {name: grouping.rows(boots) for name, grouping in by_boot.items()}
        tables: dict[str, Any] = {}
        for name in own:
            if isinstance(table := getattr(self, name), Table) and len(table):
                columns = vars(table.take(own[name]))
                renumbered = {
                    column: by_boot[target].places(columns[column], boots)
                    for column, target in table.references().items()
                    if target in by_boot
                }
                tables[name] = type(table)(**columns | renumbered)
        block, track = (
            {NONE: NONE} | {row: place for place, row in enumerate(own[name].tolist())}
            if self.values or self.allocators or self.incomplete
            else {}
            for name in ("blocks", "tracks")
        )
        values = (self.values[row] for row in own["values"].tolist())
        incomplete = (self.incomplete[row] for row in own["incomplete"].tolist())
        tracks = (self.tracks[row] for row in own["tracks"].tolist())
        return replace(
            self,
            **tables,
            allocators={block[b]: self.allocators[b] for b in block if b in self.allocators},
            values=[replace(v, block=block[v.block], track=track[v.track]) for v in values],
            incomplete=[replace(span, track=track[span.track]) for span in incomplete],
            tracks=[Track(each.boot - boots.start, each.thread_id, each.name) for each in tracks],
            boots=[self.boots[boot] for boot in boots],
        )


class _Grouping:
    """The rows of one list or table, sorted into boots."""

    def __init__(self, boots: Column, count: int) -> None:
        self._order = np.argsort(boots, kind="stable")
        self._bounds = np.searchsorted(boots[self._order], np.arange(count + 1)).tolist()

    def rows(self, boots: range) -> Column:
        return self._order[self._bounds[boots.start] : self._bounds[boots.stop]]

    def places(self, rows: Column, boots: range) -> Column:
        """Where rows stand among those of these boots. NONE stays NONE."""
        return np.maximum(self._sorted_place[rows] - self._bounds[boots.start], NONE)

    @cached_property
    def _sorted_place(self) -> Column:
        places = np.full(len(self._order) + 1, NONE, np.int32)
        places[self._order] = np.arange(len(self._order))
        return places
