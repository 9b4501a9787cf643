"""A program: a main script and the local modules that it imports."""

import ast
import os
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from ..core.errors import EtwireError
from ..core.files import StrPath
from .source import parse, read_source

_IMPORT_LINE = re.compile(r"^[ \t]*((?:import|from)[ \t][^\n;#(]*(?:\([^)]*\))?)", re.MULTILINE)


@dataclass(frozen=True)
class Program:
    """Paths are POSIX, relative to `root`, the main script's folder."""

    root: Path
    main: str
    sources: dict[str, str]
    """Path to text, the main script first: LF line ends, a final newline, no byte order mark."""
    modules: dict[str, str] = field(default_factory=dict)
    """Import name to path. A name may be found under `lib/`, as it is on a board."""
    compiled: dict[str, bytes] = field(default_factory=dict)
    """The imported .mpy files that have no source."""

    def module_name(self, path: str) -> str:
        """The name that a file is imported by; for the main script, its stem."""
        names = (name for name, found in self.modules.items() if found == path != self.main)
        return next(names, PurePosixPath(path).stem)


def load_program(script: StrPath) -> Program:
    """Read a script and, transitively, every module that it imports from its own folder.

    Raises EtwireError with the file and line of a syntax error.
    """
    path = Path(script)
    if path.is_dir():
        raise EtwireError(f"{path} is a folder: name the program's main script")
    program = Program(path.parent, path.name, {path.name: read_source(path)})
    _ImportSearch(program).follow(program.main, package="")
    return program


class _ImportSearch:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._search_path = ["", "lib"]
        self._packages: dict[str, str] = {}
        self._waiting: list[tuple[str, str]] = []

    def follow(self, path: str, package: str) -> None:
        self._waiting.append((path, package))
        while self._waiting:
            path, package = self._waiting.pop(0)
            nodes = _nodes(self._program.sources[path])
            self._search_path += _added_folders(nodes)
            for name in _imported_names(nodes, package):
                self._import(name)
            if package and _imports_by_computed_name(nodes):  # as asyncio loads its parts
                for file in sorted((self._program.root / path).parent.glob("*py")):
                    if file.stem != "__init__":
                        self._import(f"{package}.{file.stem}")

    def _import(self, name: str) -> None:
        parent, _, last = name.rpartition(".")
        if name == "etwire" or name in self._packages or name in self._program.modules:
            return
        folders = self._search_path
        if parent:
            self._import(parent)
            folders = [self._packages[parent]] if parent in self._packages else []
        stems = [posixpath.join(folder, last) for folder in folders if last.isidentifier()]
        for stem in stems:
            for path in (
                f"{stem}/__init__.py",
                f"{stem}/__init__.mpy",
                f"{stem}.py",
                f"{stem}.mpy",
            ):
                if self._exists(path):
                    if path.startswith(f"{stem}/"):
                        self._packages[name] = stem
                    self._add(name, path, name if name in self._packages else parent)
                    return
        for stem in stems:  # a folder without __init__.py is a package too
            if self._exists(stem) and (self._program.root / stem).is_dir():
                self._packages.setdefault(name, stem)

    def _add(self, name: str, path: str, package: str) -> None:
        program = self._program
        program.modules[name] = path
        if path.endswith(".mpy"):
            program.compiled[path] = (program.root / path).read_bytes()
        elif path not in program.sources:
            program.sources[path] = read_source(program.root / path)
            self._waiting.append((path, package))

    def _exists(self, path: str) -> bool:
        """With its exact spelling, which macOS and Windows would not insist on."""
        folder = self._program.root
        for part in path.split("/"):
            if not (folder / part).exists() or part not in os.listdir(folder):
                return False
            folder /= part
        return True


def _nodes(text: str) -> list[ast.AST]:
    try:
        return list(ast.walk(parse(text)))
    except SyntaxError:  # MicroPython took it, so it is syntax that this CPython lacks
        nodes: list[ast.AST] = []
        for statement in _IMPORT_LINE.findall(text):
            try:
                nodes += parse(statement).body
            except SyntaxError:
                continue  # prose in a docstring
        return nodes


def _imported_names(nodes: list[ast.AST], package: str) -> Iterator[str]:
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            parts = package.split(".") if package and node.level else []
            if node.level > len(parts):
                continue  # the board raises ImportError
            parts = parts[: len(parts) + 1 - node.level] + ([node.module] if node.module else [])
            yield ".".join(parts)
            yield from (".".join([*parts, alias.name]) for alias in node.names)
    yield from _literal_arguments(nodes, "__import__", "importlib.import_module", position=0)


def _imports_by_computed_name(nodes: list[ast.AST]) -> bool:
    calls = (node for node in nodes if isinstance(node, ast.Call) and node.args)
    return any(
        _dotted(call.func) == "__import__" and not isinstance(call.args[0], ast.Constant)
        for call in calls
    )


def _added_folders(nodes: list[ast.AST]) -> Iterator[str]:
    """Folders of the project that the program puts on `sys.path`."""
    for text in _literal_arguments(nodes, "sys.path.append", "sys.path.insert", position=-1):
        folder = posixpath.normpath(text).lstrip("/")
        if folder and not folder.startswith("."):
            yield folder


def _literal_arguments(nodes: list[ast.AST], *functions: str, position: int) -> Iterator[str]:
    for node in nodes:
        if isinstance(node, ast.Call) and node.args:
            argument = node.args[position]
            if not (isinstance(argument, ast.Constant) and isinstance(argument.value, str)):
                continue
            if _dotted(node.func) in functions:
                yield argument.value


def _dotted(node: ast.expr) -> str:
    if isinstance(node, ast.Attribute):
        return f"{_dotted(node.value)}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else "?"
