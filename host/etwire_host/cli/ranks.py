"""The arguments of commands that take several traces, each a rank."""

import argparse
import re
from collections.abc import Callable
from typing import TYPE_CHECKING

from ..core.errors import UsageError
from ..core.files import StrPath
from .trace_input import add_trace_arguments, open_trace

if TYPE_CHECKING:
    from ..model.trace import Trace


def add_rank_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "traces",
        nargs="+",
        metavar="TRACE",
        help="a capture, a terminal log or an ETDump; several are ranks 0, 1, ...",
    )
    group = parser.add_argument_group("threads").add_mutually_exclusive_group()
    group.add_argument(
        "--merge-threads", action="store_true", help="treat all of a board's tracks as one thread"
    )
    group.add_argument(
        "--map-thread",
        action="append",
        default=[],
        metavar="[RANK:]A=B",
        help="treat track A as part of B, each a name or a thread id; may be repeated",
    )
    add_trace_arguments(parser)


def input_files(arguments: argparse.Namespace) -> list[StrPath]:
    """Every file that is read, and so must not be written over."""
    from ..formats.etdump.schema import debug_buffer_beside

    options = "debug_buffer", "delegate_map", "etrecord", "pte"
    named = filter(None, (getattr(arguments, option) for option in options))
    return [*arguments.traces, *named, *map(debug_buffer_beside, arguments.traces)]


def open_ranks(arguments: argparse.Namespace) -> list["Trace"]:
    if arguments.debug_buffer and len(arguments.traces) > 1:
        raise UsageError(
            "--debug-buffer belongs to one trace: keep each F.debug.bin beside its F.etdp instead"
        )
    return [open_trace(arguments, path) for path in arguments.traces]


def thread_merge(arguments: argparse.Namespace, traces: list["Trace"]) -> Callable[[int, int], int]:
    if arguments.merge_threads:
        return lambda rank, thread_id: 1
    moved: dict[tuple[int, int], int] = {}
    for rule in arguments.map_thread:
        if not (parts := re.fullmatch(r"(?:(\d{1,9}):)?(.+)=(.+)", rule)):
            raise UsageError(f"--map-thread {rule} is not [RANK:]A=B: try 2=1, or worker=main")
        moves = {
            (rank, old): new
            for rank, trace in enumerate(traces)
            if parts[1] is None or rank == int(parts[1])
            for old in _thread_ids(trace, parts[2])
            for new in _thread_ids(trace, parts[3])[:1]
        }
        if not moves:
            known = {f"{t.thread_id} ({t.name})": None for trace in traces for t in trace.tracks}
            raise UsageError(
                f"--map-thread {rule} fits no trace: the threads are {', '.join(known)}"
            )
        moved |= moves

    def merged(rank: int, thread_id: int) -> int:
        passed = {thread_id}
        # Follow chains, so that 3=2 and 2=1 put thread 3 in thread 1.
        while moved.get((rank, thread_id), thread_id) != thread_id:
            thread_id = moved[rank, thread_id]
            if thread_id in passed:
                raise UsageError("the --map-thread rules go in a circle: drop one of them")
            passed.add(thread_id)
        return thread_id

    return merged


def _thread_ids(trace: "Trace", word: str) -> list[int]:
    return [track.thread_id for track in trace.tracks if word in (track.name, str(track.thread_id))]
