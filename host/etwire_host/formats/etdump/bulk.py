"""Writes millions of flatbuffer tables quickly, as NumPy records.

A file is a series of sections whose sizes are known beforehand, so it can be written in pieces.
Offsets in a flatbuffer point forwards, so a section must come before those that it refers to.

A board that keeps resetting needs a small file for each boot. Those are encoded together: each
section then holds its objects for all the files, one file after another.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ...model.columns import NONE, Column, distinct_or_all

Piece = bytes | memoryview
ROWS_AT_ONCE = 1 << 14  # keeps the records in the processor's cache
_EVENT_VTABLE_SIZE = 16


class Section:
    """Numbered objects of one kind. `pieces` gives their bytes, and `ends` divides those by file.

    In each file that has any of the objects, `prefix` comes before them.
    """

    prefix = b""
    ends: Column

    @property
    def sizes(self) -> Column:
        """The bytes that it takes in each file, without padding."""
        bodies = np.diff(self.ends, prepend=0)
        return bodies + (bodies > 0) * len(self.prefix)

    def lay_out(self, starts: Column) -> None:
        """Sets where it starts in each file, which is a multiple of 8."""
        self._starts = starts
        self._shifts = starts + len(self.prefix) - np.append(0, self.ends[:-1])

    def positions(self, rows: Column) -> Column:
        """Where objects lie, each in its own file."""
        return self._in_file(self._offsets(rows))

    def pieces(self) -> Iterator[Piece]:
        raise NotImplementedError

    def _offsets(self, rows: Column) -> Column:
        """Where objects lie in the bytes of `pieces`."""
        raise NotImplementedError

    def _file_at(self, offsets: Column) -> Column | int:
        return self.ends[:-1].searchsorted(offsets, "right") if len(self.ends) > 1 else 0

    def _in_file(self, offsets: Column) -> Column:
        return offsets + self._shifts[self._file_at(offsets)]


def _ends(sizes: Column, counts: Column) -> Column:
    """Where each file's objects end, given each object's size and each file's number of them."""
    return np.append(0, sizes.cumsum())[counts.cumsum()]


class Blobs(Section):
    """Finished bytes for each file, with an object at each of `places` within them."""

    def __init__(self, blobs: Sequence[tuple[bytes, list[int]]]) -> None:
        self._contents = [content for content, _ in blobs]
        self.ends = np.cumsum(list(map(len, self._contents)))
        self._places = np.array(
            [
                end - len(content) + place
                for (content, places), end in zip(blobs, self.ends.tolist(), strict=True)
                for place in places
            ],
            np.int64,
        )

    def _offsets(self, rows: Column) -> Column:
        return self._places[rows]

    def pieces(self) -> Iterator[Piece]:
        return iter(self._contents)


