"""All the figures of a report."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..analysis.arrays import NEVER
from ..analysis.blockers import DEFAULT_THRESHOLD_MS, blockers
from ..analysis.call_graph import CallGraph
from ..analysis.call_tree import call_trees
from ..analysis.counters import counter_statistics, mark_counts
from ..analysis.findings import findings
from ..analysis.memory import allocator_statistics
from ..analysis.probe_cost import probe_cost
from ..analysis.profile_figures import sources
from ..analysis.profiles import boot_profiles
from ..analysis.runs import run_statistics
from ..analysis.statistics import exact_sum, span_statistics
from ..analysis.threads import ThreadMerge
from ..analysis.values import value_statistics
from ..core.errors import UsageError
from ..model.columns import NONE
from ..model.losses import losses_of
from ..model.trace import Loss, Trace
from .layout import Section


@dataclass(frozen=True, slots=True)
class Source:
    """One trace of a report."""

    rank: int
    name: str
    boots: int
    blocks: int
    span_count: int
    duration_ns: int  # from the first span's start to the last one's end, summed over boots
    send_ns: int
    has_time_unit: bool  # if not, its times were read as nanoseconds
    loss: Loss
    notes: list[str]  # how the input was understood
    scope: tuple[str, ...]  # how a selection or a filter narrowed it
    missing: list[str]  # a phrase for each kind of event that it lacks
    first_boot: int


@dataclass(frozen=True, slots=True)
class DelegateId:
    """What a delegate map says that an integer id stands for."""

    rank: int
    id: int
    label: str
    handles: tuple[int, ...]


class Figures:
    """Where time and memory went in one trace, or in several, each a rank.

    `names` says what to call each trace. Every attribute but those in UNLISTED is a key of the JSON
    report. Each Topic adds attributes of its own.
    """

    UNLISTED = ("graph", "profiles", "source_texts")
    headlines: list[str]  # the answer, in a few sentences

    def __init__(
        self,
        trace_or_traces: Trace | Iterable[Trace],
        thread_merge_func: ThreadMerge | None = None,
        names: Sequence[str] | None = None,
        block_threshold_ms: float = DEFAULT_THRESHOLD_MS,
    ) -> None:
        self.graph = graph = CallGraph(trace_or_traces, thread_merge_func)
        ranks = list(enumerate(graph.traces))
        if not 1 <= block_threshold_ms < math.inf:
            raise UsageError(
                "the threshold for blocking is too low or no number: give 1 ms or more"
            )
        if names is not None and len(names) != len(ranks):
            raise UsageError(f"{len(names)} names for {len(ranks)} traces: give one for each")
        self.sources = [
            _source(graph, rank, names[rank] if names else "trace") for rank, _ in ranks
        ]
        self.loss = sum((trace.loss for trace in graph.traces), Loss())
        self.findings = findings(graph)
        self.spans = span_statistics(graph)
        self.spans_by_rank = [span_statistics(graph, rank) for rank, _ in ranks if len(ranks) > 1]
        self.call_trees, self.spans_beyond_call_trees = call_trees(graph)
        self.runs = run_statistics(graph)
        self.allocators = allocator_statistics(graph)
        self.probe_cost = probe_cost(graph)
        self.block_threshold_ns = round(block_threshold_ms * 1e6)
        self.blockers = blockers(graph, block_threshold_ms)
        self.values = [row for rank, trace in ranks for row in value_statistics(trace, rank)]
        self.counters = [row for rank, trace in ranks for row in counter_statistics(trace, rank)]
        self.delegates = [
            DelegateId(rank, number, trace.id_label(number), handles)
            for rank, trace in ranks
            for number, handles in sorted(trace.delegate_handles.items())
        ]
        self.marks = [row for rank, trace in ranks for row in mark_counts(trace, rank)]
        self.profiles = boot_profiles(graph)
        self.source_texts = sources(self.profiles)

    def __getattr__(self, name: str) -> Any:
        """Tells type checkers that topics add attributes."""
        raise AttributeError(f"a report has no figure {name!r}")


@dataclass(frozen=True)
class Topic:
    """One subject of a report: its figures by JSON key, its opening sentences and its tables."""

    figures: Mapping[str, Callable[[Figures], Any]] = field(default_factory=dict)
    headlines: Callable[[Figures], Iterable[str]] = lambda report: ()
    sections: Callable[[Figures, int | None], Iterable[Section]] = lambda report, top: ()


def of_rank(report: Figures, rank: int, text: str) -> str:
    return f"rank {rank}: {text}" if len(report.sources) > 1 else text


def _source(graph: CallGraph, rank: int, name: str) -> Source:
    trace, part = graph.traces[rank], graph.rows(rank)
    timed = graph.depth[part] != NONE
    boot = np.array([thread.boot for thread in graph.threads])[graph.thread[part][timed]]
    first, last = (np.full(len(trace.boots), edge) for edge in (NEVER, -NEVER))
    np.minimum.at(first, boot, graph.start[part][timed])
    np.maximum.at(last, boot, graph.end[part][timed])
    lasted = exact_sum((last - first)[first != NEVER])
    return Source(
        rank=rank,
        name=name,
        boots=len(trace.boots),
        blocks=len(trace.blocks),
        span_count=len(trace.spans),
        duration_ns=lasted,
        send_ns=exact_sum(np.maximum(trace.sends.end - trace.sends.start, 0)),
        has_time_unit=all(boot.hz for boot in trace.boots),
        loss=trace.loss,
        notes=trace.notes,
        scope=trace.scope,
        missing=losses_of(trace),
        first_boot=trace.first_boot,
    )
