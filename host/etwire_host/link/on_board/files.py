"""A file on the host, open for reading. The board imports this when it first needs one."""

import gc

if False:
    from typing import Any

try:
    import io
except ImportError:  # CircuitPython's smallest builds
    io = None  # type: ignore[assignment]

_HELD_SHARE = 16  # a file that takes less than this part of the free heap is fetched whole


def opened(path: str, mode: str, size: int, ask: "Any") -> "Any":
    key = "file:" + path
    if io and size * _HELD_SHARE < gc.mem_free():  # type: ignore[attr-defined]
        data = whole(key, ask)
        return io.BytesIO(data) if "b" in mode else io.StringIO(str(data, "utf-8"))
    return File(key, "b" in mode, size, ask)


def whole(key: str, ask: "Any") -> bytes:
    data = b""
    while piece := ask("read " + str(len(data)) + " " + key):
        data += piece
    return data


class File(getattr(io, "IOBase", object)):  # type: ignore[misc]
    """It holds one piece at a time. Firmware, such as `json.load`, reads it by `readinto`."""

    def __init__(self, key: str, is_binary: bool, size: int, ask: "Any") -> None:
        self._key, self._is_binary, self._size, self._ask = key, is_binary, size, ask
        self._piece = b""
        self._piece_start = self._at = 0

    def _take(self, most: int, to_line_end: bool = False) -> bytes:
        start = self._at - self._piece_start
        if not 0 <= start < len(self._piece):
            if self._at >= self._size:
                return b""
            self._piece = self._ask("read " + str(self._at) + " " + self._key)
            self._piece_start, start = self._at, 0
        end = len(self._piece) if most < 0 else start + most
        if to_line_end:
            end = self._piece.find(b"\n", start, end) + 1 or end
        data = self._piece[start:end]
        self._at += len(data)
        return data

    def _read(self, most: "int | None", to_line_end: bool) -> "Any":
        left = -1 if most is None else most
        pieces = []
        while left and (piece := self._take(left, to_line_end)):
            pieces.append(piece)
            left -= len(piece) if self._is_binary else sum(byte >> 6 != 2 for byte in piece)
            if to_line_end and piece[-1] == 10:
                break
        if self._is_binary:
            return b"".join(pieces)
        while not left and (piece := self._take(1)):  # the rest of the last character
            if piece[0] >> 6 != 2:
                self._at -= 1
                break
            pieces.append(piece)
        return str(b"".join(pieces), "utf-8")

    def read(self, size: "int | None" = -1) -> "Any":
        return self._read(size, False)

    def readline(self, size: int = -1) -> "Any":
        return self._read(size, True)

    def readlines(self) -> "list[Any]":
        return list(self)

    def readinto(self, buffer: "Any", size: int = -1) -> int:
        start = self._at - self._piece_start
        is_one_byte = size and len(buffer) == 1 and type(buffer) is bytearray
        if is_one_byte and 0 <= start < len(self._piece):
            buffer[0] = self._piece[start]  # `json.load` takes every byte this way
            self._at += 1
            return 1
        # A buffer's items may be wider than a byte, and only a stream fills one byte by byte.
        width = len(bytes(memoryview(buffer)[:1]))
        size = len(buffer) * width if size < 0 else min(size, len(buffer) * width)
        count = 0
        held = b""
        while count < size and (piece := self._take(size - count - len(held))):
            held += piece
            ready = len(held) - len(held) % width
            if width == 1 and not io:
                buffer[count : count + ready] = held
            else:
                io.BytesIO(held).readinto(memoryview(buffer)[count // width :], ready)  # type: ignore[call-arg]
            count += ready
            held = held[ready:]
        self._at -= len(held)
        return count

    def seek(self, offset: int, whence: int = 0) -> int:
        self._at = max(0, offset + (0, self._at, self._size)[whence])
        return self._at

    def tell(self) -> int:
        return self._at

    def ioctl(self, request: int, argument: int) -> int:
        return 0 if request == 4 else -22  # firmware can close it, but not seek in it

    def close(self) -> None:
        self._piece = b""

    def __enter__(self) -> "File":
        return self

    def __exit__(self, kind: "Any", error: "Any", traceback: "Any") -> None:
        self.close()

    def __iter__(self) -> "Any":
        return self

    def __next__(self) -> "Any":
        if line := self.readline():
            return line
        raise StopIteration
