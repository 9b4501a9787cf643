"""A program as the statements that put it into a board's RAM, as `_etwire_program`."""

import ast
import binascii
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from ..boards.compiler import compiled
from ..boards.firmware import Firmware
from ..core.errors import EtwireError
from ..core.text import listing
from ..program.program import Program
from ..program.source import parse

_FOLDER = "/etwire-run"
_MAIN = "_etwire_main"
_PIECE = 768  # bytes in a statement, so that no large block of heap is needed
_PART = 2048  # bytes of source compiled at once: a parse tree takes several times as many
_KEPT_SHARE = 16  # files that take less than this part of the heap can be imported again
_NATIVE = re.compile(r"^[ \t]*@micropython\.(?:native|viper|asm_)", re.MULTILINE)


@dataclass(frozen=True)
class Staged:
    statements: list[str]
    real_paths: dict[str, str] = field(default_factory=dict)  # by what tracebacks would say
    notes: list[str] = field(default_factory=list)


def on_board(name: str) -> str:
    return Path(__file__).with_name("on_board").joinpath(f"{name}.py").read_text("utf-8")


def stage_mounted(program: Program, firmware: Firmware, free_heap: int) -> Staged:
    """As files, which are .mpy where a compiler fits the board."""
    files: dict[str, bytes] = {}
    real_paths = {}
    for name, path in {_MAIN: program.main, **program.modules}.items():
        stem = name.replace(".", "/") + ("/__init__" if _is_package(name, path) else "")
        if path in program.compiled:
            files[f"{stem}.mpy"] = program.compiled[path]
            continue
        text = program.sources[path]
        if code := compiled(path, text.encode(), firmware, native=bool(_NATIVE.search(text))):
            files[f"{stem}.mpy"] = code
        else:
            files[f"{stem}.py"] = text.encode()
            real_paths[f"{_FOLDER}/{stem}.py"] = path
    keeps = sum(map(len, files.values())) * _KEPT_SHARE < free_heap
    statements = [
        on_board("mounted"),
        f"_etwire_program=_EtwireProgram({_FOLDER!r},{_MAIN!r},{keeps})",
    ]
    for path, content in files.items():
        statements += [
            f"_etwire_program.add({path!r},{binascii.b2a_base64(piece, newline=False)!r})"
            for piece in _pieces(content)
        ]
    return Staged(statements, real_paths)


def stage_preloaded(program: Program, free_heap: int) -> Staged:
    """As source, in parts that compile one at a time."""
    modules = {name: path for name, path in program.modules.items() if path in program.sources}
    keeps = sum(map(len, program.sources.values())) * _KEPT_SHARE < free_heap
    statements = [on_board("preloaded"), f"_etwire_program=_EtwireProgram({keeps})"]
    left_out = set(program.modules) - set(modules)
    modules = {name: path for name, path in modules.items() if not left_out & set(_parents(name))}
    for name in sorted({parent for each in modules for parent in _parents(each)} - set(modules)):
        statements.append(f"_etwire_program.module({name!r},'',{name.replace('.', '/')!r})")
    roots = {name.partition(".")[0] for name in modules}
    for name, path in {"__main__": program.main, **modules}.items():
        folder = posixpath.dirname(path) if _is_package(name, path) else None
        statements.append(f"_etwire_program.module({name!r},{path!r},{folder!r})")
        package = name if folder else name.rpartition(".")[0]
        for line, text in _parts(path, program.sources[path], package, roots):
            statements += [
                f"_etwire_program.add({piece!r},{0 if at else line})"
                for at, piece in enumerate(_pieces(text))
            ]
    notes = []
    if program.compiled:
        paths = listing(list(program.compiled))
        notes.append(f"this firmware cannot load .mpy files from RAM, so it uses its own {paths}")
    return Staged(statements, notes=notes)


def _is_package(name: str, path: str) -> bool:
    return name not in (_MAIN, "__main__") and posixpath.basename(path).startswith("__init__.")


def _parents(name: str) -> list[str]:
    return [name[:at] for at, character in enumerate(name) if character == "."]


def _pieces(content: bytes) -> list[bytes]:
    return [content[at : at + _PIECE] for at in range(0, len(content), _PIECE)] or [b""]


def _parts(path: str, text: str, package: str, roots: set[str]) -> Iterator[tuple[int, bytes]]:
    """Runs of whole top-level statements, each with the line at which it begins."""
    try:
        tree = parse(text)
    except SyntaxError as error:
        if not roots:
            yield 1, text.encode()
            return
        raise EtwireError(
            f"{path}, line {error.lineno}: this Python cannot find the imports past syntax that "
            "it lacks: run etwire on a newer one, or copy the program to the board"
        ) from None
    lines = text.encode().splitlines(keepends=True)
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom)]
    for node in sorted(imports, key=lambda node: -node.col_offset):
        line, column = lines[node.lineno - 1], node.col_offset
        lines[node.lineno - 1] = line[:column] + _loads(node, package, roots) + line[column:]

    constants: dict[str, ast.AST] = {}
    first = 0
    for end, nodes in _groups(tree.body, lines):
        # const() is folded as a text is compiled, so each part repeats the ones that it uses.
        repeated = "; ".join(map(ast.unparse, _constants_used(nodes, constants))).encode()
        own = b"".join(lines[first:end])
        yield (first, repeated + b"\n" + own) if repeated else (first + 1, own)
        constants |= _constants_in(nodes)
        first = end


def _loads(node: ast.Import | ast.ImportFrom, package: str, roots: set[str]) -> bytes:
    """The calls that bring an import's local modules into sys.modules."""
    names = [alias.name for alias in node.names]
    wanted: list[tuple[str, list[str]]] = [(name, []) for name in names]
    if isinstance(node, ast.ImportFrom):
        above = package.split(".")[: 1 - node.level or None] if node.level else []
        wanted = [(".".join(filter(None, [*above, node.module])), names)]
    local = (each for each in wanted if each[0].partition(".")[0] in roots)
    return "".join(f"_etwire_load{each!r}; " for each in local).encode()


def _groups(body: list[ast.stmt], lines: list[bytes]) -> Iterator[tuple[int, list[ast.stmt]]]:
    """Statements that fill a part, and the number of their last line."""
    first = 0
    group: list[ast.stmt] = []
    for node in body:
        end = (group[-1].end_lineno or 0) if group else first
        if node.lineno > end and sum(map(len, lines[first:end])) >= _PART:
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
