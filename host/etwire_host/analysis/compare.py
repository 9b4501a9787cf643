"""Finds the first layer whose values depart from a reference."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby, islice
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..core.errors import EtwireError, UsageError
from ..core.files import StrPath
from ..core.text import counted, listing
from ..formats.loading import load
from ..model.columns import Column
from ..model.tensors import Tensor
from ..model.trace import Trace
from .closeness import Closeness, closeness
from .pairing import (
    Part,
    Series,
    arrays_by_layer,
    fits,
    layers_of,
    pair_up,
    series_of_array,
    shape_of,
)
from .reference import read_arrays

# Without a threshold: the SNR that rounding alone stays above, by bytes in an element.
_ROUNDING_SNR_DB = {1: 20.0, 2: 40.0}
_WIDE_SNR_DB = 80.0
_BATCH_ELEMENTS = 1 << 18


@dataclass(frozen=True, slots=True)
class LayerComparison:
    """The figures are each the worst over the pairs, and NaN if no pair could be measured."""

    name: str
    values: int  # in the trace
    reference_values: int
    paired: int
    max_error: float
    snr_db: float
    cosine: float
    departures: int  # pairs that depart
    first_departure: int | None  # which of the layer's values in the trace, from 0
    remark: str = ""


@dataclass(frozen=True, slots=True)
class Comparison:
    layers: list[LayerComparison]  # those on both sides, in the order in which the board ran them
    only_in_trace: list[str]
    only_in_reference: list[str]

    @property
    def first_departure(self) -> LayerComparison | None:
        return next((layer for layer in self.layers if layer.departures), None)

    @property
    def is_complete(self) -> bool:
        """Whether every value on each side was compared."""
        return not (self.only_in_trace or self.only_in_reference) and all(
            layer.paired == layer.values == layer.reference_values for layer in self.layers
        )


class _Thresholds(NamedTuple):
    max_error: float | None
    min_snr: float | None
    min_cosine: float | None


class _Quantization(NamedTuple):
    scale: float
    zero_point: float


def compare(
    trace: Trace,
    reference: Trace | Mapping[str, ArrayLike] | StrPath,
    *,
    scale: float | Mapping[str | None, float] | None = None,
    zero_point: float | Mapping[str | None, float] | None = None,
    max_error: float | None = None,
    min_snr: float | None = None,
    min_cosine: float | None = None,
    start: int = 0,
) -> Comparison:
    """Compare each layer's values with a trace, with arrays by name, or with a file of either.

    `scale` and `zero_point` turn integer tensors into real values; in a mapping by layer, the
    key None serves the other layers. Without thresholds, a layer departs if it differs by more
    than rounding. The reference begins at each layer's value number `start`.
    """
    thresholds = _Thresholds(max_error, min_snr, min_cosine)
    _check(thresholds, start)
    ours = layers_of(trace)
    theirs = _by_name(reference, ours)
    for side, layers in (("trace", ours), ("reference", theirs)):
        if not layers:
            raise EtwireError(
                f"the {side} holds no values: log some, and check the debug level and the filters"
            )
    scales = _settings("scale", scale, ours, theirs)
    zero_points = _settings("zero_point", zero_point, ours, theirs)
    shared = [name for name in ours if name in theirs]
    if not shared:
        raise EtwireError(
            f"no layer is on both sides: the trace has {listing(list(ours))} and the reference "
            f"{listing(list(theirs))}; name the reference's arrays as the trace does"
        )
    rows = []
    for name in shared:
        other = theirs[name]
        if not isinstance(other, Series):
            other = series_of_array(other, shape_of(ours[name].parts[0]))
        quantization = _quantization(name, scales, zero_points)
        rows.append(_compare_layer(name, ours[name], other, start, quantization, thresholds))
    if not any(row.paired for row in rows):
        raise EtwireError(f"no value could be compared; {rows[0].name}: {rows[0].remark}")
    return Comparison(
        layers=rows,
        only_in_trace=[name for name in ours if name not in theirs],
        only_in_reference=[name for name in theirs if name not in ours],
    )


def _check(thresholds: _Thresholds, start: int) -> None:
    max_error, min_snr, min_cosine = thresholds
    if max_error is not None and not 0 <= max_error < math.inf:
        raise UsageError(f"the largest error must be a number from 0 up, not {max_error}")
    if min_snr is not None and not min_snr > -math.inf:
        raise UsageError(f"the least SNR must be a number of decibels, not {min_snr}")
    if min_cosine is not None and not -1 <= min_cosine <= 1:
        raise UsageError(f"the least cosine similarity must be from -1 to 1, not {min_cosine}")
    if start < 0:
        raise UsageError(f"values count from 0, so none has the number {start}")


def _by_name(
    reference: Trace | Mapping[str, ArrayLike] | StrPath, ours: dict[str, Series]
) -> dict[str, Series | Column]:
    if not isinstance(reference, Trace | Mapping):
        reference = read_arrays(reference) or load(reference)
    if isinstance(reference, Trace):
        return dict(layers_of(reference))
    return arrays_by_layer({key: np.asarray(array) for key, array in reference.items()}, ours)


def _settings(
    kind: str,
    given: float | Mapping[str | None, float] | None,
    ours: dict[str, Series],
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
) -> _Quantization | None:
    scale = scales.get(name, scales.get(None))
    zero_point = zero_points.get(name, zero_points.get(None))
    if scale is not None and not 0 < scale < math.inf:
        raise UsageError(f"the scale of {name} must be above 0, not {scale}")
    if zero_point is not None and not math.isfinite(zero_point):
        raise UsageError(f"the zero point of {name} must be a number, not {zero_point}")
    if scale is None and zero_point is None:
        return None
    return _Quantization(scale or 1.0, zero_point or 0)


def _compare_layer(
    name: str,
    ours: Series,
    theirs: Series,
    start: int,
    quantization: _Quantization | None,
    thresholds: _Thresholds,
) -> LayerComparison:
    pairs, is_cut = pair_up(ours, theirs, start)
    remarks = ["values near or after a loss cannot be paired"] if is_cut else []
    if not pairs and not is_cut:
        remarks.append(f"the trace has {counted(len(ours.parts), 'value')}, counted from 0")
    measurable, departing = [], []
    for i, j in pairs:
        actual, expected = ours.parts[i], theirs.parts[j]
        if fault := _unreadable(actual, "trace") or _unreadable(expected, "reference"):
            remarks.append(fault)
        elif not fits(shape_of(actual), shape_of(expected)):
            remarks.insert(0, _shape_remark(shape_of(actual), shape_of(expected)))
            departing.append(i)
        else:
            measurable.append((i, actual, expected))
    paired = len(measurable) + len(departing)

    worst = []
    for indexes, actual, expected in _batches(measurable):
        found = closeness(actual.real(quantization), expected.real(quantization))
        departs = _departs(found, thresholds, actual, expected, quantization)
        departing += indexes[departs].tolist()
        worst.append((-found.max_error.max(), found.snr_db.min(), found.cosine.min()))
        if found.not_finite.any():
            remarks.insert(0, "NaN or infinity where the other side has another value")
        elif departs.any() and not quantization and actual.is_integer != expected.is_integer:
            remarks.append("integers against floats: if they are quantized, give --scale")
    error, snr, cosine = np.min(worst, axis=0).tolist() if worst else [math.nan] * 3
    return LayerComparison(
        name=name,
        values=len(ours.parts),
        reference_values=len(theirs.parts),
        paired=paired,
        max_error=-error,
        snr_db=snr,
        cosine=cosine,
        departures=len(departing),
        first_departure=min(departing, default=None),
        remark=remarks[0] if remarks else "",
    )


def _unreadable(part: Part, side: str) -> str | None:
    if part is None:
        return f"the {side} lacks some of the values"
    if isinstance(part, Tensor):
        if part.data is None:
            option = "--debug-buffer" if side == "trace" else "--reference-debug-buffer"
            return f"the {side} lacks the tensor's bytes: give {option}"
    elif np.asarray(part).dtype.kind not in "biuf":
        return f"the {side} holds {np.asarray(part).dtype}, not real numbers"
    return None


def _shape_remark(actual: tuple[int, ...], expected: tuple[int, ...]) -> str:
    remark = f"shape {list(actual)}, but {list(expected)} in the reference"
    if math.prod(actual) == math.prod(expected):
        return f"{remark}: are the axes in another order?"
    return remark


class _Batch(NamedTuple):
    """Values of one type and size, one a row."""

    rows: Column
    item_size: int  # as stored, before narrow floats were widened

    @classmethod
    def of(cls, parts: tuple[Part, ...]) -> "_Batch":
        arrays = (p.to_numpy() if isinstance(p, Tensor) else np.asarray(p) for p in parts)
        rows, first = np.stack([array.ravel() for array in arrays]), parts[0]
        return cls(rows, first.item_size if isinstance(first, Tensor) else rows.itemsize)

    @property
    def is_integer(self) -> bool:
        return self.rows.dtype.kind != "f"

    def real(self, quantization: _Quantization | None) -> Column:
        if quantization is None or self.rows.dtype.kind not in "iu":
            return self.rows
        return (self.rows.astype(np.float64) - quantization.zero_point) * quantization.scale


def _batches(pairs: list[tuple[int, Part, Part]]) -> Iterator[tuple[Column, _Batch, _Batch]]:
    def kind(part: Part) -> object:
        if isinstance(part, Tensor):
            return part.scalar_type, part.sizes
        return np.asarray(part).dtype.str, shape_of(part)

    for _, alike in groupby(pairs, lambda pair: (kind(pair[1]), kind(pair[2]))):
        for first in alike:
            more = _BATCH_ELEMENTS // max(math.prod(shape_of(first[1])), 1)
            indexes, actual, expected = zip(first, *islice(alike, more), strict=True)  # noqa: B031
            yield np.array(indexes), _Batch.of(actual), _Batch.of(expected)


def _departs(
    found: Closeness,
    thresholds: _Thresholds,
    actual: _Batch,
    expected: _Batch,
    quantization: _Quantization | None,
) -> Column:
    if any(threshold is not None for threshold in thresholds):
        departs = found.not_finite > 0
        if thresholds.max_error is not None:
            departs |= found.max_error > thresholds.max_error
        if thresholds.min_snr is not None:
            departs |= found.snr_db < thresholds.min_snr
        if thresholds.min_cosine is not None:
            departs |= found.cosine < thresholds.min_cosine
        return departs
    if actual.is_integer and expected.is_integer:
        return found.max_error > 0
    # Integers are exact unless they stand for real values.
    rounded = [side for side in (actual, expected) if quantization or not side.is_integer]
    least_snr = _ROUNDING_SNR_DB.get(min(side.item_size for side in rounded), _WIDE_SNR_DB)
    is_mixed = actual.is_integer != expected.is_integer
    step = quantization.scale if quantization and is_mixed else 0
    return (found.snr_db < least_snr) & (found.max_error > step)
