"""Running a program from the host on a board, without touching the board's files."""

import os
import re
import threading
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import NamedTuple

import serial

from etwire import __version__

from ..boards.discovery import Board, board_at
from ..boards.port import close_port, open_port
from ..boards.profiles import CIRCUITPYTHON, profiles
from ..boards.repl import BoardError, Repl
from ..boards.simulated import is_simulated
from ..core.errors import EtwireError
from ..core.files import StrPath
from ..core.options import Options
from ..formats.overwriting import check_output
from ..program.program import Program
from .board_modules import BoardModules
from .capture_file import CaptureFile
from .control import Control
from .launch import Harness, Launch
from .on_board import on_board
from .running_script import RunningScript, RunResult
from .script_output import RealLine, ScriptOutput
from .session import Limits, Session, sibling_of
from .watcher import Watcher

_IMPORT_SECONDS = 60  # a slow board compiles the package's source for many seconds
_PROBES_MODULE = "_etwire_probes"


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
    real_line: RealLine | None = None,
) -> RunResult:
    """Soft-reset the board, run `program` on it from the host, and capture it to `path`.

    Tracers that the script leaves open are closed. The limits interrupt it, as in `capture`.
    `trace_port` is where the trace comes out, if that is not the console. `head` holds whole host
    frames to put at the start of the capture.

    With `control`, every tracer listens to the host. If `enable_control` is false, only those that
    the script has told to listen do. `real_line` corrects the line numbers of a traceback, for a
    program whose text was rewritten.
    """
    options, watcher = options or Options(), watcher or Watcher()
    limits = Limits(duration, runs, stop)
    check_capture_path(program, path, force)
    head += control.capture_head() if control else b""
    with ExitStack() as stack:
        file = stack.enter_context(closing(CaptureFile(path, force, head)))
        repl = stack.enter_context(Repl.connect(options))
        facts = _ask(repl)
        if not (facts or is_simulated(repl.port)):
            raise EtwireError(
                f"the board on {repl.port} lacks the etwire package: install it with `etwire flash`"
            )
        if facts and _PROBES_MODULE in program.modules and not _has_profiler(repl):
            facts = None  # The host's package takes the place of the board's.
        opening = control.opening_commands() if control and enable_control else None
        harness = _tracing_harness(program, opening, facts)
        facts = facts or _Facts(__version__, "console", None)
        if facts.version != __version__:
            watcher.notice(f"the board has etwire {facts.version}: `etwire flash` updates it")
        second = None
        if board := _second_port(_console(repl), facts, trace_port):
            profile = board.profile or profiles()[repl.firmware.name]
            second = open_port(str(board.port), profile, facts.baud or options.baud), board
            stack.callback(close_port, second[0])
        session = Session(file, limits, control, watcher)
        script = _started(repl, program, harness, session, watcher, real_line)
        result = script.follow(*(second or (repl.serial, _console(repl))))
        if not (result.status.frames or result.failure):
            watcher.notice(script.why_no_frames())
        session.remark_on_commands()
        return result


def run_on(
    repl: Repl,
    program: Program,
    path: StrPath,
    harness: Harness,
    *,
    duration: float | None = None,
    force: bool = False,
    head: bytes = b"",
    watcher: Watcher | None = None,
    stop: threading.Event | None = None,
    real_line: RealLine | None = None,
) -> RunResult:
    """Run `program` inside `harness` on a board that was just connected, and capture its console.

    The board needs no etwire package if the harness sends it. The rest is as in `run_program`.
    """
    watcher, limits = watcher or Watcher(), Limits(duration, None, stop)
    check_capture_path(program, path, force)
    with closing(CaptureFile(path, force, head)) as file:
        session = Session(file, limits, None, watcher)
        script = _started(repl, program, harness, session, watcher, real_line)
        return script.follow(repl.serial, _console(repl))


def check_capture_path(program: Program, path: StrPath, force: bool) -> None:
    """Refuses to overwrite one of the program's files, even with `force`, which is often habit."""
    files = (program.root / each for each in (*program.sources, *program.compiled))
    if os.path.exists(path) and any(each.exists() and each.samefile(path) for each in files):
        raise EtwireError(f"{path} is part of the program: name another output, such as app.etw")
    check_output(path, force=force)


def _tracing_harness(
    program: Program, opening: list[bytes] | None, facts: "_Facts | None"
) -> Harness:
    """Without `facts`, the board has no package of its own."""
    set_up, keeper = on_board("tracers"), "_EtwireTracers"
    if facts and facts.version.startswith("0.1."):
        set_up, keeper = set_up + on_board("tracers_0_1"), "_EtwireOldTracers"
    set_up += f"_etwire_tracers={keeper}({opening!r})\n"
    tear_down = "_etwire_tracers.close(_etwire_error is not None)"
    if _PROBES_MODULE in program.modules:
        set_up += (
            f"import {_PROBES_MODULE}\n"  # while the heap is empty, and in one piece
            "import etwire.profiler.runner as _etwire_runner\n"
            "_etwire_runner._etwire_ask=_etwire_ask;_etwire_ask=_etwire_runner.timed_ask\n"
        )
        tear_down = f"_etwire_runner.finish(_etwire_error,None)\n{tear_down}"
    return Harness(set_up, tear_down, sends_package=not facts)


def _started(
    repl: Repl,
    program: Program,
    harness: Harness,
    session: Session,
    watcher: Watcher,
    real_line: RealLine | None,
) -> RunningScript:
    launch = Launch(repl, program, harness)
    if session.is_stopped:
        raise EtwireError("stopped before the script had started")
    repl.start(launch.statement)
    output = ScriptOutput(program, real_line, repl.firmware.name == CIRCUITPYTHON)
    return RunningScript(repl, session, launch, output, watcher)


def _console(repl: Repl) -> Board:
    return replace(board_at(repl.port), port=repl.port, profile=repl.profile)


class _Facts(NamedTuple):
    version: str
    link: str  # "console", "data" or "uart"
    baud: int | None


def _ask(repl: Repl) -> _Facts | None:
    """None if the board lacks the package."""
    try:
        repl.exec(on_board("facts"), _IMPORT_SECONDS)
        version, link, uart = repl.eval("_etwire_facts()")
        repl.exec("del _etwire_facts")
    except BoardError as error:
        if not BoardModules(repl).has_package("etwire"):  # the error may be in any language
            return None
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
    return _Facts(version, link, baud)


def _has_profiler(repl: Repl) -> bool:
    """It is missing from etwire 0.1, and from a board that had no room for it."""
    return repl.has("etwire.profiler", "profiler")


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
