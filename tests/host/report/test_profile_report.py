import json
import random

import pytest

from etwire_host import Filter, Report
from etwire_host.analysis.profile_figures import sampling_error
from etwire_host.model.columns import NONE
from etwire_host.model.profile import WAITING
from etwire_host.model.selection import Selection
from etwire_host.model.trace import Trace
from support.made_profiles import MS, SOURCES, begin, sampled, totalled, trace_of

in_both_modes = pytest.mark.parametrize("make", [sampled, totalled])


def figures(trace):
    return json.loads(Report(trace).to_json())


@in_both_modes
def test_functions_have_their_own_time_without_waiting(make):
    rows = figures(make())["functions"]
    assert [(r["name"], r["file"], r["line"], r["self_ns"], r["waiting_ns"]) for r in rows] == [
        ("lib.work", "lib.py", 1, 300 * MS, 0),
        ("app.step", "app.py", 2, 100 * MS, 0),
        ("app.<module>", "app.py", 1, 0, 600 * MS),
    ]
    assert [row["total_ns"] for row in rows] == [300 * MS, 400 * MS, 1000 * MS]
    assert [row["calls"] for row in rows] == ([100, 100, None] if make is totalled else [None] * 3)
    assert 0 < rows[0]["error_ns"] < 50 * MS


@in_both_modes
def test_the_whole_is_accounted_for(make):
    whole = figures(make())["profile"]
    overhead = 50 * MS if make is totalled else 0
    assert (whole["running_ns"], whole["waiting_ns"]) == (400 * MS, 600 * MS)
    assert (whole["duration_ns"], whole["overhead_ns"]) == (1000 * MS + overhead, overhead)
    assert (whole["unaccounted_ns"], whole["busy"]) == (0, 0.4)


@in_both_modes
def test_the_text_opens_with_the_answer_and_shows_the_source(make):
    text = Report(make()).to_text(width=200)
    assert text.startswith("lib.work (lib.py:1) takes the most time: 75.0% of the running time")
    assert "busy for 40.0% of the time, and waited for 600 ms, mostly at app.py:8" in text
    assert "The main loop at app.py:6 goes round" in text and " 100 times a second" in text
    row = next(line for line in text.splitlines() if line.startswith("app.py:8"))
    assert row.endswith("time.sleep_ms(PAUSE)") and "600 ms" in row
    assert "Spans, by self time" not in text


