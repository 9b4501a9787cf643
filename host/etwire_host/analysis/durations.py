"""Places the events of a backend that logs only their lengths, each with a start of 0.

Taken literally, such events would lie inside each other. In fact they ran one after another.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..model.columns import NONE, Column
from ..model.layers import DELEGATE_CALL
from ..model.trace import Trace

_LONGEST = 1 << 50  # Longer ones come from a damaged file, and their sums would overflow.


class LaidOut(NamedTuple):
    trace: Trace
    rows: Column  # the spans that were moved
    is_inside: bool  # They lie in their delegate calls. If not, they are too long, and begin at 0.


def laid_end_to_end(trace: Trace) -> LaidOut:
    spans = trace.spans
    is_delegated = (spans.delegate_id != NONE) | (spans.delegate_name != NONE)
    from_zero = spans.start == 0
    if not (is_delegated & from_zero & (spans.end > 0)).any():
        return LaidOut(trace, np.zeros(0, np.int64), True)

    # A call's events share its block and handle, and end before it does.
    is_call = np.array([*(name == DELEGATE_CALL for name in trace.names), False])[spans.name]
    calls, rows = np.flatnonzero(is_call), np.flatnonzero(is_delegated)
    call = np.append(calls, NONE)[np.searchsorted(calls, rows)]
    call[spans.block[call] != spans.block[rows]] = NONE
    keys = np.stack([spans.block[rows], spans.handle[rows] * (call == NONE), call], axis=1)
    group = np.unique(keys, axis=0, return_inverse=True)[1].ravel()
    is_length = from_zero[rows] & (spans.end[rows] >= 0) & (spans.end[rows] < _LONGEST)
    chosen = (np.bincount(group, ~is_length) == 0)[group]
    # Without a delegate call around them, events are moved only if there are several, and the run's
    # own clock does not start at 0.
    starts_at_zero = np.isin(spans.block[rows], spans.block[from_zero & ~is_delegated])
    chosen &= (call != NONE) | ((np.bincount(group)[group] > 1) & ~starts_at_zero)

    by_group = np.flatnonzero(chosen)[np.argsort(group[chosen], kind="stable")]
    rows, call, group = rows[by_group], call[by_group], group[by_group]
    lengths = spans.end[rows]
    before = np.cumsum(lengths) - lengths
    ends = before - before[np.searchsorted(group, group)] + lengths
    is_inside = bool(((call != NONE) & (ends <= spans.end[call] - spans.start[call])).all())
    start, end = spans.start.copy(), spans.end.copy()
    end[rows] = ends + spans.start[call] * is_inside
    start[rows] = end[rows] - lengths
    return LaidOut(replace(trace, spans=replace(spans, start=start, end=end)), rows, is_inside)
