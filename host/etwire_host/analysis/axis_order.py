"""Compares images whose channels are last (NHWC, as in TFLite) and first (NCHW, as in PyTorch)."""

from dataclasses import replace

import numpy as np

from ..model.tensors import Tensor
from .pairing import Match, Part, Series, is_readable, likeness, shape_of

LAYOUTS = ("nhwc", "nchw")
_CONVINCING = 0.9  # the correlation that the other order must reach


def in_layout(match: Match, layout: str, start: int) -> Match:
    """The pair with its axes in one order, if the trace has `layout` and the reference the other.

    The reference is rearranged. If it has too few axes for that, the trace is.
    """
    is_last = layout == "nhwc"
    options = [replace(match, theirs=each) for each in _rearranged(match.theirs, is_last)]
    options = options or [replace(match, ours=s) for s in _rearranged(match.ours, not is_last)]
    return max(options, key=lambda each: likeness(each.ours, each.theirs, start), default=match)


def layout_remark(match: Match, start: int) -> str | None:
    """Says so if the values agree once their axes are in the other order."""
    as_given = likeness(match.ours, match.theirs, start)
    options = {layout: in_layout(match, layout, start) for layout in LAYOUTS}
    scores = {name: likeness(each.ours, each.theirs, start) for name, each in options.items()}
    layout = max(scores, key=scores.__getitem__)
    if scores[layout] < _CONVINCING or 1 - scores[layout] >= (1 - as_given) / 10:
        return None
    [other] = set(LAYOUTS) - {layout}
    return (
        f"the layout differs: the trace is {layout.upper()} and the reference {other.upper()}, "
        f"so give --layout {layout}"
    )


def _rearranged(series: Series, channels_last: bool) -> list[Series]:
    """Three axes may be an image, or a batch of sequences, so there can be two results."""
    ranks = {len(shape_of(part)) for part in series.parts}
    if len(ranks) != 1 or not all(map(is_readable, series.parts)) or (rank := ranks.pop()) < 3:
        return []
    found = []
    for channels in (0, 1) if rank == 3 else (rank - 3,):
        move = (channels, rank - 1) if channels_last else (rank - 1, channels)
        found.append(replace(series, parts=[_moved(part, *move) for part in series.parts]))
    return found


def _moved(part: Part, source: int, destination: int) -> Part:
    if not isinstance(part, Tensor):
        return np.moveaxis(np.asarray(part), source, destination)
    axes = list(zip(part.sizes, part.strides, strict=True))
    axes.insert(destination, axes.pop(source))
    sizes, strides = zip(*axes, strict=True)
    return replace(part, sizes=sizes, strides=strides)
