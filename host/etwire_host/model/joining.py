"""Joins the traces of a board's successive boots into one, each on a time line of its own."""

from collections import Counter, defaultdict
from dataclasses import fields, replace
from typing import Any

import numpy as np

from .columns import NONE, Column, Events, Table
from .trace import Trace


def join_boots(traces: list[Trace]) -> Trace:
    if len(traces) == 1:
        return traces[0]
    names: dict[str, int] = {}
    parts: dict[str, list[Table]] = defaultdict(list)
    lists: dict[str, list[Any]] = defaultdict(list)
    allocators = {}
    before: Counter[str] = Counter()  # How many rows of each list and table the earlier boots have.
    order = 0
    for trace in traces:
        name_of = np.array([*(names.setdefault(n, len(names)) for n in trace.names), NONE], "i4")
        tables = {name: table for name, table in trace.tables().items() if len(table)}
        for name, table in tables.items():
            parts[name].append(_moved(table, before, name_of, order))
        block, track, boot = before["blocks"], before["tracks"], before["boots"]
        own: dict[str, list[Any]] = _lists(trace) | {
            "values": [
                replace(v, track=v.track + track, block=v.block + block, order=v.order + order)
                for v in trace.values
            ],
            "incomplete": [replace(span, track=span.track + track) for span in trace.incomplete],
            "tracks": [replace(each, boot=each.boot + boot) for each in trace.tracks],
        }
        for name, items in own.items():
            lists[name] += items
        allocators.update({block + b: each for b, each in trace.allocators.items()})
        before.update({name: len(table) for name, table in tables.items()})
        before.update({name: len(items) for name, items in own.items()})
        last_orders = [int(t.order.max()) for t in tables.values() if isinstance(t, Events)]
        order += max([0, *last_orders, *(value.order for value in trace.values)]) + 1
    joined = {name: tables[0].concatenate(tables) for name, tables in parts.items()}
    return traces[0].with_tables(
        {**lists, **joined, "names": list(names), "allocators": allocators}
    )


def _lists(trace: Trace) -> dict[str, list[Any]]:
    found = {each.name: getattr(trace, each.name) for each in fields(trace)}
    return {name: items for name, items in found.items() if isinstance(items, list)}


def _moved(table: Table, before: Counter[str], name_of: Column, order: int) -> Table:
    moved = {"order": table.order + order} if isinstance(table, Events) else {}
    for column, target in table.references().items():
        rows = getattr(table, column)
        is_name = target == "names"
        moved[column] = (
            name_of[rows] if is_name else np.where(rows == NONE, rows, rows + before[target])
        )
    return replace(table, **moved)
