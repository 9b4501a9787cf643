"""How much error each layer adds to what it was given, as a loss of signal-to-noise ratio."""

import math

from ..model.columns import NONE
from ..model.trace import Trace
from .pairing import Match

# The best SNR that a type allows, by its size in bytes. A layer's input counts as no better, so
# that the first quantized layer is not blamed for the step down from exact floats.
_BEST_SNR_DB = {1: 50.0, 2: 70.0}
_BEST_WIDE_SNR_DB = 100.0
_WORST_SNR_DB = -20.0  # Below this, and for NaN, nothing of the signal is left to lose.


def added_errors(
    trace: Trace, matches: list[Match], snrs: list[float], item_sizes: list[int]
) -> list[float]:
    """`matches` are in running order. Without a graph, all earlier layers count as inputs."""
    row_of = {
        (layer.method, layer.instruction): row
        for row, layer in enumerate(trace.layers)
        if layer.inside == NONE
    }
    measured: dict[int, float] = {}  # by row of the trace's layers
    of_value: dict[tuple[int, int], float] = {}
    worst = math.inf

    def feeding(row: int) -> float:
        """The worst SNR among the nearest compared layers that lead into this one."""
        found, seen, waiting = math.inf, {row}, [row]
        while waiting:
            layer = trace.layers[waiting.pop()]
            if layer.inputs is None:
                return worst
            sources = {row_of.get((layer.method, index), row) for index in layer.inputs} - seen
            seen |= sources
            found = min([found, *(measured[each] for each in sources if each in measured)])
            waiting += sources - measured.keys()
        return found

    added = []
    for match, snr, item_size in zip(matches, snrs, item_sizes, strict=True):
        if math.isnan(snr):
            added.append(0.0)
            continue
        snr, value = max(snr, _WORST_SNR_DB), match.ours.first
        before = worst
        if value is not None and value.layer != NONE:
            before = of_value.get((value.layer, value.slot)) or feeding(value.layer)
            of_value[value.layer, value.slot] = snr  # It may be the output of several modules.
            measured[value.layer] = min(snr, measured.get(value.layer, snr))
        added.append(max(min(before, _BEST_SNR_DB.get(item_size, _BEST_WIDE_SNR_DB)) - snr, 0.0))
        worst = min(worst, snr)
    return added
