"""The figures of a profile: the whole, each function, each line and each import.

Boots and ranks are pooled. A figure that the mode cannot give is None.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np

from ..model.columns import NONE
from ..model.profile import RUNNING, TOP_LEVEL
from .profiles import BootProfile
from .stack_times import Frame, StackTime, merged

# The error bound of a sampled figure holds 99 times in 100.
_STANDARD_DEVIATIONS = 2.58


@dataclass(frozen=True, slots=True)
class ProfileSummary:
    """Running, waiting, collecting, overhead and unaccounted time add up to the duration.

    The exception is a program whose threads ran at the same time, as each thread's time counts.
    """

    mode: str
    reason: str | None  # why `auto` chose the mode
    duration_ns: int
    running_ns: int
    waiting_ns: int
    collecting_ns: int
    overhead_ns: int
    unaccounted_ns: int
    loading_ns: int  # Time spent waiting for modules from the host. It is not part of the duration.
    importing_ns: int | None  # a part of running and waiting
    busy: float | None  # The share of the program's own time in which it did not wait.
    samples: int | None
    running_samples: int | None  # those that found the program's own code running
    notes: list[str]


@dataclass(frozen=True, slots=True)
class FunctionFigures:
    name: str
    file: str | None
    line: int | None
    calls: int | None
    self_ns: int | None  # without waiting and collecting
    total_ns: int | None  # with its callees and their waiting
    error_ns: int | None  # how far `self_ns` may be from the truth
    waiting_ns: int
    share: float | None  # its part of the program's running time
    max_ns: int | None  # the longest call


@dataclass(frozen=True, slots=True)
class LineFigures:
    file: str | None
    line: int
    function: str
    self_ns: int | None  # with what it calls that the mode does not see, such as C functions
    waiting_ns: int
    total_ns: int | None
    error_ns: int | None
    calls: int | None  # how often it ran
    text: str | None


@dataclass(frozen=True, slots=True)
class ImportFigures:
    name: str
    total_ns: int  # with the imports inside it
    bytes: int | None


class _Sums:
    """What is known so far of one function or line."""

    def __init__(self) -> None:
        self.frame: Frame | None = None
        self.known: dict[str, int] = {}
        self.max_ns: int | None = None

    def add(self, **figures: int | None) -> None:
        for name, value in figures.items():
            if value is not None:
                self.known[name] = self.known.get(name, 0) + value


def summarize(profiles: Sequence[BootProfile]) -> ProfileSummary | None:
    if not profiles:
        return None
    sums: Counter[str] = Counter()
    for each in profiles:
        profile = each.profile
        costs = profile.overheads
        waited = int(costs.duration @ costs.is_loading)
        loading = min(waited, profile.end - profile.start)
        duration = left = profile.end - profile.start - loading
        running = collecting = 0
        waits: dict[int, int] = defaultdict(int)
        for time in each.times:
            running += time.self_ns or 0
            collecting += time.collecting_ns
            waits[time.thread] += time.waiting_ns
            left -= 0 if time.thread else time.elapsed_ns
        # Probes that ran faster than their price must not take more than the time that is left.
        overhead = max(min(int(costs.duration.sum()) - waited, left), 0)
        # The processor is not idle during one thread's sleep if another thread is running.
        rest = max(duration - overhead - running - collecting, 0)
        waiting = waits[0] if len(waits) < 2 else min(max(waits.values()), rest)
        # After the script has returned, all time outside its callbacks is idle.
        if "returned" in profile.facts:
            waiting += max(min(profile.end - profile.facts["returned"], rest - waiting), 0)
        sums.update(
            duration_ns=duration,
            running_ns=running,
            waiting_ns=waiting,
            collecting_ns=collecting,
            overhead_ns=overhead,
            loading_ns=loading,
            unaccounted_ns=max(rest - waiting, 0),
        )
    working = sums["running_ns"] + sums["collecting_ns"]
    own = working + sums["waiting_ns"]
    first = profiles[0].profile
    samples = [each.profile.samples for each in profiles if each.profile.samples]
    count = sum(map(len, samples))
    return ProfileSummary(
        mode=" and ".join(dict.fromkeys(each.profile.mode for each in profiles)),
        reason=first.facts.get("run", {}).get("reason"),
        importing_ns=_importing(profiles),
        busy=working / own if own else None,
        samples=count or None,
        running_samples=sum(int(np.count_nonzero(each.state == RUNNING)) for each in samples)
        if count
        else None,
        notes=list(dict.fromkeys(note for each in profiles for note in each.profile.notes)),
        **sums,
    )


def _importing(profiles: Sequence[BootProfile]) -> int | None:
    """The time spent in imports. One inside another is not counted again."""
    total, is_known = 0, False
    for each in profiles:
        imports = each.profile.imports
        is_known |= len(imports) > 0
        rows = zip(imports.time.tolist(), imports.total_ns.tolist(), strict=True)
        outer_start = math.inf
        for end, length in sorted(rows, reverse=True):
            if end - length // 2 <= outer_start:
                total += length
                outer_start = end - length
    return total if is_known else None


def function_figures(profiles: Sequence[BootProfile]) -> list[FunctionFigures]:
    """The most self time first."""
    running = sum(time.self_ns or 0 for each in profiles for time in each.times)
    rows = []
    for sums in _pooled(profiles, lambda frame: frame.function[:2], is_by_line=False):
        assert sums.frame
        function, known = sums.frame.function, sums.known
        own = known.get("self_ns")
        total = _total(known)
        rows.append(
            FunctionFigures(
                name=function.name,
                file=function.file,
                line=function.line,
                calls=known.get("calls"),
                self_ns=own,
                total_ns=total,
                error_ns=None if own is None else known.get("error_ns", 0),
                waiting_ns=known.get("waiting_ns", 0),
                share=own / running if own is not None and running else None,
                max_ns=sums.max_ns,
            )
        )
    return sorted(
        rows, key=lambda r: (-(r.self_ns or 0), -(r.total_ns or 0), -(r.calls or 0), r.name)
    )


def line_figures(profiles: Sequence[BootProfile]) -> list[LineFigures]:
    """The most self time first."""
    texts = {file: source_lines(text) for file, text in sources(profiles).items()}
    rows = []

    def key_of(frame: Frame) -> Hashable:
        return frame.line and (frame.function.file or frame.function.name, frame.line)

    for sums in _pooled(profiles, key_of, is_by_line=True):
        assert sums.frame and sums.frame.line
        function, line, known = sums.frame.function, sums.frame.line, sums.known
        lines = texts.get(function.file or "", [])
        rows.append(
            LineFigures(
                file=function.file,
                line=line,
                function=function.name,
                self_ns=known.get("self_ns"),
                waiting_ns=known.get("waiting_ns", 0),
                total_ns=_total(known),
                error_ns=known.get("error_ns"),
                calls=known.get("calls"),
                text=lines[line - 1] if line <= len(lines) else None,
            )
        )
    return sorted(rows, key=lambda r: (-(r.self_ns or 0), -r.waiting_ns, r.file or "", r.line))


def _pooled(
    profiles: Sequence[BootProfile], key_of: Callable[[Frame], Hashable], is_by_line: bool
) -> Iterable[_Sums]:
    """Adds up the frames that share a key. A frame whose key is None is passed over."""
    pool: dict[Hashable, _Sums] = defaultdict(_Sums)
    sampled: Counter[Hashable] = Counter()
    samples = [each.profile.samples for each in profiles]
    sample_count = sum(map(len, samples))
    sampled_ns = sum(int(each.duration.sum()) for each in samples if len(each))
    for is_sampled, alike in groupby(profiles, lambda each: len(each.profile.samples) > 0):
        for time in merged(time for each in alike for time in each.times):
            # A recursive function is on the stack many times, but its time must count only once.
            for key, frame in {key_of(frame): frame for frame in time.frames}.items():
                if key is not None and time.self_ns is not None:
                    pool[key].frame = pool[key].frame or frame
                    pool[key].add(on_stack_ns=time.elapsed_ns)
                    if is_sampled:
                        pool[key].add(self_ns=0)
                        sampled[key] += 0
            if time.frames and (key := key_of(time.frames[-1])) is not None:
                _add_own(pool[key], time, is_by_line)
                if is_sampled:
                    sampled[key] += time.self_ns or 0
    for key, own in sampled.items():
        pool[key].add(error_ns=sampling_error(own, sampled_ns, sample_count))
    return pool.values()


def _total(known: dict[str, int]) -> int | None:
    """The total time. Call paths give it for samples, and for a probed call that never ended."""
    if not known.get("total_ns"):
        return known.get("on_stack_ns", known.get("total_ns"))
    return max(known["total_ns"], known.get("self_ns", 0) + known.get("waiting_ns", 0))


def _add_own(sums: _Sums, time: StackTime, is_by_line: bool) -> None:
    sums.frame = sums.frame or time.frames[-1]
    sums.add(self_ns=time.self_ns, waiting_ns=time.waiting_ns, error_ns=time.error_ns)
    if is_by_line or time.frames[-1].line is None:  # A statement's count is not its function's.
        sums.add(calls=time.calls, total_ns=time.total_ns)
        if time.max_ns is not None:
            sums.max_ns = max(sums.max_ns or 0, time.max_ns)


def sampling_error(part_ns: int, whole_ns: int, samples: int) -> int:
    """A sampled time's error: the longer side of Wilson's confidence interval.

    That interval holds for rare and common stacks alike.
    """
    if not whole_ns or not samples:
        return 0
    share, widening = min(max(part_ns / whole_ns, 0), 1), _STANDARD_DEVIATIONS**2 / samples
    centre = (share + widening / 2) / (1 + widening)
    half = math.sqrt(widening * share * (1 - share) + widening**2 / 4) / (1 + widening)
    return math.ceil((abs(centre - share) + half) * whole_ns)


def import_figures(profiles: Sequence[BootProfile]) -> list[ImportFigures]:
    """The figures of each import, slowest first.

    Times are added up over all boots. The bytes are those of the boot in which it took the most.
    """
    times: Counter[str] = Counter()
    sizes: dict[str, int] = {}
    for each in profiles:
        table = each.profile.imports
        columns: list[Any] = [table.name, table.total_ns.tolist(), table.bytes.tolist()]
        for name, total, size in zip(*columns, strict=True):
            times[name] += total
            if size != NONE:
                sizes[name] = max(sizes.get(name, 0), size)
    return [ImportFigures(name, total, sizes.get(name)) for name, total in times.most_common()]


def sources(profiles: Sequence[BootProfile]) -> dict[str, str]:
    """The text of each file that the captures hold."""
    return {file: text for each in profiles for file, text in each.profile.sources.items()}


def source_lines(text: str) -> list[str]:
    """Splits lines as Python numbers them. `str.splitlines` also breaks at form feeds and more."""
    return text.replace("\r\n", "\n").replace("\r", "\n").split("\n")


def is_top_level(function: FunctionFigures) -> bool:
    return function.name.endswith(TOP_LEVEL)
