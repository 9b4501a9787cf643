"""What a source file adds to a sampled function: its classes, and the line of its `def`."""

import ast
import warnings
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

_WAITERS = {"sleep", "sleep_ms", "sleep_us", "idle", "input", "select", "stdin"}
_UNNAMED = {
    ast.Lambda: "<lambda>",
    ast.GeneratorExp: "<genexpr>",
    ast.ListComp: "<listcomp>",
    ast.SetComp: "<setcomp>",
    ast.DictComp: "<dictcomp>",
}


class Scope(NamedTuple):
    name: str  # as the VM has it
    path: str  # such as Class.method
    line: int
    last_line: int
    # One of its variables holds a function that waits, as in `sleep = time.sleep`.
    keeps_waiter: bool


@lru_cache(maxsize=256)  # Every boot asks again.
def scopes_of(source: str) -> list[Scope]:
    """The scopes in a file, each after those that enclose it. Empty if CPython cannot parse it."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return list(_within(ast.parse(source), ""))
    except (SyntaxError, ValueError, RecursionError):
        return []


def find_scope(scopes: list[Scope], name: str, line: int | None) -> Scope | None:
    """The innermost scope of that name around the line. Without a line, the only one."""
    named = [scope for scope in scopes if scope.name == name]
    around = [scope for scope in named if line and scope.line <= line <= scope.last_line]
    if around:
        return around[-1]
    return named[0] if len(named) == 1 else None


def _within(parent: ast.AST, prefix: str) -> Iterator[Scope]:
    for node in ast.iter_child_nodes(parent):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            name = node.name
        elif isinstance(node, ast.expr) and type(node) in _UNNAMED:
            name = _UNNAMED[type(node)]
        else:
            yield from _within(node, prefix)
            continue
        last = node.end_lineno or node.lineno
        yield Scope(name, prefix + name, node.lineno, last, _keeps_waiter(node))
        yield from _within(node, f"{prefix}{name}.")


def _keeps_waiter(scope: ast.AST) -> bool:
    values: list[ast.AST | None] = []
    for node in ast.walk(scope):
        if isinstance(node, ast.Assign):
            values += node.value.elts if isinstance(node.value, ast.Tuple) else [node.value]
        elif isinstance(node, ast.arguments):
            values += [*node.defaults, *node.kw_defaults, *(ast.Name(a.arg) for a in node.args)]
        elif isinstance(node, ast.ImportFrom) and _WAITERS & {each.name for each in node.names}:
            return True
    return any(getattr(value, "attr", getattr(value, "id", "")) in _WAITERS for value in values)
