"""Writes spans as CSV, with one row for each."""

import csv
import io
from functools import partial
from typing import Any, BinaryIO, cast

import numpy as np

from ..analysis.call_graph import CallGraph
from ..core.text import printable
from ..model.columns import NONE, Column
from ..model.layers import Layer
from .formats import Files, scope_of
from .profile_rows import light_profiles, write_profile_rows

_BATCH = 1 << 15
_HEADER = (
    "id,parent,depth,name,start_ns,end_ns,duration_ns,self_ns,send_ns,"
    "rank,boot,thread_id,track,block,block_name,chain,handle,delegate_id,metadata,"
    "layer,module,file,line,backend"
)


def write_csv(graph: CallGraph, file: BinaryIO) -> None:
    file.write(f"{_HEADER}\r\n".encode())
    labels = _cells(graph.labels)
    thread_ids = np.array([thread.thread_id for thread in graph.threads])
    for rank, trace in enumerate(graph.traces):
        first = graph.rows(rank).start
        boots = np.array([track.boot + trace.first_boot for track in trace.tracks])
        tracks = _cells([track.name for track in trace.tracks])
        block_names = _cells([*trace.names, ""])[np.append(trace.blocks.name, NONE)]
        metadata = _cells([f"0x{data.hex()}" if data else "" for data in [*trace.metadata, b""]])
        layers = np.array([*map(_layer_cells, trace.layers), [""] * 5], object)
        for offset in range(0, len(trace.spans), _BATCH):
            spans = trace.spans.take(slice(offset, offset + _BATCH))
            rows = first + offset + np.arange(len(spans))
            columns = [
                rows,
                graph.parent[rows],
                graph.depth[rows],
                labels[graph.label[rows]],
                spans.start,
                spans.end,
                spans.end - spans.start,
                graph.self_ns[rows],
                graph.send_ns[rows],
                np.full(len(rows), rank),
                boots[spans.track],
                thread_ids[graph.thread[rows]],
                tracks[spans.track],
                spans.block,
                block_names[np.minimum(spans.block, len(trace.blocks))],
                spans.chain,
                spans.handle,
                spans.delegate_id,
                metadata[spans.metadata],
                *layers[spans.layer].T,
            ]
            text = io.StringIO()
            # Quoted text stays one cell where a spreadsheet splits at semicolons too.
            writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
            writer.writerows(zip(*(column.tolist() for column in columns), strict=True))
            file.write(text.getvalue().encode())


def _layer_cells(layer: Layer) -> list[object]:
    texts = [layer.name, " ".join(layer.modules), layer.file or "", layer.backend or ""]
    name, modules, file, backend = _cells(texts)
    return [name, modules, file, layer.line or "", backend]


def _cells(texts: list[str]) -> Column:
    """An apostrophe keeps a spreadsheet from running a cell as a formula."""
    cells = map(printable, texts)
    safe = [f"'{cell}" if cell.lstrip().startswith(tuple("=+-@")) else cell for cell in cells]
    return np.array(safe, object)


class _WithScope(io.RawIOBase):
    """Adds an empty last column, whose heading says how the trace was narrowed.

    A line above the headings would be mistaken for the headings.
    """

    def __init__(self, file: BinaryIO, scope: str) -> None:
        self._file = file
        self._heading = '"{}"'.format(scope.replace('"', '""')).encode()

    def writable(self) -> bool:
        return True

    def write(self, rows: Any) -> int:
        widened = rows.replace(b"\r\n", b",\r\n")  # Cells hold no line breaks.
        self._file.write(widened.replace(b"\r\n", self._heading + b"\r\n", 1))
        self._heading = b""
        return len(rows)


def spreadsheet_files(graph: CallGraph) -> Files:
    write = partial(write_csv, graph)
    if not len(graph) and any(map(light_profiles, graph.traces)):
        write = partial(write_profile_rows, graph, cell=lambda text: _cells([text])[0])
    scope = scope_of(graph)
    yield "", lambda file: write(cast(BinaryIO, _WithScope(file, scope)) if scope else file)
