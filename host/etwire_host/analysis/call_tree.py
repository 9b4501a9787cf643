"""Adds up spans by the path of calls that led to them."""

from dataclasses import dataclass, field

import numpy as np

from ..model.columns import NONE, Column
from .arrays import groups, outermost_link, sum_by, sum_to_root
from .call_graph import CallGraph

MAX_DEPTH = 48
MAX_NODES = 1000


@dataclass(frozen=True, slots=True)
class CallNode:
    """Direct recursion is folded into one node. `self_ns` is its spans' own, as in the table."""

    name: str
    count: int
    total_ns: int
    self_ns: int
    children: list["CallNode"] = field(default_factory=list)  # the longest first


@dataclass(frozen=True, slots=True)
class CallTree:
    """The call tree of one thread, with all boots added together."""

    rank: int
    thread_id: int
    thread: str
    calls: list[CallNode]


def call_trees(graph: CallGraph) -> tuple[list[CallTree], int]:
    """The heaviest MAX_NODES paths down to MAX_DEPTH, and the number of spans on other paths."""
    numbers: dict[tuple[int, int, str], int] = {}
    keys = [(thread.rank, thread.thread_id, thread.name) for thread in graph.threads]
    tree_of = np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.int64)
    trees = [CallTree(*key, []) for key in numbers]

    parent = _certain_parents(graph)
    repeats = (parent != NONE) & (graph.label == graph.label[parent])
    node, above, label = _number_paths(graph, parent, repeats, tree_of, len(trees))
    rows = np.flatnonzero(node != NONE)
    count = np.bincount(node[rows], minlength=len(above))
    own = sum_by(node[rows], graph.self_ns[rows], len(above))
    lengths = np.where(repeats, 0, graph.end - graph.start)
    total = sum_by(node[rows], lengths[rows], len(above))

    children = {number: tree.calls for number, tree in enumerate(trees)}
    kept = np.sort(np.argsort(-total[len(trees) :], kind="stable")[:MAX_NODES]) + len(trees)
    left_out = int((graph.depth != NONE).sum())
    for number in kept.tolist():  # a parent's number is lower than its children's
        if above[number] in children:
            figures = int(count[number]), int(total[number]), int(own[number])
            call = CallNode(graph.labels[label[number]], *figures)
            children[above[number]].append(call)
            children[number] = call.children
            left_out -= call.count
    for calls in children.values():
        calls.sort(key=lambda call: (-call.total_ns, call.name))
    return [tree for tree in trees if tree.calls], left_out


def _certain_parents(graph: CallGraph) -> Column:
    """The parents that are certain. A span of length 0 may have come just before its parent."""
    parent = graph.parent
    if not graph.is_uncertain.any():
        return parent
    start_together = (parent != NONE) & (graph.start == graph.start[parent])
    return np.where(graph.is_uncertain, parent[outermost_link(parent, start_together)], parent)


def _number_paths(
    graph: CallGraph, parent: Column, repeats: Column, tree_of: Column, tree_count: int
) -> tuple[Column, Column, Column]:
    """Each span's path, and each path's parent and last label. The first paths are the roots."""
    level = np.where(graph.depth == NONE, NONE, sum_to_root(parent, ~repeats))
    caller = parent[outermost_link(parent, repeats)]  # the nearest ancestor with another label
    node = np.full(len(graph), NONE, np.int64)
    paths = [np.zeros(tree_count, np.int64)]  # each is its parent * width + its label
    width = max(len(graph.labels), 1)
    for depth, rows in groups(np.where(level > MAX_DEPTH, NONE, level)):
        if depth != NONE:
            above = tree_of[graph.thread[rows]] if depth == 1 else node[caller[rows]]
            new, index = np.unique(above * width + graph.label[rows], return_inverse=True)
            node[rows] = sum(map(len, paths)) + index
            paths.append(new)
    above, label = np.divmod(np.concatenate(paths), width)
    return node, above, label
