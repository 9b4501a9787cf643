"""Writes millions of flatbuffer tables quickly, as NumPy records.

A file is a series of sections whose sizes are known beforehand, so it can be written in pieces.
Offsets in a flatbuffer point forwards, so a section must come before those that it refers to.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ...model.columns import NONE, Column, distinct_or_all

Piece = bytes | memoryview
ROWS_AT_ONCE = 1 << 14  # keeps the records in the processor's cache
_EVENT_VTABLE_SIZE = 16
_FEW_VECTORS = 100  # Up to this many are quicker without NumPy.


class Section:
    """A part of the file that holds numbered objects.

    Its `start`, a multiple of 8, is set once the file is laid out.
    """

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
        for rows in columns if contents else ():
            used[distinct_or_all(rows)] = True
        rows = used[:-1].nonzero()[0]
        self._contents = [contents[row] for row in rows.tolist()]
        self._places = np.zeros(len(used), np.int64)
        if self._contents:
            self._lengths = np.fromiter(map(len, self._contents), np.int64, len(rows))
            sizes = self._sizes(self._lengths)
            ends = sizes.cumsum()
            self._places[rows] = ends - sizes
            self.size = int(ends[-1])

    @staticmethod
    def _sizes(lengths: Column) -> Column:
        return 4 + (lengths + 4 & ~3)  # with a terminator, which strings need

    def positions(self, rows: Column) -> Column:
        return self._places[rows] + self.start

    def pieces(self) -> Iterator[Piece]:
        if len(self._contents) <= _FEW_VECTORS:
            yield b"".join(
                [
                    len(each).to_bytes(4, "little") + each + bytes(4 - len(each) % 4)
                    for each in self._contents
                ]
            )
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
    """One field of many tables: a column of scalars, or of row numbers in `target`.

    As with any flatbuffer builder, a value that equals the default is left out.
    """

    slot: int
    values: Column
    dtype: str = "<u4"
    default: int = 0
    target: Section | None = None


def reference(slot: int, rows: Column, target: Section) -> Field:
    return Field(slot, rows, default=NONE, target=target)


class Records(Section):
    """Tables that all have one size.

    They come after a vtable for each combination of their optional fields. With `event_slot`, each
    table has an Event table before it that points to it.
    """

    def __init__(self, fields: Sequence[Field], event_slot: int | None = None) -> None:
        self.count = len(fields[0].values)
        self._event_slot = event_slot
        self._fields: list[Field] = []
        self._optional: list[Field] = []
        shape = []
        for field in sorted(fields, key=lambda field: field.dtype[-1]) if self.count else []:
            values = distinct_or_all(field.values)
            if present := np.count_nonzero(values != field.default):
                self._fields.append(field)
                shape.append((field.slot, field.dtype, present < len(values)))
                if present < len(values):
                    self._optional.append(field)
        self._vtable_size = 4 + 2 * len(fields)
        self._dtype, vtables = _layout(tuple(shape), self._vtable_size, event_slot)
        self._vtables = vtables if self.count else b""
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
            to_vtable = places + (_offset(self._dtype, "table") - self.start - _EVENT_VTABLE_SIZE)
            for bit, field in enumerate(self._optional):
                to_vtable -= (field.values[rows] != field.default) * (self._vtable_size << bit)
            records["table"] = to_vtable
            for field in self._fields:
                values = field.values[rows]
                if field.target is not None:
                    own = places + _offset(self._dtype, str(field.slot))
                    values = field.target.positions(values) - own
                records[str(field.slot)] = values
            yield records.view(np.uint8).data


# A board that keeps resetting has many boots, but they share a few layouts.
@lru_cache(maxsize=256)
def _layout(
    fields: tuple[tuple[int, str, bool], ...], vtable_size: int, event_slot: int | None
) -> tuple[np.dtype, bytes]:
    """The NumPy type of a record, and all its vtables.

    Each field is given as its slot, its type, and whether it is optional.
    """
    wrapper = [] if event_slot is None else [("event", "<i4"), ("child", "<u4")]
    own = [(str(slot), dtype) for slot, dtype, _ in fields]
    record = np.dtype([*wrapper, ("table", "<i4"), *own], align=True)
    event = np.zeros(_EVENT_VTABLE_SIZE // 2, "<u2")
    if event_slot is not None:
        event[[0, 1, 2 + event_slot]] = 6 + 2 * event_slot, 8, 4
    table = _offset(record, "table")
    optional = [slot for slot, _, is_optional in fields if is_optional]
    variants = np.arange(1 << len(optional))
    vtables = np.zeros((len(variants), vtable_size // 2), "<u2")
    vtables[:, :2] = vtable_size, record.itemsize - table
    for slot, _, _ in fields:
        vtables[:, 2 + slot] = _offset(record, str(slot)) - table
    for bit, slot in enumerate(optional):
        vtables[variants >> bit & 1 == 0, 2 + slot] = 0
    return record, event.tobytes() + vtables.tobytes() + bytes(-vtables.nbytes % 8)


def _offset(record: np.dtype, name: str) -> int:
    assert record.fields is not None
    return int(record.fields[name][1])


class Lists(Section):
    """Vectors of tables. Their elements are the rows of `members`, one section after another.

    `sequence` puts the elements in another order.
    """

    def __init__(
        self, lengths: Column, members: Sequence[Records], sequence: Column | None = None
    ) -> None:
        self._lengths, self._members, self._sequence = lengths, members, sequence
        self._heads = (lengths + 1).cumsum() - lengths - 1  # in words
        self.size = 4 * (len(lengths) + int(lengths.sum()))

    def positions(self, rows: Column) -> Column:
        return 4 * self._heads[rows] + self.start

    def pieces(self) -> Iterator[Piece]:
        for words in _batches(self.size // 4):
            heads = slice(*self._heads.searchsorted([words.start, words.stop]).tolist())
            piece = np.zeros(words.stop - words.start, "<u4")
            is_element = np.ones(len(piece), bool)
            is_element[self._heads[heads] - words.start] = False
            piece[~is_element] = self._lengths[heads]
            places = is_element.nonzero()[0] + words.start
            rows = np.arange(len(places)) + (words.start - heads.start)
            if self._sequence is not None:
                rows = self._sequence[rows]
            piece[is_element] = self._targets(rows) - (4 * places + self.start)
            yield piece.view(np.uint8).data

    def _targets(self, rows: Column) -> Column:
        """Where each element lies. Rows count through all members."""
        first, *others = self._members
        targets, before = first.positions(rows), first.count
        for member in others:
            targets = np.where(rows < before, targets, member.positions(rows - before))
            before += member.count
        return targets


def _batches(count: int) -> Iterator[slice]:
    return (slice(at, min(at + ROWS_AT_ONCE, count)) for at in range(0, count, ROWS_AT_ONCE))
