"""Finds the modules in a board's own file system, and which of them a program can use."""

import posixpath
import re
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from ..boards.profiles import CIRCUITPYTHON
from ..boards.repl import BoardError, NoAnswer, Repl
from ..boards.storage import ReplStorage
from ..core.errors import EtwireError
from ..program.program import Program, imported_names, load_program, package_folder
from ..program.source import read_source

_MAIN_SCRIPTS = ("code.py", "main.py")  # CircuitPython runs the first that exists


class BoardModules:
    """The modules on a board. It works until `storage.release` or a soft reset."""

    def __init__(self, repl: Repl) -> None:
        self.storage = ReplStorage(repl)
        self._repl = repl
        self._is_circuitpython = repl.firmware.name == CIRCUITPYTHON
        folders = (each for each in repl.firmware.path if each != ".frozen")
        self.listings = {folder: self.storage.names(folder) or [] for folder in folders}

    @cached_property
    def names(self) -> set[str]:
        """What could be imported at the top level."""
        files = (name for names in self.listings.values() for name in names)
        return {name for file in files if (name := _module_of(file))}

    def path_of(self, name: str) -> str | None:
        """The file or folder of a top-level module."""
        for folder, names in self.listings.items():
            for file in (name, f"{name}.py", f"{name}.mpy"):
                if file in names:
                    return posixpath.join(folder, file)
        return None

    def has_package(self, name: str) -> bool:
        path = self.path_of(name)
        inside = self.storage.names(path) or () if path else ()
        return any(each in ("__init__.py", "__init__.mpy") for each in inside)

    def standing_in(self, program: Program) -> dict[str, bool]:
        """The top-level modules that need not be sent, and whether each is known to be the same.

        The board's copy of a package is used whole or not at all, since a package's modules are
        looked for in one place.
        """
        by_top: dict[str, dict[str, str]] = {}
        for name, path in program.modules.items():
            by_top.setdefault(name.partition(".")[0], {})[name] = path
        found = {}
        for top, modules in by_top.items():
            could_be = top in self.names or (self._is_circuitpython and top in self.in_firmware)
            if not (could_be and all(_is_as_saved(program, path) for path in modules.values())):
                continue
            if all(self._holds(program, name, path) for name, path in modules.items()):
                found[top] = True
            elif self._is_circuitpython and self._has_compiled_library(top, modules):
                found[top] = False
        return found

    def differs(self, path: str, file: Path) -> bool:
        """Whether the board has another file at the top-level `path`."""
        return path in self.listings.get("", ()) and not self._holds_file(path, file)

    @cached_property
    def in_firmware(self) -> set[str]:
        """The modules that are built in or frozen, if the firmware can list them."""
        with suppress(BoardError):
            listed = self._repl.exec("help('modules')").decode(errors="replace")
            rows = listed.strip().splitlines()[:-1]  # the last is a sentence
            return {word.partition("/")[0] for row in rows for word in row.split()}
        return set()

    def _has_compiled_library(self, top: str, modules: dict[str, str]) -> bool:
        """The host has no compiler for CircuitPython, and source takes far more heap to load."""
        if not all(path.startswith("lib/") for path in modules.values()):
            return False
        if (path := self.path_of(top)) is None:
            return True
        return any(each.endswith(".mpy") for each in [path, *(self.storage.names(path) or ())])

    def _holds(self, program: Program, name: str, path: str) -> bool:
        if (top := self.path_of(name.partition(".")[0])) is None:
            return False
        depth = name.count(".") + (package_folder(path) is not None)
        there = posixpath.join(posixpath.dirname(top), *path.split("/")[-1 - depth :])
        return self._holds_file(there, program.root / path)

    def _holds_file(self, path: str, file: Path) -> bool:
        try:
            return self.storage.holds(path, file.read_bytes())
        except NoAnswer:
            raise
        except (EtwireError, OSError):
            return False


def read_board_program(repl: Repl, folder: Path) -> Program:
    """The program that the board runs by itself, copied into the empty `folder` and loaded."""
    board = BoardModules(repl)
    scripts = _MAIN_SCRIPTS[repl.firmware.name != CIRCUITPYTHON :]
    main = next((name for name in scripts if name in board.listings.get("", ())), None)
    if main is None:
        raise EtwireError(f"the board on {repl.port} has no {scripts[0]}: name a script to run")
    waiting = _copy(board.storage, main, folder / main)
    seen = {"etwire", main.removesuffix(".py")}
    while waiting:
        text = read_source(waiting.pop())
        names = {name.partition(".")[0] for name in imported_names(text)}
        if "__import__" in text:
            names |= set(re.findall(r"""["'](\w+)["'.]""", text))
        for name in sorted(names - seen):
            seen.add(name)
            if path := board.path_of(name):
                parent, file = posixpath.split(path)
                waiting += _copy(board.storage, path, folder / ("lib" if parent else "") / file)
    board.storage.release()
    return load_program(folder / main)


def _copy(storage: ReplStorage, path: str, to: Path) -> list[Path]:
    """Copies a module or a whole package, and returns the source files among it."""
    if path.endswith((".py", ".mpy")):
        to.parent.mkdir(parents=True, exist_ok=True)
        to.write_bytes(storage.read(path))
        return [to] if path.endswith(".py") else []
    if not storage.is_folder(path):
        return []
    inside = (name for name in storage.names(path) or () if _module_of(name))
    return [each for name in inside for each in _copy(storage, f"{path}/{name}", to / name)]


def _module_of(file: str) -> str | None:
    name = file.removesuffix(".py").removesuffix(".mpy")
    return name if name.isidentifier() else None


def _is_as_saved(program: Program, path: str) -> bool:
    """False for a module that has probes, or that was generated."""
    file = program.root / path
    return file.is_file() and (
        path in program.compiled or program.sources[path] == read_source(file)
    )
