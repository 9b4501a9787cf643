"""Joins the traces of a board's successive boots into one, each on a time line of its own."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np

from .columns import NONE, Blocks, Column, Events
from .trace import Trace

_TABLES = ("spans", "allocations", "counters", "marks", "sends")


def join_boots(traces: list[Trace]) -> Trace:
    if len(traces) == 1:
        return traces[0]
    joined = Trace(tracks=[], boots=[], etdump_version=traces[0].etdump_version)
    names: dict[str, int] = {}
    blocks: list[Blocks] = []
    tables: dict[str, list[Any]] = defaultdict(list)
    block = order = 0  # of the next boot's first event
    for trace in traces:
        boot, track = len(joined.boots), len(joined.tracks)
        name_of = np.array(
            [*(names.setdefault(n, len(names)) for n in trace.names), NONE], np.int32
        )
        own = trace.blocks
        blocks.append(replace(own, name=name_of[own.name], boot=own.boot + boot))
        last_order = max((value.order for value in trace.values), default=0)
        for kind in _TABLES:
            table: Events = getattr(trace, kind)
            moved = {"block": _moved(table.block, block), "track": table.track + track}
            moved["order"] = table.order + order
            for field in {"name", "delegate_name"} & vars(table).keys():
                moved[field] = name_of[getattr(table, field)]
            if kind == "spans":
                moved["metadata"] = _moved(trace.spans.metadata, len(joined.metadata))
            tables[kind].append(replace(table, **moved))
            last_order = max(last_order, int(table.order.max(initial=0)))
        joined.values.extend(
            replace(v, track=v.track + track, block=v.block + block, order=v.order + order)
            for v in trace.values
        )
        joined.incomplete.extend(replace(s, track=s.track + track) for s in trace.incomplete)
        joined.allocators.update({block + b: each for b, each in trace.allocators.items()})
        joined.tracks.extend(replace(each, boot=each.boot + boot) for each in trace.tracks)
        for listed in ("metadata", "findings", "notes", "boots"):
            getattr(joined, listed).extend(getattr(trace, listed))
        block += len(own)
        order += last_order + 1
    whole = {kind: parts[0].concatenate(parts) for kind, parts in tables.items()}
    return replace(joined, names=list(names), blocks=Blocks.concatenate(blocks), **whole)


def _moved(rows: Column, by: int) -> Column:
    return np.where(rows == NONE, rows, rows + by)
