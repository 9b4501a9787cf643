"""Gives a trace its layers, and each span and value the layer that it belongs to."""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from ...core.errors import EtwireError, UsageError
from ...core.files import StrPath
from ...core.text import listing
from ...model.columns import NONE, Column
from ...model.layers import DELEGATE_CALL, OPERATOR_CALL, Layer, MemoryPlan, Output
from ...model.tensors import Tensor
from ...model.trace import Trace, Value
from ..etrecord import read_etrecord
from ..pipes import rereadable
from ..pte import read_pte
from .from_program import ProgramIndex
from .from_record import RecordedLayers, with_labels
from .placing import RecordIndex
from .steps import Calls, Path, Step, methods_by_operators

_MAX_UNNAMED_METHODS = 64


class ModelMismatch(EtwireError):
    """An ETRecord or a .pte file that belongs to a different model from the one that ran."""


@dataclass(eq=False)
class _Method:
    name: str
    record: RecordIndex | None = None
    program: ProgramIndex | None = None


def link(
    trace: Trace,
    source: str = "the trace",
    etrecord: StrPath | None = None,
    pte: StrPath | None = None,
    method: str | None = None,
) -> Trace:
    """`method` says which of the model's methods ran, and turns a mismatch into a note."""
    if method is not None and etrecord is None and pte is None:
        raise UsageError("--method picks a method of a model: give --etrecord or --pte too")
    files = _ModelFiles(etrecord, pte)
    calls = Calls(trace)
    if not len(calls.rows):
        if files.methods:
            raise EtwireError(
                f"{source} has no timings of ExecuTorch's instructions, "
                f"so {etrecord or pte} cannot describe it: give the dump of that model"
            )
        return trace
    paths = calls.paths(by_shape=len(files.methods) > 1)
    notes: list[str] = []
    if files.methods:
        ran = files.assign(paths, source, method, notes)
    else:
        groups = methods_by_operators(paths, _MAX_UNNAMED_METHODS)
        ran = {_Method(f"method{number}"): group for number, group in enumerate(groups, 1)}
    linker = _Linker(calls, files.data_bytes, names_methods=len(ran) > 1)
    for each, own in ran.items():
        linker.add_method(each, own)
    return replace(linker.linked(), notes=[*trace.notes, *dict.fromkeys(notes)])


class _ModelFiles:
    def __init__(self, etrecord: StrPath | None, pte: StrPath | None) -> None:
        self._etrecord, self._pte = etrecord, pte
        self.methods: dict[str, _Method] = {}
        self.data_bytes = 0
        if etrecord is not None:
            with rereadable(etrecord) as file:
                for recorded in read_etrecord(file, str(etrecord)):
                    index = RecordIndex(recorded, str(etrecord))
                    self.methods[recorded.name] = _Method(recorded.name, index)
        if pte is not None:
            with rereadable(pte) as file:
                program = read_pte(file, str(pte))
            recorded_methods, self.methods = self.methods, {}
            self.data_bytes = program.segment_bytes
            for planned in program.methods:
                method = recorded_methods.get(planned.name, _Method(planned.name))
                if method.record or etrecord is None:
                    delegates = method.record.method.delegates if method.record else {}
                    counts = {index: each.output_count for index, each in delegates.items()}
                    method.program = ProgramIndex(planned, counts)
                    self.methods[method.name] = method
            if not self.methods:
                raise EtwireError(f"{etrecord} and {pte} have no method in common: {_REMEDY}")

    def assign(
        self, paths: list[Path], source: str, chosen: str | None, notes: list[str]
    ) -> dict[_Method, list[Path]]:
        """Finds each run's method by its operators and shapes, as a dump does not name it."""
        if chosen is not None and chosen not in self.methods:
            raise UsageError(f"the model has no method {chosen}: use {listing(list(self.methods))}")
        ran: dict[_Method, list[Path]] = defaultdict(list)
        for path in paths:
            faults = {
                name: self._mismatch(each, path, source) for name, each in self.methods.items()
            }
            fitting = [name for name, fault in faults.items() if fault is None]
            if chosen is not None and (chosen in fitting or not fitting):
                notes += filter(None, [faults[chosen]])
                fitting = [chosen]
            if not fitting:
                which = f" (as in {next(iter(faults))}, no method fits)" if len(faults) > 1 else ""
                raise ModelMismatch(f"{next(iter(faults.values()))}{which}; {_REMEDY}")
            known = [name for name in fitting if self.methods[name] in ran]
            name = "forward" if "forward" in fitting and not known else (known or fitting)[0]
            if len(fitting) > 1 and path.is_whole:
                notes.append(
                    f"the methods {listing(fitting)} run the same operators, so their runs are "
                    f"all taken as {name}: choose with --method"
                )
            ran[self.methods[name]].append(path)
        return ran

    def _mismatch(self, method: _Method, path: Path, source: str) -> str | None:
        for file, index in ((self._etrecord, method.record), (self._pte, method.program)):
            if index and (fault := index.mismatch(path)):
                return f"{file} does not belong to {source}: in the dump, {fault}"
        return None


