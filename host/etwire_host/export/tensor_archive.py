"""Writes logged values as a NumPy `.npz`, with an array of all occurrences of each label."""

import re
import zipfile
from functools import partial
from typing import BinaryIO

import numpy as np

from ..analysis.call_graph import CallGraph
from ..analysis.values import labelled_parts
from ..core.errors import EtwireError
from ..model.columns import Column
from ..model.tensors import Tensor
from ..model.trace import Trace
from .formats import Files, rank_tag, scope_of

# Always escaped: what a zip file or np.load would misread, and what looks like an escape.
_SPECIAL = re.compile(r"[\x00-\x1f\x7f-\x9f\\\ud800-\udfff]|%(?=[0-9a-fA-F]{2})|\.(?=npy\Z)")
_LEAVES_FOLDER = re.compile(r"\A/|\A.:|\.\.")


def archive_key(label: str) -> str:
    """The label, percent-encoded if it could escape a folder when unzipped. `unquote` undoes it."""
    key = _SPECIAL.sub(_escaped, label)
    return re.sub(r"[./:]", _escaped, key) if _LEAVES_FOLDER.search(key) else key


def named_arrays(trace: Trace) -> dict[str, Column | list[Column]]:
    """The arrays to store, by key. The arrays in a list are to be stacked into one.

    Occurrences that differ in shape or type get the keys `key#0`, `key#1` and so on.
    """
    found: dict[str, list[Column | None]] = {}
    for label, _, part in labelled_parts(trace):
        array: Column | None = None
        if not isinstance(part, Tensor):
            array = np.asarray(part)
        elif part.data is not None:
            array = part.to_numpy()
        found.setdefault(label, []).append(array)

    by_key = {archive_key(label): occurrences for label, occurrences in found.items()}
    arrays: dict[str, Column | list[Column]] = {}
    for key, occurrences in by_key.items():
        present = {number: each for number, each in enumerate(occurrences) if each is not None}
        forms = {(each.shape, each.dtype) for each in present.values()}
        if len(forms) == 1 and len(present) == len(occurrences):
            arrays[key] = list(present.values())
            continue
        while any(f"{key}#{n}" in by_key or f"{key}#{n}" in arrays for n in present):
            key += "#"
        arrays |= {f"{key}#{number}": each for number, each in present.items()}
    if not arrays:
        raise EtwireError(
            "the trace's tensors have no data: name their debug buffer with --debug-buffer"
            if found
            else "the trace holds no values: log some on the board, or loosen the filters"
        )
    return arrays


def write_npz(arrays: dict[str, Column | list[Column]], comment: str, file: BinaryIO) -> None:
    # np.savez takes keys as keyword arguments, so it cannot store one named "file".
    with zipfile.ZipFile(file, "w") as archive:
        archive.comment = comment.encode()[:0xFFFF]
        for key, array in arrays.items():
            with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)


def _escaped(match: re.Match[str]) -> str:
    return "".join(f"%{byte:02X}" for byte in match[0].encode(errors="surrogatepass"))


def archive_files(graph: CallGraph) -> Files:
    for rank, trace in enumerate(graph.traces):
        yield rank_tag(rank), partial(write_npz, named_arrays(trace), scope_of(graph))
