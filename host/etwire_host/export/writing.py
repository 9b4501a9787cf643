"""Writes the files that a set of traces takes in one format, all of them or none."""

from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

from ..analysis.call_graph import CallGraph
from ..core.errors import UsageError
from ..core.files import StrPath, beside, replacing
from ..formats.overwriting import check_output, existing
from ..model.trace import Trace
from .formats import FORMATS, ending_of, format_of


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
    (_, first), *others = FORMATS[format].files(graph)
    if others and path.exists() and not path.is_file():
        raise UsageError(f"these traces take {len(others) + 1} files: give a file name, not {path}")
    ending = ending_of(path, format)
    stem = path.name[: len(path.name) - len(ending)]
    files = {path: first} | {beside(path, stem, tag + ending): write for tag, write in others}
    for target in existing(list(files)):
        check_output(target, inputs, force)
    with ExitStack() as drafts:
        for target, write in files.items():
            with drafts.enter_context(replacing(target)) as file:
                write(file)
    return list(files)
