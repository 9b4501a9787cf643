"""The functions of a program, and what can be told from their names about who calls them."""

import ast
import builtins
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from .syntax import (
    Def,
    Definition,
    Suspension,
    With,
    is_docstring,
    last_name,
    mentions,
    own_nodes,
    statements,
)

_TRANSPARENT = {"staticmethod", "classmethod", "native", "bytecode"}
_LISTINGS = {"dir", "globals", "locals", "vars", "help", "__dict__"}
_PROPERTY = {"property", "setter", "getter", "deleter"}
# The interpreter itself catches what these raise.
_PROTOCOL = {"__getattr__", "__getitem__", "__next__", "__anext__", "__del__"}


@dataclass(eq=False)
class Function:
    name: str  # module.Class.function
    node: Def
    owner: ast.ClassDef | None
    number: str = ""  # what stands for its number until all probes are placed; "" if not chosen
    is_framed: bool = False  # it got the probes that cost more

    @property
    def suspends(self) -> bool:
        is_async = isinstance(self.node, ast.AsyncFunctionDef)
        return is_async or any(isinstance(each, Suspension) for each in own_nodes(self.node.body))

    @property
    def decorators(self) -> set[str]:
        return set(map(last_name, self.node.decorator_list))

    @property
    def called_as(self) -> set[str]:
        is_special = self.owner and self.node.name.startswith("__")
        return {self.node.name, self.owner.name} if self.owner and is_special else {self.node.name}


def find_functions(
    block: list[ast.stmt], prefix: str, owner: ast.ClassDef | None = None
) -> Iterator[Function]:
    for statement in statements(block):
        if isinstance(statement, Definition):
            name = f"{prefix}.{statement.name}"
            if isinstance(statement, ast.ClassDef):
                yield from find_functions(statement.body, name, statement)
            else:
                yield Function(name, statement, owner)
                yield from find_functions(statement.body, name)


def hard_interrupt_handlers(trees: list[ast.Module]) -> set[str]:
    """The names passed to a call along with `hard=True`."""
    calls = (node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Call))
    return {
        last_name(argument)
        for call in calls
        if any(k.arg == "hard" and getattr(k.value, "value", 0) is True for k in call.keywords)
        for argument in [*call.args, *(keyword.value for keyword in call.keywords)]
        if not isinstance(argument, ast.Call)
    }


def imported_modules(trees: list[ast.Module]) -> set[str]:
    found = set()
    for node in (node for tree in trees for node in ast.walk(tree)):
        if isinstance(node, ast.Import):
            found |= {alias.name.partition(".")[0] for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and not node.level:
            found.add((node.module or "").partition(".")[0])
    return found


def lists_globals(trees: list[ast.Module]) -> bool:
    """Whether the program may show which names a module has."""
    nodes = [node for tree in trees for node in ast.walk(tree)]
    indexed = {id(node.value) for node in nodes if isinstance(node, ast.Subscript)}
    uses = (node for node in nodes if isinstance(node, ast.Call | ast.Attribute))
    return any(last_name(node) in _LISTINGS and id(node) not in indexed for node in uses)


class Survey:
    """Names are all that it goes by, so it errs towards the more careful probe."""

    def __init__(self, trees: list[ast.Module], functions: list[Function]) -> None:
        nodes = [node for tree in trees for node in ast.walk(tree)]
        called = {id(node.func) for node in nodes if isinstance(node, ast.Call)}
        used = [node for node in nodes if isinstance(getattr(node, "ctx", None), ast.Load)]
        self._passed_around = {last_name(node) for node in used if id(node) not in called}
        self._used = set(map(last_name, used))
        self._asks_for_attributes = any(last_name(node) in ("hasattr", "getattr") for node in used)
        self._classes = {node.name for node in nodes if isinstance(node, ast.ClassDef)}

        self._mentions: dict[str, set[str]] = defaultdict(set)
        for function in functions:
            for name in function.called_as:
                self._mentions[name] |= mentions(function.node.body)
        plain = [function.node for function in functions if not function.number]
        catches = any(isinstance(s, ast.Try | With) for f in plain for s in statements(f.body))
        self._called_by_unprobed_catcher = mentions(plain) if catches else set()

        self.has_own_managers = "contextlib" in imported_modules(trees) or any(
            function.node.name in ("__exit__", "__aexit__") for function in functions
        )
        self.aliases: dict[str, int] = {}  # a number for each name of a generator or coroutine
        for function in functions:
            if function.number and function.suspends:
                self.aliases.setdefault(function.node.name, len(self.aliases) + 1)

    def has_unprobed_catcher(self, function: Function) -> bool:
        names = function.called_as
        return function.node.name in _PROTOCOL or bool(names & self._called_by_unprobed_catcher)

    def raises_out_of_sight(self, function: Function) -> bool:
        """Whether code without probes may catch what it raises."""
        decorators = function.decorators - _TRANSPARENT
        if self.has_unprobed_catcher(function):
            return True
        if decorators:
            return self._asks_for_attributes or not decorators <= _PROPERTY
        bases = set(map(last_name, function.owner.bases)) if function.owner else set()
        has_foreign_base = bool(bases - self._classes - set(dir(builtins)))
        name = function.node.name
        is_callback = bool(function.owner) and name not in self._used and not name.startswith("__")
        return has_foreign_base or is_callback or name in self._passed_around

    def may_recurse(self, function: Function) -> bool:
        reached = mentions(function.node.body)
        waiting = list(reached)
        while waiting:
            new = self._mentions.get(waiting.pop(), set()) - reached
            reached |= new
            waiting += new
        return bool(reached & function.called_as) or function.node.name in self._passed_around


class Quietness:
    """Which definitions cannot raise, and call none of the program's code."""

    def __init__(self, tree: ast.Module) -> None:
        self._bound = set(dir(builtins))
        for node in ast.walk(tree):
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                self._bound.add(node.id)
            elif isinstance(node, Definition | ast.alias):
                self._bound.add(getattr(node, "asname", None) or node.name)

    def __call__(self, statement: ast.stmt) -> bool:
        if isinstance(statement, ast.ClassDef):
            plain = not (statement.decorator_list or statement.keywords)
            return (
                plain and all(map(self._value, statement.bases)) and all(map(self, statement.body))
            )
        if isinstance(statement, Def):
            defaults = statement.args.defaults + statement.args.kw_defaults
            decorators = set(map(last_name, statement.decorator_list))
            return decorators <= _TRANSPARENT | _PROPERTY and all(map(self._value, defaults))
        if isinstance(statement, ast.Assign):
            named = all(isinstance(target, ast.Name) for target in statement.targets)
            return named and self._value(statement.value)
        return isinstance(statement, ast.Pass) or is_docstring(statement)

    def _value(self, node: ast.expr | None) -> bool:
        if isinstance(node, ast.Tuple | ast.List):
            return all(map(self._value, node.elts))
        if isinstance(node, ast.UnaryOp) and isinstance(node.operand, ast.Constant):
            return type(node.operand.value) is int
        if isinstance(node, ast.Name):
            return node.id in self._bound
        return node is None or isinstance(node, ast.Constant)
