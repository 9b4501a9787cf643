"""The options and warnings shared by every command that reads a trace."""

import argparse
import re
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ..core.files import StrPath
from ..core.text import counted, listing
from .console import CHECK_FAILED, note, warn
from .progress import showing_progress

if TYPE_CHECKING:
    from ..model.filtering import Filter
    from ..model.trace import Trace

_FILTER_HELP = {
    "include": "keep only events whose whole name matches",
    "exclude": "drop events whose whole name matches",
    "include_ids": "keep only delegate events with an int id from A up to, but not, B",
    "exclude_ids": "drop delegate events with such an id",
    "include_values": "keep only the values of these names, and all timings",
    "exclude_values": "drop the values of these names, and keep their timings",
}


def add_filter_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "filters", "RE2 syntax. Each may be repeated; exclusion wins."
    )
    for name, summary in _FILTER_HELP.items():
        takes_ids = name.endswith("ids")
        group.add_argument(
            f"--{name.replace('_', '-')}",
            action="append",
            type=_id_range if takes_ids else str,
            metavar="A:B" if takes_ids else "RE",
            help=summary,
        )


def add_trace_arguments(parser: argparse.ArgumentParser) -> None:
    add_filter_arguments(parser)
    group = parser.add_argument_group(
        "part of a trace", "From A up to, but not, B; either may be left out."
    )
    group.add_argument(
        "--time", metavar="A:B", help="seconds from the boot's first event; 90m and 2h work too"
    )
    group.add_argument("--runs", metavar="A:B", help="runs, from 0; 1: skips a warm-up")
    group.add_argument("--boot", type=int, metavar="N", help="one boot, from 1")
    group = parser.add_argument_group("reading a trace")
    group.add_argument(
        "--debug-buffer",
        metavar="FILE",
        help="an ETDump's tensors (default: F.debug.bin beside it)",
    )
    group.add_argument(
        "--time-unit",
        choices=("ns", "us", "ms", "s", "cycles"),
        help="the unit of an ETDump's times (default: ns)",
    )
    group.add_argument(
        "--clock-hz",
        type=_hertz,
        metavar="HZ",
        help="the rate of an ETDump's cycle counter, such as 400e6 or 400MHz",
    )
    group.add_argument(
        "--delegate-map", metavar="FILE", help="labels for int delegate ids, as JSON"
    )
    group.add_argument(
        "--etrecord", metavar="FILE", help="the model's ETRecord, for modules and source lines"
    )
    group.add_argument(
        "--pte", metavar="FILE", help="the model's program, for shapes, work and the memory plan"
    )
    group.add_argument(
        "--method", metavar="NAME", help="the model's method that ran (default: by its operators)"
    )
    group.add_argument("--strict", action="store_true", help="exit with 3 if anything was lost")


def filter_from(arguments: argparse.Namespace) -> "Filter":
    from ..model.filtering import Filter

    return Filter(**{name: getattr(arguments, name) or () for name in _FILTER_HELP})


def open_trace(arguments: argparse.Namespace, path: StrPath) -> "Trace":
    """Load and filter a trace, and say on standard error what is amiss with it."""
    from ..formats.loading import load

    chosen = filter_from(arguments)
    with showing_progress(f"reading {path}") as progress:
        whole = load(
            path,
            debug_buffer=arguments.debug_buffer,
            time_unit=arguments.time_unit,
            clock_hz=arguments.clock_hz,
            delegate_map=arguments.delegate_map,
            etrecord=arguments.etrecord,
            pte=arguments.pte,
            method=arguments.method,
            time=arguments.time,
            runs=arguments.runs,
            boot=arguments.boot,
            progress=progress,
        )
    trace = chosen.apply(whole)
    unmatched = chosen.unmatched(whole)
    if not unmatched and trace.is_empty and not whole.is_empty:
        unmatched = ["the filters together match nothing: no event is left"]
    tell_about(trace, path)
    for line in unmatched:
        warn(f"{path}: {line}")
    return trace


def tell_about(trace: "Trace", path: StrPath) -> None:
    """Print a trace's warnings and notes."""
    for line in _warnings(trace):
        warn(f"{path}: {line}")
    for line in _notes(trace):
        note(f"{path}: {line}")


def exit_status(arguments: argparse.Namespace, *traces: "Trace") -> int:
    from ..model.losses import losses_of

    return CHECK_FAILED if arguments.strict and any(map(losses_of, traces)) else 0


def _warnings(trace: "Trace") -> Iterator[str]:
    from ..model.losses import describe_loss

    if loss := trace.loss:
        advice = "" if loss.frames else " on the board: send more often, or enlarge its buffers"
        yield f"lost {describe_loss(loss)}{advice}"
    if trace.incomplete:
        names = listing(list(dict.fromkeys(span.name for span in trace.incomplete)))
        yield f"{counted(len(trace.incomplete), 'incomplete span')} left out: {names}"
    errors: Counter[str] = Counter()
    for boot in trace.boots:
        errors.update(boot.errors)
    if errors:
        kinds = listing([f"{name} ({count:,})" for name, count in errors.most_common()])
        yield f"the board reported {counted(errors.total(), 'error')}: {kinds}"
    yield from trace.findings


def _notes(trace: "Trace") -> Iterator[str]:
    unterminated = [str(n) for n, boot in enumerate(trace.boots, 1) if not boot.terminated]
    if unterminated:
        which = f" in boot {listing(unterminated)}" if len(trace.boots) > 1 else ""
        yield f"the stream is unterminated{which}: it stops before the tracer's close()"
    if any(boot.values_withheld for boot in trace.boots):
        yield (
            "the board withheld values because of its debug level, which starts off: "
            "raise it with set_event_tracer_debug_level"
        )
    yield from trace.notes


def _id_range(text: str) -> range:
    found = re.fullmatch(r"(-?\d{1,18}):(-?\d{1,18})", text.strip())
    if not found or int(found[1]) >= int(found[2]):
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a range A:B with A below B; 5:6 is the id 5 alone"
        )
    return range(int(found[1]), int(found[2]))


def _hertz(text: str) -> float:
    number = text.lower().removesuffix("hz").strip()
    scale = {"k": 1e3, "m": 1e6, "g": 1e9}.get(number[-1:])
    try:
        return float(number[:-1]) * scale if scale else float(number)
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a rate such as 400e6 or 400MHz"
        ) from None
