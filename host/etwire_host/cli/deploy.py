"""`etwire deploy`: leave a program on a board, with a log of its profile on the board's flash."""

import argparse
import re
from pathlib import Path

from ..core.errors import UsageError
from ..core.text import byte_size, listing, printable
from .board_options import add_board_arguments, options_from
from .console import note
from .instrument import main_script
from .progress import showing_progress

_SIZE = re.compile(r"(\d+)([KM]?)B?", re.IGNORECASE)


def add_place_arguments(parser: argparse.ArgumentParser) -> None:
    """Those that `deploy`, `fetch` and `restore` share."""
    add_board_arguments(parser)
    parser.add_argument("--drive", metavar="DIR", help="a CIRCUITPY drive, instead of a port")


def drive_from(arguments: argparse.Namespace) -> str | None:
    if arguments.port is not None and arguments.drive is not None:
        raise UsageError("--port and --drive each name a board: give one of them")
    drive: str | None = arguments.drive
    return drive


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source",
        nargs="?",
        metavar="SRC",
        help="the main script, or a folder with main.py or code.py (default: the board's program)",
    )
    parser.add_argument(
        "--mode",
        choices=("sample", "totals", "trace"),
        default="totals",
        help="how to measure, as for `profile` (default: totals)",
    )
    parser.add_argument(
        "--size",
        type=_size,
        default="256K",
        metavar="BYTES",
        help="the most that the log may take; the oldest data gives way (default: 256K)",
    )
    parser.add_argument(
        "--commit",
        type=float,
        metavar="S",
        help="a power cut may lose the last S seconds; less wears the flash more "
        "(default: 5 on littlefs, 60 on FAT)",
    )
    parser.add_argument(
        "--memory", action="store_true", help="also find what allocates, and what keeps growing"
    )
    for flag, summary in (
        ("--lines", "time each statement of these functions"),
        ("--functions", "put probes into these functions only"),
        ("--skip-functions", "put no probes into these functions"),
    ):
        parser.add_argument(flag, action="append", default=[], metavar="RE", help=summary)
    add_place_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    from ..link.deployment import deploy

    source = None if arguments.source is None else Path(arguments.source)
    with showing_progress("deploying") as progress:
        done = deploy(
            source and main_script(source),
            options_from(arguments),
            drive=drive_from(arguments),
            mode=arguments.mode,
            keep_bytes=arguments.size,
            commit_seconds=arguments.commit,
            memory=arguments.memory,
            lines=arguments.lines,
            functions=arguments.functions,
            skip_functions=arguments.skip_functions,
            with_other_files=bool(source and source.is_dir()),
            progress=progress,
        )
    seconds = done.commit_seconds
    rate = f"about {86400 / seconds:,.0f} commits a day" if seconds else "a commit for every send"
    where = "spread over the free flash" if done.spreads_wear else "all to the same FAT sectors"
    lines = [
        f"{done.place}: deployed {done.script} in {done.mode} mode",
        f"the log keeps the newest {byte_size(done.keep_bytes // 2)} to "
        f"{byte_size(done.keep_bytes)}, and a power cut loses the last {seconds:g} s at most",
        f"wear: {rate}, {where}",
        *[f"moved aside: {listing(done.moved_aside)}"] * bool(done.moved_aside),
        "later: `etwire fetch -o field.etw` gets the log, and `etwire restore` undoes all this",
    ]
    print("\n".join(map(printable, lines)))
    if not done.spreads_wear:
        note("on FAT, a log that never pauses can wear out the flash within days")
    for line in done.notes:
        note(line)
    return 0


def _size(text: str) -> int:
    if not (found := _SIZE.fullmatch(text)):
        raise argparse.ArgumentTypeError(f"{text} is no size: give bytes, or such as 64K or 1M")
    return int(found[1]) << {"K": 10, "M": 20, "": 0}[found[2].upper()]
