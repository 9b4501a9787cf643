"""The flags that choose a board, shared by the commands that talk to one."""

import argparse
from dataclasses import fields

from ..core.options import Options


def add_board_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-p",
        "--port",
        help="a serial port, a pyserial URL, or sim[:HEAP][:FOLDER] for the micropython on PATH "
        "(default: the one board attached)",
    )
    parser.add_argument("--baud", metavar="N", help="the port's baud rate (default: the profile's)")
    parser.add_argument(
        "--board",
        metavar="PROFILE",
        help="a profile's name or file (default: found from the board)",
    )
    parser.add_argument("--timeout", metavar="S", help="how long a board may take to answer")


def options_from(arguments: argparse.Namespace) -> Options:
    """A flag sets the option of its name."""
    return Options(**{each.name: getattr(arguments, each.name, None) for each in fields(Options)})
