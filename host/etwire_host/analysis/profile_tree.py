"""A profile's call paths as a tree, one for each thread."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby

from .profiles import BootProfile
from .stack_times import merged

MAX_DEPTH = 64


@dataclass(slots=True)
class ProfileNode:
    """Direct recursion is folded into one node, and so is everything below MAX_DEPTH."""

    name: str
    file: str | None
    line: int | None
    calls: int | None = None
    total_ns: int = 0  # its own running, waiting and collecting, and its children's
    self_ns: int = 0
    waiting_ns: int = 0
    children: list["ProfileNode"] = field(default_factory=list)  # the longest first


@dataclass(frozen=True, slots=True)
class ProfileTree:
    """The call tree of one thread, with all boots added together."""

    rank: int
    thread: str
    calls: list[ProfileNode]


def profile_trees(profiles: Sequence[BootProfile]) -> list[ProfileTree]:
    trees: dict[tuple[int, str], ProfileTree] = {}
    # The key is the id of its siblings' list, then its own name and file.
    nodes: dict[tuple[int, str, str | None], ProfileNode] = {}
    for _, alike in groupby(profiles, lambda each: (each.rank, each.profile.threads)):
        first, *others = alike
        for time in merged(time for each in (first, *others) for time in each.times):
            thread = first.profile.thread_name(time.thread)
            tree = trees.setdefault((first.rank, thread), ProfileTree(first.rank, thread, []))
            siblings, node, depth = tree.calls, None, 0
            for (name, file, line), _ in time.frames:
                if node and ((node.name, node.file) == (name, file) or depth == MAX_DEPTH):
                    continue
                key = id(siblings), name, file
                if key not in nodes:
                    nodes[key] = ProfileNode(name, file, line)
                    siblings.append(nodes[key])
                node = nodes[key]
                node.total_ns += time.elapsed_ns
                siblings, depth = node.children, depth + 1
            if node:
                node.self_ns += time.self_ns or 0
                node.waiting_ns += time.waiting_ns
                if time.calls is not None and time.frames[-1].line is None:
                    node.calls = (node.calls or 0) + time.calls
    for siblings in [*(t.calls for t in trees.values()), *(n.children for n in nodes.values())]:
        siblings.sort(key=lambda node: (-node.total_ns, node.name))
    return [tree for tree in trees.values() if tree.calls]
