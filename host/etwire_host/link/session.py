"""Carries one stream from a port into a capture. Both `capture` and `run` use it."""

import math
import threading
import time
from collections import deque
from dataclasses import dataclass

import serial

from ..boards.discovery import USB_BYTES_PER_SECOND, Board, find_boards, link_capacity
from ..core.errors import UsageError
from ..core.text import counted
from ..model.endings import CUT_OFF
from ..wire.host_notes import encode_boot_facts
from ..wire.monitor import Monitor
from .board_text import BoardText
from .capture_file import CaptureFile
from .control import Control
from .diagnosis import explain_silence
from .receiver import Receiver
from .watcher import LiveStatus, Watcher
from .whereabouts import Whereabouts

_STEP_SECONDS = 0.02
_STATUS_SECONDS = 0.1
_RATE_SECONDS = 2
# After this long, the user is told of silence, or of a board that does not listen.
_PATIENCE_SECONDS = 3
_RECENT_TEXT = 2048
_STALE_SECONDS = 2.0  # of silence, after which an unfinished frame is given up


@dataclass(frozen=True)
class Limits:
    """When to stop."""

    duration: float | None = None
    runs: int | None = None
    stop: threading.Event | None = None

    def __post_init__(self) -> None:
        if self.duration is not None and not self.duration > 0:
            raise UsageError(f"the duration is {self.duration:g}: give seconds, above 0")
        if self.runs is not None and self.runs < 1:
            raise UsageError(f"the number of runs is {self.runs}: give 1 or more")


