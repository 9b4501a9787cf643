"""Sections as plain text of a given width. A name is never cut short."""

import textwrap
from collections.abc import Iterator, Sequence

from rich.cells import cell_len, chop_cells

from ..core.text import printable
from .layout import Section

MIN_WIDTH = 40
_GAP = "  "
_MIN_NAME_WIDTH = 4
_MAX_INDENT = 16  # levels; deeper rows state their depth


def render_text(sections: Sequence[Section], width: int, bold: bool) -> str:
    paragraphs = []
    for section in sections:
        title = _wrap(section.title, width)
        lines = [f"\x1b[1m{line}\x1b[0m" for line in title] if bold else title
        paragraphs.append("".join(f"{line}\n" for line in [*lines, *render_table(section, width)]))
    return "\n".join(paragraphs)


def render_table(section: Section, width: int) -> Iterator[str]:
    """The rows and notes. A name too long for its column has a line to itself."""
    width = max(width, MIN_WIDTH)
    if section.rows:
        yield from (line.rstrip() for line in _rows(section, width))
    if section.key == "command":  # to be copied, so the terminal wraps it
        yield from map(printable, section.notes)
        return
    for note in section.notes:
        yield from _wrap(note, width, bullet="- " if section.key == "findings" else "")


def _rows(section: Section, width: int) -> Iterator[str]:
    names = [
        section.headings[0].title,
        *(_indent(r.depth) + printable(r.name) for r in section.rows),
    ]
    columns = {h: [h.title, *map(printable, cells)] for h, cells in section.filled_columns()}
    longest = max(map(cell_len, names))
    widths = {heading: max(map(cell_len, cells)) for heading, cells in columns.items()}

    def room() -> int:
        return width - sum(widths[heading] + len(_GAP) for heading in columns)

    last = next(reversed(columns), section.headings[0])
    # Prose in the last column takes the width that is left.
    wraps = last.is_text and not last.spare
    if wraps:
        widths[last] = max(min(widths[last], widths[last] + room() - longest), MIN_WIDTH // 4)
    spare = sorted((h for h in columns if h.spare), key=lambda h: -h.spare)
    most = room() + sum(widths[heading] + len(_GAP) for heading in spare)
    longest = max((size for size in map(cell_len, names) if size <= most), default=0)
    for heading in spare:
        if room() < longest:
            del columns[heading]
    name_width = max(min(longest, room()), _MIN_NAME_WIDTH)

    for row, name in enumerate(names):
        cells = [_pad(columns[h][row], widths[h], h.is_text) for h in columns]
        if cell_len(name) > name_width:
            yield from chop_cells(name, width)
            name = ""
        line = _GAP.join([_pad(name, name_width, True), *cells])
        if last in columns and last.is_clipped and cell_len(line.rstrip()) > width:
            yield chop_cells(line, width - 3)[0] + "..."
        elif wraps and cell_len(line) > width:
            start = _GAP.join([_pad(name, name_width, True), *cells[:-1], ""])
            yield from _wrap(cells[-1], width, bullet=start)
        elif line.strip():
            yield line


def _indent(depth: int) -> str:
    return "  " * min(depth, _MAX_INDENT) + (f"[{depth}] " if depth > _MAX_INDENT else "")


def _pad(text: str, width: int, left: bool) -> str:
    space = " " * (width - cell_len(text))
    return text + space if left else space + text


def _wrap(text: str, width: int, bullet: str = "") -> list[str]:
    hanging = cell_len(bullet)
    room = max(width - hanging, MIN_WIDTH // 4)
    wrapped = textwrap.wrap(printable(text), room, break_on_hyphens=False)
    lines = [piece for line in wrapped for piece in chop_cells(line, room)]  # wide characters
    return [(" " * hanging if number else bullet) + line for number, line in enumerate(lines)]
