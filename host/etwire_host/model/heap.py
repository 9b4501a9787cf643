"""A profile's tables on the heap, garbage collections and recurring work. Times are in ns."""

from dataclasses import dataclass
from enum import IntEnum, StrEnum

import numpy as np

from .columns import NONE, Column, Table, column

FAILURE = "memory_error"  # the key of a Failure among a profile's facts
RECURRING = "starts"  # the key of the list of marked callbacks and loops, also as an attachment


class Kind(IntEnum):
    """What sort of object holds memory."""

    OBJECT, LIST, DICT, SET, STRING, BUFFER, INSTANCE, CLASS, DEQUE, FUNCTION = range(10)


class Ended(StrEnum):
    """What a MemoryError ended. The board numbers them in this order."""

    SCRIPT, TASK, CALLBACK, THREAD = "script", "task", "callback", "thread"
    NOTHING = "nothing"  # The program caught it.


@dataclass(frozen=True, slots=True)
class Failure:
    """The heap as a MemoryError left it."""

    time: int
    free_bytes: int
    largest_free_bytes: int
    used_bytes: int
    # The bytes that were freed with the local variables of the calls that the error ended.
    unwound_bytes: int
    dropped: str  # If globals had to be deleted to make room, this is the one that freed the most.
    dropped_bytes: int
    ended: Ended = Ended.SCRIPT
    was_locked: bool = False  # The board saw that, whatever the message says.
    message: str = ""
    frames: tuple[tuple[str, str, int, str], ...] = ()  # module, file, line and function


@dataclass(frozen=True, eq=False)
class Unwound(Table):
    """The calls that probes saw end while the heap was full, before a MemoryError.

    The innermost call is last.
    """

    time: Column = column(np.int64)
    stack: Column = column(np.int32, NONE)


@dataclass(frozen=True, eq=False)
class Collections(Table):
    """Garbage collections, other than the profiler's own. `time` is when one ended."""

    time: Column = column(np.int64)
    duration: Column = column(np.int64)
    stack: Column = column(np.int32, NONE)  # what it interrupted
    is_asked_for: Column = column(np.bool_)  # the program called gc.collect()
    is_inferred: Column = column(np.bool_)  # its length is an estimate


@dataclass(frozen=True, eq=False)
class CollectionSigns(Table):
    """Moments at which the board saw that a collection had run since it last looked."""

    time: Column = column(np.int64)
    stack: Column = column(np.int32, NONE)
    call_ns: Column = column(np.int64)  # if a probe saw it: how long the call took that had ended


@dataclass(frozen=True, eq=False)
class OwnCollections(Table):
    """The profiler's own collections, which show how long one takes with this heap."""

    time: Column = column(np.int64)
    duration: Column = column(np.int64)


@dataclass(frozen=True, eq=False)
class LongCalls(Table):
    """In the probing modes, the longest call between two sends. `time` is when it ended."""

    time: Column = column(np.int64)
    duration: Column = column(np.int64)
    stack: Column = column(np.int32, NONE)


@dataclass(frozen=True, eq=False)
class Intervals(Table):
    """Some of the intervals between the starts of a marked callback or loop."""

    # When the interval ended, if `is_longest`. Otherwise, when the board sent it.
    time: Column = column(np.int64)
    mark: Column = column(np.int32)
    duration: Column = column(np.int64)
    weight: Column = column(np.float64)  # how many intervals it stands for
    is_longest: Column = column(np.bool_)  # It was the longest between two sends.


@dataclass(frozen=True, eq=False)
class Allocated(Table):
    """Bytes allocated by a function or a line, whether or not they were kept."""

    time: Column = column(np.int64)
    stack: Column = column(np.int32, NONE)
    bytes: Column = column(np.int64)
    is_estimate: Column = column(np.bool_)


@dataclass(frozen=True, eq=False)
class HeapPoints(Table):
    time: Column = column(np.int64)
    age: Column = column(np.int64)  # how long the program has run, without the profiler's sends
    used: Column = column(np.int64)
    free: Column = column(np.int64, NONE)
    largest: Column = column(np.int64, NONE)  # the size of the largest free block
    is_live: Column = column(np.bool_)  # just after a collection, so `used` has no garbage
    is_at_least: Column = column(np.bool_)  # a larger block than `largest` was not looked for


@dataclass(frozen=True, eq=False)
class HeapMaps(Table):
    time: Column = column(np.int64)
    cell_bytes: Column = column(np.int64)
    cells: Column = column(object)  # a hex string: 00 for an empty cell, up to ff for a full one


@dataclass(frozen=True, eq=False)
class Walks(Table):
    """The walks. In a walk, the board measures what the globals or one function's locals hold."""

    time: Column = column(np.int64)
    age: Column = column(np.int64)
    function: Column = column(object)  # empty for the globals
    is_whole: Column = column(np.bool_)  # no holder was left out for lack of room


@dataclass(frozen=True, eq=False)
class Holders(Table):
    """The memory that a walk found under each path, such as `app.log`.

    A row does not include what longer paths hold. Small holders are left out.
    """

    time: Column = column(np.int64)  # of the walk
    path: Column = column(object)  # its steps, with a NUL between them: "app", ".log", "['x']"
    sort: Column = column(np.int8)  # a Kind
    bytes: Column = column(np.int64)
    length: Column = column(np.int64)
    filled: Column = column(np.int64)  # how many of its items are objects on the heap
    identity: Column = column(np.int64)
    is_cut: Column = column(np.bool_)  # there was more than the walk had time for
    is_local: Column = column(np.bool_)
