"""Drops from a module what a board ignores, and the branches that known facts rule out."""

import ast
from collections.abc import Mapping
from typing import Any

Function = ast.FunctionDef | ast.AsyncFunctionDef
_IS_CIRCUITPYTHON = "sys.implementation.name == 'circuitpython'"  # in code that has no `facts`


def simplified(text: str, facts: Mapping[str, object]) -> ast.Module:
    tree: ast.Module = _Simplifier(facts).visit(ast.parse(text))
    return tree


def emitter_of(function: Function) -> str | None:
    """Such as "viper" for a function with the decorator `micropython.viper`."""
    names = (ast.unparse(each).partition(".") for each in function.decorator_list)
    return next((name for module, _, name in names if module == "micropython"), None)


class _Simplifier(ast.NodeTransformer):
    def __init__(self, facts: Mapping[str, object]) -> None:
        self._facts = facts

    def generic_visit(self, node: ast.AST) -> Any:
        super().generic_visit(node)
        body = getattr(node, "body", []) if isinstance(node, ast.stmt) else []
        for at, statement in enumerate(body):
            # A known fact may have put it before others. A yield among those still counts.
            if isinstance(statement, ast.Return) and not any(map(_yields, body[at + 1 :])):
                del body[at + 1 :]
        return node

    def visit_Expr(self, node: ast.Expr) -> Any:
        self.generic_visit(node)
        return None if isinstance(node.value, ast.Constant) else node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> Any:
        if node.value is None:  # It only says which scope has the name.
            return node
        return ast.Assign([self.visit(node.target)], self.visit(node.value), lineno=0)

    def visit_FunctionDef(self, node: Function) -> Any:
        if node.name == "const":
            return None
        if emitter_of(node) != "viper":  # Viper takes its types from annotations.
            node.returns = None
            for each in ast.walk(node.args):
                if isinstance(each, ast.arg):
                    each.annotation = None
        return self.generic_visit(node)

    visit_AsyncFunctionDef = visit_FunctionDef

    # Constants are inlined later, so `const` and the ways of getting it are not needed.

    def visit_Call(self, node: ast.Call) -> Any:
        match node:
            case ast.Call(ast.Name("const"), [value]):
                return self.visit(value)
        return self.generic_visit(node)

    def visit_ImportFrom(self, node: ast.ImportFrom) -> Any:
        node.names = [alias for alias in node.names if alias.name != "const"]
        return node if node.names else None

    def visit_Try(self, node: ast.Try) -> Any:
        self.generic_visit(node)
        if not node.body:
            return node.orelse + node.finalbody
        return node if node.handlers or node.finalbody else node.body

    def visit_Attribute(self, node: ast.Attribute) -> Any:
        match node:
            case ast.Attribute(ast.Name("facts" | "_facts"), name, ast.Load()) if (
                name in self._facts
            ):
                return ast.parse(repr(self._facts[name]), mode="eval").body
        return self.generic_visit(node)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Any:
        match self.generic_visit(node):
            case ast.UnaryOp(ast.Not(), ast.Constant(value)):
                return ast.Constant(not value)
        return node

    def visit_Compare(self, node: ast.Compare) -> Any:
        is_named = getattr(node.left, "attr", "") == "name" and "IS_CIRCUITPYTHON" in self._facts
        if is_named and ast.unparse(node) == _IS_CIRCUITPYTHON:
            return ast.Constant(bool(self._facts["IS_CIRCUITPYTHON"]))
        match self.generic_visit(node):
            case ast.Compare(ast.Constant(left), [ast.Eq() | ast.NotEq()], [ast.Constant(right)]):
                return ast.Constant((left == right) == isinstance(node.ops[0], ast.Eq))
        return node

    def visit_BoolOp(self, node: ast.BoolOp) -> Any:
        self.generic_visit(node)
        kept: list[ast.expr] = []
        for value in node.values:
            is_known = isinstance(value, ast.Constant)
            decides = is_known and _truth(value) == isinstance(node.op, ast.Or)
            if decides or not is_known or value is node.values[-1]:
                kept.append(value)
            if decides:
                break
        return ast.BoolOp(node.op, kept) if len(kept) > 1 else kept[0]

    def visit_If(self, node: ast.If | ast.IfExp) -> Any:
        self.generic_visit(node)
        match node.test:
            case ast.BoolOp(ast.Or() as kind, [*others, ast.Constant(False)]):
                node.test = ast.BoolOp(kind, others) if others[1:] else others[0]
        if isinstance(node.test, ast.Constant):
            return node.body if _truth(node.test) else node.orelse
        return node

    visit_IfExp = visit_If


def _yields(node: ast.AST) -> bool:
    return any(isinstance(each, ast.Yield | ast.YieldFrom) for each in ast.walk(node))


def _truth(constant: Any) -> bool:
    return bool(constant.value)
