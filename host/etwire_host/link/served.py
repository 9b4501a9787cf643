"""What a board may ask the host for: a program's modules, and the files in its folder."""

import os
import posixpath
import stat
from collections.abc import Mapping, Set
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from ..boards.compiler import compiled, runs_native
from ..boards.firmware import Firmware
from ..boards.package import is_native, package_sources
from ..boards.stripping import stripped
from ..core.errors import EtwireError
from ..program.linker import linked_file
from ..program.linker.fetching import SHARED_NAME, under_the_shared_name
from ..program.program import Program, find_module, package_folder
from ..program.source import read_source
from .on_board import on_board
from .source_parts import source_parts

MOUNT_POINT = "/etwire-run"
MAIN_MODULE = "_etwire_main"
FILES_MODULE = "_etwire_files"
_HEAP_FOR_A_BYTE = 14  # to compile it, with a wide margin
_MOST_READ = 1024  # more than fits in an answer


class _Module(NamedTuple):
    path: str  # as tracebacks name it; for a package without __init__.py, its folder
    text: str = ""
    code: bytes | None = None  # the .mpy file, if there is no source

    @property
    def is_package(self) -> bool:
        return package_folder(self.path) is not None


class ServedModules:
    """The modules under the top-level names `roots`, each made ready when it is first wanted."""

    def __init__(
        self, program: Program, firmware: Firmware, roots: Set[str], linked: Mapping[str, str]
    ) -> None:
        """`linked` has the source of the profiler's modules, by their names."""
        self.roots = {*roots, *linked, SHARED_NAME, MAIN_MODULE, FILES_MODULE}
        self._linked = dict(linked)
        self.free_bytes = 0  # of the board's heap, if that is known
        self._program, self._firmware = program, firmware
        self._modules: dict[str, _Module | None] = {}
        self._files: dict[str, tuple[str, bytes]] = {}
        self._parts: dict[str, list[bytes]] = {}

    def share(self, name: str) -> bytes:
        """Serves this linked module under the shared name from now on, and gives that name."""
        self._linked[SHARED_NAME] = under_the_shared_name(name, self._linked[name])
        self._modules.pop(SHARED_NAME, None)
        self._files.pop(SHARED_NAME, None)
        return SHARED_NAME.encode()

    def mode(self, path: str) -> int:
        """What a path under the mount point is, as in `os.stat`; 0 if there is nothing."""
        name, suffix = _module_at(path)
        module = self.module(name)
        if not name or (module and module.is_package and not suffix):
            return stat.S_IFDIR
        is_in_place = module and module.is_package == ("/__init__." in path)
        return stat.S_IFREG if is_in_place and suffix == self.file(name)[0] else 0

    def read(self, path: str) -> bytes:
        return self.file(_module_at(path)[0])[1] if self.mode(path) == stat.S_IFREG else b""

    def file(self, name: str) -> tuple[str, bytes]:
        """A module's suffix and content, for a board that mounts the host."""
        if name not in self._files:
            module = self.module(name)
            assert module
            text = module.text
            code = module.code or compiled(
                module.path,
                text.encode(),
                self._firmware,
                is_native(text),
                name not in self._linked,
            )
            self._files[name] = (".mpy", code) if code else (".py", stripped(text).encode())
        return self._files[name]

    def parts(self, name: str) -> list[bytes]:
        """A module's source, for a board that cannot mount the host."""
        if name not in self._parts:
            module = self.module(name)
            assert module
            package = name if module.is_package else name.rpartition(".")[0]
            text = stripped(module.text)
            # Each part keeps a table of names, so etwire's own are as large as the heap allows.
            is_ours = name in self._linked or name.partition(".")[0] == "etwire"
            size = self.free_bytes // _HEAP_FOR_A_BYTE if is_ours else 0
            self._parts[name] = list(source_parts(module.path, text, package, self.roots, size))
        return self._parts[name]

    def module(self, name: str) -> _Module | None:
        if name not in self._modules:
            self._modules[name] = self._find(name) if name.split(".")[0] in self.roots else None
        return self._modules[name]

    def _find(self, name: str) -> _Module | None:
        program = self._program
        if name == FILES_MODULE:
            return _Module("<stdin>.py", on_board("files"))
        if name in self._linked:
            text = self._linked[name]
            can_run = not is_native(text) or runs_native(self._firmware, text)
            return _Module(linked_file(name), text) if can_run else None
        if name.partition(".")[0] == "etwire":
            return self._of_the_package(name)
        path = program.main if name == MAIN_MODULE else program.modules.get(name)
        path = path or find_module(program, name)
        if path is None:
            return None
        if path in program.sources:
            is_plain = path.endswith(".py") and not (name == MAIN_MODULE and package_folder(path))
            return _Module(path if is_plain else f"{path}.py", program.sources[path])
        if path.endswith(".mpy"):
            return _Module(path, code=(program.root / path).read_bytes())
        try:
            return _Module(path, read_source(program.root / path) if path.endswith(".py") else "")
        except EtwireError as error:  # the program is running by now, and it is its error
            return _Module(path, f"raise SyntaxError({str(error)!r})\n")

    def _of_the_package(self, name: str) -> _Module | None:
        stem = name.split(".")[1:]
        for path in ("/".join([*stem, "__init__.py"]), "/".join(stem) + ".py"):
            if path in self._package:
                text = self._package[path].read_text("utf-8")
                if is_native(text) and not runs_native(self._firmware, text):
                    return None  # the package does without its fast paths
                return _Module(f"etwire/{path}", text)
        return None

    @cached_property
    def _package(self) -> dict[str, Path]:
        return package_sources()


