"""Running a program from the host on a board, without touching the board's files."""

import os
import re
import threading
import time
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from typing import NamedTuple

import serial

from etwire import __version__

from ..boards.discovery import Board, board_at
from ..boards.port import close_port, open_port
from ..boards.profiles import MICROPYTHON, profiles
from ..boards.repl import BoardError, Repl
from ..core.errors import EtwireError
from ..core.files import StrPath
from ..core.options import Options
from ..formats.overwriting import check_output
from ..program.program import Program
from ..wire.monitor import Monitor
from .capture_file import CaptureFile
from .control import Control
from .receiver import Receiver
from .script_output import ScriptOutput
from .session import Limits, Session, sibling_of
from .staging import Staged, on_board, stage_mounted, stage_preloaded
from .watcher import LiveStatus, Watcher

_IMPORT_SECONDS = 60  # a slow board compiles the package's source for many seconds
_INTERRUPTS = 3
_INTERRUPT_SECONDS = 2.0
_DRAIN_SECONDS = 0.3  # of silence on a second port, after the script has ended
_BATCH = 1200  # characters of statements in one exchange with the REPL


@dataclass(frozen=True)
class RunResult:
    status: LiveStatus
    failure: str | None  # one line, if the script raised, exited with an error or was cut off
    was_interrupted: bool  # by a limit, `stop` or Ctrl-C; that is no failure


def run_program(
    program: Program,
    path: StrPath,
    options: Options | None = None,
    *,
    trace_port: str | None = None,
    duration: float | None = None,
    runs: int | None = None,
    force: bool = False,
    head: bytes = b"",
    control: Control | None = None,
    enable_control: bool = True,
    watcher: Watcher | None = None,
    stop: threading.Event | None = None,
) -> RunResult:
    """Soft-reset the board, run `program` from its RAM, and capture it to `path`.

    Tracers that the script leaves open are closed. The limits interrupt it, as in `capture`.
    `trace_port` is where the trace comes out, if that is not the console. `head` is whole host
    frames, for the start of the capture. With `control`, every tracer listens to the host, or
    without `enable_control`, just those that the script has told to.
    """
    options, watcher = options or Options(), watcher or Watcher()
    limits = Limits(duration, runs, stop)
    _refuse_own_file(program, path)
    check_output(path, force=force)
    head += control._capture_head() if control else b""
    with ExitStack() as stack:
        file = stack.enter_context(closing(CaptureFile(path, force, head)))
        repl = stack.enter_context(Repl.connect(options))
        facts = _ask(repl)
        if facts.version != __version__:
            watcher.notice(f"the board has etwire {facts.version}: `etwire flash` updates it")
        board = replace(board_at(repl.port), port=repl.port)
        link = repl.serial
        if second := _second_port(board, facts, trace_port):
            profile = second.profile or profiles()[repl.firmware.name]
            board, link = second, open_port(str(second.port), profile, facts.baud or options.baud)
            stack.callback(close_port, link)
        if facts.can_mount and repl.firmware.name == MICROPYTHON:
            staged = stage_mounted(program, repl.firmware, facts.free_heap)
        else:
            staged = stage_preloaded(program, facts.free_heap)
        for line in staged.notes:
            watcher.notice(line)
        _send(repl, staged, stop)
        opening = control._opening() if control and enable_control else None
        repl.start(f"_EtwireStarter({opening!r}).run(_etwire_program)")
        session = Session(file, limits, control, watcher)
        return _Run(repl, session, ScriptOutput(staged.real_paths), watcher).follow(
            link, board, stop
        )


def _refuse_own_file(program: Program, path: StrPath) -> None:
    """Even with `force`, which is in most command lines that are run twice."""
    files = (program.root / each for each in (*program.sources, *program.compiled))
    if os.path.exists(path) and any(each.exists() and each.samefile(path) for each in files):
        raise EtwireError(f"{path} is part of the program: name another output, such as app.etw")


class _Facts(NamedTuple):
    version: str
    free_heap: int
    can_mount: bool
    link: str  # "console", "data" or "uart"
    baud: int | None


def _ask(repl: Repl) -> _Facts:
    try:
        repl.exec(on_board("facts"), _IMPORT_SECONDS)
        version, free_heap, can_mount, link, uart = repl.eval("_etwire_facts()")
    except BoardError as error:
        if re.search(r"named '?etwire'?$|attribute '?__version__", error.last_line):
            raise EtwireError(
                f"the board on {repl.port} lacks the etwire package: install it with `etwire flash`"
            ) from None
        raise EtwireError(
            f"etwire does not start on the board ({error.last_line}): run `etwire flash` again, "
            "which repairs the package and sets its link anew"
        ) from None
    baud = None
    if found := re.search(r"baudrate=(\d+)", uart):
        baud = int(found[1])  # as the board's divider makes it, which an adapter may refuse
        baud = next(
            (each for each in serial.Serial.BAUDRATES if abs(each - baud) < baud / 50), baud
        )
    return _Facts(version, free_heap, can_mount, link, baud)


