"""Finds the first layer whose values depart from a reference, and the one that adds most error."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
from numpy.typing import ArrayLike

from ..core.errors import EtwireError, UsageError
from ..core.files import StrPath
from ..core.text import listing
from ..formats.loading import load
from ..model.columns import NONE, Column
from ..model.trace import Trace
from .added_error import added_errors
from .axis_order import LAYOUTS, in_layout, layout_remark
from .judging import LayerComparison as LayerComparison
from .judging import LayerJudge, Quantization, Thresholds
from .module_pairing import ModulePairing
from .pairing import Match, Series, arrays_by_layer, as_series, from_run, layers_of, shape_of
from .precision import Rounding, Roundings
from .reference import read_arrays

Reference = Trace | Mapping[str, ArrayLike] | StrPath
_Theirs = dict[str, Series | Column]


@dataclass(frozen=True, slots=True)
class Comparison:
    layers: list[LayerComparison]  # those on both sides, in the order in which the board ran them
    only_in_trace: list[str]
    only_in_reference: list[str]

    @property
    def first_departure(self) -> LayerComparison | None:
        return next((layer for layer in self.layers if layer.departures), None)

    @property
    def adds_most_error(self) -> LayerComparison | None:
        worst = max(self.layers, key=lambda layer: layer.added_error_db, default=None)
        return worst if worst and worst.added_error_db > 0 else None

    @property
    def top1_agreement(self) -> float | None:
        """How often the model's first result has the reference's top class."""
        shares = (layer.top1_agreement for layer in self.layers)
        return next((share for share in shares if share is not None), None)

    @property
    def is_complete(self) -> bool:
        """Whether every value on each side was compared."""
        return not (self.only_in_trace or self.only_in_reference) and all(
            layer.paired == layer.values == layer.reference_values for layer in self.layers
        )


def compare(
    trace: Trace,
    reference: Reference,
    *,
    scale: float | Mapping[str | None, float] | None = None,
    zero_point: float | Mapping[str | None, float] | None = None,
    max_error: float | None = None,
    min_snr: float | None = None,
    min_cosine: float | None = None,
    start: int = 0,
    layout: str | None = None,
) -> Comparison:
    """Compare each layer's values with a trace, with arrays by name, or with a file of either.

    `scale` and `zero_point` turn integer tensors into real values. In a mapping by layer, the key
    None applies to all other layers. Without thresholds, a layer departs if it differs by more than
    rounding would explain.

    The reference's first value is paired with each layer's value number `start`. `layout` is the
    order of axes in the trace's images, "nhwc" or "nchw", if the reference has the other.
    """
    thresholds = Thresholds(max_error, min_snr, min_cosine)
    _check(thresholds, start)
    if layout not in (None, *LAYOUTS):
        raise UsageError(f"there is no layout {layout!r}: use {' or '.join(LAYOUTS)}")
    sides = _Sides(trace, reference)
    names = sides.names()
    scales = _settings("scale", scale, names, sides.theirs)
    zero_points = _settings("zero_point", zero_point, names, sides.theirs)
    matches = sides.matches(start)
    results = [match for match in matches if _is_result(match.ours)]
    # If the model's outputs were not logged, the last layer that was logged is used.
    if not results:
        inner = [_identity(each) for each in sides.ours.values() if not _is_result(each)]
        results = [match for match in matches[-1:] if [_identity(match.ours)] == inner[-1:]]
    rows, widths = [], []
    for match in matches:
        is_result = any(match is each for each in results)
        match = in_layout(match, layout, start) if layout else match
        given = _quantization(match.name, scales, zero_points)
        rounding = cache(partial(sides.rounding, match))
        judge = LayerJudge(match, given, thresholds, rounding)
        row = judge.compare(start, is_result)
        if row.departures and not layout:
            row = replace(row, remark=layout_remark(match, start) or row.remark)
        rows.append(_with_layer(row, trace, match))
        rounded = rounding() if judge.narrowest > 1 and row.max_error else None
        widths.append(min(judge.narrowest, rounded.item_size if rounded else 8))
    if not any(row.paired for row in rows):
        raise EtwireError(f"no value could be compared; {rows[0].name}: {rows[0].remark}")
    added = added_errors(trace, matches, [row.snr_db for row in rows], widths)
    rows = [replace(row, added_error_db=db) for row, db in zip(rows, added, strict=True)]
    return Comparison(_one_row_a_name(rows), sides.only_ours, sides.only_theirs)


class _Sides:
    """The values of both sides by name, and which of them belong together."""

    def __init__(self, trace: Trace, reference: Reference) -> None:
        self._trace = trace
        self.ours = layers_of(trace)
        # A model's values can also be looked up by instruction, either one by one or all under one
        # label.
        self._plain = self._pooled = self.ours
        if trace.layers:
            self._plain = layers_of(trace, trace.value_labels(by_module=False))
            self._pooled = layers_of(trace, trace.instruction_labels())
        if not isinstance(reference, Trace | Mapping):
            reference = read_arrays(reference) or load(reference)
        self._by_module = any(layer.modules for layer in trace.layers)
        self.theirs: _Theirs
        if isinstance(reference, Trace):
            self.theirs = dict(layers_of(reference))
            self._by_module &= reference.layers != trace.layers
        else:
            arrays = {key: np.asarray(array) for key, array in reference.items()}
            self.theirs = arrays_by_layer(arrays, self.ours | self._plain | self._pooled)
        for side, layers in (("trace", self.ours), ("reference", self.theirs)):
            if not layers:
                remedy = "log some, and check the debug level and the filters"
                raise EtwireError(f"the {side} holds no values: {remedy}")
        self._our_roundings = Roundings(list(self._plain.values()))
        self._their_roundings = Roundings(
            [s for s in self.theirs.values() if isinstance(s, Series)]
        )
        self.only_ours: list[str] = []
        self.only_theirs: list[str] = []

    def names(self) -> dict[str, None]:
        outputs = (output for layer in self._trace.layers for output in layer.outputs)
        modules = (module.path for output in outputs for module in output.modules)
        return dict.fromkeys([*self.ours, *self._plain, *modules])

    def matches(self, start: int) -> list[Match]:
        """In the order in which the trace logged them."""
        outputs = {name: series for name, series in self._plain.items() if not _is_input(series)}
        pairing = ModulePairing(self._trace, outputs, self.theirs if self._by_module else {}, start)
        found = pairing.matches()
        has_modules, used = bool(found), pairing.used
        # In named_modules(), "" is the model itself. Then "output" can only be a module's name.
        result = self._plain.get("output")
        if "" in self.theirs and "" not in self.ours and result and _is_result(result):
            series = from_run(as_series(self.theirs[""], shape_of(result.parts[0])), result)
            found.append(
                Match("(the model)" if "output" in self.theirs else "output", result, series)
            )
            used |= {"", "output"}
        for name, theirs in self.theirs.items():
            is_open = name not in used and (not has_modules or name in self._plain)
            if is_open and (ours := self._named(name, theirs)):
                series = as_series(theirs, shape_of(ours.parts[0]))
                found.append(Match(name, ours, from_run(series, ours)))
                used.add(name)
        if not found:
            remedy = "name the reference's arrays as the trace does"
            if self._trace.layers and not self._by_module:
                remedy += ", or pair them by module with --etrecord"
            raise EtwireError(
                f"no layer is on both sides: the trace has {listing(list(self.ours))} and the "
                f"reference {listing(list(self.theirs))}; {remedy}"
            )
        covered = {_identity(match.ours) for match in found if not _is_in_list(match.ours)}
        self.only_ours = [
            name
            for name, series in self.ours.items()
            if name not in used and _identity(series) not in covered and not _is_input(series)
            # A reference by module holds only modules' outputs, so other values are not missing
            # from it.
            if not (has_modules and name in self._plain and not _is_result(series))
        ]
        self.only_theirs = [n for n, s in self.theirs.items() if n not in used and not _is_input(s)]
        place: dict[object, int] = {}
        for series in self._plain.values():
            place.setdefault(_identity(series), len(place))
        return sorted(found, key=lambda match: place.get(_identity(match.ours), len(place)))

    def _named(self, name: str, theirs: Series | Column) -> Series | None:
        ours, pooled = self.ours.get(name) or self._plain.get(name), self._pooled.get(name)
        if ours and pooled and len(ours.parts) != len(pooled.parts):
            # An older export holds everything that an instruction logged, including its inputs,
            # under one name.
            is_list = isinstance(theirs, Series) and theirs.trace is None
            if is_list and len(as_series(theirs, ()).parts) == len(pooled.parts):
                return pooled
        return ours

    def rounding(self, match: Match) -> Rounding | None:
        """How coarse the floats are, if one side was quantized and the other was not."""
        ours, theirs = self._our_roundings.of(match.ours), self._their_roundings.of(match.theirs)
        return None if ours and theirs else ours or theirs


def _identity(series: Series) -> tuple[int, int] | None:
    """Which logged value a series begins with, whatever it is called."""
    return (series.first.block, series.first.order) if series.first else None


def _is_input(series: Series | Column) -> bool:
    """A delegate logs its inputs too, which are other layers' outputs."""
    return isinstance(series, Series) and series.first is not None and series.first.slot < 0