class ServedFiles:
    """The files in a program's folder, by the paths that it would use on the board."""

    def __init__(self, program: Program, home: str) -> None:
        """`home` is the board's working folder, such as "/" or "/flash"."""
        self._program, self._home = program, home.rstrip("/") + "/"

    def size(self, path: str) -> int | None:
        file = self._find(path)
        return file.stat().st_size if file and file.is_file() else None

    def read(self, path: str, start: int) -> bytes:
        with suppress(OSError):
            if (found := self._find(path)) and found.is_file():
                with found.open("rb") as file:
                    file.seek(start)
                    return file.read(_MOST_READ)
        return b""

    def look_up(self, function: str, path: str) -> bytes:
        """An expression for what `os.stat`, `os.listdir` or `os.ilistdir` gives, or nothing."""
        with suppress(OSError):
            if found := self._find(path):
                if function == "stat":
                    return repr((_mode(found), *[0] * 5, found.stat().st_size, 0, 0, 0)).encode()
                inside = sorted(each for each in found.iterdir() if each.name[0] != ".")
                if function == "listdir":
                    return repr([each.name for each in inside]).encode()
                rows = [(each.name, _mode(each), 0, each.stat().st_size) for each in inside]
                return f"iter({rows!r})".encode()
        return b""

    def _find(self, path: str) -> Path | None:
        """Nothing above the folder is served, and nothing hidden in it."""
        folders = [""]
        if path.startswith(f"{MOUNT_POINT}/"):  # the program made it from `__file__`
            path, folders = path.removeprefix(f"{MOUNT_POINT}/"), self._program.search_path
        parts = posixpath.normpath(path.removeprefix(self._home)).split("/")
        if any(not part or part[0] == "." or {"\\", ":", "\0"} & set(part) for part in parts):
            return None
        files = (self._program.root.joinpath(folder, *parts) for folder in folders)
        return next(filter(os.path.exists, files), None)


def _module_at(path: str) -> tuple[str, str]:
    stem, suffix = posixpath.splitext(path.strip("/"))
    return stem.removesuffix("/__init__").replace("/", "."), suffix


def _mode(path: Path) -> int:
    return stat.S_IFDIR if path.is_dir() else stat.S_IFREG
