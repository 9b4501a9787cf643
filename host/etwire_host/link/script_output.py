"""Finds a script's end in what the raw REPL sends: output, 0x04, any traceback, 0x04 and ">".

CircuitPython translates a traceback's words, so only its shape is relied on: a heading, then
indented lines that each have a quoted file name and a number, then the exception.
"""

import ast
import re
from collections.abc import Callable

from ..program.program import Program
from ..program.source import parse
from .served import MAIN_MODULE, MOUNT_POINT
from .silent_resets import RESETTING

RealLine = Callable[[str, int], int]
"""Given a path in a program and a line of the text that was sent, the line in the user's file."""

_TITLE = rb"(?:\x1b\]0;[^\x1b]*\x1b\\)*"  # CircuitPython's status bar
_HEADING = rb'%b[^\x04\n]*\n%b  [^\x04\n]*"<stdin>"' % (_TITLE, _TITLE)
_ERROR = rb"%b.*?|(?:[^\x04]*\n)?%b" % (_HEADING, _TITLE)  # a MemoryError may lack its traceback
_END = re.compile(rb"\x04%b(%b)\x04%b>" % (_TITLE, _ERROR, _TITLE), re.DOTALL)
_TRACEBACK = re.compile(rb"\x04" + _HEADING)
_FRAME = re.compile(rb'^(  [^"\n]*")([^"\n]+)("[^\d\n]*)(\d+)(.*\n)', re.MULTILINE)
_HOLD_SECONDS = 1.0  # after this, a 0x04 is taken as something that the script printed
_LONGEST_HELD = 1 << 16

_PROMPT = re.compile(rb"(?:Micro|Circuit)Python [^\n]* on \d{4}-\d\d-\d\d.*?\n>>> ", re.DOTALL)
_RESTART = re.compile(
    rb"raw REPL; CTRL-B to exit"
    rb"|MPY: soft reboot"
    rb"|\nrst:0x\w+ \(|\bets \w+ +\d+ \d{4},rst cause"  # the ROMs of the ESP32s and the ESP8266
    rb"|" + re.escape(RESETTING)
)
_STARTS_CODE = re.compile(
    rb"\n%b(?:code|main)\.(?:py|txt) \S+ ?:\r\n" % _TITLE
)  # "code.py output:"
_PRINTED_INTERRUPT = re.compile(rb"\n((?:  .*\n)+)KeyboardInterrupt.*\n")
_RECENT = 1024


class ScriptOutput:
    def __init__(
        self,
        program: Program | None = None,
        real_line: RealLine | None = None,
        is_circuitpython: bool = False,
    ) -> None:
        self._restarts = [_RESTART, _STARTS_CODE] if is_circuitpython else [_RESTART]
        self.traceback: bytes | None = None  # once the script has ended; empty if all went well
        self.has_restarted = False
        self.is_at_prompt = False  # the ordinary one, which only a board that was reset shows
        self._program, self._real_line = program, real_line
        self._held = self._recent = b""
        self._held_since = 0.0
        self._has_dropped_interrupt = False

    @property
    def has_ended(self) -> bool:
        return self.traceback is not None or self.has_restarted

    def feed(self, text: bytes, now: float) -> bytes:
        """The script's own output among this text."""
        if self.has_ended:
            return b""
        if b"\x04" in text:
            self._held_since = now
        text, self._held = self._held + text, b""
        if end := _END.search(text):
            self.traceback = self._cleaned(end[1])
            return text[: end.start()]
        is_overdue = now - self._held_since > _HOLD_SECONDS and not _TRACEBACK.search(text)
        if b"\x04" in text and not is_overdue and len(text) < _LONGEST_HELD:
            at = text.index(b"\x04")
            text, self._held = text[:at], text[at:]
        recent = self._recent + text
        self.is_at_prompt = bool(_PROMPT.search(recent))
        self.has_restarted = self.is_at_prompt or any(
            each.search(recent) for each in self._restarts
        )
        if printed := _PRINTED_INTERRUPT.search(recent):
            self._has_dropped_interrupt = not self._was_caught(printed[1])
            recent = recent[printed.end() - 1 :]
        self._recent = recent[-_RECENT:]
        return text

    def take_dropped_interrupt(self) -> bool:
        """Whether Ctrl-C has landed in a callback. Firmware prints that, and the script goes on."""
        has_dropped, self._has_dropped_interrupt = self._has_dropped_interrupt, False
        return has_dropped

    def _was_caught(self, frames: bytes) -> bool:
        """A traceback that the script prints itself begins inside one of its `try` statements."""
        if not (self._program and (outermost := _FRAME.search(frames))):
            return False
        path = program_path(outermost[2].decode(errors="replace"), self._program)
        try:
            tree = parse(self._program.sources.get(path, ""))
        except SyntaxError:
            return True
        return any(
            node.lineno <= int(outermost[4]) < handler.lineno
            and not isinstance(handler.body[-1], ast.Raise)
            for node in ast.walk(tree)
            if isinstance(node, ast.Try)
            for handler in node.handlers
            if not handler.type or re.search("Keyboard|BaseExc", ast.unparse(handler.type))
        )

    def rest(self) -> bytes:
        """What was held back, when no end is going to come."""
        held, self._held = self._held, b""
        return self._cleaned(held.replace(b"\x04", b""))

    def _cleaned(self, traceback: bytes) -> bytes:
        return _FRAME.sub(self._as_the_user_knows_it, re.sub(_TITLE, b"", traceback))

    def _as_the_user_knows_it(self, frame: re.Match[bytes]) -> bytes:
        path, line = frame[2].decode(errors="replace"), int(frame[4])
        if path.startswith("<stdin>") or "etwire/profiler/" in path:  # the loader, or a probe
            return b""
        if self._program:
            path = program_path(path, self._program)
            if self._real_line and path in self._program.sources:
                line = self._real_line(path, line)
        return b"%b%b%b%d%b" % (frame[1], path.encode(), frame[3], line, frame[5])


def program_path(name: str, program: Program) -> str:
    """The path in `program` of a file that the board calls `name`; if it has none, `name`."""
    if name.startswith(f"{MOUNT_POINT}/"):
        stem = name.removeprefix(f"{MOUNT_POINT}/").removesuffix(".py").removesuffix("/__init__")
        module = stem.replace("/", ".")
        if module == MAIN_MODULE:
            return program.main
        return program.modules.get(module, name.removeprefix(f"{MOUNT_POINT}/"))
    if name == f"{program.main}.py":
        return program.main
    fitting = (path for path in program.sources if name in (f"/{path}", f"/flash/{path}"))
    return next(fitting, name)
