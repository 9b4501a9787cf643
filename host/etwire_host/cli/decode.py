"""`etwire decode`: write a trace as an ETDump."""

import argparse

from ..core.text import printable
from .console import note
from .output import describe_files
from .progress import showing_progress
from .trace_input import add_trace_arguments, exit_status, open_trace


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("trace", metavar="TRACE", help="a capture, a log or an ETDump")
    parser.add_argument(
        "-o", "--output", required=True, metavar="F.etdp", help="tensors go to F.debug.bin"
    )
    parser.add_argument(
        "--for-inspector",
        action="store_true",
        help="arrange the dump so that ExecuTorch's Inspector reads all of it",
    )
    parser.add_argument("--force", action="store_true", help="overwrite an input or a capture")
    add_trace_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    from ..formats.etdump.writer import write_etdump

    trace = open_trace(arguments, arguments.trace)
    with showing_progress(f"writing {arguments.output}") as progress:
        written = write_etdump(
            trace,
            arguments.output,
            for_inspector=arguments.for_inspector,
            force=arguments.force,
            progress=progress,
        )
    for line in trace.scope:  # An ETDump has no place for it.
        print(printable(line))
    for line in written.notes:
        note(line)
    for line in describe_files([*written.etdumps, *written.debug_buffers]):
        print(line)
    return exit_status(arguments, trace)
