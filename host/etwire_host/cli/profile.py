"""`etwire profile`: run a program on a board, and say where its time goes."""

import argparse
import sys
from contextlib import nullcontext, redirect_stdout

from ..core.errors import EtwireError
from .board_options import add_board_arguments, options_from
from .console import note, warn
from .report import add_top_argument, print_report, write_page
from .trace_input import exit_status


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "script",
        nargs="?",
        metavar="SCRIPT",
        help="the program's main file (default: the main.py or code.py that is on the board)",
    )
    parser.add_argument(
        "--mode",
        choices=("auto", "sample", "totals", "trace"),
        default="auto",
        help="look at the stack now and then, add up each function's time, or record every call "
        "(default: the lightest that is sound on this board)",
    )
    parser.add_argument("--duration", type=float, metavar="S", help="stop after S seconds")
    parser.add_argument(
        "--memory", action="store_true", help="also find what allocates, and what keeps growing"
    )
    parser.add_argument(
        "--linger",
        action=argparse.BooleanOptionalAction,
        help="go on after the script returns (default: if it starts timers, interrupts or threads)",
    )
    chosen = parser.add_argument_group(
        "choosing functions", "RE matches a whole module.Class.function. Each may be repeated."
    )
    for flag, summary in (
        ("--lines", "time each statement of these functions, and show them all"),
        ("--functions", "put probes into these functions only"),
        ("--skip-functions", "put no probes into these functions"),
    ):
        chosen.add_argument(flag, action="append", default=[], metavar="RE", help=summary)
    output = parser.add_argument_group("output")
    output.add_argument("-o", "--output", metavar="F.etw", help="keep the capture")
    output.add_argument("--html", metavar="FILE", help="also write the report as one offline page")
    output.add_argument(
        "--json", action="store_true", help="print JSON, and send the board's prints to stderr"
    )
    add_top_argument(output)
    output.add_argument("--force", action="store_true", help="overwrite an existing capture")
    output.add_argument("--plain", action="store_true", help="show no live view on a terminal")
    output.add_argument("--strict", action="store_true", help="exit with 3 if anything was lost")
    add_board_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    from ..link.control import Control
    from ..link.profile import profile_program
    from ..model.filtering import full_matcher
    from ..report.forms import Report
    from .listening import watching

    _check_page(arguments)
    prints = redirect_stdout(sys.stderr) if arguments.json else nullcontext()
    with prints, watching(arguments, Control()) as (view, stop):
        result = profile_program(
            arguments.script,
            arguments.output,
            options_from(arguments),
            mode=arguments.mode,
            duration=arguments.duration,
            memory=arguments.memory,
            lines=arguments.lines,
            functions=arguments.functions,
            skip_functions=arguments.skip_functions,
            linger=arguments.linger,
            force=arguments.force,
            watcher=view,
            stop=stop,
        )
    report = Report(result.trace, names=[result.script])
    for pattern in arguments.lines if result.mode == "sample" else ():  # Probes warn by themselves.
        if not any(map(full_matcher(pattern), (row.name for row in report.functions))):
            warn(f"--lines '{pattern}' matches no function that was seen")
    if arguments.json:
        sys.stdout.write(report.to_json())
    else:
        sys.stdout.write("\n" * result.has_printed)
        print_report(report, arguments.top)
    sys.stdout.flush()
    if arguments.output:
        note(f"wrote {arguments.output}")
    if arguments.html:
        write_page(report, arguments.html)
    if result.failure:
        raise EtwireError(result.failure + _stack_advice(result.failure, result.mode))
    return exit_status(arguments, result.trace)


def _stack_advice(failure: str, mode: str) -> str:
    """A program that is near its limit of nested calls may pass it only because of the probes."""
    advice = "; probes take stack too, so leave the deepest calls out with --skip-functions"
    if "pystack" in failure:
        return f"{advice}, or raise CIRCUITPY_PYSTACK_SIZE in settings.toml"
    return advice if mode != "sample" and "maximum recursion depth" in failure else ""


def _check_page(arguments: argparse.Namespace) -> None:
    """Checks the HTML page's name before the run, so that a mistake does not waste the run."""
    from pathlib import Path

    from ..formats.overwriting import check_output

    if arguments.html is None:
        return
    page = Path(arguments.html).resolve()
    for other in filter(None, (arguments.script, arguments.output)):
        if page == Path(other).resolve():
            raise EtwireError(f"--html would overwrite {other}: name a file such as report.html")
    if page.is_dir() or not page.parent.is_dir():
        raise EtwireError(f"cannot write {arguments.html}: name a file in a folder that exists")
    check_output(arguments.html, force=arguments.force)
