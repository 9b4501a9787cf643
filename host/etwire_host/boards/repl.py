"""A session with a board's raw REPL, on either firmware. Every read and write has a time-out."""

import ast
import struct
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any, Self

import serial
from mpremote.transport import TransportError
from mpremote.transport_serial import SerialTransport

from ..core.errors import EtwireError
from ..core.options import Options
from .discovery import NoBoard, board_at, choose_port, in_bootloader, profile_for
from .firmware import QUESTION, Firmware
from .port import PortError, acknowledge, close_port, limit_writes, open_port
from .profiles import Profile

CTRL_C = b"\x03"
OTHER_INTERRUPT = b"\x1c"  # Ctrl-\, which `run` may give a script in place of Ctrl-C

_BANNER = b"raw REPL; CTRL-B to exit\r\n"
_AFTER_INTERRUPT_S = 0.1
_FIRST_ATTEMPT_S = 0.5
_FEED_S = 0.25
_WRITTEN_AT_ONCE = 512


class BoardError(EtwireError):
    """Code that was sent to the board raised an exception."""

    def __init__(self, traceback: str) -> None:
        self.traceback = traceback
        self.last_line = (traceback.strip().splitlines() or ["an error"])[-1]
        super().__init__(f"the board raised {self.last_line}")


class NoAnswer(EtwireError):
    """The session is over: the board is silent, or gone."""


class BoardLost(NoAnswer):
    """It answered at first, so it was probably reset or unplugged."""


class _Transport(SerialTransport):
    """mpremote's protocol, on a port that is already open, with reads that always time out."""

    def __init__(self, link: serial.Serial, timeout: float) -> None:
        # mpremote can only open a port itself, and would move the lines that reset an ESP32.
        super().__init__("loop://")
        self.serial.close()
        self.serial: serial.Serial = link
        self._answer_seconds = timeout

    def read_until(
        self,
        min_num_bytes: int,
        ending: bytes,
        timeout: float | None = None,
        data_consumer: Callable[[bytes], None] | None = None,
        timeout_overall: float | None = None,
    ) -> bytes:
        """The time-out is for the whole read, so a board that keeps printing cannot prolong it."""
        data = _read_until(self.serial, (ending,), timeout or self._answer_seconds)
        if not data.endswith(ending):
            raise TransportError  # mpremote would too, but would first print what came
        return data


def _read_until(link: serial.Serial, endings: tuple[bytes, ...], seconds: float) -> bytes:
    data = bytearray()
    deadline = time.monotonic() + seconds
    while not data.endswith(endings) and time.monotonic() < deadline:
        data += _read_waiting(link, min(link.in_waiting, 1))
    return bytes(data)


def _read_waiting(link: serial.Serial, count: int) -> bytes:
    """Pauses for a moment if there is nothing."""
    if count:
        return link.read(count)
    acknowledge(link)
    time.sleep(0.001)
    return b""


