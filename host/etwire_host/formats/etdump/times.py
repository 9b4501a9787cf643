"""Turns an ETDump's ticks into a time line: undoes 32-bit wraps, and applies a clock rate."""

from dataclasses import replace

import numpy as np

from ...core.errors import UsageError
from ...model.columns import NONE, Column, Spans
from ...model.trace import Trace

PERIOD = 1 << 32
_HALF = PERIOD // 2
_NS = 10**9


def with_times(trace: Trace, hz: int | None, counts_cycles: bool = False) -> Trace:
    """Converts ticks to nanoseconds.

    Without a rate, a tick counts as a nanosecond, and the writer restores the times that were
    stored.
    """
    spans = _unwrapped(trace.spans, counts_cycles)
    boot = replace(trace.boots[0], hz=hz, wrapped=hz is None and spans is not trace.spans)
    if hz is not None:
        spans = replace(spans, start=_nanoseconds(spans.start, hz), end=_nanoseconds(spans.end, hz))
    return replace(trace, spans=spans, boots=[boot])


def stored_times(trace: Trace) -> tuple[Column, Column]:
    """The starts and ends that an ETDump of one boot's trace holds."""
    start, end = trace.spans.start, trace.spans.end
    return (start % PERIOD, end % PERIOD) if trace.boots[0].wrapped else (start, end)


def _unwrapped(spans: Spans, counts_cycles: bool) -> Spans:
    start, end = spans.start, spans.end
    if not len(spans) or min(start.min(), end.min()) < 0 or max(start.max(), end.max()) >= PERIOD:
        return spans
    # A delegate may log any times, after the fact. The runtime's own spans end in order of time, so
    # wraps are judged by them, and by whatever follows the last of them.
    is_runtime = (spans.delegate_id == NONE) & (spans.delegate_name == NONE)
    wraps_inside = (end < start) & (is_runtime | (start - end > _HALF))
    is_anchor = is_runtime.copy()
    is_anchor[np.flatnonzero(is_runtime).max(initial=-1) + 1 :] = True
    step = np.diff(end[is_anchor])
    must_advance = wraps_inside[is_anchor][1:]
    # The runs of one dump follow each other, however long the board was idle between them.
    if counts_cycles:
        must_advance |= (np.diff(spans.block[is_anchor]) != 0) & is_runtime[is_anchor][1:]
    wraps_before = (step < -_HALF) | ((step < 0) & must_advance)
    if not (wraps_before.any() or wraps_inside.any()):
        return spans

    laps = np.concatenate([[0], np.cumsum(wraps_before)])
    following = np.cumsum(is_anchor) - is_anchor
    nearest = laps[following] + (end[is_anchor][following] - end + _HALF) // PERIOD
    lap = nearest.clip(np.concatenate([[-1], laps])[following], laps[following])
    start_lap = lap - wraps_inside
    first = start_lap.min()
    return replace(
        spans, start=start + (start_lap - first) * PERIOD, end=end + (lap - first) * PERIOD
    )


def _nanoseconds(ticks: Column, hz: int) -> Column:
    if hz == _NS or not len(ticks):
        return ticks
    largest = int(ticks.view(np.uint64).max())
    if max(largest, largest * _NS // hz) >= 1 << 63:
        raise UsageError(
            f"the time {largest:,} at {hz:,} Hz is beyond 292 years: "
            "check --time-unit or --clock-hz"
        )
    if hz * _NS >= 1 << 63:
        return (ticks.astype(object) * _NS // hz).astype(np.int64)
    seconds, rest = np.divmod(ticks, hz)
    return seconds * _NS + rest * _NS // hz
