"""Writes one boot of one rank as Chrome trace JSON that both Perfetto and HTA can read.

HTA is PyTorch's Holistic Trace Analysis. It takes each "complete" event for a call, so only spans
are written as complete events.
"""

import gzip
import itertools
import json
import math
from collections.abc import Iterator
from functools import lru_cache, partial
from typing import BinaryIO, NamedTuple, cast

import numpy as np

from ..analysis.arrays import groups
from ..analysis.call_graph import CallGraph
from ..analysis.memory import allocator_names
from ..core.text import counted, printable
from ..model.columns import NONE, Column
from ..model.layers import OPERATOR_PREFIX, Layer
from ..model.trace import Trace
from .formats import Files, rank_tag
from .lanes import assign_lanes, in_call_order
from .profile_rows import with_profile_events

_BATCH = 1 << 14
_MAX_EXACT_NS = 1 << 50  # viewers read times as doubles, which lose nanoseconds not far above
_MAX_THREAD_ID = 1 << 20


class _OneBoot(NamedTuple):
    rank: int
    number: int  # the boot's number, as reports show it
    trace: Trace
    track_threads: list[int]  # each track's place in the graph's threads
    rows: Column  # its spans' rows in the graph, except those with impossible times


def _boots_of(graph: CallGraph, rank: int) -> Iterator[_OneBoot]:
    trace, part = graph.traces[rank], graph.rows(rank)
    boot_of_track = np.array([track.boot for track in trace.tracks])
    tracks = dict(groups(boot_of_track))
    spans = dict(
        groups(np.where(graph.depth[part] == NONE, NONE, boot_of_track[trace.spans.track]))
    )
    for boot, own in enumerate(trace.split_boots()):
        threads = graph.thread_of(rank, tracks[boot]).tolist()
        rows = spans.get(boot, np.zeros(0, np.intp)) + part.start
        yield _OneBoot(rank, trace.first_boot + boot, own, threads, rows)


