"""Keeps account of a stream: which boots it has, which frames repeat, and what is missing.

The decoder and the live monitor each pass every piece of the stream through a Ledger, so they
cannot disagree. It keeps a four-byte fingerprint of each frame, and never the frame itself.
"""

import zlib
from array import array
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ..model.columns import Column
from ..model.trace import Boot, Loss
from .attached_program import AttachedProgram
from .attachments import Attachments
from .frames import HOST, Damage, Frame, Piece
from .host_notes import HostNotes, decode_note
from .raw import Status, Told

_SEQUENCES = 1 << 24
# A board sends its first frame at once, so that frame can only come late if the link repeats some
# bytes.
_FURTHEST_REPEAT = 256
_PAGE = 64  # Fingerprints are kept in pages of this many, so that a jump in numbers costs nothing.
_ERROR_OF = {
    "invalid": "invalid argument",
    "bad_metadata": "metadata left out: not bytes, or over max_metadata",
    "long_name": "name over max_name_length",
    "names_full": "more names than max_names",
    "entries_full": "more open spans than max_open",
    "track_full": "a track's buffer was full",
    "reentered": "a callback re-entered the tracer",
    "failed": "the clock or a filter raised, or the heap or the stack ran out",
    "unsent": "the sink did not take a frame",
    "bad_value": "a value is neither a number nor a Tensor: "
    "log an array as etwire.Tensor.from_array(array)",
}


