"""The HTML report, used as a person would use it, in Chromium and in Firefox."""

import numpy as np
import pytest

from etwire_host import Report
from etwire_host.model.columns import Blocks, Counters, Sends
from etwire_host.model.trace import Boot, Gap, Loss, Track
from support.made_traces import many_spans, named_everywhere, trace_of

US, MS, S = 10**3, 10**6, 10**9
SPANS = ".lane.spans canvas"
NAMES = "section.spans tbody th"
ROUTE = ".details button:text-is('{}')"


def three_runs():
    spans = []
    for block, conv in enumerate([200, 200, 800]):
        at = block * 10_000
        spans += [("gemm", at, at + conv // 2), ("conv", at, at + conv)]
        spans += [("fc", at + conv, at + conv + 200), ("run", at, at + conv + 200)]
    return trace_of(*((*span, 0, row // 4) for row, span in enumerate(spans)))


def outside_any_run(*spans):
    """Without a run, the report does not take the spans for a model's layers."""
    return trace_of(*spans, names=["Default"], blocks=Blocks.of(name=[0]))


def many_functions():
    """261 names. The later in the alphabet, the less time and the more calls."""
    spans, now = [], 0
    for n in range(261):
        for _ in range(1 + n // 130):
            spans.append((f"sensor_loop.MovingAverage.step{n:03}", now, now := now + MS // (n + 1)))
    return outside_any_run(*spans)


def short_spans_in_a_long_trace(**fields):
    return trace_of(*((f"s{n}", n * S, n * S + 60 * US) for n in range(44)), **fields)


def selection(page):
    return page.texts(".details > b")[0], dict(zip(*map(page.texts, ("dt", "dd")), strict=True))


def stretches(ink):
    return int((np.diff(np.array(ink) > 0, prepend=False, append=False)).sum()) // 2


def only_chromium(browser):
    if browser.kind != "chromium":
        pytest.skip("Playwright cannot emulate this in a stock Firefox")


def test_the_answer_is_first_and_leads_to_the_timeline(show):
    page = show(outside_any_run(("quick", 0, 10), ("slow", S, 2 * S), ("slow", 9 * S, 12 * S)))
    assert page.texts("main > section:first-child p")[0].startswith("slow takes the most time")
    page("click", ".answer button:text-is('Timeline')")
    assert selection(page) == ("slow", {"at": "9.00 s", "lasts": "3.00 s", "on": "main"})
    assert page.is_on_screen(SPANS)
    page("click", ROUTE.format("Previous"))
    assert selection(page)[1]["lasts"] == "1.00 s"


def test_a_column_sorts_both_ways_by_value(show):
    page = show(trace_of(("a", 0, 900 * US), ("b", S, S + 2 * MS), ("c", 2 * S, 2 * S + 950)))
    orders = []
    for _ in range(2):
        page("click", "section.spans thead button:text-is('total')")
        orders.append(page.texts(NAMES))
    page("click", "section.spans thead button:text-is('span')")
    assert [*orders, page.texts(NAMES)] == [["b", "a", "c"], ["c", "a", "b"], ["a", "b", "c"]]


def test_every_function_is_in_the_table_and_search_finds_it_in_each_view(show):
    page = show(many_functions())
    page("keyboard.press", "/")
    page("keyboard.type", "STEP259")
    assert page.texts(NAMES) == ["sensor_loop.MovingAverage.step259"]
    assert page.texts("nav button") == ["Spans1", "Timeline2", "Flame graph1", "Call tree1"]
    page("keyboard.type", "x")
    assert page.texts("main > p") == ['Nothing in this report matches "STEP259x".']
    page("keyboard.press", "Escape")
    page("click", "section.spans .more button")
    assert len(set(page.texts(NAMES))) == 261


def test_every_short_span_is_drawn_and_can_be_zoomed_to(show):
    page = show(short_spans_in_a_long_trace())
    assert stretches(page.ink(SPANS)) == 44
    box = page.box(SPANS)
    page("mouse.click", box["x"] + box["width"] * 20 / 43, box["y"] + 15)
    assert selection(page) == ("s20", {"at": "20.00000 s", "lasts": "60.0 us", "on": "main"})
    page("click", ROUTE.format("Zoom to it"))
    assert page.texts(".range")[0].startswith("Zoomed in on 75.0 us of 43.0 s")
    assert np.mean(np.array(page.ink(SPANS)) > 0.5) == pytest.approx(0.8, abs=0.01)

    box = page.box(SPANS)
    page("mouse.move", box["x"] + box["width"] * 0.75, box["y"] + 10)
    page("mouse.down")
    page("mouse.move", box["x"] + box["width"] * 0.25, box["y"] + 10, steps=3)
    page("mouse.up")
    assert np.mean(np.array(page.ink(SPANS)) > 0.5) == pytest.approx(0.4, abs=0.01)
    page("keyboard.press", "Escape")
    assert page.texts(".range") == ["All 43.0 s"]


def test_a_little_sending_looks_like_a_little_and_each_send_has_its_own_length(show):
    start = np.arange(350) * 200 * MS
    sends = Sends.of(start=start, end=start + 100 * US + (start == 35 * S) * 11 * US)
    page = show(trace_of(("main", 0, 70 * S), sends=sends))
    assert 0 < np.mean(page.ink(".sending canvas")) < 0.02
    box = page.box(".sending canvas")
    page("mouse.move", box["x"] + box["width"] / 2, box["y"] + 10)
    assert page.texts(".tip > *") == ["(tracer sending)", "at 35.00000 s", "lasts 111 us"]


def test_every_task_has_a_lane_and_a_lost_frame_is_marked(show):
    spans = [(f"work{n}", n * MS, n * MS + MS, n) for n in range(13)]
    boots = [Boot(hz=S, loss=Loss(1, 4), gaps=(Gap(1, 26 * MS // 4, 13 * MS),))]
    page = show(trace_of(*spans, boots=boots, blocks=Blocks.of(name=[13], damaged=True)))
    assert page.texts(".lane.spans h3") == ["main", *(f"task{n}" for n in range(1, 13))]
    assert page.texts(".gap") == ["1 frame lost"]
    assert page.box(".gap")["width"] == pytest.approx(page.box(SPANS)["width"] / 2, abs=1)


def test_any_run_opens_from_its_row(show):
    spans = [("step", n * MS, n * MS + 10 * US, 0, n) for n in range(30)]
    blocks = Blocks.of(name=[0] * 30 + [1])
    slow = ("erase", 40 * MS, 48 * MS, 0, 30)
    page = show(trace_of(*spans, slow, names=["Sample", "Save"], blocks=blocks))
    page("click", ".all_runs thead button:text-is('time')")
    page("click", ".all_runs tbody tr")
    assert selection(page)[1]["name"] == "Save"
    page("click", ROUTE.format("Timeline"))
    assert page.texts(".range") == ["Zoomed in on 10.0 ms of 48.0 ms: 38.0 ms to 48.0 ms"]
    assert page.is_on_screen(SPANS)


def test_counters_share_the_time_axis_and_show_their_values_under_the_pointer(show):
    counters = Counters.of(
        name=[0, 0, 1, 1], time=[0, 10 * S, 5 * S, 10 * S], value=[2000, 9000, 3.3, 3.1]
    )
    page = show(trace_of(names=["heap in use", "battery (V)"], counters=counters))
    ink = np.array(page.ink(".plot:last-child canvas"))
    assert np.flatnonzero(ink)[0] == pytest.approx(len(ink) / 2, abs=4)
    box = page.box(".plot canvas")
    page("mouse.move", box["x"] + box["width"] * 0.75, box["y"] + 10)
    assert page.texts(".plot output") == ["2.00 kB (2.00 kB to 9.00 kB)", "3.3 V (3.1 V to 3.3 V)"]


def test_each_boot_has_a_timeline_of_its_own(show):
    tracks, boots = [Track(0), Track(1)], [Boot(hz=S)] * 2
    spans = ("first", 0, 5 * MS, 0, 0), ("second", 0, 9 * MS, 1, 1)
    page = show(trace_of(*spans, tracks=tracks, boots=boots, blocks=Blocks.of(boot=[0, 1])))
    assert page.texts(".range") == ["All 5.00 ms"]
    page("click", ".answer button:text-is('Timeline')")
    assert page.texts(".range") == ["All 9.00 ms"]
    assert page("input_value", ".timeline select") == "1"


def flame_widths(page):
    share = "+(e.offsetWidth / e.parentNode.offsetWidth).toFixed(2)"
    return dict(page.each(".frames button", f"[e.call.name, {share}]"))


def test_the_flame_graph_says_when_it_is_zoomed_and_escape_leaves(show):
    page = show(three_runs())
    whole = flame_widths(page)
    assert whole == {"run": 1, "conv": 0.67, "gemm": 0.33, "fc": 0.33}
    page("click", ".frames button:has-text('conv')")
    assert flame_widths(page) == {"run": 1, "conv": 1, "gemm": 0.5}
    assert (
        "Zoomed in on conv: the full width is 1.20 us, 66.7% of main" in page.texts("p.zoomed")[0]
    )
    page("keyboard.press", "Escape")
    assert (flame_widths(page), page.texts("p.zoomed")) == (whole, [])


def test_the_flame_graphs_of_all_tasks_share_one_scale(show):
    page = show(trace_of(("tiny", 0, 60 * US, 1), ("half", 0, 30 * MS, 2), ("big", 0, 60 * MS)))
    assert flame_widths(page) == {"big": 1, "tiny": 0, "half": 0.5}


def test_the_keyboard_reaches_every_span(show):
    page = show(three_runs())
    page("focus", ".surface")
    reached = []
    for key in ("Down", "Down", "Right", "Right", "Down", "Right", "Left", "Down"):
        page("keyboard.press", f"Arrow{key}")
        name, facts = selection(page)
        reached.append(f"{name} {facts['lasts']}")
    assert reached[3:] == ["run 1.00 us", "conv 800 ns", "fc 200 ns", "conv 800 ns", "gemm 400 ns"]
    page("keyboard.press", "Enter")
    assert page.texts(".range")[0].startswith("Zoomed in on 500 ns")
    page("keyboard.press", "-")
    assert page.texts(".range")[0].startswith("Zoomed in on 1.00 us")


def test_a_finger_selects_and_two_zoom(show, browser):
    only_chromium(browser)
    page = show(trace_of(("a", 0, S), ("b", S, 4 * S)), width=400, has_touch=True)
    y = page.box(SPANS)["y"] + 10
    page("touchscreen.tap", 300, y)
    assert selection(page)[1]["lasts"] == "3.00 s"
    page("touch", "touchStart", (100, y), (150, y))
    for x in (200, 250, 300):
        page("touch", "touchMove", (100, y), (x, y))
    page("touch", "touchEnd")
    assert page.texts(".range")[0].startswith("Zoomed in on 1.00 s of 4.00 s")


def test_in_a_narrow_window_names_stay_in_sight_and_break_only_between_words(show):
    page = show(many_functions(), width=400)
    assert page("evaluate", "document.documentElement.scrollWidth") <= 400
    page("eval_on_selector", "section.spans .scrolls", "e => e.scrollLeft = 10000")
    assert page.is_on_screen(NAMES) and page.is_on_screen("section.spans tbody td:last-child")
    lines_of_each_word = """[...e.childNodes].filter(node => node.nodeType === 3).map(node => {
        const range = new Range();
        range.selectNode(node);
        return [node.data, range.getClientRects().length];
    })"""
    words = page.each(f"{NAMES} button", lines_of_each_word)[0]
    assert words[:3] == [["sensor_", 1], ["loop.", 1], ["MovingAverage.", 1]]


def test_print_has_every_row_and_keeps_the_bars(show, browser):
    only_chromium(browser)
    page = show(many_functions())
    page("emulate_media", media="print")
    page("evaluate", "dispatchEvent(new Event('beforeprint'))")
    assert len(page.texts(NAMES)) == 261
    assert page.each(".scrolls", "e.scrollHeight - e.clientHeight") == [0, 0]
    assert set(page.each(".frames button", "getComputedStyle(e).printColorAdjust")) == {"exact"}


def test_a_million_spans_open_and_the_shortest_can_be_reached(show):
    page = show(many_spans(1_000_000, tick=US))
    assert page.texts(".timeline .note:not(.help)") == []
    box = page.box(SPANS)
    page("mouse.move", box["x"] + box["width"] / 2, box["y"] + 10)
    page("keyboard.down", "Control")
    for _ in range(12):
        page("mouse.wheel", 0, -150)
    page("keyboard.up", "Control")
    assert 2 <= stretches(np.array(page.ink(SPANS)) > 0.9) <= 25


@pytest.mark.parametrize(
    "name", ["__proto__", "constructor", "\"'></script><img src=x onerror=f()><!--"]
)
def test_a_name_stays_text(show, name):
    page = show(Report(named_everywhere(name), names=["</title><img src=x>"]))
    assert page("evaluate", "[document.images.length, document.scripts.length]") == [0, 3]
    for place in (NAMES, ".values tbody th", ".findings p", ".plot h3", "figcaption b"):
        assert any(text.startswith(name) for text in page.texts(place)), place
    page("click", NAMES)
    assert selection(page)[0] == name
