"""Turns the sampler's records into stacks with names, files and lines.

docs/sampling.md describes the records, and device/etwire/profiler/sampler_tick.py writes them.
"""

import struct
from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

from ..model.columns import NONE
from ..model.profile import COLLECTING, RUNNING, TOP_LEVEL, WAITING
from .bytecode import Prelude, read_prelude
from .profile_records import FrameHead, RecordReader, StreamBuilder
from .source_scopes import Scope, find_scope, scopes_of

_PAGE, _IMPORT = 16, 17

# The second word of a page.
_HAS_COUNTER, _COARSE_TIMER, _LOCK_IS_COLLECTION = 64, 128, 256
_LOST_SHIFT, _LOST_PERIOD = 10, 1 << 22

# The first word of a sample.
_DESCRIPTION = 31  # in place of the number of frames shared with the sample before
_IN_COLLECTION, _IN_CALLBACK, _AFTER_COLLECTION = 0x400, 0x800, 0x1000
_CUT, _TWO_WAITERS, _SHORT = 0x2000, 0x4000, 0x100000
_OUTER_FRAMES = 8  # those of a stack that was cut come before the cut

_PROFILER = "etwire/profiler/"
_STAND_INS = ("sampler_patience.py", "sampler_sleep.py", "timed_gc.py")  # for built-in functions
_INLINE = {"<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>"}
_BRIEF_WAIT_NS = 300_000_000  # for a description that had no room
_LONG_WAIT_NS = 6_000_000_000  # for one that was lost, and comes again within 5.2 s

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
    """A function on the board. Its description may come in parts, and after its samples."""

    tag: int | None = None
    parts: dict[int, bytes] = field(default_factory=dict)  # file, name, pieces of the prelude
    prelude: Prelude | None = None
    keeps_waiter: bool = False

    def add(self, number: int, data: bytes) -> None:
        self.parts[number] = data
        if self.prelude is None:
            pieces = []
            while len(pieces) + 2 in self.parts:
                pieces.append(self.parts[len(pieces) + 2])
            self.prelude = read_prelude(b"".join(pieces))

    def text(self, number: int) -> str:
        return self.parts.get(number, b"").decode(errors="replace")

    @property
    def is_whole(self) -> bool:
        return bool(self.prelude) and 0 in self.parts and 1 in self.parts


_Frames = tuple[tuple[_Code, int], ...]  # each with its offset in the bytecode; innermost last


class _Run(NamedTuple):
    """Samples in a row that found the same stack."""

    end: int
    duration: int
    shape: int  # the record's first word
    frames: _Frames
    counter: int | None


