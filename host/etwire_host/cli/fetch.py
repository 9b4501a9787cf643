"""`etwire fetch`: copy the log of a deployed program from its board."""

import argparse

from ..core.text import byte_size
from .board_options import options_from
from .console import note
from .deploy import add_place_arguments, drive_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", required=True, metavar="F.etw", help="the capture")
    parser.add_argument("--force", action="store_true", help="overwrite an existing capture")
    parser.add_argument("--clear", action="store_true", help="then empty the log on the board")
    add_place_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    from ..link.deployment import fetch_log

    size = fetch_log(
        arguments.output,
        options_from(arguments),
        drive=drive_from(arguments),
        force=arguments.force,
        clear=arguments.clear,
    )
    note(f"wrote {arguments.output}, a log of {byte_size(size)}: see `etwire report`")
    return 0
