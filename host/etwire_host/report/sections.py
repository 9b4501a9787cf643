"""A report's figures as tables, one function for each section."""

import heapq
from collections.abc import Callable, Iterator, Sequence

from ..analysis.call_tree import CallNode
from ..analysis.profile_figures import summarize
from ..analysis.runs import Run
from ..analysis.statistics import SpanStatistics
from ..analysis.values import ValueStatistics
from ..core.text import byte_size, counted, duration, listing
from ..model.profile import TRACE
from .layout import Heading, Place, Row, Section, Sentence, cut, number, percent
from .model import Figures, of_rank
from .topics import TOPICS

_ONE_LINE = 80


def all_sections(report: Figures, top: int | None) -> list[Section]:
    made = [section for make in SECTIONS for section in make(report, top)]
    return [section for section in made if section.rows or section.notes]


def span_answer(report: Figures) -> Iterator[str]:
    """The opening sentence for a trace of which no topic has anything to say."""
    whole = sum(row.self_ns for row in report.spans)
    if whole:
        row = report.spans[0]
        yield Sentence(
            f"{row.name} takes the most time: {percent(row.self_ns, whole)} of the time in spans, "
            f"or {duration(row.self_ns)} in {counted(row.count, 'span')}.",
            Place(row.name),
        )


def _answer(report: Figures, top: int | None) -> Iterator[Section]:
    scope = dict.fromkeys(line for source in report.sources for line in source.scope)
    yield Section("answer", "", notes=[*scope, *report.headlines])


def _topics(report: Figures, top: int | None) -> Iterator[Section]:
    """The tables that support the answer come before those of topics with nothing to say."""
    for topic in sorted(TOPICS, key=lambda topic: not any(topic.headlines(report))):
        yield from topic.sections(report, top)


def _profile_overview(report: Figures, rank: int) -> str:
    profiles = [each for each in report.profiles if each.rank == rank]
    whole = report.profile if len(report.sources) == 1 else summarize(profiles)
    if whole is None:
        return ""
    boots, spans = len(profiles), report.sources[rank].span_count
    line = f"Profiled for {duration(whole.duration_ns)} in {whole.mode} mode"
    line += f", over {counted(boots, 'boot')}" if boots > 1 else ""
    if whole.samples or spans:
        line += f": {counted(whole.samples or spans, 'sample' if whole.samples else 'span')}"
    return f"{line}. {whole.reason}" if whole.reason else f"{line}."


def _overview(report: Figures, top: int | None) -> Iterator[Section]:
    for source in report.sources:
        counts = [counted(source.span_count, "span"), counted(source.blocks, "block")]
        if source.boots > 1:
            counts.append(counted(source.boots, "boot"))
        if source.span_count:
            counts.append(f"over {duration(source.duration_ns)}")
        line = _profile_overview(report, source.rank) or f"{', '.join(counts)}."
        if source.send_ns:
            line += f" The tracer spent {duration(source.send_ns)} sending."
        if not source.has_time_unit:
            line += " An ETDump stores no time unit: its times are read as nanoseconds."
        verdict = "No losses." if source.has_time_unit else ""
        if source.missing:
            verdict = f"Events are missing: {'; '.join(source.missing)}."
        both = f"{line} {verdict}".rstrip()  # Wrapping must not break up the verdict.
        notes = [line, verdict] if verdict and len(both) > _ONE_LINE else [both]
        yield Section("overview", of_rank(report, source.rank, source.name), notes=notes)


def _findings(report: Figures, top: int | None) -> Iterator[Section]:
    lines = [of_rank(report, finding.rank, finding.message) for finding in report.findings]
    yield Section("findings", "Findings", notes=lines)


def _spans(report: Figures, top: int | None) -> Iterator[Section]:
    for rank, table in enumerate(report.spans_by_rank or [report.spans]):
        yield span_section(
            of_rank(report, rank, "Spans, by self time"), _by_hand(report, table), top
        )


def _by_hand(report: Figures, table: Sequence[SpanStatistics]) -> list[SpanStatistics]:
    """The spans that no probe made. The others are in the tables of the profile."""
    probed: set[str] = set()
    for each in report.profiles:
        if each.profile.mode == TRACE:
            probed |= {function.name for function in each.profile.functions}
            probed |= report.graph.traces[each.rank].boots[each.boot].probe_numbers.keys()
    return [row for row in table if row.name not in probed]


