"""The spans of a plain trace, added up for each call path as a profile's time is."""

import numpy as np

from ..model.columns import NONE
from ..model.profile import Function
from .arrays import groups, sum_by
from .call_graph import CallGraph
from .stack_times import Frame, StackTime


def span_stack_times(graph: CallGraph, is_wanted: list[bool]) -> list[StackTime]:
    """`is_wanted` has an entry for each of `graph.threads`, which a StackTime's thread indexes."""
    times: list[StackTime] = []
    path = np.full(len(graph), NONE, np.int64)  # each span's place in `times`
    width = max(len(graph.labels), 1)
    depths = np.where(np.array(is_wanted, np.bool_)[graph.thread], graph.depth, NONE)
    for depth, rows in groups(depths):
        if depth == NONE:
            continue
        above = path[graph.parent[rows]] if depth else graph.thread[rows].astype(np.int64)
        keys, which = np.unique(above * width + graph.label[rows], return_inverse=True)
        path[rows] = len(times) + which
        own = sum_by(which, graph.self_ns[rows], len(keys)).tolist()
        for key, self_ns, calls in zip(keys.tolist(), own, np.bincount(which), strict=True):
            outer, label = divmod(key, width)
            thread, frames = (times[outer].thread, times[outer].frames) if depth else (outer, ())
            frames = (*frames, Frame(Function(graph.labels[label]), None))
            times.append(StackTime(thread, frames, self_ns, calls=int(calls)))
    return times
