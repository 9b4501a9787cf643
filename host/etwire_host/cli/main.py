"""The `etwire` command: picks a subcommand, and runs it.

Each subcommand is a module of this package with `add_arguments(parser)` and `run(arguments)`.
"""

import argparse
import sys
from collections.abc import Sequence
from importlib import import_module

from etwire import __version__

from .process import exit_status_of

COMMANDS = {
    "demo": "run the whole flow on a simulated board",
    "ports": "list likely boards",
    "flash": "install the device package on a board",
    "profile": "run any program on a board, and say where its time goes",
    "run": "run a script on a board and capture its trace",
    "capture": "listen to a board and keep what it sends",
    "instrument": "write a copy of a program in which every function is a span",
    "deploy": "leave a program on a board, with a log of its profile on the flash",
    "fetch": "copy that log from the board",
    "restore": "put the board's files back as they were before deploy",
    "decode": "write a trace as an ETDump",
    "report": "show where the time and the memory went",
    "export": "write a trace for Perfetto, HTA, a spreadsheet or NumPy",
    "diff": "compare the timings of two traces",
    "compare": "find the first layer whose values depart from a reference",
    "config": "show each setting and where it came from",
}


def build_parser(chosen: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="etwire", description="Trace MicroPython and CircuitPython programs over serial."
    )
    parser.add_argument("--version", action="version", version=f"etwire {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if name == chosen:  # the others are never imported
            module = import_module(f".{name}", __package__)
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    words = sys.argv[1:] if argv is None else list(argv)

    def command() -> int:
        arguments = build_parser(words[0] if words else None).parse_args(words)
        status: int = arguments.run(arguments)
        return status

    try:
        return exit_status_of(command)
    except KeyboardInterrupt:  # It came while an error was being told.
        return 130
