"""Turns the sampler's records into stacks with names, files and lines.

docs/sampling.md describes the records, and device/etwire/profiler/sampler.py sends them.
"""

import struct
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice, takewhile
from typing import NamedTuple

from ..model.columns import NONE
from ..model.profile import COLLECTING, RUNNING, TOP_LEVEL, WAITING, Function
from .attached_program import AttachedProgram
from .bytecode import Prelude, read_prelude
from .heap_records import HeapReader
from .profile_records import FrameHead, RecordReader, StreamBuilder
from .source_scopes import Scope, find_scope, scopes_of

_SAMPLES, _IMPORT, _FUNCTION = 16, 17, 18
_PIECE = struct.Struct("<BBHIHH")

# The flags of a run.
_HAS_COUNTER, _COARSE_TIMER, _LOCK_IS_COLLECTION, _WIDE = 1, 2, 4, 8

# The flags of a sample. Above them are its depth, and the number of frames that follow.
_IN_COLLECTION, _IN_CALLBACK, _AFTER_COLLECTION, _SHORT, _WAITER, _TWO_WAITERS = 1, 2, 4, 8, 16, 32
_TICKS_A_UNIT = 16
_DEPTH = 24  # Of a deeper stack, only this many innermost frames are kept.

_PROFILER = "etwire/profiler/"
# These files replace built-in functions.
_STAND_INS = ("sampler_patience.py", "sampler_sleep.py", "timed_gc.py")
_INLINE = {"<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>"}
# How long to wait for a function's description, if it is queued behind samples.
_BRIEF_WAIT_NS = 3_000_000_000
# How long to wait for a description that was lost. Most come again within 4,096 samples.
_LONG_WAIT_NS = 21_000_000_000

_MAIN_THREAD_ONLY = (
    "Sampling sees the main thread only. It charges C functions, and native or viper code, to "
    "the line that called them."
)
_NOTES = {
    _COARSE_TIMER: (
        "This board's timer fires on the millisecond, as sleeps end, so work that follows a sleep "
        "may be short by up to 1 ms each time."
    ),
    _LOCK_IS_COLLECTION: "In this firmware, a locked heap may be taken for a collection.",
}


@dataclass(eq=False)
class _Code:
    """A function on the board. Its description may come in pieces, and after its samples."""

    pieces: dict[int, bytes] = field(default_factory=dict)
    name: str = ""
    file: str = ""
    prelude: Prelude | None = None
    keeps_waiter: bool = False

    def add(self, number: int, data: bytes) -> None:
        self.pieces[number] = data
        unbroken = takewhile(self.pieces.__contains__, range(len(self.pieces)))
        joined = b"".join(self.pieces[each] for each in unbroken)
        if self.prelude is None and joined.count(0) >= 2:
            name, file, prelude = joined.split(b"\0", 2)
            self.name, self.file = name.decode(errors="replace"), file.decode(errors="replace")
            self.prelude = read_prelude(prelude)


_Frames = tuple[tuple[_Code, int], ...]  # each with its offset in the bytecode; innermost last


class _Piece(NamedTuple):
    number: int
    words_to_come: int
    taken: int
    lost: int
    flags: int
    cost: int  # the microseconds that a sample takes from the program


class _Run(NamedTuple):
    """Samples in a row that found the same stack."""

    end: int
    duration: int
    samples: int
    flags: int
    frames: _Frames
    counter: int | None


