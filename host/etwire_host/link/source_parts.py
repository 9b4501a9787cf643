"""Splits a module's source into parts, for firmware without a VFS to run one after another."""

import ast
import re
from collections.abc import Iterator, Set

from ..core.errors import EtwireError
from ..program.source import parse

_PART = 1024  # bytes of source compiled at once: a parse tree takes several times as many


def source_parts(
    path: str, text: str, package: str, roots: Set[str], size: int = 0
) -> Iterator[bytes]:
    """Runs of whole top-level statements, each behind blank lines that keep its line numbers.

    An import of a module under one of `roots` gets a call of `_etwire_load` before it. `size`
    asks for larger parts than usual.
    """
    try:
        tree = parse(text)
    except SyntaxError as error:
        if not any(re.search(rf"\b(import|from)\b.*\b{root}\b", text) for root in roots):
            yield text.encode()
            return
        raise EtwireError(
            f"{path}, line {error.lineno}: this Python cannot find the imports past syntax that "
            "it lacks: run etwire on a newer one, or copy the program to the board"
        ) from None
    lines = _lines_with_loads(text, tree, package, roots)
    constants: dict[str, ast.AST] = {}
    first = 0
    for end, nodes in _groups(tree.body, lines, max(size, _PART)):
        # const() is folded as a text is compiled, so each part repeats the ones that it uses.
        repeated = "; ".join(map(ast.unparse, _constants_used(nodes, constants))).encode()
        own = b"".join(lines[first:end])
        yield repeated + b"\n" * first + own or b"\n"
        constants |= _constants_in(nodes)
        first = end


def with_loads(text: str, roots: Set[str]) -> str:
    """Code for the REPL, with a call of `_etwire_load` before each import under `roots`."""
    return b"".join(_lines_with_loads(text, parse(text), "", roots)).decode()


def _lines_with_loads(text: str, tree: ast.Module, package: str, roots: Set[str]) -> list[bytes]:
    lines = text.encode().splitlines(keepends=True)
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom)]
    for node in sorted(imports, key=lambda node: -node.col_offset):
        line, column = lines[node.lineno - 1], node.col_offset
        lines[node.lineno - 1] = line[:column] + _loads(node, package, roots) + line[column:]
    return lines


def _loads(node: ast.Import | ast.ImportFrom, package: str, roots: Set[str]) -> bytes:
    """The calls that bring an import's local modules into sys.modules."""
    names = [alias.name for alias in node.names]
    wanted: list[tuple[str, list[str]]] = [(name, []) for name in names]
    if isinstance(node, ast.ImportFrom):
        above = package.split(".")[: 1 - node.level or None] if node.level else []
        wanted = [(".".join(filter(None, [*above, node.module])), names)]
    local = (each for each in wanted if each[0].partition(".")[0] in roots)
    return "".join(f"_etwire_load{each!r}; " for each in local).encode()


def _groups(
    body: list[ast.stmt], lines: list[bytes], size: int
) -> Iterator[tuple[int, list[ast.stmt]]]:
    """Statements that fill a part, and the number of their last line."""
    first = 0
    group: list[ast.stmt] = []
    for node in body:
        end = (group[-1].end_lineno or 0) if group else first
        if node.lineno > end and sum(map(len, lines[first:end])) >= size:
            yield end, group
            first, group = end, []
        group.append(node)
    yield len(lines), group


def _constants_in(nodes: list[ast.stmt]) -> dict[str, ast.AST]:
    found: dict[str, ast.AST] = {}
    for node in (inner for outer in nodes for inner in ast.walk(outer)):
        match node:
            case ast.Assign([ast.Name(name)], ast.Call(ast.Name("const"))) | ast.AnnAssign(
                ast.Name(name), _, ast.Call(ast.Name("const"))
            ):
                found[name] = node
    return found


def _constants_used(nodes: list[ast.stmt], constants: dict[str, ast.AST]) -> list[ast.AST]:
    used: set[str] = set()
    waiting: list[ast.AST] = list(nodes)
    while waiting:
        for node in ast.walk(waiting.pop()):
            if isinstance(node, ast.Name) and node.id in constants and node.id not in used:
                used.add(node.id)
                waiting.append(constants[node.id])
    return [node for name, node in constants.items() if name in used]
