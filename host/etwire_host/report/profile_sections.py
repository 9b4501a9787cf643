"""The figures and tables of a profile, which are the same for all three modes."""

import heapq
from collections.abc import Iterator

from ..analysis.main_loops import loop_rates
from ..analysis.profile_figures import (
    FunctionFigures,
    LineFigures,
    ProfileSummary,
    function_figures,
    import_figures,
    line_figures,
    summarize,
)
from ..analysis.profile_tree import ProfileNode, profile_trees
from ..core.text import byte_size, counted, duration
from ..model.filtering import full_matcher
from ..model.profile import TOTALS
from .layout import Heading, Place, Row, Section, cut, percent
from .model import Figures, Topic, of_rank
from .profile_answer import first_sentence, further_sentences, where

# A table with a limit on its rows leaves out what takes less than this share of the time.
_SLIGHT = 0.005


def _sections(report: Figures, top: int | None) -> Iterator[Section]:
    if report.profile:
        yield _functions(report.functions, top)
        yield _lines(report, top)
        yield _imports(report, top)
        yield from _call_paths(report, top)
        yield _whole(report.profile, has_threads=len(report.profile_trees) > 1)


def _time(ns: int | None) -> str:
    return duration(ns) if ns else ""


def _count(count: int | None) -> str:
    return "" if count is None else f"{count:,}"


def _functions(table: list[FunctionFigures], top: int | None) -> Section:
    headings = [
        *map(Heading, ("function", "share", "self", "+/-")),
        Heading("waiting", spare=2),
        Heading("total", spare=1),
        Heading("calls"),
        Heading("defined at", spare=3, is_text=True),
    ]
    rows = [
        Row(
            row.name,
            (
                percent(row.share, 1) if row.share else "",
                "0" if row.self_ns == 0 else _time(row.self_ns),
                _time(row.self_ns and row.error_ns),
                *map(_time, (row.waiting_ns, row.total_ns)),
                _count(row.calls),
                where(row.file, row.line),
            ),
            place=Place(row.name, row.file, row.line),
        )
        for row in table
    ]
    section = cut(Section("functions", "Functions, by their own running time", headings, rows), top)
    if untimed := sum(row.self_ns is None for row in table):
        section.notes.append(
            f"{counted(untimed, 'function')} too short to time: only the calls are counted, and "
            "the time is the caller's."
        )
    return section