class SampleReader(RecordReader):
    kinds = (_SAMPLES, _IMPORT, _FUNCTION)

    def __init__(self, profile: StreamBuilder) -> None:
        super().__init__(profile)
        self._codes: dict[int, _Code] = {}
        self._runs: deque[_Run] = deque()  # the runs whose functions may yet be described
        self._stacks: dict[tuple[_Frames, int], tuple[int, bool]] = {}
        self._batch = b""  # the pieces that have arrived of one send's samples
        self._next_piece = 0
        self._last_piece: tuple[_Piece, FrameHead] | None = None
        self._imports: list[tuple[str, int, int, int]] = []  # the imports that are under way
        self._lost = self._flags = 0
        self._patient_until = 0
        profile.note(_MAIN_THREAD_ONLY)

    def read(self, kind: int, data: bytes, frame: FrameHead) -> None:
        if frame.follows_gap:
            self._patient_until = frame.time + _LONG_WAIT_NS
        if kind == _IMPORT:
            return self._read_import(data.decode(), frame)
        if kind == _FUNCTION:
            self._describe(struct.unpack_from("<I", data)[0], data[4:])
        else:
            self._read_piece(data, frame)
        wait = _LONG_WAIT_NS if frame.time < self._patient_until else _BRIEF_WAIT_NS
        while self._runs and (
            self._runs[0].end < frame.time - wait
            or all(code.prelude for code, _ in self._runs[0].frames)
        ):
            self._add(self._runs.popleft())

    def finish(self) -> None:
        if self._batch and self._last_piece:  # The board stopped in the middle of a send.
            with suppress(ValueError, IndexError):
                self._read_batch(self._batch, *self._last_piece)
        while self._runs:
            self._add(self._runs.popleft())

    def _read_import(self, text: str, frame: FrameHead) -> None:
        """An import has a record at its start, and another with the module's name at its end."""
        *figures, name, module = text.split(" ")
        modules, used = map(int, figures)
        clock = frame.ticks - frame.spent
        if not module:
            self._imports.append((name, clock, modules, used))
            return
        while self._imports:  # An import that raised an exception has no end record.
            began_as, began, had, used_before = self._imports.pop()
            if began_as == name:
                module = name if name.startswith(f"{module}.") else module
                if modules > had and not f"{module}.".startswith(("etwire.", "_etw")):
                    duration = frame.ns((clock - began) % frame.period)
                    self.profile.add_import(
                        frame.time, module, duration, max(used - used_before, 0)
                    )
                return

    def _read_piece(self, data: bytes, frame: FrameHead) -> None:
        piece = _Piece._make(_PIECE.unpack_from(data))
        if piece.lost != self._lost or piece.flags != self._flags:
            self.profile.lose(max(piece.lost - self._lost, 0))
            self._lost, self._flags = piece.lost, piece.flags
            for flag, note in _NOTES.items():
                if piece.flags & flag:
                    self.profile.note(note)
        batch, self._batch = self._batch if piece.number else b"", b""
        if piece.number and (not batch or piece.number != self._next_piece):
            return  # An earlier piece was in a frame that was lost.
        self._next_piece = piece.number % 255 + 1
        batch += data[_PIECE.size :]
        if piece.words_to_come:
            self._batch, self._last_piece = batch, (piece, frame)
        elif batch:
            self._read_batch(batch, piece, frame)

    def _read_batch(self, batch: bytes, last: _Piece, frame: FrameHead) -> None:
        words = iter(struct.unpack(f"<{len(batch) // 4}I", batch))
        block = 32 if last.flags & _WIDE else 16
        runs: list[_Run] = []
        frames: _Frames = ()
        try:
            for word in words:
                header, units = word >> 16, word & 0xFFFF
                depth, count = header >> 6 & 31, header >> 11
                new = [(self._code(w >> 14), w & 0x3FFF) for w in islice(words, count)]
                frames = (*frames[: max(depth - count, 0)], *reversed(new))
                if (len(frames), len(new)) != (depth, count):
                    raise ValueError("a sample does not fit those before it")
                counter = next(words, 0) * block if last.flags & _HAS_COUNTER else None
                duration = frame.ns(_TICKS_A_UNIT * units)
                runs.append(_Run(0, duration, 1, header & 63, frames, counter))
        finally:
            self._queue(runs, last.taken, frame.ns(last.cost), frame.time)

    def _queue(self, runs: list[_Run], taken: int, cost: int, time: int) -> None:
        """Queues the samples of one send. The last was taken just before the send.

        Consecutive samples with the same stack form one run.
        """
        total = sum(run.duration for run in runs)
        end, own = time - total, 0
        period = total / max(taken, 1)
        spare = max(taken - len(runs), 0)
        for index, run in enumerate(runs):
            repeats = min(max(round(run.duration / period) - 1, 0), spare) if period else 0
            spare -= repeats
            # A sample's cost is not taken off a wait, which lasts no longer for being interrupted.
            taken_from_it = 0 if _is_waiting(run) else min(cost * (1 + repeats), run.duration)
            end += run.duration
            is_at_edge = index == 0 or index >= len(runs) - 2
            if is_at_edge and run.flags & _IN_CALLBACK and not (run.frames or repeats):
                own += run.duration  # The scheduler was just starting or ending our own send.
                continue
            own += taken_from_it
            time_of_run = max(end, self.profile.start), run.duration - taken_from_it
            self._runs.append(_Run(*time_of_run, 1 + repeats, run.flags, run.frames, run.counter))
        if own:
            self.profile.add_overhead(time, own)

    def _code(self, number: int) -> _Code:
        if number not in self._codes:
            self._codes[number] = _Code()
        return self._codes[number]

    def _describe(self, key: int, data: bytes) -> None:
        number, piece = key >> 8, key & 255
        code = self._code(number)
        if piece == 0 and code.name and data.split(b"\0")[:2] != code.pieces[0].split(b"\0")[:2]:
            self._codes[number] = _Code()  # Another function has its number now.
        self._codes[number].add(piece, data)

    def _add(self, run: _Run) -> None:
        key = run.frames, run.flags & _IN_CALLBACK
        stack, is_ours = self._stacks.get(key) or self._stack(*key)
        if all(code.prelude for code, _ in run.frames):
            self._stacks[key] = stack, is_ours
        if run.flags & _IN_COLLECTION:
            state = COLLECTING
        elif _is_waiting(run):
            state = WAITING
        else:
            state = RUNNING
        if is_ours and not (state == WAITING and stack == NONE):
            self.profile.add_overhead(run.end, run.duration)
            return
        before = max(run.end - run.duration, self.profile.start)
        for index in range(run.samples):
            time = before + (run.end - before) * (index + 1) // run.samples
            self.profile.add_sample(time, (run.duration + index) // run.samples, stack, state)
        if run.flags & _AFTER_COLLECTION or run.counter is not None:
            collected, is_short = bool(run.flags & _AFTER_COLLECTION), bool(run.flags & _SHORT)
            self.profile.reader(HeapReader).sampled(
                run.end, stack, collected, run.counter, is_short
            )

    def _stack(self, frames: _Frames, flags: int) -> tuple[int, bool]:
        """The program's part of a stack, and whether the innermost frame is the profiler's."""
        profile, run = self.profile, self.profile.facts["run"]
        if not frames and flags & _IN_CALLBACK:
            return profile.stack(NONE, profile.function("<native callback>")), False
        path: list[tuple[int, int]] = []
        is_ours = False
        caller = None
        if len(frames) == _DEPTH:
            path.append((profile.function("<outer frames>"), NONE))
        elif frames and frames[0][0].name == TOP_LEVEL and run.get("has_launcher"):
            is_ours_at = [_PROFILER in code.file for code, _ in frames]
            frames = frames[is_ours_at.index(True) if any(is_ours_at) else 1 :]
        for code, offset in frames:
            file = code.file
            if _PROFILER in file or (file == "<stdin>" and run):
                is_ours = is_ours or not file.endswith(_STAND_INS)
                continue
            is_ours = False
            line = code.prelude and code.prelude.line_at(offset) or NONE
            function, scope = self._function(code)
            if code.name in _INLINE and caller and _encloses(caller, (file, scope)):
                function = path.pop()[0]  # a comprehension is a part of its function
            else:
                caller = file, scope
            path.append((function, line))
        stack = NONE
        for function, line in path:
            stack = profile.stack(stack, function, line)
        return stack, is_ours

    def _function(self, code: _Code) -> tuple[int, Scope | None]:
        line = code.prelude.first_line if code.prelude else None
        function, scope = _identified(self.profile.program, code.name, code.file, line)
        code.keeps_waiter |= bool(scope and scope.keeps_waiter)
        return self.profile.row_of(function), scope


@lru_cache(maxsize=4096)  # Every boot describes the same ones.
def _identified(
    program: AttachedProgram, name: str, board_file: str, line: int | None
) -> tuple[Function, Scope | None]:
    """`line` is that of the function's first statement."""
    if not (name and board_file):
        return Function("<unknown>"), None
    file = program.relative(board_file)
    module = program.module_of(file)
    if name == TOP_LEVEL:
        return Function(f"{module}.{name}", file, 1), None
    if scope := find_scope(scopes_of(program.sources.get(file, "")), name, line):
        name, line = scope.path, scope.line
    return Function(f"{module}.{name}", file, line), scope


def _encloses(outer: tuple[str, Scope | None], inner: tuple[str, Scope | None]) -> bool:
    """Whether one function is defined inside another. Each is given as a file and a scope.

    If the source is not known, only the files are compared.
    """
    (outer_file, around), (file, scope) = outer, inner
    is_inside = not (around and scope) or scope.path.startswith(around.path + ".")
    return file == outer_file and is_inside


def _is_waiting(run: _Run) -> bool:
    """Whether the program was waiting, as in a sleep, at these samples.

    The board searches the innermost frame's values for a built-in function that waits. If it is
    there twice, it is held in a variable and is also being called. If it is there once, it is being
    called, unless the function has a variable that holds it.
    """
    if not run.frames:
        return not run.flags & _IN_CALLBACK  # the REPL
    code = run.frames[-1][0]
    if code.name == "lightsleep" and _PROFILER in code.file:
        return True
    if run.flags & _TWO_WAITERS:
        code.keeps_waiter = True
        return True
    return bool(run.flags & _WAITER) and not code.keeps_waiter
