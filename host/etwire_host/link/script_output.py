"""Finds a script's end in what the raw REPL sends: output, 0x04, any traceback, 0x04 and ">".

CircuitPython translates a traceback's words, so only its shape is relied on: a heading, then
indented lines that each have a quoted file name and a number, then the exception.
"""

import re
from collections.abc import Callable

from ..program.program import Program
from .served import MAIN_MODULE, MOUNT_POINT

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
)
_STARTS_CODE = re.compile(
    rb"\n%b(?:code|main)\.(?:py|txt) \S+ ?:\r\n" % _TITLE
)  # "code.py output:"
_RECENT = 256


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
        self._recent = recent[-_RECENT:]
        return text

    def rest(self) -> bytes:
        """What was held back, when no end is going to come."""
        held, self._held = self._held, b""
        return self._cleaned(held.replace(b"\x04", b""))

    def _cleaned(self, traceback: bytes) -> bytes:
        return _FRAME.sub(self._as_the_user_knows_it, re.sub(_TITLE, b"", traceback))

    def _as_the_user_knows_it(self, frame: re.Match[bytes]) -> bytes:
        path, line = frame[2].decode(errors="replace"), int(frame[4])
        if path.startswith("<stdin>"):  # the loader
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
