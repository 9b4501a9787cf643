"""Splits a batch of event frames into records and fields, all at once with NumPy."""

import binascii
import re
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from etwire import wire

from ..model.columns import Column
from .checksum import TO_BASE64
from .words import as_text

CELL = 5
COUNT_MASK = wire.COUNT_MASK
_LAST_EVENT = 0x77
_CARRIERS = wire.PAYLOAD, wire.BYTES
_EXACT_DIGITS = 12  # fields up to this long fit 64 bits
_OPENING = re.compile(rb"#[0-o]+!?\$[0-o]")  # a HEAD and a TIME

_FEWEST_FIELDS = np.zeros(128, np.int64)
for _tag, _count in {
    wire.HEAD: 11,
    wire.TIME: 3,
    wire.NAME: 2,
    wire.LANE: 3,
    wire.BLOCK: 4,
    wire.OPEN: 6,
    wire.SEND: 1,
    wire.STATUS: 2,
    wire.ALLOCATOR: 3,
    wire.ACK: 4,
    wire.END: 2,
    wire.FACT: 2,
    wire.SPAN: 3,
    wire.VALUE: 7,
    wire.ALLOCATION: 4,
    wire.COUNTER: 3,
    wire.MARK: 2,
    wire.PAYLOAD: 1,
    wire.DELEGATE: 1,
    wire.INSTRUCTION: 1,
    wire.LOGGING: 3,
}.items():
    _FEWEST_FIELDS[_tag] = _count

_HAS_STEP = np.ones(256, np.bool_)
_HAS_STEP[[wire.PAYLOAD, wire.DELEGATE, wire.INSTRUCTION]] = False


class Malformed(Exception):
    """Frames that passed their checksum and still break the format."""

    def __init__(self, frames: Sequence[int] | Column) -> None:
        self.frames = {int(frame) for frame in frames}


