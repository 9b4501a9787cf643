"""What a report says of hangs, crashes and resets, and of a program that sleeps between boots."""

from collections import Counter
from collections.abc import Iterator
from statistics import median

from ..analysis.endings import (
    BootFigures,
    Ending,
    LastSeen,
    Share,
    StackEntry,
    boot_figures,
    last_seen,
)
from ..analysis.stalls import State
from ..core.text import counted, duration, listing
from .layout import Heading, Place, Row, Section, Sentence, cut, percent
from .model import Figures, Topic, of_rank
from .profile_answer import where

_MOST_PLACES = 3  # At most this many places get a sentence, and a table of their stack.
_MOST_CALLERS = 3
_NOTABLE_STAY_NS = 500_000_000
_LONGEST_QUOTE = 60
_HOW_STUCK: dict[State | None, str] = {
    State.BLOCKED: "in a call that did not return",
    State.POLLING: "in a loop that did not end",
    State.OVERDUE: "far longer than any earlier call of it took",
    State.AWAITING: "waiting for something that did not come",
}
_AFTER = {
    "watchdog": "the watchdog reset the board",
    "power on": "the power was cut, or the board was reset by hand",
    "brownout": "the supply's voltage dropped",
    "deep sleep": "the board went into a deep sleep",
}


def _is_news(row: LastSeen) -> bool:
    """A program that was merely stopped, or is still running, gets no sentence."""
    if row.ending == Ending.CUT_OFF:
        return bool(row.stack)
    if row.ending == Ending.RAISED:
        return row.detail != "MemoryError"  # which has sentences of its own
    return row.is_stuck or row.ending == Ending.RESET


def _alike(report: Figures) -> list[list[LastSeen]]:
    """Boots that ended in one way at one place go together. The worst kinds come first."""
    groups: dict[object, list[LastSeen]] = {}
    for row in reversed(report.last_seen):
        place = row.stayed_in if row.is_stuck else tuple(row.stack[-1:])
        groups.setdefault((row.rank, row.ending, row.next_cause, place), []).append(row)

    def mildness(rows: list[LastSeen]) -> tuple[bool, ...]:
        row = rows[0]
        is_outage = row.next_cause == "power on"
        return not _is_news(row), not row.is_stuck, is_outage, row.ending == Ending.RESET

    return sorted(groups.values(), key=mildness)


def _fault_sentences(report: Figures) -> Iterator[str]:
    for rows in _alike(report)[:_MOST_PLACES]:
        row = rows[0]
        if _is_news(row):
            text = _what_happened(report, row) + _callers(row) + _what_followed(row)
            if (boots := report.sources[row.rank].boots) > 1:
                which = f"{len(rows)} of {boots} boots, last in boot" if rows[1:] else "boot"
                text = f"In {which} {row.boot}, {text[0].lower()}{text[1:]}"
            yield Sentence(of_rank(report, row.rank, text), _place(report, row, _subject(row)))


def _subject(row: LastSeen) -> StackEntry | None:
    return row.stayed_in if row.is_stuck else row.stack[-1] if row.stack else None


def _what_happened(report: Figures, row: LastSeen) -> str:
    at, stayed = _named(report, _subject(row)), duration(row.stayed_ns or 0)
    has_stayed = (row.stayed_ns or 0) >= _NOTABLE_STAY_NS
    if row.ending == Ending.RAISED:
        return f"The program crashed in {at}, with {row.detail or 'an exception'}."
    if row.ending == Ending.RESET:
        after = f", after {stayed} in that function" * has_stayed
        return f"The program was last seen in {at}, where it reset the board{after}."
    who = "A second thread" if row.thread else "The program"
    who = "A task" if row.state == State.AWAITING else who
    if row.is_stuck:
        return f"{who} was stuck in {at} for at least {stayed}, {_HOW_STUCK[row.state]}."
    return f"{who} was last seen in {at}" + f", for at least {stayed}" * has_stayed + "."


def _what_followed(row: LastSeen) -> str:
    if row.ending != Ending.CUT_OFF:
        return ""
    if row.next_cause in _AFTER:
        return f" Then {_AFTER[row.next_cause]}."
    if row.next_cause:
        return f" Then the board started again, and gave the cause as: {row.next_cause}."
    return " Then the board was reset, or stopped answering."


def _callers(row: LastSeen) -> str:
    names, subject = [entry.name for entry in row.stack], _subject(row)
    if subject is None or subject.name not in names[1:]:
        return ""
    callers = names[::-1][names[::-1].index(subject.name) + 1 :][:_MOST_CALLERS]
    if subject.file is None:
        return f" That span is inside {', inside '.join(callers)}."
    return f" It was called from {', from '.join(callers)}."


def _source_line(report: Figures, entry: StackEntry) -> str:
    lines = report.source_texts.get(entry.file or "", "").split("\n")
    return lines[entry.line - 1].strip() if entry.line and entry.line <= len(lines) else ""


