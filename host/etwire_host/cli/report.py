"""`etwire report`: where the time and the memory went."""

import argparse
import os
import shutil
import sys

from ..core.files import replacing
from ..core.text import encodable
from .console import note
from .ranks import add_rank_arguments, input_files, open_ranks, thread_merge
from .trace_input import exit_status


def add_arguments(parser: argparse.ArgumentParser) -> None:
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print every figure as JSON")
    form.add_argument("--html", metavar="FILE", help="write one offline page, with charts")
    parser.add_argument(
        "--top",
        type=_row_count,
        default=30,
        metavar="N",
        help="rows in each table of the text (default: %(default)s; 0: all)",
    )
    parser.add_argument(
        "--block-threshold",
        type=float,
        default=20.0,
        metavar="MS",
        help="name what kept asyncio's loop for longer than this (default: 20)",
    )
    parser.add_argument("--force", action="store_true", help="let --html overwrite an input")
    add_rank_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    from ..formats.overwriting import check_output
    from ..report.forms import DEFAULT_WIDTH, Report

    if arguments.html is not None:
        check_output(arguments.html, input_files(arguments), arguments.force)
    traces = open_ranks(arguments)
    report = Report(
        traces, thread_merge(arguments, traces), arguments.traces, arguments.block_threshold
    )
    if arguments.html is not None:
        with replacing(arguments.html) as file:
            file.write(report.to_html().encode())
        note(f"wrote {arguments.html}")
    elif arguments.json:
        sys.stdout.write(report.to_json())
    else:
        is_terminal = sys.stdout.isatty()
        bold = is_terminal and os.name == "posix" and not os.environ.get("NO_COLOR")
        width = shutil.get_terminal_size((DEFAULT_WIDTH, 24)).columns
        text = report.to_text(width, arguments.top or None, bold)
        sys.stdout.write(encodable(text, sys.stdout.encoding))
    return exit_status(arguments, *traces)


def _row_count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of rows; 0 shows all")
    return int(text)
