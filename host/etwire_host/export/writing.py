"""Picks a format, and the files that a set of traces takes in it."""

import gzip
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import BinaryIO, cast

from ..analysis.call_graph import CallGraph
from ..core.errors import UsageError
from ..core.files import StrPath, check_output, replacing
from ..model.trace import Trace
from .spreadsheet import write_csv
from .tensor_archive import named_arrays, write_npz
from .timeline import Timeline

FORMATS = ("json", "json.gz", "csv", "npz")
Writer = Callable[[BinaryIO], None]


def export_trace(
    source: Trace | Iterable[Trace] | CallGraph,
    path: StrPath,
    *,
    format: str | None = None,
    force: bool = False,
) -> list[Path]:
    """Write traces in the format that `path` ends in, and give the files written.

    To merge threads, pass a `CallGraph`. JSON takes a file for each rank and boot, and `.npz` one
    for each rank: the first is `path`, and the others add `.rank1` or `.boot2` to its name.
    None is replaced until all are written, and an input or a capture only with `force`.
    """
    format = format_of(path, format)
    graph = source if isinstance(source, CallGraph) else CallGraph(source)
    inputs = [file for trace in graph.traces for file in trace.sources]
    check_output(path, inputs, force)
    path = Path(path)
    (_, first), *others = _writers(graph, format)
    if others and path.exists() and not path.is_file():
        raise UsageError(f"these traces take {len(others) + 1} files: give a file name, not {path}")
    ending = ending_of(path, format)
    stem = path.name[: len(path.name) - len(ending)]
    files = {path: first} | {path.with_name(stem + tag + ending): write for tag, write in others}
    for target in files:
        check_output(target, inputs, force)
    with ExitStack() as drafts:
        for target, write in files.items():
            with drafts.enter_context(replacing(target)) as file:
                write(file)
    return list(files)


def ending_of(path: Path, format: str) -> str:
    """The part of a name that `.rank1` and `.boot2` go before."""
    return (
        path.name[-len(format) - 1 :] if path.name.lower().endswith(f".{format}") else path.suffix
    )


def format_of(path: StrPath, given: str | None = None) -> str:
    if given in FORMATS:
        return given
    for format in FORMATS:
        if given is None and Path(path).name.lower().endswith(f".{format}"):
            return format
    raise UsageError(
        f"cannot tell the format of {given or path}: end the name in "
        f"{', '.join(f'.{format}' for format in FORMATS)}, or name one with --format"
    )


def _writers(graph: CallGraph, format: str) -> list[tuple[str, Writer]]:
    """What each file adds to the name, and what fills it."""
    if format == "csv":
        return [("", partial(write_csv, graph))]
    writers: list[tuple[str, Writer]] = []
    for rank, trace in enumerate(graph.traces):
        tag = f".rank{rank}" if rank else ""
        if format == "npz":
            writers.append((tag, partial(write_npz, named_arrays(trace))))
            continue
        for boot in range(len(trace.boots)):
            write = partial(_write_timeline, graph, rank, boot, format == "json.gz")
            writers.append((f"{tag}.boot{boot + 1}" if boot else tag, write))
    return writers


def _write_timeline(graph: CallGraph, rank: int, boot: int, zipped: bool, file: BinaryIO) -> None:
    timeline = Timeline(graph, rank, boot)
    if zipped:
        with gzip.GzipFile("", "wb", 3, file, mtime=0) as packed:
            timeline.write(cast(BinaryIO, packed))
    else:
        timeline.write(file)
