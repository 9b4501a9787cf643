"""Tells from the source where a program may survive a MemoryError."""

import ast
from typing import TypeGuard

_WIDE_ENOUGH = {"MemoryError", "Exception", "BaseException"}


def may_catch_memory_errors(node: ast.AST) -> TypeGuard[ast.ExceptHandler]:
    """A handler that does not name the exception has no interest in it, and is left out."""
    if not (isinstance(node, ast.ExceptHandler) and node.name and node.type):
        return False
    return any(getattr(each, "id", "") in _WIDE_ENOUGH for each in ast.walk(node.type))


def takes_one_argument(function: ast.AST, is_bound: bool) -> bool:
    """Whether a wrapper of one argument, which needs no heap, can stand for it."""
    if not isinstance(function, ast.FunctionDef | ast.Lambda):
        return False
    args = function.args
    has_more = args.defaults or args.vararg or args.kwonlyargs or args.kwarg
    is_plain = all(
        "micropython." in ast.unparse(d) for d in getattr(function, "decorator_list", ())
    )
    return is_plain and not has_more and len(args.posonlyargs + args.args) == 1 + is_bound


def unwrapped(argument: ast.expr) -> ast.expr:
    """The callback that the program gave, if the profiler has put its wrapper around it."""
    match argument:
        case ast.Call(ast.Name("_etwire_callback"), [callback]):
            return callback
    return argument
