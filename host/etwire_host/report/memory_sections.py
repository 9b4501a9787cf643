"""What a report says of memory: a MemoryError, what leaks, the heap over time, and garbage."""

from collections.abc import Iterator, Sequence

import numpy as np

from ..analysis.exhaustion import (
    FRAGMENTED,
    FULL,
    LOCKED,
    TOO_LARGE,
    MemoryErrorFigures,
    memory_error,
)
from ..analysis.garbage import garbage, garbage_lines
from ..analysis.growth import FEWEST_LOOKS, Growth, HeapHistory, growth, heap_histories
from ..core.text import byte_size, counted, duration
from ..model.heap import Ended
from .layout import Heading, Place, Row, Section, Sentence, cut, percent
from .model import Figures, Topic, of_rank
from .profile_answer import where

_PLOT_WIDTH = 48
_MAP_WIDTH = 64
_LEVELS = "_.-=*#"  # ASCII, so that any terminal and any log can show it
_MOST_NAMED = 3
_ENDED = {Ended.SCRIPT: "", Ended.NOTHING: ", which the program caught"}


def _headlines(report: Figures) -> Iterator[str]:
    if error := report.memory_error:
        yield from _explain_error(error, report)
    for heap in report.heap:
        rows = [row for row in report.growth if (row.rank, row.boot) == (heap.rank, heap.boot)]
        if rows or heap.is_unexplained:
            text = _leak(
                rows,
                heap,
                has_run_out=bool(error and error.ended == Ended.SCRIPT),
            )
            yield of_rank(report, heap.rank, text)
            return


def _health(report: Figures) -> Iterator[str]:
    """What --memory has to say if it has found no fault."""
    if report.memory_error or report.growth or any(each.is_unexplained for each in report.heap):
        return
    for heap in report.heap[-1:]:
        text = "The run was too short to show a trend in the live heap."
        if heap.looks >= FEWEST_LOOKS and heap.last_live_bytes and heap.size_bytes:
            live, whole = byte_size(heap.last_live_bytes), byte_size(heap.size_bytes)
            text = f"No variable holds ever more memory: {live} of {whole} was live at the end."
        for row in report.garbage[:1]:
            if row.name and row.total_bytes:
                share = percent(row.total_bytes, sum(each.total_bytes for each in report.garbage))
                text += f" The most garbage, {share}, came from {row.name}."
        yield of_rank(report, heap.rank, text)


def _explain_error(error: MemoryErrorFigures, report: Figures) -> Iterator[str]:
    frame = error.stack[-1] if error.stack else None
    site = f" in {frame.name} ({where(frame.file, frame.line)})" if frame else ""
    site += _ENDED.get(error.ended, f", which ended a {error.ended}")
    size = error.requested_bytes
    asked = f"It asked for {size:,} bytes" if size is not None else "It asked for a few bytes"
    free, largest = byte_size(error.free_bytes), byte_size(error.largest_free_bytes)
    if error.largest_is_upper_bound and error.largest_free_bytes:
        largest = f"at most {largest}"
    whole = byte_size(error.heap_bytes)
    beside = " beside what the profiler took" if size and size > error.free_bytes else ""
    why = {
        FRAGMENTED: f"the heap is fragmented. {asked}, and {free} were free{beside}, but the "
        f"largest free block was only {largest}. Allocate large buffers at start-up, and reuse "
        "them.",
        FULL: f"the heap is full. {asked}, with {free} of {whole} free, and {largest} in the "
        "largest free block.",
        TOO_LARGE: f"{asked.lower()}, which is more than the whole heap of {whole}. Even an empty "
        "heap would be too full for that.",
        LOCKED: "it allocated while the heap was locked, as it is in a hard interrupt.",
        None: f"a library raised it, and the heap may not be the cause: {free} were free.",
    }[error.cause]
    place = Place(frame.name, frame.file, frame.line) if frame else Place()
    yield Sentence(of_rank(report, error.rank, f"MemoryError{site}: {why}"), place)
    if error.cause not in (FULL, FRAGMENTED):
        return
    held = [(row.name, row.bytes) for row in error.holders]
    held.append(("the local variables of the calls that it ended", error.local_bytes))
    name, most = max(held, key=lambda pair: pair[1])
    parts = []
    if most >= error.heap_bytes / 10:
        parts.append(f"The most, {byte_size(most)}, was held by {name}.")
    if error.profiler_bytes is not None:
        share = percent(error.profiler_bytes, error.heap_bytes)
        parts.append(
            f"The profiler took about {byte_size(error.profiler_bytes)} of the heap ({share})."
        )
    if parts:
        yield " ".join(parts)


