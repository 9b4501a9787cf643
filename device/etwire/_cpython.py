"""Gives CPython's streams the features that a firmware's streams have."""

import io
import sys

if False:
    from typing import Any


class _TextSink:
    def __init__(self, stream: "Any") -> None:
        self._stream = stream

    def write(self, data: memoryview) -> None:
        stream = self._stream or sys.stdout
        stream.write(str(data, "ascii"))
        stream.flush()


def taking_bytes(sink: "Any") -> "Any":
    """A firmware's text streams, its console among them, take bytes too."""
    return _TextSink(sink) if sink is None or isinstance(sink, io.TextIOBase) else sink


class Stage:
    """A BytesIO with MicroPython's offset and length arguments, always used from its start."""

    def seek(self, position: int) -> None:
        pass

    def write(self, data: "Any", at: int, most: int) -> int:
        self._bytes = byte_view(data)[at : at + most]
        return len(self._bytes)

    def readinto(self, buffer: bytearray, count: int) -> None:
        buffer[:count] = self._bytes
        del self._bytes  # a view that lingers would stop its owner from being resized


def byte_view(data: "Any") -> memoryview:
    view = memoryview(data.encode("utf-8", "surrogatepass") if isinstance(data, str) else data)
    return view.cast("B") if view.nbytes else memoryview(b"")
