"""`etwire export`: a trace for Perfetto, HTA, a spreadsheet or NumPy."""

import argparse

from ..core.files import leftovers
from ..export.formats import FORMATS, ending_of, format_of, scope_of
from .console import note, warn
from .output import describe_files
from .ranks import add_rank_arguments, input_files, open_ranks, thread_merge
from .trace_input import exit_status


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o",
        "--output",
        required=True,
        metavar="FILE",
        help="; ".join(f"F.{name}: {format.purpose}" for name, format in FORMATS.items()),
    )
    parser.add_argument("--format", choices=FORMATS, help="if FILE's name does not say")
    parser.add_argument("--force", action="store_true", help="overwrite an input or a capture")
    add_rank_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    from ..analysis.call_graph import CallGraph
    from ..analysis.findings import nesting_findings
    from ..export.writing import export_trace
    from ..formats.overwriting import check_output

    format = format_of(arguments.output, arguments.format)
    check_output(arguments.output, input_files(arguments), arguments.force)
    traces = open_ranks(arguments)
    graph = CallGraph(traces, thread_merge(arguments, traces))
    if scope := scope_of(graph):
        note(scope)
    if FORMATS[format].nests_spans:
        for finding in nesting_findings(graph):
            warn(f"{arguments.traces[finding.rank]}: {finding.message}")
    written = export_trace(graph, arguments.output, format=format, force=arguments.force)
    for line in leftovers(written, ending_of(written[0], format)):
        note(line)
    for line in describe_files(written):
        note(line)
    return exit_status(arguments, *traces)
