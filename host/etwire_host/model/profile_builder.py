"""Collects a Profile row by row."""

from array import array
from dataclasses import fields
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
        self._columns: dict[type[Table], dict[str, tuple[Any, Any]]] = {}  # values, default
        # This is by far the longest table, so it is kept in one flat array that is quick to add to.
        self._samples = array("q")

    def function(self, name: str, file: str | None = None, line: int | None = None) -> int:
        return self._functions.setdefault(Function(name, file, line), len(self._functions))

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
        self.add_row(Overheads, time=time, duration=duration, is_loading=is_loading)

    def add_row(self, kind: type[Table], **values: Any) -> None:
        if kind not in self._columns:
            self._columns[kind] = {f.name: ([], f.metadata["default"]) for f in fields(kind)}
        columns = self._columns[kind]
        if unknown := values.keys() - columns.keys():
            raise TypeError(f"{kind.__name__} has no column {unknown.pop()}")
        for name, (column, default) in columns.items():
            column.append(values.get(name, default))

    def build(self) -> Profile:
        tables: dict[type[Table], Table] = {
            kind: kind.of(**{name: values for name, (values, _) in columns.items()})
            for kind, columns in self._columns.items()
        }
        if self._samples:
            tables[Samples] = _table(Samples, np.array(self._samples))
        return Profile(
            mode=self.mode,
            start=self.start,
            end=self.end,
            functions=list(self._functions),
            stacks=_table(Stacks, np.array(list(self._stacks), np.int64)),
            tables=tables,
            facts=dict(self.facts),
            notes=list(self._notes),
            sources=self.sources,
            threads=dict(self.threads),
        )

    def forget_rows(self) -> None:
        """Drops the rows once a live view has added them up. Functions and stacks stay."""
        self._columns = {}
        self._samples = array("q")
        self.start = self.end


def _table(kind: Any, numbers: Any) -> Any:
    names = [each.name for each in fields(kind)]
    return kind.of(**dict(zip(names, numbers.reshape(-1, len(names)).T, strict=True)))
