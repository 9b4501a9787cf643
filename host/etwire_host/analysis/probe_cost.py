"""Times without the probes' own cost, and the functions that are not worth a probe."""

import re
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..model.columns import NONE, Column
from ..model.profile import TRACE
from ..model.trace import FIRST_TASK_ID, Boot
from .arrays import covered_before, groups, sum_by
from .call_graph import CallGraph
from .statistics import rows_by_name

_BUSY_LINK = 0.1  # The link is busy if this share of the program's time is spent sending.
_HOT_SHARE = 0.1  # A function is hot if it makes this share of all spans.
_FEW = 10  # This many short functions are suggested, if none costs much.
_NOTICED = 0.01  # A function's probes are noticeable if they take this share of the program's time.


@dataclass(frozen=True, slots=True)
class FunctionTime:
    name: str
    count: int
    total_ns: int  # as recorded
    self_ns: int
    corrected_total_ns: int  # without probes and sending
    # This also leaves out the asyncio tasks that ran while it waited for the loop.
    corrected_self_ns: int
    too_short: bool  # its mean call is shorter than a probe, or than a tick of the clock
    too_hot: bool  # it makes much of the traffic on a link that is busy or loses frames


@dataclass(frozen=True, slots=True)
class ProbeCost:
    call_ns: float  # what probes add to one call
    inside_ns: float  # the part of that which lies within the call's span
    # In captures of version 0.1, the cost of its more expensive kind of probe.
    framed_call_ns: float | None
    total_ns: int  # over all calls
    functions: list[FunctionTime]  # the most corrected self time first
    skip_functions: str | None  # a pattern for those that are too hot, or too short at a cost


def _fact_ns(boot: Boot, fact: str) -> float:
    calls = boot.facts.get("probe_calls", 0)
    return boot.facts.get(fact, 0) * 1e9 / boot.hz / calls if boot.hz and calls > 0 else 0.0


def _task_threads(graph: CallGraph) -> Column:
    return np.array([thread.thread_id >= FIRST_TASK_ID for thread in graph.threads], np.bool_)


class _Corrections(NamedTuple):
    """What the board's probes add to spans, and the times without that."""

    times: dict[str, tuple[float, float]]  # by name: total and self
    call_ns: float
    inside_ns: float
    framed_call_ns: float | None = None


def probe_cost(graph: CallGraph) -> ProbeCost | None:
    """None unless the trace has spans of an instrumented program."""
    boots = [graph.traces[thread.rank].boots[thread.boot] for thread in graph.threads]
    corrections = len(graph) and (_from_totals(graph) or _from_calibration(graph, boots))
    if not corrections:
        return None
    tick = max(1e9 / (boot.hz or 1e9) for boot in boots)
    lengths, lasted = graph.end - graph.start, _lasted(graph)
    sending = sum(int((trace.sends.end - trace.sends.start).sum()) for trace in graph.traces)
    is_busy = sending > _BUSY_LINK * lasted or any(trace.loss for trace in graph.traces)
    functions, skipped = [], []
    for name, rows in rows_by_name(graph):
        recorded = int(lengths[rows[~graph.is_recursive[rows]]].sum())
        recorded_self = int(graph.self_ns[rows].sum())
        total, own = corrections.times.get(name, (recorded, recorded_self))
        is_probed = name in corrections.times
        function = FunctionTime(
            name=name,
            count=len(rows),
            total_ns=recorded,
            self_ns=recorded_self,
            corrected_total_ns=max(0, round(total)),
            corrected_self_ns=max(0, round(own)),
            too_short=is_probed and bool(total / len(rows) < max(corrections.call_ns, tick)),
            too_hot=is_probed and is_busy and len(rows) >= max(_HOT_SHARE * len(graph), 100),
        )
        functions.append(function)
        is_costly = len(rows) * corrections.call_ns > _NOTICED * lasted
        if function.too_hot or function.too_short and is_costly:
            skipped.append(name)
    functions.sort(key=lambda row: (-row.corrected_self_ns, -row.self_ns, row.name))
    by_count = sorted(functions, key=lambda row: -row.count)
    skipped = skipped or [row.name for row in by_count if row.too_short][:_FEW]
    pattern = "|".join(re.sub(r"[^\w]", lambda found: f"\\{found[0]}", name) for name in skipped)
    return ProbeCost(
        call_ns=corrections.call_ns,
        inside_ns=corrections.inside_ns,
        framed_call_ns=corrections.framed_call_ns,
        total_ns=round(corrections.call_ns * len(graph)),
        functions=functions,
        skip_functions=pattern or None,
    )


