"""The prelude of a MicroPython function, which maps its bytecode to lines (.mpy version 6).

A prelude is a signature, a size, the names of the function and its arguments, and the line table.
"""

from bisect import bisect_right
from dataclasses import dataclass
from functools import lru_cache


@dataclass(frozen=True)
class Prelude:
    starts: tuple[int, ...]  # where each line's code starts, from the start of the prelude
    lines: tuple[int, ...]  # empty if the function was compiled without line numbers

    def line_at(self, offset: int) -> int | None:
        return self.lines[max(bisect_right(self.starts, offset) - 1, 0)] if self.lines else None

    @property
    def first_line(self) -> int | None:
        """That of the body's first statement."""
        return self.lines[0] if self.lines else None


@lru_cache(maxsize=4096)  # Every boot sends the same ones.
def read_prelude(data: bytes) -> Prelude | None:
    """None if `data` ends before the prelude does."""
    try:
        return _read(data)
    except IndexError:
        return None


def _read(data: bytes) -> Prelude:
    # The bits of the size's two numbers are interleaved, and so are those of the signature's six.
    signature, at = _group(data, 0)
    positional, keyword = signature[0] & 3, 0
    for n, byte in enumerate(signature[1:]):
        positional |= (byte >> 2 & 1) << 2 + n
        keyword |= (byte >> 3 & 1) << n
    size, at = _group(data, at)
    end = at + sum((byte >> 1 & 63) << 6 * n for n, byte in enumerate(size))
    cells = sum((byte & 1) << n for n, byte in enumerate(size))
    for _ in range(1 + positional + keyword):
        _, at = _group(data, at)

    offset, line = end + cells, 1
    line_from = {offset: line} if at < end else {}
    while at < end:
        if data[at] & 128:
            offset += data[at] & 15
            line += (data[at] & 0x70) << 4 | data[at + 1]
            at += 2
        else:
            offset += data[at] & 31
            line += data[at] >> 5
            at += 1
        line_from[offset] = line
    return Prelude(tuple(line_from), tuple(line_from.values()))


def _group(data: bytes, at: int) -> tuple[bytes, int]:
    """The bytes up to the first whose top bit is clear, and where the next group starts."""
    end = at
    while data[end] & 128:
        end += 1
    return data[at : end + 1], end + 1
