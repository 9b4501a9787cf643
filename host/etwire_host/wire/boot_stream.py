"""Holds one boot's frames until they are decoded, which happens a batch at a time."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from .batch import Batch, decode_batch
from .frames import DATA, EVENTS, Frame
from .ledger import BootAccount
from .raw import ClockDescription
from .records import Malformed
from .sieve import Sieve, first_ticks

BATCH_CHARACTERS = 1 << 18
# The most frames in a batch. All kinds count, which also limits the batch's tensor bytes.
_BATCH_FRAMES = 1 << 12


class Position(NamedTuple):
    """The state of decoding at the end of one batch, from which the boot's next batch continues."""

    item: int = 0
    clock: ClockDescription | None = None


class BootStream:
    def __init__(self, account: BootAccount, sieve: Sieve | None) -> None:
        """With a sieve, frames are decoded as they arrive, and only what it selects is kept."""
        self.account, self.sieve = account, sieve
        self.bodies: dict[str, dict[int, bytes]] = defaultdict(dict)  # By kind, then by number.
        self.waiting = 0  # The characters of event frames that are yet to be decoded.
        self.batches: list[Batch] = []
        self.first_tick: int | None = None  # When the boot's first event began.
        self._undecoded = account.first  # No frame below this number is waiting.
        self._position = Position()
        self._needed_until = -1  # The last frame of a batch that had values to keep.

    @property
    def has_events(self) -> bool:
        return bool(self.waiting or self.batches)

    def add(self, number: int, frame: Frame) -> None:
        if frame.kind == EVENTS:
            # This cannot be a late frame, as no link delays one for so long.
            if self.batches and number < self._undecoded:
                return self.account.strike(number)
            self.waiting += len(frame.body)
        self.bodies[frame.kind][number] = frame.body
        if self.sieve and (
            self.waiting > 2 * BATCH_CHARACTERS or number > self._undecoded + 2 * _BATCH_FRAMES
        ):
            self._decode(next(self._groups(), []))

    def finish(self, advance: Callable[[int], None]) -> None:
        """`advance` is told of each piece of work done, in characters."""
        for numbers in self._groups():
            before = self.waiting
            self._decode(numbers)
            advance(before - self.waiting)

    def _groups(self) -> Iterator[list[int]]:
        events = self.bodies[EVENTS]
        group: list[int] = []
        size = 0
        for number in sorted(events):
            if group and (size >= BATCH_CHARACTERS or number >= group[0] + _BATCH_FRAMES):
                yield group
                group, size = [], 0
            group.append(number)
            size += len(events[number])
        if group:
            yield group

    def _decode(self, numbers: list[int]) -> None:
        if not numbers:
            self._undecoded += _BATCH_FRAMES
            return
        frames = [(number, self.bodies[EVENTS].pop(number)) for number in numbers]
        self.waiting -= sum(len(body) for _, body in frames)
        self._undecoded = numbers[-1] + 1
        batch = read_frames(self.account, frames, self._position)
        if batch is None:
            return
        self._position = Position(batch.next_item, batch.clock)
        if self.first_tick is None:
            (self.first_tick,) = first_ticks(batch)
        if self.sieve:
            self.sieve.sift(batch, self.first_tick)
            self._release_tensors(batch, numbers)
        self.batches.append(batch)

    def _release_tensors(self, batch: Batch, numbers: list[int]) -> None:
        """A tensor's frames come just before the value that refers to them."""
        data = self.bodies[DATA]
        if len(batch.values):
            self._needed_until = numbers[-1]
        else:
            for number in [n for n in data if self._needed_until < n < numbers[0]]:
                del data[number]


def read_frames(
    account: BootAccount, frames: Sequence[tuple[int, bytes]], position: Position
) -> Batch | None:
    """Decodes event frames, and records what they say about the boot in its account."""
    batch = decode_batch(frames, *position)
    if not batch or len(batch.frames) < len(frames):
        whole = batch.frames.sequence.tolist() if batch else ()
        for number in {number for number, _ in frames}.difference(whole):
            account.strike(number)
    if batch:
        account.hear(batch.told[0])
    return batch


def read_together(streams: Sequence[BootStream]) -> Batch | None:
    """Decodes several short boots as one batch, as a batch costs much the same at any size.

    Returns None if their clocks differ, or if a frame breaks the format.
    """
    frames = [sorted(stream.bodies[EVENTS].items()) for stream in streams]
    try:
        batch = Batch([frame for own in frames for frame in own], 0, None, list(map(len, frames)))
    except Malformed:
        return None
    for stream, told, tick in zip(streams, batch.told, first_ticks(batch), strict=True):
        stream.account.hear(told)
        stream.first_tick = tick
        stream.bodies[EVENTS].clear()
    return batch
