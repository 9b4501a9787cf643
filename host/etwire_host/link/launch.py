"""Gets a board ready to run a program from the host, and answers it while it does.

Only a small loader goes into the board's RAM. It asks for each module when the program imports
it, and for each data file that the board lacks.
"""

import os
import re
import textwrap
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import islice

from ..boards.discovery import USB_BYTES_PER_SECOND, board_at, link_capacity
from ..boards.profiles import MICROPYTHON
from ..boards.repl import BoardError, Repl
from ..core.errors import EtwireError
from ..core.text import listing
from ..program.linker.fetching import fetched_by_number
from ..program.program import Program, imported_names, other_files
from .board_modules import BoardModules
from .file_server import FileServer
from .on_board import on_board
from .served import MAIN_MODULE, MOUNT_POINT, ServedFiles, ServedModules
from .silent_resets import SilentResets
from .source_parts import with_loads

# The board gets a list of the names worth asking for. It has at most this many characters.
_MOST_NAMES = 600
_MOST_FILES = 2000  # At most this many files are looked at, as a script may lie in a home folder.
_COMPUTES_IMPORTS = re.compile(r"\b(?:__import__|import_module|exec|eval)\b")
_USES_FOLDERS = re.compile(r"\b(?:stat|i?listdir)\(")

_START = """\
try:
{set_up}
 try:
  _etwire_ask('begin');gc.collect()
  _etwire_import({main!r})
 except BaseException as _etwire_caught:
  _etwire_error=_etwire_caught
  if not isinstance(_etwire_error,SystemExit):raise
  if _etwire_error.args and _etwire_error.args[0]:_etwire_ask('exit '+repr(_etwire_error.args[0])[:99])
  else:_etwire_error=None
 finally:
{tear_down}
finally:
{restore}
"""  # noqa: E501
_FORGET = "for _etwire_error in list(sys.modules):\n if _etwire_error.split('.')[0] in {!r}:del sys.modules[_etwire_error]\n"  # noqa: E501


@dataclass(frozen=True)
class Harness:
    """Code that runs on the board around a script, among the REPL's globals."""

    set_up: str = ""
    tear_down: str = ""
    """Runs however the script ends. `_etwire_error` is what it raised, or None."""
    sends_package: bool = False
    """Have `import etwire` load the host's copy, whether or not the board has one."""
    modules: Mapping[str, str] = field(default_factory=dict)
    """The source of the profiler's linked modules, by their names."""
    loads_in_turn: bool = False
    """During the set-up, no load of one of those interrupts another. They can then share a name."""


