"""What `capture` and `run` show: the board's prints and, on a terminal, figures below them."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from rich.console import Console
from rich.live import Live
from rich.text import Text

from ..core.files import is_closed_pipe
from ..core.text import byte_size, counted, duration, encodable, printable
from ..link.control import Control
from ..link.watcher import LiveStatus, Watcher
from ..report.layout import Heading, Row, Section, percent
from ..report.text import render_table
from ..wire.live_profile import LiveFigures
from .console import note
from .keys import reading_keys

_TOP_SPANS = 8
_LONGEST_OPEN_LINE = 1024
_KEYS = "q quit, p pause, r resume, 0 1 2 debug level, m o profiling, n names, d dump"


class PlainView(Watcher):
    """For pipes and logs: the board's prints on standard output, and notices on standard error."""

    def __init__(self) -> None:
        self._is_line_open = False

    def text(self, text: str) -> None:
        self._is_line_open = not text.endswith("\n")
        try:
            sys.stdout.write(encodable(text, sys.stdout.encoding))
            sys.stdout.flush()
        except OSError as error:
            if not is_closed_pipe(error):
                raise
            # As in `| head`. The capture goes on.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())

    def notice(self, line: str) -> None:
        self.end_line()
        note(line)

    def end_line(self) -> None:
        if self._is_line_open and sys.stdout.isatty():
            self.text("\n")


class _LiveView(PlainView):
    def __init__(
        self, live: Live, keys: Callable[[], str] | None, control: Control, stop: Callable[[], None]
    ) -> None:
        super().__init__()
        self._live, self._keys, self._control, self._stop = live, keys, control, stop
        self._open_line = ""  # shown with the figures until it is whole

    def text(self, text: str) -> None:
        if not sys.stdout.isatty():
            return super().text(text)
        lines, newline, self._open_line = (self._open_line + text).rpartition("\n")
        if newline:
            self._print(lines)
        if len(self._open_line) > _LONGEST_OPEN_LINE:
            self.end_line()

    def notice(self, line: str) -> None:
        self._print(f"etwire: note: {printable(line)}")

    def end_line(self) -> None:
        if self._open_line:
            self.text("\n")

    def status(self, status: LiveStatus) -> None:
        for key in self._keys() if self._keys else "":
            self._press(key, status)
        width, height = self._live.console.size
        lines = [
            self._open_line[-width:],
            *status_lines(status, width, min(_TOP_SPANS, height - 8)),
        ]
        lines += [printable(status.whereabouts)] if status.whereabouts else []
        if pending := status.is_listening and self._control.pending:
            lines.append(f"waiting for the board to acknowledge {counted(pending, 'command')}")
        elif self._keys:
            lines.append(_KEYS if status.is_listening else "q quit")
        shown = Text(
            encodable("\n".join(lines), sys.stderr.encoding), no_wrap=True, overflow="crop"
        )
        self._live.update(shown, refresh=True)

    def _press(self, key: str, status: LiveStatus) -> None:
        control = self._control
        commands: dict[str, tuple[str, Callable[[], None]]] = {
            "p": ("pausing", control.pause),
            "r": ("resuming", control.resume),
            "0": ("debug level 0: no values", lambda: control.set_debug_level(0)),
            "1": ("debug level 1: program outputs", lambda: control.set_debug_level(1)),
            "2": ("debug level 2: intermediate outputs", lambda: control.set_debug_level(2)),
            "m": ("profiling level 0: methods only", lambda: control.set_profiling_level(0)),
            "o": ("profiling level 1: operators too", lambda: control.set_profiling_level(1)),
            "n": ("asking for the names", control.request_names),
            "d": ("asking for the flight recorder's contents", control.dump),
        }
        if key == "q":
            self._stop()
        elif key in commands and status.is_listening:
            self.notice(commands[key][0])
            commands[key][1]()
        elif key in commands:
            self.notice("the board is not listening: see tracer.enable_control() and run --control")

    def _print(self, text: str) -> None:
        self._live.console.print(Text(encodable(text, sys.stderr.encoding)), soft_wrap=True)


@contextmanager
def showing(control: Control, stop: Callable[[], None], plain: bool) -> Iterator[Watcher]:
    with ExitStack() as stack:
        view = PlainView()
        console = Console(stderr=True)
        if sys.stderr.isatty() and not (plain or console.is_dumb_terminal):
            live = Live(
                console=console,
                auto_refresh=False,
                transient=True,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            keys = stack.enter_context(reading_keys())
            view = _LiveView(stack.enter_context(live), keys, control, stop)
        stack.callback(view.end_line)
        yield view


def status_lines(status: LiveStatus, width: int, spans: int) -> list[str]:
    if status.profile and not status.top_spans:
        return _profile_lines(status, status.profile, width, spans)
    headings = list(map(Heading, ("span", "count", "total", "mean")))
    rows = [
        Row(_shortened(name, width - 36), [f"{count:,}", duration(total), duration(total / count)])
        for name, count, total in status.top_spans[: max(spans, 0)]
    ]
    fullness = min(1.0, status.bytes_per_second / status.link_capacity)
    rates = (
        f"{status.events_per_second:,.0f} events/s, {byte_size(status.bytes_per_second)}/s, "
        f"link {fullness:.0%} full, board sending {status.sending_share:.0%} of the time"
    )
    return [
        *render_table(Section("spans", "", headings, rows), width),
        f"{status.seconds:.0f} s: {totals(status)}",
        rates if status.is_connected else "waiting for the port",
    ]


def _profile_lines(status: LiveStatus, profile: LiveFigures, width: int, count: int) -> list[str]:
    headings = list(map(Heading, ("function", "share", "self", "calls")))
    rows = [
        Row(
            _shortened(function.name, width - 32),
            [percent(own, profile.running_ns), duration(own), f"{calls:,}" if calls else ""],
        )
        for function, own, calls in profile.functions[: max(count, 0)]
    ]
    busy = percent(profile.running_ns, profile.running_ns + profile.waiting_ns)
    state = f"{profile.mode} mode, busy for {busy} of the time, {losses(status) or 'no losses'}"
    return [
        *render_table(Section("functions", "", headings, rows), width),
        f"{status.seconds:.0f} s: {state if status.is_connected else 'waiting for the port'}",
    ]


def totals(status: LiveStatus) -> str:
    parts = [byte_size(status.bytes), counted(status.events, "event"), counted(status.runs, "run")]
    if status.boots > 1:
        parts.append(counted(status.boots, "boot"))
    return ", ".join([*parts, losses(status) or "no losses"])


def losses(status: LiveStatus) -> str:
    if status.missing is not None:
        return "; ".join(status.missing)
    parts = []
    if early := status.frames_before_capture:
        parts.append(f"{counted(early, 'frame')} before the capture")
    if status.lost_frames > early:
        parts.append(f"{counted(status.lost_frames - early, 'frame')} lost")
    if status.dropped_events:
        parts.append(f"{counted(status.dropped_events, 'event')} dropped by the board")
    if status.errors:
        parts.append(f"{counted(status.errors, 'error')} on the board")
    if status.cut_boots:
        parts.append(f"{counted(status.cut_boots, 'boot')} cut short")
    return ", ".join(parts)


def _shortened(name: str, width: int) -> str:
    name = printable(name)
    return name if len(name) <= width else "..." + name[-max(width - 3, 8) :]
