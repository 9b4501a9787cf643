"""Finds the nodes of an ETRecord's graph that each instruction runs, or says why none fit."""

import heapq
from collections import Counter, defaultdict, deque
from collections.abc import Iterable

from ...core.errors import FormatError
from ...model.layers import DELEGATE_CALL, FREE, JUMP, MOVE, OPERATOR_CALL
from ..etrecord import Graph, Node, RecordedMethod
from .dataflow import Dataflow
from .operators import is_quantization, is_related, kernel_name, may_be_added_late, node_name
from .steps import Path, Step

MAX_CHOICES = 10_000_000
Placement = dict[int, list[Node]]  # by instruction


class RecordIndex:
    """One method of an ETRecord, arranged for looking instructions up."""

    def __init__(self, method: RecordedMethod, source: str) -> None:
        self.method = method
        self.by_handle: dict[int | None, list[Node]] = defaultdict(list)
        # An unrolled LSTM has thousands of nodes under one handle, but only a few kinds of them.
        self._kinds: dict[int | None, dict[object, list[Node]]] = defaultdict(dict)
        for node in method.graph.nodes:
            self.by_handle[node.handle].append(node)
            kind = node.operator, *map(method.graph.tensors.get, node.outputs)
            self._kinds[node.handle].setdefault(kind, []).append(node)
        choices = sum(
            len((self.by_handle if index in method.delegates else self._kinds).get(handle, ()))
            for index, handles in method.handles.items()
            for handle in set(handles)
        )
        if choices > MAX_CHOICES:
            raise FormatError(
                f"{source} is refused: its handles tie instructions to nodes "
                f"in over {MAX_CHOICES:,} ways"
            )
        self._has_branches = any(node.branches for node in method.graph.nodes)
        branches = list(method.graph.all_graphs())[1:]
        self._in_branches = list({n.operator: n for g in branches for n in g.nodes}.values())
        self.flow = Dataflow(method.graph)
        self._position = {node: place for place, node in enumerate(method.graph.nodes)}

    def nodes_of(self, handles: Iterable[int]) -> list[Node]:
        return [node for each in dict.fromkeys(handles) for node in self.by_handle.get(each, ())]

    def _kinds_at(self, instruction: int) -> list[list[Node]]:
        """The nodes that an instruction may run, grouped by operator and shape."""
        handles = dict.fromkeys(self.method.handles.get(instruction, ()))
        return [nodes for each in handles for nodes in self._kinds.get(each, {}).values()]

    def mismatch(self, path: Path) -> str | None:
        """What shows that these runs are not of this method, if anything does."""
        last = max(self.method.handles, default=-1)
        for step in path.steps:
            if (expected := self._instead_of(step, last)) is not None:
                return f"instruction {step.instruction} is {step.operator}, not {expected}"
            if fault := self._shape_mismatch(step):
                return fault
        ran = {step.instruction for step in path.steps}
        if path.is_whole and max(ran) == len(ran) - 1 < last:
            return f"a run ends at instruction {max(ran)}, not at {last}"
        return None

    def _instead_of(self, step: Step, last: int) -> str | None:
        """What the record has in the step's place, if that is something else."""
        kernel = kernel_name(step.operator)
        if delegate := self.method.delegates.get(step.instruction):
            return None if step.operator == DELEGATE_CALL else f"a call of {delegate.backend}"
        nodes = [kind[0] for kind in self._kinds_at(step.instruction)]
        is_quantized = bool(self.flow.rounded_bytes)
        if step.operator in (OPERATOR_CALL, FREE) or may_be_added_late(kernel, is_quantized):
            return None
        if not nodes:
            if step.operator in (DELEGATE_CALL, JUMP, MOVE):
                return None if self._has_branches or step.operator == MOVE else "in the record"
            is_possible = step.instruction < last or _best_node(step, self._in_branches)
            return None if is_possible else "in the record"
        if _best_node(step, nodes) is None:
            return " or ".join(dict.fromkeys(node_name(node.operator) for node in nodes[:3]))
        return None

    def _shape_mismatch(self, step: Step) -> str | None:
        nodes = [kind[0] for kind in self._kinds_at(step.instruction)]
        logged = step.shapes[-1:]
        if step.operator != DELEGATE_CALL:
            nodes = [n for n in nodes if node_name(n.operator) == kernel_name(step.operator)]
            logged = step.shapes[:1]
        tensors = self.method.graph.tensors
        shapes = [tensors[name].shape for node in nodes for name in node.outputs if name in tensors]
        if not logged or logged[0] is None or not shapes or None in shapes:
            return None
        if any(sorted(logged[0]) == sorted(shape or ()) for shape in shapes):  # in any layout
            return None
        expected = list(shapes[-1] or ())
        return f"instruction {step.instruction} gives the shape {list(logged[0])}, not {expected}"

    def place(self, steps: dict[int, Step], paths: list[Path]) -> Placement:
        """Assigns nodes to instructions.

        Several nodes may share a handle, so kernels take theirs by name, and delegates take what is
        left.
        """
        method, placed = self.method, {}
        taken: dict[Node, int] = {}  # the nodes that are taken, and by which instruction
        used: Counter[Node] = Counter()  # how many of each kind are taken, by its first node
        for index in sorted(method.handles.keys() - method.delegates.keys()):
            kinds, step = self._kinds_at(index), steps.get(index, Step(index, OPERATOR_CALL))
            first_of = {kind[used[kind[0]]]: kind[0] for kind in kinds if used[kind[0]] < len(kind)}
            free = sorted(first_of, key=self._position.__getitem__)
            free = [node for node in free if self._gives(node, step)] + free
            nodes = [kind[0] for kind in kinds]
            node = _best_node(step, free) or _best_node(step, nodes) or _main_node(free or nodes)
            if node is not None:
                placed[index], taken[node] = [node], index
                used[first_of.get(node, node)] += node in first_of
        for index in sorted(method.delegates):
            placed[index] = self._delegated(index, taken)
        if self._has_branches:
            for path in paths:
                placed = _BranchWalk(method, path.steps).placed | placed
        return placed

    def _delegated(self, index: int, taken: dict[Node, int]) -> list[Node]:
        """Finds the nodes that a delegate took.

        It lists a handle once for each such node, but does not say which of the nodes with that
        handle. Where there is a choice, it is given those that are connected to the ones that it
        surely has.
        """
        wanted = Counter(self.method.handles.get(index, ()))
        nodes, own = self.method.graph.nodes, []
        waiting: list[tuple[int, int]] = []  # how doubtful each node is, and its position
        for handle, count in wanted.items():
            free = [node for node in self.by_handle.get(handle, ()) if node not in taken]
            is_sure = sum(map(self._listings, free)) <= count
            waiting += [(0 if is_sure else 2, self._position[node]) for node in free]
        heapq.heapify(waiting)
        while waiting:
            doubt, position = heapq.heappop(waiting)
            node = nodes[position]
            if node in taken or node.handle is None or wanted[node.handle] <= 0:
                continue
            writers = [self.flow.writer[name] for name in node.inputs if name in self.flow.writer]
            if 0 < doubt < 3 and any(taken.get(writer, index) > index for writer in writers):
                heapq.heappush(waiting, (3, position))  # Its input is only made later.
                continue
            own.append(node)
            taken[node] = index
            wanted[node.handle] -= self._listings(node)
            readers = [each for name in node.outputs for each in self.flow.readers.get(name, ())]
            for neighbour in writers + readers:
                heapq.heappush(waiting, (1, self._position[neighbour]))
        return sorted(own, key=self._position.__getitem__)

    def _gives(self, node: Node, step: Step) -> bool:
        """Whether the node's output has the shape that the step logged."""
        tensor = self.method.graph.tensors.get(node.outputs[0]) if node.outputs else None
        return tensor is not None and (tensor.shape,) == step.shapes[:1]

    def _listings(self, node: Node) -> int:
        """A delegate lists a node's handle once more for each of several outputs that is used."""
        used = (n for n in node.outputs if n in self.flow.readers or n in self.flow.graph.outputs)
        return 1 + (len(list(used)) if len(node.outputs) > 1 else 0)


