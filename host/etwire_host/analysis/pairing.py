"""Pairs logged values with the arrays of a reference. docs/comparing.md has the rules."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from operator import mul
from urllib.parse import unquote

import numpy as np

from ..model.columns import Column
from ..model.tensors import Tensor
from ..model.trace import Trace, Value
from .values import labelled_parts

Shape = tuple[int, ...]
# None stands for a value that is missing from an export.
Part = Tensor | bool | int | float | np.ndarray | None


@dataclass
class Series:
    """The values of one layer, in order: one for each run, or several if a run repeats it."""

    parts: "Sequence[Part] | Column"
    blocks: list[int] = field(default_factory=list)  # empty for an array
    trace: Trace | None = None
    first: Value | None = None  # its first value in an undamaged run, if it has one

    def first_doubtful(self) -> int | None:
        """The first value that may have a lost one before it. None if nothing was lost."""
        if self.trace is None:
            return None
        damaged = np.flatnonzero(~self.trace.blocks.is_whole)
        if len(damaged):
            return int(np.searchsorted(self.blocks, damaged[0]))
        return 0 if self.trace.loss else None

    def places_by_run(self) -> tuple[dict[int, int], int]:
        """Works out where each value would be if no value had been lost.

        Returns the index of the value at each such position, and the number of positions.
        """
        assert self.trace is not None
        blocks, counts = self.trace.blocks, Counter(self.blocks)
        runs = np.flatnonzero(np.isin(blocks.name, blocks.name[list(counts)])).tolist()
        usual = {counts[block] for block in np.array(runs)[blocks.is_whole[runs]].tolist()}
        if len(usual) != 1:
            return {}, -1
        each = usual.pop()
        firsts = np.searchsorted(self.blocks, runs).tolist()
        places = {
            run * each + repeat: first + repeat
            for run, (block, first) in enumerate(zip(runs, firsts, strict=True))
            if counts[block] == each
            for repeat in range(each)
        }
        return places, len(runs) * each


@dataclass(frozen=True)
class Match:
    """The trace's values and the reference's values that are paired under one name."""

    name: str
    ours: Series
    theirs: Series
    remark: str = ""


def layers_of(trace: Trace, labels: list[str] | None = None) -> dict[str, Series]:
    """Each layer's values, in the order in which the layers ran.

    A damaged run may begin at any layer, so it does not decide the order.
    """
    found: dict[str, list] = {}
    rank: dict[str, int] = {}
    firsts: dict[str, Value] = {}
    is_whole = trace.blocks.is_whole.tolist()
    for label, value, part in labelled_parts(trace, labels):
        if label not in firsts or (label not in rank and is_whole[value.block]):
            firsts[label] = value
        found.setdefault(label, []).append((value.block, part))
        if is_whole[value.block]:
            rank.setdefault(label, len(rank))
    layers = {}
    for label in sorted(found, key=lambda label: rank.get(label, len(rank))):
        blocks, parts = zip(*sorted(found[label], key=lambda entry: entry[0]), strict=True)
        layers[label] = Series(parts, list(blocks), trace, firsts[label])
    return layers


def arrays_by_layer(
    arrays: Mapping[str, Column], layers: Mapping[str, Series]
) -> dict[str, Series | Column]:
    """Undoes what `export` does to keys: it escapes some, and numbers values that do not stack."""

    def layer_of(key: str) -> str | None:
        return next((name for name in (key, unquote(key)) if name in layers), None)

    found: dict[str, Series | Column] = {}
    numbered: dict[str, dict[int, Column]] = {}
    for key, array in arrays.items():
        name, parts = layer_of(key), re.fullmatch(r"(?s)(.*)#([0-9]{1,9})", key)
        if name is None and parts:
            layer, number = layer_of(parts[1]) or layer_of(parts[1].rstrip("#")), int(parts[2])
            if layer is not None and number < len(layers[layer].parts) + len(arrays):
                numbered.setdefault(layer, {})[number] = array
                continue
        found[key if name is None else name] = array
    for layer, by_number in numbered.items():
        series = Series([by_number.get(number) for number in range(max(by_number) + 1)])
        found[f"{layer}#N" if layer in found else layer] = series
    return found


def shape_of(part: Part) -> Shape:
    return part.sizes if isinstance(part, Tensor) else getattr(part, "shape", ())


def is_readable(part: Part) -> bool:
    if isinstance(part, Tensor):
        return part.data is not None
    return part is not None and np.asarray(part).dtype.kind in "biuf"


def as_array(part: Part) -> Column:
    return part.to_numpy() if isinstance(part, Tensor) else np.asarray(part)


def likeness(ours: Series, theirs: Series, start: int) -> float:
    """The correlation of the first pair, which no scale or zero point changes. The least is -1."""
    if start >= len(ours.parts) or not len(theirs.parts):
        return -1.0
    pair = ours.parts[start], theirs.parts[0]
    if not all(map(is_readable, pair)) or not fits(*map(shape_of, pair)):
        return -1.0
    a, b = (as_array(part).ravel().astype(np.float64) for part in pair)
    with np.errstate(all="ignore"):
        found = float(np.corrcoef(a, b)[0, 1]) if len(a) > 1 else math.nan
    return found if math.isfinite(found) else -1.0


def fits(one: Shape, other: Shape) -> bool:
    """Axes of length 1 do not matter, and neighbouring axes may be merged into one."""
    if one == other:
        return True
    ours, theirs = (set(accumulate(shape, mul, initial=1)) for shape in (one, other))
    return math.prod(one) == math.prod(other) and (ours <= theirs or theirs <= ours)


def from_run(theirs: Series, ours: Series) -> Series:
    """Drops the runs at the start of a reference that --runs or --time left out of our trace."""
    trace = ours.trace
    if trace is None or theirs.trace is not None or trace.boots[0].first_run is None:
        return theirs
    counts = Counter(ours.blocks)
    skipped = max(int(trace.run_numbers()[ours.blocks[0]]), 0) * max(counts.values())
    if len(theirs.parts) <= skipped or len(theirs.parts) == len(ours.parts):
        return theirs  # It holds the selected runs alone.
    return Series(theirs.parts[skipped : skipped + len(ours.parts)])


def as_series(array: "Series | Column", shape: Shape) -> Series:
    """An array as one value of this shape, or as one for each index of its first axis."""
    if isinstance(array, Series):
        return array
    if _squeezed(array.shape) == _squeezed(shape) or not array.ndim:
        return Series([array])
    has_runs = math.prod(array.shape[1:]) == math.prod(shape)
    is_other_size = array.size != math.prod(shape) and array.ndim == len(shape) + 1
    return Series(array) if has_runs or is_other_size else Series([array])


def pair_up(ours: Series, theirs: Series, start: int) -> tuple[list[tuple[int, int]], bool]:
    """Pairs our values, from `start` on, with theirs.

    Returns the pairs of indexes, and whether a loss prevented some pairs.
    """
    our_doubt, their_doubt = ours.first_doubtful(), theirs.first_doubtful()
    our_count, their_count = len(ours.parts), len(theirs.parts)
    in_order = list(zip(range(start, our_count), range(their_count), strict=False))
    if our_doubt is None and their_doubt is None:
        return in_order, False
    if theirs.trace is None and our_count - start == their_count:
        return in_order, False  # as when the arrays were exported from this very trace
    if their_doubt is None:
        places, length = ours.places_by_run()
        if length - start == their_count:  # The counts agree, so no run was lost entirely.
            return [(i, place - start) for place, i in places.items() if place >= start], True
    elif our_doubt is None:
        places, length = theirs.places_by_run()
        if length == our_count - start:
            return [(place + start, i) for place, i in places.items()], True
    our_end = our_count if our_doubt is None else our_doubt
    their_end = their_count if their_doubt is None else their_doubt
    certain = [(i, j) for i, j in in_order if i < our_end and j < their_end]
    return certain, len(certain) < len(in_order)


def _squeezed(shape: Shape) -> Shape:
    return tuple(size for size in shape if size != 1)