class Session:
    def __init__(
        self, file: CaptureFile, limits: Limits, control: Control | None, watcher: Watcher
    ) -> None:
        self.monitor = Monitor()
        self.monitor.feed(file.head)  # the names of probed functions, which the board never sends
        self.monitor.bytes = 0
        self._whereabouts = Whereabouts(self.monitor)
        self._parting_note = b""
        self.receiver: Receiver | None = None
        self.board = Board(None)
        self._file, self._limits, self._control, self._watcher = file, limits, control, watcher
        self._text = BoardText()
        self._recent_text = b""
        self._baud = 0
        self._capacity = USB_BYTES_PER_SECOND
        self._began = self._status_due = time.monotonic()
        self._samples: deque[tuple[float, int, int, int]] = deque()
        self._boots_told = 1
        self._uncounted = 0.0
        self._stale_at = math.inf
        self._may_remark = self._is_steering = True

    @property
    def seconds(self) -> float:
        """Since the port first opened; until then, since the wait for it began."""
        return time.monotonic() - self._began

    def start_duration(self) -> None:
        """The program starts only now."""
        self._uncounted = self.seconds

    def discount(self, seconds: float) -> None:
        """Leave out of the duration some time in which the program did not run."""
        self._uncounted += seconds

    @property
    def is_stopped(self) -> bool:
        """The user has asked for the end."""
        return self._limits.stop is not None and self._limits.stop.is_set()

    @property
    def is_over(self) -> bool:
        limits = self._limits
        return (
            self.is_stopped
            or (limits.duration is not None and self.seconds - self._uncounted >= limits.duration)
            or (limits.runs is not None and self.monitor.runs >= limits.runs)
        )

    def attach(self, port: serial.Serial, board: Board) -> None:
        if self.board.port is None:
            self._began = time.monotonic()
            self._samples.clear()
        self.board, self._baud = board, port.baudrate
        self._capacity = link_capacity(board, port.baudrate)
        self.receiver = Receiver(port, self._file.write)
        self._watcher.connected(str(port.port))

    def note_the_stop(self, only_if_silent: bool = False) -> None:
        """The host is about to interrupt the program, or to stop listening to it.

        A board that is still sending may be in the middle of a frame, which the note would damage.
        """
        is_silent = self._stale_at == math.inf
        if self.receiver and not self._parting_note and (is_silent or not only_if_silent):
            self._parting_note = self._whereabouts.parting_note(self.seconds)

    def note_the_cut(self) -> None:
        """The board has been reset, or lost, in the middle of the script."""
        boot = self.monitor.boot
        if boot and not (boot.ended or self._parting_note):
            self._parting_note = b"\n" + encode_boot_facts(boot.id, {CUT_OFF: 1})

    def detach(self) -> bytes:
        """Stop reading. Returns the text among the last bytes; the caller closes the port."""
        receiver, self.receiver = self.receiver, None
        text = b""
        if receiver:
            receiver.stop()
            while not receiver.is_finished:
                text += self._feed(receiver.take())
        if note := self._parting_note:  # Only now is there no other writer.
            self._parting_note = b""
            self._file.write(note)
        return text + self._feed(b"", is_last=True)

    def step(self, console: Receiver | None = None) -> bytes:
        """Wait a moment, and deal with what has arrived. Returns the text among it.

        `console` is where the board's requests arrive, if that is another port.
        """
        if not self.receiver:
            time.sleep(_STEP_SECONDS)
        elif not self.receiver.has_more:
            (console or self.receiver).wait(_STEP_SECONDS)
        data = self.receiver.take() if self.receiver else b""
        text, now = self._feed(data), time.monotonic()
        if data:
            self._stale_at = now + _STALE_SECONDS
        elif now >= self._stale_at:  # the frame was cut short, and may be holding back text
            self._stale_at = math.inf
            text += self._remembered(self.monitor.flush())
        if self._control and self.receiver:
            commands, notices = self._control.exchange(self.monitor, now)
            self.receiver.send(commands if self._is_steering else b"")
            for line in notices:
                self._watcher.notice(line)
        if now >= self._status_due:
            self._status_due = now + _STATUS_SECONDS
            status = self.status()
            for line in self._whereabouts.take_news():
                self._watcher.notice(line)
            self._watcher.status(status)
        return text

    def stop_steering(self) -> None:
        self._is_steering = False

    def show(self, text: bytes, is_last: bool = False) -> None:
        if shown := self._text.feed(text, is_last):
            self._watcher.text(shown)

    def remark_on_progress(self) -> None:
        """Tell of new boots, and once of a stream that is not what the user is waiting for."""
        if self.monitor.boots > self._boots_told:
            self._boots_told = self.monitor.boots
            self._watcher.notice(f"a new tracer has started: this is boot {self._boots_told}")
        if self._may_remark and self.receiver and self.seconds >= _PATIENCE_SECONDS:
            self._may_remark = False
            if not self.monitor.frames:
                self._watcher.notice(self.why_no_frames())
            elif not self.monitor.listener:
                self.remark_on_commands()

    def remark_on_commands(self) -> None:
        if self._control and (pending := self._control.pending):
            cause = "a board reads them only while it traces, and if its link goes both ways"
            if not (self.monitor.boot and self.monitor.boot.is_listening):
                cause = "it does not listen until its program calls tracer.enable_control()"
            self._watcher.notice(
                f"the board has not acknowledged {counted(pending, 'command')}: {cause}"
            )

    def why_no_frames(self) -> str:
        other = sibling_of(self.board)
        return explain_silence(
            str(self.board.port),
            self._baud,
            self._recent_text,
            self.monitor.damaged_frames,
            other.port if other else None,
        )

    def status(self) -> LiveStatus:
        monitor, samples = self.monitor, self._samples
        samples.append((self.seconds, monitor.bytes, monitor.events, monitor.sending_ns))
        while samples[-1][0] - samples[0][0] > _RATE_SECONDS and len(samples) > 2:
            samples.popleft()
        seconds, count, events, sending = (
            b - a for a, b in zip(samples[0], samples[-1], strict=True)
        )
        seconds = max(seconds, _STATUS_SECONDS)
        if seconds > 1 and count / seconds > 1.5 * self._capacity:
            self._capacity = USB_BYTES_PER_SECOND  # the baud rate means nothing on this port
        profile = monitor.profile.figures()
        whereabouts, is_stuck = self._whereabouts.at(self.seconds, self.receiver is not None)
        return LiveStatus(
            port=self.board.port or "",
            is_connected=self.receiver is not None,
            seconds=self.seconds,
            bytes=monitor.bytes,
            frames=monitor.frames,
            events=monitor.events,
            runs=monitor.runs,
            boots=monitor.boots,
            ended=monitor.ended,
            is_listening=monitor.listener is not None,
            lost_frames=monitor.lost_frames,
            dropped_events=monitor.dropped_events,
            bytes_per_second=count / seconds,
            events_per_second=events / seconds,
            sending_share=min(1.0, sending / 1e9 / seconds),
            link_capacity=self._capacity,
            top_spans=monitor.top_spans(),
            profile=profile,
            whereabouts=whereabouts,
            is_stuck=is_stuck,
            frames_before_capture=monitor.frames_before_capture,
            errors=monitor.errors,
            cut_boots=monitor.cut_boots,
            missing=None if self.receiver else monitor.missing(),
        )

    def _feed(self, data: bytes, is_last: bool = False) -> bytes:
        return self._remembered(self.monitor.feed(data, is_last) if data or is_last else b"")

    def _remembered(self, text: bytes) -> bytes:
        self._recent_text = (self._recent_text + text)[-_RECENT_TEXT:]
        return text


def ports_of(board: Board) -> list[Board]:
    """The ports that this same board has now, whatever they are called."""
    identity = board.usb_id, board.serial_number
    found = find_boards(everything=True) if board.serial_number else []
    return [each for each in found if (each.usb_id, each.serial_number) == identity]


def sibling_of(board: Board) -> Board | None:
    """A console's data port, or a data port's console."""
    return next((each for each in ports_of(board) if each.role != board.role), None)
