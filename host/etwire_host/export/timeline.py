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
from typing import BinaryIO, cast

from ..analysis.call_graph import CallGraph
from ..core.text import counted, printable
from ..model.columns import NONE
from ..model.layers import OPERATOR_PREFIX, Layer
from .formats import Files, rank_tag
from .profile_rows import with_profile_events
from .timeline_rows import BATCH, TimelineRows

_MAX_EXACT_NS = 1 << 50  # viewers read times as doubles, which lose nanoseconds not far above
_MAX_THREAD_ID = 1 << 20


class Timeline:
    def __init__(self, rows: TimelineRows, place: int) -> None:
        """`place` is the boot's row in its trace."""
        self.graph, self.rank, self.trace = rows.graph, rows.rank, rows.trace
        self.boot = self.trace.first_boot + place  # its number, as reports show it
        self.pid = self.rank + 1
        self._rows, self._place = rows, place
        own = [rows.thread_of_track[track] for track in rows.tracks[place]]
        threads = {n: self.graph.threads[n] for n in sorted(own)}
        usable = {n: t.thread_id for n, t in threads.items() if 0 < t.thread_id < _MAX_THREAD_ID}
        self._new_tids = itertools.count(max(usable.values(), default=0) + 1)
        self._tids = {n: usable.get(n) or next(self._new_tids) for n in threads}
        self._root_tid = self._tids[own[0]]
        self._first, self._last = first, last = rows.extents[place]
        self.origin = 0 if first >= 0 and last < _MAX_EXACT_NS else first // 1000 * 1000
        self._needs_fractions = place in rows.needs_fractions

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
        while batch := list(itertools.islice(events, BATCH)):
            file.write((separator + ",\n".join(batch)).encode())
            separator = ",\n"
        file.write(b"\n]}\n")

    def _tid_of(self, track: int) -> int:
        return self._tids[self._rows.thread_of_track[track]]

    def _event(self, phase: str, name: str, time: int, rest: str, tid: int = 0) -> str:
        place = f'"pid":{self.pid},"tid":{tid or self._root_tid}'
        when = _microseconds(time - self.origin)
        return f'{{"ph":"{phase}","name":{name},{place},"ts":{when},{rest}}}'

    def _naming(self, kind: str, name: str, tid: int) -> str:
        place = f'"pid":{self.pid},"tid":{tid}'
        if self._needs_fractions:  # If one time is given as text, HTA does not round any.
            place += ',"ts":"0"'
        return f'{{"ph":"M","name":"{kind}_name",{place},"args":{{"name":{_quoted(name)}}}}}'

    def _names(self) -> Iterator[str]:
        several = len(self.trace.boots) > 1
        name = f"rank {self.rank}" + (f", boot {self.boot}" if several or self.boot > 1 else "")
        name += f". {' '.join(self.trace.scope)}" if self.trace.scope else ""
        yield self._naming("process", name, self._root_tid)
        for thread, tid in self._tids.items():
            yield self._naming("thread", self.graph.threads[thread].name, tid)

    def _spans(self) -> Iterator[str]:
        for thread, tid in self._tids.items():
            tids: Iterator[int] = itertools.repeat(tid)
            if lanes := self._rows.lanes(thread):
                spills = list(itertools.islice(self._new_tids, max(lanes)))
                for lane, spill in enumerate(spills, 1):
                    name = f"{self.graph.threads[thread].name} (spill {lane})"
                    yield self._naming("thread", name, spill)
                tids = map([tid, *spills].__getitem__, lanes)
            yield from self._complete_events(thread, tids)

    def _complete_events(self, thread: int, tids: Iterator[int]) -> Iterator[str]:
        trace, labels = self.trace, self.graph.labels
        layers: dict[int, str] = {}
        for row, tid in zip(self._rows.spans.rows(thread), tids, strict=False):
            label, start, end, touching, block, chain, handle, data, delegated, layer = row
            details = f'"block":{block}'
            if chain != NONE:
                details += f',"chain":{chain},"handle":{handle}'
            name = _quoted(labels[label])
            if layer != NONE:
                if layer not in layers:
                    layers[layer] = _layer_details(trace.layers[layer])
                details += layers[layer]
                if trace.layers[layer].common_module and name.startswith(f'"{OPERATOR_PREFIX}'):
                    name = _quoted(trace.layers[layer].title)
            if data != NONE and trace.metadata[data]:
                details += f',"metadata":{_quoted(_readable(trace.metadata[data]))}'
            kind = "delegate" if delegated else "span"
            length = _microseconds(end - start)
            if touching and end > start and self._needs_fractions:
                # Take a picosecond off, or HTA's sum of floats may pass the next span's start.
                length = f"{(end - start - 1) // 1000}.{(end - start - 1) % 1000:03}999"
            rest = f'"dur":{length},"cat":"{kind}","args":{{{details}}}'
            yield self._event("X", name, start, rest, tid)

    def _instants(self) -> Iterator[str]:
        for time, name, track in self._rows.marks.rows(self._place):
            title = _quoted(self.trace.name_at(name))
            yield self._event("i", title, time, '"cat":"mark","s":"t"', self._tid_of(track))
        for span in self._rows.incomplete[self._place]:
            title, rest = _quoted(f"{span.name} (incomplete)"), '"cat":"incomplete","s":"t"'
            yield self._event("i", title, span.start, rest, self._tid_of(span.track))

    def _counters(self) -> Iterator[str]:
        def sample(name: str, time: int, value: float) -> str:
            return self._event("C", _quoted(name), time, f'"args":{{"value":{value}}}')

        for time, name, value in self._rows.counters.rows(self._place):
            if math.isfinite(value):  # JSON has no other numbers
                yield sample(self.trace.name_at(name), time, value)
        totals: dict[int, float] = {}
        for time, number, size in self._rows.allocations.rows(self._place):
            totals[number] = totals.get(number, 0.0) + size
            yield sample(f"{self._rows.allocators[number]}: bytes allocated", time, totals[number])

    def _stretches(self) -> Iterator[str]:
        """Gaps and sending, as async events: Perfetto gives them tracks, and HTA ignores them."""
        numbers = itertools.count(1)

        def stretch(name: str, kind: str, start: int, end: int, details: str) -> Iterator[str]:
            rest = f'"cat":"{kind}","id2":{{"local":"{next(numbers)}"}},"args":{{{details}}}'
            start = max(start, self.origin)
            yield self._event("b", name, start, rest)
            yield self._event("e", name, max(start, end), rest)

        for gap in self.trace.boots[self._place].gaps:
            end = self._last if gap.end is None else gap.end
            start = min(self._first, end) if gap.start is None else gap.start
            details = f'"lost":"{counted(gap.frames, "frame")}"'
            yield from stretch('"gap"', "gap", start, end, details)
        for start, end in self._rows.sends.rows(self._place):
            yield from stretch('"tracer sending"', "sending", start, end, "")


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
    for rank, trace in enumerate(graph.traces):
        rows = TimelineRows(graph, rank)
        for place in range(len(trace.boots)):
            tag = rank_tag(rank) + (f".boot{trace.first_boot + place}" if place else "")
            yield tag, partial(_write_timeline, rows, place, zipped)


def zipped_timeline_files(graph: CallGraph) -> Files:
    return timeline_files(graph, zipped=True)


def _write_timeline(rows: TimelineRows, place: int, zipped: bool, file: BinaryIO) -> None:
    timeline = Timeline(rows, place)
    if zipped:
        with gzip.GzipFile("", "wb", 3, file, mtime=0) as packed:
            timeline.write(cast(BinaryIO, packed))
    else:
        timeline.write(file)
