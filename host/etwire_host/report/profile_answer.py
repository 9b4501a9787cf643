"""The sentences that open the report of a profile."""

import math
from collections.abc import Iterator

from ..analysis.profile_figures import FunctionFigures, LineFigures, ProfileSummary
from ..core.text import byte_size, counted, duration, listing
from ..model.profile import SAMPLE
from .layout import Place, Sentence, percent
from .model import Figures

_FEW_SAMPLES = 50  # With fewer samples of running code, a share may be off by 18 percentage points.
_TOO_FEW_SAMPLES = 10  # With fewer, no shares are given at all.
_MOST_TIED = 3
_NOTABLE = 0.1  # a share of the time
_LONGEST_QUOTE = 60
_Timed = FunctionFigures | LineFigures


def first_sentence(report: Figures) -> Iterator[str]:
    if report.profile:
        timed = [row for row in report.functions if row.self_ns]
        yield _busiest(timed, report.profile) if timed else _why_empty(report, report.profile)


def further_sentences(report: Figures) -> Iterator[str]:
    whole: ProfileSummary | None = report.profile
    if whole is None:
        return
    timed = any(row.self_ns for row in report.functions)
    if timed and not _is_barely_seen(whole):
        yield from _busiest_line(report.lines, whole)
    if whole.busy is not None:
        yield _how_busy(report.lines, whole)
    yield from _main_loop(report, whole)
    yield from _slow_imports(report, whole)
    if timed and _TOO_FEW_SAMPLES <= (whole.running_samples or 0) < _FEW_SAMPLES:
        yield (
            f"Only {whole.running_samples} samples found the program running, so the shares are "
            "rough: profile for longer, or use --mode totals."
        )


def _is_barely_seen(whole: ProfileSummary) -> bool:
    return whole.running_samples is not None and whole.running_samples < _TOO_FEW_SAMPLES


def where(file: str | None, line: int | None) -> str:
    return f"{file}:{line}" if file and line else file or ""


def _named(row: FunctionFigures) -> str:
    return f"{row.name} ({where(row.file, row.line)})" if row.file else row.name


def _busiest(rows: list[FunctionFigures], whole: ProfileSummary) -> str:
    first = rows[0]
    tied = [row for row in rows if _is_tied(first, row)]
    place = Place(first.name, first.file, first.line)
    if _is_barely_seen(whole):
        names = listing([_named(row) for row in rows[:_MOST_TIED]])
        return Sentence(
            f"The program was seen running in {names}, but in only {whole.running_samples} of "
            f"{counted(whole.samples or 0, 'sample')}, which is too few to rank functions: "
            "profile for longer, or use --mode totals.",
            place,
        )
    if len(tied) < 2:
        bound = f" +/- {duration(first.error_ns)}" if first.error_ns else ""
        calls = f" in {counted(first.calls or 0, 'call')}" if (first.calls or 0) > 1 else ""
        return Sentence(
            f"{_named(first)} takes the most time: {_share(first, whole)} of the running time, "
            f"or {duration(first.self_ns or 0)}{bound}{calls}.",
            place,
        )
    *others, last = [f"{row.name} ({_share(row, whole)})" for row in tied[:_MOST_TIED]]
    if len(tied) > _MOST_TIED:
        others, last = [*others, last], f"{len(tied) - _MOST_TIED} more"
    is_close = (first.self_ns or 0) < 2 * (tied[1].self_ns or 0)
    why = "They are too close to rank" if is_close else "The error bounds are too wide to rank them"
    return Sentence(
        f"{', '.join(others)} and {last} take the most running time. {why}.",
        place,
    )


def _is_tied(first: _Timed, other: _Timed) -> bool:
    lead = (first.self_ns or 0) - (other.self_ns or 0)
    return lead <= math.hypot(first.error_ns or 0, other.error_ns or 0)


def _share(row: _Timed, whole: ProfileSummary) -> str:
    return percent(row.self_ns or 0, whole.running_ns)


def _quoted(row: LineFigures) -> str:
    text = (row.text or "").partition("  #")[0].strip()
    if len(text) > _LONGEST_QUOTE:
        text = text[: _LONGEST_QUOTE - 3] + "..."
    place = where(row.file or row.function, row.line)
    return f"{place} (`{text}`)" if text else place


def _busiest_line(lines: list[LineFigures], whole: ProfileSummary) -> Iterator[str]:
    if not lines or (lines[0].self_ns or 0) < _NOTABLE * whole.running_ns:
        return
    row = lines[0]
    is_tied = any(_is_tied(row, other) for other in lines[1:])
    # Probes time only some lines, so there another may be busier.
    subject = "The busiest line is" if whole.mode == SAMPLE and not is_tied else "A busy line is"
    yield Sentence(
        f"{subject} {_quoted(row)}, with {_share(row, whole)}.",
        Place(row.function, row.file, row.line),
    )


def _how_busy(lines: list[LineFigures], whole: ProfileSummary) -> str:
    text = f"The processor was busy for {percent(whole.busy or 0, 1)} of the time"
    if not whole.waiting_ns:
        return f"{text}: the program never waited."
    text += f", and waited for {duration(whole.waiting_ns)}"
    row = max(lines, key=lambda row: row.waiting_ns, default=None)
    if row is None or row.waiting_ns < whole.waiting_ns / 2:
        return f"{text}."
    return Sentence(f"{text}, mostly at {_quoted(row)}.", Place(row.function, row.file, row.line))


def _main_loop(report: Figures, whole: ProfileSummary) -> Iterator[str]:
    for loop in report.loops[:1]:
        if loop.total_ns >= (whole.running_ns + whole.waiting_ns) / 2:
            about = "about " * loop.is_estimate
            rate = f"{loop.per_second:,.0f}" if loop.per_second >= 100 else f"{loop.per_second:.3g}"
            yield Sentence(
                f"The main loop at {where(loop.file or loop.function, loop.line)} goes round "
                f"{about}{rate} times a second, once in {duration(1e9 / loop.per_second)}.",
                Place(loop.function, loop.file, loop.line),
            )


def _slow_imports(report: Figures, whole: ProfileSummary) -> Iterator[str]:
    if whole.importing_ns and whole.importing_ns >= min(_NOTABLE * whole.duration_ns, 5e8):
        row = report.imports[0]
        size = f" and {byte_size(row.bytes)} of heap" if row.bytes else ""
        yield (
            f"Imports took {duration(whole.importing_ns)}. The slowest was {row.name}, with "
            f"{duration(row.total_ns)}{size}."
        )


def _why_empty(report: Figures, whole: ProfileSummary) -> str:
    lasted = duration(whole.duration_ns)
    if any(source.scope for source in report.sources):
        finer = ", or use --mode totals" if whole.mode == SAMPLE and whole.duration_ns else ""
        return f"Nothing that was chosen was seen to run: widen the filter or the selection{finer}."
    if whole.waiting_ns and whole.mode == SAMPLE:
        return (
            f"No sample in {lasted} found the program running: all of them found it waiting. "
            "To time its short bursts of work, use --mode totals."
        )
    if whole.mode == SAMPLE:
        return (
            f"No sample found the program running: it ran for {lasted}, and samples are about "
            "5 ms apart. Repeat its work in a loop, or use --mode totals."
        )
    if report.functions:
        return (
            f"No function ran for long enough to measure in {lasted}, though the counts below "
            "hold. Repeat the work in a loop, or profile for longer."
        )
    return (
        f"No function with probes ran in {lasted}. Probes go only into source files: "
        "--mode sample also sees .mpy and frozen code."
    )
