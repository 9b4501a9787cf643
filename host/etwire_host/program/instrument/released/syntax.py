"""Questions about statements and scopes."""

import ast
from collections.abc import Iterable, Iterator

Def = ast.FunctionDef | ast.AsyncFunctionDef
Definition = Def | ast.ClassDef
Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
Loop = ast.For | ast.AsyncFor | ast.While
With = ast.With | ast.AsyncWith
Jump = ast.Return | ast.Raise | ast.Break | ast.Continue
Compound = ast.If | ast.Try | Loop | With | Definition
Suspension = ast.Yield | ast.YieldFrom | ast.Await


def own_nodes(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """The nodes that run in the same scope as `nodes`, in the order of the source."""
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
        elif isinstance(node, Comprehension):
            children = [node.generators[0].iter]
        else:
            children = list(ast.iter_child_nodes(node))
        waiting += children[::-1]


def blocks(statement: ast.stmt) -> list[list[ast.stmt]]:
    """The blocks of a statement that run in its scope."""
    if isinstance(statement, Definition):
        return []
    handlers = [handler.body for handler in getattr(statement, "handlers", ())]
    found = [getattr(statement, "body", []), *handlers]
    found += [getattr(statement, "orelse", []), getattr(statement, "finalbody", [])]
    return [block for block in found if block]


def statements(block: list[ast.stmt]) -> Iterator[ast.stmt]:
    for statement in block:
        yield statement
        for inner in blocks(statement):
            yield from statements(inner)


def loop_jumps(block: list[ast.stmt], kind: type[ast.stmt]) -> Iterator[ast.stmt]:
    """The `break` or `continue` statements of the loop whose body this is."""
    for statement in block:
        if isinstance(statement, kind):
            yield statement
        for inner in [statement.orelse] if isinstance(statement, Loop) else blocks(statement):
            yield from loop_jumps(inner, kind)


def is_docstring(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


def is_endless(loop: ast.While) -> bool:
    return isinstance(loop.test, ast.Constant) and bool(loop.test.value)


def last_name(node: ast.AST) -> str:
    """`c` for `a.b.c`, and for a call of it."""
    if isinstance(node, ast.Call):
        node = node.func
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", "")


def mentions(nodes: Iterable[ast.AST]) -> set[str]:
    """The names and attributes used anywhere under these nodes."""
    found = (each for node in nodes for each in ast.walk(node))
    return {last_name(each) for each in found if isinstance(each, ast.Name | ast.Attribute)}


def parameters(node: Def) -> list[str]:
    given = node.args
    named = [*given.posonlyargs, *given.args, given.vararg, *given.kwonlyargs, given.kwarg]
    return [each.arg for each in named if each]


def spare_local(node: Def) -> str | None:
    """A local that may be overwritten as the function returns, so that its frame does not grow."""
    own = list(own_nodes(node.body))
    inner = [each for each in own if isinstance(each, Definition | ast.Lambda | Comprehension)]
    taken = mentions(inner)
    names = parameters(node)
    for each in own:
        if isinstance(each, ast.Global | ast.Nonlocal):
            taken.update(each.names)
        elif isinstance(each, ast.Assign) and last_name(each.value) == "const":
            taken |= mentions(each.targets)
        elif isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store):
            names.append(each.id)
    return next((name for name in names if name not in taken), None)