def _from_totals(graph: CallGraph) -> _Corrections | None:
    """The board keeps totals beside the spans, and leaves the tracer's time out of those."""
    totals: dict[str, float] = defaultdict(float)
    selves: dict[str, float] = defaultdict(float)
    added = calls = 0
    for profile in (boot.profile for trace in graph.traces for boot in trace.boots):
        if not profile or profile.mode != TRACE:
            continue
        rows = profile.totals
        added += profile.facts.get("probes_ns", 0)
        calls += profile.facts.get("probed_calls", 0)
        stacks = profile.stacks
        names = [profile.functions[function].name for function in stacks.function.tolist()]
        lines = stacks.line.tolist()
        columns = rows.stack, rows.self_ns, rows.waiting_ns, rows.total_ns
        for stack, own, waited, total in zip(*(each.tolist() for each in columns), strict=True):
            selves[names[stack]] += max(own, 0) + waited
            if lines[stack] == NONE:
                totals[names[stack]] += max(total, 0)
    if not calls:
        return None
    times = {name: (max(total, selves[name]), selves[name]) for name, total in totals.items()}
    return _Corrections(times, added / calls, added / calls / 2)


def _from_calibration(graph: CallGraph, boots: list[Boot]) -> _Corrections | None:
    """Version 0.1 sent only what it had measured of its two kinds of probe."""
    measured = next((boot for boot in boots if "probe_calls" in boot.facts), None)
    if measured is None:
        return None
    whole, inside = (_costs(graph, boots, part) for part in ("ticks", "ticks_inside"))
    child = np.flatnonzero(graph.parent != NONE)
    outside = np.bincount(graph.parent[child], (whole - inside)[child], len(graph))
    own = graph.self_ns - inside - outside
    # Where the probes' cost is overestimated, the excess must not come off the callees' time.
    own[np.bincount(graph.label, own)[graph.label] < 0] = 0
    total = _with_descendants(graph, own)
    own -= _time_in_tasks(graph)
    times = {
        name: (total[rows[~graph.is_recursive[rows]]].sum(), own[rows].sum())
        for name, rows in rows_by_name(graph)
    }
    return _Corrections(
        times,
        _fact_ns(measured, "probe_ticks"),
        _fact_ns(measured, "probe_ticks_inside"),
        _fact_ns(measured, "frame_ticks") or None,
    )


def _costs(graph: CallGraph, boots: list[Boot], part: str) -> Column:
    """For each span, what its kind of probe costs. A span made by hand counts as a plain one."""
    costs = np.zeros(len(graph))
    for thread, rows in groups(graph.thread):
        boot = boots[thread]
        plain = _fact_ns(boot, f"probe_{part}")
        framed = _fact_ns(boot, f"frame_{part}") or plain
        first = boot.facts.get("framed_from", np.inf)
        is_framed = np.array([boot.probe_numbers.get(name, 0) >= first for name in graph.labels])
        costs[rows] = np.where(is_framed[graph.label[rows]], framed, plain)
    return costs


def _with_descendants(graph: CallGraph, own: Column) -> Column:
    total = own.copy()
    for depth, rows in reversed(list(groups(graph.depth))):
        if depth > 0:
            np.add.at(total, graph.parent[rows], total[rows])
    return total


def _time_in_tasks(graph: CallGraph) -> Column:
    """The part of each span's self time in which asyncio tasks ran, on tracks of their own."""
    covered = np.zeros(len(graph), np.int64)
    is_task = _task_threads(graph)
    for number, thread in enumerate(graph.threads):
        if thread.thread_id == 1 and is_task.any():
            same = np.array([(t.rank, t.boot) == (thread.rank, thread.boot) for t in graph.threads])
            steps = np.flatnonzero((is_task & same)[graph.thread] & (graph.depth == 0))
            rows = np.flatnonzero((graph.thread == number) & (graph.depth != NONE))
            if len(steps):
                bounds = graph.start[steps], graph.end[steps]
                covered[rows] = covered_before(graph.end[rows], *bounds)
                covered[rows] -= covered_before(graph.start[rows], *bounds)
    child = np.flatnonzero(graph.parent != NONE)
    return covered - sum_by(graph.parent[child], covered[child], len(graph))


def _lasted(graph: CallGraph) -> int:
    life = np.array([thread.rank << 20 | thread.boot for thread in graph.threads])[graph.thread]
    return sum(int(graph.end[rows].max() - graph.start[rows].min()) for _, rows in groups(life))
