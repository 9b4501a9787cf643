"""Whether one layer's values depart from the reference's, and why."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import groupby, islice
from typing import NamedTuple

import numpy as np

from ..core.text import counted
from ..model.columns import Column
from ..model.tensors import Tensor
from .closeness import Closeness, closeness
from .pairing import Match, Part, as_array, fits, pair_up, shape_of
from .precision import Rounding

# If no threshold is given, rounding alone leaves an SNR above this. The key is the size of an
# element in bytes.
ROUNDING_SNR_DB = {1: 20.0, 2: 40.0}
WIDE_SNR_DB = 80.0
_BATCH_ELEMENTS = 1 << 18
_FEWEST_FOR_STATISTICS = 4  # Fewer elements can be equal, or far from zero, by chance.


@dataclass(frozen=True, slots=True)
class LayerComparison:
    """One layer's result. Each figure is the worst over its pairs, or NaN if none was measured."""

    name: str
    values: int  # how many it has in the trace
    reference_values: int
    paired: int
    max_error: float
    snr_db: float
    cosine: float
    departures: int  # how many pairs depart
    first_departure: int | None  # The number, from 0, of the layer's first value that departs.
    remark: str = ""
    added_error_db: float = 0.0  # how far its SNR lies below that of the layers that feed it
    # For a model's result, the share of samples that have the same top class.
    top1_agreement: float | None = None
    top1_samples: int = 0
    layer: str | None = None  # the name of its row in a report's `layers`, if it has one
    modules: tuple[str, ...] = ()  # all that ran in that layer, which for a delegate may be many


class Thresholds(NamedTuple):
    max_error: float | None
    min_snr: float | None
    min_cosine: float | None


class Quantization(NamedTuple):
    """A scale and a zero point. If one is None, it is taken from the tensors themselves."""

    scale: float | None = None
    zero_point: float | None = None


class _Batch(NamedTuple):
    """Values that have the same type, shape and quantization, with one value in each row."""

    rows: Column
    shape: tuple[int, ...]
    item_size: int  # as stored, before narrow floats were widened
    own: Quantization

    @classmethod
    def of(cls, parts: tuple[Part, ...]) -> "_Batch":
        rows, first = np.stack([as_array(part).ravel() for part in parts]), parts[0]
        size = first.item_size if isinstance(first, Tensor) else rows.itemsize
        return cls(rows, shape_of(first), size, _own_quantization(first))

    @property
    def is_integer(self) -> bool:
        return self.rows.dtype.kind != "f"

    def real(self, quantization: Quantization) -> Column:
        if quantization == Quantization() or self.rows.dtype.kind not in "iu":
            return self.rows
        scale, zero_point = quantization
        return (self.rows.astype(np.float64) - (zero_point or 0)) * (scale or 1.0)


def _own_quantization(part: Part) -> Quantization:
    if not isinstance(part, Tensor) or (part.scale is None and not part.zero_point):
        return Quantization()
    return Quantization(part.scale, part.zero_point)


