"""The one model of a trace, whether it came from a capture or an ETDump."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeVar

import numpy as np

from .columns import NONE, Allocations, Blocks, Column, Counters, Events, Marks, Sends, Spans
from .instructions import operator_spans
from .tensors import Tensor

UNNAMED = "<unnamed>"
FIRST_TASK_ID = 33  # the thread id of the first asyncio task, after the root and its 31 tracks
EventsT = TypeVar("EventsT", bound=Events)


class StoredValue(NamedTuple):
    """The fields of ETDump's Value table. None is an absent field."""

    kind: int
    tensor: Tensor | None = None
    tensor_list: tuple[Tensor, ...] | None = None
    int_value: int | None = None
    float_value: float | None = None
    double_value: float | None = None
    bool_value: bool | None = None
    output: bool | None = None


@dataclass(frozen=True, slots=True)
class Value:
    """A logged value. Only a delegate's values have a name or an id."""

    block: int
    order: int
    data: bool | int | float | Tensor | list[Tensor] | None
    chain: int = NONE
    handle: int = 0
    delegate_name: str | None = None
    delegate_id: int = NONE
    is_output: bool = False
    track: int = 0
    time: int = NONE  # an ETDump has none
    name: str | None = None  # ETDump has the field, though ETDumpGen leaves it out
    # Set if an ETDump held the value in another form than ETDumpGen's, which a rewrite keeps.
    stored: StoredValue | None = field(default=None, compare=False, repr=False)

    @property
    def tensors(self) -> list[Tensor]:
        if isinstance(self.data, Tensor):
            return [self.data]
        return self.data if isinstance(self.data, list) else []

    @property
    def is_named(self) -> bool:
        return self.delegate_id != NONE or self.delegate_name is not None or self.name is not None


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


@dataclass(frozen=True, slots=True)
class Loss:
    frames: int = 0
    events: int | None = 0  # on the link or on the board; None if unknown

    def __bool__(self) -> bool:
        return bool(self.frames or self.events)

    def __add__(self, other: "Loss") -> "Loss":
        if self.events is None or other.events is None:
            return Loss(self.frames + other.frames, None)
        return Loss(self.frames + other.frames, self.events + other.events)


@dataclass(frozen=True)
class Boot:
    """What is known of one life of a tracer. Times of different boots do not compare."""

    hz: int | None = None  # None for an ETDump, which stores no unit
    address_bits: int | None = None
    terminated: bool = True
    loss: Loss = Loss()
    gaps: tuple[Gap, ...] = ()
    errors: dict[str, int] = field(default_factory=dict)  # what the board refused, and how often
    values_withheld: bool = False  # a hook skipped values because of the debug level
    facts: dict[str, int] = field(default_factory=dict)  # such as the cost of a probe
    probe_numbers: dict[str, int] = field(default_factory=dict)  # of instrumented functions
    wrapped: bool = False  # an ETDump's 32-bit times were unwrapped; a rewrite wraps them again
    id: int | None = None  # the random number in each of its frames


@dataclass(frozen=True, eq=False)
class Trace:
    """Name columns index `names`; block, track and boot fields index their tables."""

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
    findings: list[str] = field(default_factory=list)  # one line each: what could not be kept
    delegate_labels: dict[int, str] = field(default_factory=dict)  # from a delegate map
    delegate_handles: dict[int, tuple[int, ...]] = field(default_factory=dict)  # likewise
    notes: list[str] = field(default_factory=list)  # one line each: how the input was understood
    etdump_version: int = 0
    sources: tuple[str, ...] = ()  # the files it was read from, which no writer replaces unasked

    @property
    def loss(self) -> Loss:
        return sum((boot.loss for boot in self.boots), Loss())

    def name_at(self, index: int) -> str:
        return UNNAMED if index == NONE else self.names[index]

    def id_label(self, delegate_id: int) -> str:
        return self.delegate_labels.get(delegate_id, f"#{delegate_id}")

    def span_labels(self) -> tuple[list[str], Column]:
        """What spans go by in reports: distinct labels, and each span's index into them."""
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

    def value_labels(self) -> list[str]:
        """What each value goes by. A label recurs in each run that logs the same thing."""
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
        if len(self.boots) == 1 and boot == 0:
            return self
        has_block = self.blocks.boot == boot
        has_track = np.array([track.boot == boot for track in self.tracks])
        new_block = (np.cumsum(has_block) - 1).astype(np.int32)
        new_track = (np.cumsum(has_track) - 1).astype(np.int32)

        def own(table: EventsT) -> EventsT:
            kept = table.take(has_track[table.track])
            blocks = np.append(new_block, np.int32(NONE))[kept.block]
            return replace(kept, block=blocks, track=new_track[kept.track])

        blocks = self.blocks.take(has_block)
        return replace(
            self,
            blocks=replace(blocks, boot=np.zeros_like(blocks.boot)),
            allocators={int(new_block[b]): a for b, a in self.allocators.items() if has_block[b]},
            spans=own(self.spans),
            allocations=own(self.allocations),
            counters=own(self.counters),
            marks=own(self.marks),
            sends=own(self.sends),
            values=[
                replace(value, block=int(new_block[value.block]), track=int(new_track[value.track]))
                for value in self.values
                if has_track[value.track]
            ],
            incomplete=[
                replace(span, track=int(new_track[span.track]))
                for span in self.incomplete
                if has_track[span.track]
            ],
            tracks=[replace(track, boot=0) for track in self.tracks if track.boot == boot],
            boots=[self.boots[boot]],
        )