def _named(report: Figures, entry: StackEntry | None) -> str:
    if entry is None:
        return "a place that is not known"
    text = _source_line(report, entry).partition("  #")[0].strip()
    is_quoted = 0 < len(text) <= _LONGEST_QUOTE and not text.startswith(("def ", "async def "))
    place = where(entry.file, entry.line) + f", `{text}`" * is_quoted
    return f"{entry.name} ({place})" if place else entry.name


def _place(report: Figures, row: LastSeen, entry: StackEntry | None) -> Place:
    name, file, line = (entry.name, entry.file, entry.line) if entry else (None, None, None)
    boot = row.boot - report.sources[row.rank].first_boot
    began = row.time_ns - (row.stayed_ns or 0) * (row.ending != Ending.UNKNOWN)
    return Place(name, file, line, began, row.time_ns, row.rank, boot)


def _cycles(report: Figures) -> list[BootFigures]:
    endings = Ending.DEEP_SLEEP, Ending.RESET
    return [row for row in report.boots if row.ending in endings and row.awake_ns]


def _cycle_sentences(report: Figures) -> Iterator[str]:
    cycles = _cycles(report)
    awake = [row.awake_ns or 0 for row in cycles]
    # One reset from inside a function is more likely an emergency than a cycle.
    if (
        not cycles
        or len(cycles) == 1
        and any(row.boot == cycles[0].boot for row in report.last_seen)
    ):
        return
    end = "deep sleep" if cycles[-1].ending == Ending.DEEP_SLEEP else "reset"
    text = f"The program was awake for {duration(median(awake))} before its {end}"
    if len(cycles) > 1:
        text += f", in the median of {counted(len(cycles), 'cycle')}"
        text += f" ({duration(min(awake))} to {duration(max(awake))})"
    spent: Counter[tuple[str, str | None, int | None]] = Counter()
    for share in (share for row in cycles for share in row.functions):
        spent[share.name, share.file, share.line] += share.ns
    most = [each for each in spent.most_common(3) if each[1] >= sum(awake) / 50]
    named = [
        f"{name} ({duration(ns / len(cycles))}, {percent(ns, sum(awake))})"
        for (name, _, _), ns in most
    ]
    text += f". That went to {listing(named)}." if named else "."
    yield Sentence(text, Place(*most[0][0])) if most else text


def _headlines(report: Figures) -> Iterator[str]:
    yield from _fault_sentences(report)
    yield from _cycle_sentences(report)


def _sections(report: Figures, top: int | None) -> Iterator[Section]:
    for rows in _alike(report)[:_MOST_PLACES]:
        yield _stack_section(report, rows, top)
    several = len(report.boots) > len(report.sources)
    if several and any(row.reset_cause or row.awake_ns for row in report.boots):
        yield _boots_section(report, top)


def _stack_section(report: Figures, rows: list[LastSeen], top: int | None) -> Section:
    row = rows[0]
    title = "Where it was stopped" if row.ending == Ending.INTERRUPTED else "Last known stack"
    if report.sources[row.rank].boots > 1:
        title += f" in boot {row.boot}" + f", as in {len(rows) - 1:,} more" * (len(rows) > 1)
    headings = [
        Heading("innermost last"),
        Heading("at", is_text=True),
        Heading("source", is_text=True, is_clipped=True),
    ]
    frames = [
        Row(
            entry.name,
            [where(entry.file, entry.line), _source_line(report, entry)],
            place=_place(report, row, entry),
        )
        for entry in row.stack[-(top or 0) :]
    ]
    return Section("last_seen", of_rank(report, row.rank, title), headings, frames)


def _boots_section(report: Figures, top: int | None) -> Section:
    headings = [
        Heading("boot"),
        Heading("began by", is_text=True),
        Heading("awake"),
        Heading("waiting", spare=1),
        Heading("ended", is_text=True),
        Heading("most time in", spare=2, is_text=True),
    ]
    rows = [
        Row(
            of_rank(report, row.rank, str(row.boot)),
            [
                row.reset_cause or "",
                *("" if ns is None else duration(ns) for ns in (row.awake_ns, row.waiting_ns)),
                row.ending,
                "".join(map(_share, row.functions[:1])),
            ],
            place=Place(rank=row.rank, boot=row.boot - report.sources[row.rank].first_boot),
        )
        for row in reversed(report.boots)
    ]
    return cut(Section("boots", "Boots, the latest first", headings, rows), top)


def _share(share: Share) -> str:
    return f"{share.name} ({duration(share.ns)})"


TOPIC = Topic(
    figures={
        "last_seen": lambda report: last_seen(report.graph.traces),
        "boots": lambda report: boot_figures(report.graph.traces, report.profiles),
    },
    headlines=_headlines,
    sections=_sections,
)
