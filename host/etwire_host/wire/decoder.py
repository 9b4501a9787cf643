"""The stream decoder. It does no I/O.

It takes bytes, returns the board's printed text as it goes, and gives a Trace at the end.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from ..model.columns import NONE
from ..model.joining import join_boots
from ..model.selection import Selection
from ..model.trace import Loss, Trace
from .assemble import assemble
from .boot_stream import BATCH_CHARACTERS, BootStream, read_together
from .frames import DATA, FrameScanner, Piece, Text
from .heap_events import with_heap_events
from .kinds import FURTHER_KINDS
from .ledger import BootAccount, Ledger
from .profile_stream import tie_profiles
from .sieve import Sieve

Advance = Callable[[int], None]


class Decoder:
    """Feed it a stream in pieces of any size, then call `finish` once.

    With a selection it keeps only that part, so the stream may be far larger than memory.
    """

    def __init__(self, selection: Selection | None = None) -> None:
        self._selection = selection or Selection()
        self._scanner = FrameScanner()
        self._ledger = Ledger()
        self._streams: dict[BootAccount, BootStream] = {}
        # For each tracer, whether its events may be selected.
        self._tracers: dict[BootAccount, bool] = {}

    @property
    def damaged_frames(self) -> int:
        return self._ledger.damaged_frames

    def feed(self, data: bytes) -> bytes:
        """Returns the text among these bytes: what the board printed."""
        return self._take(self._scanner.feed(data))

    def finish(self, progress: Callable[[int, int], None] | None = None) -> Trace | None:
        """Returns the Trace, or None if no frame arrived whole."""
        self._take(self._scanner.finish())
        streams = list(self._streams.values())
        if not streams:
            return None
        for account in self._streams:
            account.facts |= self._ledger.notes.boot_facts.get(account.id, {})
        done, total = 0, sum(stream.waiting for stream in streams)

        def advance(characters: int) -> None:
            nonlocal done
            done += characters
            if progress:
                progress(done, total)

        if any(stream.bodies.keys() & FURTHER_KINDS.keys() for stream in streams):
            boots = tie_profiles(_each_alone(streams, advance))
            pieces = (with_heap_events(boot) for boot in boots)
        else:
            pieces = (piece for group in _short_runs(streams) for piece in _read(group, advance))
        trace = self._selection.join(pieces) if self._selection else join_boots(list(pieces))
        return replace(trace, notes=[*trace.notes, *self._ledger.notes.lines])

    def _take(self, pieces: list[Piece]) -> bytes:
        for account, number, frame in self._ledger.add(pieces):
            if account not in self._streams:
                cuts = self._selection.time or self._selection.runs
                sieve = Sieve(self._selection, account) if cuts else None
                self._streams[account] = BootStream(account, sieve)
            if kind := FURTHER_KINDS.get(frame.kind):
                kind.tally(account, number, frame.body)
                if account.fingerprint(number):
                    self._streams[account].add(number, frame)
            elif self._is_wanted(account):
                self._streams[account].add(number, frame)
        return b"".join(piece.data for piece in pieces if isinstance(piece, Text))

    def _is_wanted(self, tracer: BootAccount) -> bool:
        """A profiler's stream may turn out to be part of a tracer's boot, or a boot of its own."""
        if tracer not in self._tracers:
            boot, lowest = self._selection.boot, len(self._tracers) + 1
            self._tracers[tracer] = boot is None or lowest <= boot <= len(self._streams)
        return self._tracers[tracer]


def _short_runs(streams: list[BootStream]) -> Iterator[list[BootStream]]:
    """Groups the boots in order, putting together as many short ones as fit in one batch."""
    group: list[BootStream] = []
    size = 0
    for stream in streams:
        own = stream.waiting if stream.waiting and not stream.batches else BATCH_CHARACTERS
        if group and size + own > BATCH_CHARACTERS:
            yield group
            group, size = [], 0
        group.append(stream)
        size += own
    yield group


def _read(streams: list[BootStream], advance: Advance) -> Iterator[Trace]:
    if len(streams) == 1:
        yield _alone(streams[0], advance)
    elif batch := read_together(streams):
        advance(sum(stream.waiting for stream in streams))
        yield assemble(streams, [batch])
    else:
        yield from _read(streams[: len(streams) // 2], advance)
        yield from _read(streams[len(streams) // 2 :], advance)


def _each_alone(streams: list[BootStream], advance: Advance) -> list[Trace]:
    """A trace for each stream. The tracers' short boots are still decoded together."""
    tracers = [stream for stream in streams if not stream.bodies.keys() & FURTHER_KINDS.keys()]
    groups = _short_runs(tracers) if tracers else ()
    boots = (own for group in groups for each in _read(group, advance) for own in _apart(each))
    decoded = dict(zip(tracers, boots, strict=True))
    return [decoded.get(stream) or _alone(stream, advance) for stream in streams]


def _apart(trace: Trace) -> Iterator[Trace]:
    """Each boot, without the findings and metadata that joining them again would repeat."""
    for place, own in enumerate(trace.split_boots()):
        if len(trace.boots) > 1 and len(trace.metadata) > 1:
            used, rows = np.unique(np.append(NONE, own.spans.metadata), return_inverse=True)
            spans = replace(own.spans, metadata=rows[1:].astype(np.int32) - 1)
            own = replace(own, spans=spans, metadata=[trace.metadata[n] for n in used[1:]])
        yield replace(own, findings=[]) if place and own.findings else own


def _alone(stream: BootStream, advance: Advance) -> Trace:
    stream.finish(advance)
    batches, stream.batches = stream.batches, []
    if batches:
        trace = assemble([stream], batches)
    else:
        boot = stream.account.summary()
        if stream.bodies[DATA] and not boot.loss:  # The values that they belong to never came.
            boot = replace(boot, loss=Loss(1, None))
        trace = Trace(boots=[boot])
    for letter, kind in FURTHER_KINDS.items():
        if bodies := stream.bodies.get(letter):
            trace = kind.read(trace, stream.account, sorted(bodies.items()))
    return trace


def decode(data: bytes) -> Trace | None:
    decoder = Decoder()
    decoder.feed(data)
    return decoder.finish()
