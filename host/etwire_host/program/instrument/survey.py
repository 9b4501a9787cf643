"""The functions of a program, and which probe each piece of code needs."""

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from ...model.sites import Probe
from ..survival import unwrapped
from .calls import EVENT_LOOPS, Calls, constant_argument
from .syntax import (
    Comprehension,
    Def,
    Definition,
    Import,
    Loop,
    Suspension,
    With,
    head_nodes,
    is_docstring,
    last_name,
    own_nodes,
    statements,
    value_of,
)

_PROPERTIES = {"property", "setter", "getter", "deleter"}
_CLOCKS = {"ticks_diff", "ticks_ms", "ticks_us", "ticks_cpu", "monotonic", "monotonic_ns", "time"}
_BLOCKS = ("body", "orelse", "finalbody")
_LISTINGS = {"dir", "globals", "locals", "vars", "help", "__dict__"}
_STARTS_CALLBACKS = {"Timer", "irq", "callback", "ExtInt", "schedule"}
_NEVER_IMPLICIT = {"__init__", "__new__", "__enter__", "__exit__", "__repr__", "__call__"}
_CHEAP_OPERATORS = ast.Add | ast.Sub | ast.BitAnd | ast.BitOr | ast.BitXor | ast.LShift | ast.RShift
_SMALL_STACK = 32768  # bytes; on unix, MicroPython does not catch the overflow of a smaller one
_LEAVES_DEEP = 3  # calls of leaves within one another
_TINY_NODES = 8  # expressions in a function that is only counted


@dataclass(eq=False)
class Function:
    module: str
    qualified: str  # Class.function
    node: Def

    @property
    def name(self) -> str:
        return f"{self.module}.{self.qualified}"

    @property
    def suspends(self) -> bool:
        is_async = isinstance(self.node, ast.AsyncFunctionDef)
        return is_async or any(isinstance(each, Suspension) for each in own_nodes(self.node.body))

    @property
    def decorators(self) -> set[str]:
        return set(map(last_name, self.node.decorator_list))


def find_functions(block: list[ast.stmt], module: str, prefix: str = "") -> Iterator[Function]:
    for statement in statements(block):
        if isinstance(statement, Definition):
            if isinstance(statement, Def):
                yield Function(module, prefix + statement.name, statement)
            yield from find_functions(statement.body, module, f"{prefix}{statement.name}.")


