"""What the sampler is told of a program before it starts."""

import ast
import builtins
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from .profile_facts import sleeps_deeply
from .program import Program

_MOST_BUILTINS = 11  # With `__import__`, so many fill a table of 96 bytes on the board.
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_LOOPS = (ast.For, ast.While, ast.ListComp, ast.GeneratorExp, ast.DictComp, ast.SetComp)


def sampler_settings(program: Program, memory: bool) -> tuple[bool, bool, list[str]]:
    """The arguments of `sampler.start` on the board."""
    uses: Counter[str] = Counter()
    for text in program.sources.values():
        with suppress(SyntaxError, RecursionError):
            uses.update(_builtins_in(ast.parse(text), 0))
    names = [name for name, _ in uses.most_common(_MOST_BUILTINS)]
    return memory, sleeps_deeply(program), names


def _builtins_in(node: ast.AST, weight: int) -> Iterator[str]:
    """Each mention of a built-in, once for every function and loop around it."""
    if isinstance(node, ast.Raise):
        return  # That is seldom reached.
    if isinstance(node, ast.Name) and node.id[0] != "_" and hasattr(builtins, node.id):
        yield from [node.id] * weight
    inner = weight + isinstance(node, _FUNCTIONS + _LOOPS)
    for child in ast.iter_child_nodes(node):
        runs_once = child in getattr(node, "decorator_list", ())
        yield from _builtins_in(child, weight if runs_once else inner)