def _leak(rows: Sequence[Growth], heap: HeapHistory, has_run_out: bool) -> str:
    if rows:
        first = rows[0]
        local = ", a local variable," * first.is_local
        text = (
            f"Memory leaks into {first.name}{local}: it has grown by "
            f"{'at least ' * first.is_lower_bound}{byte_size(first.bytes)}, and still gains "
            f"{byte_size(first.bytes_per_second)} a second."
        ).replace(",:", ":")
        others = [f"{row.name} ({byte_size(row.bytes)})" for row in rows[1:_MOST_NAMED]]
        if others:
            text += f" So {'does' if len(others) == 1 else 'do'} {' and '.join(others)}."
    else:
        text = (
            f"Memory leaks: the live heap gains {byte_size(heap.bytes_per_second or 0)} a second, "
            "but no variable that could be measured does. Look at local variables, and at what "
            "only callbacks or tasks refer to."
        )
    if heap.runs_out_in_ns is not None and not has_run_out:
        text += f" At this rate the heap runs out in about {_span(heap.runs_out_in_ns)}."
    return text


def _span(ns: int) -> str:
    for unit, seconds in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if ns >= 2e9 * seconds:
            return counted(round(ns / 1e9 / seconds), unit)
    return duration(float(f"{ns:.2g}"))


def _sections(report: Figures, top: int | None) -> Iterator[Section]:
    if report.memory_error:
        yield from _error_sections(report.memory_error, report)
    yield _growth_section(report, top)
    for heap in report.heap[-1:] if top else report.heap:
        yield from _heap_sections(heap, report)
    yield from _garbage_sections(report, top)


def _error_sections(error: MemoryErrorFigures, report: Figures) -> Iterator[Section]:
    rows = []
    for frame in error.stack:
        lines = report.source_texts.get(frame.file, "").split("\n")
        text = lines[frame.line - 1].strip() if 0 < frame.line <= len(lines) else ""
        cells = where(frame.file, frame.line), text
        rows.append(Row(frame.name, cells, place=Place(frame.name, frame.file, frame.line)))
    headings = [Heading("function"), Heading("at", is_text=True)]
    headings.append(Heading("source", is_text=True, is_clipped=True))
    notes = [] if error.is_stack_whole else ["The heap had no room for a whole traceback."]
    yield Section("memory_error", "The MemoryError's stack, innermost last", headings, rows, notes)
    rows = [Row(row.name, (byte_size(row.bytes),)) for row in error.holders]
    yield Section("holders", "What held the heap", [Heading("variable"), Heading("size")], rows)


def _growth_section(report: Figures, top: int | None) -> Section:
    headings = [*map(Heading, ("held by", "grown by", "a second", "size", "length"))]
    headings.append(Heading("kind", spare=1, is_text=True))
    rows = [
        Row(
            row.name,
            (
                *map(byte_size, (row.bytes, row.bytes_per_second, row.size_bytes)),
                "" if row.length is None else f"{row.length:,}",
                _KINDS.get(row.kind, row.kind) + ", local" * row.is_local,
            ),
        )
        for row in report.growth
    ]
    return cut(Section("growth", "What keeps growing", headings, rows), top)


_KINDS = {"function": "what it refers to"}


