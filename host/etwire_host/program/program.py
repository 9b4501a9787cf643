"""A program: a main script and the local modules that it imports."""

import ast
import os
import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from ..core.errors import EtwireError
from ..core.files import StrPath
from .source import parse, read_source

_IMPORT_LINE = re.compile(r"^[ \t]*((?:import|from)[ \t][^\n;#(]*(?:\([^)]*\))?)", re.MULTILINE)
_NOT_FOR_A_BOARD = ("__pycache__", "node_modules", "venv")
_RESULTS = (".etw", ".etdp", ".debug.bin", ".pyc")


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
    search_path: list[str] = field(default_factory=lambda: ["", "lib"])
    """The folders in which a top-level module is looked for."""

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
    search = _ImportSearch(program)
    search.follow(program.main, package="")
    search.follow_named_in_strings()
    return program


def find_module(program: Program, name: str) -> str | None:
    """The file in the program's folder that `import name` would load, or its bare folder."""
    folders = program.search_path
    found = None
    for part in name.split("."):
        found = _find(program.root, folders, part)
        if found is None:
            return None
        folder = package_folder(found)
        folders = [] if folder is None else [folder]
    return found


def package_folder(path: str) -> str | None:
    """Given what `find_module` found, the folder of its submodules, if it is a package."""
    if not path.endswith((".py", ".mpy")):
        return path
    folder, name = posixpath.split(path)
    return folder if folder and name.startswith("__init__.") else None


def imported_names(text: str, package: str = "") -> Iterator[str]:
    """What a module's imports may name. `from a import b` gives both `a` and `a.b`."""
    return _imported_names(_nodes(text), package)


def other_files(program: Program) -> Iterator[str]:
    """What else in the program's folder it may open or import: all but hidden files and traces."""
    own = {*program.sources, *program.compiled}
    for folder, inner, names in os.walk(program.root):
        inner[:] = sorted(each for each in inner if each[0] != "." and each not in _NOT_FOR_A_BOARD)
        for name in sorted(names):
            path = Path(folder, name).relative_to(program.root).as_posix()
            if not (name[0] == "." or name.endswith(_RESULTS) or path in own):
                yield path


class _ImportSearch:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._packages: dict[str, str] = {}
        self._waiting: list[tuple[str, str]] = []

    def follow(self, path: str, package: str) -> None:
        self._waiting.append((path, package))
        self._follow_waiting()

    def follow_named_in_strings(self) -> None:
        """A program that imports by a computed name often has that name in a string."""
        texts = list(self._program.sources.values())
        if not any("__import__" in t and _imports_by_computed_name(_nodes(t)) for t in texts):
            return
        constants = (n.value for t in texts for n in _nodes(t) if isinstance(n, ast.Constant))
        for name in sorted({each for each in constants if isinstance(each, str)}):
            with suppress(EtwireError):  # it is only a guess that the file is part of the program
                if find_module(self._program, name) not in (None, self._program.main):
                    self._import(name)
        self._follow_waiting()

    def _follow_waiting(self) -> None:
        while self._waiting:
            path, package = self._waiting.pop(0)
            nodes = _nodes(self._program.sources[path])
            known = self._program.search_path
            known += [each for each in _added_folders(nodes) if each not in known]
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
        folders = self._program.search_path
        if parent:
            self._import(parent)
            folders = [self._packages[parent]] if parent in self._packages else []
        if (path := _find(self._program.root, folders, last)) is None:
            return
        if folder := package_folder(path):
            self._packages[name] = folder
        if path != folder:
            self._add(name, path, name if folder else parent)

    def _add(self, name: str, path: str, package: str) -> None:
        program = self._program
        if path.endswith(".mpy"):
            program.compiled[path] = (program.root / path).read_bytes()
        elif path not in program.sources:
            program.sources[path] = read_source(program.root / path)
            self._waiting.append((path, package))
        program.modules[name] = path


def _find(root: Path, folders: list[str], name: str) -> str | None:
    stems = [posixpath.join(folder, name) for folder in folders if name.isidentifier()]
    for stem in stems:
        for path in (f"{stem}/__init__.py", f"{stem}/__init__.mpy", f"{stem}.py", f"{stem}.mpy"):
            if _exists(root, path):
                return path
    # A folder without __init__.py is a package too.
    return next((stem for stem in stems if _exists(root, stem) and (root / stem).is_dir()), None)


def _exists(folder: Path, path: str) -> bool:
    """With its exact spelling, which macOS and Windows would not insist on."""
    for part in path.split("/"):
        if not os.path.exists(folder / part) or part not in os.listdir(folder):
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
