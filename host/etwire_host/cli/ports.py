"""`etwire ports`: list likely boards."""

import argparse

from ..boards.discovery import find_boards, in_bootloader, offer_of_unknown_ports
from .console import note
from .output import print_json
from .rows import print_rows

_COLUMNS = ("port", "usb_id", "profile", "role", "description")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--all", action="store_true", help="list every serial port")
    parser.add_argument("--json", action="store_true", help="print the list as JSON")


def run(arguments: argparse.Namespace) -> int:
    boards = find_boards(everything=arguments.all)
    rows = [{**vars(board), "profile": board.profile and board.profile.name} for board in boards]
    if arguments.json:
        print_json(rows)
    elif rows:
        print_rows(_COLUMNS, [[row[column] or "-" for column in _COLUMNS] for row in rows])
    else:
        print("no serial ports found" if arguments.all else "no boards found")
        advice = "check that the cable carries data" + ", or try --all" * (not arguments.all)
        note(offer_of_unknown_ports() or advice)
    for board in boards:
        if board.role == "bootloader":
            note(in_bootloader(board))
    return 0
