"""The source view's data: each file's text, and the figures of its lines and functions."""

from collections import Counter, defaultdict
from typing import Any

from ...analysis.profile_figures import FunctionFigures, LineFigures, source_lines
from ...core.text import duration, listing, printable
from ...model.profile import TOP_LEVEL
from ..layout import percent
from ..model import Figures

MAX_CHARACTERS = 1_000_000
_HEADINGS = ["share", "self", "total", "waiting", "runs"]


def source(report: Figures) -> dict[str, Any] | None:
    """The busiest file first."""
    figures: dict[str | None, dict[int, dict[str, Any]]] = defaultdict(dict)
    own: Counter[str | None] = Counter()
    running = report.profile.running_ns if report.profile else 0
    on_lines: Counter[str] = Counter()
    for row in report.lines:
        on_lines[row.function] += row.self_ns or 0
    for row in report.functions:
        own[row.file] += row.self_ns or 0
        if row.line and not row.name.endswith(TOP_LEVEL):
            # A function's own row shows only the time that none of its lines does.
            rest = max((row.self_ns or 0) - on_lines[row.name], 0)
            waiting = 0 if row.name in on_lines else row.waiting_ns
            figures[row.file][row.line] = _figures(row, rest, waiting, running)
    for row in report.lines:
        figures[row.file][row.line] = _figures(row, row.self_ns or 0, row.waiting_ns, running)

    listed = [each for lines in figures.values() for each in lines.values()]
    used = [n for n in range(len(_HEADINGS)) if any(each["cells"][n] for each in listed)]
    for each in listed:
        each["cells"] = [each["cells"][n] for n in used]

    files, left_out, room = [], [], MAX_CHARACTERS
    for name, text in sorted(report.source_texts.items(), key=lambda item: -own[item[0]]):
        lines = [printable(line.expandtabs(4)) for line in source_lines(text.rstrip())]
        size = sum(len(line.encode()) + 3 for line in lines)
        if size > room:
            left_out.append(printable(name))
            continue
        room -= size
        summary = f"{percent(own[name], running)} of the running time"
        files.append(
            dict(name=printable(name), summary=summary, lines=lines, figures=figures[name])
        )
    notes = [f"Left out, to keep the page small: {listing(left_out)}."] if left_out else []
    headings = [_HEADINGS[n] for n in used]
    return dict(view="source", files=files, headings=headings, notes=notes) if files else None


def _figures(
    row: FunctionFigures | LineFigures, own: int, waiting: int, running: int
) -> dict[str, Any]:
    share = percent(own, running) if own else ""
    times = (duration(ns) if ns else "" for ns in (own, row.total_ns, waiting))
    return {
        "name": printable(row.function if isinstance(row, LineFigures) else row.name),
        "share": own / (running or 1),
        "cells": [share, *times, f"{row.calls:,}" if row.calls else ""],
    }
