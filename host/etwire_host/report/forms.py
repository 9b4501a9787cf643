"""A report in its three forms: JSON, text and HTML."""

from ..analysis.call_graph import CallGraph
from ..analysis.statistics import span_statistics
from ..core.text import json_text
from ..model.trace import Trace
from .model import Figures
from .sections import all_sections, span_section
from .text import render_table, render_text

DEFAULT_ROWS = 30
DEFAULT_WIDTH = 80


class Report(Figures):
    """Where time and memory went in one trace, or in several, each a rank.

    `names` says what to call each trace. Every attribute but `graph` is a key of `to_json()`.
    """

    def to_json(self) -> str:
        figures = {name: value for name, value in vars(self).items() if name != "graph"}
        return json_text(figures)

    def to_text(
        self, width: int = DEFAULT_WIDTH, top: int | None = DEFAULT_ROWS, bold: bool = False
    ) -> str:
        """`top` limits the rows of each table; `bold` adds terminal codes to the headings."""
        return render_text(all_sections(self, top), width, bold)

    def to_html(self) -> str:
        """One page that needs no network, and does not grow with the number of spans."""
        from .html import render_html

        return render_html(self)


def span_table(trace: Trace, width: int = DEFAULT_WIDTH, top: int | None = DEFAULT_ROWS) -> str:
    """The table of spans from the text report, alone."""
    section = span_section("", span_statistics(CallGraph(trace)), top)
    return "".join(f"{line}\n" for line in render_table(section, width))