class Timeline:
    def __init__(self, graph: CallGraph, boot: _OneBoot) -> None:
        self.graph, self.rank, self.boot, self.trace = graph, boot.rank, boot.number, boot.trace
        self.pid = boot.rank + 1
        threads = {n: graph.threads[n] for n in sorted(boot.track_threads)}
        usable = {n: t.thread_id for n, t in threads.items() if 0 < t.thread_id < _MAX_THREAD_ID}
        self._new_tids = itertools.count(max(usable.values(), default=0) + 1)
        self._tids = {n: usable.get(n) or next(self._new_tids) for n in threads}
        self._track_tids = [self._tids[thread] for thread in boot.track_threads]
        self._rows = boot.rows
        first, last = self._extent()
        self.origin = 0 if first >= 0 and last < _MAX_EXACT_NS else first // 1000 * 1000
        self._first, self._last = first, last
        # HTA rounds each span inwards to microseconds, and fails if its length is then negative.
        start, end = graph.start[self._rows], graph.end[self._rows]
        vanishes = end // 1000 <= -(-start // 1000)
        self._needs_fractions = bool((vanishes & ((start % 1000 > 0) | (end % 1000 > 0))).any())

    def write(self, file: BinaryIO) -> None:
        scope = {"scope": " ".join(self.trace.scope)} if self.trace.scope else {}
        head = {
            "distributedInfo": {"rank": self.rank},
            "displayTimeUnit": "ns",
            "etwire": {**scope, "boot": self.boot, "origin_ns": self.origin},
        }
        file.write(f'{json.dumps(head)[:-1]}, "traceEvents": ['.encode())
        events = itertools.chain(
            self._names(), self._spans(), self._instants(), self._counters(), self._stretches()
        )
        separator = "\n"
        while batch := list(itertools.islice(events, _BATCH)):
            file.write((separator + ",\n".join(batch)).encode())
            separator = ",\n"
        file.write(b"\n]}\n")

    def _extent(self) -> tuple[int, int]:
        trace = self.trace
        columns = [
            self.graph.start[self._rows],
            self.graph.end[self._rows],
            trace.sends.start,
            trace.sends.end,
            trace.counters.time,
            trace.marks.time,
            trace.allocations.time[trace.allocations.time != NONE],
            np.array([span.start for span in trace.incomplete]),
        ]
        ends = [int(edge) for times in columns if len(times) for edge in (times.min(), times.max())]
        return min(ends, default=0), max(ends, default=0)

    def _event(self, phase: str, name: str, time: int, rest: str, tid: int = 0) -> str:
        place = f'"pid":{self.pid},"tid":{tid or self._track_tids[0]}'
        when = _microseconds(time - self.origin)
        return f'{{"ph":"{phase}","name":{name},{place},"ts":{when},{rest}}}'

    def _naming(self, kind: str, name: str, tid: int) -> str:
        place = f'"pid":{self.pid},"tid":{tid}'
        if self._needs_fractions:  # If one time is given as text, HTA does not round any.
            place += ',"ts":"0"'
        return f'{{"ph":"M","name":"{kind}_name",{place},"args":{{"name":{_quoted(name)}}}}}'

    def _names(self) -> Iterator[str]:
        several = len(self.graph.traces[self.rank].boots) > 1
        name = f"rank {self.rank}" + (f", boot {self.boot}" if several or self.boot > 1 else "")
        name += f". {' '.join(self.trace.scope)}" if self.trace.scope else ""
        yield self._naming("process", name, self._track_tids[0])
        for thread, tid in self._tids.items():
            yield self._naming("thread", self.graph.threads[thread].name, tid)

    def _spans(self) -> Iterator[str]:
        graph = self.graph
        labels = list(map(_quoted, graph.labels))
        for thread, places in groups(graph.thread[self._rows]):
            rows = in_call_order(graph, self._rows[places])
            lanes = assign_lanes(graph, rows)
            tids = [self._tids[thread], *itertools.islice(self._new_tids, lanes.max())]
            for lane, tid in enumerate(tids[1:], 1):
                yield self._naming("thread", f"{graph.threads[thread].name} (spill {lane})", tid)
            touches = np.zeros(len(rows), np.bool_)
            if self._needs_fractions:
                touches = np.isin(graph.end[rows], graph.start[rows])
            for offset in range(0, len(rows), _BATCH):
                own = slice(offset, offset + _BATCH)
                on = np.array(tids)[lanes[own]]
                yield from self._complete_events(rows[own], on, touches[own], labels)

    def _complete_events(
        self, rows: Column, tids: Column, touches: Column, labels: list[str]
    ) -> Iterator[str]:
        graph, trace = self.graph, self.graph.traces[self.rank]
        spans = trace.spans.take(rows - graph.rows(self.rank).start)
        is_delegate = (spans.delegate_id != NONE) | (spans.delegate_name != NONE)
        columns = [graph.label[rows], tids, spans.start, spans.end, spans.block, spans.chain]
        columns += [spans.handle, spans.metadata, is_delegate, touches, spans.layer]
        layers = list(map(_layer_details, trace.layers))
        for label, tid, start, end, block, chain, handle, data, delegated, touching, layer in zip(
            *(column.tolist() for column in columns), strict=True
        ):
            details = f'"block":{block}'
            if chain != NONE:
                details += f',"chain":{chain},"handle":{handle}'
            name = labels[label]
            if layer != NONE:
                details += layers[layer]
                if trace.layers[layer].common_module and name.startswith(f'"{OPERATOR_PREFIX}'):
                    name = _quoted(trace.layers[layer].title)
            if data != NONE and trace.metadata[data]:
                details += f',"metadata":{_quoted(_readable(trace.metadata[data]))}'
            kind = "delegate" if delegated else "span"
            length = _microseconds(end - start)
            if touching and end > start:
                # Take a picosecond off, or HTA's sum of floats may pass the next span's start.
                length = f"{(end - start - 1) // 1000}.{(end - start - 1) % 1000:03}999"
            rest = f'"dur":{length},"cat":"{kind}","args":{{{details}}}'
            yield self._event("X", name, start, rest, tid)

    def _instants(self) -> Iterator[str]:
        trace, tids = self.trace, self._track_tids
        marks = trace.marks
        names = self._quoted_names() if len(marks) else []
        for name, time, track in np.stack([marks.name, marks.time, marks.track], 1).tolist():
            yield self._event("i", names[name], time, '"cat":"mark","s":"t"', tids[track])
        for span in trace.incomplete:
            title, rest = _quoted(f"{span.name} (incomplete)"), '"cat":"incomplete","s":"t"'
            yield self._event("i", title, span.start, rest, tids[span.track])

    def _counters(self) -> Iterator[str]:
        def samples(names: Iterator[str], times: Column, values: Column) -> Iterator[str]:
            for name, time, value in zip(names, times.tolist(), values.tolist(), strict=False):
                if math.isfinite(value):  # JSON has no other numbers
                    yield self._event("C", name, time, f'"args":{{"value":{value}}}')

        if not (len(self.trace.counters) or len(self.trace.allocations)):
            return
        counters, names = self.trace.counters, self._quoted_names()
        yield from samples(map(names.__getitem__, counters.name), counters.time, counters.value)
        timed = self.trace.allocations.take(self.trace.allocations.time != NONE)
        allocators, index = allocator_names(self.trace, timed)
        for number, rows in groups(index):
            rows = rows[np.argsort(timed.time[rows], kind="stable")]
            name = itertools.repeat(_quoted(f"{allocators[number]}: bytes allocated"))
            yield from samples(name, timed.time[rows], np.cumsum(timed.size[rows], dtype=float))

    def _stretches(self) -> Iterator[str]:
        """Gaps and sending, as async events: Perfetto gives them tracks, and HTA ignores them."""
        numbers = itertools.count(1)

        def stretch(name: str, kind: str, start: int, end: int, details: str) -> Iterator[str]:
            rest = f'"cat":"{kind}","id2":{{"local":"{next(numbers)}"}},"args":{{{details}}}'
            start = max(start, self.origin)
            yield self._event("b", name, start, rest)
            yield self._event("e", name, max(start, end), rest)

        for gap in self.trace.boots[0].gaps:
            end = self._last if gap.end is None else gap.end
            start = min(self._first, end) if gap.start is None else gap.start
            details = f'"lost":"{counted(gap.frames, "frame")}"'
            yield from stretch('"gap"', "gap", start, end, details)
        sends = self.trace.sends
        for start, end in np.stack([sends.start, sends.end], 1).tolist():
            yield from stretch('"tracer sending"', "sending", start, end, "")

    def _quoted_names(self) -> list[str]:
        return [*map(_quoted, self.trace.names), _quoted(self.trace.name_at(NONE))]


