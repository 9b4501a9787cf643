"""Delivers commands to one tracer, in order, over a link that loses some. It does no I/O."""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from etwire import control

from ..wire.commands import COMMAND_SIZE, Command, encode_command
from ..wire.raw import Ack

INPUT_BUFFER = 128  # bytes: the smallest that a console has
_WINDOW = INPUT_BUFFER // COMMAND_SIZE
_RETRY_SECONDS = 0.5
_FRAMES_TO_ANSWER = 2  # the first may have left the board before the command arrived


class _Sent(NamedTuple):
    serial: int
    code: int
    attempt: int
    time: float
    frames: int  # that the board had sent by then


class Outbox:
    """If a command is lost, it and all after it are sent again. Each is safe to obey twice."""

    def __init__(self, boot: int, serials: Iterator[int]) -> None:
        self.commands: deque[Command] = deque()  # not yet acknowledged
        self._boot = boot
        self._serials = serials
        self._flight: deque[_Sent] = deque()  # what may be in the board's input buffer
        self._attempt = 0
        self._sent = 0  # how many of `commands` this attempt has sent

    def take_ack(self, ack: Ack) -> Command | None:
        """The command that this completes, if any."""
        if not any((sent.serial, sent.code) == (ack.serial, ack.command) for sent in self._flight):
            return None
        while (sent := self._flight.popleft()).serial != ack.serial:
            if sent.attempt == self._attempt:
                self._start_over()
        if sent.attempt != self._attempt:
            return None
        self._sent -= 1
        return self.commands.popleft()

    def due(self, now: float, frames: int) -> bytes:
        """What to send now. `frames` counts those before which the board has read its input."""
        if self._flight and now - self._flight[-1].time >= _RETRY_SECONDS:
            if frames - self._flight[-1].frames >= _FRAMES_TO_ANSWER:
                self._flight.clear()
            # A quiet board may only be busy, so silence does not mean that its input buffer has
            # emptied.
            if len(self._flight) < _WINDOW and (not self._flight or self._sent):
                self._start_over()
        lines = []
        while self._sent < len(self.commands) and len(self._flight) < _WINDOW:
            command = self.commands[self._sent]
            if self._sent and command.code == control.USE_ID_VERDICTS:
                break  # a table with an entry missing would mute the wrong ids
            serial = next(self._serials)
            self._flight.append(_Sent(serial, command.code, self._attempt, now, frames))
            self._sent += 1
            lines.append(encode_command(self._boot, serial, *command))
        return b"".join(lines)

    def _start_over(self) -> None:
        self._attempt += 1
        self._sent = 0