def imported_modules(nodes: Iterable[ast.AST]) -> set[str]:
    found = set()
    for node in nodes:
        if isinstance(node, ast.Import):
            found |= {alias.name.partition(".")[0] for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and not node.level:
            found.add((node.module or "").partition(".")[0])
    return found


class Survey:
    """Facts about a whole program. It judges by names, and in doubt picks the fuller probe."""

    def __init__(self, trees: list[ast.Module], functions: list[Function]) -> None:
        nodes = [node for tree in trees for node in ast.walk(tree)]
        calls = [node for node in nodes if isinstance(node, ast.Call)]
        imported = imported_modules(nodes)
        self.defined = {function.node.name for function in functions}
        self.has_event_loop = not imported.isdisjoint(EVENT_LOOPS)
        self.has_threads = not imported.isdisjoint(("_thread", "threading"))
        sizes = [constant_argument(c) for c in calls if last_name(c) == "stack_size" and c.args]
        self.has_small_stacks = any(size is None or 0 < size < _SMALL_STACK for size in sizes)
        self.computes_imports = any(last_name(c) in ("__import__", "import_module") for c in calls)
        self.has_callbacks = any(last_name(call) in _STARTS_CALLBACKS for call in calls)
        self.hard_handlers = {
            last_name(argument)
            for call in calls
            if any(k.arg == "hard" and getattr(k.value, "value", 0) is True for k in call.keywords)
            for argument in map(unwrapped, [*call.args, *(each.value for each in call.keywords)])
            if not isinstance(argument, ast.Call)
        }
        # Such a program would notice the probes among its globals, or their import.
        indexed = {id(node.value) for node in nodes if isinstance(node, ast.Subscript)}
        self.is_introspective = any(
            last_name(node) in _LISTINGS and id(node) not in indexed
            for node in nodes
            if isinstance(node, ast.Call | ast.Attribute)
        ) or any(_hooks_imports(node) for node in nodes)

        generators = {each.node.name for each in functions if self.suspensions(each.node)}
        delegations = (node for node in nodes if isinstance(node, ast.YieldFrom | ast.Await))
        self.delegates = generators & {
            last_name(node.value) for node in delegations if isinstance(node.value, ast.Call)
        }
        self._properties = {f.node.name for f in functions if f.decorators & _PROPERTIES}
        self._is_inline = False
        self._counted: set[str] = set()
        self._leaves: set[str] = set()
        self._has_arrays = not imported.isdisjoint(("ulab", "numpy"))
        self._has_operators = any(
            name.startswith("__") and name.endswith("__") for name in self.defined - _NEVER_IMPLICIT
        )
        self._has_iterators = bool(generators or self.defined & {"__next__", "__getitem__"})

    def suspensions(self, node: Def) -> list[ast.AST]:
        """Where a function may suspend without the event loop's hook seeing it."""
        if isinstance(node, ast.AsyncFunctionDef) and self.has_event_loop:
            return []
        kinds = Suspension | ast.AsyncWith | ast.AsyncFor
        return [each for each in own_nodes(node.body) if isinstance(each, kinds)]

    def _needs_the_stack(self, node: Def) -> bool:
        """Whether other code relies on finding its site on the stack, so that it is no leaf."""
        is_delegate = node.name in self.delegates and self.suspensions(node)
        return bool(is_delegate) or isinstance(node, ast.AsyncFunctionDef)

    def calls_only_the_program(self, statement: ast.stmt) -> bool:
        """Whether its time shows in the rows of the functions that it calls."""
        called = [node.func for node in head_nodes(statement) if isinstance(node, ast.Call)]
        return bool(called) and all(getattr(each, "id", "") in self.defined for each in called)

    def computes_only(self, block: list[ast.stmt], calls: Calls) -> bool:
        """Whether the code never reads a probe's clock, does not wait, and comes to an end."""
        return self._computes(block, calls, self._counted, may_yield=False)

    def _computes(
        self, block: list[ast.stmt], calls: Calls, allowed: set[str], may_yield: bool
    ) -> bool:
        """It may use the `allowed` functions. With `may_yield`, a yield counts as an end."""
        for node in own_nodes(block):
            if isinstance(node, Suspension | Import | With | ast.AsyncFor):
                if not (may_yield and isinstance(node, ast.Yield)):
                    return False
            elif isinstance(node, ast.Call):
                is_allowed = last_name(node) in allowed and not calls.may_block(node)
                is_allowed &= calls.wait_unit(node) is None and not calls.resets(node)
                if not (is_allowed or calls.is_quick(node, not self._has_iterators)):
                    return False
            elif isinstance(node, ast.Attribute) and node.attr in self._properties:
                if node.attr not in allowed or not isinstance(node.ctx, ast.Load):
                    return False
            elif isinstance(node, ast.While) and not (is_counted(node) or _yields(node)):
                return False
            is_loop = isinstance(node, ast.For | ast.comprehension)
            if is_loop and self._has_iterators and last_name(node.iter) != "range":  # type: ignore[attr-defined]
                return False
        return True

    def is_leaf(self, block: list[ast.stmt], calls: Calls, is_function: bool = False) -> bool:
        """Whether the code can be timed without a place on the stack.

        A probe that runs within a leaf gives the leaf's earlier ticks to its caller. That does no
        harm in one without loops, whose own work is far shorter than a tick. So an inline function
        without loops may call leaves, and still be one.
        """
        nodes = own_nodes(block)
        loops = [n for n in nodes if isinstance(n, Loop | Comprehension) and not _yields(n)]
        may_be_entered = self._has_operators or self.has_callbacks
        if loops and may_be_entered or any(isinstance(each, ast.While) for each in loops):
            return False
        allowed = self._counted | self._leaves if is_function and not loops else self._counted
        return self._computes(block, calls, allowed, is_function and self._is_inline)

    def cheapest_probe(self, node: Def, calls: Calls, may_count: bool) -> Probe:
        if self._needs_the_stack(node):
            return Probe.STACKED
        if may_count and self._is_tiny(node):
            return Probe.COUNT
        return Probe.LEAF if self.is_leaf(node.body, calls, is_function=True) else Probe.STACKED

    def plan_for_inline(self, calls_of: dict[Function, Calls]) -> None:
        """Finds the names whose functions all have inline probes that do without the stack."""
        self._is_inline = True
        used = [each for each in calls_of if not each.decorators & {"setter", "deleter"}]
        names = {each.node.name for each in used}
        self._counted = names - {each.node.name for each in used if not self._is_tiny(each.node)}
        for _ in range(_LEAVES_DEEP - 1):
            probes = {each: self.cheapest_probe(each.node, calls_of[each], True) for each in used}
            others = (each for each in used if probes[each] == Probe.STACKED or each.suspends)
            self._leaves = names - {each.node.name for each in others}

    def _is_tiny(self, node: Def) -> bool:
        """Whether it is sure to take less time than the probe that would time it."""
        body = [each for each in node.body if not is_docstring(each)]
        expressions = [each for each in own_nodes(body) if isinstance(each, ast.expr)]
        receiver = node.args.args[0].arg if node.args.args else None
        for each in own_nodes(body):
            match each:
                case ast.Attribute(ast.Name(name), attribute) if name == receiver == "self":
                    if attribute in self._properties:
                        return False
                case ast.BinOp(_, operator, ast.Constant(int())) | ast.AugAssign(
                    _, operator, ast.Constant(int())
                ):
                    if self._has_arrays or not isinstance(operator, _CHEAP_OPERATORS):
                        return False
                case ast.Name() | ast.Constant() | ast.Return() | ast.Assign() | ast.Pass():
                    continue
                case ast.expr() | ast.stmt():
                    return False
        return len(expressions) <= _TINY_NODES and isinstance(node, ast.FunctionDef)


def _yields(loop: ast.AST) -> bool:
    """Whether it is a loop that yields. Not every round need do so: that only delays a send."""
    is_loop = isinstance(loop, ast.For | ast.While)
    return is_loop and any(isinstance(node, ast.Yield) for node in own_nodes(loop.body))  # type: ignore[attr-defined]


def is_counted(loop: ast.While) -> bool:
    """Whether its body does arithmetic on a variable that its test reads, as a computation does.

    A delay that only watches the clock ends by itself too. It would last as long with a probe as
    without, so taking the probe's price off would make it look shorter than it is.
    """
    called = {last_name(node) for node in ast.walk(loop.test) if isinstance(node, ast.Call)}
    if called and called <= _CLOCKS and all(isinstance(each, ast.Pass) for each in loop.body):
        return True
    tested = {node.id for node in ast.walk(loop.test) if isinstance(node, ast.Name)}
    for statement in statements(loop.body):
        match statement:
            case ast.AugAssign(ast.Name(name)) | ast.Assign([ast.Name(name)], ast.BinOp()):
                # A loop that adds up what a call gives, such as bytes read, may wait for ever.
                asks = any(isinstance(node, ast.Call) for node in ast.walk(statement))
                if name in tested and not asks:
                    return True
    return False


def takes_time(statement: ast.stmt, is_asked_for: bool) -> bool:
    """Whether a statement is worth timing. Any other counts towards the code around it."""
    nodes = head_nodes(statement)
    if isinstance(statement, Definition):
        return any(isinstance(node, ast.Call) for node in nodes)
    value = value_of(statement)
    if is_docstring(statement) or isinstance(value, ast.Call) and last_name(value) == "const":
        return False
    if is_asked_for:
        return any(isinstance(node, ast.expr) for node in nodes)
    if isinstance(statement, ast.AugAssign) and isinstance(value, ast.Constant):
        return False
    working = ast.Call | ast.Attribute | ast.Subscript | ast.BinOp | ast.comprehension
    return isinstance(statement, With | ast.AugAssign) or any(isinstance(n, working) for n in nodes)


def heap_readings(tree: ast.Module) -> set[ast.stmt]:
    """Statements that read the heap's size, and a collection just before one.

    These must have no probes. A probe may send, and the program would then read that garbage.
    """

    def calls(statement: ast.stmt, *names: str) -> bool:
        nodes = head_nodes(statement)
        return any(isinstance(node, ast.Call) and last_name(node) in names for node in nodes)

    found: set[ast.stmt] = set()
    blocks = (getattr(node, name, None) for node in ast.walk(tree) for name in _BLOCKS)
    for block in (each for each in blocks if isinstance(each, list)):
        for before, statement in zip([None, *block], block, strict=False):
            if calls(statement, "mem_alloc", "mem_free", "mem_info"):
                found |= {statement, before} if before and calls(before, "collect") else {statement}
    return found


def _hooks_imports(node: ast.AST) -> bool:
    is_set = isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
    return is_set and last_name(node) == "__import__" or getattr(node, "value", 0) == "__import__"