def test_sampled_lines_have_self_and_total_time():
    rows = figures(sampled())["lines"]
    assert [(r["file"], r["line"], r["self_ns"] // MS, r["total_ns"] // MS) for r in rows] == [
        ("lib.py", 2, 300, 300),
        ("app.py", 3, 100, 100),
        ("app.py", 8, 0, 600),
        ("app.py", 4, 0, 300),
        ("app.py", 7, 0, 400),
    ]


def test_a_ranking_within_the_error_is_not_claimed():
    assert "too close to rank" in Report(sampled(work_ms=1)).headlines[0]


def test_a_recursive_function_takes_its_time_once():
    builder, top, step, _ = begin("sample")
    stack = builder.stack(NONE, top, 7)
    for depth in range(1, 5):
        stack = builder.stack(stack, step, 4)
        builder.add_sample(depth * MS, MS, stack)
    report = Report(trace_of(builder))
    assert [row.total_ns for row in report.functions] == [4 * MS, 4 * MS]
    (folded,) = report.profile_trees[0].calls[0].children
    assert (folded.self_ns, folded.children) == (4 * MS, [])


@pytest.mark.parametrize(("share", "count"), [(0.5, 2000), (0.02, 300), (0.9, 40)])
def test_the_bound_covers_the_truth(share, count):
    dice = random.Random(1)
    seen = [sum(dice.random() < share for _ in range(count)) for _ in range(300)]
    errors = [sampling_error(each * MS, count * MS, count) / MS for each in seen]
    missed = sum(abs(n - share * count) > error for n, error in zip(seen, errors, strict=True))
    assert missed <= 6 and max(errors) < 7 * (share * (1 - share) * count) ** 0.5


@pytest.mark.parametrize("change", [("PAUSE = 6", "PAUSE = pick()"), ("step()\n ", "continue\n ")])
def test_samples_give_no_rate_without_a_sleep_of_known_length_in_each_round(change):
    trace = sampled()
    sources = SOURCES | {"app.py": SOURCES["app.py"].replace(*change)}
    object.__setattr__(trace.boots[0].profile, "sources", sources)
    assert Report(trace).loops == []


def test_a_sleeping_thread_is_no_rest_while_another_works():
    builder, top, step, _ = begin("totals")
    builder.end = 100 * MS
    builder.add_total(0, 100 * MS, builder.stack(NONE, top), self_ns=0, waiting_ns=100 * MS)
    builder.add_total(0, 100 * MS, builder.stack(NONE, step), self_ns=80 * MS, thread=1)
    assert Report(trace_of(builder)).profile.busy == 0.8


def test_nested_imports_count_once():
    builder, *_ = begin("totals")
    builder.end = 1000 * MS
    for end, name, length in ((300, "inner", 200), (400, "outer", 390), (500, "next", 100)):
        builder.add_import(end * MS, name, length * MS, 1000)
    report = Report(trace_of(builder))
    assert [row.name for row in report.imports] == ["outer", "inner", "next"]
    assert "Imports took 490 ms. The slowest was outer" in " ".join(report.headlines)


@pytest.mark.parametrize(
    ("mode", "waits", "advice"),
    [
        ("sample", False, "Repeat its work"),
        ("sample", True, "found it waiting"),
        ("totals", False, ".mpy"),
    ],
)
def test_an_empty_result_says_why(mode, waits, advice):
    builder, top, *_ = begin(mode)
    if waits:
        builder.end = MS
        builder.add_sample(MS, MS, builder.stack(NONE, top, 8), WAITING)
    assert advice in Report(trace_of(builder)).headlines[0]


def test_a_plain_trace_has_the_keys_and_no_profile():
    found = figures(Trace())
    assert [found[key] for key in ("profile", "functions", "lines", "imports")] == [
        None,
        [],
        [],
        [],
    ]


@in_both_modes
def test_a_function_that_is_filtered_out_counts_as_its_caller(make):
    chosen = Filter(exclude=r"lib\..*")
    assert chosen.unmatched(make()) == []
    report = Report(chosen.apply(make()))
    assert [(r.name, r.self_ns, r.total_ns) for r in report.functions[:1]] == [
        ("app.step", 400 * MS, 400 * MS)
    ]
    assert report.functions[0].calls in (None, 100) and len(report.functions) == 2
    assert report.to_text().startswith("Filtered with --exclude")


@in_both_modes
def test_shares_stay_those_of_the_whole_when_one_function_is_included(make):
    report = Report(Filter(include="lib.work").apply(make()))
    assert [(row.name, row.share) for row in report.functions] == [("lib.work", 0.75)]


@in_both_modes
def test_a_stretch_of_time_is_selected(make):
    report = Report(Selection(time="0.21:0.42").apply(make()))
    assert report.profile.duration_ns == 210 * MS
    assert report.functions[0].self_ns == (60 if make is totalled else 63) * MS


def test_totals_across_an_edge_are_shared_out_and_less_certain():
    part, whole = (Report(Selection(time=(0, end)).apply(totalled())) for end in (0.0525, 0.105))
    assert part.functions[0].self_ns == whole.functions[0].self_ns / 2
    assert part.functions[0].error_ns >= 15 * MS > whole.functions[0].error_ns


def test_a_handful_of_samples_gives_no_shares():
    sentences = Report(sampled(rounds=2)).headlines
    assert "in only 8 of 20 samples" in sentences[0] and "lib.work" in sentences[0]
    assert "75.0%" not in " ".join(sentences)


def test_the_parts_never_add_up_to_more_than_the_whole():
    builder, top, *_ = begin("totals")
    builder.end = 10 * MS
    builder.add_total(0, builder.end, builder.stack(NONE, top), self_ns=4 * MS, waiting_ns=3 * MS)
    builder.add_overhead(0, 5 * MS)  # more than the probes really took
    whole = Report(trace_of(builder)).profile
    assert (whole.running_ns, whole.overhead_ns, whole.unaccounted_ns) == (4 * MS, 3 * MS, 0)
