"""Reads a board's stream from a file: a capture, or a log that a terminal or a shell saved."""

import codecs
import os
from collections.abc import Callable, Iterator

from ..core.errors import FormatError
from ..core.files import StrPath
from ..core.text import counted
from ..model.selection import Selection
from ..model.trace import Trace

_CHUNK = 1 << 18


def load_stream(
    path: StrPath,
    progress: Callable[[int, int], None] | None = None,
    selection: Selection | None = None,
) -> Trace | None:
    """Decodes the file, or returns None if it has no sign of a frame."""
    from ..wire.decoder import Decoder  # It is slow to import, and an ETDump does not need it.

    decoder = Decoder(selection)
    size, read = os.path.getsize(path), 0
    for chunk in read_chunks(path):
        decoder.feed(chunk)
        read = min(size, read + len(chunk))
        if progress:
            progress(read if selection else read // 2, size)  # A selection decodes as it reads.
    trace = decoder.finish(
        None
        if selection or not progress
        else (lambda done, total: progress((size + size * done // max(total, 1)) // 2, size))
    )
    if trace is None and decoder.damaged_frames:
        damaged = counted(decoder.damaged_frames, "damaged frame")
        raise FormatError(
            f"{path} holds no whole frame, only {damaged}: "
            "it is cut short, or the link or the program that saved it changed the text"
        )
    return trace


def read_chunks(path: StrPath) -> Iterator[bytes]:
    """A file's bytes, with UTF-16 turned into UTF-8."""
    with open(path, "rb") as file:
        chunk = file.read(_CHUNK)
        encoding = _wide_encoding(chunk)
        narrow = encoding and codecs.getincrementaldecoder(encoding)(errors="replace")
        chunk = chunk.removeprefix("\ufeff".encode(encoding or "utf-8"))
        while chunk:
            yield narrow.decode(chunk).encode() if narrow else chunk
            chunk = file.read(_CHUNK)


def _wide_encoding(head: bytes) -> str | None:
    """Recognises UTF-16 by its text. Line noise can fake a byte order mark, and tools omit it."""
    if b"~E1" in head or b"~E2" in head or b"~W2" in head:
        return None
    for encoding, high in (("utf-16-le", 1), ("utf-16-be", 0)):
        zeros, others = head[high::2].count(0), head[1 - high :: 2].count(0)
        if zeros > 4 * others and zeros > len(head) // 4:
            return encoding
    return None
