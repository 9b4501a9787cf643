"""Rearranges a trace so that ExecuTorch's Inspector reads all of it correctly.

Inspector merges the runs whose events agree exactly, keeps only one event of each name in a run,
and asserts that merged runs logged equal values. So spans and values go into separate blocks. But
its calculate_numeric_gap needs them together, so a model's runs are also kept as they are if
Inspector can read them that way.
"""

import math
import struct
from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np

from etwire.scalar_type import ScalarType

from ...core.text import counted
from ...model.columns import NONE, Blocks, Column, Spans
from ...model.tensors import Tensor, contiguous_strides
from ...model.trace import Trace, Value
from .inspector_traps import READABLE_TYPES, inspector_traps, is_contiguous, signature_columns

_TYPE_OF_ARRAY = {
    "int8": ScalarType.CHAR,
    "uint8": ScalarType.BYTE,
    "int32": ScalarType.INT,
    "int64": ScalarType.LONG,
    "float32": ScalarType.FLOAT,
    "float64": ScalarType.DOUBLE,
}


def laid_out_for_inspector(trace: Trace) -> tuple[Trace, list[str]]:
    """One boot's trace for Inspector, and a line for each thing that it could not keep."""
    notes = []
    if len(trace.allocations):
        notes.append("allocations are left out, because Inspector cannot read them")
    names = list(trace.names)
    timing_blocks, spans = _timings(trace, names)
    in_place: list[Value] = []
    if any(value.layer != NONE for value in trace.values):
        if inspector_traps(trace):
            notes.append(
                "values stand apart from timings, so Inspector's calculate_numeric_gap cannot use "
                "this dump: for that, write one run without --for-inspector, as with --runs 0:1"
            )
        else:
            timing_blocks, spans, in_place = trace.blocks, trace.spans, trace.values
    if (spans.end < spans.start).any():
        notes.append("spans that end before they start are written with no length")
        spans = replace(spans, end=np.maximum(spans.start, spans.end))
    if (earliest := spans.start.min(initial=0)) < 0:
        notes.append("times are shifted, so that none is negative")
        spans = replace(spans, start=spans.start - earliest, end=spans.end - earliest)

    runs: dict[int, list[Value]] = defaultdict(list)
    unreadable = 0
    for value, label in zip(trace.values, trace.value_labels(), strict=True):
        if any(tensor.data is None for tensor in value.tensors):
            unreadable += 1
        else:
            is_output = value.is_output and isinstance(value.data, Tensor | list)  # as stored
            runs[value.block].append(
                replace(value, data=_readable(value), is_output=is_output, name=label, stored=None)
            )
    if unreadable:
        notes.append(f"left out {counted(unreadable, 'value')} without data")
    orders = [int(spans.order.max(initial=-1)), *(value.order for value in in_place)]
    value_blocks, values = _value_runs(trace, runs, names, len(timing_blocks), max(orders) + 1)
    if not len(spans) and not values:  # Inspector cannot make a table without a row
        names.append("Empty")
        value_blocks = Blocks.of(name=[len(names) - 1])
        values = [Value(0, 0, None, name="no events")]
    blocks = Blocks.concatenate([timing_blocks, value_blocks])
    return Trace(names, trace.metadata, blocks, spans=spans, values=in_place + values), notes


def _timings(trace: Trace, names: list[str]) -> tuple[Blocks, Spans]:
    """Arranges spans in blocks so that Inspector gives each kind one row with all its samples.

    The kinds that occur n times in the blocks of one name share n blocks, with one sample in each.
    Runs that are all alike come out as they were. Loops, branches and losses make further groups.
    """
    spans = trace.spans
    if not len(spans):
        return Blocks.of(), spans
    titles: dict[str, int] = {}
    title_of = [
        titles.setdefault(trace.name_at(n), len(titles)) for n in trace.blocks.name.tolist()
    ]
    title = np.array(title_of)[spans.block]
    kind, first_row, counts = _numbered([title, *signature_columns(trace)])
    group, first_kind, _ = _numbered([title[first_row], counts])
    lengths = counts[first_kind]
    sample = np.empty(len(spans), np.int64)
    sample[np.argsort(kind, kind="stable")] = np.arange(len(spans)) - np.repeat(
        np.cumsum(counts) - counts, counts
    )
    block = (np.cumsum(lengths) - lengths)[group[kind]] + sample
    rows = np.lexsort((kind, block))
    # Runs are also split by differences that are not in the signature.
    alike = first_row[kind[rows]]
    arranged = replace(
        spans.take(rows),
        block=block[rows].astype(np.int32),
        order=np.arange(len(spans)),
        chain=spans.chain[alike],
        delegate_name=spans.delegate_name[alike],
    )
    blocks = Blocks.of(name=np.repeat(len(names) + title[first_row[first_kind]], lengths))
    names += titles
    return blocks, arranged


def _numbered(columns: list[Column]) -> tuple[Column, Column, Column]:
    """Numbers the distinct rows in the order in which they appear.

    Returns each row's number, and for each number its first row and its count.
    """
    number = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        if column.strides != (0,):
            number = np.unique(number << 32 | column.astype(np.uint32), return_inverse=True)[1]
    _, first, counts = np.unique(number, return_index=True, return_counts=True)
    appearance = np.argsort(first)
    return np.argsort(appearance)[number], first[appearance], counts[appearance]


def _value_runs(
    trace: Trace, runs: dict[int, list[Value]], names: list[str], first_block: int, first_order: int
) -> tuple[Blocks, list[Value]]:
    """A block for each run's values, under a name of its own so that no two are pooled."""
    seen: Counter[str] = Counter()
    first_name = len(names)
    values: list[Value] = []
    for block, name in enumerate(map(trace.name_at, trace.blocks.name.tolist())):
        seen[name] += 1
        if block not in runs:
            continue
        own = runs[block]
        # Outputs make no row in Inspector, and a block needs one.
        if all(value.is_output for value in own):
            own = [*(replace(value, is_output=False) for value in own), *own]
        chains: dict[str | None, int] = {}  # Inspector makes one event of each chain and handle
        for value in own:
            chain = chains.setdefault(value.name, len(chains))
            place = first_block + len(names) - first_name
            values.append(replace(value, block=place, order=first_order + len(values), chain=chain))
        names.append(f"{name}: values of run {seen[name]}")
    bundled = trace.blocks.bundled_index[sorted(runs)] if runs else NONE
    return Blocks.of(name=np.arange(first_name, len(names)), bundled_index=bundled), values


def _readable(value: Value) -> bool | int | float | Tensor | list[Tensor] | None:
    data = value.data
    if isinstance(data, float) and not math.isfinite(data):
        return Tensor(ScalarType.DOUBLE, (), (), struct.pack("<d", data))
    if isinstance(data, list):
        return list(map(_readable_tensor, data))
    return _readable_tensor(data) if isinstance(data, Tensor) else data


def _readable_tensor(tensor: Tensor) -> Tensor:
    if tensor.scalar_type in READABLE_TYPES and not tensor.omitted and is_contiguous(tensor):
        return tensor
    array, scalar_type = tensor.to_numpy(), tensor.scalar_type
    if scalar_type in (ScalarType.UINT32, ScalarType.UINT64):
        array = array.astype(np.int64 if array.max(initial=0) < 1 << 63 else np.float64)
    if scalar_type not in READABLE_TYPES:
        scalar_type = _TYPE_OF_ARRAY[array.dtype.name]
    return Tensor(scalar_type, tensor.sizes, contiguous_strides(tensor.sizes), array.tobytes())
