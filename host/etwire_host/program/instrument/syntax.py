"""Questions about statements and scopes. Nothing here recurses, as `elif` chains nest deeply."""

import ast
from collections.abc import Iterable, Iterator

Def = ast.FunctionDef | ast.AsyncFunctionDef
Definition = Def | ast.ClassDef
Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
Loop = ast.For | ast.AsyncFor | ast.While
With = ast.With | ast.AsyncWith
Import = ast.Import | ast.ImportFrom
Compound = ast.If | ast.Try | Loop | With | Definition
Suspension = ast.Yield | ast.YieldFrom | ast.Await


def own_nodes(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """The nodes that run in the same call as `nodes`. Comprehensions count as part of it."""
    waiting = list(nodes)[::-1]
    while waiting:
        node = waiting.pop()
        yield node
        children: list[ast.AST]
        if isinstance(node, Def | ast.Lambda):
            defaults = [each for each in node.args.defaults + node.args.kw_defaults if each]
            children = [*getattr(node, "decorator_list", ()), *defaults]
        elif isinstance(node, ast.ClassDef):
            children = [*node.decorator_list, *node.bases]
        elif isinstance(node, ast.AnnAssign):  # a board never evaluates an annotation
            children = [node.target, *filter(None, [node.value])]
        else:
            children = list(ast.iter_child_nodes(node))
        waiting += children[::-1]


def head_nodes(statement: ast.stmt) -> list[ast.AST]:
    """The nodes of a simple statement, or of a compound one's first line and its `elif` lines."""
    match statement:
        case ast.If(test, _, rest):
            tests = [test]
            while len(rest) == 1 and isinstance(rest[0], ast.If):
                tests.append(rest[0].test)
                rest = rest[0].orelse
            return list(own_nodes(tests))
        case ast.While(test):
            return list(own_nodes([test]))
        case ast.For(target, iterable) | ast.AsyncFor(target, iterable):
            return list(own_nodes([target, iterable]))
        case ast.With(items) | ast.AsyncWith(items):
            return list(own_nodes(items))
        case ast.Try():
            return []
    return list(own_nodes([statement]))


def statements(block: list[ast.stmt]) -> Iterator[ast.stmt]:
    """Those of a block and of the blocks inside it, but not of the definitions."""
    return (node for node in own_nodes(block) if isinstance(node, ast.stmt))


def is_docstring(statement: ast.stmt) -> bool:
    return (
        isinstance(statement, ast.Expr)
        and isinstance(getattr(statement.value, "value", None), str)
        and isinstance(statement.value, ast.Constant)
    )


def last_name(node: ast.AST) -> str:
    """`c` for `a.b.c`, and for a call of it."""
    if isinstance(node, ast.Call):
        node = node.func
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", "")


def suspends_midway(statement: ast.stmt) -> bool:
    """Whether it may suspend anywhere but at the expression that `value_of` gives."""
    if isinstance(statement, ast.AsyncFor | ast.AsyncWith):
        return True
    value = value_of(statement)
    return any(isinstance(node, Suspension) and node is not value for node in head_nodes(statement))


def value_of(statement: ast.stmt) -> ast.expr | None:
    """The expression that a statement evaluates before it does anything else."""
    if isinstance(statement, ast.AugAssign):
        return statement.value if isinstance(statement.target, ast.Name) else None
    if isinstance(statement, ast.Expr | ast.Assign | ast.AnnAssign | ast.Return):
        return statement.value
    return None
