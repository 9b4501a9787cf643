"""What the spans of `trace` mode add to its profile."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from ..model.columns import NONE
from ..model.profile import TRACE, Profile, Totals
from ..model.profile_builder import ProfileBuilder
from ..model.trace import Trace
from .call_graph import CallGraph
from .probe_cost import probe_cost
from .statistics import rows_by_name

# By name: the spans' self time up to their median, and that beyond it.
_Spreads = dict[str, list[float]]


def span_profiles(graph: CallGraph) -> dict[tuple[int, int], Profile]:
    """The profile of each boot that ran an instrumented program, by rank and boot."""
    found, spreads = {}, None
    for rank, trace in enumerate(graph.traces):
        early = [n for n, boot in enumerate(trace.boots) if "probe_calls" in boot.facts]
        for number, own in zip(
            early, trace.split_boots(range(n, n + 1) for n in early), strict=True
        ):
            if profile := _from_spans_alone(own):
                found[rank, number] = profile
        for number, boot in enumerate(trace.boots):
            if boot.profile and boot.profile.mode == TRACE:
                spreads = _spreads(graph) if spreads is None else spreads
                found[rank, number] = _with_doubts(boot.profile, spreads[rank, number])
    return found


def _spreads(graph: CallGraph) -> dict[tuple[int, int], _Spreads]:
    """For each rank and boot, the names that have several spans."""
    boots: dict[tuple[int, int], int] = {}
    of_thread = np.array([boots.setdefault((t.rank, t.boot), len(boots)) for t in graph.threads])
    spreads: dict[tuple[int, int], _Spreads] = defaultdict(dict)
    keys = list(boots)
    for name, spans in rows_by_name(graph):
        spans = spans[np.lexsort((graph.self_ns[spans], of_thread[graph.thread[spans]]))]
        times = graph.self_ns[spans]
        own, first, count = np.unique(of_thread[graph.thread[spans]], True, return_counts=True)
        median = (times[first + (count - 1) // 2] + times[first + count // 2]) / 2
        excess = np.add.reduceat(np.maximum(times - np.repeat(median, count), 0), first)
        usual = np.add.reduceat(times, first) - excess
        for boot, *spread in zip(
            *(c[count > 1].tolist() for c in (own, usual, excess)), strict=True
        ):
            spreads[keys[boot]][name] = spread
    return spreads


def _with_doubts(profile: Profile, spreads: _Spreads) -> Profile:
    """Widens the error bound of a function whose spans are mostly probes, and vary.

    An interrupt that hits a probe is charged to the function, though without the probe it would
    have hit something else. It shows as one span that is longer than the others.
    """
    totals = profile.totals
    names = [function.name for function in profile.functions]
    function = profile.stacks.function[totals.stack]
    own = np.maximum(totals.self_ns, 0)
    selves, waits = dict.fromkeys(names, 0), dict.fromkeys(names, 0)
    for row, ns, waited in zip(
        function.tolist(), own.tolist(), totals.waiting_ns.tolist(), strict=True
    ):
        selves[names[row]] += ns
        waits[names[row]] += waited
    doubts = {
        name: min(1, excess / selves[name])
        for name, (usual, excess) in spreads.items()
        if selves.get(name) and 2 * (selves[name] - excess) < usual - waits[name]
    }
    if not doubts:
        return profile
    shares = np.array([doubts.get(name, 0) for name in names])
    errors = totals.error_ns + (own * shares[function]).astype(np.int64)
    return replace(profile, tables=profile.tables | {Totals: replace(totals, error_ns=errors)})


def _from_spans_alone(trace: Trace) -> Profile | None:
    """The probes of version 0.1 sent no totals."""
    cost = probe_cost(CallGraph(trace))
    if cost is None:
        return None
    builder = ProfileBuilder(TRACE)
    builder.start, builder.end = int(trace.spans.start.min()), int(trace.spans.end.max())
    for row in cost.functions:
        builder.add_total(
            builder.start,
            builder.end,
            builder.stack(NONE, builder.function(row.name)),
            calls=row.count,
            self_ns=row.corrected_self_ns,
            total_ns=row.corrected_total_ns,
            error_ns=row.self_ns - row.corrected_self_ns,
        )
    sending = int(np.sum(trace.sends.end - trace.sends.start))
    builder.add_overhead(builder.end, cost.total_ns + sending)
    return builder.build()
