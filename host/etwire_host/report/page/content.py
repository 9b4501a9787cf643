"""All that the page shows, as plain data, and the order in which it shows it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile, zip_longest
from typing import Any

from ...analysis.runs import RunIndex
from ...core.text import printable
from ..layout import Place, Row, Section, Sentence
from ..model import Figures
from ..sections import all_sections, run_place
from .charts import heap_maps, latencies, model_charts
from .flame import flame
from .lanes import BarLane, Names, PlotLane
from .profile_lanes import profile_lanes
from .runs import run_table
from .source import source
from .timeline import Timeline
from .trace_lanes import trace_lanes

MAX_ROWS = 5000  # in one table
MAX_TABLE_BYTES = 1_500_000  # in all of them
_OPENING = ("answer", "overview", "findings")
# Tables with a row for each name, to which other views lead.
_INDEXES = ("layers", "functions", "spans")
# These tables come before that index if the text report has them there, as it does after a fault.
_FAULTS = ("last_seen", "memory_error", "growth")
# These always do.
_URGENT = ("blockers", "compare")
# Drawn in characters for the text report. The page has real charts in their place.
_DRAWN = ("heap_map",)


def content(report: Figures) -> dict[str, Any]:
    names = Names()
    names.numbers(
        [row.name for row in (*report.functions, *report.layers, *report.spans)][:MAX_ROWS]
    )
    runs = [RunIndex(report.graph, rank) for rank in range(len(report.sources))]
    timeline = Timeline(report.graph.traces, _lanes(report, runs, names))

    sections = _sections(report)
    opening = [section for section in sections if section.key in _OPENING]
    tables = [section for section in sections if section.key not in (*_OPENING, *_DRAWN)]
    tables += [table for each in runs if (table := run_table(report, each)).rows]
    main = next((table for table in tables if table.key in _INDEXES), None)
    first = [t for t in takewhile(lambda t: t is not main, tables) if t.key in _FAULTS]
    first += [table for table in tables if table.key in _URGENT] + ([main] if main else [])

    named = [n.place for section in opening for n in section.notes if isinstance(n, Sentence)]
    named += [row.place for table in tables for row in table.rows[:5] if row.place]
    named += [run_place(kind.typical, kind.rank) for kind in report.runs]
    views = [
        *(_table(table, timeline) for table in first),
        model_charts(report),
        heap_maps(report),
        timeline.data(names, named) if timeline else None,
        flame(report),
        source(report),
        *(_table(table, timeline) for table in tables if not any(table is t for t in first)),
        latencies(report),
    ]
    return {
        "answer": [_table(section, timeline) for section in opening],
        "views": [view for view in views if view],
        "names": list(map(printable, names)),
        "definitions": {
            printable(row.name): [printable(row.file), row.line or 1]
            for row in report.functions[:MAX_ROWS]
            if row.file
        },
    }


def _lanes(
    report: Figures, runs: list[RunIndex], names: Names
) -> Iterator[tuple[int, int, BarLane | PlotLane]]:
    for each in report.profiles:
        yield from ((each.rank, each.boot, lane) for lane in profile_lanes(each.profile, names))
    for index in runs:
        yield from ((index.rank, boot, lane) for boot, lane in trace_lanes(index, names))


def _sections(report: Figures) -> list[Section]:
    """The report's sections, with as many rows in each as lets all of them fit."""
    limit = MAX_ROWS
    while True:
        sections = all_sections(report, limit)
        rows = [row for section in sections for row in section.rows]
        size = sum(100 + 2 * len(row.name) + len("....".join(row.cells)) for row in rows)
        if size <= MAX_TABLE_BYTES or limit < 10:
            return sections
        limit = limit * 2 // 3


def _joined(rows: Sequence[Row]) -> list[Row]:
    """A row without a name continues the one above. Sorting must not part the two."""
    joined: list[Row] = []
    for row in rows:
        if joined and not row.name:
            pairs = zip_longest(joined[-1].cells, row.cells, fillvalue="")
            joined[-1] = replace(joined[-1], cells=[", ".join(filter(None, p)) for p in pairs])
        else:
            joined.append(row)
    return joined


def _table(section: Section, timeline: Timeline) -> dict[str, Any]:
    def located(place: Place | None) -> dict[str, Any]:
        if place is None:
            return {}
        name, file = (text and printable(text) for text in (place.name, place.file))
        known = {"name": name, "file": file, "line": place.line, **timeline.moment(place)}
        return {"place": {key: value for key, value in known.items() if value is not None}}

    section = replace(section, rows=_joined(section.rows))
    columns = [each for each in section.filled_columns() if each[0].title != "over time"]
    headings = [(first.title, True) for first in section.headings[:1]]
    headings += [(heading.title, heading.is_text) for heading, _ in columns]
    return {
        "view": "table",
        "key": section.key,
        "title": printable(section.title),
        "is_index": section.key in _INDEXES,
        "headings": [{"title": title, "is_text": is_text} for title, is_text in headings],
        "rows": [
            {
                "cells": [printable(row.name), *(printable(cells[n]) for _, cells in columns)],
                "depth": row.depth,
                **located(row.place),
            }
            for n, row in enumerate(section.rows)
        ],
        "notes": [
            {"text": printable(note), **located(note.place if isinstance(note, Sentence) else None)}
            for note in section.notes
        ],
    }
