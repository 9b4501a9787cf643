"""The instructions that each run of a trace went through."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

import numpy as np

from ...model.columns import NONE, Column
from ...model.layers import (
    OPERATOR_CALL,
    OPERATOR_PREFIX,
    RUN,
    WRAPPERS,
    Shape,
)
from ...model.tensors import Tensor
from ...model.trace import Trace


class Step(NamedTuple):
    instruction: int
    operator: str  # OPERATOR_CALL if the kernel does not name itself
    # The shapes of the values that it logged. None stands for a value that is not a tensor.
    shapes: tuple[Shape | None, ...] = ()


@dataclass
class Path:
    """Runs that went through the same steps. A step that is repeated is listed only once."""

    steps: list[Step]
    is_whole: bool  # The runs ended, and lost nothing.
    blocks: list[int] = field(default_factory=list)


class Calls:
    """The spans that ExecuTorch's runtime puts around instructions, and the values inside them."""

    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        spans = trace.spans
        is_call = [name in WRAPPERS or name.startswith(OPERATOR_PREFIX) for name in trace.names]
        self.rows = np.zeros(0, np.int64)
        if any(is_call):
            in_chain = (spans.chain == 0) & (spans.handle >= 0) & (spans.block != NONE)
            in_chain &= spans.block < len(trace.blocks)
            self.rows = np.flatnonzero(np.array([*is_call, False])[spans.name] & in_chain)
        # For each block, the instruction and the rows of the values of each call that logged some.
        self.logged: dict[int, list[tuple[int, list[int]]]] = defaultdict(list)
        if len(self.rows):
            self._group_values()

    def _group_values(self) -> None:
        values = self.trace.values
        own = [
            row
            for row, value in enumerate(values)
            if value.chain == 0 and not (value.is_named or value.is_output)
        ]
        ends = self.trace.spans.order[self.rows]
        following = np.searchsorted(ends, [values[row].order for row in own]).tolist()
        keys = {
            r: (values[r].block, values[r].handle, f) for r, f in zip(own, following, strict=True)
        }
        for (block, instruction, _), rows in groupby(own, keys.get):  # type: ignore[misc]
            self.logged[block].append((instruction, list(rows)))

    def run_lengths(self) -> Column:
        """How long the runtime says that each block's run took, or NONE."""
        spans, lengths = self.trace.spans, np.zeros(len(self.trace.blocks) + 1, np.int64)
        is_run = np.array([*(name == RUN for name in self.trace.names), False])[spans.name]
        rows = np.flatnonzero(is_run & (spans.block < len(self.trace.blocks)))
        np.add.at(lengths, spans.block[rows], spans.end[rows] - spans.start[rows] + 1)
        return np.maximum(lengths[:-1] - 1, NONE)

    def paths(self, by_shape: bool) -> list[Path]:
        """`by_shape` also keeps runs apart whose tensors differ in shape."""
        spans = self.trace.spans
        rows = self.rows[np.argsort(spans.block[self.rows], kind="stable")]
        blocks, firsts = np.unique(spans.block[rows], return_index=True)
        calls = np.stack([spans.handle[rows], spans.name[rows]], axis=1)
        is_whole = ((self.run_lengths() != NONE) & self.trace.blocks.is_whole).tolist()
        bounds = [*firsts.tolist(), len(rows)]
        found: dict[object, Path] = {}
        for place, block in enumerate(blocks.tolist()):
            own = calls[bounds[place] : bounds[place + 1]]
            shapes = tuple(self._shapes(block).items()) if by_shape else None
            key = own.tobytes(), is_whole[block], shapes
            if key not in found:
                found[key] = Path(self._steps(own, block), is_whole[block])
            found[key].blocks.append(block)
        return list(found.values())

    def _steps(self, calls: Column, block: int) -> list[Step]:
        operators: dict[int, str] = {}
        for instruction, name in calls.tolist():
            if operators.get(instruction, OPERATOR_CALL) == OPERATOR_CALL:
                operators[instruction] = self.trace.names[name].removeprefix(OPERATOR_PREFIX)
        shapes = self._shapes(block)
        return [Step(index, name, shapes.get(index, ())) for index, name in operators.items()]

    def _shapes(self, block: int) -> dict[int, tuple[Shape | None, ...]]:
        def shape(row: int) -> Shape | None:
            data = self.trace.values[row].data
            return data.sizes if isinstance(data, Tensor) else None

        return {index: tuple(map(shape, rows)) for index, rows in self.logged.get(block, ())}

    def likely_output_counts(self, block: int, delegates: set[int]) -> dict[int, int]:
        """How many of the values that each delegate logged are its outputs, judged by content.

        A delegate logs its inputs and then its outputs, with nothing in between. The last value is
        an output. If a new value is seen again later in the run, it and all after it are outputs
        too.
        """
        values = self.trace.values
        calls = self.logged.get(block, [])
        if not any(index in delegates and len(rows) > 2 for index, rows in calls):
            return {}
        results = [row for row, v in enumerate(values) if v.block == block and v.is_output]
        seen: dict[object, list[int]] = defaultdict(list)

        def content(row: int) -> object:
            tensors = values[row].tensors
            return bytes(tensors[0].data) if tensors and tensors[0].data else row

        for row in sorted([*results, *(row for _, rows in calls for row in rows)]):
            seen[content(row)].append(row)
        counts = {}
        for index, rows in calls:
            if index in delegates:
                places = [seen[content(row)] for row in rows]
                read = max((n for n, at in enumerate(places) if at[0] < rows[0]), default=0)
                later = (n for n, at in enumerate(places) if n > read and at[-1] > rows[-1])
                counts[index] = len(rows) - next(later, len(rows) - 1)
        return counts


def methods_by_operators(paths: list[Path], limit: int) -> list[list[Path]]:
    """Sorts paths into methods: two are of one method unless an instruction's operator differs.

    With more than `limit` methods, the handles cannot be instructions, and there is no result.
    """
    methods: list[tuple[dict[int, str], list[Path]]] = []
    for path in paths:
        named = {s.instruction: s.operator for s in path.steps if s.operator != OPERATOR_CALL}
        for operators, members in methods:
            if all(operators.get(index, name) == name for index, name in named.items()):
                operators.update(named)
                members.append(path)
                break
        else:
            methods.append((named, [path]))
            if len(methods) > limit:
                return []
    return [members for _, members in methods]
