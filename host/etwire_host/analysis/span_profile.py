"""Turns the spans of `trace` mode into the totals that the other modes give."""

import numpy as np

from ..model.columns import NONE
from ..model.profile import TRACE, Profile
from ..model.profile_builder import ProfileBuilder
from .call_graph import CallGraph
from .probe_cost import probe_cost


def span_profile(graph: CallGraph, rank: int, boot: int) -> Profile | None:
    """None unless the boot ran an instrumented program."""
    if "probe_calls" not in graph.traces[rank].boots[boot].facts:
        return None
    trace = graph.traces[rank].for_boot(boot)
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
