"""What a section of a report holds, whether it is shown as text or as HTML."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace


@dataclass(frozen=True, slots=True)
class Heading:
    """A column's heading.

    If long names need the room, columns with `spare` are left out, the highest `spare` first.
    """

    title: str
    spare: int = 0
    is_text: bool = False
    is_clipped: bool = False  # Text that does not fit is cut short, and not wrapped.


@dataclass(frozen=True, slots=True)
class Place:
    """Where a row or a sentence leads in the HTML page: a name, a line of source, a moment.

    Give what is known. Times are the trace's own, in nanoseconds.
    """

    name: str | None = None  # of a function or a span
    file: str | None = None
    line: int | None = None
    start_ns: int | None = None
    end_ns: int | None = None
    rank: int = 0
    boot: int = 0


class Sentence(str):
    """A note that is about a place. As text it is an ordinary string."""

    place: Place

    def __new__(cls, text: str, place: Place) -> "Sentence":
        sentence = super().__new__(cls, text)
        sentence.place = place
        return sentence


@dataclass(frozen=True, slots=True)
class Row:
    """A name, indented by `depth`, and a cell for each further column."""

    name: str
    cells: Sequence[str] = ()
    depth: int = 0
    place: Place | None = None  # without one, the page goes by the row's name


@dataclass(frozen=True, slots=True)
class Section:
    """Its strings may come from a board: each renderer makes them safe in its own way."""

    key: str  # which kind of section, which may decide its style
    title: str
    headings: Sequence[Heading] = ()
    rows: Sequence[Row] = ()
    notes: list[str] = field(default_factory=list)

    def filled_columns(self) -> list[tuple[Heading, list[str]]]:
        """The columns after the names, except those that are empty."""
        columns = [
            (heading, [row.cells[index] if row.cells else "" for row in self.rows])
            for index, heading in enumerate(self.headings[1:])
        ]
        return [(heading, cells) for heading, cells in columns if any(cells)]


def cut(section: Section, top: int | None) -> Section:
    if top is None or len(section.rows) <= top:
        return section
    more = f"... and {len(section.rows) - top:,} more"
    return replace(section, rows=section.rows[:top], notes=[more, *section.notes])


def percent(part: float, whole: float) -> str:
    if not part or not whole:
        return "0%"
    return "<0.1%" if part / whole < 0.0005 else f"{part / whole:.1%}"


def number(value: float | None) -> str:
    if value is None:
        return "-"
    if 1e4 <= abs(value) < 1e10:
        return f"{value:,.0f}"
    return f"{value:.4g}"