class BootAccount:
    """What has arrived of one boot. Its frames of all kinds are numbered together, from 0."""

    def __init__(
        self, id: int, first: int, names: dict[int, str], program: AttachedProgram
    ) -> None:
        self.id = id
        self.first = self.latest = first  # The lowest and the highest frame number heard.
        self.names = names  # The names that the host gave to probes, by number.
        self.program = program  # What else the host added, such as source text.
        self.began_unheard = False  # The board was already running when the capture began.
        self.follows: BootAccount | None = None  # For the second stream heard, the first.
        self.frames = 0
        # Damaged frames since the latest whole one. No gap in the numbers shows them yet.
        self.damaged_after = 0
        self.ended = False  # The board has said that it closed.
        self.events = 0
        self.joins = 0  # For a profiler's stream, the id of a tracer in the same boot, if any.
        self.dropped_samples = 0  # By the profiler. Only the live view keeps this up to date.
        self.errors: Counter[str] = Counter()  # What the board could not record, and how often.
        self.statuses: dict[int, Status] = {}  # The latest of each of the tracer's tracks.
        self.facts: dict[str, int] = {}
        self._pages: dict[int, array[int]] = {}

    @property
    def lost_frames(self) -> int:
        return self.latest + 1 - self.frames + (0 if self.ended else self.damaged_after)

    @property
    def dropped_events(self) -> int:
        """The number of events that the board itself had no room for."""
        return self.dropped_samples + sum(status.dropped for status in self.statuses.values())

    @property
    def frames_before_capture(self) -> int:
        """In `trace` mode a boot has two streams, and the capture may begin with either."""
        other = self.follows
        is_tied = other is not None and (other.joins == self.id or self.joins == other.id)
        return self.first if self.began_unheard or is_tied else 0

    @property
    def other_errors(self) -> int:
        statuses = self.statuses.values()
        return self.errors.total() + sum(sum(status[1:]) - status.dropped for status in statuses)

    def hear(self, told: Told) -> None:
        """Records what a batch of the tracer's frames said about the boot."""
        self.ended |= told.end_tally is not None
        self.facts |= told.facts
        for track, status in told.statuses.items():
            if sum(status[1:]) >= sum(self.statuses.get(track, status)[1:]):  # Counts only grow.
                self.statuses[track] = status

    def summary(self) -> Boot:
        """The Boot, as far as it is known without decoding events.

        The decoder adds where events were lost, and how many.
        """
        statuses, lost = self.statuses.values(), self.lost_frames
        errors = {}
        if any(any(status[1:]) for status in statuses):
            errors = {
                text: count
                for cause, text in _ERROR_OF.items()
                if (count := sum([getattr(status, cause) for status in statuses]))
            }
        return Boot(
            id=self.id,
            address_bits=next((status.address_bits for status in statuses), None),
            terminated=self.ended,
            loss=Loss(lost, None if lost else self.dropped_events),
            frames_before_capture=self.frames_before_capture,
            errors=errors | {text: count for text, count in self.errors.items() if count},
            values_withheld=any(status.values_withheld for status in statuses),
            facts=self.facts,
        )

    def arrived(self) -> Column:
        """The numbers of the frames that arrived, ascending."""
        pages = sorted(self._pages.items())
        return np.concatenate([np.flatnonzero(page) + at * _PAGE for at, page in pages])

    def number_of(self, sequence: int) -> int:
        """A frame's whole number: the one nearest to the latest that has these low 24 bits."""
        half = _SEQUENCES // 2
        return self.latest + (sequence - self.latest + half) % _SEQUENCES - half

    def fingerprint(self, number: int) -> int:
        """The fingerprint of a frame, or 0 if it has not arrived."""
        page = self._pages.get(number // _PAGE)
        return page[number % _PAGE] if page else 0

    def enter(self, number: int, fingerprint: int) -> None:
        at, place = divmod(number, _PAGE)
        if at not in self._pages:
            self._pages[at] = array("I", bytes(4 * _PAGE))
        self._pages[at][place] = fingerprint
        self.frames += 1
        if number > self.latest:
            self.latest, self.damaged_after = number, 0
        elif number < self.first:
            self.first = number

    def strike(self, number: int) -> None:
        """Count a frame as lost after all: it passed its checksum, but breaks the format."""
        self._pages[number // _PAGE][number % _PAGE] = 0
        self.frames -= 1


class Entry(NamedTuple):
    """A frame that has arrived for the first time."""

    boot: BootAccount
    number: int
    frame: Frame


class Ledger:
    def __init__(self) -> None:
        self.boots: list[BootAccount] = []
        self.current: BootAccount | None = None  # The boot that was heard last.
        self.damaged_frames = 0
        self.notes = HostNotes()
        self._attachments = Attachments()
        self._by_id: dict[int, BootAccount] = {}
        self._repeated_opening: list[Frame] = []

    def add(self, pieces: Iterable[Piece]) -> list[Entry]:
        entries: list[Entry] = []
        for piece in pieces:
            if isinstance(piece, Frame):
                if piece.kind != HOST:
                    self._add_frame(piece, entries)
                elif note := decode_note(piece.body):
                    self.notes.add(note)
                    self._attachments.add(note)
            elif isinstance(piece, Damage):
                self.damaged_frames += 1
                if self.current and not piece.at_end:  # Stopping a capture may cut a frame.
                    self.current.damaged_after += 1
        return entries

    def _add_frame(self, frame: Frame, entries: list[Entry]) -> None:
        fingerprint = _fingerprint(frame)
        boot = self.current = self._by_id.get(frame.boot)
        names, self.notes.are_names_used = self.notes.names, True
        if boot is None or (boot.names is not names and boot.names != names):
            return self._begin_boot([frame], entries)
        boot.names = names
        opening = self._repeated_opening
        if frame.sequence == boot.latest + 1 and not opening:  # This is how nearly all come.
            boot.enter(frame.sequence, fingerprint)
            return entries.append(Entry(boot, frame.sequence, frame))
        number = boot.number_of(frame.sequence)
        known = boot.fingerprint(number)
        follows_opening = number == len(opening) and (not opening or opening[0].boot == boot.id)
        if known == fingerprint:
            # A boot with the same id may open with the same frames, and differ only later.
            if number == 0:
                self._repeated_opening = [frame]
            elif follows_opening and number < _FURTHEST_REPEAT:
                opening.append(frame)
        elif known or number < 0 or number == 0 and boot.latest > _FURTHEST_REPEAT:
            self._begin_boot([*opening, frame] if follows_opening else [frame], entries)
        else:
            boot.enter(number, fingerprint)
            entries.append(Entry(boot, number, frame))
            opening.clear()

    def _begin_boot(self, frames: list[Frame], entries: list[Entry]) -> None:
        boot = BootAccount(
            frames[0].boot, frames[0].sequence, self.notes.names, self._attachments.program
        )
        self.current = self._by_id[boot.id] = boot
        boot.began_unheard = not self.boots
        boot.follows = self.boots[0] if len(self.boots) == 1 else None
        self.boots.append(boot)
        self._repeated_opening = []
        for frame in frames:
            boot.enter(frame.sequence, _fingerprint(frame))
            entries.append(Entry(boot, frame.sequence, frame))


def _fingerprint(frame: Frame) -> int:
    return zlib.crc32(frame.body) or 1