def span_section(title: str, table: Sequence[SpanStatistics], top: int | None) -> Section:
    whole = sum(row.self_ns for row in table)
    headings = [
        *map(Heading, ("span", "count", "total", "self")),
        Heading("self %", spare=2),
        Heading("sending"),
        Heading("min", spare=4),
        Heading("p50"),
        Heading("p90", spare=3),
        Heading("p99"),
        Heading("max", spare=1),
    ]
    rows = [
        Row(
            row.name,
            [
                f"{row.count:,}",
                duration(row.total_ns),
                duration(row.self_ns),
                percent(row.self_ns, whole),
                duration(row.send_ns) if row.send_ns else "",
                *map(duration, (row.min_ns, row.p50_ns, row.p90_ns, row.p99_ns, row.max_ns)),
            ],
        )
        for row in table
    ]
    return cut(Section("spans", title, headings, rows), top)


def _call_tree(report: Figures, top: int | None) -> Iterator[Section]:
    if report.profile and not _by_hand(report, report.spans):
        return
    shown = _heaviest([call for tree in report.call_trees for call in tree.calls], top)
    rows, hidden = [], report.spans_beyond_call_trees

    def add(calls: list[CallNode], depth: int, whole: int) -> None:
        nonlocal hidden
        for call in calls:
            if id(call) in shown:
                times = duration(call.total_ns), percent(call.total_ns, whole)
                cells = f"{call.count:,}", *times, duration(call.self_ns)
                rows.append(Row(call.name, cells, depth))
            else:
                hidden += call.count
            add(call.children, depth + 1, whole)

    several = len(report.call_trees) > 1
    for tree in report.call_trees:
        if several and any(id(call) in shown for call in tree.calls):
            rows.append(Row(of_rank(report, tree.rank, f"{tree.thread} (thread {tree.thread_id})")))
        add(tree.calls, int(several), sum(call.total_ns for call in tree.calls))
    headings = list(map(Heading, ("span", "count", "total", "total %", "self")))
    notes = [f"... and {counted(hidden, 'span')} on lighter or deeper paths"] if hidden else []
    yield Section("call_tree", "Call tree", headings, rows, notes)


def _heaviest(roots: list[CallNode], top: int | None) -> set[int]:
    """The ids of the `top` longest calls, each with its ancestors."""
    chosen: set[int] = set()
    waiting: list[tuple[int, int, int, CallNode]] = []
    calls = roots
    while top is None or len(chosen) < top:
        for place, call in enumerate(calls):
            heapq.heappush(waiting, (-call.total_ns, len(chosen), place, call))
        if not waiting:
            break
        call = heapq.heappop(waiting)[-1]
        chosen.add(id(call))
        calls = call.children
    return chosen


def _runs(report: Figures, top: int | None) -> Iterator[Section]:
    headings = [*map(Heading, ("run", "time", "over p50")), Heading("because of", is_text=True)]
    for runs in report.runs:
        rows = [
            row for run in runs.slowest for row in _slow_run(report, run, runs.p50_ns, runs.rank)
        ]
        notes = []
        if runs.latency_p50_ns < 0.99 * runs.p50_ns or runs.latency_p99_ns < 0.99 * runs.p99_ns:
            notes.append(
                f"Without the tracer's own time, a run of '{runs.name}' takes "
                f"{duration(runs.latency_p50_ns)} (p50), or {duration(runs.latency_p99_ns)} (p99)."
            )
        if notes and not rows:
            yield Section("runs", of_rank(report, runs.rank, "Runs"), notes=notes)
        if rows:
            title = (
                f"Slowest of {counted(runs.count, 'run')} of '{runs.name}' "
                f"(p50 {duration(runs.p50_ns)}, p99 {duration(runs.p99_ns)})"
            )
            yield Section("runs", of_rank(report, runs.rank, title), headings, rows, notes=notes)


def run_label(report: Figures, run: Run, rank: int) -> str:
    """Names a run by the numbers that --runs and --boot take."""
    source = report.sources[rank]
    name = f"run {run.number}" if run.number >= 0 else "before run 0"
    return f"{name} of boot {source.first_boot + run.boot}" if source.boots > 1 else name


def run_place(run: Run, rank: int) -> Place:
    end = run.start_ns + run.duration_ns
    return Place(start_ns=run.start_ns, end_ns=end, rank=rank, boot=run.boot)


def _slow_run(report: Figures, run: Run, median: float, rank: int) -> Iterator[Row]:
    causes = [f"+{duration(cause.self_ns - cause.typical_ns)} {cause.name}" for cause in run.causes]
    over = f"+{duration(run.duration_ns - median)}"
    cells = duration(run.duration_ns), over, "".join(causes[:1])
    yield Row(run_label(report, run, rank), cells, place=run_place(run, rank))
    yield from (Row("", ("", "", cause)) for cause in causes[1:])


