"""MicroPython for unix as a board on a pseudo-terminal: the port `sim`.

    with SimulatedBoard(folder, Path("tty"), "/usr/bin/micropython") as board:
        serial.Serial(board.port)

As over USB, output is discarded while the port is closed, and stalls the board while the port is
open but not read. Unlike on a board, `sys.stdout.buffer` also turns LF into CRLF.
"""

import os
import re
import select
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

import serial

from ..core.errors import EtwireError, UsageError
from .simulated_ctrl_c import CtrlC

if sys.platform != "win32":
    import tty

_NAME = re.compile(r"sim(?::(?P<heap>\d+[kKmM]?))?(?::(?P<folder>.+))?")
_DEFAULT_HEAP = "2M"
_HEAP_BYTES = range(16 << 10, (1 << 30) + 1)
_OLDEST = (1, 27)  # the first whose unix port has the raw REPL
_HOW_TO_GET = (
    "install one with `conda install -c conda-forge micropython` or `brew install micropython`"
)

_START = Path(__file__).with_name("simulated_start.py")
_RAW_BANNER = b"raw REPL; CTRL-B to exit\r\n"
_BANNERS = re.compile(rb'raw REPL; CTRL-B to exit|Type "help\(\)"')
_PROMPTS = (b">>> ", b"... ", b"\x04>", _RAW_BANNER + b">")
_POWER_ON, _SOFT_RESET = 1, 5  # as simulated_start.py numbers the causes of a reset
_ENUMERATION_SECONDS = 0.2


def is_simulated(port: str) -> bool:
    return port == "sim" or port.startswith("sim:")


def kept_folder(port: str) -> str | None:
    """The folder that a simulated port names as the board's file system."""
    found = _NAME.fullmatch(port)
    return found["folder"] if found else None


class SimulatedPort(serial.Serial):
    """The port `sim[:HEAP][:FOLDER]`. Its board is powered for as long as it is open."""

    def __init__(self, name: str, baud: int) -> None:
        self._owned = ExitStack()
        heap, folder = _settings(name)
        interpreter = _interpreter()
        with ExitStack() as stack:
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="etwire-")))
            root = Path(folder) if folder else scratch / "board"
            board = SimulatedBoard(root, scratch / "tty", interpreter, heap, keeps_port=True)
            board.connect()
            stack.callback(board.unplug)
            super().__init__(board.port, baud)
            board.power_on()  # only now, so that none of its first output is discarded
            self._owned = stack.pop_all()
        self._port = name  # for messages; setting `port` would open it again

    def close(self) -> None:
        if getattr(self, "is_open", False):
            super().close()
        self._owned.close()


def _settings(name: str) -> tuple[str, str | None]:
    found = _NAME.fullmatch(name)
    if not found or (found["folder"] and not os.path.isdir(found["folder"])):
        raise UsageError(
            f"there is no port {name}: give sim, or add a heap size, a folder that exists or both, "
            "as in sim:256K:my-board"
        )
    heap = (found["heap"] or _DEFAULT_HEAP).upper()
    size = int(heap.rstrip("KM")) << {"K": 10, "M": 20}.get(heap[-1], 0)
    if size not in _HEAP_BYTES:
        raise UsageError(f"the heap of {name} is out of range: give 16K to 1024M")
    return heap, found["folder"]


def _interpreter() -> str:
    if sys.platform == "win32":
        raise EtwireError("-p sim needs MicroPython's unix port: run etwire under WSL")
    if not (path := shutil.which("micropython")):
        raise EtwireError(f"-p sim needs `micropython` on PATH: {_HOW_TO_GET}")
    question = "import sys;print(*sys.implementation.version[:2])"
    told = subprocess.run([path, "-c", question], capture_output=True).stdout
    version = tuple(map(int, re.findall(rb"\d+", told)))
    if version < _OLDEST:
        raise EtwireError(
            f"-p sim needs MicroPython 1.27 or later, which {path} is not: {_HOW_TO_GET}"
        )
    return os.path.abspath(path)


