"""Tells floats that have been through quantization from those that never were.

The first kind can only be as close to a float model as 8 bits allow, whatever type holds them.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..model.columns import NONE
from ..model.tensors import Tensor
from ..model.trace import Trace
from .pairing import Series, as_array, is_readable

_LEVELS = 256
_FEWEST_LEVELS = 16  # Floats with fewer levels are more likely to be round numbers.
_RUNS_LOOKED_AT = 16
_TOLERANCE = 1e-4  # in steps. A float32 product of a scale and a level is closer than this.


class Rounding(NamedTuple):
    item_size: int
    step: float = 0.0  # 0 if it is not known, or the values were computed on afterwards


def grid_step(series: Series) -> float | None:
    """The scale, if all the floats are multiples of one and span no more than 8 bits."""
    arrays = [as_array(part) for part in series.parts[:_RUNS_LOOKED_AT] if is_readable(part)]
    if not arrays or arrays[0].dtype.kind != "f":
        return None
    values = np.unique(np.concatenate([array.ravel()[: 1 << 16] for array in arrays]))
    sizes = np.unique(np.abs(values[values != 0])).astype(np.float64)
    if len(values) > _LEVELS or len(sizes) < 3 or not np.isfinite(sizes).all():
        return None
    counts = np.arange(1, _LEVELS)
    levels = np.outer(counts, sizes / sizes[-1])
    is_whole = (np.abs(levels - levels.round()) < _TOLERANCE) & (levels > 0.5)
    fitting = counts[is_whole.all(axis=1)]
    if not len(fitting) or fitting[0] < _FEWEST_LEVELS:
        return None
    step = float(sizes[-1] / fitting[0])
    return None if step.is_integer() else step


class Roundings:
    """Finds which layers of one side come after quantization. `layers` are in running order."""

    def __init__(self, layers: list[Series]) -> None:
        self._layers = layers

    def of(self, series: Series) -> Rounding | None:
        if step := grid_step(series):
            return Rounding(1, step)
        trace, value = series.trace, series.first
        if trace is None or value is None:
            return None
        if any(layer.modules for layer in trace.layers):  # The ETRecord knows.
            layers = trace.layers if value.layer == NONE else [trace.layers[value.layer]]
            widths = [layer.rounded_bytes for layer in layers if layer.rounded_bytes]
            return Rounding(min(widths)) if widths else None
        is_after = self._first_rounded is not None and self._first_rounded < value.order
        return Rounding(1) if is_after or _dequantizes(trace, value.layer) else None

    @cached_property
    def _first_rounded(self) -> int | None:
        """The `order` of the first value that is quantized, or plainly was."""
        for series in self._layers:
            part = series.parts[0]
            has_scale = isinstance(part, Tensor) and part.item_size == 1 and part.scale
            if series.first and (has_scale or grid_step(series)):
                return series.first.order
        return None


def _dequantizes(trace: Trace, row: int) -> bool:
    """Whether an operator up to this layer, or in the whole model for NONE, undoes quantization."""
    layers = trace.layers if row == NONE else trace.layers[: row + 1]
    return any(layer.operator.startswith("dequantize") for layer in layers)
