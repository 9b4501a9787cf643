"""Results on standard output."""

import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ..core.text import byte_size, encodable, json_text, printable

if TYPE_CHECKING:
    from ..report.layout import Section

_MOST_FILES_LISTED = 6


def print_sections(sections: "Sequence[Section]") -> None:
    from ..report.text import render_text

    text = render_text(sections, shutil.get_terminal_size().columns, bold=False)
    sys.stdout.write(encodable(text, sys.stdout.encoding))


def print_json(data: object) -> None:
    sys.stdout.write(json_text(data))


def describe_files(paths: Sequence[Path]) -> list[str]:
    """A line for each file that was written, or one line for them all if they are many."""
    sizes = {path: path.stat().st_size for path in paths if path.is_file()}
    if len(sizes) <= _MOST_FILES_LISTED:
        return [f"wrote {printable(str(path))} ({byte_size(size)})" for path, size in sizes.items()]
    first, second, *_, last = (printable(str(path)) for path in sizes)
    total = byte_size(sum(sizes.values()))
    return [f"wrote {len(sizes):,} files ({total}): {first}, {second} and so on to {last}"]
