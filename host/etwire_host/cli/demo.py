"""`etwire demo`: the whole flow on a simulated board."""

import argparse
import shutil

from ..core.text import byte_size, printable
from .trace_input import tell_about

_PATTERN = r"conv\d(\..*)?"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o",
        "--output",
        default="etwire-demo",
        metavar="DIR",
        help="the folder for the capture and the ETDump (default: %(default)s)",
    )
    parser.add_argument("--force", action="store_true", help="overwrite an earlier demo's capture")


def run(arguments: argparse.Namespace) -> int:
    from ..link.demo import run_demo
    from ..model.filtering import Filter
    from ..report.forms import layer_table, span_table
    from .live_view import PlainView

    demo = run_demo(arguments.output, force=arguments.force)
    capture = printable(str(demo.files[0]))
    tell_about(demo.trace, capture)
    board = "CPython, since there is no micropython on PATH"
    if demo.micropython:
        board = f"MicroPython ({printable(demo.micropython)})"
    width = shutil.get_terminal_size().columns
    paragraphs = [
        f"An int8 network read handwritten digits on {board}.\n"
        f"Its trace came through {demo.port}, among these prints:\n",
        demo.printed,
        layer_table(demo.trace, width),
        f"The same run with --include '{_PATTERN}', span by span:\n"
        + span_table(Filter(include=[_PATTERN]).apply(demo.trace), width),
        "".join(
            f"wrote {printable(str(path))} ({byte_size(path.stat().st_size)})\n"
            for path in demo.files
        ),
        f"Next: etwire report {capture}\n",
    ]
    PlainView().text("\n".join(paragraphs))
    return 0
