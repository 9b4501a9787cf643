"""Collects a Profile row by row."""

from array import array
from dataclasses import fields
from functools import cache
from typing import Any

import numpy as np

from .columns import NONE, Table
from .profile import RUNNING, Function, Imports, Loops, Overheads, Profile, Samples, Stacks, Totals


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
        self._cells: dict[type[Table], list[Any]] = {}  # each table's values, row after row
        # This is by far the longest table, so it is kept in one flat array that is quick to add to.
        self._samples = array("q")

    def function(self, name: str, file: str | None = None, line: int | None = None) -> int:
        return self.row_of(Function(name, file, line))

    def row_of(self, function: Function) -> int:
        return self._functions.setdefault(function, len(self._functions))

    def stack(self, parent: int, function: int, line: int = NONE) -> int:
        return self._stacks.setdefault((parent, function, line), len(self._stacks))

    def note(self, sentence: str) -> None:
        if sentence not in self._notes:
            self._notes.append(sentence)

    def add_sample(
        self, time: int, duration: int, stack: int, state: int = RUNNING, thread: int = 0
    ) -> None:
        self._samples.extend((time, duration, stack, state, thread))

    def add_total(self, start: int, time: int, stack: int, **figures: int) -> None:
        """`figures` are the other columns of Totals."""
        self.add_row(Totals, start=start, time=time, stack=stack, **figures)

    def add_loop(self, time: int, stack: int, rounds: int, total_ns: int) -> None:
        self.add_row(Loops, time=time, stack=stack, rounds=rounds, total_ns=total_ns)

    def add_import(self, time: int, name: str, total_ns: int, bytes: int = NONE) -> None:
        self.add_row(Imports, time=time, name=name, total_ns=total_ns, bytes=bytes)

    def add_overhead(self, time: int, duration: int, is_loading: bool = False) -> None:
        self._cells.setdefault(Overheads, []).extend((time, duration, is_loading))

    def add_row(self, kind: type[Table], **values: Any) -> None:
        defaults = _defaults(kind)  # type: ignore[arg-type]
        row = defaults | values
        if len(row) != len(defaults):
            raise TypeError(f"{kind.__name__} has no column {list(row)[-1]}")
        self._cells.setdefault(kind, []).extend(row.values())

    def build(self) -> Profile:
        tables = {kind: kind.of_cells(cells) for kind, cells in self._cells.items()}
        if self._samples:
            tables[Samples] = Samples.of_cells(np.array(self._samples))
        return Profile(
            mode=self.mode,
            start=self.start,
            end=self.end,
            functions=list(self._functions),
            stacks=Stacks.of_cells([cell for row in self._stacks for cell in row]),
            tables=tables,
            facts=dict(self.facts),
            notes=list(self._notes),
            sources=self.sources,
            threads=dict(self.threads),
        )

    def forget_rows(self) -> None:
        """Drops the rows once a live view has added them up. Functions and stacks stay."""
        self._cells = {}
        self._samples = array("q")
        self.start = self.end


@cache
def _defaults(kind: type[Table]) -> dict[str, Any]:
    return {each.name: each.metadata["default"] for each in fields(kind)}
