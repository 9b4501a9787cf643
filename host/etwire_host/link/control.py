"""Steers a board's tracer while it is captured."""

import threading
from collections import defaultdict
from itertools import cycle

from etwire import control

from ..core.errors import UsageError
from ..model.filtering import Filter
from ..wire.commands import ANY_BOOT, SERIALS, Command, encode_command
from ..wire.host_notes import encode_note
from ..wire.monitor import LiveBoot, Monitor
from ..wire.raw import FIRST_NUMBERED, TRACK_BITS
from .outbox import Outbox
from .verdicts import as_flags, id_commands, name_commands

_OPENING_SERIAL = 0


class Control:
    """Sends commands to a board's tracer. Pass it to `capture` or `run_program`.

    Call its methods before or during the capture, from any thread. A call returns at once. Its
    command waits until the board says that it listens, and is then repeated until it is
    acknowledged. The pause, the levels and `filter`, which the board itself applies, are set again
    after each reset.

    With `insist`, a board that has sent nothing is asked whether it listens. That wakes a flight
    recorder, and any other board sees only a comment.
    """

    def __init__(self, filter: Filter | None = None, *, insist: bool = False) -> None:
        self._filter = filter or Filter()
        self._id_commands = id_commands(self._filter)
        self._insist = insist
        self._lock = threading.RLock()
        self._serials = cycle(range(_OPENING_SERIAL + 1, SERIALS))
        self._settings: dict[int, Command] = {}
        self._requests: list[Command] = []  # made while no tracer listens
        self._boot: LiveBoot | None = None
        self._outbox = self._greeting()
        self._judged: set[tuple[int, int]] = set()  # track and name number
        self._known = (0, 0)  # how many names and tracks that covers
        self._was_heard = False

    def pause(self) -> None:
        """Record nothing but blocks until `resume`. The trace gets a mark at each end."""
        self._set(control.PAUSE, Command(control.PAUSE))

    def resume(self) -> None:
        self._set(control.PAUSE, Command(control.RESUME))

    def set_debug_level(self, level: int) -> None:
        """For the hooks: 0 logs no values, 1 program outputs, 2 intermediate outputs too."""
        if level not in (0, 1, 2):
            raise UsageError(f"there is no debug level {level!r}: use 0, 1 or 2")
        self._set(control.DEBUG_LEVEL, Command(control.DEBUG_LEVEL, level))

    def set_profiling_level(self, level: int) -> None:
        """For the hooks: 0 profiles methods only, 1 operators too."""
        if level not in (0, 1):
            raise UsageError(f"there is no profiling level {level!r}: use 0 or 1")
        self._set(control.PROFILING_LEVEL, Command(control.PROFILING_LEVEL, level))

    def request_names(self) -> None:
        """Have the board announce all its names again."""
        self._request(Command(control.NAMES))

    def dump(self) -> None:
        """Have a flight recorder send what it holds."""
        self._request(Command(control.DUMP))

    @property
    def pending(self) -> int:
        """Commands that the board has not acknowledged."""
        with self._lock:
            if self._boot:
                return len(self._outbox.commands)
            unsent = 0 if self._was_heard else len(self._settings) + bool(self._filter)
            return unsent + len(self._requests)

    def _set(self, setting: int, command: Command) -> None:
        with self._lock:
            self._settings[setting] = command
            if self._boot:
                self._outbox.commands.append(command)

    def _request(self, command: Command) -> None:
        with self._lock:
            (self._outbox.commands if self._boot else self._requests).append(command)

    # What `capture` and `run_program` call

    def capture_head(self) -> bytes:
        """A note for the start of the capture, if the board is going to filter it."""
        if not self._filter:
            return b""
        return encode_note(
            "this capture was filtered at the source, from when a listening board acknowledged "
            f"it, by {as_flags(self._filter)}"
        )

    def opening_commands(self) -> list[bytes]:
        """The commands that need nothing from the board, for a tracer to obey as it is made."""
        with self._lock:
            unnamed = name_commands(self._filter, 0, {0: None})
            commands = [*self._settings.values(), *self._id_commands, *unnamed]
        return [encode_command(ANY_BOOT, _OPENING_SERIAL, *command) for command in commands]

    def exchange(self, monitor: Monitor, now: float) -> tuple[bytes, list[str]]:
        """What to send, given all that has been heard, and what to tell the user."""
        with self._lock:
            notices = self._take_acks()
            self._was_heard |= bool(monitor.boot and monitor.boot.is_listening)
            if monitor.listener is not self._boot:
                self._turn_to(monitor.listener)
            if self._boot:
                self._judge_new_names(self._boot)
                return self._outbox.due(now, self._boot.root_frames), notices
            may_greet = self._insist and not monitor.frames
            return (self._outbox.due(now, 0) if may_greet else b""), notices

    def _take_acks(self) -> list[str]:
        notices = []
        while self._boot and self._boot.acks:
            ack = self._boot.acks.popleft()
            if self._outbox.take_ack(ack) and not ack.done:
                notices.append(
                    "the board has no flight recorder to dump: give its Tracer a FlightRecorder"
                    if ack.command == control.DUMP
                    else f"the board refused command {ack.command}: update it with `etwire flash`"
                )
        return notices

    def _greeting(self) -> Outbox:
        outbox = Outbox(ANY_BOOT, self._serials)
        outbox.commands.append(Command(control.HELLO))
        return outbox

    def _turn_to(self, boot: LiveBoot | None) -> None:
        if self._boot:
            once = (control.NAMES, control.DUMP)
            self._requests += [each for each in self._outbox.commands if each.code in once]
        self._boot = boot
        if boot is None:
            return
        self._outbox = Outbox(boot.id, self._serials)
        self._judged, self._known = set(), (0, 0)
        commands = self._outbox.commands
        commands += [*self._settings.values(), *self._id_commands, *self._requests]
        self._requests = []
        if self._filter and boot.first:  # its names went by before the host attached
            commands.append(Command(control.NAMES))

    def _judge_new_names(self, boot: LiveBoot) -> None:
        known = len(boot.names), len(boot.statuses)
        if not self._filter or known == self._known:
            return
        self._known = known
        announced: dict[tuple[int, int], str | None] = {(track, 0): None for track in boot.statuses}
        for key, name in boot.names.items():
            announced[divmod(key, 1 << TRACK_BITS)[::-1]] = name
        by_track: dict[int, dict[int, str | None]] = defaultdict(dict)
        for track, number in announced.keys() - self._judged:
            if number < FIRST_NUMBERED:
                by_track[track][number] = announced[track, number]
        self._judged.update(announced)
        for track, names in by_track.items():
            self._outbox.commands += name_commands(self._filter, track, names)