def _allocations(report: Figures, top: int | None) -> Iterator[Section]:
    def cells(count: int, total: int, largest: int) -> tuple[str, ...]:
        return f"{count:,}", byte_size(total), byte_size(largest)

    rows, notes = [], []
    for allocator in report.allocators[:top]:
        figures = cells(allocator.count, allocator.total_bytes, allocator.largest_bytes)
        rows.append(Row(of_rank(report, allocator.rank, allocator.name), figures))
        if any(span.name is not None for span in allocator.spans):
            nowhere = "(outside spans)" if allocator.timed else "(no span is certain)"
            room = top and max(top // len(report.allocators), 3)
            for span in allocator.spans[:room]:
                figures = cells(span.count, span.total_bytes, span.largest_bytes)
                rows.append(Row(nowhere if span.name is None else span.name, figures, 1))
            if room and len(allocator.spans) > room:
                rows.append(Row(f"... and {len(allocator.spans) - room:,} more", depth=1))
    if top and len(report.allocators) > top:
        notes.append(f"... and {len(report.allocators) - top:,} more")
    if any(row.depth for row in rows) and not all(each.timed for each in report.allocators):
        notes.append(
            "An ETDump has no times for allocations: each is listed under the innermost span "
            "that was certainly open, and may belong to one inside it."
        )
    headings = list(map(Heading, ("allocator and span", "count", "bytes", "largest")))
    yield Section("allocations", "Allocations", headings, rows, notes)


def _values(report: Figures, top: int | None) -> Iterator[Section]:
    headings = [
        Heading("value"),
        Heading("count", spare=1),
        Heading("type", is_text=True),
        Heading("shape", is_text=True),
        *map(Heading, ("min", "max", "NaN", "inf", "sat low", "sat high")),
    ]
    values = report.values
    if top and len(values) > top:  # Broken values must not be among the rows that are left out.
        chosen = sorted(range(len(values)), key=lambda i: not values[i].nans + values[i].infinities)
        values = [values[i] for i in sorted(chosen[:top]) + chosen[top:]]
    rows = [Row(of_rank(report, row.rank, row.name), _value_cells(row)) for row in values]
    section = cut(Section("values", "Tensors and values", headings, rows), top)
    if unread := sum(row.unread for row in values):
        section.notes.append(
            f"{counted(unread, 'tensor')} without bytes, as when the debug buffer is missing: "
            "only the shape is known."
        )
    yield section


def _value_cells(row: ValueStatistics) -> list[str]:
    shape = "x".join(map(str, row.shapes[0])) or "scalar"
    return [
        f"{row.count:,}",
        row.dtype,
        shape + (", ..." if len(row.shapes) > 1 else ""),
        *map(number, (row.min, row.max)),
        *(f"{count:,}" if count else "" for count in (row.nans, row.infinities)),
        *("" if n is None else percent(n, row.elements) for n in (row.at_lowest, row.at_highest)),
    ]


def _counters(report: Figures, top: int | None) -> Iterator[Section]:
    rows = [
        Row(
            of_rank(report, row.rank, row.name),
            (f"{row.count:,}", *map(number, (row.min, row.mean, row.max, row.last))),
        )
        for row in report.counters
    ]
    headings = list(map(Heading, ("counter", "samples", "min", "mean", "max", "last")))
    yield cut(Section("counters", "Counters", headings, rows), top)


def _marks(report: Figures, top: int | None) -> Iterator[Section]:
    rows = [Row(of_rank(report, row.rank, row.name), [f"{row.count:,}"]) for row in report.marks]
    yield cut(Section("marks", "Marks", [Heading("mark"), Heading("count")], rows), top)


def _delegates(report: Figures, top: int | None) -> Iterator[Section]:
    rows = [
        Row(of_rank(report, row.rank, row.label), [str(row.id), listing([*map(str, row.handles)])])
        for row in report.delegates
    ]
    headings = [*map(Heading, ("label", "id", "debug handles"))]
    yield cut(Section("delegates", "Delegate ids", headings, rows), top)


SECTIONS: list[Callable[[Figures, int | None], Iterator[Section]]] = [
    _answer,
    _overview,
    _findings,
    _topics,
    _spans,
    _call_tree,
    _runs,
    _allocations,
    _values,
    _counters,
    _marks,
    _delegates,
]