def _best_node(step: Step, nodes: list[Node]) -> Node | None:
    kernel = kernel_name(step.operator)
    same = (node for node in nodes if node_name(node.operator) == kernel)
    related = (node for node in nodes if is_related(kernel, node_name(node.operator)))
    return next(same, None) or next(related, None)


def _main_node(nodes: list[Node]) -> Node | None:
    """For a kernel without a name. A view usually has no instruction, so it comes last."""

    def rank(node: Node) -> tuple[bool, bool]:
        return is_quantization(node_name(node.operator)), node_name(node.operator) == "view_copy"

    return min(nodes, key=rank, default=None)


class _BranchWalk:
    """Places the instructions of torch.cond, which the record's map leaves out.

    A cond is a jump, the true branch, a move for each result, a jump to the end, the false branch
    and its moves. The first jump falls through to the next instruction if the condition holds.
    """

    def __init__(self, method: RecordedMethod, steps: list[Step]) -> None:
        self.placed: Placement = {}
        self._mapped = method.handles
        self._steps = deque(steps)
        conds = deque(node for node in method.graph.nodes if node.branches)
        while self._steps and conds:
            if self._next_is(JUMP):
                self._cond(conds.popleft())
            else:
                self._steps.popleft()

    def _next_is(self, operator: str) -> bool:
        return bool(self._steps) and self._steps[0].operator == operator

    def _take(self, nodes: list[Node]) -> int:
        index = self._steps.popleft().instruction
        self.placed[index] = nodes
        return index

    def _cond(self, cond: Node) -> None:
        jump = self._take([cond])
        is_true = bool(self._steps) and self._steps[0].instruction == jump + 1
        self._branch(cond.branches[0 if is_true else -1], cond)
        for _ in cond.outputs:
            if self._next_is(MOVE):
                self._take([cond])
        if is_true and self._next_is(JUMP):
            self._take([cond])

    def _branch(self, branch: Graph, cond: Node) -> None:
        ahead = branch.nodes
        while self._steps and not self._next_is(MOVE):
            step = self._steps[0]
            if step.instruction in self._mapped:
                return
            stop = next((n for n, node in enumerate(ahead) if node.branches), len(ahead))
            if step.operator == JUMP:
                if stop == len(ahead):
                    return
                inner, ahead = ahead[stop], ahead[stop + 1 :]
                self._cond(inner)
            # The delegate runs every node up to the next kernel's.
            elif step.operator == DELEGATE_CALL:
                after = self._steps[1] if len(self._steps) > 1 else step
                if node := _best_node(after, ahead[1:stop]):
                    stop = ahead.index(node)
                self._take(ahead[:stop] or [cond])
                ahead = ahead[stop:]
            elif node := _best_node(step, ahead[:stop]):
                self._take([node])
                ahead = ahead[ahead.index(node) + 1 :]
            else:
                self._take([cond])