class ByteVectors(Section):
    """The strings or byte vectors that columns refer to, once in each file that needs them.

    Each column comes with the file of each of its rows. `columns` are then to be used instead.
    """

    def __init__(
        self, contents: Sequence[bytes], files: int, *columns: tuple[Column, Column]
    ) -> None:
        if files == 1:  # Columns may be long, so they are left as they are.
            self.columns = [rows for rows, _ in columns]
            used = np.zeros(len(contents) + 1, bool)
            for rows in self.columns if contents else ():
                used[distinct_or_all(rows)] = True
            kept = numbers = used[:-1].nonzero()[0]
            counts = np.array([len(kept)])
        else:
            width = max(len(contents), 1)
            keys = [file.astype(np.int64) * width + rows for rows, file in columns]
            present = [rows != NONE for rows, _ in columns]
            distinct = np.unique(np.concatenate(keys)[np.concatenate(present)])
            self.columns = [
                np.where(is_present, distinct.searchsorted(key), NONE)
                for key, is_present in zip(keys, present, strict=True)
            ]
            kept, numbers = distinct % width, np.arange(len(distinct))
            counts = np.bincount(distinct // width, minlength=files)
        self._contents = [contents[row] for row in kept.tolist()]
        self._lengths = np.fromiter(map(len, self._contents), np.int64, len(kept))
        sizes = self._padded(self._lengths)
        self._places = np.zeros(numbers.max(initial=0) + 1, np.int64)
        self._places[numbers] = sizes.cumsum() - sizes
        self.ends = _ends(sizes, counts)

    @staticmethod
    def _padded(lengths: Column) -> Column:
        return 4 + (lengths + 4 & ~3)  # with a terminator, which strings need

    def _offsets(self, rows: Column) -> Column:
        return self._places[rows]

    def pieces(self) -> Iterator[Piece]:
        for rows in _batches(len(self._contents)):
            lengths = self._lengths[rows]
            sizes = self._padded(lengths)
            places = np.cumsum(sizes) - sizes
            runs = np.column_stack([np.full_like(sizes, 4), lengths, sizes - lengths - 4])
            is_content = np.repeat(np.tile([False, True, False], len(sizes)), runs.ravel())
            piece = np.zeros(len(is_content), np.uint8)
            piece[is_content] = np.frombuffer(b"".join(self._contents[rows]), np.uint8)
            piece.view("<u4")[places // 4] = lengths
            yield piece.data


class Stamps(Section):
    """Copies of self-contained templates, each with its own 8-byte numbers filled in.

    Each group has a file, a template, its rows, and their numbers. Groups are in order of file.
    """

    def __init__(
        self, groups: Sequence[tuple[int, "Template", list[int], list[int]]], files: int
    ) -> None:
        self._groups: list[tuple[Template, Column]] = []
        self._places = np.zeros(
            max((rows[-1] for _, _, rows, _ in groups), default=0) + 1, np.int64
        )
        sizes, size = np.zeros(files, np.int64), 0
        for file, template, rows, numbers in groups:
            filling = np.array(numbers, np.int64).reshape(len(rows), len(template.holes))
            self._groups.append((template, filling))
            step = len(template.content)
            self._places[rows] = np.arange(len(rows)) * step + (size + template.root)
            sizes[file] += len(rows) * step
            size += len(rows) * step
        self.ends = sizes.cumsum()

    def _offsets(self, rows: Column) -> Column:
        return self._places[rows]

    def pieces(self) -> Iterator[Piece]:
        for (content, _, holes), filling in self._groups:
            for rows in _batches(len(filling)):
                copies = np.frombuffer(bytearray(content * len(filling[rows])), "<i8")
                copies.reshape(-1, len(content) // 8)[:, [at // 8 for at in holes]] = filling[rows]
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
    table has an Event table before it that points to it. `counts` has each file's number of tables.
    """

    def __init__(
        self, fields: Sequence[Field], counts: Column, event_slot: int | None = None
    ) -> None:
        self.count = len(fields[0].values)
        self._event_slot = event_slot
        self._fields: list[Field] = []
        self._optional: list[Field] = []
        shape = []
        for field in sorted(fields, key=lambda field: field.dtype[-1]) if self.count else []:
            values = distinct_or_all(field.values)
            if present := np.count_nonzero(values != field.default):
                self._fields.append(field)
                shape.append((field.slot, field.dtype, bool(present < len(values))))
                if present < len(values):
                    self._optional.append(field)
        self._vtable_size = 4 + 2 * len(fields)
        self._dtype, self.prefix = _layout(tuple(shape), self._vtable_size, event_slot)
        self.ends = counts.cumsum() * self._dtype.itemsize

    def _offsets(self, rows: Column) -> Column:
        return rows.astype(np.int64) * self._dtype.itemsize

    def pieces(self) -> Iterator[Piece]:
        for rows in _batches(self.count):
            offsets = self._offsets(np.arange(rows.start, rows.stop))
            places = self._in_file(offsets)
            from_start = places - self._starts[self._file_at(offsets)]
            records = np.zeros(len(places), self._dtype)
            if self._event_slot is not None:
                records["event"] = from_start
                records["child"] = 4
            to_vtable = from_start + (_offset(self._dtype, "table") - _EVENT_VTABLE_SIZE)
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

    `counts` has each file's number of vectors, and `sequence` puts the elements in another order.
    """

    def __init__(
        self,
        lengths: Column,
        counts: Column,
        members: Sequence[Records],
        sequence: Column | None = None,
    ) -> None:
        self._lengths, self._members, self._sequence = lengths, members, sequence
        self._heads = (lengths + 1).cumsum() - lengths - 1  # in words
        self.ends = 4 * _ends(lengths + 1, counts)

    def _offsets(self, rows: Column) -> Column:
        return 4 * self._heads[rows]

    def pieces(self) -> Iterator[Piece]:
        for words in _batches(int(self.ends[-1]) // 4):
            heads = slice(*self._heads.searchsorted([words.start, words.stop]).tolist())
            piece = np.zeros(words.stop - words.start, "<u4")
            is_element = np.ones(len(piece), bool)
            is_element[self._heads[heads] - words.start] = False
            piece[~is_element] = self._lengths[heads]
            places = is_element.nonzero()[0] + words.start
            rows = np.arange(len(places)) + (words.start - heads.start)
            if self._sequence is not None:
                rows = self._sequence[rows]
            piece[is_element] = self._targets(rows) - self._in_file(4 * places)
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
