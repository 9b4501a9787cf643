from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from etwire_host import CallGraph, EtwireError
from etwire_host.analysis.call_tree import MAX_DEPTH, call_trees
from etwire_host.analysis.statistics import span_statistics
from etwire_host.model.columns import Sends, Spans
from etwire_host.model.trace import Boot, Trace, Track
from support.made_traces import random_calls, random_intervals, trace_of


def parents(*spans, merge=None):
    return CallGraph(trace_of(*spans), merge).parent.tolist()


def statistics(trace, merge=None):
    return {row.name: row for row in span_statistics(CallGraph(trace, merge))}


def outline(calls):
    return [(c.name, c.count, c.total_ns, c.self_ns, outline(c.children)) for c in calls]


@pytest.mark.parametrize("seed", range(10))
def test_every_span_with_a_length_gets_its_true_caller(seed):
    spans, callers = random_calls(seed, 500)
    graph = CallGraph(trace_of(*spans))
    certain = ~graph.is_uncertain
    assert graph.is_uncertain.any() and (graph.end == graph.start)[~certain].all()
    assert (graph.parent == callers)[certain].all()
    assert len(graph.crossings) == 0
    assert graph.self_ns.sum() == (graph.end - graph.start)[graph.parent == -1].sum()
    assert graph.depth.tolist() == [len(graph.stack(row)) - 1 for row in range(len(graph))]


@given(seed=st.integers(0, 10**6), count=st.integers(1, 40), tracks=st.integers(1, 3))
def test_any_intervals_against_a_count_of_ticks(seed, count, tracks):
    spans = random_intervals(seed, count, tracks, tick=1)
    sends = [(start, end) for _, start, end, _ in random_intervals(seed + 1, 4, tick=1)]
    starts, ends = zip(*sends, strict=True)
    graph = CallGraph(trace_of(*spans, sends=Sends.of(start=starts, end=ends)), lambda *_: 1)
    ticks = [set(range(start, end)) for _, start, end, _ in spans]
    sending = {tick for start, end in sends for tick in range(start, end)}

    for row, (name, start, end, _) in enumerate(spans):
        parent = graph.parent[row]
        around = [
            other
            for other, (_, begins, ends, _) in enumerate(spans)
            if begins <= start and end <= ends and begins < ends
            if other > row or (end > start and ticks[other] != ticks[row])
        ]
        assert (parent == -1) == (not around)
        assert parent in [-1, *around] or start == end == spans[parent][2] > spans[parent][1]
        children = [ticks[child] for child in np.flatnonzero(graph.parent == row)]
        assert graph.self_ns[row] == len(ticks[row].difference(sending, *children))
        assert graph.send_ns[row] == len(ticks[row] & sending)
        is_recursive = end > start and any(spans[other][0] == name for other in around)
        assert graph.is_recursive[row] == is_recursive

    crossing = {
        (a, b)
        for a, first in enumerate(spans)
        for b, second in enumerate(spans)
        if first[1] < second[1] < first[2] < second[2]
    }
    found = set(map(tuple, graph.crossings.tolist()))
    assert found <= crossing and {b for _, b in found} == {b for _, b in crossing}


def test_the_order_of_ending_settles_ties():
    assert parents(("inner", 0, 5), ("outer", 0, 5)) == [1, -1]
    assert parents(("last", 5, 5), ("outer", 0, 5), ("after", 5, 5)) == [1, -1, -1]
    assert parents(("a", 3, 3), ("a", 3, 3), ("a", 3, 3), ("loop", 0, 9)) == [3, 3, 3, -1]


def test_spans_logged_after_the_fact_nest_by_their_times():
    assert parents(("call", 0, 9), ("first", 0, 4), ("second", 4, 9)) == [-1, 0, 0]


@pytest.mark.parametrize(("track_of_d", "parent_of_d"), [(0, "A"), (1, "B")])
def test_merged_spans_that_cross_are_reported_and_keep_their_children(track_of_d, parent_of_d):
    spans = ("D", 60, 70, track_of_d), ("A", 0, 100, 0), ("C", 110, 120, 1), ("B", 50, 150, 1)
    graph = CallGraph(trace_of(*spans), {2: 1})
    stacks = [graph.stack(row) for row in range(4)]
    assert stacks == [[parent_of_d, "D"], ["A"], ["B", "C"], ["B"]]
    assert graph.crossings.tolist() == [[1, 3]]