def _second_port(console: Board, facts: _Facts, given: str | None) -> Board | None:
    if given:
        return None if given == console.port else replace(board_at(given), port=given)
    if facts.link == "console":
        return None
    if facts.link == "data" and (sibling := sibling_of(console)):
        return sibling
    link = "usb_cdc.data" if facts.link == "data" else "a UART"
    raise EtwireError(
        f"this board sends its trace to {link}: name that port with --trace-port "
        "(see `etwire ports --all`)"
    )


def _send(repl: Repl, staged: Staged, stop: threading.Event | None) -> None:
    batches = [""]
    for statement in (on_board("starter"), *staged.statements):
        if len(batches[-1]) + len(statement) > _BATCH:
            batches.append("")
        batches[-1] += statement + "\n"
    try:
        for batch in filter(None, batches):
            if stop and stop.is_set():
                raise EtwireError("stopped before the script had started")
            repl.exec(batch)
    except BoardError as error:
        remedy = "copy its largest modules to the board, and move them out of the script's folder"
        raise EtwireError(
            f"the program does not load into the board's RAM ({error.last_line}): {remedy}"
        ) from None


class _Run:
    """A script that has started, up to its end."""

    def __init__(self, repl: Repl, session: Session, output: ScriptOutput, watcher: Watcher):
        self._repl, self._session, self._output, self._watcher = repl, session, output, watcher
        self._console: Receiver | None = None  # if the session is on another port
        self._console_monitor = Monitor()
        self._interrupts = 0
        self._interrupt_due = 0.0
        self._by_hand = False

    def follow(self, link: serial.Serial, board: Board, stop: threading.Event | None) -> RunResult:
        session = self._session
        session.attach(link, board)
        if link is not self._repl.serial:
            self._console = Receiver(self._repl.serial, None)
        try:
            cut_off = self._until_end()
            self._drain()
            if self._console and session.receiver and session.receiver.is_finished:
                cut_off = cut_off or f"lost {board.port}, so the trace stops early"
        except BaseException:
            self._interrupt()  # such as a full disk: do not leave the script running
            raise
        finally:
            if self._console:
                self._console.stop()
            self._show(session.detach())
        session.show(self._output.rest())
        self._by_hand |= bool(stop and stop.is_set())
        failure = self._tell_of_end() or cut_off
        if not session.monitor.frames and not failure:
            self._watcher.notice(self._why_no_frames())
        session.remark_on_commands()
        return RunResult(session.status(), failure, self._interrupts > 0)

    def _until_end(self) -> str | None:
        """Why the script's end was not seen, if it was not."""
        console = self._console or self._session.receiver
        assert console
        while not self._output.has_ended:
            try:
                if console.is_finished:
                    return f"lost {self._repl.port}: the board was reset or unplugged"
                is_due = time.monotonic() >= self._interrupt_due
                if is_due and (self._session.is_over or self._by_hand):
                    if self._interrupts == _INTERRUPTS:
                        return "the script ignores Ctrl-C, and is still running: reset the board"
                    self._interrupt()
                self._step()
            except KeyboardInterrupt:
                if self._by_hand:
                    raise
                self._by_hand = True
        return "the board was reset while the script ran" if self._output.has_restarted else None

    def _interrupt(self) -> None:
        if console := self._console or self._session.receiver:
            self._session.stop_steering()  # CircuitPython drops what shares a packet with Ctrl-C
            console.send(b"\x03")
        self._interrupts += 1
        self._interrupt_due = time.monotonic() + _INTERRUPT_SECONDS

    def _step(self) -> None:
        self._show(self._session.step())
        if self._console:
            text = self._console_monitor.feed(self._console.take())
            self._session.show(self._output.feed(text, time.monotonic()))

    def _show(self, text: bytes) -> None:
        self._session.show(text if self._console else self._output.feed(text, time.monotonic()))

    def _drain(self) -> None:
        """A second port may lag behind the console."""
        monitor = self._session.monitor
        count, heard = monitor.bytes, time.monotonic()
        latest = heard + 10 * _DRAIN_SECONDS  # something else may be writing there
        while self._console and time.monotonic() < min(latest, heard + _DRAIN_SECONDS):
            self._step()
            if monitor.bytes > count:
                count, heard = monitor.bytes, time.monotonic()

    def _tell_of_end(self) -> str | None:
        """Show the traceback, and say how the script failed, if it did."""
        traceback = self._output.traceback or b""
        lines = traceback.decode(errors="replace").splitlines()
        last = next((line for line in reversed(lines) if re.match(r"[\w.]+(:|$)", line)), "")
        kind, _, detail = last.partition(":")
        is_ours = kind == "KeyboardInterrupt" and self._interrupts
        is_hidden = kind == "_EtwireExit" or (is_ours and not self._by_hand)
        self._session.show(b"" if is_hidden else traceback, is_last=True)
        if kind == "_EtwireExit":
            return f"the script exited with {detail.strip()}"
        return f"the script raised {last.rstrip(': ')}" if traceback and not is_ours else None

    def _why_no_frames(self) -> str:
        if self._console_monitor.frames:
            return (
                f"the trace went to the console, and is lost: pass --trace-port {self._repl.port}"
            )
        return (
            "no trace came: the script made no Tracer, or gave it a sink on another port "
            "(see --trace-port), or the board has the --disabled build"
        )
