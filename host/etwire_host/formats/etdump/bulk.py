"""Writes flatbuffer tables by the million, as NumPy records.

A file is a row of sections whose sizes are known beforehand, so it can be written in pieces.
Offsets in a flatbuffer point forwards: a section must come before those that it refers to.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ...model.columns import NONE, Column, distinct_or_all

Piece = bytes | memoryview
ROWS_AT_ONCE = 1 << 14  # keeps the records in the processor's cache
_EVENT_VTABLE_SIZE = 16
_FEW_VECTORS = 100  # So few are quicker without NumPy.


class Section:
    """Numbered objects. `start`, a multiple of 8, is set once the file is laid out."""

    start = 0
    size = 0

    def positions(self, rows: Column) -> Column:
        raise NotImplementedError

    def pieces(self) -> Iterator[Piece]:
        raise NotImplementedError


class Blob(Section):
    """Finished bytes, with an object at each of `places`."""

    def __init__(self, content: bytes, places: Column) -> None:
        self._content, self._places = content, places
        self.size = len(content)

    def positions(self, rows: Column) -> Column:
        return self._places[rows] + self.start

    def pieces(self) -> Iterator[Piece]:
        yield self._content


class ByteVectors(Section):
    """The strings or byte vectors that `columns` refer to, once each."""

    def __init__(self, contents: Sequence[bytes], *columns: Column) -> None:
        used = np.zeros(len(contents) + 1, bool)
        for rows in columns:
            used[distinct_or_all(rows)] = True
        rows = np.flatnonzero(used[:-1])
        self._contents = [contents[row] for row in rows.tolist()]
        self._lengths = np.fromiter(map(len, self._contents), np.int64, len(rows))
        sizes = self._sizes(self._lengths)
        self._places = np.zeros(len(used), np.int64)
        self._places[rows] = np.cumsum(sizes) - sizes
        self.size = int(sizes.sum())

    @staticmethod
    def _sizes(lengths: Column) -> Column:
        return 4 + (lengths + 4 & ~3)  # with a terminator, which strings need

    def positions(self, rows: Column) -> Column:
        return self._places[rows] + self.start

    def pieces(self) -> Iterator[Piece]:
        if len(self._contents) <= _FEW_VECTORS:
            for each in self._contents:
                yield len(each).to_bytes(4, "little") + each + bytes(4 - len(each) % 4)
            return
        for rows in _batches(len(self._contents)):
            lengths = self._lengths[rows]
            sizes = self._sizes(lengths)
            places = np.cumsum(sizes) - sizes
            runs = np.column_stack([np.full_like(sizes, 4), lengths, sizes - lengths - 4])
            is_content = np.repeat(np.tile([False, True, False], len(sizes)), runs.ravel())
            piece = np.zeros(len(is_content), np.uint8)
            piece[is_content] = np.frombuffer(b"".join(self._contents[rows]), np.uint8)
            piece.view("<u4")[places // 4] = lengths
            yield piece.data


class Stamps(Section):
    """Copies of self-contained templates, each with its own 8-byte numbers filled in."""

    def __init__(self) -> None:
        self._groups: list[tuple[bytes, list[int], Column]] = []
        self._rows: list[Column] = []
        self._places: list[Column] = []

    def add(self, template: "Template", rows: list[int], numbers: list[int]) -> None:
        filling = np.array(numbers, np.int64).reshape(len(rows), len(template.holes))
        self._groups.append((template.content, template.holes, filling))
        self._rows.append(np.array(rows))
        self._places.append(
            self.size + template.root + np.arange(len(rows)) * len(template.content)
        )
        self.size += len(rows) * len(template.content)

    def positions(self, rows: Column) -> Column:
        if self._rows:
            stamped = np.concatenate(self._rows)
            self._place_of = np.zeros(stamped.max() + 1, np.int64)
            self._place_of[stamped] = np.concatenate(self._places)
            self._rows = []
        return self._place_of[rows] + self.start

    def pieces(self) -> Iterator[Piece]:
        for content, holes, filling in self._groups:
            for rows in _batches(len(filling)):
                copies = np.tile(np.frombuffer(content, "<i8"), (len(filling[rows]), 1))
                copies[:, [hole // 8 for hole in holes]] = filling[rows]
                yield copies.data.cast("B")


class Template(NamedTuple):
    content: bytes  # a multiple of 8 long
    root: int
    holes: list[int]


class Field(NamedTuple):
    """A column of scalars, or of rows of `target`. Like any builder, it omits the default."""

    slot: int
    values: Column
    dtype: str = "<u4"
    default: int = 0
    target: Section | None = None


def reference(slot: int, rows: Column, target: Section) -> Field:
    return Field(slot, rows, default=NONE, target=target)


class Records(Section):
    """Tables of one size, after a vtable for each combination of the fields that only some have.

    With `event_slot`, each has an Event table before it that points to it.
    """

    def __init__(self, fields: Sequence[Field], event_slot: int | None = None) -> None:
        self.count = len(fields[0].values)
        self._event_slot = event_slot
        self._fields: list[Field] = []
        self._optional: list[Field] = []
        by_size = (
            sorted(fields, key=lambda field: np.dtype(field.dtype).itemsize) if self.count else []
        )
        for field in by_size:
            present = distinct_or_all(field.values) != field.default
            if present.any():
                self._fields.append(field)
                if not present.all():
                    self._optional.append(field)
        wrapper = [] if event_slot is None else [("event", "<i4"), ("child", "<u4")]
        own = [(str(field.slot), field.dtype) for field in self._fields]
        self._dtype = np.dtype([*wrapper, ("table", "<i4"), *own], align=True)
        self._vtable_size = 4 + 2 * len(fields)
        self._vtables = self._all_vtables() if self.count else b""
        self.size = len(self._vtables) + self.count * self._dtype.itemsize

    def positions(self, rows: Column) -> Column:
        return rows.astype(np.int64) * self._dtype.itemsize + (self.start + len(self._vtables))

    def pieces(self) -> Iterator[Piece]:
        yield self._vtables
        for rows in _batches(self.count):
            places = self.positions(np.arange(rows.start, rows.stop))
            records = np.zeros(len(places), self._dtype)
            if self._event_slot is not None:
                records["event"] = places - self.start
                records["child"] = 4
            to_vtable = places + (self._offset("table") - self.start - _EVENT_VTABLE_SIZE)
            for bit, field in enumerate(self._optional):
                to_vtable -= (field.values[rows] != field.default) * (self._vtable_size << bit)
            records["table"] = to_vtable
            for field in self._fields:
                values = field.values[rows]
                if field.target is not None:
                    values = field.target.positions(values) - places - self._offset(str(field.slot))
                records[str(field.slot)] = values
            yield records.view(np.uint8).data

    def _offset(self, name: str) -> int:
        assert self._dtype.fields is not None
        return int(self._dtype.fields[name][1])

    def _all_vtables(self) -> bytes:
        event = np.zeros(_EVENT_VTABLE_SIZE // 2, "<u2")
        if self._event_slot is not None:
            event[[0, 1, 2 + self._event_slot]] = 6 + 2 * self._event_slot, 8, 4
        table = self._offset("table")
        variants = np.arange(1 << len(self._optional))
        vtables = np.zeros((len(variants), self._vtable_size // 2), "<u2")
        vtables[:, :2] = self._vtable_size, self._dtype.itemsize - table
        for field in self._fields:
            vtables[:, 2 + field.slot] = self._offset(str(field.slot)) - table
        for bit, field in enumerate(self._optional):
            vtables[variants >> bit & 1 == 0, 2 + field.slot] = 0
        return event.tobytes() + vtables.tobytes() + bytes(-vtables.nbytes % 8)


class Lists(Section):
    """Vectors of tables. Their elements are the rows of `members`, one section after another.

    `sequence` puts the elements in another order.
    """

    def __init__(
        self, lengths: Column, members: Sequence[Records], sequence: Column | None = None
    ) -> None:
        self._lengths, self._members, self._sequence = lengths, members, sequence
        self._heads = np.cumsum(lengths + 1) - lengths - 1  # in words
        self.size = 4 * (len(lengths) + int(lengths.sum()))

    def positions(self, rows: Column) -> Column:
        return 4 * self._heads[rows] + self.start

    def pieces(self) -> Iterator[Piece]:
        firsts = np.cumsum([0, *(member.count for member in self._members)])
        origins = np.array([member.positions(np.arange(2)) for member in self._members])
        for words in _batches(self.size // 4):
            heads = slice(*np.searchsorted(self._heads, [words.start, words.stop]))
            piece = np.zeros(words.stop - words.start, "<u4")
            is_element = np.ones(len(piece), bool)
            is_element[self._heads[heads] - words.start] = False
            piece[~is_element] = self._lengths[heads]
            places = np.flatnonzero(is_element) + words.start
            rows = np.arange(len(places)) + (words.start - heads.start)
            if self._sequence is not None:
                rows = self._sequence[rows]
            member = np.searchsorted(firsts, rows, "right") - 1
            first, second = origins[:, 0][member], origins[:, 1][member]
            targets = first + (rows - firsts[member]) * (second - first)
            piece[is_element] = targets - 4 * places - self.start
            yield piece.view(np.uint8).data


def _batches(count: int) -> Iterator[slice]:
    return (slice(at, min(at + ROWS_AT_ONCE, count)) for at in range(0, count, ROWS_AT_ONCE))
