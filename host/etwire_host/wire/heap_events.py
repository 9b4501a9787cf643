"""Puts what --memory has found into a trace's own events, so that an ETDump and a timeline have it.

The board adds bytes up for each function between two sends. Each such sum becomes one allocation,
inside that function's latest span before the send.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ..model import heap
from ..model.columns import NONE, Allocations, Column, Counters, Events, Marks
from ..model.trace import Trace

ALLOCATOR, COUNTER, COLLECTION = "heap", "heap in use", "garbage collection"


def with_heap_events(trace: Trace) -> Iterator[Trace]:
    """The trace with the heap's events, in pieces of whole boots."""
    profiles = (boot.profile for boot in trace.boots)
    if len(trace.spans) and any(each and heap.HeapPoints in each.tables for each in profiles):
        yield from map(_of_one_boot, _apart(trace))
    else:
        yield trace


def _apart(trace: Trace) -> Iterator[Trace]:
    """Each boot, without the findings and metadata that joining them again would repeat."""
    for place, own in enumerate(trace.split_boots()):
        if len(trace.boots) > 1 and len(trace.metadata) > 1:
            used, rows = np.unique(np.append(NONE, own.spans.metadata), return_inverse=True)
            spans = replace(own.spans, metadata=rows[1:].astype(np.int32) - 1)
            own = replace(own, spans=spans, metadata=[trace.metadata[n] for n in used[1:]])
        yield replace(own, findings=[]) if place and own.findings else own


def _of_one_boot(trace: Trace) -> Trace:
    profile, spans = trace.boots[0].profile, trace.spans
    if not (profile and len(spans) and len(profile.table(heap.HeapPoints))):
        return trace
    names = list(dict.fromkeys([*trace.names, COUNTER, COLLECTION]))
    allocators = {block: list(known) for block, known in trace.allocators.items()}

    def at(rows: Column, **columns: Any) -> dict[str, Any]:
        """Events that come just before these spans end."""
        place = {"block": spans.block[rows], "track": spans.track[rows]}
        return place | {"order": spans.order[rows] - 1} | columns

    def after(times: Column) -> Column:
        return np.minimum(np.searchsorted(np.maximum.accumulate(spans.end), times), len(spans) - 1)

    allocated = profile.table(heap.Allocated)
    rows = np.full(len(allocated), NONE)
    for stack in np.unique(allocated.stack[allocated.bytes > 0]).tolist():
        for function, _ in profile.frames(stack)[-1:]:
            number = names.index(function.name) if function.name in names else len(names)
            own = np.flatnonzero(spans.name == number)
            if len(own):
                own = own[np.argsort(spans.start[own], kind="stable")]
                wanted = (allocated.stack == stack) & (allocated.bytes > 0)
                latest = np.searchsorted(spans.start[own], allocated.time[wanted], "right") - 1
                rows[wanted] = own[np.maximum(latest, 0)]
    sizes, rows = allocated.bytes[rows != NONE], rows[rows != NONE]
    ids = []
    for block in spans.block[rows].tolist():
        known = allocators.setdefault(block, [])
        known += [ALLOCATOR] * (ALLOCATOR not in known)
        ids.append(known.index(ALLOCATOR) + 1)

    points = profile.table(heap.HeapPoints)
    points = points.take(points.time >= profile.start)
    pauses = np.append(
        profile.table(heap.Collections).time, profile.table(heap.CollectionSigns).time
    )
    added: dict[str, Events] = {
        "allocations": Allocations.of(**at(rows, allocator=ids, size=sizes, time=spans.end[rows])),
        "counters": Counters.of(
            **at(after(points.time), name=names.index(COUNTER), time=points.time, value=points.used)
        ),
        "marks": Marks.of(**at(after(pauses), name=names.index(COLLECTION), time=pauses)),
    }
    return _merged(replace(trace, names=names, allocators=allocators), added)


def _merged(trace: Trace, added: dict[str, Events]) -> Trace:
    """Each new event goes after the one that has its `order`, and all are numbered anew."""
    old = trace.event_tables()
    values = np.array([value.order for value in trace.values], np.int64)
    parts = [*(table.order for table in old.values()), values, *(t.order for t in added.values())]
    ranks = np.argsort(np.argsort(np.concatenate(parts), kind="stable"))
    orders = iter(np.split(ranks, np.cumsum([len(part) for part in parts])))
    tables = {name: replace(table, order=next(orders)) for name, table in old.items()}
    renumbered = zip(trace.values, next(orders).tolist(), strict=True)
    for name, table in added.items():
        both = type(table).concatenate([tables[name], replace(table, order=next(orders))])
        tables[name] = both.take(np.argsort(both.order))
    return replace(
        trace.with_tables(tables), values=[replace(value, order=n) for value, n in renumbered]
    )
