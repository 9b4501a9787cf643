"""Gives the simulated board a Ctrl-C in the way that firmware does.

Firmware marks a KeyboardInterrupt as pending, and the interpreter raises it between two bytecodes.
The unix port raises it from its SIGINT handler instead, wherever the C code is. That can leave a
mutex held or the heap locked, and the interpreter then hangs or allocates no more. So on Linux the
exception is marked as pending in the process's memory, at a place that simulated_start.py has
found and tested. Elsewhere SIGINT has to do.
"""

import os
import signal
import sys
from contextlib import suppress
from pathlib import Path


class CtrlC:
    def __init__(self, pid: int, layout: bytes) -> None:
        """`layout` is what simulated_start.py reported, which is empty if it found nothing."""
        self._pid = pid
        self._memory: int | None = None
        self._is_pending = False
        if layout and sys.platform == "linux":
            self._width, self._slot, self._exception, self._waker = map(int, layout.split())
            with suppress(OSError):  # A hardened system forbids this.
                self._memory = os.open(f"/proc/{pid}/mem", os.O_RDWR)

    def close(self) -> None:
        if self._memory is not None:
            os.close(self._memory)

    def strike(self, at_prompt: bool) -> bool:
        """Interrupts the program. False if the board would take Ctrl-C as an ordinary byte."""
        if sys.platform != "linux":  # a wrong guess only restarts the board
            if not at_prompt:
                os.kill(self._pid, signal.SIGINT)
            return not at_prompt
        # The process stands still, so that its program cannot end between the look and the blow.
        os.kill(self._pid, signal.SIGSTOP)
        try:
            state = os.waitid(os.P_PID, self._pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
            if not (state and state.si_code == os.CLD_STOPPED and self._handles_sigint()):
                return False
            if not self._mark_as_pending():
                os.kill(self._pid, signal.SIGINT)
            return True
        finally:
            os.kill(self._pid, signal.SIGCONT)

    def remind(self) -> None:
        """Ends any wait in a system call, until the interpreter has taken the exception."""
        if self._is_pending and self._memory is not None:
            self._is_pending = any(os.pread(self._memory, self._width, self._slot))
            if self._is_pending:
                os.kill(self._pid, self._waker)

    def _handles_sigint(self) -> bool:
        """MicroPython handles SIGINT just while a board would take Ctrl-C as an interrupt."""
        caught = Path(f"/proc/{self._pid}/status").read_text().partition("SigCgt:")[2].split()[0]
        return bool(int(caught, 16) >> signal.SIGINT - 1 & 1)

    def _mark_as_pending(self) -> bool:
        if self._memory is None:
            return False
        # The exception's third word points to the traceback of the last time that it was raised.
        words = {self._exception + 2 * self._width: 0, self._slot: self._exception}
        try:
            for address, word in words.items():
                os.pwrite(self._memory, word.to_bytes(self._width, sys.byteorder), address)
        except OSError:
            return False
        self._is_pending = True
        return True
