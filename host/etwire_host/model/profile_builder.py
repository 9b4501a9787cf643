"""Collects a Profile row by row."""

import struct
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import fields
from functools import cache, lru_cache
from typing import Any

import numpy as np

from .columns import NONE, Table
from .profile import RUNNING, Function, Imports, Loops, Overheads, Profile, Samples, Stacks, Totals

# The boots of a reset loop mostly have the same call paths. Up to this many, they share one table.
FEW_STACKS = 1 << 8


class _Packing:
    """Packs a table's rows as C structs. They take little memory, and NumPy reads them in place."""

    def __init__(self, kind: type[Table]) -> None:
        self._kind = kind
        self.defaults = {each.name: each.metadata["default"] for each in fields(kind)}
        types = {each.name: np.dtype(each.metadata["dtype"]) for each in fields(kind)}
        # Such a column is packed as places in a list of objects.
        self.object_columns = [name for name, dtype in types.items() if dtype.hasobject]
        types |= dict.fromkeys(self.object_columns, np.dtype(np.int64))
        self._dtype = np.dtype(list(types.items()), align=True)
        codes = "".join(dtype.char for dtype in types.values())
        self.pack = struct.Struct(f"{codes}{self._dtype.itemsize - struct.calcsize(codes)}x").pack

    def table(self, packed: bytearray, objects: list[Any]) -> Table:
        rows = np.frombuffer(bytes(packed), self._dtype)
        columns = {name: rows[name] for name in self.defaults}
        for name in self.object_columns:
            columns[name] = np.array([objects[at] for at in columns[name].tolist()], object)
        return self._kind(*columns.values())


_packing: Callable[[type], _Packing] = cache(_Packing)


class ProfileBuilder:
    def __init__(self, mode: str) -> None:
        self.mode = mode
        self.start = self.end = 0
        self.facts: dict[str, Any] = {}
        self.sources: dict[str, str] = {}
        self.threads: dict[int, str] = {}
        self._notes: list[str] = []
        self._functions: dict[Function, int] = {}
        self._stacks: dict[tuple[int, int, int], int] = {}
        self._rows: dict[type[Table], bytearray] = defaultdict(bytearray)
        self._objects: list[Any] = []

    def function(self, name: str, file: str | None = None, line: int | None = None) -> int:
        return self.row_of(Function(name, file, line))

    def row_of(self, function: Function) -> int:
        return self._functions.setdefault(function, len(self._functions))

    def stack(self, parent: int, function: int, line: int = NONE) -> int:
        return self._stacks.setdefault((parent, function, line), len(self._stacks))

    def stack_of(self, frames: Iterable[tuple[Function, int]]) -> int:
        """The call path of some functions and their lines, outermost first."""
        functions, stacks, stack = self._functions, self._stacks, NONE
        for function, line in frames:
            row = stack, functions.setdefault(function, len(functions)), line
            stack = stacks.setdefault(row, len(stacks))
        return stack

    def note(self, sentence: str) -> None:
        if sentence not in self._notes:
            self._notes.append(sentence)

    def add_sample(
        self, time: int, duration: int, stack: int, state: int = RUNNING, thread: int = 0
    ) -> None:
        self.add_cells(Samples, (time, duration, stack, state, thread))

    def add_total(self, start: int, time: int, stack: int, **figures: int) -> None:
        """`figures` are the other columns of Totals."""
        self.add_row(Totals, start=start, time=time, stack=stack, **figures)

    def add_loop(self, time: int, stack: int, rounds: int, total_ns: int) -> None:
        self.add_cells(Loops, (time, stack, rounds, total_ns))

    def add_import(self, time: int, name: str, total_ns: int, bytes: int = NONE) -> None:
        self.add_row(Imports, time=time, name=name, total_ns=total_ns, bytes=bytes)

    def add_overhead(self, time: int, duration: int, is_loading: bool = False) -> None:
        self.add_cells(Overheads, (time, duration, is_loading))

    def add_row(self, kind: type[Table], **values: Any) -> None:
        packing = _packing(kind)
        row = packing.defaults | values
        if len(row) != len(packing.defaults):
            raise TypeError(f"{kind.__name__} has no column {list(row)[-1]}")
        for name in packing.object_columns:
            self._objects.append(row[name])
            row[name] = len(self._objects) - 1
        self._rows[kind] += packing.pack(*row.values())

    def add_cells(self, kind: type[Table], cells: tuple[int, ...]) -> None:
        """The quick way to add a row of numbers: one for each column, in order."""
        self._rows[kind] += _packing(kind).pack(*cells)

    def build(self) -> Profile:
        make_stacks = _shared_stacks if len(self._stacks) <= FEW_STACKS else _stacks
        objects = self._objects
        return Profile(
            mode=self.mode,
            start=self.start,
            end=self.end,
            functions=list(self._functions),
            stacks=make_stacks(tuple(self._stacks)),
            tables={kind: _packing(kind).table(rows, objects) for kind, rows in self._rows.items()},
            facts=dict(self.facts),
            notes=list(self._notes),
            sources=self.sources,
            threads=dict(self.threads),
        )

    def forget_rows(self) -> None:
        """Drops the rows once a live view has added them up. Functions and stacks stay."""
        self._rows.clear()
        self._objects.clear()
        self.start = self.end


def _stacks(rows: tuple[tuple[int, int, int], ...]) -> Stacks:
    parent, function, line = np.array(rows, np.int32).reshape(-1, 3).T.copy()
    return Stacks.of(parent=parent, function=function, line=line)


_shared_stacks = lru_cache(maxsize=64)(_stacks)
