"""The interface between the profile's decoder and the readers of each kind of record."""

from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

from ..model.profile_builder import ProfileBuilder
from .attached_program import AttachedProgram

START, SEND, RETURNED, RAISED, CLOSE = range(5)  # why the board sent a frame
ReaderT = TypeVar("ReaderT", bound="RecordReader")


@dataclass(slots=True)
class FrameHead:
    """What a frame's header says. One send may take several frames, which then share a time."""

    time: int  # when the send began, in nanoseconds on the boot's time line
    # The time of the previous send. It is None if there was none, or if frames were lost.
    previous_time: int | None
    event: int
    follows_gap: bool  # frames were lost just before this one
    is_last: bool  # This is the last frame of its send.
    hz: int
    period: int  # The clock wraps after this many ticks.
    ticks: int  # `time` in ticks, with the wraps undone
    spent: int  # the ticks that earlier sends took, which wrap as the clock does

    def ns(self, tick_count: int) -> int:
        return tick_count * 10**9 // self.hz

    def time_of(self, reading: int) -> int:
        """The time of a reading of the board's clock that was taken near this frame."""
        half = self.period // 2
        return self.ns(self.ticks + (reading - self.ticks + half) % self.period - half)


class StreamBuilder(ProfileBuilder):
    """The profile of one boot, as its readers fill it in."""

    def __init__(self, mode: str, program: AttachedProgram) -> None:
        super().__init__(mode)
        self.program = program
        self.readers: dict[type[RecordReader], Any] = {}
        self.dropped = 0
        self.sources, self.facts["run"] = program.sources, program.run

    def reader(self, kind: type[ReaderT]) -> ReaderT:
        if kind not in self.readers:
            self.readers[kind] = kind(self)
        reader: ReaderT = self.readers[kind]
        return reader

    def lose(self, count: int) -> None:
        """Count samples or calls that the board had to drop."""
        self.dropped += count


class RecordReader:
    """Reads some kinds of record, for one boot."""

    kinds: ClassVar[tuple[int, ...]] = ()

    def __init__(self, profile: StreamBuilder) -> None:
        self.profile = profile

    def read(self, kind: int, data: bytes, frame: FrameHead) -> None:
        """Records come in the order sent, once each. Raise ValueError for one that is malformed."""
        raise NotImplementedError

    def finish(self) -> None:
        """The capture has ended. The live view never calls this."""

    def forget(self) -> None:
        """Drops what is being kept only for `finish`. The live view calls this instead, often."""
