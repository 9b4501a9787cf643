"""The formats that `export` writes. A new one needs a row here, and its writer."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from ..core.errors import UsageError
from ..core.files import StrPath
from ..core.text import printable

if TYPE_CHECKING:
    from ..analysis.call_graph import CallGraph

# For each file, this has what it adds to the output's name, such as "" or ".boot2", and a function
# that writes it.
Files = Iterator[tuple[str, Callable[[BinaryIO], None]]]


@dataclass(frozen=True)
class ExportFormat:
    """One format. Its `planner` names a function of this package, as "module.function".

    That function takes a CallGraph and yields Files. It is named and not imported, so that `etwire
    export --help` does not wait for NumPy.
    """

    purpose: str
    planner: str
    nests_spans: bool = True  # If so, spans that do not nest are worth a warning.

    def files(self, graph: "CallGraph") -> Files:
        module, function = self.planner.split(".")
        files: Files = getattr(import_module(f".{module}", __package__), function)(graph)
        return files


# Each key is a value of --format, and the ending of a file's name.
FORMATS = {
    "json": ExportFormat("Perfetto and HTA", "timeline.timeline_files"),
    "json.gz": ExportFormat("the same, compressed", "timeline.zipped_timeline_files"),
    "csv": ExportFormat("a row for each span, sample or total", "spreadsheet.spreadsheet_files"),
    "npz": ExportFormat("tensors", "tensor_archive.archive_files", nests_spans=False),
    "folded": ExportFormat("flame graph tools", "folded.folded_files"),
    "speedscope.json": ExportFormat("speedscope", "speedscope.speedscope_files"),
    "pstats": ExportFormat("Python's pstats and SnakeViz", "python_stats.stats_files"),
}


def format_of(path: StrPath, given: str | None = None) -> str:
    """The format that was given, or else the longest one that the name ends in."""
    if given in FORMATS:
        return given
    endings = [format for format in FORMATS if Path(path).name.lower().endswith(f".{format}")]
    if given is None and endings:
        return max(endings, key=len)
    raise UsageError(
        f"cannot tell the format of {given or path}: end the name in "
        f"{', '.join(f'.{format}' for format in FORMATS)}, or name one with --format"
    )


def ending_of(path: Path, format: str) -> str:
    """The part of a name that `.rank1` and `.boot2` go before."""
    is_named = path.name.lower().endswith(f".{format}")
    return path.name[-len(format) - 1 :] if is_named else path.suffix


def rank_tag(rank: int) -> str:
    return f".rank{rank}" if rank else ""


def scope_of(graph: "CallGraph") -> str:
    """How a selection or a filter narrowed the traces, for the top of a file. It may be empty."""
    return printable(" ".join(dict.fromkeys(line for t in graph.traces for line in t.scope)))
