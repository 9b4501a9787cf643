"""What the HTML report shows of profiles and models, in Chromium and in Firefox."""

from dataclasses import replace

import numpy as np
import pytest

from etwire_host import Report, load, run_demo
from etwire_host.model.heap import HeapMaps, HeapPoints
from support.made_profiles import MS, sampled, totalled
from support.models import MODELS, linked


def with_profile(trace, **changes):
    (boot,) = trace.boots
    return replace(trace, boots=[replace(boot, profile=replace(boot.profile, **changes))])


def test_the_demo_opens_with_its_slowest_layer_and_that_layers_share_of_a_run(show, tmp_path):
    report = Report(run_demo(tmp_path / "demo").trace)
    slowest = max(report.layers, key=lambda layer: layer.share)
    page = show(report, width=1000, height=600)
    sentence = next(text for text in page.texts(".answer p") if "slowest layer" in text)
    assert slowest.name in sentence and f"{slowest.share:.1%} of a run" in sentence
    assert page.is_on_screen(".answer") and page.is_on_screen(".layers tbody tr")


@pytest.mark.parametrize("make", [sampled, totalled])
def test_the_answer_leads_to_the_source_of_its_function(show, make):
    page = show(make(), height=500)
    page("click", ".answer button:text-matches('^lib.py')")
    assert page.is_on_screen(".source .selected")
    assert page.texts(".source .selected .code")[0] in (
        "def work():",
        "    return sorted(range(99))",
    )


def test_each_line_has_its_figures_and_its_source_stays_text(show):
    trace = sampled()
    line = "    return '</script><img src=x>'"
    sources = trace.boots[0].profile.sources | {"lib.py": f"def work():\n{line}\n"}
    page = show(with_profile(trace, sources=sources))
    rows = page.each(".source tbody tr", "[...e.children].map(cell => cell.textContent)")
    assert ["75.0%", "300 ms", "300 ms", "", "2", line] in rows
    assert ["", "", "600 ms", "600 ms", "8", "    time.sleep_ms(PAUSE)"] in rows
    assert page("evaluate", "document.images.length") == 0


def test_samples_in_a_row_are_one_bar_on_the_timeline(show):
    page = show(sampled())
    page("click", ".answer button:text-is('Timeline')")
    assert page.texts(".details > b") == ["lib.work"]
    assert page.texts(".details dl div")[1] == "lasts about3.00 ms"


def test_the_flame_graph_leaves_out_waiting_until_asked(show):
    page = show(sampled())
    totals = "[e.call.name, e.call.total / 1e6]"
    working = {"app.<module>": 400, "app.step": 400, "lib.work": 300}
    assert dict(page.each(".frames button", totals)) == working
    page("click", ".flame input")
    everything = working | {"app.<module>": 1000, "(waiting)": 600}
    assert dict(page.each(".frames button", totals)) == everything


def test_the_heap_is_plotted_and_mapped(show):
    trace = sampled()
    points = HeapPoints.of(
        time=np.arange(3) * 400 * MS,
        used=[10_000, 30_000, 50_000],
        free=[90_000, 70_000, 50_000],
        largest=[80_000, 40_000, 2000],
        is_live=True,
    )
    cells = np.array(["ff800000"], object)
    maps = HeapMaps.of(time=[800 * MS], cell_bytes=25_000, cells=cells)
    tables = trace.boots[0].profile.tables | {HeapPoints: points, HeapMaps: maps}
    page = show(with_profile(trace, tables=tables))
    plots = dict(page.each(".plot h3", "[e.firstChild.data, e.lastChild.textContent]"))
    assert plots["heap in use"] == "10.0 kB to 50.0 kB"
    assert plots["largest free block"] == "2.00 kB to 80.0 kB"
    used = ["from 0 B: used 100%", "from 25.0 kB: used 50%"]
    assert page.each(".heap_map .columns button", "e.title") == used


def test_a_layers_row_leads_to_its_own_span_and_not_to_another_convolution(show):
    report = Report(linked("dscnn"))
    page = show(report)
    page("click", ".layers tbody tr:has-text('blocks.1.dw')")
    page("click", ".details button:text-is('Timeline')")
    assert page.texts(".details > b") == ["convolution.out@6"]
    assert page.is_on_screen(".lane.spans canvas")


def test_the_layer_that_adds_the_most_error_is_marked(show):
    reference = MODELS / "chain_int8_bad" / "reference.npz"
    page = show(Report(linked("chain_int8_bad"), reference=reference))
    is_red = "e.style.getPropertyValue('--colour').includes('sending')"
    columns = page.each(".model figure:first-child button", f"[e.title, {is_red}]")
    assert [title.split(":")[0] for title, red in columns if red] == ["second"]
    assert page.is_on_screen(".compare tbody tr")


def test_a_selection_says_so_first_and_keeps_the_boots_own_times(show):
    page = show(load(MODELS / "dscnn" / "profile.etdp", runs="2:"))
    assert page.texts(".answer p")[0].startswith("Only part of the trace is selected")
    assert page.texts(".axis span")[0] != "0"
