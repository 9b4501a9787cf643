"""A short table whose cells are never cut or wrapped, so that they can be copied."""

from collections.abc import Sequence

from ..core.text import printable


def print_rows(heading: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    lines = [[printable(str(cell)) for cell in row] for row in (heading, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())
