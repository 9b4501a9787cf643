"""The flame graph's data: a tree of calls for each thread."""

from collections.abc import Sequence
from typing import Any

from ...analysis.call_tree import CallNode
from ...analysis.profile_tree import ProfileNode
from ...core.text import counted, printable
from ..model import Figures, of_rank

MAX_CALLS = 4000
Call = dict[str, Any]


def flame(report: Figures) -> dict[str, Any] | None:
    """A profile's trees if there are any, as those leave out the cost of measuring."""
    notes = []
    if not report.profile_trees and report.spans_beyond_call_trees:
        left_out = counted(report.spans_beyond_call_trees, "span")
        notes.append(f"Left out: {left_out} on the lightest or deepest paths.")
    trees = report.profile_trees or report.call_trees
    lengths = sorted((n for tree in trees for n in _lengths(tree.calls)), reverse=True)
    least = lengths[MAX_CALLS] if len(lengths) > MAX_CALLS else 0
    if least:
        left_out = counted(sum(length <= least for length in lengths), "call path")
        notes.append(f"Left out: the lightest {left_out}.")
    drawn = [
        {
            "name": printable(of_rank(report, tree.rank, tree.thread)),
            "total": sum(call.total_ns for call in tree.calls),
            "children": _calls(tree.calls, least),
        }
        for tree in trees
    ]
    drawn = [tree for tree in drawn if tree["children"]]
    return {"view": "flame", "trees": drawn, "notes": notes} if drawn else None


def _lengths(nodes: Sequence[CallNode | ProfileNode]) -> list[int]:
    return [length for node in nodes for length in (node.total_ns, *_lengths(node.children))]


def _calls(nodes: Sequence[CallNode | ProfileNode], least: int) -> list[Call]:
    return [_call(node, least) for node in nodes if node.total_ns > least]


def _call(node: CallNode | ProfileNode, least: int) -> Call:
    children = _calls(node.children, least)
    if isinstance(node, ProfileNode) and node.waiting_ns > least:
        # Without a frame of its own, a sleep would look like the function's work.
        wait = node.waiting_ns
        children.append(dict(name="(waiting)", total=wait, self=wait, children=[], is_wait=True))
    return {
        "name": printable(node.name),
        "total": node.total_ns,
        "self": node.self_ns,
        "count": node.calls if isinstance(node, ProfileNode) else node.count,
        "children": children,
    }
