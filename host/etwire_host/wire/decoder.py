"""The stream decoder: bytes in, the board's text and at last a Trace out. It does no I/O."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

from ..model.joining import join_boots
from ..model.trace import Trace
from .assemble import assemble
from .frames import DATA, EVENTS, FrameScanner, Piece, Text
from .kinds import FURTHER_KINDS
from .ledger import BootAccount, Ledger
from .profile_stream import tie_profiles


class Decoder:
    """Feed it a stream in pieces of any size, then call `finish` once."""

    def __init__(self) -> None:
        self._scanner = FrameScanner()
        self._ledger = Ledger()
        self._bodies: dict[tuple[BootAccount, str], dict[int, bytes]] = defaultdict(dict)

    @property
    def damaged_frames(self) -> int:
        return self._ledger.damaged_frames

    def feed(self, data: bytes) -> bytes:
        """Returns the text among these bytes: what the board printed."""
        return self._take(self._scanner.feed(data))

    def finish(self, progress: Callable[[int, int], None] | None = None) -> Trace | None:
        """None if no frame arrived whole."""
        self._take(self._scanner.finish())
        boots = self._ledger.boots
        if not boots:
            return None
        done = 0
        total = sum(len(body) for boot in boots for body in self._bodies[boot, EVENTS].values())

        def advance(characters: int) -> None:
            nonlocal done
            done += characters
            if progress:
                progress(done, total)

        trace = join_boots(tie_profiles([self._read(boot, advance) for boot in boots]))
        return replace(trace, notes=[*trace.notes, *self._ledger.notes.lines])

    def _read(self, boot: BootAccount, advance: Callable[[int], None]) -> Trace:
        trace = assemble(boot, self._bodies[boot, EVENTS], self._bodies[boot, DATA], advance)
        for letter, kind in FURTHER_KINDS.items():
            if bodies := self._bodies.get((boot, letter)):
                trace = kind.read(trace, boot, sorted(bodies.items()))
        return trace

    def _take(self, pieces: list[Piece]) -> bytes:
        for boot, number, frame in self._ledger.add(pieces):
            if kind := FURTHER_KINDS.get(frame.kind):
                kind.tally(boot, number, frame.body)
            if boot.fingerprint(number):
                self._bodies[boot, frame.kind][number] = frame.body
        return b"".join(piece.data for piece in pieces if isinstance(piece, Text))


def decode(data: bytes) -> Trace | None:
    decoder = Decoder()
    decoder.feed(data)
    return decoder.finish()