def _heap_sections(heap: HeapHistory, report: Figures) -> Iterator[Section]:
    series = {
        "used": [(p.time_ns, p.used_bytes) for p in heap.points],
        "live": [(p.time_ns, p.used_bytes) for p in heap.points if p.is_live],
        "largest free": [
            (p.time_ns, p.largest_free_bytes)
            for p in heap.points
            if p.largest_free_bytes is not None
        ],
    }
    span = heap.points[0].time_ns, heap.points[-1].time_ns
    rows = [
        Row(name, (byte_size(points[0][1]), _plot(points, *span), byte_size(points[-1][1])))
        for name, points in series.items()
        if points
    ]
    headings = [*map(Heading, ("bytes", "first")), Heading("over time", is_text=True)]
    title = f"The heap of {byte_size(heap.size_bytes)}" if heap.size_bytes else "The heap"
    notes = ["Live is what a collection leaves. Each plot goes from zero to its own peak."]
    if heap.largest_is_capped:
        notes.append("Free blocks above 32 kB were not looked for, as that would grow the heap.")
    if heap.looks < FEWEST_LOOKS:
        notes.append(
            f"Only {counted(heap.looks, 'look')} at the live heap: too few to tell a leak. "
            "Profile for longer, and leave the collector enabled."
        )
    elif not (report.growth or heap.is_unexplained):
        notes.append(f"Nothing keeps growing, in {heap.looks} looks at the live heap.")
    yield Section(
        "heap", of_rank(report, heap.rank, title), [*headings, Heading("last")], rows, notes
    )
    if heap.map:
        marks = "".join(
            "." if x == 0 else "#" if x == 1 else "+" if x < 0.5 else "*" for x in heap.map.cells
        )
        lines = [marks[at : at + _MAP_WIDTH] for at in range(0, len(marks), _MAP_WIDTH)]
        lines.append(
            f"Each mark is {byte_size(heap.map.cell_bytes)}: . free, + under half used, "
            "* over half, # full."
        )
        when = "MemoryError" if report.memory_error else "end"
        yield Section("heap_map", f"A map of the heap at the {when}", notes=lines)


def _plot(points: list[tuple[int, int]], start: int, end: int) -> str:
    times, values = np.array(points).T
    levels = np.interp(np.linspace(start, end, _PLOT_WIDTH), times, values) / max(values.max(), 1)
    return "".join(_LEVELS[round(level * (len(_LEVELS) - 1))] for level in levels)


def _garbage_sections(report: Figures, top: int | None) -> Iterator[Section]:
    headings = list(map(Heading, ("function", "calls", "allocated", "a call", "collections")))
    rows = [
        Row(
            row.name or "(not known)",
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
    if rows:
        section.notes.append(
            "These bytes cause collections. They count whether or not they were kept, so they do "
            "not show a leak."
        )
    if [row.name for row in report.garbage] == [None]:
        section.notes.append(
            "No sample caught the program allocating: profile for longer, or use --mode totals."
        )
    elif any(row.is_estimate for row in report.garbage):
        section.notes.append(
            "They are estimates from a part of the run, which may miss a rare allocation."
        )
    yield section
    whole = sum(row.total_bytes for row in report.garbage)
    rows = [
        Row(
            where(row.file or row.function, row.line),
            (byte_size(row.total_bytes), percent(row.total_bytes, whole), row.text or ""),
            place=Place(row.function, row.file, row.line),
        )
        for row in report.garbage_lines
        if not top or row.total_bytes >= whole / 200
    ]
    headings = [*map(Heading, ("line", "allocated", "share"))]
    headings.append(Heading("source", is_text=True, is_clipped=True))
    yield cut(
        Section("garbage_lines", "Garbage, by line", headings, rows), top and max(top // 3, 1)
    )


TOPIC = Topic(
    figures={
        "memory_error": lambda report: memory_error(report.profiles),
        "growth": lambda report: growth(report.profiles),
        "heap": lambda report: heap_histories(report.profiles, report.growth),
        "garbage": lambda report: garbage(report.graph, report.allocators, report.profiles),
        "garbage_lines": lambda report: garbage_lines(report.profiles),
    },
    headlines=_headlines,
    sections=_sections,
)
HEALTH = Topic(headlines=_health)