def _layer_details(layer: Layer) -> str:
    known = {
        "layer": layer.name,
        "module": " ".join(layer.modules),
        "source": layer.file and f"{layer.file}:{layer.line}",
        "backend": layer.backend,
    }
    return "".join(f',"{key}":{_quoted(text)}' for key, text in known.items() if text)


@lru_cache(maxsize=4096)
def _quoted(text: str) -> str:
    return json.dumps(printable(text))


def _readable(data: bytes) -> str:
    text = data.decode("ascii", "replace")
    return text if data.isascii() and text.isprintable() else f"0x{data.hex()}"


def _microseconds(ns: int) -> str:
    whole, rest = divmod(ns, 1000)
    return f"{whole}.{rest:03}" if rest else str(whole)


def timeline_files(graph: CallGraph, zipped: bool = False) -> Files:
    """A file for each rank and boot."""
    graph = with_profile_events(graph)
    for rank in range(len(graph.traces)):
        for place, boot in enumerate(_boots_of(graph, rank)):
            tag = rank_tag(rank) + (f".boot{boot.number}" if place else "")
            yield tag, partial(_write_timeline, graph, boot, zipped)


def zipped_timeline_files(graph: CallGraph) -> Files:
    return timeline_files(graph, zipped=True)


def _write_timeline(graph: CallGraph, boot: _OneBoot, zipped: bool, file: BinaryIO) -> None:
    timeline = Timeline(graph, boot)
    if zipped:
        with gzip.GzipFile("", "wb", 3, file, mtime=0) as packed:
            timeline.write(cast(BinaryIO, packed))
    else:
        timeline.write(file)