_REMEDY = "give the files that were exported together with the program that ran"


class _Linker:
    def __init__(self, calls: Calls, data_bytes: int, names_methods: bool) -> None:
        self._calls, self._trace = calls, calls.trace
        self._data_bytes, self._names_methods = data_bytes, names_methods
        self._layers: list[Layer] = []
        self._plans: list[MemoryPlan] = []
        self._of_spans = np.full(len(self._trace.spans), NONE, np.int32)
        self._values = list(self._trace.values)
        self._handles_of_ids: dict[int, dict[str, tuple[int, ...]]] = defaultdict(dict)

    def linked(self) -> Trace:
        trace = self._trace
        labels, handles = {}, {}
        for number, meanings in self._handles_of_ids.items():
            if len(meanings) == 1:  # Two delegates may use one id for different things.
                [(labels[number], handles[number])] = meanings.items()
        return replace(
            trace,
            layers=self._layers,
            memory_plans=self._plans,
            blocks=replace(trace.blocks, run_ns=self._calls.run_lengths()),
            spans=replace(trace.spans, layer=self._of_spans),
            values=self._values,
            delegate_labels=labels | trace.delegate_labels,
            delegate_handles=handles | trace.delegate_handles,
        )

    def add_method(self, method: _Method, paths: list[Path]) -> None:
        steps: dict[int, Step] = {}
        for step in (step for path in paths for step in path.steps):
            known = steps.setdefault(step.instruction, step)
            operator = step.operator if known.operator == OPERATOR_CALL else known.operator
            steps[step.instruction] = Step(step.instruction, operator, known.shapes or step.shapes)
        record = RecordedLayers(method.record, steps, paths) if method.record else None
        counts = self._output_counts(steps, paths, record, method.program)
        layers = []
        for index, step in sorted(steps.items()):
            shapes = step.shapes[-counts[index] :] if index in counts else step.shapes
            name = method.name if self._names_methods else None
            layer = Layer(index, step.operator, name, outputs=tuple(map(Output, shapes)))
            layer = record.described(layer) if record else layer
            layers.append(method.program.described(layer) if method.program else layer)
        row_of = {layer.instruction: len(self._layers) + n for n, layer in enumerate(layers)}
        self._layers += with_labels(layers)
        if method.program:
            by_index = {layer.instruction: layer for layer in layers}
            self._plans.append(method.program.memory_plan(by_index, self._data_bytes))
        blocks = [block for path in paths for block in path.blocks]
        rows = self._link_spans(blocks, row_of)
        self._link_values(blocks, row_of, counts)
        if record and method.record:
            delegates = method.record.method.delegates.values()
            if any(delegate.handles_by_id for delegate in delegates):
                self._link_inner_events(record, rows, set(blocks), row_of)

    def _output_counts(
        self,
        steps: dict[int, Step],
        paths: list[Path],
        record: RecordedLayers | None,
        program: ProgramIndex | None,
    ) -> dict[int, int]:
        """For each delegate, how many of the values that it logs are outputs."""
        delegates = {index for index, step in steps.items() if step.operator == DELEGATE_CALL}
        counts = dict.fromkeys(delegates, 1)
        for path in paths[:16]:
            counts |= self._calls.likely_output_counts(path.blocks[0], delegates)
        for index in delegates:
            if program and index < len(program.writes):
                counts[index] = len(program.writes[index]) or counts[index]
            if record:
                counts[index] = max(record.output_count(index) or counts[index], 1)
        return counts

    def _link_spans(self, blocks: list[int], row_of: dict[int, int]) -> Column:
        spans = self._trace.spans
        instructions = np.array(list(row_of))
        rows = np.flatnonzero((spans.chain == 0) & np.isin(spans.block, blocks))
        place = np.searchsorted(instructions, spans.handle[rows]).clip(max=len(instructions) - 1)
        is_known = instructions[place] == spans.handle[rows]
        self._of_spans[rows[is_known]] = np.array(list(row_of.values()))[place[is_known]]
        return rows[is_known]

    def _link_values(
        self, blocks: list[int], row_of: dict[int, int], counts: dict[int, int]
    ) -> None:
        for block in blocks:
            for index, rows in self._calls.logged.get(block, ()):
                if index in row_of:
                    inputs = max(len(rows) - counts.get(index, len(rows)), 0)
                    slots = [*(~number for number in range(inputs)), *range(len(rows) - inputs)]
                    for row, slot in zip(rows, slots, strict=True):
                        self._values[row] = self._placed(self._values[row], row_of[index], slot)

    def _placed(self, value: Value, layer: int, slot: int) -> Value:
        data, outputs = value.data, self._layers[layer].outputs
        output = outputs[slot] if 0 <= slot < len(outputs) else Output()
        if isinstance(data, Tensor) and output.scale and data.is_integer and data.scale is None:
            data = replace(data, scale=output.scale, zero_point=output.zero_point)
        return replace(value, data=data, layer=layer, slot=slot)

    def _link_inner_events(
        self, record: RecordedLayers, rows: Column, blocks: set[int], row_of: dict[int, int]
    ) -> None:
        """Resolves the ids of delegates' own events through the record's map."""
        found: dict[tuple[int, int, str | None], int] = {}

        def resolved(outer: int, number: int, name: str | None) -> int:
            if (outer, number, name) not in found:
                event = str(number) if number != NONE else name or ""
                inner = record.inner(self._layers[outer], event)
                found[outer, number, name] = len(self._layers) if inner else outer
                if inner and number != NONE:
                    inner = replace(inner, operator=f"#{number}")
                    handles = record.inner_handles(inner.instruction, event)
                    self._handles_of_ids[number][_id_label(inner)] = handles
                if inner:
                    self._layers.append(replace(inner, inside=outer))
            return found[outer, number, name]

        spans, names = self._trace.spans, [*self._trace.names, None]
        rows = rows[(spans.delegate_id[rows] != NONE) | (spans.delegate_name[rows] != NONE)]
        events = np.stack([self._of_spans, spans.delegate_id, spans.delegate_name], axis=1)[rows]
        kinds, which = np.unique(events, axis=0, return_inverse=True)
        layers = [resolved(outer, number, names[name]) for outer, number, name in kinds.tolist()]
        self._of_spans[rows] = np.array(layers, np.int32)[which.ravel()]
        for row, value in enumerate(self._values):
            if value.is_named and value.chain == 0 and value.block in blocks:
                outer = row_of.get(value.handle, NONE)
                if outer != NONE:
                    layer = resolved(outer, value.delegate_id, value.delegate_name)
                    self._values[row] = value if layer == outer else self._placed(value, layer, 0)


def _id_label(inner: Layer) -> str:
    operators = "+".join(dict.fromkeys(each.operator for each in inner.operators))
    return f"{', '.join(filter(None, inner.modules)) or operators} ({inner.operator})"
