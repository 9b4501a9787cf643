"""What a board tells of how a boot began and ended. Each is one of a Profile's facts."""

from dataclasses import dataclass

from .profile import Function

RESET_CAUSE = "reset_cause"  # the firmware's names for it, such as WDT_RESET
RESET_CALL = "reset_call"  # what the program called to end the boot, such as machine.deepsleep
TRACEBACK = "traceback"  # a Traceback

# Among a Boot's facts, which are numbers.
CAUSE_PREFIX = "reset "  # A tracer tells the cause as the rest of a fact's name.
RESTARTS = "restarts"  # The program ended by resetting the board, so another boot will follow.
# When the host interrupted the program or stopped listening: the time of the last frame that it
# had heard, and for how long it had heard none. A Profile's facts have them too.
STOPPED, SILENT_NS = "stopped", "silent_ns"


@dataclass(frozen=True, slots=True)
class Traceback:
    """The exception that ended the script."""

    kind: str  # the name of its class
    message: str  # its last line, as the board would print it
    frames: tuple[tuple[Function, int | None], ...]  # each with its line; innermost last
