"""Perfetto's own trace processor reads our export."""

from collections import Counter
from dataclasses import replace

import pytest

from etwire_host import CallGraph, export_trace, load
from etwire_host.model.columns import Allocations, Counters, Marks, Sends
from etwire_host.model.trace import Boot, Gap, IncompleteSpan
from support import GOLDEN, tool
from support.made_traces import random_calls, random_intervals, trace_of
from support.viewers import ask

FAULTS = "select name, value from stats where value > 0 and severity in ('error', 'data_loss')"
SLICES = """
    select s.name, s.ts, s.dur, p.name as p_name, p.ts as p_ts, p.dur as p_dur, t.name as thread
    from slice s left join slice p on p.id = s.parent_id
    join thread_track on thread_track.id = s.track_id join thread t using (utid)
    where s.category in ('span', 'delegate')
"""


@pytest.fixture
def perfetto(tmp_path):
    def query(source, *queries, name="trace.json"):
        (path,) = export_trace(source, tmp_path / name)
        faults, *tables = ask("ask_perfetto.py", tool("node/bin/node"), path, FAULTS, *queries)
        assert faults == []
        return tables

    return query


def span(graph, row, origin=0):
    if row == -1:
        return None, None, None
    start, end = int(graph.start[row]), int(graph.end[row])
    return graph.labels[graph.label[row]], start - origin, end - start


def check_slices(graph, slices, origin=0):
    """Every span is a slice. One with a length has our parent, or none on a spill track."""
    rows = [row for row in range(len(graph)) if graph.depth[row] >= 0]
    assert Counter(tuple(s[:3]) for s in slices) == Counter(span(graph, r, origin) for r in rows)
    ours = Counter(span(graph, r, origin) + span(graph, graph.parent[r], origin) for r in rows)
    placed = [s for s in slices if s[2] and not (s[3] is None and "spill" in s[6])]
    assert not Counter(tuple(s[:6]) for s in placed) - ours


@pytest.mark.parametrize("tick", [1, 1000, 1_000_000])
def test_nested_spans_with_many_ties(perfetto, tick):
    graph = CallGraph(trace_of(*random_calls(tick, 3000, tick=tick)[0]))
    (slices,) = perfetto(graph, SLICES)
    check_slices(graph, slices)
    assert {s[6] for s in slices} == {"main"}


@pytest.mark.parametrize("merge", [None, {2: 1, 3: 1}], ids=["apart", "merged"])
def test_crossing_spans_spill_and_none_is_dropped(perfetto, merge):
    graph = CallGraph(trace_of(*random_intervals(1, 2000, tracks=3, tick=333)), merge)
    (slices,) = perfetto(graph, SLICES)
    assert len(graph.crossings) > 50
    check_slices(graph, slices)
    assert len({s[6] for s in slices}) < 25


def test_deep_recursion_and_a_crowded_tick_are_whole(perfetto):
    deep = [("f", 2000 - n, 2001 + n) for n in range(1500)]
    graph = CallGraph(trace_of(*deep, *[("quick", 9000, 9000)] * 1500))
    (slices,) = perfetto(graph, SLICES)
    check_slices(graph, slices)
    assert len({s[6] for s in slices}) < 10


@pytest.mark.parametrize("base", [(1 << 50) - (1 << 24), 1_798_000_000_000_000_000, -5_000_000])
def test_nanoseconds_survive_far_from_zero(perfetto, base):
    spans = [(n, base + s, base + e) for n, s, e in random_calls(2, 1000, tick=7)[0]]
    graph = CallGraph(trace_of(*spans))
    (slices,) = perfetto(graph, SLICES)
    origin = 0 if 0 < base < 1 << 50 else int(graph.start.min()) // 1000 * 1000
    check_slices(graph, slices, origin)


@pytest.mark.parametrize("path", sorted(GOLDEN.glob("*.etdp")), ids=lambda path: path.stem)
def test_golden_dumps(perfetto, path):
    graph = CallGraph(load(path))
    (slices,) = perfetto(graph, SLICES, name="trace.json.gz")
    check_slices(graph, slices)


def test_counters_marks_gaps_sending_and_incomplete_spans(perfetto):
    trace = replace(
        trace_of(('say "é"\n', 1000, 9000), ("work", 2000, 3000, 1), names=["volts", "tick"]),
        counters=Counters.of(name=0, time=[1000, 2000, 3000], value=[1.5, float("nan"), -2]),
        marks=Marks.of(name=[1], time=4000),
        sends=Sends.of(start=[5000, 6000, 6000], end=[6000, 6000, 6500]),
        allocators={0: ["heap"]},
        allocations=Allocations.of(allocator=1, size=[16, 32], time=[1500, 2500]),
        incomplete=[IncompleteSpan(1, "hung", 8000)],
        boots=[Boot(gaps=(Gap(1, None, 500), Gap(3, 7000, 7500)))],
    )
    slices, counters, threads = perfetto(
        trace,
        "select category, name, ts, dur from slice order by ts, dur",
        "select name, ts, value from counter c join counter_track t on t.id = c.track_id",
        "select tid, name from thread where name is not null",
    )
    assert slices == [
        ["gap", "gap", 500, 0],
        ["span", 'say "é"\\n', 1000, 8000],
        ["span", "work", 2000, 1000],
        ["mark", "tick", 4000, 0],
        ["sending", "tracer sending", 5000, 1000],
        ["sending", "tracer sending", 6000, 0],
        ["sending", "tracer sending", 6000, 500],
        ["gap", "gap", 7000, 500],
        ["incomplete", "hung (incomplete)", 8000, 0],
    ]
    assert sorted(counters) == [
        ["heap: bytes allocated value", 1500, 16],
        ["heap: bytes allocated value", 2500, 48],
        ["volts value", 1000, 1.5],
        ["volts value", 3000, -2],
    ]
    assert sorted(threads) == [[1, "main"], [2, "task1"]]