def _is_in_list(series: Series) -> bool:
    return series.first is not None and isinstance(series.first.data, list)


def _is_result(series: Series) -> bool:
    return series.first is not None and series.first.is_output


def _with_layer(row: LayerComparison, trace: Trace, match: Match) -> LayerComparison:
    value = match.ours.first
    if value is None or value.layer == NONE:
        return row if trace.layers or _is_result(match.ours) else replace(row, layer=row.name)
    layer = trace.layers[value.layer]
    whole = layer if layer.inside == NONE else trace.layers[layer.inside]
    return replace(row, layer=whole.name, modules=layer.modules)


def _one_row_a_name(rows: list[LayerComparison]) -> list[LayerComparison]:
    """A module that runs several times in a run gets the figures of its worst call."""
    merged: dict[str, LayerComparison] = {}
    for row in rows:
        if known := merged.get(row.name):
            firsts = {known.first_departure, row.first_departure}
            row = replace(
                row if row.snr_db < known.snr_db else known,
                values=known.values + row.values,
                reference_values=known.reference_values + row.reference_values,
                paired=known.paired + row.paired,
                max_error=float(np.fmax(known.max_error, row.max_error)),
                cosine=float(np.fmin(known.cosine, row.cosine)),
                departures=known.departures + row.departures,
                first_departure=min((each for each in firsts if each is not None), default=None),
                added_error_db=max(known.added_error_db, row.added_error_db),
            )
            if row.departures and not known.departures:  # Its place is where it first departs.
                del merged[row.name]
        merged[row.name] = row
    return list(merged.values())


