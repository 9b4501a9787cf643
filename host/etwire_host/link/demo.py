"""The whole flow on a simulated board: a real network, a serial link, a capture and an ETDump."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from ..core.errors import EtwireError
from ..core.files import StrPath
from ..core.options import Options
from ..core.resources import DEVICE_PACKAGE, EXAMPLES
from ..formats.etdump.writer import write_etdump
from ..formats.loading import load
from ..model.trace import Trace
from .capture import capture
from .watcher import LiveStatus, Watcher

_SCRIPT = "digits.py"
_LAST_WORDS_SECONDS = 1.0
_LONGEST_SECONDS = 300


@dataclass(frozen=True)
class Demo:
    micropython: str | None  # the interpreter's path; None if CPython stood in for it
    port: str
    printed: str
    trace: Trace
    files: list[Path]  # the capture, the ETDump and its debug buffer


def run_demo(folder: StrPath, *, force: bool = False) -> Demo:
    """Classify digits on `micropython` from PATH, or else CPython, and trace it into `folder`."""
    path = Path(folder, "digits.etw")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise EtwireError(f"cannot make the folder {folder}: {error.strerror}") from error
    micropython = shutil.which("micropython")
    link = _terminal if hasattr(os, "openpty") else _loopback
    with tempfile.TemporaryDirectory(prefix="etwire-") as drive, link() as (port, board_end):
        shutil.copytree(EXAMPLES, drive, dirs_exist_ok=True)
        shutil.copytree(DEVICE_PACKAGE, Path(drive, "etwire"))
        board = _Board([micropython or sys.executable, _SCRIPT], drive, board_end)
        try:
            capture(
                path,
                Options(port=port, board="micropython", baud=115200),
                duration=_LONGEST_SECONDS,
                force=force,
                watcher=board,
                stop=board.has_stopped,
            )
        except EtwireError:
            board.halt()
            raise
        except BaseException:
            with suppress(EtwireError):  # the interpreter failed only because the capture did
                board.halt()
            raise
        board.halt()
    trace = load(path)
    if not trace.boots[-1].terminated:
        raise EtwireError(f"the demo was stopped early: {path} has what it sent")
    written = write_etdump(trace, path.with_suffix(".etdp"))
    files = [path, *written.etdumps, *written.debug_buffers]
    return Demo(micropython, port, board.printed, trace, files)


Send = Callable[[bytes], object]


class _Board(Watcher):
    """Starts once the port is open, and has its output sent down the link."""

    def __init__(self, command: list[str], drive: str, board_end: Callable[[], Send]) -> None:
        self.printed = ""
        self.has_stopped = threading.Event()
        self._command, self._drive, self._board_end = command, drive, board_end
        self._process: subprocess.Popen[bytes] | None = None
        self._exited_at: float | None = None

    def connected(self, port: str) -> None:
        self._process = subprocess.Popen(
            self._command,
            cwd=self._drive,
            env=os.environ | {"PYTHONPATH": self._drive},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            bufsize=0,
        )
        threading.Thread(target=self._relay, args=(self._process,), daemon=True).start()

    def text(self, text: str) -> None:
        self.printed += text

    def status(self, status: LiveStatus) -> None:
        if self._process and self._process.poll() is not None:
            self._exited_at = self._exited_at or status.seconds
            if status.seconds - self._exited_at > _LAST_WORDS_SECONDS:
                self.has_stopped.set()

    def halt(self) -> None:
        """Raises if the interpreter failed, which explains more than the capture can."""
        if not self._process:
            return
        try:
            failed = self._process.wait(_LAST_WORDS_SECONDS) > 0
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
            return
        if failed:
            reason = (self.printed.strip().splitlines() or ["it says nothing"])[-1]
            raise EtwireError(
                f"{self._command[0]} could not run the demo ({reason}): "
                "put MicroPython 1.19 or later on PATH, or none"
            )

    def _relay(self, process: "subprocess.Popen[bytes]") -> None:
        assert process.stdout
        with process.stdout as output, suppress(OSError, ValueError):  # The port may close first.
            send = self._board_end()
            while data := output.read(4096):
                send(data)


@contextmanager
def _terminal() -> Iterator[tuple[str, Callable[[], Send]]]:
    """A port's name, and a function to call once it is open, which gives the way to write to it."""
    board_end, host_end = os.openpty()
    with open(board_end, "wb", buffering=0) as writer, open(host_end, "rb", buffering=0):

        def send(data: bytes) -> None:
            while data:
                data = data[writer.write(data) :]

        yield os.ttyname(host_end), lambda: send


@contextmanager
def _loopback() -> Iterator[tuple[str, Callable[[], Send]]]:
    with ExitStack() as stack:
        server = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        port = f"socket://127.0.0.1:{server.getsockname()[1]}"
        yield port, lambda: stack.enter_context(server.accept()[0]).sendall
