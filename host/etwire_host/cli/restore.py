"""`etwire restore`: put a board's files back as they were before `etwire deploy`."""

import argparse

from ..core.text import counted, listing, printable
from .board_options import options_from
from .console import note
from .deploy import add_place_arguments, drive_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", metavar="F.etw", help="first fetch the log")
    parser.add_argument(
        "--force",
        action="store_true",
        help="overwrite that capture, and any deployed file that has been changed since",
    )
    add_place_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    from ..link.deployment import restore

    done = restore(
        options_from(arguments),
        drive=drive_from(arguments),
        path=arguments.output,
        force=arguments.force,
    )
    restored = f"restored {listing(done.restored)}, and " * bool(done.restored)
    print(printable(f"{restored}removed the log and {counted(len(done.removed), 'added file')}"))
    if done.left:
        note(f"{listing(done.left)} came with `etwire deploy`, but has changed since, and stays")
    return 0
