"""A script that has started on a board, followed to its end."""

import re
import time
from contextlib import suppress
from dataclasses import dataclass

import serial

from ..boards.discovery import Board
from ..boards.repl import CTRL_C, NoAnswer, Repl
from ..wire.monitor import Monitor
from .launch import Launch
from .receiver import Receiver
from .script_output import ScriptOutput
from .session import Session
from .watcher import LiveStatus, Watcher

_CLEAN_UP_SECONDS = 2.0  # after which the user is told why the script has not ended
_DRAIN_SECONDS = 0.3  # of silence on a second port, after the script has ended
_RESET_SECONDS = 5.0  # for the last frames of a script that resets the board
_LAST_CHANCE_SECONDS = 2.0
_STARTING_SECONDS = 10.0  # after its latest import from the host, for which a script is starting
_NEXT_SEND_SECONDS = 0.4  # A profiler that is running sends more often than this.
_QUIET_SECONDS = 0.015  # without a byte, after which a send is over
CLEAN_UP_LIMIT_SECONDS = 30.0  # so that a run which nobody watches still ends
_WAS_RESET = "the board was reset while the script ran"


@dataclass(frozen=True)
class RunResult:
    status: LiveStatus
    failure: str | None  # one line, if the script raised, exited with an error or was cut off
    was_interrupted: bool  # by a limit, `stop` or Ctrl-C; that is no failure
    was_starting: bool = False  # it ended soon after it had loaded its modules


class PauseBetweenSends:
    """Finds a moment for Ctrl-C just after a send. One that lands in a send loses its frame."""

    def __init__(self) -> None:
        self._give_up_at: float | None = None
        self._heard_at: float | None = None
        self._bytes = 0

    def has_come(self, monitor: Monitor, now: float) -> bool:
        if monitor.profile.open_boot is None:
            return True
        if self._give_up_at is None:
            self._give_up_at = now + _NEXT_SEND_SECONDS
        elif monitor.bytes > self._bytes:
            self._heard_at = now
        self._bytes = monitor.bytes
        is_quiet = self._heard_at is not None and now - self._heard_at >= _QUIET_SECONDS
        return is_quiet or now >= self._give_up_at


