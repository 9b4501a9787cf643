"""Work on a board that may reset in the middle of it, most often because of its watchdog.

A watchdog that the board's program started outlives Ctrl-C and a soft reset, and the program is
no longer there to feed it.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from ..core.options import Options
from ..core.text import counted
from .discovery import NoBoard
from .port import PortError
from .profiles import CIRCUITPYTHON
from .repl import BoardError, BoardLost, Repl

T = TypeVar("T")

_MOST_FRUITLESS = 3  # attempts in a row that get no further
_RETRY_SECONDS = 0.1

_WAS_WATCHDOG = "(lambda m:m.reset_cause()==m.WDT_RESET)(__import__('machine'))"
_WAS_WATCHDOG_ON_CIRCUITPYTHON = (
    "(lambda m:m.cpu.reset_reason==m.ResetReason.WATCHDOG)(__import__('microcontroller'))"
)
# The program's own WDT object is gone, but a new one feeds the same watchdog. Some ports take no
# time-out, or cannot change it.
_FEED = """\
try:__import__('machine').WDT(timeout=8000).feed()
except (TypeError,ValueError):__import__('machine').WDT().feed()
"""
_FEED_ON_CIRCUITPYTHON = "__import__('microcontroller').watchdog.feed()"


class Resumer:
    """Repeats work that is cut short, for as long as each attempt gets further."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._resets = self._fruitless = 0
        self._was_watchdog = False
        self._last = BoardLost()

    def run(self, work: Callable[[], T]) -> T:
        """`work` must get its board from `connect`, and call `made_progress` as it goes."""
        while True:
            try:
                return work()
            except BoardLost as lost:
                self._resets += 1
                self._fruitless += 1
                self._last = lost
                if self._fruitless > _MOST_FRUITLESS:
                    raise BoardLost(self._why_given_up()) from None

    def made_progress(self) -> None:
        self._fruitless = 0

    def connect(self) -> Repl:
        if not self._resets:
            return Repl.connect(self._options)
        repl = self._reconnect()
        try:
            # This is done before the soft reset, which on some ports replaces the cause of the last
            # reset.
            is_circuitpython = repl.eval("__import__('sys').implementation.name") == CIRCUITPYTHON
            with suppress(BoardError):
                question = _WAS_WATCHDOG_ON_CIRCUITPYTHON if is_circuitpython else _WAS_WATCHDOG
                self._was_watchdog |= repl.eval(question)
            if self._was_watchdog:
                repl.keep_alive(_FEED_ON_CIRCUITPYTHON if is_circuitpython else _FEED)
            repl.enter()
        except BaseException:
            repl.close()
            raise
        return repl

    @property
    def notes(self) -> list[str]:
        if not self._resets:
            return []
        times = counted(self._resets, "time")
        if self._was_watchdog:
            return [f"the board's watchdog reset it {times}, so flash fed it and carried on"]
        return [f"the board was lost {times}, and flash carried on: check its cable and its power"]

    def _reconnect(self) -> Repl:
        deadline = time.monotonic() + self._options.timeout
        while True:
            try:
                return Repl.connect(self._options, soft_reset=False)
            except (NoBoard, PortError):  # a port that has just appeared may also be busy
                if time.monotonic() > deadline:
                    self._fruitless = _MOST_FRUITLESS
                    raise self._last from None
                time.sleep(_RETRY_SECONDS)

    def _why_given_up(self) -> str:
        cause = str(self._last)
        if self._was_watchdog:
            cause = "the board's watchdog keeps resetting it: rename the program that starts it"
        return f"{cause}; the next flash resumes from here"