@pytest.mark.parametrize(
    ("merge", "expected"),
    [
        (None, [-1, -1, -1, -1]),
        ({2: 1}, [1, -1, 3, -1]),
        ({1: {2: 1}}, [-1, -1, 3, -1]),
        (lambda rank, thread_id: thread_id if rank else 7, [1, -1, -1, -1]),
    ],
)
def test_threads_merge_within_a_rank_and_the_trace_stays_as_it_was(merge, expected):
    trace = trace_of(("work", 2, 3, 1), ("run", 0, 9, 0))
    graph = CallGraph([trace, trace], thread_merge_func=merge)
    assert graph.parent.tolist() == expected
    assert graph.rows(1) == slice(2, 4)
    assert trace.spans.track.tolist() == [1, 0]
    assert [track.thread_id for track in trace.tracks] == [1, 2]


def test_a_merge_function_must_give_a_thread_id():
    with pytest.raises(EtwireError, match="gave None for thread 1 of rank 0"):
        CallGraph(trace_of(("a", 0, 1)), lambda rank, thread_id: None)


def test_boots_never_nest_but_are_pooled():
    trace = trace_of(
        ("f", 2, 3, 0), ("f", 0, 9, 1), tracks=[Track(0), Track(1)], boots=[Boot()] * 2
    )
    graph = CallGraph(trace, lambda *_: 1)
    assert graph.parent.tolist() == [-1, -1]
    (tree,), _ = call_trees(graph)
    assert outline(tree.calls) == [("f", 2, 10, 10, [])]


@pytest.mark.parametrize("times", [(8, 2), (0, 10**18), (-(2**63), 2**63 - 1), (2**63 - 1,) * 2])
def test_a_span_with_impossible_times_is_in_no_stack_and_no_statistic(times):
    trace = trace_of(("odd", *times), ("f", 7, 3), ("f", 4, 5), ("run", 0, 9))
    assert CallGraph(trace).depth.tolist() == [-1, -1, 1, 0]
    assert {n: (r.count, r.self_ns) for n, r in statistics(trace).items()} == {
        "run": (1, 8),
        "f": (1, 1),
    }


def test_sending_leaves_self_time_only_on_its_own_track():
    sends = Sends.of(start=[12, 40], end=[15, 50])
    table = statistics(trace_of(("f", 10, 20), ("run", 0, 100), ("other", 0, 100, 1), sends=sends))
    assert {name: (row.total_ns, row.self_ns, row.send_ns) for name, row in table.items()} == {
        "f": (10, 7, 3),
        "run": (100, 80, 13),
        "other": (100, 100, 0),
    }


def test_recursion_counts_once_in_the_total_and_fully_in_percentiles():
    row = statistics(trace_of(("f", 4, 5), ("g", 2, 8), ("f", 0, 10), ("f", 20, 23)))["f"]
    assert (row.count, row.total_ns, row.self_ns, row.min_ns, row.max_ns) == (3, 13, 8, 1, 10)
    assert [row.p50_ns, row.p90_ns, row.p99_ns] == np.percentile([1, 10, 3], [50, 90, 99]).tolist()


def test_delegate_events_on_a_clock_that_restarts_nest_run_by_run():
    runs = [[("op", 10, 20, 0, run), ("npu", 0, 100 + run, 0, run)] for run in range(3)]
    trace = trace_of(*(span for run in runs for span in run))
    trace = replace(trace, spans=replace(trace.spans, delegate_name=trace.spans.name))
    assert CallGraph(trace).parent.tolist() == [1, -1, 3, -1, 5, -1]
    assert (statistics(trace)["npu"].total_ns, statistics(trace)["npu"].self_ns) == (303, 273)


@pytest.mark.parametrize("names", [1, 2])
def test_recursion_of_any_depth(names):
    rows = np.arange(100_000)
    spans = Spans.of(
        start=len(rows) - rows, end=len(rows) + 1 + rows, name=rows % names, order=rows
    )
    graph = CallGraph(Trace(names=["f", "g"], spans=spans))
    assert (graph.depth == rows[::-1]).all()
    (tree,), beyond = call_trees(graph)
    assert tree.calls[0].total_ns == 2 * len(rows) - 1
    assert beyond == (0 if names == 1 else len(rows) - MAX_DEPTH)


def test_the_tree_pools_paths_and_folds_direct_recursion():
    trace = trace_of(("g", 3, 4), ("f", 2, 6), ("g", 7, 9), ("f", 0, 10), ("g", 20, 25))
    (tree,), _ = call_trees(CallGraph(trace))
    assert outline(tree.calls) == [("f", 2, 10, 7, [("g", 2, 3, 3, [])]), ("g", 1, 5, 5, [])]


def test_the_tree_hangs_a_span_within_one_tick_from_what_certainly_holds_it():
    (tree,), _ = call_trees(CallGraph(trace_of(("quick", 5, 5), ("slow", 5, 8), ("run", 0, 9))))
    assert outline(tree.calls) == [
        ("run", 1, 9, 6, [("slow", 1, 3, 3, []), ("quick", 1, 0, 0, [])])
    ]