class Records:
    """Arrays with a row for each record, where a run of cells is one record.

    An *item* is a record with a time, or one cell. Items are numbered in the order sent.
    """

    def __init__(self, bodies: Sequence[bytes]) -> None:
        bodies = as_text(bodies)
        if unopened := [at for at, body in enumerate(bodies) if not _OPENING.match(body)]:
            raise Malformed(unopened)
        self.text = b"".join(bodies)
        self._digits = np.frombuffer(self.text, np.uint8) - np.uint8(48)
        self._at = np.flatnonzero(self._digits > 63)
        self.tags = self._digits[self._at] + np.uint8(48)
        self._lengths = np.diff(self._at, append=len(self.text)) - 1
        frame_ends = np.cumsum([len(body) for body in bodies])
        self.frame = np.searchsorted(frame_ends, self._at, side="right")
        self.heads = self.rows(wire.HEAD)
        self.require(self.heads[1:], np.diff(self.frame[self.heads]) == 1)

        is_run = (self.tags == wire.CELLS) | (self.tags == wire.PAGE)
        has_fields = ~is_run & (self.tags != wire.BYTES)
        self._runs = np.flatnonzero(is_run)
        is_paged = self.tags[self._runs] == wire.PAGE
        cells, odd = np.divmod(self._lengths[self._runs] - is_paged, CELL)
        self.require(self._runs, (odd == 0) & (cells >= is_paged))
        self.is_timed = has_fields & _HAS_STEP[self.tags]
        self.items = self.is_timed.astype(np.int64)
        self.items[self._runs] = cells
        self.first_item = np.cumsum(self.items) - self.items
        self.item_count = int(self.items.sum())
        is_event = is_run | ((self.tags >= wire.SPAN) & (self.tags <= _LAST_EVENT))
        self.events_by_frame = np.add.reduceat(self.items * is_event, self.heads)
        self._read_fields(has_fields)

    def _read_fields(self, has_fields: Column) -> None:
        rows = np.flatnonzero(has_fields & (self._lengths > 0))
        self.require(rows, self._digits[self._at[rows] + self._lengths[rows]] < 32)
        places = _ranges(self._at[rows] + 1, self._lengths[rows])
        digits = self._digits[places]
        ends = np.flatnonzero(digits < 32)
        self._sizes = np.diff(ends, prepend=-1)
        starts = ends - self._sizes + 1
        self._field_at = places[starts]
        self._fields = _joined(digits & 31, starts, self._sizes)
        is_negative = (digits[ends] >= 16) & (self._sizes <= _EXACT_DIGITS)
        self._fields[is_negative] -= np.int64(1) << 5 * self._sizes[is_negative]
        self._first_field = np.searchsorted(self._field_at, self._at)
        self.field_counts = np.diff(self._first_field, append=len(self._fields))
        self.require(np.arange(len(self.tags)), self.field_counts >= _FEWEST_FIELDS[self.tags])

    def rows(self, tag: int) -> Column:
        return np.flatnonzero(self.tags == tag)

    def require(self, rows: Column, holds: Column) -> None:
        if not holds.all():
            raise Malformed(self.frame[rows[~holds]])

    def field(self, rows: Column, index: int, default: int = 0) -> Column:
        """The low 64 bits of a field. Records may leave out their last ones."""
        found = self._fields.take(self._first_field[rows] + index, mode="clip")
        return np.where(self.field_counts[rows] > index, found, default)

    def bounded(self, rows: Column, index: int, low: int, high: int, default: int = 0) -> Column:
        values = self.field(rows, index, default)
        self.require(rows, (values >= low) & (values <= high))
        return values

    def fields(self, row: int) -> list[int]:
        """All of one record's fields, exactly."""
        first = int(self._first_field[row])
        mine = slice(first, first + int(self.field_counts[row]))
        values: list[int] = self._fields[mine].tolist()
        for index, size in enumerate(self._sizes[mine].tolist()):
            if size > _EXACT_DIGITS:
                at = int(self._field_at[first + index])
                digits = self._digits[at : at + min(size, 64)].tolist()
                value = sum((digit & 31) << 5 * place for place, digit in enumerate(digits))
                values[index] = value - ((digits[-1] & 16) << 5 * len(digits) - 4)
        return values

    def is_long(self, rows: Column, index: int) -> Column:
        """Where a field may not fit 64 bits."""
        return self._sizes[self._first_field[rows] + index] > _EXACT_DIGITS

    def has_payload(self, rows: Column) -> Column:
        following = self.tags.take(rows + 1, mode="clip")
        return (following == wire.BYTES) | (following == wire.PAYLOAD)

    def payload(self, row: int) -> bytes:
        """The bytes of the PAYLOAD or BYTES records that follow a record."""
        payload, tags = b"", self.tags.data  # A memoryview is quicker to index than an array.
        while (row := row + 1) < len(tags) and (tag := tags[row]) in _CARRIERS:
            payload += self._digit_bytes(row) if tag == wire.BYTES else self._field_bytes(row)
        return payload

    def payloads(self, rows: Column) -> list[bytes]:
        """The `payload` of each row. It is quick for those that have just one PAYLOAD record."""
        carrier = np.minimum(rows + 1, len(self.tags) - 1)
        first = self._first_field[carrier]
        size = self._fields.take(first, mode="clip")
        is_plain = (self.tags[carrier] == wire.PAYLOAD) & ~self.has_payload(carrier)
        is_plain &= (size >= 0) & ((size + 2) // 3 == self.field_counts[carrier] - 1)
        columns = rows, is_plain, 3 * first + 3, 3 * first + 3 + size
        return [
            self._triples[start:end] if plain else self.payload(row)
            for row, plain, start, end in zip(*(each.tolist() for each in columns), strict=True)
        ]

    def _field_bytes(self, row: int) -> bytes:
        first, count = self._first_field.item(row), self.field_counts.item(row)
        size = self._fields.item(first)
        if (size + 2) // 3 != count - 1 or size < 0:
            raise Malformed([self.frame[row]])
        return self._triples[3 * first + 3 : 3 * first + 3 + size]

    @cached_property
    def _triples(self) -> bytes:
        """The low three bytes of every field. One pass is quicker than one for each payload."""
        return self._fields.astype("<i8").view(np.uint8).reshape(-1, 8)[:, :3].tobytes()

    def _digit_bytes(self, row: int) -> bytes:
        at, length = self._at.item(row) + 1, self._lengths.item(row)
        if length % 4 == 1:
            raise Malformed([self.frame[row]])
        return binascii.a2b_base64(self.text[at : at + length].translate(TO_BASE64) + b"==")

    def cells(self) -> tuple[Column, Column, Column, Column]:
        """Each cell's item, name number, step and duration."""
        runs = self._runs[self.items[self._runs] > 0]
        counts = self.items[runs]
        is_paged = self.tags[runs] == wire.PAGE
        items = _ranges(self.first_item[runs], counts)
        starts = self._at[runs] + 1 + is_paged - CELL * self.first_item[runs]
        at = np.repeat(starts, counts) + CELL * items
        name, *rest = (self._digits[place:][at].astype(np.int32) for place in range(CELL))
        pages = self._digits[self._at[runs[is_paged]] + 1].astype(np.int32)
        name[(np.cumsum(counts) - counts)[is_paged]] += pages << 6
        return items, name, rest[0] << 6 | rest[1], rest[2] << 6 | rest[3]


def _joined(digits: Column, starts: Column, sizes: Column) -> Column:
    """The low 64 bits of numbers that have five bits a digit, the lowest first."""
    values = digits[starts].astype(np.int64)
    longer = np.arange(len(starts))
    for place in range(1, min(int(sizes.max(initial=0)), _EXACT_DIGITS + 1)):
        longer = longer[sizes[longer] > place]
        values[longer] |= digits[starts[longer] + place].astype(np.int64) << 5 * place
    return values


def _ranges(starts: Column, lengths: Column) -> Column:
    """The ranges start, start + 1, ... laid end to end."""
    before = np.cumsum(lengths) - lengths
    return np.repeat(starts - before, lengths) + np.arange(lengths.sum())
