"""The interface between the profile's decoder and the readers of each kind of record."""

import re
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple, TypeVar, cast

from ..model.profile_builder import ProfileBuilder

START, SEND, RETURNED, RAISED, CLOSE = range(5)  # why the board sent a frame
_BOARD_FOLDER = re.compile(r"^\.?/(?:flash/|etwire-run/)?")
_TYPE_IN_RUN: dict[str, type] = {
    "reason": str,
    "script": str,
    "heap_before": int,
    "lines": list,
    "files": dict,
    "modules": dict,
}
ReaderT = TypeVar("ReaderT", bound="RecordReader")


class FrameHead(NamedTuple):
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

    def __init__(self, mode: str, attachments: Mapping[str, Any]) -> None:
        super().__init__(mode)
        self.attachments = attachments
        self.readers: dict[type[RecordReader], RecordReader] = {}
        self.dropped = 0
        sources, run = attachments.get("sources"), attachments.get("run")
        if isinstance(sources, dict):
            self.sources = {file: text for file, text in sources.items() if isinstance(text, str)}
        self.facts["run"] = self._run = _well_formed(run)

    def reader(self, kind: type[ReaderT]) -> ReaderT:
        if kind not in self.readers:
            self.readers[kind] = kind(self)
        return cast(ReaderT, self.readers[kind])

    def lose(self, count: int) -> None:
        """Count samples or calls that the board had to drop."""
        self.dropped += count

    def relative(self, file: str) -> str:
        """A file's name as the board has it, made relative to the script's folder."""
        if file.endswith("/simulated_start.py"):
            return "machine.py"  # The simulated board has that module's timers in Python.
        renamed = self._run.get("files", {})
        path = str(renamed.get(file) or _BOARD_FOLDER.sub("", file))
        if self._run.get("has_launcher") and file[:1] == "/" and not path.startswith("lib/"):
            # A copy may lie in any folder, and the unix port gives its files their whole paths.
            own = [each for each in self._run.get("modules", ()) if file.endswith(f"/{each}")]
            return max(own, key=len, default=path)
        return path

    def module_of(self, file: str) -> str:
        """The dotted name of the module in a file that `relative` has named."""
        if name := self._run.get("modules", {}).get(file):
            return str(name)
        path = file.removesuffix(".py").removesuffix(".mpy").removesuffix("/__init__")
        return path.removeprefix("lib/").removeprefix(".frozen/").replace("/", ".")


def _well_formed(run: Any) -> dict[str, Any]:
    """The entries of the attachment `run` that have the types which their users expect."""

    def fits(key: str, value: Any) -> bool:
        inner = value.values() if isinstance(value, dict) else value
        is_text = not isinstance(value, dict | list) or all(isinstance(e, str) for e in inner)
        return isinstance(value, _TYPE_IN_RUN.get(key, object)) and is_text

    return {k: v for k, v in run.items() if fits(k, v)} if isinstance(run, dict) else {}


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
