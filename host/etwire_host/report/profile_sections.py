"""The sections that an instrumented program adds to a report."""

from collections.abc import Iterator

from ..analysis.probe_cost import FunctionTime
from ..core.text import byte_size, counted, duration
from .layout import Heading, Row, Section, cut
from .model import Figures


def corrected_times(report: Figures, top: int | None) -> Iterator[Section]:
    cost = report.probe_cost
    if cost is None:
        return
    headings = [
        *map(Heading, ("function", "count", "self", "total")),
        Heading("self+probes", spare=1),
        Heading("total+probes", spare=2),
        Heading("flag", is_text=True),
    ]
    rows = [Row(row.name, _time_cells(row)) for row in cost.functions]
    section = cut(
        Section("functions", "Functions, without the cost of probes", headings, rows), top
    )
    framed = cost.framed_call_ns and f" ({duration(cost.framed_call_ns)} for the framed kind)"
    section.notes.append(
        f"The board measured {duration(cost.call_ns)} of probes a call{framed or ''}: "
        f"{duration(cost.total_ns)} in all."
    )
    if report.garbage:
        section.notes.append("Most of that is reading the heap: time a run without --memory.")
    if short := sum(row.too_short for row in cost.functions):
        section.notes.append(
            f"{counted(short, 'function')} too short to measure: a call takes less than a probe "
            "or a clock tick, so trust the count and not the time."
        )
    if hot := sum(row.too_hot for row in cost.functions):
        section.notes.append(
            f"{counted(hot, 'function')} too hot for the link: sending spans slowed the program "
            "by over a tenth, or events were lost."
        )
    yield section
    if cost.skip_functions and not report.garbage:
        option = f'--skip-functions "{cost.skip_functions}"'
        yield Section("command", "For truer times, run again with", notes=[option])


def _time_cells(row: FunctionTime) -> list[str]:
    times = row.corrected_self_ns, row.corrected_total_ns, row.self_ns, row.total_ns
    flags = ["short"] * row.too_short + ["hot"] * row.too_hot
    return [f"{row.count:,}", *map(duration, times), ", ".join(flags)]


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


def garbage_makers(report: Figures, top: int | None) -> Iterator[Section]:
    headings = list(map(Heading, ("function", "calls", "allocated", "a call", "collections")))
    rows = [
        Row(
            row.name or "(outside spans)",
            (
                f"{row.calls:,}" if row.calls else "",
                byte_size(row.total_bytes),
                byte_size(row.total_bytes / row.calls) if row.calls else "",
                f"{row.collections:,}" if row.collections else "",
            ),
        )
        for row in report.garbage
    ]
    section = cut(Section("garbage", "Garbage, by the function that made it", headings, rows), top)
    if any(row.collections for row in report.garbage):
        section.notes.append(
            "On most firmware a collection hides what was allocated between the two probes "
            "around it, so the functions with collections made at least these bytes."
        )
    yield section