def _lines(report: Figures, top: int | None) -> Section:
    """The busiest lines and those that --lines asks for, file by file in the source's order."""
    whole: ProfileSummary = report.profile
    lines: list[LineFigures] = report.lines
    asked = [
        full_matcher(pattern)
        for each in report.profiles
        for pattern in each.profile.facts.get("run", {}).get("lines", [])
    ]

    def weight(row: LineFigures) -> float:
        running = (row.self_ns or 0) / (whole.running_ns or 1)
        return max(running, row.waiting_ns / (whole.running_ns + whole.waiting_ns or 1))

    shown = sorted(lines, key=lambda row: -weight(row))
    if top is not None:
        wanted = [row for row in shown if any(matches(row.function) for matches in asked)]
        busiest = [row for row in shown if weight(row) >= _SLIGHT][: max(top // 2, 1)]
        shown = list(dict.fromkeys(busiest + wanted))
    order = {file: place for place, file in enumerate(dict.fromkeys(row.file for row in shown))}
    shown.sort(key=lambda row: (order[row.file], row.line))
    headings = [
        *map(Heading, ("line", "share", "self", "waiting")),
        Heading("runs"),
        Heading("source", is_text=True, is_clipped=True),
    ]
    rows = [
        Row(
            where(row.file or row.function, row.line),
            (
                percent(row.self_ns, whole.running_ns) if row.self_ns else "",
                *map(_time, (row.self_ns, row.waiting_ns)),
                _count(row.calls),
                (row.text or f"(in {row.function})").strip(),
            ),
            place=Place(row.function, row.file, row.line),
        )
        for row in shown
    ]
    hidden = sum(weight(row) > 0 for row in lines) - sum(weight(row) > 0 for row in shown)
    notes = [f"... and {counted(hidden, 'line')} with less time"] if hidden and rows else []
    return Section("lines", "Lines", headings, rows, notes)


def _imports(report: Figures, top: int | None) -> Section:
    rows = [
        Row(row.name, (duration(row.total_ns), "" if row.bytes is None else byte_size(row.bytes)))
        for row in report.imports
    ]
    headings = list(map(Heading, ("module", "time", "heap")))
    title = "Imports, each with the imports inside it"
    return cut(Section("imports", title, headings, rows), top and max(top // 3, 1))


def _call_paths(report: Figures, top: int | None) -> Iterator[Section]:
    trees = report.profile_trees
    if not any(call.children for tree in trees for call in tree.calls):
        return
    shown = _heaviest([call for tree in trees for call in tree.calls], top)
    rows: list[Row] = []
    is_cut = False

    def add(calls: list[ProfileNode], depth: int, whole: int) -> None:
        nonlocal is_cut
        for call in calls:
            if id(call) not in shown:
                is_cut |= call.total_ns > 0
                continue
            times = map(_time, (call.total_ns, call.self_ns, call.waiting_ns))
            cells = percent(call.total_ns, whole), *times, _count(call.calls)
            rows.append(Row(call.name, cells, depth, Place(call.name, call.file, call.line)))
            add(call.children, depth + 1, whole)

    for tree in trees:
        if len(trees) > 1 and any(id(call) in shown for call in tree.calls):
            rows.append(Row(of_rank(report, tree.rank, tree.thread)))
        add(tree.calls, int(len(trees) > 1), sum(call.total_ns for call in tree.calls))
    headings = [
        *map(Heading, ("call path", "total %", "total", "self")),
        Heading("waiting", spare=1),
        Heading("calls"),
    ]
    notes = ["... and paths with less time"] if is_cut else []
    if TOTALS in report.profile.mode:
        notes.append(
            "Totals keep one caller of a function at a time, so the paths are approximate for "
            "a function that has several."
        )
    yield Section("call_paths", "Who calls what", headings, rows, notes)


def _heaviest(roots: list[ProfileNode], top: int | None) -> set[int]:
    """The ids of the longest calls, each with its ancestors."""
    least = 0 if top is None else _SLIGHT * sum(call.total_ns for call in roots)
    chosen: set[int] = set()
    waiting: list[tuple[int, int, int, ProfileNode]] = []
    calls = roots
    while top is None or len(chosen) < max(top * 2 // 3, 1):
        for place, call in enumerate(calls):
            heapq.heappush(waiting, (-call.total_ns, len(chosen), place, call))
        if not waiting or -waiting[0][0] < least:
            break
        call = heapq.heappop(waiting)[-1]
        chosen.add(id(call))
        calls = call.children
    return chosen


def _whole(whole: ProfileSummary, has_threads: bool) -> Section:
    parts = {
        "running": whole.running_ns,
        "waiting": whole.waiting_ns,
        "collecting garbage": whole.collecting_ns,
        "the profiler itself": whole.overhead_ns,
        "not accounted for": whole.unaccounted_ns,
    }
    rows = [
        Row(name, (duration(ns), percent(ns, whole.duration_ns)))
        for name, ns in parts.items()
        if ns
    ]
    notes = []
    if whole.importing_ns and whole.importing_ns > _SLIGHT * whole.duration_ns:
        notes.append(f"Imports make up {duration(whole.importing_ns)} of that.")
    if whole.loading_ns > _SLIGHT * whole.duration_ns:
        notes.append(f"Loading modules from the host took another {duration(whole.loading_ns)}.")
    if has_threads and sum(parts.values()) > 1.05 * whole.duration_ns:
        notes.append("The parts exceed the whole, because threads ran at the same time.")
    title = f"Where the {duration(whole.duration_ns)} went"
    headings = list(map(Heading, ("spent", "time", "share")))
    return Section("whole", title, headings, rows, notes + whole.notes)


TOPIC = Topic(
    figures={
        "profile": lambda report: summarize(report.profiles),
        "functions": lambda report: function_figures(report.profiles),
        "lines": lambda report: line_figures(report.profiles),
        "imports": lambda report: import_figures(report.profiles),
        "loops": lambda report: loop_rates(report.profiles),
        "profile_trees": lambda report: profile_trees(report.profiles),
    },
    headlines=first_sentence,
    sections=_sections,
)
FURTHER_ANSWER = Topic(headlines=further_sentences)
