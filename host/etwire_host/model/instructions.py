"""Matches values that have no name to the spans of the instruction that produced them."""

from typing import Protocol

import numpy as np

from .columns import NONE, Column, Spans
from .values import Value

WRAPPERS = ("OPERATOR_CALL", "DELEGATE_CALL")  # the runtime puts one around each instruction


class Recorded(Protocol):
    """The part of a Trace that is read here."""

    @property
    def names(self) -> list[str]: ...
    @property
    def spans(self) -> Spans: ...
    @property
    def values(self) -> list[Value]: ...


def instruction_numbers(trace: Recorded) -> tuple[Column, Column]:
    """A number for each span and each value, equal where block, chain and handle are equal.

    It is NONE for a value with a name or an unset chain, and for a span that no value joins.
    """
    of_values = np.full(len(trace.values), NONE)
    rows = [
        (row, value.block, value.chain, value.handle)
        for row, value in enumerate(trace.values)
        if not value.is_named and 0 <= value.chain < 1 << 31
    ]
    if not rows:
        return np.broadcast_to(NONE, len(trace.spans)), of_values
    row, block, chain, handle = np.array(rows, np.int64).T
    places, place = np.unique(_pair(chain, handle), return_inverse=True)
    keys, of_values[row] = np.unique(_pair(block, place), return_inverse=True)
    spans = trace.spans
    return _find(
        keys, _pair(spans.block, _find(places, _pair(spans.chain, spans.handle)))
    ), of_values


def operator_spans(trace: Recorded) -> Column:
    """For each value, the row of the span that names its instruction, or NONE."""
    of_spans, of_values = instruction_numbers(trace)
    found = np.full(len(of_values), NONE)
    spans = trace.spans
    joined = np.flatnonzero((of_spans != NONE) & (spans.name != NONE))
    is_wrapper = np.array([name in WRAPPERS for name in trace.names], bool)[spans.name[joined]]
    value_rows = np.searchsorted(spans.order, [value.order for value in trace.values])
    for rows in (joined[is_wrapper], joined[~is_wrapper]):  # an operator overrides its wrapper
        if len(rows):
            keys = np.sort(_pair(of_spans[rows], rows))
            after = np.searchsorted(keys, _pair(of_values, value_rows))
            for nearest in (after, after - 1):  # the last span before the value, else the next
                key = keys[nearest.clip(0, len(keys) - 1)]
                found = np.where(key >> 32 == of_values, key & 0xFFFFFFFF, found)
    return found


def _pair(high: Column, low: Column) -> Column:
    return high.astype(np.int64) << 32 | low.astype(np.int64) & 0xFFFFFFFF


def _find(ascending: Column, wanted: Column) -> Column:
    index = np.searchsorted(ascending, wanted).clip(max=len(ascending) - 1)
    return np.where(ascending[index] == wanted, index, NONE)
