"""A report in its three forms: JSON, text and HTML."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from ..analysis.blockers import DEFAULT_THRESHOLD_MS
from ..analysis.call_graph import CallGraph
from ..analysis.statistics import span_statistics
from ..analysis.threads import ThreadMerge
from ..core.text import json_text
from ..model.trace import Trace
from .layer_sections import layer_sections
from .model import Figures
from .sections import all_sections, span_answer, span_section
from .text import render_table, render_text
from .topics import TOPICS

if TYPE_CHECKING:
    from ..analysis.compare import Comparison, Reference

DEFAULT_ROWS = 30
DEFAULT_WIDTH = 80


class Report(Figures):
    """Where time and memory went in one trace, or in several, each a rank.

    `names` says what to call each trace. Each key of `to_json()` is also an attribute.
    With a `reference`, as `compare` takes it, `accuracy` has each layer's error in the first trace.
    """

    def __init__(
        self,
        trace_or_traces: Trace | Iterable[Trace],
        thread_merge_func: ThreadMerge | None = None,
        names: Sequence[str] | None = None,
        block_threshold_ms: float = DEFAULT_THRESHOLD_MS,
        reference: "Reference | None" = None,
    ) -> None:
        super().__init__(trace_or_traces, thread_merge_func, names, block_threshold_ms)
        self.accuracy: Comparison | None = None
        if reference is not None:
            from ..analysis.compare import compare

            self.accuracy = compare(self.graph.traces[0], reference)
        for topic in TOPICS:
            for key, compute in topic.figures.items():
                setattr(self, key, compute(self))
        sentences = [sentence for topic in TOPICS for sentence in topic.headlines(self)]
        self.headlines = sentences or list(span_answer(self))

    def to_json(self) -> str:
        figures = {name: value for name, value in vars(self).items() if name not in self.UNLISTED}
        return json_text(figures)

    def to_text(
        self, width: int = DEFAULT_WIDTH, top: int | None = DEFAULT_ROWS, bold: bool = False
    ) -> str:
        """`top` limits the rows of each table; `bold` adds terminal codes to the headings."""
        return render_text(all_sections(self, top), width, bold)

    def to_html(self) -> str:
        """One page that needs no network, and stays under 10 MB."""
        from .page.document import render_html

        return render_html(self)


def layer_table(trace: Trace, width: int = DEFAULT_WIDTH, top: int | None = DEFAULT_ROWS) -> str:
    """The table of layers from the text report, with its title."""
    return render_text(layer_sections(CallGraph(trace), top), width, bold=False)


def span_table(trace: Trace, width: int = DEFAULT_WIDTH, top: int | None = DEFAULT_ROWS) -> str:
    """The table of spans from the text report, alone."""
    section = span_section("", span_statistics(CallGraph(trace)), top)
    return "".join(f"{line}\n" for line in render_table(section, width))