class LayerJudge:
    """Compares one layer's values with the reference's.

    `rounding` finds out whether floats were quantized earlier. It is called only when in doubt.
    """

    def __init__(
        self,
        match: Match,
        given: Quantization,
        thresholds: Thresholds,
        rounding: Callable[[], Rounding | None],
    ) -> None:
        self._match, self._given, self._thresholds = match, given, thresholds
        self._rounding = rounding
        self._faults: list[str] = []  # These explain a departure, and so come first.
        self._remarks: list[str] = []
        # The size in bytes of the least precise type that the values went through.
        self.narrowest = 8

    def compare(self, start: int, is_result: bool) -> LayerComparison:
        ours, theirs = self._match.ours, self._match.theirs
        pairs, is_cut = pair_up(ours, theirs, start)
        if is_cut:
            self._remarks.append("values near or after a loss cannot be paired")
        elif not pairs:
            self._remarks.append(
                f"the trace has {counted(len(ours.parts), 'value')}, counted from 0"
            )
        measurable, departing = [], []
        for i, j in pairs:
            actual, expected = ours.parts[i], theirs.parts[j]
            if fault := _unreadable(actual, "trace") or _unreadable(expected, "reference"):
                self._remarks.append(fault)
            elif not fits(shape_of(actual), shape_of(expected)):
                self._faults.append(_shape_remark(shape_of(actual), shape_of(expected)))
                departing.append(i)
            else:
                measurable.append((i, actual, expected))
        paired = len(measurable) + len(departing)

        worst, agreeing = [], []
        for indexes, actual, expected in _batches(measurable):
            found, departs = self._judged(actual, expected)
            departing += indexes[departs].tolist()
            worst.append((-found.max_error.max(), found.snr_db.min(), found.cosine.min()))
            agreeing += _same_top_class(actual, expected) if is_result else []
        error, snr, cosine = np.min(worst, axis=0).tolist() if worst else [math.nan] * 3
        remarks = [*[*self._faults, *self._remarks][:1], self._match.remark]
        return LayerComparison(
            name=self._match.name,
            values=len(ours.parts),
            reference_values=len(theirs.parts),
            paired=paired,
            max_error=-error,
            snr_db=snr,
            cosine=cosine,
            departures=len(departing),
            first_departure=min(departing, default=None),
            remark="; ".join(filter(None, remarks)),
            top1_agreement=sum(agreeing) / len(agreeing) if agreeing else None,
            top1_samples=len(agreeing),
        )

    def _quantizations(self, actual: _Batch, expected: _Batch) -> list[Quantization]:
        """The scale and zero point of each side.

        Integers that share a scale are compared as integers, unless the user gave a scale.
        """
        owns = [actual.own, expected.own]
        if actual.is_integer and expected.is_integer:
            known = [own for own in owns if own != Quantization()]
            if len(set(known)) == 1:
                shared = (
                    known[0] if self._given != Quantization() else known[0]._replace(scale=None)
                )
                owns = [shared, shared]
        scale, zero_point = self._given
        return [
            Quantization(scale or own.scale, own.zero_point if zero_point is None else zero_point)
            for own in owns
        ]

    def _judged(self, actual: _Batch, expected: _Batch) -> tuple[Closeness, Column]:
        sides = list(zip((actual, expected), self._quantizations(actual, expected), strict=True))
        ours, theirs = (side.real(quantization) for side, quantization in sides)
        scaled = [q for side, q in sides if side.is_integer and q != Quantization()]
        are_integers = actual.is_integer and expected.is_integer
        if are_integers and not scaled and (offset := _hidden_offset(theirs)):
            ours, theirs = ours - offset, theirs - offset
            if (ours != theirs).any():
                self._remarks.append("with no zero point, figures are about the reference's mean")
        found = closeness(ours, theirs)
        # Integers are exact unless they stand for real values.
        sizes = [side.item_size for side, _ in sides if scaled or not side.is_integer]
        self.narrowest = min([self.narrowest, *(sizes or [actual.item_size])])
        step = max((q.scale or 1.0 for q in scaled), default=float(are_integers))

        if any(threshold is not None for threshold in self._thresholds):
            departs = _fails(found, self._thresholds)
        elif are_integers and sides[0][1] == sides[1][1]:
            departs = found.max_error > 0
        else:
            departs = self._beyond_rounding(found, step, actual.is_integer or expected.is_integer)
        if found.not_finite.any():
            self._faults.insert(0, "NaN or infinity where the other side has another value")
        elif departs.any() and not scaled and actual.is_integer != expected.is_integer:
            self._remarks.append("integers against floats: if they are quantized, give --scale")
        dead = _is_dead(ours, theirs, step)
        if self._thresholds.max_error is not None:  # The user has said what error is harmless.
            dead &= departs
        if dead.any():
            self._faults.append("it is constant, and the reference is not")
        return found, departs | dead

    def _beyond_rounding(self, found: Closeness, step: float, has_integers: bool) -> Column:
        def beyond(item_size: int, step: float) -> Column:
            least_snr = ROUNDING_SNR_DB.get(item_size, WIDE_SNR_DB)
            return (found.snr_db < least_snr) & (found.max_error > step)

        departs = beyond(self.narrowest, step)
        if has_integers or not departs.any():
            return departs
        if rounding := self._rounding():
            self.narrowest = min(self.narrowest, rounding.item_size)
            return beyond(self.narrowest, rounding.step)
        if found.snr_db.min() > ROUNDING_SNR_DB[1]:
            self._remarks.append("held to a float's precision: if it is quantized, give --min-snr")
        return departs


def _fails(found: Closeness, thresholds: Thresholds) -> Column:
    departs = found.not_finite > 0
    if thresholds.max_error is not None:
        departs |= found.max_error > thresholds.max_error
    if thresholds.min_snr is not None:
        departs |= found.snr_db < thresholds.min_snr
    if thresholds.min_cosine is not None:
        departs |= found.cosine < thresholds.min_cosine
    return departs


def _hidden_offset(reference: Column) -> float:
    """Estimates a zero point that was not given, for 8-bit integers that all lie far from 0.

    Left in, it would count as signal and make the comparison look too good.
    """
    if reference.dtype.kind == "b" or reference.itemsize > 1:
        return 0.0
    if reference.shape[1] < _FEWEST_FOR_STATISTICS:
        return 0.0
    mean, spread = float(reference.mean()), float(reference.std())
    return mean if 0 < 2 * spread < abs(mean) else 0.0


def _is_dead(ours: Column, theirs: Column, step: float) -> Column:
    """Which values are constant, while the reference varies by more than rounding could hide."""
    if ours.shape[1] < _FEWEST_FOR_STATISTICS:
        return np.zeros(len(ours), np.bool_)
    low, high = theirs.min(axis=1).astype(float), theirs.max(axis=1).astype(float)
    with np.errstate(all="ignore"):
        varies = high - low > (2 * step or 0.01 * np.maximum(abs(low), abs(high)))
    return (ours == ours[:, :1]).all(axis=1) & varies


def _same_top_class(actual: _Batch, expected: _Batch) -> list[bool]:
    """Whether both sides score the same class highest, for each sample.

    Scores have one axis of classes, which may follow an axis of samples.
    """
    axes = max(([n for n in side.shape if n != 1] for side in (actual, expected)), key=len)
    if not 1 <= len(axes) <= 2 or 0 in axes or actual.rows.dtype.kind == "b":
        return []
    ours, theirs = (side.rows.reshape(-1, axes[-1]).argmax(axis=1) for side in (actual, expected))
    return list((ours == theirs).tolist())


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


def _batches(pairs: list[tuple[int, Part, Part]]) -> Iterator[tuple[Column, _Batch, _Batch]]:
    def kind(part: Part) -> object:
        if isinstance(part, Tensor):
            return part.scalar_type, part.sizes, _own_quantization(part)
        return np.asarray(part).dtype.str, shape_of(part)

    for _, alike in groupby(pairs, lambda pair: (kind(pair[1]), kind(pair[2]))):
        for first in alike:
            more = _BATCH_ELEMENTS // max(math.prod(shape_of(first[1])), 1)
            indexes, actual, expected = zip(first, *islice(alike, more), strict=True)  # noqa: B031
            yield np.array(indexes), _Batch.of(actual), _Batch.of(expected)
