"""Profiling a program on a board, from the choice of a mode to the finished trace."""

import tempfile
import threading
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from ..boards.repl import Repl
from ..boards.simulated import is_simulated
from ..core.errors import EtwireError
from ..core.files import StrPath
from ..core.options import Options
from ..formats.loading import load
from ..formats.overwriting import check_output
from ..model.endings import RESTARTS
from ..model.profile import SAMPLE
from ..model.trace import Trace
from ..program.program import Program, load_program
from .board_modules import read_board_program
from .capture_file import CaptureFile
from .profile_modes import (
    AUTO,
    CANNOT_SAMPLE,
    Choice,
    ProfileSettings,
    choose_mode,
    fall_back,
    may_fall_silent,
    prepare,
)
from .run import check_capture_path, run_on
from .running_script import RunResult
from .session import Limits
from .watcher import LiveStatus, Watcher

_HEAP_IN_USE = "(__import__('gc').collect(),__import__('gc').mem_alloc())[1]"
# A lingering profile may end after none of the program's code has run for this long.
_SILENCE_NS = 2e9


@dataclass(frozen=True)
class ProfileResult:
    trace: Trace  # for `Report`, `diff` or `export_trace`
    mode: str
    reason: str | None  # why `auto` chose the mode
    script: str
    failure: str | None  # one line, if the script raised, exited with an error or was cut off
    was_interrupted: bool  # by `duration`, `stop` or Ctrl-C; that is no failure
    has_printed: bool  # the watcher was given some of the board's text


def profile_program(
    script: StrPath | Program | None = None,
    path: StrPath | None = None,
    options: Options | None = None,
    *,
    mode: str = AUTO,
    duration: float | None = None,
    memory: bool = False,
    lines: list[str] | None = None,
    functions: list[str] | None = None,
    skip_functions: list[str] | None = None,
    linger: bool | None = None,
    force: bool = False,
    watcher: Watcher | None = None,
    stop: threading.Event | None = None,
) -> ProfileResult:
    """Soft-reset the board, and run `script` on it under the profiler. No file on it changes.

    Without a script, the board's own program runs. `path` keeps the capture. The other keywords
    are the flags of `etwire profile`, and `watcher` and `stop` are as in `run_program`.
    """
    settings = ProfileSettings(
        mode, memory, lines or (), functions or (), skip_functions or (), linger
    )
    Limits(duration)  # A bad duration, script or output is refused before the board is disturbed.
    program = script if script is None or isinstance(script, Program) else load_program(script)
    if path is not None:
        check_capture_path(program, path, force) if program else check_output(path, force=force)
        CaptureFile(path, force).close()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="etwire-")))
        capture = Path(path or folder / "profile.etw")
        with Repl.connect(options or Options()) as repl:
            if program is None:
                program = read_board_program(repl, folder / "program")
                repl.enter()
            run = _Run(repl, program, settings, capture, duration, watcher or Watcher(), stop)
            choice, result = run.in_the_best_mode(force)
        if not result.status.frames:
            raise EtwireError(_why_no_start(result.failure))
        trace = load(capture)
    return ProfileResult(
        trace=trace if path else replace(trace, sources=()),
        mode=choice.mode,
        reason=choice.reason,
        script=program.main,
        failure=None if _reset_on_purpose(trace) else result.failure,
        was_interrupted=result.was_interrupted,
        has_printed=bool(run.relay and run.relay.has_printed),
    )


def _why_no_start(failure: str | None) -> str:
    if failure is None:
        return "stopped before the profiler had started"
    remedy = ": free some heap in boot.py" if "MemoryError" in failure else ""
    return f"the profiler did not start ({failure.removeprefix('the script raised ')}){remedy}"


def _reset_on_purpose(trace: Trace) -> bool:
    return RESTARTS in trace.boots[0].facts


@dataclass
class _Run:
    repl: Repl
    program: Program
    settings: ProfileSettings
    path: Path
    duration: float | None
    watcher: Watcher
    stop: threading.Event | None
    relay: "_Relay | None" = None

    def in_the_best_mode(self, force: bool) -> tuple[Choice, RunResult]:
        choice = choose_mode(
            self.program, self.repl.firmware, self.settings, is_simulated(self.repl.port)
        )
        result = self._in_mode(choice, force)
        _, refused, why = (result.failure or "").partition(CANNOT_SAMPLE)
        if not (refused and choice.mode == SAMPLE):
            return choice, result
        if self.path.is_file():
            self.path.unlink()  # It holds only the sampler's refusal.
        if self.settings.mode == SAMPLE:
            raise EtwireError(f"cannot sample here, as {why.rstrip('.')}: use --mode totals")
        self.repl.enter()
        choice = fall_back(why)
        return choice, self._in_mode(choice, force)

    def _in_mode(self, choice: Choice, force: bool) -> RunResult:
        heap_before = self.repl.eval(_HEAP_IN_USE)
        is_desktop = is_simulated(self.repl.port)
        prepared = prepare(
            self.program, choice, self.settings, is_desktop, heap_before, self.repl.firmware
        )
        for line in prepared.warnings:
            self.watcher.notice(line)
        stop = self.stop or threading.Event()
        on_silence = stop if may_fall_silent(self.program, self.settings) else None
        self.relay = _Relay(self.watcher, choice, on_silence)
        return run_on(
            self.repl,
            prepared.program,
            self.path,
            prepared.harness,
            duration=self.duration,
            force=force,
            head=prepared.head,
            watcher=self.relay,
            stop=stop,
            real_line=prepared.real_line,
        )


class _Relay(Watcher):
    """Passes all on to a watcher, announces the mode once it works, and notices silence."""

    def __init__(self, watcher: Watcher, choice: Choice, stop: threading.Event | None) -> None:
        self._watcher, self._stop = watcher, stop
        self._reason = choice.reason
        self.has_printed = False
        self.connected, self.notice = watcher.connected, watcher.notice  # type: ignore[method-assign]

    def text(self, text: str) -> None:
        if CANNOT_SAMPLE not in text:  # That traceback is the profiler's own.
            self.has_printed = True
            self._watcher.text(text)

    def status(self, status: LiveStatus) -> None:
        if status.frames and self._reason:
            self._watcher.notice(self._reason[0].lower() + self._reason[1:].rstrip("."))
            self._reason = None
        if self._stop and status.profile and status.profile.idle_ns >= _SILENCE_NS:
            self._stop.set()
        self._watcher.status(status)
