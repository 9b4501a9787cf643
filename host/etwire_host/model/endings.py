"""What a board reports about how a boot began and ended. These are keys of `Profile.facts`."""

from dataclasses import dataclass

import numpy as np

from .columns import Column, Table, column
from .profile import Function

RESET_CAUSE = "reset_cause"  # the firmware's names for it, such as WDT_RESET
RESET_CALL = "reset_call"  # what the program called to end the boot, such as machine.deepsleep
TRACEBACK = "traceback"  # a Traceback

# `Boot.facts` holds only numbers.
CAUSE_PREFIX = "reset "  # So a tracer puts the cause in the fact's name, after this.
CUT_OFF = "cut_off"  # The host saw the board reset or vanish while the script ran.
RESTARTS = "restarts"  # The program ended by resetting the board, so another boot will follow.
# These are set if the host interrupted the program or stopped listening. They hold the time of the
# last frame that it received, and for how long it then received none. They are keys of both
# `Boot.facts` and `Profile.facts`.
STOPPED, SILENT_NS = "stopped", "silent_ns"


@dataclass(frozen=True, slots=True)
class Traceback:
    """The exception that ended the script."""

    kind: str  # the name of its class
    message: str  # its last line, as the board would print it
    frames: tuple[tuple[Function, int | None], ...]  # each with its line; innermost last


@dataclass(frozen=True, eq=False)
class Awaits(Table):
    """For how long tasks had been at a marked await, without one getting past it."""

    time: Column = column(np.int64)
    stack: Column = column(np.int32)  # just the await's function and line
    waited: Column = column(np.int64)  # 0 once no task is there
