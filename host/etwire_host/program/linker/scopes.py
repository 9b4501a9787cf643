"""Gives each variable of a module a name that is unique in the whole program.

A global becomes `module:name`, and a local variable `number#name`. Built-in names, and the names
in a class, stay as they are.
"""

import ast
import itertools
from collections.abc import Callable, Iterator
from typing import Any

from .simplifying import Function, emitter_of

_Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
_Scope = Function | ast.Lambda | ast.ClassDef | _Comprehension
_numbers = itertools.count()
_NAME_FIELDS: dict[type, str] = {
    ast.Name: "id",
    ast.arg: "arg",
    ast.alias: "asname",
    **dict.fromkeys((ast.Global, ast.Nonlocal), "names"),
    **dict.fromkeys((ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef), "name"),
    ast.ExceptHandler: "name",
}
_DECLARATIONS = ast.Global, ast.Nonlocal


def is_global(name: str) -> bool:
    return ":" in name


def is_local(name: str) -> bool:
    return "#" in name


def bare(name: str) -> str:
    """The name as it is in the source."""
    return name.replace("#", ":").rpartition(":")[2]


def names_in(node: ast.AST) -> list[str]:
    """The variables that this very node mentions. Its children may mention others."""
    field = _NAME_FIELDS.get(type(node))
    found = getattr(node, field) if field else None
    return found if isinstance(found, list) else [found] if found else []


def all_names(tree: ast.AST) -> Iterator[str]:
    return (name for node in ast.walk(tree) for name in names_in(node))


def bound_by(node: ast.AST) -> list[str]:
    if type(node) not in _NAME_FIELDS or isinstance(node, _DECLARATIONS):
        return []
    return [] if isinstance(getattr(node, "ctx", None), ast.Load) else names_in(node)


def rename(node: ast.AST, new: Callable[[str], str]) -> None:
    """Renames the variables that `names_in` gives."""
    if names := [new(name) for name in names_in(node)]:
        setattr(
            node, _NAME_FIELDS[type(node)], names if isinstance(node, _DECLARATIONS) else names[0]
        )


def qualify(tree: ast.Module, module: str) -> None:
    nodes = list(ast.walk(tree))
    for node in nodes:
        # A plain `import a.b` binds `a`, which cannot be given another name.
        if isinstance(node, ast.alias) and node.name.isidentifier():
            node.asname = node.asname or node.name
    names = [name for node in _own_nodes(tree) for name in bound_by(node)]
    names += [name for node in nodes if isinstance(node, ast.Global) for name in node.names]
    scope = {name: f"{module}:{name}" for name in names}
    _Qualifier(scope).scope(tree, scope, scope)


class _Qualifier:
    def __init__(self, globals_: dict[str, str]) -> None:
        self._globals = globals_

    def scope(self, scope: ast.AST, visible: dict[str, str], inherited: dict[str, str]) -> None:
        """`inherited` is what the scopes inside see. In a class, that is less than `visible`."""
        for node in list(_own_nodes(scope)):
            rename(node, lambda name: visible.get(name, name))
            if isinstance(node, _Scope):
                inner = inherited | self._variables(node, inherited)
                self.scope(node, inner, inherited if isinstance(node, ast.ClassDef) else inner)

    def _variables(self, scope: _Scope, outer: dict[str, str]) -> dict[str, str]:
        if isinstance(scope, Function) and str(emitter_of(scope)).startswith("asm_"):
            # Its names are instructions, registers and labels, apart from constants.
            return {name: name for name in outer if not name.isupper()}
        nodes = list(_own_nodes(scope))
        names = {name for node in nodes for name in bound_by(node)}
        if isinstance(scope, ast.ClassDef):
            return {name: name for name in names}
        if isinstance(scope, _Comprehension) and any(isinstance(n, ast.NamedExpr) for n in nodes):
            raise ValueError("the linker does not take := inside a comprehension")
        number = next(_numbers)
        variables = {name: f"{number}#{name}" for name in names}
        for node in nodes:
            if isinstance(node, ast.Global | ast.Nonlocal):
                home = self._globals if isinstance(node, ast.Global) else outer
                variables |= {name: home[name] for name in node.names}
        return variables


def _own_nodes(scope: ast.AST) -> Iterator[ast.AST]:
    waiting = _inside(scope)
    while waiting:
        node = waiting.pop()
        yield node
        waiting += _outside(node) if isinstance(node, _Scope) else ast.iter_child_nodes(node)


def _outside(scope: _Scope) -> list[ast.AST]:
    """The parts that run in the scope around it. A decorator of the compiler's is no variable."""
    if isinstance(scope, ast.ClassDef):
        return [*scope.bases, *scope.keywords, *scope.decorator_list]
    if isinstance(scope, _Comprehension):
        return [scope.generators[0].iter]
    is_decorated = isinstance(scope, Function) and not emitter_of(scope)
    decorators = getattr(scope, "decorator_list", []) if is_decorated else []
    return [*scope.args.defaults, *filter(None, scope.args.kw_defaults), *decorators]


def _inside(scope: Any) -> list[ast.AST]:
    if isinstance(scope, _Comprehension):
        first, *others = scope.generators
        results = (n for n in ast.iter_child_nodes(scope) if not isinstance(n, ast.comprehension))
        return [first.target, *first.ifs, *others, *results]
    body = scope.body if isinstance(scope.body, list) else [scope.body]
    if not hasattr(scope, "args"):
        return list(body)
    return [*(n for n in ast.iter_child_nodes(scope.args) if isinstance(n, ast.arg)), *body]
