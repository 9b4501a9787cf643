"""The options, signals and last words that `capture` and `run` share."""

import argparse
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from ..core.errors import UsageError
from .board_options import add_board_arguments
from .console import CHECK_FAILED, note, warn
from .trace_input import add_filter_arguments, filter_from

if TYPE_CHECKING:
    from ..link.control import Control
    from ..link.watcher import LiveStatus, Watcher

_SIGNALS = ("SIGINT", "SIGTERM", "SIGBREAK")


def add_listening_arguments(parser: argparse.ArgumentParser) -> "argparse._ArgumentGroup":
    """Returns the group of options that steer the board."""
    parser.add_argument("-o", "--output", required=True, metavar="F.etw", help="the capture")
    parser.add_argument("--force", action="store_true", help="overwrite an existing capture")
    parser.add_argument("--duration", type=float, metavar="S", help="stop after S seconds")
    parser.add_argument("--runs", type=int, metavar="N", help="stop after N whole runs (blocks)")
    parser.add_argument("--plain", action="store_true", help="show no live view on a terminal")
    parser.add_argument("--strict", action="store_true", help="exit with 3 if anything was lost")
    add_board_arguments(parser)
    add_filter_arguments(parser)
    group = parser.add_argument_group("steering the tracer")
    group.add_argument(
        "--on-device", action="store_true", help="have the board apply the filters, at the source"
    )
    state = group.add_mutually_exclusive_group()
    state.add_argument("--pause", action="store_true", help="pause it; the key r resumes")
    state.add_argument("--resume", action="store_true", help="resume a tracer that was left paused")
    group.add_argument(
        "--debug-level",
        type=int,
        choices=(0, 1, 2),
        help="values that the hooks log: none, program outputs, intermediate outputs too",
    )
    group.add_argument(
        "--profiling-level",
        type=int,
        choices=(0, 1),
        help="spans that the hooks record: methods only, operators too",
    )
    return group


def control_from(arguments: argparse.Namespace, insist: bool = False) -> "Control":
    from ..link.control import Control

    chosen = filter_from(arguments)
    if arguments.on_device and not chosen:
        raise UsageError("--on-device has nothing to apply: add --include or another filter")
    if chosen and not arguments.on_device:
        warn(
            "a capture keeps all that arrives, so the filters do nothing here: "
            "add --on-device, or give them to decode or report"
        )
    control = Control(chosen if arguments.on_device else None, insist=insist)
    if arguments.pause:
        control.pause()
    if arguments.resume:
        control.resume()
    if arguments.debug_level is not None:
        control.set_debug_level(arguments.debug_level)
    if arguments.profiling_level is not None:
        control.set_profiling_level(arguments.profiling_level)
    return control


@contextmanager
def watching(
    arguments: argparse.Namespace, control: "Control"
) -> Iterator[tuple["Watcher", threading.Event]]:
    """The view, and the event that a signal or the key q sets."""
    from .live_view import showing

    stop = threading.Event()

    def on_signal(number: int, frame: object) -> None:
        if stop.is_set():
            raise KeyboardInterrupt
        stop.set()

    is_main = threading.current_thread() is threading.main_thread()
    numbers = [getattr(signal, name) for name in _SIGNALS if is_main and hasattr(signal, name)]
    before = {number: signal.signal(number, on_signal) for number in numbers}
    try:
        with showing(control, stop.set, arguments.plain) as view:
            yield view, stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def sum_up(arguments: argparse.Namespace, status: "LiveStatus") -> int:
    """Say what was captured, and give the exit status."""
    from .live_view import losses, totals

    if status.frames:
        note(f"wrote {arguments.output}: {totals(status)}")
    lost = losses(status)
    # That a capture began late or stopped early is no news to whoever made it.
    on_link = status.lost_frames - status.frames_before_capture
    is_news = on_link or status.dropped_events or status.errors or status.cut_boots
    if lost and (is_news or arguments.strict):
        warn(f"{lost}: `etwire report {arguments.output}` says where")
    return CHECK_FAILED if lost and arguments.strict else 0
