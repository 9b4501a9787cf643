"""The HTML report in headless Chromium."""

import pytest

from etwire_host import Report
from etwire_host.model.columns import Counters
from etwire_host.model.trace import Value
from support.made_traces import named_everywhere, trace_of
from support.viewers import ask


def widths(selector):
    """JavaScript for each element's text and its width, as a share of its chart's."""
    return f"""[...document.querySelectorAll("{selector}")].filter(e => e.offsetWidth).map(e =>
        [e.textContent, +(e.offsetWidth / e.closest(".flame, .timeline").offsetWidth).toFixed(2)])
    """


def texts(selector):
    return f'[...document.querySelectorAll("{selector}")].map(e => e.textContent)'


@pytest.fixture
def chromium(tmp_path):
    def visit(report, *steps):
        page = tmp_path / "report.html"
        page.write_text(report.to_html(), encoding="utf-8")
        seen = ask("ask_chromium.py", page, *steps)
        assert seen["complaints"] == []
        assert seen["requests"] == [page.as_uri()]
        return seen["answers"]

    return visit


@pytest.fixture
def report():
    spans = []
    for block, conv in enumerate([200, 200, 800]):
        at = block * 10_000
        spans += [("gemm", at, at + conv // 2), ("conv", at, at + conv)]
        spans += [("fc", at + conv, at + conv + 200), ("run", at, at + conv + 200)]
    return Report(
        trace_of(
            *((*span, 0, row // 4) for row, span in enumerate(spans)),
            names=["heap"],
            counters=Counters.of(name=0, time=[0, 10, 20], value=[1, 5, 3]),
            values=[Value(0, 1, 2.5, delegate_name="score")],
        )
    )


def test_the_flame_graph_is_to_scale_and_zooms(chromium, report):
    frames = widths(".flame button")
    whole, zoomed, again = chromium(
        report, frames, "click .flame button:text-is('conv')", frames, "click .flame .all", frames
    )
    assert whole[1:] == [["run", 1], ["conv", 0.67], ["gemm", 0.33], ["fc", 0.33]]
    assert zoomed[1:] == [["run", 1], ["conv", 1], ["gemm", 0.5]]
    assert again == whole


def test_a_typical_and_the_slowest_run_share_a_scale(chromium, report):
    titles, bars = chromium(report, texts("h3"), widths(".level div"))
    assert titles == [
        "Typical run of 'Execute': block 0, 400 ns",
        "Slowest run of 'Execute': block 2, 1.00 us",
    ]
    assert bars[:4] == [["run", 0.4], ["conv", 0.2], ["fc", 0.2], ["gemm", 0.1]]
    assert bars[4:] == [["run", 1], ["conv", 0.8], ["fc", 0.2], ["gemm", 0.4]]


def test_plots_and_tables_are_drawn_and_fit_a_phone(chromium, report):
    drawn = '[...document.querySelectorAll(".bars, .line")].map(e => e.getBBox().height > 40)'
    plots, are_drawn, value, page_width = chromium(
        report,
        texts("figure b"),
        drawn,
        texts(".values td"),
        "width 380",
        "document.documentElement.scrollWidth",
    )
    assert plots == ["conv", "fc", "gemm", "run", "heap"]
    assert are_drawn == [True] * 5
    assert value == ["score", "1", "float", "scalar", "2.5", "2.5"]
    assert page_width <= 380


def test_a_name_stays_text(chromium):
    name = "\"'></script></title></svg><img src=x onerror=alert(1)><script>alert(2)</script><!--"
    strays, names = chromium(
        Report(named_everywhere(name), names=["</title><img src=x>"]),
        'document.querySelectorAll("img, [onerror]").length + document.scripts.length - 1',
        texts(".spans td:first-child, .values td:first-child, .findings p, .counter b"),
    )
    assert strays == 0
    assert names.count(name) == 4