def _check(thresholds: Thresholds, start: int) -> None:
    max_error, min_snr, min_cosine = thresholds
    if max_error is not None and not 0 <= max_error < math.inf:
        raise UsageError(f"the largest error must be a number from 0 up, not {max_error}")
    if min_snr is not None and not min_snr > -math.inf:
        raise UsageError(f"the least SNR must be a number of decibels, not {min_snr}")
    if min_cosine is not None and not -1 <= min_cosine <= 1:
        raise UsageError(f"the least cosine similarity must be from -1 to 1, not {min_cosine}")
    if start < 0:
        raise UsageError(f"values count from 0, so none has the number {start}")


def _settings(
    kind: str,
    given: float | Mapping[str | None, float] | None,
    ours: Collection[str],
    theirs: dict[str, Series | Column],
) -> dict[str | None, float]:
    """A number by layer. Takes the arrays named LAYER.scale or LAYER.zero_point out of `theirs`."""
    found: dict[str | None, float] = {}
    for key, array in list(theirs.items()):
        layer = key.removesuffix(f".{kind}")
        if layer != key and layer in theirs and key not in ours and not isinstance(array, Series):
            if array.size != 1 or array.dtype.kind not in "iuf":
                raise EtwireError(f"{key} in the reference is not one number: give one a layer")
            found[layer] = array.item()
            del theirs[key]
    chosen: dict[str | None, float] = {}
    if given is not None:
        chosen = dict(given) if isinstance(given, Mapping) else {None: given}
    for name in chosen:
        if name is not None and name not in ours:
            raise UsageError(
                f"there is no layer {name} to take a {kind}: use {listing(list(ours))}"
            )
    return chosen if None in chosen else found | chosen


def _quantization(
    name: str, scales: dict[str | None, float], zero_points: dict[str | None, float]
) -> Quantization:
    scale = scales.get(name, scales.get(None))
    zero_point = zero_points.get(name, zero_points.get(None))
    if scale is not None and not 0 < scale < math.inf:
        raise UsageError(f"the scale of {name} must be above 0, not {scale}")
    if zero_point is not None and not math.isfinite(zero_point):
        raise UsageError(f"the zero point of {name} must be a number, not {zero_point}")
    return Quantization(scale, zero_point)