class Repl:
    """`with Repl.connect(options) as repl:` stops the board's program, and enters the raw REPL."""

    def __init__(self, link: serial.Serial, options: Options) -> None:
        self.serial = link
        self.port = str(link.port)
        self.timeout = options.timeout
        self._options = options
        self._transport = _Transport(link, options.timeout)
        self._is_raw = False
        self._feeding: str | None = None
        self._feed_due = 0.0

    @classmethod
    def connect(cls, options: Options, soft_reset: bool = True) -> Self:
        """A USB id is only a hint, so a port that looks like a bootloader's is tried too."""
        port = choose_port(options, or_bootloader=True)
        try:
            link = open_port(port, profile_for(port, options), options.baud)
        except PortError:
            if not options.port and (board := board_at(port)).role == "bootloader":
                raise NoBoard(in_bootloader(board)) from None
            raise
        repl = cls(link, options)
        try:
            repl.enter(soft_reset)
        except BaseException:
            close_port(repl.serial)
            raise
        return repl

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Leaves the board at its ordinary prompt."""
        if self._is_raw:
            with suppress(OSError):
                self.serial.write(b"\r\x02")
        close_port(self.serial)

    def let_go(self) -> None:
        """The board has left the raw REPL by itself, so `close` must type nothing at it."""
        self._is_raw = False

    @cached_property
    def firmware(self) -> Firmware:
        name, version, machine, mpy, viper, path, thumb = self._parsed(self.exec(QUESTION))
        return Firmware(name, version, machine, mpy, viper, tuple(path), thumb)

    @property
    def profile(self) -> Profile:
        return profile_for(self.port, self._options, self.firmware.name, self.firmware.machine)

    def interrupt(self) -> None:
        """Sends Ctrl-C by itself, as CircuitPython discards whatever shares its USB packet."""
        with self._talking():
            self.serial.write(CTRL_C)
        time.sleep(_AFTER_INTERRUPT_S)

    def enter(self, soft_reset: bool = True) -> None:
        """Reach the raw prompt from any state. A soft reset there runs boot.py, but not main.py."""
        with self._talking():
            self.serial.timeout = self.timeout
            limit_writes(self.serial, self.timeout)
            self._reach_prompt()
            self._is_raw = True
            if soft_reset:
                self._expect(b">")
                self.serial.write(b"\x04")
                self._expect(b"OK")  # CircuitPython translates the words that follow
                if not self._read_until(_BANNER).endswith(_BANNER):
                    self._reach_prompt()  # boot.py does not end

    def exec(self, code: str | bytes, timeout: float | None = None) -> bytes:
        """Runs code, and returns what it printed. Raises BoardError if the code raises."""
        if self._feeding and time.monotonic() >= self._feed_due:
            self._feed_due = time.monotonic() + _FEED_S
            with suppress(BoardError):
                self.exec(self._feeding)
        with self._talking():
            # No code at all would be a soft reset.
            output, error = self._transport.exec_raw(code or "pass", timeout)
        if error:
            raise BoardError(error.decode(errors="replace"))
        return bytes(output)

    def keep_alive(self, code: str) -> None:
        """From now on, run this between other code several times a second, as for a watchdog."""
        self._feeding = code
        self.exec("")

    def eval(self, expression: str) -> Any:
        """The value of an expression that gives a literal."""
        return self._parsed(self.exec(f"print(repr({expression}))"))

    def has(self, module: str, name: str) -> bool:
        try:
            self.exec(f"__import__({module!r}).{name}")
        except BoardError:
            return False
        return True

    def start(self, code: str | bytes) -> serial.Serial:
        """Start code, and hand over the port: output, 0x04, any traceback and 0x04 will follow.

        Once the caller has read those, the session goes on. After anything else, call `enter`.
        """
        with self._talking():
            self._transport.exec_raw_no_follow(code or "pass")
        return self.serial

    def write_file(self, path: str, content: bytes) -> None:
        self.exec(f"f=open({path!r},'wb')")
        try:
            for at in range(0, len(content), _WRITTEN_AT_ONCE):
                self.exec(f"f.write({content[at : at + _WRITTEN_AT_ONCE]!r})")
        except BoardError:
            with suppress(BoardError):
                self.exec("f.close()")  # or it would keep its blocks
            raise
        self.exec("f.close()")

    def restart_program(self) -> None:
        """A soft reset that runs main.py or code.py. Only `close` may follow."""
        with self._talking():
            self._expect(b">")
            self.serial.write(b"\x02")
            self._expect(b">>> ")
            self.serial.write(b"\x04")
            self._is_raw = False
            while self._read_until(b"\n").isspace():
                pass  # up to the line that says "soft reboot", in the firmware's language

    def _reach_prompt(self) -> None:
        # A board may be booting, asleep, or in a program that catches the first Ctrl-C.
        deadline = time.monotonic() + self.timeout
        heard, wait = b"", _FIRST_ATTEMPT_S
        while (left := deadline - time.monotonic()) > 0:
            self.interrupt()
            self.serial.write(b"\r\x01")
            until = time.monotonic() + min(wait, left)
            while time.monotonic() < until:
                # A program that prints all the time leaves too much to read byte by byte.
                heard = heard[-4096:] + _read_waiting(self.serial, self.serial.in_waiting)
                if _BANNER in heard:
                    return self._skip_stale_prompts()
            wait *= 1.5
            self.serial.write(OTHER_INTERRUPT)  # A run that was killed may have left its script.
        raise NoAnswer(self._why_no_prompt(heard))

    def _skip_stale_prompts(self) -> None:
        """An earlier attempt may be answered late, so wait for an answer unique to this one."""
        mark = f"etwire{time.monotonic_ns() % 10**9}"
        self.serial.write(f"print({mark[:3]!r}+{mark[3:]!r})\x04".encode())
        # A program that filled the heap leaves no room to run even this.
        ends = {mark.encode(): b"\x04\x04", b"MemoryError": b"\x04"}
        heard = _read_until(self.serial, tuple(ends), self.timeout)
        if not (rest := [then for first, then in ends.items() if heard.endswith(first)]):
            raise TransportError
        self._expect(rest[0])

    def _why_no_prompt(self, heard: bytes) -> str:
        board = board_at(self.port)
        remedy = profile_for(self.port, self._options).firmware_help
        if b"waiting for download" in heard:
            return f"{self.port} is in its bootloader: reset the board without holding BOOT"
        if b"invalid header" in heard:
            return f"the board on {self.port} has no firmware: {remedy}"
        if board.role == "bootloader":
            return in_bootloader(board)
        if board.role == "data":
            return f"{self.port} is a data port, which has no REPL: give the board's other port"
        if not heard:
            return (
                f"no Python prompt on {self.port}, which is silent: reset the board in case it is "
                f"in its bootloader; if it has no Python firmware, {remedy}"
            )
        if sum(byte > 126 or byte == 0 for byte in heard) > len(heard) / 4:
            return f"{self.port} sends noise at {self.serial.baudrate} baud: give the right --baud"
        return (
            f"no Python prompt on {self.port}: if its program ignores Ctrl-C, reset the board; "
            f"if it has no Python firmware, {remedy}"
        )

    def _read_until(self, ending: bytes, timeout: float | None = None) -> bytes:
        return _read_until(self.serial, (ending,), timeout or self.timeout)

    def _expect(self, ending: bytes) -> None:
        if not self._read_until(ending).endswith(ending):
            raise TransportError

    def _parsed(self, output: bytes) -> Any:
        # CircuitPython's status bar, or a timer's print, may come first.
        for line in reversed(output.decode(errors="replace").splitlines()):
            with suppress(ValueError, SyntaxError):
                return ast.literal_eval(line.rpartition("\x1b\\")[2])
        raise EtwireError(f"{self.port} gave a garbled answer: check the cable, and try again")

    @contextmanager
    def _talking(self) -> Iterator[None]:
        try:
            yield
        except (TransportError, struct.error, serial.SerialTimeoutException):
            raise BoardLost(
                f"the board on {self.port} stopped answering: reset it, or allow more than "
                f"{self.timeout:g} s with --timeout"
            ) from None
        except OSError as error:
            raise BoardLost(
                f"lost {self.port}: the board was unplugged, or reset, as by a watchdog"
            ) from error
