"""The stream decoder: bytes in, the board's text and at last a Trace out. It does no I/O."""

from collections.abc import Callable
from dataclasses import replace

from ..model.joining import join_boots
from ..model.trace import Trace
from .assemble import assemble
from .boots import BootSorter
from .frames import HOST, Damage, FrameScanner, Piece, Text
from .host_notes import HostNotes


class Decoder:
    """Feed it a stream in pieces of any size, then call `finish` once."""

    def __init__(self) -> None:
        self.damaged_frames = 0
        self._scanner = FrameScanner()
        self._sorter = BootSorter()
        self._notes = HostNotes()

    def feed(self, data: bytes) -> bytes:
        """Returns the text among these bytes: what the board printed."""
        return self._take(self._scanner.feed(data))

    def finish(self, progress: Callable[[int, int], None] | None = None) -> Trace | None:
        """None if no frame arrived whole."""
        self._take(self._scanner.finish())
        boots = self._sorter.boots
        if not boots:
            return None
        done, total = 0, sum(len(body) for boot in boots for body in boot.events.values())

        def advance(characters: int) -> None:
            nonlocal done
            done += characters
            if progress:
                progress(done, total)

        trace = join_boots([assemble(boot, self._notes.names, advance) for boot in boots])
        return replace(trace, notes=[*trace.notes, *self._notes.lines])

    def _take(self, pieces: list[Piece]) -> bytes:
        text = []
        for piece in pieces:
            if isinstance(piece, Text):
                text.append(piece.data)
            elif isinstance(piece, Damage):
                self.damaged_frames += 1
                if not piece.at_end:  # stopping a capture cuts a frame; that is "unterminated"
                    self._sorter.add_damage()
            elif piece.kind == HOST:
                self._notes.add(piece.body)
            else:
                self._sorter.add(piece)
        return b"".join(text)


def decode(data: bytes) -> Trace | None:
    decoder = Decoder()
    decoder.feed(data)
    return decoder.finish()
