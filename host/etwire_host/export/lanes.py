"""Spreads a thread's spans over lanes, so that a viewer neither drops nor misplaces any.

Each lane becomes a track in the viewer. docs/export.md calls the extra ones spill tracks.
"""

import heapq

import numpy as np

from ..analysis.call_graph import CallGraph
from ..model.columns import NONE, Column

MAX_STACK = 250  # Perfetto drops what is nested much deeper


def in_call_order(graph: CallGraph, rows: Column) -> Column:
    """Sorts by thread, and each span after its parent: viewers go by this where times are equal."""
    keys = graph.depth[rows], -graph.end[rows], graph.start[rows], graph.thread[rows]
    return rows[np.lexsort(keys)]


def may_need_lanes(graph: CallGraph, rows: Column) -> Column:
    """For each of the graph's threads, False if these rows of it surely fit on one lane."""
    thread = graph.thread[rows]
    height = np.zeros(len(graph.threads), graph.depth.dtype)
    np.maximum.at(height, thread, graph.depth[rows])
    instants = np.bincount(thread[graph.start[rows] == graph.end[rows]], minlength=len(height))
    found: Column = height + instants >= MAX_STACK
    found[thread[graph.has_own_clock[rows]]] = True
    found[graph.thread[graph.crossings[:, 0]]] = True
    return found


def assign_lanes(graph: CallGraph, rows: Column) -> Column:
    """A lane for each of a thread's rows, which are in call order. Lane 0 is the thread itself.

    A span shares its parent's lane if it would sit directly in its parent there. Otherwise it
    opens an idle lane, on which it has no parent rather than a wrong one.
    """
    start, end = graph.start[rows], graph.end[rows]
    if not len(rows) or not _needs_lanes(graph, rows, start, end):
        return np.zeros(len(rows), np.int32)
    lane_of = {NONE: 0}
    stacks: list[list[tuple[int, int, int]]] = [[]]  # each lane's open spans: row, start, end
    busy: list[tuple[int, int]] = []  # spill lanes, by the last time at which they are in use
    idle: list[int] = []
    newest = 0

    def fits(lane: int, parent: int, begins: int, ends: int) -> bool:
        stack = stacks[lane]
        # Viewers put spans of length 0 at one time inside each other, whatever their real parents
        # are.
        while stack and stack[-1][2] <= begins and not stack[-1][1] == begins == ends:
            stack.pop()
        inside = stack[-1][0] if stack else NONE
        return len(stack) < MAX_STACK and (inside == parent or begins == ends)

    for row, parent, begins, ends in np.stack([rows, graph.parent[rows], start, end], 1).tolist():
        lane = lane_of[parent]
        if not fits(lane, parent, begins, ends):
            pile = stacks[newest]
            if not (0 < len(pile) < MAX_STACK and pile[0][1:] == (begins, begins) == (ends, ends)):
                while busy and busy[0][0] < begins:
                    heapq.heappush(idle, heapq.heappop(busy)[1])
                newest = heapq.heappop(idle) if idle else len(stacks)
                stacks[newest : newest + 1] = [[]]
                heapq.heappush(busy, (ends, newest))
            lane = newest
        stacks[lane].append((row, begins, ends))
        lane_of[row] = lane
    return np.array([lane_of[row] for row in rows.tolist()], np.int32)


def _needs_lanes(graph: CallGraph, rows: Column, start: Column, end: Column) -> bool:
    _, sharing = np.unique(start[start == end], return_counts=True)
    return bool(
        graph.depth[rows].max() + sharing.max(initial=0) >= MAX_STACK
        or graph.has_own_clock[rows].any()
        or np.isin(graph.crossings[:, 0], rows).any()
    )
