"""How a capture tells its caller what is happening."""

from dataclasses import dataclass

from ..wire.live_profile import LiveFigures


@dataclass(frozen=True)
class LiveStatus:
    """A capture so far. Its boots and losses are those that `load` would find."""

    port: str
    is_connected: bool
    seconds: float
    bytes: int
    frames: int
    events: int
    runs: int  # blocks, other than "Default", that were seen from beginning to end
    boots: int
    ended: bool  # the tracer heard last has closed
    is_listening: bool  # a tracer takes commands
    lost_frames: int
    dropped_events: int  # by the board itself
    bytes_per_second: float  # these three cover the last two seconds
    events_per_second: float
    sending_share: float  # of the board's time
    link_capacity: float  # bytes a second
    top_spans: list[tuple[str, int, int]]  # name, count and total nanoseconds, most time first
    profile: LiveFigures | None = None  # if the board runs the profiler
    frames_before_capture: int = 0  # of those lost
    errors: int = 0  # that the board counted, apart from dropped events
    cut_boots: int = 0  # that a reset ended before their tracer closed
    whereabouts: str | None = None  # where the program is, once it has stayed there a while
    is_stuck: bool = False  # that place is neither a sleep, nor a wait for work, nor a main loop
    missing: list[str] | None = None  # once the port is closed: each kind of loss, as in a report


class Watcher:
    """Override the methods that you need. They are called on the thread that captures."""

    def connected(self, port: str) -> None:
        """The port is open, for the first time or again."""

    def text(self, text: str) -> None:
        """What the board printed, with control characters other than tab and LF spelled out."""

    def notice(self, line: str) -> None:
        """A reset, a lost port, or the likely cause of silence."""

    def status(self, status: LiveStatus) -> None:
        """Called about ten times a second."""
