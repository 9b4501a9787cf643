"""What frames say before it is resolved: times are in ticks, and names and blocks are numbers."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..model.columns import Column, Table, column

TRACK_BITS = 5
FIRST_NUMBERED = 1024  # from here up, a name's number means the same on every track


class ClockDescription(NamedTuple):
    hz: int
    period: int


@dataclass(frozen=True, eq=False)
class Placed(Table):
    """Where and when a record was written."""

    item: Column = column(np.int64)  # its place in the boot's stream
    tick: Column = column(np.int64)
    thread: Column = column(np.int32)  # the lane, above the track's bits
    block: Column = column(np.int32)  # the block's key
    name: Column = column(np.int32)  # see name_key


@dataclass(frozen=True, eq=False)
class RawSpans(Placed):
    start: Column = column(np.int64)


@dataclass(frozen=True, eq=False)
class SpanDetails(Table):
    """For the spans that have more than a name and a duration."""

    item: Column = column(np.int64)
    chain: Column = column(np.int32)
    handle: Column = column(np.int32)
    is_delegate: Column = column(np.bool_)
    delegate_id: Column = column(np.int32)
    end_offset: Column = column(np.int64)  # how long before its record it ended
    metadata: Column = column(np.int32)  # row of Batch.metadata, or NONE for none


@dataclass(frozen=True, eq=False)
class RawOpens(RawSpans):
    delegate_id: Column = column(np.int32)
    token: Column = column(np.int64)


@dataclass(frozen=True, eq=False)
class RawCounters(Placed):
    value: Column = column(np.float64)


@dataclass(frozen=True, eq=False)
class RawAllocations(Placed):
    allocator: Column = column(np.int32)
    size: Column = column(np.uint64)


@dataclass(frozen=True, eq=False)
class RawBlocks(Placed):
    bundled_index: Column = column(np.int32)


@dataclass(frozen=True, eq=False)
class RawValues(Placed):
    delegate_id: Column = column(np.int32)
    chain: Column = column(np.int32)
    handle: Column = column(np.int32)
    is_output: Column = column(np.bool_)
    content: Column = column(np.object_)  # a number, or TensorBytes


@dataclass(frozen=True, eq=False)
class FrameFacts(Table):
    sequence: Column = column(np.int64)
    track: Column = column(np.int32)
    first_item: Column = column(np.int64)
    events_before: Column = column(np.int64)
    events: Column = column(np.int64)
    first_tick: Column = column(np.int64)
    last_tick: Column = column(np.int64)
    first_block: Column = column(np.int32)
    last_block: Column = column(np.int32)
    dropped: Column = column(np.int64)  # by the board so far; NONE if the frame does not say
    errors: Column = column(np.int64)  # of all causes, likewise
    boot: Column = column(np.int32)  # among the boots that were decoded together


@dataclass(frozen=True, slots=True)
class TensorBytes:
    """Described tensors, inline or in `frames` data frames from `first_frame` on."""

    is_list: bool
    inline: bytes
    first_frame: int
    frames: int
    count: int | None
    sequence: int  # of the frame that refers to them


class Status(NamedTuple):
    flags: int = 0
    invalid: int = 0
    bad_metadata: int = 0
    long_name: int = 0
    names_full: int = 0
    entries_full: int = 0
    track_full: int = 0
    reentered: int = 0
    failed: int = 0
    unsent: int = 0
    bad_value: int = 0

    @property
    def dropped(self) -> int:
        return sum(tuple(self)[DROPS])

    @property
    def values_withheld(self) -> bool:
        return bool(self.flags & 1)

    @property
    def is_listening(self) -> bool:
        return bool(self.flags & 2)

    @property
    def address_bits(self) -> int:
        return 64 if self.flags & 4 else 32


DROPS: slice = slice(Status._fields.index("long_name"), Status._fields.index("unsent"))


@dataclass
class Told:
    """What a batch says about one boot, apart from its events."""

    names: dict[int, str] = field(default_factory=dict)  # by name_key
    facts: dict[str, int] = field(default_factory=dict)
    statuses: dict[int, Status] = field(default_factory=dict)  # the latest of each track
    end_tally: int | None = None


class Ack(NamedTuple):
    serial: int
    command: int
    done: bool
    item: int
    tick: int
    block: int


def name_key(track: Column | int, number: Column | int) -> Column:
    """One int for a track's name number: 0 for no name, and negative for a refused one."""
    is_shared = (number >= FIRST_NUMBERED) | (number <= 0)
    return np.where(is_shared, 0, track) | np.left_shift(number, TRACK_BITS)


def track_of(thread_or_key: Column) -> Column:
    return thread_or_key & (1 << TRACK_BITS) - 1
