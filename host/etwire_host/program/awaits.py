"""Finds the awaits that may never end, and the calls that start an event loop.

Waiting for the next piece of work is healthy however long it takes, so such awaits are left out.
docs/hangs.md states the rules.
"""

import ast
import re
from collections.abc import Iterator, Sequence

from ..analysis.waiting_code import PERSON

_LOCKS = re.compile(r"lock|mutex|sem|bus", re.IGNORECASE)
_TRANSFERS = re.compile(r"drain|read(line|into|exactly)?|open_connection|connect|wait_closed")
# An event with such a name may well never come.
_UNHURRIED = re.compile(
    r"stop|done|quit|exit|shut|finish|never|forever|cancel|clos|disconn|alarm|err|fail|Event\(\)"
    f"|{PERSON.pattern}",
    re.IGNORECASE,
)
# These are the parts of queues and the like. Only their callers know what the wait is for.
_PRIMITIVES = re.compile(r"_*(get|put|wait|join|acquire|recv|receive|anext|aenter|await|iter)_*")
# The condition of a loop that a clock ends, that waits for input, or that lasts while all is well.
_BOUNDED_OR_FOR_WORK = re.compile(
    r"ticks|time|monotonic|\b(any|len|empty|value)\(|^(?!not )[^!=<]*$"
)
_PASTIMES = re.compile(r"sleep(_ms)?|print|feed|toggle|on|off")
_MAIN_FUNCTIONS = re.compile(r"_*(a?main|run|run_forever|serve|start)")


def risky_awaits(
    function: ast.AsyncFunctionDef, nodes: Sequence[ast.AST]
) -> Iterator[tuple[ast.expr, str]]:
    """Each expression to wrap, with its wrapper in the board's module `awaits`.

    `nodes` are the function's own.
    """
    if _PRIMITIVES.fullmatch(function.name):
        return
    loops = [node for node in nodes if isinstance(node, ast.While)]
    openings = {loop: next(_awaits_in(loop), None) for loop in loops}
    for node in nodes:
        if isinstance(node, ast.AsyncWith):
            managers = (item.context_expr for item in node.items)
            yield from ((each, "Entering") for each in managers if _LOCKS.search(ast.unparse(each)))
        elif isinstance(node, ast.Await):
            if _may_hang(node.value, function, node in openings.values()):
                yield node.value, "awaited"
        elif isinstance(node, ast.While) and _only_polls(node):
            is_for_work = list(openings.values()).count(openings[node]) > 1
            is_main_loop = node is function.body[-1] and _MAIN_FUNCTIONS.fullmatch(function.name)
            if not (is_for_work or is_main_loop):
                yield node.test, "polls"


def _only_polls(loop: ast.While) -> bool:
    """Whether it asks something by a call, and otherwise just sleeps and shows signs of life."""
    asked = ast.unparse(loop.test)
    calls = [ast.unparse(each).removeprefix("await ").partition("(")[0] for each in loop.body]
    return (
        "(" in asked
        and not (_UNHURRIED.search(asked) or _BOUNDED_OR_FOR_WORK.search(asked))
        and any(_awaits_in(loop))
        and all(isinstance(each, ast.Expr) for each in loop.body)
        and all(_PASTIMES.fullmatch(call.rpartition(".")[2]) for call in calls)
    )


def _may_hang(awaited: ast.expr, function: ast.AsyncFunctionDef, opens_a_loop: bool) -> bool:
    match awaited:
        case ast.Call(ast.Attribute(_, "acquire")):
            return True
        case ast.Call(ast.Attribute(event, "wait")) if not opens_a_loop:
            is_unhurried = _UNHURRIED.search(f"{ast.unparse(event)} {function.name}")
            return not (is_unhurried or _MAIN_FUNCTIONS.fullmatch(function.name))
        case ast.Call(ast.Attribute(_, name)) if _TRANSFERS.fullmatch(name):
            return not (opens_a_loop and name.startswith("read"))
    return False


def _awaits_in(node: ast.AST) -> Iterator[ast.Await]:
    """In the order of the source."""
    if isinstance(node, ast.Await):
        yield node
    for child in ast.iter_child_nodes(node):
        yield from _awaits_in(child)


def loop_start(node: ast.AST) -> ast.expr | None:
    """If this call starts an event loop, a part of it that is evaluated just before."""
    match node:
        case ast.Call(ast.Attribute(ast.Name("asyncio" | "uasyncio"), "run"), [ast.Call() as main]):
            return main
        case ast.Call(ast.Attribute(loop, "run_forever" | "run_until_complete")):
            return loop
    return None
