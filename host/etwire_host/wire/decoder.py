"""The stream decoder. It does no I/O.

It takes bytes, returns the board's printed text as it goes, and gives a Trace at the end.
"""

from collections.abc import Callable, Generator, Iterator
from dataclasses import replace
from itertools import groupby

from ..model.joining import join_boots
from ..model.selection import Selection
from ..model.trace import Boot, Loss, Trace, Track
from .assemble import assemble
from .boot_stream import BATCH_CHARACTERS, BootStream, read_together
from .frames import DATA, PROFILE, FrameScanner, Piece, Text
from .heap_events import with_heap_events
from .ledger import BootAccount, Ledger
from .profile_boots import ProfileFrames, ties
from .profile_stream import tally_profile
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
        self._profiles: dict[BootAccount, ProfileFrames] = {}
        # For each stream that is surely a boot of its own, whether it may be the selected one.
        self._wanted: dict[BootAccount, bool] = {}

    @property
    def damaged_frames(self) -> int:
        return self._ledger.damaged_frames

    def feed(self, data: bytes) -> bytes:
        """Returns the text among these bytes: what the board printed."""
        return self._take(self._scanner.feed(data))

    def finish(self, progress: Callable[[int, int], None] | None = None) -> Trace | None:
        """Returns the Trace, or None if no frame arrived whole."""
        self._take(self._scanner.finish())
        if not self._streams:
            return None
        for account in self._streams:
            account.facts |= self._ledger.notes.boot_facts.get(account.id, {})
        tied = ties(list(self._streams))
        joining = set(tied.values())
        streams = [stream for account, stream in self._streams.items() if account not in joining]
        done, total = 0, sum(stream.waiting for stream in streams)

        def advance(characters: int) -> None:
            nonlocal done
            done += characters
            if progress:
                progress(done, total)

        pieces = (piece for group in _short_runs(streams) for piece in _read(group, advance))
        if self._profiles:
            pieces = self._with_profiles(pieces, streams, tied)
        trace = self._selection.join(pieces) if self._selection else join_boots(list(pieces))
        return replace(trace, notes=[*trace.notes, *self._ledger.notes.lines])

    def _take(self, pieces: list[Piece]) -> bytes:
        for account, number, frame in self._ledger.add(pieces):
            if account not in self._streams:
                cuts = self._selection.time or self._selection.runs
                sieve = Sieve(self._selection, account) if cuts else None
                self._streams[account] = BootStream(account, sieve)
            if frame.kind != PROFILE:
                if self._is_wanted(account):
                    self._streams[account].add(number, frame)
            elif tally_profile(account, number, frame.body) and self._is_wanted(account):
                if account not in self._profiles:
                    self._profiles[account] = ProfileFrames(account, self._selection.time)
                self._profiles[account].add(number, frame.body)
        return b"".join(piece.data for piece in pieces if isinstance(piece, Text))

    def _is_wanted(self, account: BootAccount) -> bool:
        """A stream that names a tracer may turn out to be part of its boot, or a boot by itself."""
        if (boot := self._selection.boot) is None or account.joins:
            return True
        if account not in self._wanted:
            self._wanted[account] = len(self._wanted) < boot <= len(self._streams)
        return self._wanted[account]

    def _with_profiles(
        self,
        pieces: Iterator[Trace],
        streams: list[BootStream],
        tied: dict[BootAccount, BootAccount],
    ) -> Generator[Trace, None, None]:
        """The pieces hold a boot for each of the streams, in order."""
        accounts = enumerate((stream.account for stream in streams), 1)

        def with_profile(boot: Boot) -> Boot:
            number, account = next(accounts)
            if self._selection.boot in (None, number):
                if account in self._profiles:
                    boot = self._profiles.pop(account).added_to(boot)
                if account in tied:
                    boot = self._profiles.pop(tied[account]).tied_to(boot)
            return boot

        for piece in pieces:
            yield from with_heap_events(replace(piece, boots=list(map(with_profile, piece.boots))))


def _short_runs(streams: list[BootStream]) -> Iterator[list[BootStream]]:
    """Groups the boots in order: those without events, and as many short ones as fit in a batch."""
    for has_events, alike in groupby(streams, lambda stream: stream.has_events):
        group: list[BootStream] = []
        size = 0
        for stream in alike:
            own = BATCH_CHARACTERS if stream.batches else stream.waiting
            if group and has_events and size + own > BATCH_CHARACTERS:
                yield group
                group, size = [], 0
            group.append(stream)
            size += own
        yield group


def _read(streams: list[BootStream], advance: Advance) -> Iterator[Trace]:
    if len(streams) == 1:
        streams[0].finish(advance)
    if batches := streams[0].batches:
        streams[0].batches = []
        trace = assemble(streams, batches)
        del batches
        yield trace
    elif not streams[0].waiting:
        tracks = [Track(boot) for boot in range(len(streams))]
        yield Trace(boots=list(map(_without_events, streams)), tracks=tracks)
    elif batch := read_together(streams):
        advance(sum(stream.waiting for stream in streams))
        yield assemble(streams, [batch])
    else:
        yield from _read(streams[: len(streams) // 2], advance)
        yield from _read(streams[len(streams) // 2 :], advance)


def _without_events(stream: BootStream) -> Boot:
    boot = stream.account.summary()
    if stream.bodies[DATA] and not boot.loss:  # The values that they belong to never came.
        return replace(boot, loss=Loss(1, None))
    return boot


def decode(data: bytes) -> Trace | None:
    decoder = Decoder()
    decoder.feed(data)
    return decoder.finish()
