"""What the spans of `trace` mode add to its profile."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from ..model.columns import NONE, Column
from ..model.profile import TRACE, Profile, Totals
from ..model.profile_builder import ProfileBuilder
from ..model.trace import Trace
from .arrays import groups
from .call_graph import CallGraph
from .probe_cost import probe_cost
from .statistics import rows_by_name


def span_profile(graph: CallGraph, rank: int, boot: int) -> Profile | None:
    """None unless the boot ran an instrumented program."""
    own = graph.traces[rank].boots[boot]
    if "probe_calls" in own.facts:
        return _from_spans_alone(graph.traces[rank].for_boot(boot))
    return own.profile and _with_doubts(own.profile, graph, rank, boot)


def _with_doubts(profile: Profile, graph: CallGraph, rank: int, boot: int) -> Profile:
    """Widens the error bound of a function whose spans are mostly probes, and vary.

    An interrupt that hits a probe is charged to the function, though without the probe it would
    have hit something else. It shows as one span that is longer than the others.
    """
    totals = profile.totals
    rows_of: dict[str, list[Column]] = defaultdict(list)
    for stack, rows in groups(totals.stack):
        rows_of[profile.frames(stack)[-1][0].name].append(rows)
    is_ours = np.array([(each.rank, each.boot) == (rank, boot) for each in graph.threads], np.bool_)
    errors = totals.error_ns.copy()
    for name, spans in rows_by_name(graph):
        recorded = graph.self_ns[spans[is_ours[graph.thread[spans]]]]
        if name not in rows_of or len(recorded) < 2:
            continue
        rows = np.concatenate(rows_of[name])
        own = np.maximum(totals.self_ns[rows], 0)
        excess = np.maximum(recorded - np.median(recorded), 0).sum()
        usual = recorded.sum() - excess - totals.waiting_ns[rows].sum()
        if own.sum() and 2 * (own.sum() - excess) < usual:
            errors[rows] += (own * min(1, excess / own.sum())).astype(np.int64)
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
