"""The sections that only `trace` mode adds to a report."""

from collections.abc import Iterator

from ..core.text import duration, listing
from .layout import Heading, Row, Section, cut
from .model import Figures, Topic


def _sections(report: Figures, top: int | None) -> Iterator[Section]:
    yield from probe_advice(report)
    yield from loop_blockers(report, top)


def probe_advice(report: Figures) -> Iterator[Section]:
    cost = report.probe_cost
    if cost is None:
        return
    framed = cost.framed_call_ns and f" ({duration(cost.framed_call_ns)} for the framed kind)"
    notes = [
        f"The board measured {duration(cost.call_ns)} of probes a call{framed or ''}: "
        f"{duration(cost.total_ns)} in all. The times above leave that out."
    ]
    if report.garbage:
        notes.append("Most of that is reading the heap: time a run without --memory.")
    if short := [row.name for row in cost.functions if row.too_short]:
        notes.append(
            f"Too short to measure: {listing(short)}. A call takes less than a probe or a clock "
            "tick, so trust the count and not the time."
        )
    if hot := [row.name for row in cost.functions if row.too_hot]:
        notes.append(
            f"Too hot for the link: {listing(hot)}. Sending spans slowed the program by over a "
            "tenth, or events were lost."
        )
    yield Section("probes", "The cost of probes", notes=notes)
    if cost.skip_functions and not report.garbage:
        option = f'--skip-functions "{cost.skip_functions}"'
        yield Section("command", "For truer times, run again with", notes=[option])


def loop_blockers(report: Figures, top: int | None) -> Iterator[Section]:
    headings = [
        *map(Heading, ("blocked by", "times", "longest", "in all")),
        Heading("task", is_text=True),
    ]
    rows = [
        Row(
            row.name or "(code without probes)",
            (f"{row.count:,}", duration(row.max_ns), duration(row.total_ns), row.task),
        )
        for row in report.blockers
    ]
    title = f"Event loop blocked for over {duration(report.block_threshold_ns)}"
    yield cut(Section("blockers", title, headings, rows), top)


TOPIC = Topic(sections=_sections)
