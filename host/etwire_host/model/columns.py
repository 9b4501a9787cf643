"""Tables of events, with one NumPy array for each field.

Each column declares what it means: a `reference` holds row numbers in another part of the Trace,
and a `moment` holds times. Joining, splitting, selecting and filtering need to know nothing more,
so a new table needs only its class and a field on Trace.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from functools import cache
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Column = NDArray[Any]
NONE = -1  # In a column of indexes or ids, this means that there is none.
# Up to this many rows, it is quicker to copy a constant column than to keep it compact.
_FEW_ROWS = 256


def column(dtype: DTypeLike, default: int = 0) -> Any:
    return field(metadata={"dtype": dtype, "default": default})


def reference(target: str, default: int = NONE) -> Any:
    """A column of rows in `target`, which names a list or a table of the Trace."""
    return field(metadata={"dtype": np.int32, "default": default, "target": target})


def moment(default: int = 0) -> Any:
    """A column of nanoseconds on the boot's time line.

    A table with one such column holds instants. With two, they are a stretch's start and end.
    """
    return field(metadata={"dtype": np.int64, "default": default, "is_moment": True})


@dataclass(frozen=True, eq=False)
class Table:
    """Columns of one length. Treat them as read-only: tables share them."""

    @classmethod
    def of(cls, **given: ArrayLike) -> Self:
        """A table of the given columns. Scalars and defaults are repeated, and take no memory."""
        if not given:
            return cls._empty()
        columns = {
            name: np.asarray(given.pop(name), default.dtype) if name in given else default
            for name, default in cls._defaults().items()
        }
        if given:
            raise TypeError(f"{cls.__name__} has no column {next(iter(given))}")
        rows = next((len(values) for values in columns.values() if values.ndim), 0)
        return cls(**{name: _stretched(values, rows) for name, values in columns.items()})

    @classmethod
    @cache
    def _defaults(cls) -> dict[str, Column]:
        return {f.name: np.asarray(f.metadata["default"], f.metadata["dtype"]) for f in fields(cls)}

    @classmethod
    @cache
    def _empty(cls) -> Self:
        return cls(**{name: _stretched(value, 0) for name, value in cls._defaults().items()})

    @classmethod
    def concatenate(cls, tables: Sequence[Self]) -> Self:
        filled = [table for table in tables if len(table)]
        if len(filled) < 2:
            return filled[0] if filled else cls.of()
        names = cls._defaults()
        return cls.of(**{name: _join([getattr(t, name) for t in filled]) for name in names})

    @classmethod
    @cache
    def references(cls) -> dict[str, str]:
        """The columns that hold rows of something else, and what that is."""
        return {f.name: f.metadata["target"] for f in fields(cls) if "target" in f.metadata}

    @classmethod
    def moments(cls) -> list[str]:
        return [each.name for each in fields(cls) if "is_moment" in each.metadata]

    def __len__(self) -> int:
        return len(next(iter(vars(self).values())))

    def take(self, rows: Column | slice) -> Self:
        """The rows that a mask, an array of indexes or a slice picks."""
        columns = vars(self)
        if len(self) <= _FEW_ROWS or (isinstance(rows, np.ndarray) and len(rows) <= _FEW_ROWS):
            return type(self)(*[values[rows] for values in columns.values()])
        count = len(np.broadcast_to(False, len(self))[rows])
        return type(self)(
            **{
                name: _stretched(values[:1], count) if _is_repeated(values) else values[rows]
                for name, values in columns.items()
            }
        )


def _stretched(values: Column, rows: int) -> Column:
    """A read-only view with so many rows. It does what `np.broadcast_to` does, but more quickly."""
    if values.shape == (rows,):
        view = values.view()
    elif values.size == 1 and values.dtype != object:
        view = np.ndarray(rows, values.dtype, values.tobytes(), strides=(0,))
    else:
        return np.broadcast_to(values, rows)
    view.setflags(write=False)
    return view


def _is_repeated(values: Column) -> bool:
    return len(values) > 0 and values.strides[0] == 0


def distinct_or_all(values: Column) -> Column:
    """Shortens a column that repeats one value to that value alone, and leaves others whole."""
    return values[:1] if _is_repeated(values) else values


def _join(parts: list[Column]) -> Column:
    if all(_is_repeated(part) and part[0] == parts[0][0] for part in parts):
        return np.broadcast_to(parts[0][0], sum(map(len, parts)))
    return np.concatenate(parts)


@dataclass(frozen=True, eq=False)
class Blocks(Table):
    """ExecuTorch's event blocks: one for each run. Events refer to them by row."""

    name: Column = reference("names")
    bundled_index: Column = column(np.int32, NONE)
    boot: Column = reference("boots", 0)
    damaged: Column = column(np.bool_)  # some of its events may have been lost
    # The ETDump had an `events` list for it, even if empty.
    lists_events: Column = column(np.bool_)
    # ExecuTorch's own time for the run, which is kept even if a filter drops its span.
    run_ns: Column = column(np.int64, NONE)
    start: Column = moment(NONE)  # an ETDump has none
    partial: Column = column(np.bool_)  # a selection left out some of its events

    @property
    def is_whole(self) -> Column:
        return ~(self.damaged | self.partial)


@dataclass(frozen=True, eq=False)
class Events(Table):
    """A table of things that happened. If it has a `name` column, filters match against that."""

    block: Column = reference("blocks", 0)
    track: Column = reference("tracks", 0)
    # The event's position among the events of all kinds. Rows are sorted by it.
    order: Column = column(np.int64)


EventsT = TypeVar("EventsT", bound=Events)


@dataclass(frozen=True, eq=False)
class Spans(Events):
    """Finished profiling events, in the order in which they ended. Times are nanoseconds."""

    start: Column = moment()
    end: Column = moment()
    name: Column = reference("names")
    delegate_name: Column = reference("names")
    delegate_id: Column = column(np.int32, NONE)
    metadata: Column = reference("metadata")
    chain: Column = column(np.int32, NONE)
    handle: Column = column(np.int32)
    layer: Column = reference("layers")


@dataclass(frozen=True, eq=False)
class Allocations(Events):
    allocator: Column = column(np.int32)  # The allocator's id, which counts from 1 in each block.
    size: Column = column(np.uint64)
    time: Column = moment(NONE)  # an ETDump has none


@dataclass(frozen=True, eq=False)
class Marks(Events):
    name: Column = reference("names")
    time: Column = moment()


@dataclass(frozen=True, eq=False)
class Counters(Marks):
    value: Column = column(np.float64)


@dataclass(frozen=True, eq=False)
class Sends(Events):
    """Stretches that the tracer spent writing to its sink."""

    start: Column = moment()
    end: Column = moment()


@dataclass(frozen=True, eq=False)
class Lapses(Table):
    """Stretches of a boot within which events went missing, or the board counted errors."""

    start: Column = moment()
    end: Column = moment()
    events: Column = column(np.int64)
    errors: Column = column(np.int64)
