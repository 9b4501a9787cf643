"""Listening to a board that is already running, or is about to."""

import os
import threading
import time
from contextlib import closing, suppress
from dataclasses import replace

import serial

from ..boards.discovery import Board, NoBoard, board_at, choose_port, profile_for
from ..boards.port import PortError, close_port, open_port, set_lines
from ..boards.repl import Repl
from ..boards.simulated import is_simulated, kept_folder
from ..core.errors import EtwireError, FormatError, UsageError
from ..core.files import StrPath
from ..core.options import Options
from ..formats.etdump.arm_log import read_arm_log
from ..formats.logs import read_chunks
from .capture_file import CaptureFile
from .control import Control
from .session import Limits, Session, ports_of, sibling_of
from .watcher import LiveStatus, Watcher

_RETRY_SECONDS = 0.05
_SETTLE_SECONDS = 2  # udev and modem probes hold a port that has just appeared
_RESET_PULSE_SECONDS = 0.1


def capture(
    path: StrPath,
    options: Options | None = None,
    *,
    duration: float | None = None,
    runs: int | None = None,
    follow: bool = False,
    reset: bool = False,
    force: bool = False,
    control: Control | None = None,
    watcher: Watcher | None = None,
    stop: threading.Event | None = None,
) -> LiveStatus:
    """Write all that a port gives to `path`, waiting for the port whenever it is missing.

    It ends after `duration` seconds or `runs` whole runs, when `stop` is set, on Ctrl-C, or,
    unless `follow`, at the tracer's end record. `reset` restarts the board's program first.
    Raises EtwireError, with the likely cause, if no frame arrived.
    """
    limits, watcher = Limits(duration, runs, stop), watcher or Watcher()
    options = options or Options()
    if is_simulated(options.port or "") and not kept_folder(options.port or ""):
        raise UsageError(
            f"{options.port} starts with no program to listen to: give -p sim:FOLDER, a folder "
            "with a main.py, or use `etwire run`"
        )
    with closing(CaptureFile(path, force, control.capture_head() if control else b"")) as file:
        session = Session(file, limits, control, watcher)
        connection = _Connection(session, options, watcher, reset)
        try:
            with suppress(KeyboardInterrupt):
                while not (session.is_over or (session.monitor.ended and not follow)):
                    connection.maintain()
                    session.show(session.step())
                    session.remark_on_progress()
            session.note_the_stop(only_if_silent=True)
        finally:
            connection.drop()
    if session.board.port is None:
        raise connection.obstacle or EtwireError("stopped before the port was open")
    if not session.monitor.frames and file.size and _has_printed_etdump(path):
        watcher.notice(f"{path} holds an ETDump that the board printed: see `etwire report {path}`")
    elif not session.monitor.frames:
        kept = f"; what came is in {path}" if file.size else ""
        raise EtwireError(session.why_no_frames() + kept)
    session.remark_on_commands()
    return session.status()


def _has_printed_etdump(path: StrPath) -> bool:
    """ExecuTorch's Arm runner prints one as text, and sends no frames."""
    try:
        return os.path.isfile(path) and bool(read_arm_log(read_chunks(path), None, str(path))[0])
    except FormatError:
        return False


class _Connection:
    """Keeps a session on its board's port, through resets and re-plugging."""

    def __init__(self, session: Session, options: Options, watcher: Watcher, reset: bool) -> None:
        self.obstacle: EtwireError | None = None
        self._session, self._options, self._watcher = session, options, watcher
        self._reset = reset
        self._port: serial.Serial | None = None
        self._next_try = self._settled = 0.0
        self._told = ""

    def maintain(self) -> None:
        session = self._session
        if session.receiver and session.receiver.is_finished:
            self.drop()
            self._settled = time.monotonic() + _SETTLE_SECONDS
            self._watcher.notice(f"lost {session.board.port}: waiting for it to come back")
        if not self._port and time.monotonic() >= self._next_try:
            self._next_try = time.monotonic() + _RETRY_SECONDS
            try:
                self._open(self._find())
            except (NoBoard, PortError) as obstacle:
                self._wait_out(obstacle)

    def drop(self) -> None:
        port, self._port = self._port, None
        try:
            text = self._session.detach()
        finally:
            if port:
                close_port(port)
        self._session.show(text, is_last=True)

    def _find(self) -> Board:
        known = self._session.board
        if known.port:  # it may come back under another name
            return next((each for each in ports_of(known) if each.role == known.role), known)
        name = choose_port(self._options, data=True)
        return replace(board_at(name), port=name, profile=profile_for(name, self._options))

    def _open(self, board: Board) -> None:
        is_first = self._session.board.port is None
        self._port = port = self._open_port(board)
        if is_first and self._reset:
            self._restart_program(port, board)
        self._session.attach(port, board)
        if self.obstacle or not is_first:
            self._watcher.notice(f"listening to {board.port}")
        self.obstacle, self._told = None, ""

    def _open_port(self, board: Board) -> serial.Serial:
        name = str(board.port)
        return open_port(name, profile_for(name, self._options), self._options.baud)

    def _wait_out(self, obstacle: NoBoard | PortError) -> None:
        if self._port:  # the capture's port opened, and the console's did not
            raise obstacle
        self.obstacle = obstacle
        was_open = self._session.board.port is not None
        if isinstance(obstacle, NoBoard) or obstacle.cause == "missing":
            self._settled = time.monotonic() + _SETTLE_SECONDS
            if was_open:
                return
        elif time.monotonic() < self._settled:
            return
        elif not was_open:
            raise obstacle
        if self._told != str(obstacle):
            self._told = str(obstacle)
            self._watcher.notice(f"waiting: {obstacle}")

    def _restart_program(self, port: serial.Serial, board: Board) -> None:
        if profile_for(board.port, self._options).rts_resets:
            with suppress(OSError):  # without the line, go through the REPL
                set_lines(port, dtr=False, rts=True)
                time.sleep(_RESET_PULSE_SECONDS)
                port.reset_input_buffer()
                set_lines(port, dtr=False, rts=False)
                return
        console = sibling_of(board) if board.role == "data" else None
        link = self._open_port(console) if console else port
        try:
            repl = Repl(link, self._options)
            repl.enter(soft_reset=False)
            if console:  # the end record of the program that was stopped would end the capture
                port.reset_input_buffer()
            repl.restart_program()
        finally:
            if console:
                close_port(link)
