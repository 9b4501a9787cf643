"""Pairs logged tensors with a reference that has an array for each module, from forward hooks."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..formats.etdump.inspector_traps import is_contiguous
from ..model.columns import NONE, Column
from ..model.layers import ModuleOutput, Output, enclosing_modules
from ..model.tensors import Tensor, contiguous_strides
from ..model.trace import Trace
from .pairing import (
    Match,
    Part,
    Series,
    as_array,
    as_series,
    from_run,
    is_readable,
    likeness,
    shape_of,
)

_MAX_SIBLINGS = 8


class _Candidate(NamedTuple):
    series: Series
    output: Output
    module: ModuleOutput


class ModulePairing:
    def __init__(
        self,
        trace: Trace,
        ours: Mapping[str, Series],
        theirs: Mapping[str, Series | Column],
        start: int,
    ) -> None:
        self._trace, self._theirs, self._start = trace, theirs, start
        self.used: set[str] = set()  # the reference's names that found a partner
        self._of_layer: dict[int, list[Series]] = defaultdict(list)
        self._candidates: dict[tuple[str, int], list[_Candidate]] = defaultdict(list)
        for series in ours.values():
            value = series.first
            if value is None or value.layer == NONE or not isinstance(value.data, Tensor):
                continue
            layer = trace.layers[value.layer]
            self._of_layer[value.layer].append(series)
            for output in layer.outputs[value.slot : value.slot + 1]:
                for module in sorted(output.modules, key=lambda each: not each.limits):
                    names = layer.in_method(module.path), module.path
                    if name := next((each for each in names if each in theirs), None):
                        self._candidates[name, module.call].append(
                            _Candidate(series, output, module)
                        )
        self._in_graph = {
            path for layer in trace.layers for m in layer.modules for path in enclosing_modules(m)
        }

    def matches(self) -> list[Match]:
        """One for each call of each module whose output is on both sides."""
        options = [(name, self._best(name, each)) for (name, _), each in self._candidates.items()]
        found = [(name, match) for name, match in options if match]
        # A hook may have kept a result that the model never uses, such as an LSTM's steps, so
        # matches of another size are dropped. But if no size is right, the reference is for another
        # input. They are then kept, so that the user is shown the shapes.
        found = [(name, match) for name, match in found if _has_equal_sizes(match)] or found
        self.used = {each for name, match in found for each in (name, match.name)}
        return [match for _, match in found]

    def _best(self, name: str, candidates: list[_Candidate]) -> Match | None:
        """Prefers a quantized tensor, so that a module's own rounding counts as its error."""
        if any(not each.module.limits for each in candidates):
            candidates = [each for each in candidates if not self._is_anothers(each)]
        candidates.sort(key=lambda each: (not each.output.is_rounded, bool(each.module.limits)))
        if candidates[0].module.is_only:
            candidates = candidates[:1]
        options = [
            match
            for each in candidates
            for series in self._lookalikes(each.series)
            if (match := self._match(name, series, each.module))
        ]
        if not options:
            return None
        best = max(options, key=self._likeness) if len(options) > 1 else options[0]
        return self._with_folded(best, candidates[0].module)

    def _likeness(self, match: Match) -> float:
        return likeness(match.ours, match.theirs, self._start)

    def _is_anothers(self, candidate: _Candidate) -> bool:
        """Whether it comes after a ReLU that the reference has as a module of its own."""
        owners = (each.path for each in candidate.output.modules if not each.limits)
        return bool(candidate.module.limits) and any(path in self._theirs for path in owners)

    def _lookalikes(self, series: Series) -> list[Series]:
        """The outputs that this one could be confused with.

        An ETRecord does not give the order of a delegate's outputs, and their shapes may be equal.
        """
        assert series.first
        if not self._trace.layers[series.first.layer].is_delegate:
            return [series]
        others = (each for each in self._of_layer[series.first.layer] if each is not series)
        return [series, *(s for s in others if shape_of(s.parts[0]) == shape_of(series.parts[0]))]

    def _match(self, name: str, ours: Series, module: ModuleOutput) -> Match | None:
        if module.shape is not None:
            ours = replace(ours, parts=[_viewed(part, module.shape) for part in ours.parts])
        theirs = as_series(self._theirs[name], shape_of(ours.parts[0]))
        if not len(theirs.parts):
            return None
        if not _has_equal_sizes(Match(name, ours, theirs)):
            return Match(name, ours, theirs) if module.is_only else None
        if len(theirs.parts) % module.calls == 0:
            calls = slice(module.call, None, module.calls)
            theirs = replace(theirs, parts=theirs.parts[calls], blocks=theirs.blocks[calls])
        elif module.call != module.calls - 1:  # The hook kept only the last call.
            return None
        theirs = from_run(theirs, ours)
        if not module.limits:
            return Match(name, ours, theirs)
        clamped = [_clamped(part, module.limits) for part in theirs.parts]
        return Match(name, ours, replace(theirs, parts=clamped), "with the ReLU that follows it")

    def _with_folded(self, match: Match, module: ModuleOutput) -> Match:
        """Looks for a batch norm that quantizing folded into this layer, which the graph omits."""
        parent = module.path.rpartition(".")[0]
        names = list(self._theirs)
        place = names.index(match.name)
        siblings = [
            name
            for name in names[place + 1 :] + names[:place]
            if name.rpartition(".")[0] == parent and name not in self._in_graph
        ]
        shape = shape_of(match.ours.parts[0])
        own = as_series(self._theirs[match.name], shape).parts[0]
        best = match
        for name in [each for each in siblings if not each.startswith("output")][:_MAX_SIBLINGS]:
            other = self._match(name, match.ours, module)
            if other is None or not _has_equal_sizes(other):
                continue
            is_norm = _is_normalized(own, as_series(self._theirs[name], shape).parts[0])
            if is_norm or 1 - self._likeness(other) < (1 - self._likeness(best)) / 2:
                remarks = f"folded into {match.name}", other.remark
                best = replace(other, remark=", ".join(filter(None, remarks)))
        return best


def _has_equal_sizes(match: Match) -> bool:
    return len({math.prod(shape_of(side.parts[0])) for side in (match.ours, match.theirs)}) == 1


def _is_normalized(before: Part, after: Part) -> bool:
    """Whether each channel was scaled and shifted. That shows even if the layer itself is bad."""
    if not (is_readable(before) and is_readable(after)) or shape_of(before) != shape_of(after):
        return False
    a, b = as_array(before).astype(np.float64), as_array(after).astype(np.float64)
    if a.ndim < 3 or math.prod(a.shape[2:]) < 3 or np.array_equal(a, b):
        return False
    a, b = (side.reshape(math.prod(a.shape[:2]), -1) for side in (a, b))
    with np.errstate(all="ignore"):
        a, b = (side - side.mean(axis=1, keepdims=True) for side in (a, b))
        spreads = np.linalg.norm(a, axis=1) * np.linalg.norm(b, axis=1)
        return bool(0 < spreads.sum() * (1 - 1e-5) <= np.abs((a * b).sum(axis=1)).sum())


def _viewed(part: Part, shape: tuple[int, ...]) -> Part:
    if not isinstance(part, Tensor) or math.prod(part.sizes) != math.prod(shape):
        return part
    if part.sizes == shape or not is_contiguous(part):
        return part
    return replace(part, sizes=shape, strides=contiguous_strides(shape))


def _clamped(part: Part, limits: tuple[float, float]) -> Part:
    if not is_readable(part) or as_array(part).dtype.kind != "f":
        return part
    return np.clip(as_array(part), *limits)