class SampleReader(RecordReader):
    kinds = (_PAGE, _IMPORT)

    def __init__(self, profile: StreamBuilder) -> None:
        super().__init__(profile)
        self._codes: dict[int, _Code] = {}
        self._runs: deque[_Run] = deque()
        self._stacks: dict[tuple[_Frames, int], tuple[int, bool]] = {}
        self._scopes: dict[str, list[Scope]] = {}
        self._lost = 0
        self._patient_until = 0
        profile.note(_MAIN_THREAD_ONLY)

    def read(self, kind: int, data: bytes, frame: FrameHead) -> None:
        if kind == _IMPORT:
            microseconds, size, name = data.decode().split(" ", 2)
            if name != "etwire" and not name.startswith(("etwire.", "_etwire")):
                self.profile.add_import(
                    frame.time, name, frame.ns(int(microseconds)), max(int(size), 0)
                )
            return
        if frame.follows_gap:
            self._patient_until = frame.time + _LONG_WAIT_NS
        self._read_page(data, frame)
        wait = _LONG_WAIT_NS if frame.time < self._patient_until else _BRIEF_WAIT_NS
        while self._runs and (
            self._runs[0].end < frame.time - wait
            or all(code.is_whole for code, _ in self._runs[0].frames)
        ):
            self._add(self._runs.popleft())

    def finish(self) -> None:
        while self._runs:
            self._add(self._runs.popleft())

    def _read_page(self, data: bytes, frame: FrameHead) -> None:
        words = struct.unpack(f"<{len(data) // 4}I", data)
        status = words[1]
        step = 3 if status & _HAS_COUNTER else 2
        runs: list[_Run] = []
        frames: _Frames = ()
        at = 2
        while at < len(words):
            shape, second = words[at], words[at + 1]
            if shape & 31 == _DESCRIPTION:
                size, at = shape >> 5, at + 2
                self._describe(second, data[4 * at : 4 * at + size])
                at += (size + 3) // 4
                continue
            same, depth = shape & 31, shape >> 5 & 31
            counter = words[at + 2] if step == 3 else None
            new = words[at + step : at + step + depth - same]
            frames = frames[:same] + tuple((self._code(word >> 16), word & 0xFFFF) for word in new)
            if len(frames) != depth or same > depth or not shape >> 21:
                raise ValueError("a sample does not fit the one before it")
            runs.append(_Run(0, frame.ns(second), shape, frames, counter))
            at += step + len(new)

        # The page tells only when its last sample was taken.
        end = frame.time_of(words[0] % frame.period) - sum(run.duration for run in runs)
        for run in runs:
            end += run.duration
            self._runs.append(run._replace(end=max(end, self.profile.start)))
        self.profile.lose(((status >> _LOST_SHIFT) - self._lost) % _LOST_PERIOD)
        self._lost = status >> _LOST_SHIFT
        for flag, note in _NOTES.items():
            if status & flag:
                self.profile.note(note)

    def _code(self, number: int) -> _Code:
        if number not in self._codes:
            self._codes[number] = _Code()
        return self._codes[number]

    def _describe(self, key: int, data: bytes) -> None:
        number, tag = key >> 14, key >> 8
        if self._code(number).tag not in (None, tag):  # another function has taken the number
            self._codes[number] = _Code()
        self._codes[number].tag = tag
        self._codes[number].add(key & 255, data)

    def _add(self, run: _Run) -> None:
        key = run.frames, run.shape & (_CUT | _IN_CALLBACK)
        stack, is_ours = self._stacks.get(key) or self._stack(*key)
        if all(code.is_whole for code, _ in run.frames):
            self._stacks[key] = stack, is_ours
        if run.shape & _IN_COLLECTION:
            state = COLLECTING
        elif _is_waiting(run):
            state = WAITING
        else:
            state = RUNNING
        if is_ours and not (state == WAITING and stack == NONE):
            self.profile.add_overhead(run.end, run.duration)
            return
        count = run.shape >> 21
        before = max(run.end - run.duration, self.profile.start)
        for index in range(count):
            time = before + (run.end - before) * (index + 1) // count
            self.profile.add_sample(time, (run.duration + index) // count, stack, state)

    def _stack(self, frames: _Frames, flags: int) -> tuple[int, bool]:
        """The program's part of a stack, and whether the innermost frame is the profiler's."""
        profile = self.profile
        if not frames and flags & _IN_CALLBACK:
            return profile.stack(NONE, profile.function("<native callback>")), False
        path: list[tuple[int, int]] = []
        is_ours = False
        caller = None
        for index, (code, offset) in enumerate(frames):
            if flags & _CUT and index == _OUTER_FRAMES:
                path.append((profile.function("<frames left out>"), NONE))
            file = code.text(0)
            if _PROFILER in file or (file == "<stdin>" and profile.facts["run"]):
                is_ours = is_ours or not file.endswith(_STAND_INS)
                continue
            is_ours = False
            line = code.prelude and code.prelude.line_at(offset) or NONE
            function, scope = self._function(code)
            if code.text(1) in _INLINE and caller and _encloses(caller, (file, scope)):
                function = path.pop()[0]  # a comprehension is a part of its function
            else:
                caller = file, scope
            path.append((function, line))
        stack = NONE
        for function, line in path:
            stack = profile.stack(stack, function, line)
        return stack, is_ours

    def _function(self, code: _Code) -> tuple[int, Scope | None]:
        profile, name = self.profile, code.text(1)
        if not (name and code.text(0)):
            return profile.function("<unknown>"), None
        file = profile.relative(code.text(0))
        module = profile.module_of(file)
        if name == TOP_LEVEL:
            return profile.function(f"{module}.{name}", file, 1), None
        if file not in self._scopes:
            self._scopes[file] = scopes_of(profile.sources.get(file, ""))
        line = code.prelude.first_line if code.prelude else None
        if scope := find_scope(self._scopes[file], name, line):
            name, line = scope.path, scope.line
            code.keeps_waiter |= scope.keeps_waiter
        return profile.function(f"{module}.{name}", file, line), scope


def _encloses(outer: tuple[str, Scope | None], inner: tuple[str, Scope | None]) -> bool:
    """Both are a file and a scope. Where the source is not known, the file has to do."""
    (outer_file, around), (file, scope) = outer, inner
    is_inside = not (around and scope) or scope.path.startswith(around.path + ".")
    return file == outer_file and is_inside


def _is_waiting(run: _Run) -> bool:
    """The board looked for a built-in that waits among the innermost frame's values.

    One that is there twice is held in a variable and is also being called. In a function that has
    such a variable, one alone is only the variable.
    """
    if not run.frames:
        return not run.shape & _IN_CALLBACK  # the REPL
    slot, code = run.shape >> 15 & 31, run.frames[-1][0]
    if run.shape & _TWO_WAITERS:
        code.keeps_waiter = True
        return True
    is_argument = code.prelude and slot > code.prelude.slots - code.prelude.arguments
    return bool(slot) and not (code.keeps_waiter or is_argument)
