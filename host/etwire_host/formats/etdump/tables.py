"""Reads many flatbuffer tables at once, checking every offset and length.

The `flatbuffers` package reads one field at a time and checks nothing.
"""

from functools import cache, cached_property

import numpy as np

from ...core.errors import FormatError
from ...model.columns import NONE, Column


class Damaged(FormatError):
    """A flatbuffer that contradicts itself. The message is only the cause."""


class Buffer:
    def __init__(self, data: bytes) -> None:
        self.data = data
        # Vectors may overlap or be shared, so a small file could describe endless content. In a
        # valid file, each list element and each distinct string takes bytes of its own, so this
        # counts the bytes that are left for them.
        self._unclaimed = len(data)
        self._vectors: dict[tuple[int, int], bytes] = {}
        self.text = cache(lambda raw: raw.decode(errors="backslashreplace"))

    def read(self, dtype: str, positions: Column) -> Column:
        count = max(len(self.data) - np.dtype(dtype).itemsize + 1, 0)
        if len(positions) and (positions.min() < 0 or positions.max() >= count):
            raise Damaged("an offset points outside it")
        return np.ndarray(count, dtype, self.data, strides=(1,))[positions]

    def follow(self, positions: Column) -> Column:
        return positions + self.read("<u4", positions)

    def lengths(self, vectors: Column, item_size: int) -> Column:
        lengths = self.read("<u4", vectors).astype(np.int64)
        if (vectors + 4 + lengths * item_size > len(self.data)).any():
            raise Damaged("a list runs past its end")
        return lengths

    def claim(self, size: int) -> None:
        self._unclaimed -= size
        if self._unclaimed < 0:
            raise Damaged("its lists overlap")

    def contents(self, vectors: Column, item_size: int) -> list[bytes]:
        """The bytes of each vector. A shared one is copied once."""
        found = []
        sizes = self.lengths(vectors, item_size) * item_size
        for key in zip((vectors + 4).tolist(), sizes.tolist(), strict=True):
            start, size = key
            if size <= 256:  # too small to be worth remembering, or to do harm
                found.append(self.data[start : start + size])
                continue
            if key not in self._vectors:
                self.claim(size)
                self._vectors[key] = self.data[start : start + size]
            found.append(self._vectors[key])
        return found


class Tables:
    """Tables of one type. Each method reads one field of them all."""

    def __init__(self, buffer: Buffer, positions: Column) -> None:
        self.buffer = buffer
        self.positions = positions

    def __len__(self) -> int:
        return len(self.positions)

    @cached_property
    def _vtables(self) -> tuple[Column, Column]:
        vtables = self.positions - self.buffer.read("<i4", self.positions)
        if len(vtables) and (vtables == vtables[0]).all():
            vtables = vtables[:1]
        sizes = self.buffer.read("<u2", vtables)
        if ((sizes < 4) | (sizes & 1 == 1)).any():
            raise Damaged("a table has no valid layout")
        return vtables, sizes

    def _field(self, slot: int) -> tuple[Column, Column]:
        """Which tables have the field, and where it is in those."""
        vtables, sizes = self._vtables
        entry = 4 + 2 * slot
        listed = sizes > entry
        offsets = self.buffer.read("<u2", vtables + entry * listed) * listed
        present = np.broadcast_to(offsets != 0, len(self))
        places = self.positions + offsets
        return present, places if present.all() else places[present]

    def scalars(self, slot: int, dtype: str, default: int = 0) -> Column:
        present, places = self._field(slot)
        return _spread(present, self.buffer.read(dtype, places), default)

    def children(self, slot: int) -> tuple[Column, "Tables"]:
        """Which tables have a child table, and those children."""
        present, places = self._field(slot)
        return present, Tables(self.buffer, self.buffer.follow(places))

    def lists(self, slot: int) -> tuple[Column, Column, "Tables"]:
        """Which tables have a list of tables, each one's length, and all the elements."""
        present, places = self._field(slot)
        vectors = self.buffer.follow(places)
        lengths = self.buffer.lengths(vectors, 4)
        total = int(lengths.sum())
        self.buffer.claim(4 * total)
        elements = np.repeat(vectors + 4 - 4 * (np.cumsum(lengths) - lengths), lengths)
        elements += np.arange(0, 4 * total, 4)
        elements += self.buffer.read("<u4", elements)
        return present, _spread(present, lengths, 0), Tables(self.buffer, elements)

    def interned(self, slot: int, known: dict[bytes, int], item_size: int = 1) -> Column:
        """Reads a string or a vector of scalars as its number in `known`, or NONE if it is absent.

        One that is not yet in `known` is added to it.
        """
        present, places = self._field(slot)
        vectors, which = np.unique(self.buffer.follow(places), return_inverse=True)
        contents = self.buffer.contents(vectors, item_size)
        numbers = np.array([known.setdefault(each, len(known)) for each in contents], np.int32)
        return _spread(present, numbers[which], NONE)

    def strings(self, slot: int) -> list[str | None]:
        known: dict[bytes, int] = {}
        numbers = self.interned(slot, known)
        texts = [*map(self.buffer.text, known), None]
        return [texts[number] for number in numbers.tolist()]


def _spread(present: Column, values: Column, default: int) -> Column:
    if len(values) == len(present):
        is_constant = values.dtype.kind == "i" and len(values) > 1 and (values == values[0]).all()
        return np.broadcast_to(values[:1].copy(), len(values)) if is_constant else values
    if not len(values):
        return np.broadcast_to(np.asarray(default, values.dtype), len(present))
    spread = np.full(len(present), default, values.dtype)
    spread[present] = values
    return spread