class SimulatedBoard:
    farewell = b"MPY: soft reboot\r\n"  # what it says as it restarts

    def __init__(
        self,
        root: Path,
        port: Path,
        interpreter: str,
        heap: str = _DEFAULT_HEAP,
        keeps_port: bool = False,
    ) -> None:
        """`root` is its file system, and `port` is where a link to its terminal appears.

        A hard reset drops the port for a moment, unless it `keeps_port`, as a USB bridge does.
        """
        self.root, self.port, self.heap = root, str(port), heap
        self.boots = 0
        self._interpreter, self._keeps_port = interpreter, keeps_port
        self._thread: threading.Thread | None = None
        self._is_connected = self._stopping = self._is_reset_due = False
        root.mkdir(parents=True, exist_ok=True)

    def __enter__(self) -> Self:
        self.plug()
        return self

    def __exit__(self, *exception: object) -> None:
        self.unplug()

    def plug(self) -> None:
        self.connect()
        self.power_on()

    def connect(self) -> None:
        """The port appears."""
        self._outer, host_end = os.openpty()
        os.set_blocking(self._outer, False)
        tty.setraw(host_end)
        os.symlink(os.ttyname(host_end), self.port)
        os.close(host_end)
        self._to_host = b""
        self._is_connected = True

    def power_on(self) -> None:
        """boot.py and main.py run."""
        self._stopping = self._is_reset_due = False
        self._boot(raw=False, cause=_POWER_ON)
        self._thread = threading.Thread(target=self._serve, name="etwire-sim", daemon=True)
        self._thread.start()

    def unplug(self) -> None:
        if self._thread:
            self._stopping = True
            self._thread.join()
            self._thread = None
            self._halt()
        self._disconnect()

    def hard_reset(self) -> None:
        self.unplug()
        time.sleep(_ENUMERATION_SECONDS)
        self.plug()

    def soft_reset(self) -> None:
        """Restart the interpreter at once, keeping the port."""
        boots, self._is_reset_due = self.boots, True
        while self.boots == boots:
            time.sleep(0.005)

    def _disconnect(self) -> None:
        if self._is_connected:
            self._is_connected = False
            os.unlink(self.port)
            os.close(self._outer)

    def _boot(self, raw: bool, cause: int) -> None:
        self._inner, console = os.openpty()
        os.set_blocking(self._inner, False)
        tty.setraw(console)
        start = [str(_START), str(self.root.resolve()), "raw" if raw else "main"]
        report, reporter = os.pipe()
        start += [os.ttyname(console), str(cause), str(reporter)]
        self._process = subprocess.Popen(
            [self._interpreter, "-X", f"heapsize={self.heap}", "-i", *start],
            cwd=self.root,
            env={"PATH": os.defpath},
            stdin=console,
            stdout=console,
            stderr=console,
            start_new_session=True,
            pass_fds=[reporter],
        )
        os.close(console)
        os.close(reporter)
        with open(report, "rb") as layout:  # It ends once a Ctrl-C can no longer harm the start-up.
            self._ctrl_c = CtrlC(self._process.pid, layout.read())
        self._raw = self._awaits_prompt = raw
        self._hidden: bytes | None = None
        self._to_board = self._recent = b""
        self.boots += 1

    def _halt(self) -> None:
        self._process.kill()
        self._process.wait()
        self._ctrl_c.close()
        os.close(self._inner)

    def _serve(self) -> None:
        while not self._stopping:
            if self._is_reset_due:
                self._is_reset_due = self._raw = False
                self._restart()
            received = _read(self._outer)
            is_open = received is not None
            if received:
                self._from_host(received)
            self._ctrl_c.remind()
            if self._to_board and not self._awaits_prompt:
                self._to_board = _write(self._inner, self._to_board)
            self._to_host = _write(self._outer, self._to_host) if is_open else b""
            output = b"" if self._to_host else _read(self._inner)
            if output:
                self._from_board(output)
            elif output is None:
                self._process.wait()
                self._restart()
            else:
                readers = [self._outer] * is_open + [self._inner] * (not self._to_host)
                select.select(readers, [self._outer] * bool(self._to_host), [], 0.005)

    def _restart(self) -> None:
        self._halt()
        hard_resets = {signal.SIGUSR1: 2, signal.SIGALRM: 3, signal.SIGVTALRM: 4}
        causes = {-number: cause for number, cause in hard_resets.items()}
        cause = causes.get(self._process.returncode, _SOFT_RESET)
        if cause == _SOFT_RESET:
            self._to_host += self.farewell
        else:  # machine.reset(), the watchdog, or the end of a deep sleep
            self._raw = False
            if self._keeps_port:
                self._to_host += self.farewell
            else:
                self._disconnect()
                time.sleep(_ENUMERATION_SECONDS)
                self.connect()
        self._boot(self._raw, cause)

    def _from_host(self, data: bytes) -> None:
        if b"\x03" in data and self._ctrl_c.strike(at_prompt=self._recent.endswith(_PROMPTS)):
            self._to_board, data = b"", data.rpartition(b"\x03")[2]
        self._to_board += data

    def _from_board(self, data: bytes) -> None:
        if self._awaits_prompt:
            data = self._return_to_raw_prompt(data)
        seen = self._recent + data
        if banners := _BANNERS.findall(seen):
            self._raw = banners[-1].startswith(b"raw")
        follows_return = self._recent.endswith(b"\r") and data.startswith(b"\n")
        self._to_host += re.sub(rb"(?<!\r)\n", b"\r\n", data)[follows_return:]
        self._recent = seen[-32:]

    def _return_to_raw_prompt(self, data: bytes) -> bytes:
        """A board stays in the raw REPL through a soft reset. A new process has to be led there."""
        shown = b""
        if self._hidden is None:
            shown, mark, data = data.partition(b"\0")
            if not mark:
                return shown
            self._hidden = b""
        self._hidden += data
        if self._hidden.endswith(b">>> "):  # MicroPython 1.28 discards what is typed before this.
            os.write(self._inner, b"\x01")
        _, banner, rest = self._hidden.partition(_RAW_BANNER)
        self._awaits_prompt = not banner
        return shown + banner + rest


def _read(descriptor: int) -> bytes | None:
    """What is waiting, or None if the terminal's other end is closed."""
    try:
        return os.read(descriptor, 4096) or None
    except BlockingIOError:
        return b""
    except OSError:
        return None


def _write(descriptor: int, data: bytes) -> bytes:
    """Returns what is left over."""
    with suppress(OSError):
        return data[os.write(descriptor, data) :] if data else b""
    return data
