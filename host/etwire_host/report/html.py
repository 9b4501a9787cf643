"""A report as one offline page. Every chart and table has a cap, and so has the page."""

import base64
import hashlib
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from ..analysis.arrays import groups
from ..analysis.counters import rows_by_event_name
from ..analysis.runs import RunIndex
from ..analysis.statistics import rows_by_name
from ..core.text import duration
from .layout import Section
from .markup import Markup, tag
from .model import Figures
from .plots import counter_plot, distribution
from .sections import all_sections, of_rank
from .stacks import Colours, flame_graph, timeline

MAX_ROWS = 200
MAX_PLOTS = 12
_COLOURS = 10  # classes in page.css


def render_html(report: Figures) -> str:
    colours = {row.name: f"c{place % _COLOURS}" for place, row in enumerate(report.spans)}
    sections = all_sections(report, MAX_ROWS)
    body = [_section(section, colours) for section in sections if section.key in _LEADING]
    for title, caption, draw in _CHARTS:
        if charts := list(draw(report, colours)):
            body.append(tag("section", tag("h2", title, tag("small", caption)), charts))
    body += [_section(section, colours) for section in sections if section.key not in _LEADING]

    style, script = (Path(__file__).with_name(f"page.{kind}").read_text() for kind in ("css", "js"))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    title = ", ".join(Path(source.name).name for source in report.sources)
    return "\n".join(
        [
            '<!doctype html><html lang="en"><meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f'<meta http-equiv="Content-Security-Policy" content="{policy}">',
            tag("title", f"{title} - etwire report"),
            tag("style", Markup(style)),
            tag("main", tag("h1", "etwire report"), body),
            tag("script", Markup(script)),
            "</html>\n",
        ]
    )


def _section(section: Section, colours: Colours) -> Markup:
    parts = [tag("h2", section.title)]
    if section.rows:
        parts.append(tag("div", _table(section, colours), class_="scrolls"))
    parts += [tag("p", note) for note in section.notes]
    return tag("section", parts, class_=section.key)


def _table(section: Section, colours: Colours) -> Markup:
    columns = section.filled_columns()
    styles = [None if heading.is_text else "n" for heading, _ in columns]
    head = [tag("th", h.title, class_=style) for (h, _), style in zip(columns, styles, strict=True)]
    lines = []
    for place, row in enumerate(section.rows):
        colour = colours.get(row.name) if section.key in ("spans", "call_tree") else None
        name = tag(
            "td",
            [tag("i", class_=colour)] if colour else [],
            row.name,
            style=f"padding-left:{row.depth * 1.2 + 0.6:.1f}em" if row.depth else None,
        )
        cells = (tag("td", c[place], class_=s) for (_, c), s in zip(columns, styles, strict=True))
        lines.append(tag("tr", name, cells))
    heading = tag("thead", tag("tr", tag("th", section.headings[0].title), head))
    return tag("table", heading, tag("tbody", lines))


def _flame_graphs(report: Figures, colours: Colours) -> Iterator[Markup]:
    for tree in report.call_trees:
        if any(call.total_ns for call in tree.calls):
            if len(report.call_trees) > 1:
                yield tag("h3", of_rank(report, tree.rank, tree.thread))
            yield flame_graph(tree, colours)


def _timelines(report: Figures, colours: Colours) -> Iterator[Markup]:
    for rank, kinds in itertools.groupby(report.runs, lambda runs: runs.rank):
        runs, index = next(kinds), RunIndex(report.graph, rank)
        shown = {"Typical" if runs.count > 1 else "The only": runs.typical}
        if runs.slowest:
            shown["Slowest"] = runs.slowest[0]
        scale = max(run.duration_ns for run in shown.values())
        for which, run in shown.items():
            title = f"{which} run of '{runs.name}': block {run.block}, {duration(run.duration_ns)}"
            yield tag("h3", of_rank(report, rank, title))
            yield timeline(index, run.block, scale, colours)


def _distributions(report: Figures, colours: Colours) -> Iterator[Markup]:
    graph = report.graph
    names = [row.name for row in report.spans if row.count > 1][:MAX_PLOTS]
    plots = {
        name: distribution(name, graph.end[rows] - graph.start[rows], colours[name])
        for name, rows in rows_by_name(graph)
        if name in names
    }
    if plots:
        yield tag("div", (plots[name] for name in names), class_="plots")


def _counters(report: Figures, colours: Colours) -> Iterator[Markup]:
    def plots() -> Iterator[Markup]:
        for rank, trace in enumerate(report.graph.traces):
            counters = trace.counters.take(np.isfinite(trace.counters.value))
            boots = np.array([track.boot for track in trace.tracks])[counters.track]
            for name, rows in rows_by_event_name(trace, counters).items():
                for boot, places in groups(boots[rows]):
                    title = f"{name}, boot {boot + 1}" if len(trace.boots) > 1 else name
                    samples = counters.time[rows[places]], counters.value[rows[places]]
                    yield counter_plot(of_rank(report, rank, title), *samples)

    if shown := list(itertools.islice(plots(), 2 * MAX_PLOTS)):
        yield tag("div", shown, class_="plots")


_LEADING = ("overview", "findings")  # the sections above the charts
_CHARTS: list[tuple[str, str, Callable[[Figures, Colours], Iterator[Markup]]]] = [
    ("Flame graph", "Width is total time. Click a frame to zoom.", _flame_graphs),
    ("Timelines", "Grey: spans too short to draw. Red: the tracer sending.", _timelines),
    ("Latency", "The spans with the most self time. Dashes: p50 and p99.", _distributions),
    ("Counters over time", "", _counters),
]