class Launch:
    """Creating one puts the loader on the board. Then start `statement`, and feed `server`."""

    def __init__(self, repl: Repl, program: Program, harness: Harness) -> None:
        self.notes: list[str] = []  # for the user; more come while the script runs
        self.has_begun = False  # the set-up is over
        self.loaded_at = time.monotonic()  # when the board last fetched code
        self.was_interrupted = False
        self.exit_status: str | None = None  # what the script gave to sys.exit, unless it is 0
        self._text = "\n".join(program.sources.values())
        self._board_folders: dict[str, str] = {}
        board = BoardModules(repl)
        self.resets = SilentResets(repl, board, program)
        program = self.resets.program
        self._repl, self._program = repl, program
        uses_base64 = self._repl.has("binascii", "a2b_base64")
        files_module = self._mounting_module() if uses_base64 else None
        self._is_mounted = files_module is not None
        roots = self._choose_roots(board) | ({"etwire"} if harness.sends_package else set())
        self._linked = harness.modules
        if harness.loads_in_turn and self._is_mounted:
            self._linked = fetched_by_number(harness.modules)
        self._modules = ServedModules(program, repl.firmware, roots, self._linked)
        if harness.modules and not self._is_mounted:
            self._modules.free_bytes = repl.eval("__import__('gc').mem_free()")
        self._files = ServedFiles(program, repl.eval("os.getcwd()"))
        capacity = link_capacity(board_at(repl.port), repl.serial.baudrate)
        self.server = FileServer(self._answer, uses_base64, is_slow=capacity < USB_BYTES_PER_SECOND)

        decoder = "__import__('binascii').a2b_base64" if uses_base64 else "eval"
        steps = [f"_etwire_decode={decoder}\n{on_board('asking')}"]
        restore = []
        if files_module:
            steps += self._mounting(files_module)
            restore += [f"_etwire_vfs.umount({MOUNT_POINT!r})"]
        else:
            steps += [f"_etwire_blank={self._blank_folder(board)!r}", on_board("unmounted")]
        if self._may_open_files(board):
            steps += [on_board("opening")]
            restore += ["if open is not _etwire_open:builtins.open=_etwire_open"]
        if self._may_list_folders():
            steps += [on_board("folders")]
            restore += ["sys.modules.pop('os',0)"]
        stale = sorted(roots & set(repl.eval("list(__import__('sys').modules)")))
        steps += [_FORGET.format(stale)] * bool(stale)  # boot.py imported the board's own
        board.storage.release()
        self._prepare_modules()
        self._send([*steps, "_etwire_error=_etwire_caught=None"])
        self.statement = self._start_statement(harness, "\n".join(restore))

    def _mounting_module(self) -> str | None:
        if self._repl.firmware.name != MICROPYTHON or not self._repl.has("io", "IOBase"):
            return None
        name = "vfs" if self._repl.has("vfs", "__name__") else "os"
        return name if self._repl.has(name, "mount") else None

    def _choose_roots(self, board: BoardModules) -> set[str]:
        """The top-level names that the host serves. The board finds all others by itself."""
        program = self._program
        tops = {name: name.partition(".")[0] for name in program.modules}
        own = board.standing_in(program)
        roots = set(tops.values()) - set(own)
        if not self._is_mounted:
            self._board_folders = {top: path for top in roots if (path := board.path_of(top))}
            # Only a module that the host has sent can import another from the host.
            needs = [
                (tops[name], wanted.partition(".")[0])
                for name, path in program.modules.items()
                if tops[name] in own and path in program.sources
                for wanted in imported_names(program.sources[path])
            ]
            while more := {top for top, wanted in needs if wanted in roots} - roots:
                roots |= more
            if unsent := [
                p for n, p in program.modules.items() if tops[n] in roots and p in program.compiled
            ]:
                self.notes.append(
                    f"this firmware cannot be sent .mpy files, so it uses its own {listing(unsent)}"
                )
        if unchecked := sorted(top for top, same in own.items() if not same and top not in roots):
            self.notes.append(f"using the board's compiled copy of {listing(unchecked)}")
        may_import_more = _COMPUTES_IMPORTS.search(self._text) or self._uses_unseen_code(board)
        if may_import_more and (others := self._importable_names() - set(tops.values())):
            roots |= others - board.names - board.in_firmware
        return roots

    def _uses_unseen_code(self, board: BoardModules) -> bool:
        """Whether the program may call modules whose source the host has not read."""
        only_on_board = board.names - set(self._program.modules) - {"etwire", "lib"}
        return bool(self._program.compiled or only_on_board & set(re.findall(r"\w+", self._text)))

    def _importable_names(self) -> set[str]:
        """All that an import by a computed name could find in the program's folder."""
        names = set()
        for folder in self._program.search_path:
            for file in islice((self._program.root / folder).glob("*"), _MOST_FILES):
                is_package = os.path.isdir(file) and any(file.glob("*.*py"))
                if file.suffix in (".py", ".mpy") or (is_package and not file.suffix):
                    names.add(file.stem)
        return set(filter(str.isidentifier, names)) - {"etwire", "lib"}

    def _mounting(self, files_module: str) -> list[str]:
        own = sorted(name for name in self._modules.roots if not name.startswith("_etw"))
        names = "/".join(["", *own, ""])
        return [
            f"_etwire_names={names * (len(names) <= _MOST_NAMES)!r}\n{on_board('mounted')}",
            f"import {files_module} as _etwire_vfs\n"
            f"_etwire_vfs.mount(_EtwireFiles(),{MOUNT_POINT!r})\n"
            f"sys.path.insert(0,{MOUNT_POINT!r})\n_etwire_import=__import__",
        ]

    def _blank_folder(self, board: BoardModules) -> tuple[str, str]:
        """A folder whose import runs no code of the user's."""
        for parent, names in board.listings.items():
            for name in sorted(filter(str.isidentifier, names), key=lambda name: name != "lib"):
                path = f"{parent.rstrip('/')}/{name}" if parent else name
                if board.storage.is_folder(path):
                    inside = board.storage.names(path) or ()
                    if not any(each.startswith("__init__.") for each in inside):
                        return parent, name
        raise EtwireError(
            "this firmware can take modules from the host only if it has a folder: make one "
            "called lib on the board"
        )

    def _may_open_files(self, board: BoardModules) -> bool:
        """Replacing `open` costs heap and slows every built-in, so it is done only if needed."""
        found = islice(other_files(self._program), _MOST_FILES)
        data = [path for path in found if not path.endswith((".py", ".mpy"))]
        text = self._text
        named = (path for path in data if re.search(rf"""["']/?{re.escape(path)}["']""", text))
        if other := [path for path in named if board.differs(path, self._program.root / path)]:
            self.notes.append(f"the board has a different {listing(other)}, and uses its own")
        may_open = re.search(r"\bopen\b", text) or _COMPUTES_IMPORTS.search(text)
        return bool(data and (may_open or self._uses_unseen_code(board)))

    def _may_list_folders(self) -> bool:
        return bool(_USES_FOLDERS.search(self._text)) and "from os import *" not in self._text

    def _prepare_modules(self) -> None:
        """Now, so that the program does not wait for the compiler."""
        for name in (MAIN_MODULE, *self._program.modules):
            if self._modules.module(name):
                (self._modules.file if self._is_mounted else self._modules.parts)(name)

    def _send(self, steps: list[str]) -> None:
        try:
            for step in steps:
                self._repl.exec(step)
        except BoardError as error:
            raise EtwireError(
                f"the board cannot take a program from the host ({error.last_line}): free some "
                "memory in boot.py, or copy the program to the board and use `etwire capture`"
            ) from None

    def _start_statement(self, harness: Harness, restore: str) -> str:
        def block(code: str, depth: int) -> str:
            return textwrap.indent(code or "pass", " " * depth)

        statement = _START.format(
            set_up=block(self.resets.set_up + harness.set_up, 1),
            main=MAIN_MODULE,
            tear_down=block(harness.tear_down, 2),
            restore=block(restore, 1),
        )
        return statement if self._is_mounted else with_loads(statement, self._modules.roots)

    def _answer(self, request: str) -> bytes:
        verb, _, subject = request.partition(" ")
        start, _, key = subject.partition(" ")
        if verb == "read" and start.isdecimal():
            return self._read(key, int(start))
        if verb == "mode":
            return bytes([self._modules.mode(subject) >> 8]).rstrip(b"\0")
        if verb == "module":
            module = self._modules.module(subject)
            return b"y" if module and not module.code else b""
        if verb == "size" and (size := self._files.size(subject)) is not None:
            return b"%d" % size
        if verb in self._linked and not self.has_begun:
            return self._modules.share(verb)
        if verb == "begin":
            self.has_begun = True
        elif verb == "exit":
            self.exit_status = subject.strip("'")
        elif verb == "linger" and self.was_interrupted:  # the script caught that, and returned
            return b"n"
        elif verb == "linger":  # a harness asks whether to wait for Ctrl-C, and nothing means yes
            self.notes.append("the script has returned; its timers go on until you stop it")
        return b""

    def _read(self, key: str, start: int) -> bytes:
        kind, is_path, path = key.partition(":")
        if kind == "file":
            return self._files.read(path, start)
        if is_path:
            return self._files.look_up(kind, path)[start:]
        self.loaded_at = time.monotonic()
        if key.startswith("/"):
            return self._modules.read(key)[start:]
        name, _, number = key.partition(" ")
        if not self._modules.module(name):
            return b""
        if number.isdecimal():
            return b"".join(self._modules.parts(name)[int(number) :][:1])[start:]
        return self._first_globals(name).encode()[start:]

    def _first_globals(self, name: str) -> str:
        """An expression for what the importer would have put in a new module."""
        module = self._modules.module(name)
        assert module
        names = {"__name__": "__main__" if name == MAIN_MODULE else name, "__file__": module.path}
        if module.is_package:  # what the host lacks, or cannot send, is looked for on the board
            top, *inner = name.split(".")
            names["__path__"] = "/".join(
                [self._board_folders.get(top, f"{MOUNT_POINT}/{top}"), *inner]
            )
        hook = ",__import__=_etwire_import" * ("__import__" in module.text)
        return f"dict({names!r}{hook})"
