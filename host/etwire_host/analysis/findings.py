"""What a reader must know before trusting the figures."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..core.errors import OVERFLOW_HINT
from ..core.text import counted, duration
from ..model.columns import NONE
from ..model.tensors import Tensor
from ..model.trace import Trace
from .call_graph import CallGraph
from .memory import allocator_names
from .values import labelled_parts, type_name

EXAMPLES = 10  # At most this many findings of one kind are listed. One more counts the rest.
ETDUMP_BITS = 64


@dataclass(frozen=True, slots=True)
class Finding:
    rank: int
    kind: str
    message: str


def findings(graph: CallGraph) -> list[Finding]:
    found = []
    for rank, trace in enumerate(graph.traces):
        messages = {
            "loss": _losses(trace),
            "device_error": _device_errors(trace),
            "address_space": _overflows(graph, rank),
            "input": iter(trace.findings),
            "unterminated": _unterminated(trace),
            "incomplete": _incomplete(trace),
            "reversed": _reversed(graph, rank),
            "crossing": _crossings(graph, rank),
            "clock": _clock(graph, rank),
            "values": _missing_values(trace),
            "probes": _probe_faults(trace),
        }
        for kind, lines in messages.items():
            found += [Finding(rank, kind, line) for line in _the_first(lines)]
    return found


def nesting_findings(graph: CallGraph) -> list[Finding]:
    """Only the findings about spans that have no proper place in a call stack."""
    return [
        Finding(rank, kind, line)
        for rank in range(len(graph.traces))
        for kind, lines in (("reversed", _reversed), ("crossing", _crossings))
        for line in _the_first(lines(graph, rank))
    ]


def _the_first(lines: Iterator[str]) -> list[str]:
    distinct = list(dict.fromkeys(lines))
    if len(distinct) > EXAMPLES + 1:
        distinct[EXAMPLES:] = [f"... and {len(distinct) - EXAMPLES:,} more of this kind"]
    return distinct


def _in_boot(trace: Trace, boot: int) -> str:
    return f"boot {boot + 1}: " if len(trace.boots) > 1 else ""


def _losses(trace: Trace) -> Iterator[str]:
    consequence = ": a lost span counts as self time of its parent" if len(trace.spans) else ""
    for number, boot in enumerate(trace.boots):
        if boot.loss or boot.loss.events is None:
            events = boot.loss.events
            lost = "an unknown number of events" if events is None else counted(events, "event")
            frames = f"{counted(boot.loss.frames, 'frame')} and " if boot.loss.frames else ""
            yield f"{_in_boot(trace, number)}lost {frames}{lost}{consequence}"
    if damaged := int(trace.blocks.damaged.sum()):
        yield f"{counted(damaged, 'run')} may lack events, and stayed out of the ranking of runs"


def _device_errors(trace: Trace) -> Iterator[str]:
    for error, count in sum((Counter(boot.errors) for boot in trace.boots), Counter()).items():
        yield f"the board refused {counted(count, 'call')}: {error}"


def _unterminated(trace: Trace) -> Iterator[str]:
    for number, boot in enumerate(trace.boots):
        if not boot.terminated:
            yield (
                f"{_in_boot(trace, number)}the stream is unterminated: the board was reset, "
                "crashed or was still running, and its last events may be missing"
            )


def _incomplete(trace: Trace) -> Iterator[str]:
    for name, count in Counter(span.name for span in trace.incomplete).items():
        yield f"{counted(count, 'incomplete span')} named '{name}': begun, with no end received"


def _reversed(graph: CallGraph, rank: int) -> Iterator[str]:
    part = graph.rows(rank)
    labels, counts = np.unique(graph.label[part][graph.depth[part] == NONE], return_counts=True)
    for label, count in zip(labels.tolist(), counts.tolist(), strict=True):
        yield (
            f"{counted(count, 'span')} named '{graph.labels[label]}' with impossible times, such "
            "as an end before the start: left out of statistics and timelines"
        )


def _crossings(graph: CallGraph, rank: int) -> Iterator[str]:
    part, width = graph.rows(rank), len(graph.labels)
    rows = graph.crossings[:, 0]
    pairs = graph.crossings[(rows >= part.start) & (rows < part.stop)]
    keys = graph.label[pairs[:, 0]].astype(np.int64) * width + graph.label[pairs[:, 1]]
    _, firsts, counts = np.unique(keys, return_index=True, return_counts=True)
    for index in np.argsort(-counts, kind="stable"):
        earlier, later = pairs[firsts[index]]
        first, second = (graph.labels[graph.label[row]] for row in (earlier, later))
        yield (
            f"'{second}' crosses '{first}' {counted(int(counts[index]), 'time')} on thread "
            f"'{graph.threads[graph.thread[later]].name}', first by "
            f"{duration(graph.end[earlier] - graph.start[later])}: neither is the other's "
            "parent, and both keep the shared time"
        )


def _clock(graph: CallGraph, rank: int) -> Iterator[str]:
    part = graph.rows(rank)
    start, end = graph.start[part], graph.end[part]
    if len(start) and (start == end).all():
        yield "every span took no time: the clock is too coarse for them, or does not run"
    elif uncertain := int(graph.is_uncertain[part].sum()):
        yield (
            f"{counted(uncertain, 'span')} shorter than a clock tick, in the tick where "
            "another began: the call tree has them under the innermost span that is certain"
        )
    _, moved, is_inside = graph.laid_out[rank]
    if len(moved):
        where = "inside their delegate's call" if is_inside else "on a clock of their own"
        yield (
            f"{counted(len(moved), 'delegate event')} with a length but no start, which may be in "
            f"the backend's own unit: they are shown one after another, {where}"
        )
    if apart := int(np.delete(graph.has_own_clock[part], moved).sum()):
        yield (
            f"{counted(apart, 'delegate event')} with times that recur in other runs, as from a "
            "clock that restarts: they nest only in each other, run by run"
        )


def _missing_values(trace: Trace) -> Iterator[str]:
    if any(boot.values_withheld for boot in trace.boots):
        yield (
            "the debug level kept values out of the trace: raise it on the board with "
            "set_event_tracer_debug_level"
        )


def _probe_faults(trace: Trace) -> Iterator[str]:
    if late := sum(boot.facts.get("late_exits", 0) for boot in trace.boots):
        yield (
            f"{counted(late, 'span')} ended too late: code without probes caught an exception "
            "from them; a blank line above their `def` lets the probes see it"
        )
    if any(boot.facts.get("threads_unrecorded") for boot in trace.boots):
        yield "some threads are not recorded: there was no track or no memory left for them"
    if any(boot.facts.get("heap_unreadable") for boot in trace.boots):
        yield "--memory recorded nothing: this interpreter has no gc.mem_alloc"


def _overflows(graph: CallGraph, rank: int) -> Iterator[str]:
    trace = graph.traces[rank]
    bits = [trace.boots[track.boot].address_bits or ETDUMP_BITS for track in trace.tracks]
    # A size equal to the last address also counts as too large, as that is the value of a size that
    # was left unbounded.
    limits = [(1 << min(width, ETDUMP_BITS)) - 1 for width in bits]

    def beyond(size: int, track: int) -> str:
        return (
            f"{size:,} bytes, which cannot fit a {bits[track]}-bit address space; {OVERFLOW_HINT}"
        )

    events = trace.allocations
    events = events.take(events.size >= np.array(limits, np.uint64)[events.track])
    names, allocator = allocator_names(trace, events)
    for row, span in enumerate(graph.enclosing(rank, events.track, events.order, events.time)):
        place = "" if span == NONE else f" in '{graph.labels[graph.label[span]]}'"
        size = beyond(int(events.size[row]), events.track[row])
        yield f"an allocation from '{names[allocator[row]]}'{place} asks for {size}"

    if not any(boot.address_bits for boot in trace.boots):
        return  # an ETDump, whose reader has put such tensors among the trace's findings
    for label, value, tensor in labelled_parts(trace):
        if isinstance(tensor, Tensor) and tensor.byte_count >= limits[value.track]:
            size = beyond(tensor.byte_count, value.track)
            yield f"tensor '{label}', {type_name(tensor)} {list(tensor.sizes)}, needs {size}"
