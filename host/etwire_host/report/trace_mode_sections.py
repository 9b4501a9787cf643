"""The sections that only `trace` mode adds to a report."""

from collections.abc import Iterator

from ..analysis.blockers import Blocker
from ..core.text import duration, listing
from .layout import Heading, Place, Row, Section, Sentence, cut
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
        f"Probes took {duration(cost.call_ns)} a call{framed or ''}: "
        f"{duration(cost.total_ns)} in all. Spans include that, and the times of functions "
        "do not."
    ]
    if short := [row.name for row in cost.functions if row.too_short]:
        notes.append(
            f"Too short to measure: {listing(short)}. A call takes less than a probe or a clock "
            "tick, so its span shows mostly the probes."
        )
    if hot := [row.name for row in cost.functions if row.too_hot]:
        notes.append(
            f"Too hot for the link: {listing(hot)}. Sending spans slowed the program by over a "
            "tenth, or events were lost."
        )
    yield Section("probes", "The cost of probes", notes=notes)
    if cost.skip_functions:
        option = f'--skip-functions "{cost.skip_functions}"'
        yield Section("command", "To slow the program less, run again with", notes=[option])


def _headlines(report: Figures) -> Iterator[str]:
    for row in report.blockers[:1]:
        where = f" ({row.file}:{row.line})" if row.file else ""
        often = f" That happened {row.count:,} times." if row.count > 1 else ""
        yield Sentence(
            f"{row.name or 'Code without probes'}{where} kept the event loop from the other tasks "
            f"for up to {duration(row.max_ns)}.{often}",
            _place(row),
        )


def _place(row: Blocker) -> Place:
    end = row.max_at_ns + row.max_ns
    return Place(row.name, row.file, row.line, row.max_at_ns, end, row.rank, row.boot)


def loop_blockers(report: Figures, top: int | None) -> Iterator[Section]:
    headings = [
        *map(Heading, ("blocked by", "times", "longest")),
        Heading("at", spare=1),
        Heading("in all"),
        Heading("task", is_text=True),
        Heading("defined at", spare=2, is_text=True),
    ]
    rows = [
        Row(
            row.name or "(code without probes)",
            (
                f"{row.count:,}",
                duration(row.max_ns),
                duration(row.max_at_ns - _first_event(report, row)),
                duration(row.total_ns),
                row.task,
                f"{row.file}:{row.line}" if row.file else "",
            ),
            place=_place(row),
        )
        for row in report.blockers
    ]
    title = f"Event loop blocked for over {duration(report.block_threshold_ns)}"
    yield cut(Section("blockers", title, headings, rows), top)


def _first_event(report: Figures, row: Blocker) -> int:
    trace = report.graph.traces[row.rank].for_boot(row.boot)
    profile = trace.boots[0].profile
    first_span = int(trace.spans.start.min(initial=row.max_at_ns))
    return min(first_span, profile.start) if profile else first_span


TOPIC = Topic(headlines=_headlines, sections=_sections)
