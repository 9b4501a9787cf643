"""What surrounds a command: its streams, its signals, and the one place that prints errors."""

import _thread
import atexit
import errno
import gc
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from typing import Any, TextIO, cast

from ..core.errors import EtwireError, UsageError
from ..core.files import is_closed_pipe
from .console import tell

_ENDING_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")
_OUT_OF_MEMORY = "out of memory: free some, or read part of a trace with --time, --runs or --boot"


def exit_status_of(command: Callable[[], int]) -> int:
    # NumPy's BLAS reserves memory for a thread on each core, and etwire would use none of them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(100_000)  # Imports and readers make many objects that all stay in use.
    atexit.register(gc.freeze)  # Collecting them at the exit would take a tenth of a short report.
    with (
        redirect_stdout(cast(TextIO, _Output(sys.stdout, "standard output"))),
        redirect_stderr(cast(TextIO, _Output(sys.stderr, None))),
        _signals_as_interrupts() as received,
    ):
        try:
            try:
                return command()
            finally:
                sys.stdout.flush()
        except (KeyboardInterrupt, Exception) as error:
            if received:  # A library may have turned the interrupt into an error of its own.
                return 128 + received[0]
            message = _message_for(error)
            if message is None:
                raise
            status = 2 if isinstance(error, UsageError) else 1
        tell("error", message)  # By now the failed command's memory is free again.
        return status


def _message_for(error: BaseException) -> str | None:
    """The one-line message for an error, or None for a bug in etwire, which needs its traceback."""
    if isinstance(error, EtwireError):
        return str(error)
    if isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM:
        return _OUT_OF_MEMORY
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}" if error.filename else str(error)
    # This is how a library fails to load when memory has run out.
    if isinstance(error, ImportError):
        cause = str(error.__cause__ or error).strip().splitlines()[-1]
        return f"cannot load a library: {cause}; free some memory, or install etwire again"
    if isinstance(error, RecursionError):
        return "an input is nested too deeply for Python to follow"
    return None


@contextmanager
def _signals_as_interrupts() -> Iterator[list[int]]:
    """Makes each fatal signal act as Ctrl-C does, so that unfinished files are removed."""
    received: list[int] = []

    def interrupt(number: int, frame: object) -> None:
        received.append(number)
        raise KeyboardInterrupt

    def interrupt_again(error: "sys.UnraisableHookArgs") -> None:
        """Python drops an exception that strikes in a finalizer, and each import runs one."""
        if received and error.exc_type is KeyboardInterrupt:
            timer = threading.Timer(0.02, _thread.interrupt_main, [received.pop()])
            timer.daemon = True
            timer.start()
        else:
            report_unraisable(error)

    report_unraisable, sys.unraisablehook = sys.unraisablehook, interrupt_again
    is_main = threading.current_thread() is threading.main_thread()
    numbers = [getattr(signal, name) for name in _ENDING_SIGNALS if hasattr(signal, name)]
    heeded = [n for n in numbers if is_main and signal.getsignal(n) not in (signal.SIG_IGN, None)]
    before = {number: signal.signal(number, interrupt) for number in heeded}
    try:
        yield received
    finally:
        sys.unraisablehook = report_unraisable
        for number, handler in before.items():
            signal.signal(number, handler)


class _Output:
    """A stream that ignores a closed pipe, so `report --strict | head` keeps its status."""

    def __init__(self, stream: TextIO | None, name: str | None) -> None:
        """Other errors are raised with `name` in their message, or ignored if it is None."""
        self._stream = stream or open(os.devnull, "w")  # noqa: SIM115
        self._name = name

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        self._attempt(self._stream.write, text)
        return len(text)

    def flush(self) -> None:
        self._attempt(self._stream.flush)

    def _attempt(self, action: Callable[..., object], *arguments: str) -> None:
        try:
            action(*arguments)
        except OSError as error:
            with suppress(OSError), open(os.devnull, "w") as nowhere:
                os.dup2(nowhere.fileno(), self._stream.fileno())
            if self._name and not is_closed_pipe(error):
                raise EtwireError(f"cannot write to {self._name}: {error.strerror}") from error
