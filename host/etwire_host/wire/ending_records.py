"""The records that tell how a boot began and ended. docs/profiler-internals.md describes them."""

import re
import struct
from functools import lru_cache

from ..model.columns import NONE
from ..model.endings import RESET_CALL, RESET_CAUSE, TRACEBACK, Awaits, Traceback
from ..model.heap import RECURRING
from ..model.profile import SAMPLE, TOP_LEVEL, Function
from ..model.sites import SiteTable
from .attached_program import LINE_ORIGINS, AttachedProgram
from .probe_records import ProbesReader
from .profile_records import FrameHead, RecordReader, StreamBuilder
from .source_scopes import find_scope, scopes_of

_CAUSE, RESETTING, _TRACEBACK, _AWAITING = 112, 113, 114, 115
# CircuitPython translates a traceback's words, so only its shape is relied on.
_FRAME = re.compile(r'  [^"]*"([^"]+)"[^\d]*(\d+)(?:.*\s(\S+))?')
_NOT_THE_PROGRAM = re.compile(r"<stdin>|(?:^|/)(?:etwire/|_etwire_probes)")


class EndingReader(RecordReader):
    kinds = (_CAUSE, RESETTING, _TRACEBACK, _AWAITING)

    def __init__(self, profile: StreamBuilder) -> None:
        super().__init__(profile)
        self._text = b""
        self._told_at: int | None = None

    def read(self, kind: int, data: bytes, frame: FrameHead) -> None:
        if kind == _AWAITING:
            self._awaiting(data, frame)
        elif kind != _TRACEBACK:
            self.profile.facts[RESET_CAUSE if kind == _CAUSE else RESET_CALL] = data.decode()
        elif self._told_at in (None, frame.time):  # A deployed copy may report it twice.
            self._text, self._told_at = self._text + data, frame.time

    def _awaiting(self, data: bytes, frame: FrameHead) -> None:
        number, milliseconds = struct.unpack_from("<BI", data)
        mark = self.profile.program.values[RECURRING][number]
        function = self.profile.function(str(mark["name"]), str(mark["file"]), int(mark["def"]))
        stack = self.profile.stack(NONE, function, int(mark["line"]))
        self.profile.add_row(Awaits, time=frame.time, stack=stack, waited=milliseconds * 10**6)

    def finish(self) -> None:
        profile = self.profile
        if self._text:
            table = None if profile.mode == SAMPLE else profile.reader(ProbesReader).table()
            if traceback := _traceback(self._text, profile.program, table):
                profile.facts[TRACEBACK] = traceback


@lru_cache(maxsize=16)  # The boots of a reset loop mostly end alike.
def _traceback(text: bytes, program: AttachedProgram, table: SiteTable | None) -> Traceback | None:
    """`table` is None unless the program was rewritten to have probes."""
    kind, *lines = text.decode(errors="replace").splitlines()
    if not kind.isidentifier():
        return None  # The frame with its start was lost.
    found = [_FRAME.match(line) for line in lines]
    end = max((at + 1 for at, frame in enumerate(found) if frame), default=0)
    start = end
    while start and lines[start - 1].startswith(" "):  # Earlier ones are of chained exceptions.
        start -= 1
    frames = tuple(
        _frame(program, table, frame[1], int(frame[2]), frame[3] or TOP_LEVEL)
        for frame in found[start:end]
        if frame and not _NOT_THE_PROGRAM.search(frame[1])
    )
    message = next((line for line in lines[end:] if kind in line), kind).rstrip(": ")
    return Traceback(kind, message, frames)


def _frame(
    program: AttachedProgram, table: SiteTable | None, board_file: str, board_line: int, name: str
) -> tuple[Function, int | None]:
    file = program.relative(board_file, table)
    line: int | None = board_line
    known: list[Function] = []
    if table:
        known = [f for f in map(table.function, table.sites) if f and f.file == file]
        if LINE_ORIGINS in program.values:
            line = program.real_line(file, board_line)
        elif known:
            line = None  # It is a line of the rewritten file, and the map is not here.
    module = program.module_of(file)
    if name == TOP_LEVEL:
        return Function(f"{module}.{name}", file, 1), line
    if scope := find_scope(scopes_of(program.sources.get(file, "")), name, line):
        return Function(f"{module}.{scope.path}", file, scope.line), line
    named = {function for function in known if function.name.endswith(f".{name}")}
    return named.pop() if len(named) == 1 else Function(f"{module}.{name}", file), line
