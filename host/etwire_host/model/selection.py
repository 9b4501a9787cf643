"""Which part of a trace is wanted: a boot, a stretch of time, or some runs."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from ..core.errors import UsageError
from ..core.text import counted, duration
from .cutting import cut
from .joining import join_boots
from .trace import Trace

_SECONDS_IN = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "": 1}
_REMEDY = {
    "time": "give seconds as A:B with A below B, such as 60:120, 90m: or :0.5",
    "runs": "give run numbers as A:B with A below B, such as 1: or 10:20; 5:6 is run 5 alone",
}


class Bounds(NamedTuple):
    """From `start` up to, but not including, `stop`. None leaves that side open."""

    start: float | None
    stop: float | None

    def __str__(self) -> str:
        return ":".join("" if edge is None else f"{edge:.15g}" for edge in self)


Range = Bounds | tuple[float | None, float | None] | range | slice | str


@dataclass(frozen=True, init=False)
class Selection:
    """`Selection(time=(60, 120))`. One with no criteria is falsy, and keeps everything.

    `time` is in seconds from the boot's first event, `runs` count from 0 in each boot, and `boot`
    counts from 1. A span across an edge is cut at it. docs/filtering.md has the rules.
    """

    time: Bounds | None
    runs: Bounds | None
    boot: int | None

    def __init__(
        self, time: Range | None = None, runs: Range | None = None, boot: int | None = None
    ) -> None:
        if boot is not None and not (hasattr(boot, "__index__") and boot >= 1):
            raise UsageError(f"--boot {boot} is no boot: they count from 1, as in the report")
        vars(self).update(time=_bounds("time", time), runs=_bounds("runs", runs), boot=boot)

    def __bool__(self) -> bool:
        return any(vars(self).values())

    def __str__(self) -> str:
        given = ((name, getattr(self, name)) for name in ("boot", "time", "runs"))
        return " ".join(f"--{name} {value}" for name, value in given if value)

    def apply(self, trace: Trace) -> Trace:
        return self.join([trace]) if self else trace

    def join(self, pieces: Iterable[Trace]) -> Trace:
        """Select from successive traces of whole boots, holding only one of them at a time."""
        parts: list[Trace] = []
        boots = cut_spans = most_runs = longest = first_boot = 0
        for piece in pieces:
            first_boot = first_boot or piece.first_boot
            place = (self.boot or 0) - first_boot - boots
            boots += len(piece.boots)
            if self.boot:
                if not 0 <= place < len(piece.boots):
                    continue
                piece = piece.for_boot(place)
            if self.time or self.runs:
                outcome = cut(piece, self.time, self.runs)
                piece, cut_spans = outcome.trace, cut_spans + outcome.cut_spans
                most_runs, longest = max(most_runs, outcome.runs), max(longest, outcome.longest_ns)
            parts.append(piece)
        if not parts:
            raise UsageError(
                f"there is no boot {self.boot}: the trace has {counted(boots, 'boot')}"
            )
        trace = join_boots(parts)
        sentence = f"Only part of the trace is selected, with {self}."
        if cut_spans:
            sentence += f" It cuts {counted(cut_spans, 'span')} short at its edges."
        if trace.is_empty and (self.time or self.runs):
            whole = "the boot" if self.boot or boots == 1 else "the longest boot"
            size = [f"lasts {duration(longest)}"] * bool(self.time)
            size += [f"has {counted(most_runs, 'run')}"] * bool(self.runs)
            sentence += f" No event lies in it: {whole} {' and '.join(size)}."
            if self.runs and not most_runs:
                sentence += " A run begins at create_event_block: without that, use --time."
        return replace(trace, scope=(*trace.scope, sentence), first_boot=self.boot or first_boot)


def _bounds(name: str, given: Any) -> Bounds | None:
    if given is None:
        return None
    try:
        if isinstance(given, range | slice):
            edges = [given.start, given.stop] if given.step in (None, 1) else []
        elif isinstance(given, str):
            edges = [_edge(word.strip(), name == "time") for word in given.split(":")]
        else:
            edges = list(given)
        start, stop = edges
        low, high = start or 0, math.inf if stop is None else stop
        is_whole = name == "time" or all(edge is None or edge == int(edge) for edge in edges)
        if 0 <= low < high and low < 1e18 and is_whole:
            return Bounds(start, stop if high < 1e18 else None)
    except (TypeError, ValueError, OverflowError):
        pass
    raise UsageError(f"--{name} {given} is not a range: {_REMEDY[name]}")


def _edge(word: str, is_time: bool) -> float | None:
    if not word:
        return None
    if not is_time:
        return int(word)
    unit = next(unit for unit in _SECONDS_IN if word.endswith(unit))
    return float(word.removesuffix(unit)) * _SECONDS_IN[unit]
