"""Says where a program is, while it stays in one place."""

from ..analysis.stalls import PATIENCE_NS, StallWatch, State, Stay
from ..core.text import duration
from ..model.endings import RESET_CALL, SILENT_NS, STOPPED
from ..model.profile import Profile
from ..wire.host_notes import encode_boot_facts
from ..wire.monitor import Monitor

_DOING = {State.SLEEPING: "asleep", State.IDLE: "waiting for work", State.RUNNING: "busy"}


class Whereabouts:
    """A board that is stuck may send nothing, so the host's clock measures its silence."""

    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self._watch = StallWatch()
        self._board_time = self._frames = 0
        self._heard_at = 0.0
        self._has_ended = False
        self._told: set[object] = set()
        self._news: list[str] = []
        monitor.profile.listener = self._add

    def at(self, seconds: float, is_connected: bool) -> tuple[str | None, bool]:
        """A line for the live view, if the program has stayed put, and whether it is stuck."""
        if not is_connected or self._has_ended or self._monitor.ended:
            return None, False
        now = self._board_time + self._silence_ns(seconds)
        stay = self._watch.stay(now)
        if stay is None or now - stay.since < PATIENCE_NS:
            return None, False
        # With no word from the board, the program may have gone on from there.
        is_lost = stay.state == State.RUNNING and now - self._board_time >= PATIENCE_NS
        line = _described(stay, now, is_lost)
        # Each place is announced once, and a place where the program works or idles is not
        # announced.
        if stay.state not in (State.RUNNING, State.IDLE) and stay.frames not in self._told:
            self._told.add(stay.frames)
            self._news.append(line)
        return line, stay.state.is_stuck

    def parting_note(self, seconds: float) -> bytes:
        """A host frame that tells a report when the program was stopped, or left to run on."""
        self._monitor.profile.figures()
        if (boot := self._monitor.profile.open_boot) is None:
            return b""
        facts = {STOPPED: self._board_time, SILENT_NS: self._silence_ns(seconds)}
        return b"\n" + encode_boot_facts(boot, facts)

    def _silence_ns(self, seconds: float) -> int:
        if self._monitor.frames != self._frames:
            self._frames, self._heard_at = self._monitor.frames, seconds
        return round((seconds - self._heard_at) * 1e9)

    def take_news(self) -> list[str]:
        news, self._news = self._news, []
        return news

    def _add(self, piece: Profile | None) -> None:
        if piece is None:
            self._watch, self._has_ended = StallWatch(), False
        else:
            self._watch.add(piece)
            self._board_time, self._has_ended = (
                piece.end,
                bool({"raised", RESET_CALL} & piece.facts.keys()),
            )


def _described(stay: Stay, now: int, is_lost: bool) -> str:
    *callers, (function, line) = stay.frames
    place = f" ({function.file}:{line or function.line})" if function.file else ""
    called = f", called from {callers[-1].function.name}" if callers else ""
    if is_lost:
        return f"silent for {duration(now - stay.since)}, and last seen in {function.name}{place}"
    doing = _DOING.get(stay.state, "stuck")
    return f"{doing} for {duration(now - stay.since)} in {function.name}{place}{called}"
