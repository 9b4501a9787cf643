"""What a report says of stutter: collections, and the intervals of what recurs."""

from collections.abc import Iterator

from ..analysis.stutter import (
    CollectionFigures,
    IntervalFigures,
    LongInterval,
    collection_figures,
    interval_figures,
)
from ..core.text import counted, duration
from ..model.profile import SAMPLE
from .layout import Heading, Place, Row, Section, Sentence, cut, percent
from .model import Figures, Topic, of_rank
from .profile_answer import where

_LONG_PAUSE_NS = 20_000_000
_NOTABLE_SHARE = 0.05  # of the time that the program did not wait
_MOST_SENTENCES = 2


def _headlines(report: Figures) -> Iterator[str]:
    stuttering = [row for row in report.intervals if row.stutters]
    stuttering.sort(key=lambda row: (row.kind != "callback", row.p50_ns - row.max_ns))
    for row in stuttering[:_MOST_SENTENCES]:
        worst = row.worst[0]
        if row.kind == "loop":
            subject = f"The loop at {where(row.file, row.line)} stutters: it goes round"
        else:
            subject = f"{row.name} stutters: it starts"
        text = (
            f"{subject} every {duration(row.p50_ns)}, but its longest interval was "
            f"{duration(row.max_ns)}. That went to {_causes(worst, 2)}."
        )
        yield Sentence(of_rank(report, worst.rank, text), _place(row, worst))
    figures: CollectionFigures | None = report.collections
    if figures and figures.longest:
        busy = (
            sum(t.self_ns or 0 for each in report.profiles for t in each.times) + figures.total_ns
        )
        is_notable = figures.count > 1 and figures.total_ns > _NOTABLE_SHARE * busy
        if is_notable or figures.max_ns >= _LONG_PAUSE_NS:
            yield _collections_sentence(figures, busy)


def _collections_sentence(figures: CollectionFigures, busy: int) -> str:
    pause = figures.longest
    assert pause
    about = "about " * bool(figures.inferred)
    text = (
        f"Garbage collection paused the program {counted(figures.count, 'time')}, for up to "
        f"{about}{duration(figures.max_ns)}: {percent(figures.total_ns, busy)} of its busy time."
    )
    for most in [row for row in figures.functions if row.name][:1]:
        if most.is_asked_for:
            text += f" The most came from gc.collect() in {most.name}."
        else:
            text += f" The pauses hit {most.name} most, and are left out of its own time."
    end = pause.start_ns + pause.duration_ns
    return Sentence(
        text, Place(pause.function, None, None, pause.start_ns, end, pause.rank, pause.boot)
    )


def _causes(interval: LongInterval, most: int) -> str:
    named = [f"{cause.name} ({duration(cause.ns)})" for cause in interval.causes[:most]]
    return " and ".join(named) if most == 2 else ", ".join(named)


def _place(row: IntervalFigures, interval: LongInterval) -> Place:
    end = interval.start_ns + interval.duration_ns
    return Place(row.name, row.file, row.line, interval.start_ns, end, interval.rank, interval.boot)


def _sections(report: Figures, top: int | None) -> Iterator[Section]:
    few = top and max(top // 5, 1)
    if report.collections:
        yield _collections(report, few)
    yield from _intervals(report, few)


def _collections(report: Figures, top: int | None) -> Section:
    figures: CollectionFigures = report.collections
    headings = [*map(Heading, ("in", "times", "longest", "in all")), Heading("why", is_text=True)]
    rows = [
        Row(
            row.name or "(not known)",
            (
                f"{row.count:,}",
                *map(duration, (row.max_ns, row.total_ns)),
                "gc.collect()" if row.is_asked_for else "",
            ),
        )
        for row in figures.functions
    ]
    section = cut(Section("collections", "Garbage collections", headings, rows), top)
    if figures.inferred:
        is_sampled = any(each.profile.mode == SAMPLE for each in report.profiles)
        section.notes.append(
            f"The length of {figures.inferred:,} of {counted(figures.count, 'collection')} is "
            + (
                "inferred from the samples that fell in it, to within about 5 ms."
                if is_sampled
                else "inferred from how much longer than usual the code ran that it hit."
            )
        )
    return section


def _intervals(report: Figures, top: int | None) -> Iterator[Section]:
    """With a limit, only what keeps a pace is shown: any span that is used twice has intervals."""
    table: list[IntervalFigures] = report.intervals
    if top:
        table = [row for row in table if row.kind != "span" or row.stutters]
    table = sorted(table, key=lambda row: (not row.stutters, row.kind == "span"))
    headings = list(map(Heading, ("what recurs", "intervals", "median", "99%", "longest")))
    rows = [
        Row(
            row.name,
            (f"{row.count:,}", *map(duration, (row.p50_ns, row.p99_ns, row.max_ns))),
            place=_place(row, row.worst[0]) if row.worst else None,
        )
        for row in table
    ]
    yield cut(Section("intervals", "Intervals between starts", headings, rows), top)
    headings = [Heading("what was late"), Heading("interval")]
    headings.append(Heading("what ran in it", is_text=True, is_clipped=True))
    rows = [
        Row(row.name, (duration(each.duration_ns), _causes(each, 3)), place=_place(row, each))
        for row in table
        for each in row.worst
        if row.stutters and each.duration_ns - row.p50_ns > (row.max_ns - row.p50_ns) / 4
    ]
    yield cut(Section("worst_intervals", "The longest intervals", headings, rows), top)


TOPIC = Topic(
    figures={
        "collections": lambda report: collection_figures(report.profiles),
        "intervals": lambda report: interval_figures(report.graph, report.profiles),
    },
    headlines=_headlines,
    sections=_sections,
)
