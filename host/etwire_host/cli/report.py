"""`etwire report`: where the time and the memory went."""

import argparse
import os
import shutil
import sys
from typing import TYPE_CHECKING

from ..core.files import replacing
from ..core.text import encodable
from .console import note
from .ranks import add_rank_arguments, input_files, open_ranks, thread_merge
from .trace_input import exit_status

if TYPE_CHECKING:
    from ..report.forms import Report


def add_arguments(parser: argparse.ArgumentParser) -> None:
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print every figure as JSON")
    form.add_argument("--html", metavar="FILE", help="write one offline page, with charts")
    add_top_argument(parser)
    parser.add_argument(
        "--block-threshold",
        type=float,
        default=20.0,
        metavar="MS",
        help="name what kept asyncio's loop for longer than this (default: 20)",
    )
    parser.add_argument(
        "--reference",
        metavar="FILE",
        help="add each layer's error against this .npz or trace, as `etwire compare` finds it",
    )
    parser.add_argument("--force", action="store_true", help="let --html overwrite an input")
    add_rank_arguments(parser)


def add_top_argument(parser: "argparse._ActionsContainer") -> None:
    parser.add_argument(
        "--top",
        type=_row_count,
        default=30,
        metavar="N",
        help="rows in each table of the text (default: %(default)s; 0: all)",
    )


def run(arguments: argparse.Namespace) -> int:
    from ..formats.overwriting import check_output
    from ..report.forms import Report

    if arguments.html is not None:
        inputs = [*input_files(arguments), *filter(None, [arguments.reference])]
        check_output(arguments.html, inputs, arguments.force)
    traces = open_ranks(arguments)
    merge, threshold = thread_merge(arguments, traces), arguments.block_threshold
    report = Report(traces, merge, arguments.traces, threshold, arguments.reference)
    if arguments.html is not None:
        write_page(report, arguments.html)
    elif arguments.json:
        sys.stdout.write(report.to_json())
    else:
        print_report(report, arguments.top)
    return exit_status(arguments, *traces)


def print_report(report: "Report", top: int) -> None:
    from ..report.forms import DEFAULT_WIDTH

    is_terminal = sys.stdout.isatty()
    bold = is_terminal and os.name == "posix" and not os.environ.get("NO_COLOR")
    width = shutil.get_terminal_size((DEFAULT_WIDTH, 24)).columns
    text = report.to_text(width, top or None, bold)
    sys.stdout.write(encodable(text, sys.stdout.encoding))


def write_page(report: "Report", path: str) -> None:
    with replacing(path) as file:
        file.write(report.to_html().encode())
    note(f"wrote {path}")


def _row_count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of rows; 0 shows all")
    return int(text)