class RunningScript:
    """It is interrupted once. A second Ctrl-C would cut its clean-up short, so the user decides."""

    def __init__(
        self, repl: Repl, session: Session, launch: Launch, output: ScriptOutput, watcher: Watcher
    ) -> None:
        self._repl, self._session, self._launch = repl, session, launch
        self._output, self._watcher = output, watcher
        self._console: Receiver | None = None  # if the session is on another port
        self._console_monitor = Monitor()
        self._interrupted_at: float | None = None
        self._insisted_at: float | None = None
        self._reset_at: float | None = None
        self._by_hand = self._has_said_why = self._has_sent_ctrl_c = False
        self._pause = PauseBetweenSends()

    def follow(self, link: serial.Serial, board: Board) -> RunResult:
        """`link` is the port on which the trace comes out."""
        session = self._session
        session.attach(link, board)
        if link is not self._repl.serial:
            self._console = Receiver(self._repl.serial, None)
        try:
            cut_off = self._until_end()
            self._drain()
            if cut_off:
                session.note_the_cut()
            if self._console and session.receiver and session.receiver.is_finished:
                cut_off = cut_off or f"lost {board.port}, so the trace stops early"
        except BaseException:
            if self._interrupted_at is None:
                self._interrupt()  # such as a full disk: do not leave the script running
            raise
        finally:
            if self._console:
                self._console.stop()
            self._take_text(session.detach())
        session.show(self._output.rest())
        if self._output.has_restarted:
            self._leave_to_its_own_program()
        failure = self._tell_of_end() or cut_off
        was_starting = time.monotonic() - self._launch.loaded_at < _STARTING_SECONDS
        return RunResult(session.status(), failure, self._interrupted_at is not None, was_starting)

    def why_no_frames(self) -> str:
        if self._console_monitor.frames:
            return (
                f"the trace went to the console, and is lost: pass --trace-port {self._repl.port}"
            )
        return (
            "no trace came: the script made no Tracer, or gave it a sink on another port "
            "(see --trace-port), or the board has the --disabled build"
        )

    def _until_end(self) -> str | None:
        """Why the script did not reach its own end, if it did not."""
        console = self._console or self._session.receiver
        assert console
        while not self._output.has_ended:
            try:
                if console.is_finished:
                    return f"lost {self._repl.port}: the board was reset or unplugged"
                if self._has_gone_to_sleep():
                    self._repl.let_go()
                    return "the board was reset, or is in a deep sleep"
                if self._launch.resets.shows_one(self._session.monitor):
                    self._repl.let_go()
                    return _WAS_RESET
                if not self._bring_to_an_end():
                    return self._give_up()
                self._step()
            except KeyboardInterrupt:
                if self._insisted_at is not None:
                    raise
                if self._interrupted_at is None:
                    self._by_hand = True
                else:
                    self._insist(by_hand=True)
        if self._output.has_restarted:
            return _WAS_RESET
        if self._insisted_at is not None:
            return "the script was interrupted again, so its clean-up may not have finished"
        return None

    def _give_up(self) -> str:
        if self._has_sent_ctrl_c:
            return "the script ignores Ctrl-C, and is still running: reset the board"
        self._repl.let_go()
        return (
            "the script does not answer: either the board was reset without a word, and its "
            "main.py is left running, or the script ignores interrupts"
        )

    def _has_gone_to_sleep(self) -> bool:
        """A port on a USB bridge stays open through a deep sleep, which may last for hours."""
        now = time.monotonic()
        if self._session.monitor.is_resetting:
            self._reset_at = self._reset_at or now
        return self._reset_at is not None and now - self._reset_at > _RESET_SECONDS

    def _bring_to_an_end(self) -> bool:
        """Interrupts the script when that is due. False once there is nothing left to try."""
        session, now = self._session, time.monotonic()
        if self._insisted_at is not None:
            return now - self._insisted_at < _LAST_CHANCE_SECONDS
        if self._interrupted_at is None:
            self._by_hand |= session.is_stopped
            is_due = self._by_hand or (session.is_over and self._launch.has_begun)
            if is_due and self._pause.has_come(session.monitor, now):
                self._interrupt()
        elif session.is_stopped and not self._by_hand:
            self._insist(by_hand=True)
        elif now - self._interrupted_at >= CLEAN_UP_LIMIT_SECONDS:
            self._insist(by_hand=False)
        elif now - self._interrupted_at >= _CLEAN_UP_SECONDS and not self._has_said_why:
            self._has_said_why = True
            doubt = ", unless the board was reset without a word, and now runs its main.py"
            self._watcher.notice(
                f"waiting up to {CLEAN_UP_LIMIT_SECONDS:g} s for the script to finish its "
                f"clean-up{'' if self._has_sent_ctrl_c else doubt}: Ctrl-C interrupts that too"
            )
        return True

    def _interrupt(self, whatever_runs: bool = False) -> None:
        self._session.note_the_stop()
        self._session.stop_steering()  # CircuitPython drops what shares a packet with Ctrl-C
        self._launch.server.abandon()
        self._launch.was_interrupted = True
        keys = {self._launch.resets.interrupt}
        if whatever_runs or not self._launch.has_begun:  # The script may not have its key yet.
            keys.add(CTRL_C)
        self._has_sent_ctrl_c |= CTRL_C in keys
        self._send(b"".join(sorted(keys)))
        self._interrupted_at = self._interrupted_at or time.monotonic()

    def _insist(self, by_hand: bool) -> None:
        self._insisted_at = time.monotonic()
        self._interrupt(whatever_runs=by_hand)

    def _send(self, data: bytes) -> None:
        if console := self._console or self._session.receiver:
            console.send(data)

    def _step(self) -> None:
        self._take_text(self._session.step(self._console))
        if self._console:
            self._take_console_text(self._console_monitor.feed(self._console.take()))

    def _take_text(self, text: bytes) -> None:
        if self._console:
            self._session.show(text)
        else:
            self._take_console_text(text)

    def _take_console_text(self, text: bytes) -> None:
        session, launch, now = self._session, self._launch, time.monotonic()
        had_begun = launch.has_begun
        text, answer = launch.server.feed(text, now)
        if not self._output.has_ended:
            self._send(answer)
        waited = launch.server.take_waited()
        if had_begun:
            session.discount(waited)
        else:
            session.start_duration()
        session.show(self._output.feed(text, now))
        if self._output.take_dropped_interrupt() and self._interrupted_at is not None:
            self._interrupt()
        while launch.notes:
            self._watcher.notice(launch.notes.pop(0))

    def _drain(self) -> None:
        """A second port may lag behind the console."""
        monitor = self._session.monitor
        count, heard = monitor.bytes, time.monotonic()
        latest = heard + 10 * _DRAIN_SECONDS  # something else may be writing there
        while self._console and time.monotonic() < min(latest, heard + _DRAIN_SECONDS):
            self._step()
            if monitor.bytes > count:
                count, heard = monitor.bytes, time.monotonic()

    def _leave_to_its_own_program(self) -> None:
        """A board can restart without a word, and then it was its main.py that Ctrl-C stopped."""
        if self._output.is_at_prompt and self._has_sent_ctrl_c:
            with suppress(NoAnswer):
                self._repl.enter(soft_reset=False)
                self._repl.restart_program()
                self._watcher.notice("the board's own program was interrupted, and is restarted")
        self._repl.let_go()

    def _tell_of_end(self) -> str | None:
        """Show the traceback, and say how the script failed, if it did."""
        traceback = self._output.traceback or b""
        lines = traceback.decode(errors="replace").splitlines()
        last = next((line for line in reversed(lines) if re.match(r"[\w.]+(:|$)", line)), "")
        is_ours = last.startswith("KeyboardInterrupt") and self._interrupted_at is not None
        is_wanted = self._by_hand or self._insisted_at is not None
        self._session.show(b"" if is_ours and not is_wanted else traceback, is_last=True)
        if traceback and not is_ours:
            return f"the script raised {last.rstrip(': ')}"
        if self._launch.exit_status is not None:
            return f"the script exited with {self._launch.exit_status}"
        return None
