"""`etwire config`: show each setting and where it came from."""

import argparse
from difflib import get_close_matches

from ..core.errors import EtwireError
from .board_options import add_board_arguments, options_from
from .console import warn
from .output import print_json
from .rows import print_rows


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_board_arguments(parser)
    parser.add_argument("--json", action="store_true", help="print the settings as JSON")


def run(arguments: argparse.Namespace) -> int:
    from ..boards.profiles import load_profile

    options = options_from(arguments)
    settings = options.settings()
    for name in options.unknown_variables():
        meant = get_close_matches(name, [each.variable for each in settings], 1, 0.75)
        warn(f"{name} sets nothing" + (f": did you mean {meant[0]}?" if meant else ""))
    if options.board:
        try:
            load_profile(options.board)
        except EtwireError as error:
            warn(str(error))
    if arguments.json:
        print_json({each.name: dict(list(each._asdict().items())[1:]) for each in settings})
        return 0
    print_rows(
        ("setting", "value", "source", "variable"),
        [(s.name, "unset" if s.value is None else s.value, s.source, s.variable) for s in settings],
    )
    return 0
