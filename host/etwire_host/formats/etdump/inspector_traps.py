"""Finds what in a trace makes ExecuTorch's Inspector raise, or read it wrongly."""

import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from etwire.scalar_type import ScalarType

from ...model.columns import NONE, Column
from ...model.tensors import Tensor, contiguous_strides
from ...model.trace import Trace, Value
from .schema import Kind, stored_form
from .times import PERIOD, stored_times

READABLE_TYPES = {
    getattr(ScalarType, name)
    for name in "BYTE CHAR SHORT INT LONG HALF FLOAT DOUBLE BOOL BITS16 UINT16".split()  # noqa: SIM905
}
_FLOAT_TYPES = ScalarType.HALF, ScalarType.FLOAT, ScalarType.DOUBLE


def inspector_traps(trace: Trace) -> list[str]:
    """A short description of each thing in one boot's trace that would mislead Inspector."""
    return [*_block_traps(trace), *_span_traps(trace), *_value_traps(trace)]


def is_contiguous(tensor: Tensor) -> bool:
    axes = zip(tensor.sizes, tensor.strides, contiguous_strides(tensor.sizes), strict=False)
    return 0 in tensor.sizes or all(size == 1 or have == want for size, have, want in axes)


def signature_columns(trace: Trace) -> list[Column]:
    """The columns by which Inspector tells spans apart. It treats an empty name as no name."""
    first_use = {"": NONE}
    same = [first_use.setdefault(name, index) for index, name in enumerate(trace.names)]
    spans = trace.spans
    names = [spans.name, spans.delegate_name]
    if same != list(range(len(same))):
        names = [np.array([*same, NONE], np.int32)[column] for column in names]
    return [*names, spans.handle, spans.delegate_id]


def _block_traps(trace: Trace) -> Iterator[str]:
    if len(trace.allocations):
        yield "allocation events"
    has_row = np.zeros(len(trace.blocks), bool)
    has_row[trace.spans.block] = True
    has_row[[v.block for v in trace.values if not (v.is_output and stored_form(v).output)]] = True
    if not has_row.any():
        yield "a dump without spans or intermediate values"
    elif (trace.blocks.lists_events & ~has_row).any():
        yield "an empty block"
    elif not all(has_row[value.block] for value in trace.values):
        yield "a block of outputs only"
    if (trace.blocks.name == NONE).any() or any(None in a for a in trace.allocators.values()):
        yield "a block or allocator without a name"


def _span_traps(trace: Trace) -> Iterator[str]:
    spans = trace.spans
    if not len(spans):
        return
    start, end = (times.view(np.uint64) for times in stored_times(trace))
    backwards = np.flatnonzero(start > end)
    is_delegated = (spans.delegate_id[backwards] != NONE) | (spans.delegate_name[backwards] != NONE)
    if is_delegated.any() or (start[backwards] >= PERIOD).any():
        yield "a span that ends before it starts"

    # Rows are compared by their hashes, as comparing them in full would take longer than writing
    # the file.
    signature = np.zeros(len(spans), np.uint64)
    for column in signature_columns(trace):
        if column.strides != (0,):
            _mix(signature, column)
    block = spans.block
    if (block[1:] < block[:-1]).any():
        by_block = np.argsort(block, kind="stable")
        signature, block = signature[by_block], block[by_block]
    if _has_repeats(signature, block):
        yield "spans repeated within a run"
    if _splits_samples(signature, block, trace.blocks.name):
        yield "runs with different spans"


def _has_repeats(signature: Column, block: Column) -> bool:
    in_block = signature.copy()
    _mix(in_block, block)
    in_block.sort()
    return bool((in_block[1:] == in_block[:-1]).any())


def _splits_samples(signature: Column, block: Column, block_names: Column) -> bool:
    """Whether runs of one name share a kind of span, but differ so that they are not merged."""
    firsts = np.flatnonzero(np.append(True, block[1:] != block[:-1]))
    neighbours = np.roll(signature, 1)
    neighbours[firsts] = 0
    neighbours >>= np.uint64(7)
    _mix(neighbours, signature)
    of_runs = np.add.reduceat(neighbours, firsts)
    _mix(of_runs, block_names[block[firsts]])
    is_first_of_its_form = np.zeros(len(block_names), bool)
    is_first_of_its_form[block[firsts[np.unique(of_runs, return_index=True)[1]]]] = True
    rows = is_first_of_its_form[block]
    kinds = signature[rows]
    _mix(kinds, block_names[block[rows]])
    by_kind = np.argsort(kinds)
    return bool(((np.diff(kinds[by_kind]) == 0) & (np.diff(block[rows][by_kind]) != 0)).any())


def _mix(hashes: Column, column: Column) -> None:
    np.add(hashes, column, out=hashes, dtype=np.uint64, casting="unsafe")
    hashes += np.uint64(0x632BE59BD9B4E019)
    hashes *= np.uint64(0x9E3779B97F4A7C15)
    hashes ^= hashes >> np.uint64(29)


def _value_traps(trace: Trace) -> Iterator[str]:
    values = trace.values
    tensors = [tensor for value in values for tensor in value.tensors]
    layouts = {(t.scalar_type, t.sizes, t.strides, t.omitted): t for t in tensors}.values()
    if _runs_disagree(trace):
        yield "values that differ between runs"
    if any(tensor.scalar_type not in READABLE_TYPES for tensor in layouts):
        yield "tensor types that it lacks"
    if not all(map(is_contiguous, layouts)):
        yield "tensors that are not contiguous"
    if (
        any(tensor.omitted or tensor.layout_fault() for tensor in layouts)
        or (any(t.data is None for t in tensors) and any(t.data for t in tensors))
        or any(v.stored and v.data is None and v.stored.kind != Kind.NULL for v in values)
    ):
        yield "values with parts missing"
    if any(isinstance(value.data, float) and not math.isfinite(value.data) for value in values):
        yield "inf or NaN scalars"
    if len(trace.spans) and any(value.chain == NONE and not value.is_output for value in values):
        yield "values without a chain, which it cannot join to spans"


def _runs_disagree(trace: Trace) -> bool:
    """Inspector asserts that the runs which it merges logged equal values."""
    runs: dict[int, list[Value]] = defaultdict(list)
    for value in trace.values:
        runs[value.block].append(value)
    first_of: dict[tuple[int, int], list[Value]] = {}
    checked = set()
    for block, values in runs.items():
        key = int(trace.blocks.name[block]), int(trace.blocks.bundled_index[block])
        first = first_of.setdefault(key, values)
        if first is values:
            continue
        if [value.data for value in first] != [value.data for value in values]:
            return True
        if key not in checked and any(map(_never_equal, first)):
            return True
        checked.add(key)
    return False


def _never_equal(value: Value) -> bool:
    if value.is_output and isinstance(value.data, list):
        return True
    floats = [t for t in value.tensors if t.scalar_type in _FLOAT_TYPES and t.data]
    return any(np.isnan(tensor.to_numpy()).any() for tensor in floats)
