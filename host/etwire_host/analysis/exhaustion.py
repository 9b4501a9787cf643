"""Why a program ran out of memory: its heap was full, or its free memory lay in small pieces."""

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..model.columns import NONE
from ..model.heap import FAILURE, Ended, Failure, Unwound
from ..model.profile import TOP_LEVEL, Profile
from ..wire.probe_records import Sightings
from .growth import largest_holders
from .profiles import BootProfile

FULL, FRAGMENTED, TOO_LARGE, LOCKED = "full", "fragmented", "too large", "locked"
_SIZE = re.compile(r"allocating (\d+) bytes")
_PROBE_BYTES = 20  # of bytecode for each place with a probe, which loads with the program
_SMALL = 256  # If even this many bytes cannot be allocated, the exception itself finds no room.


@dataclass(frozen=True, slots=True)
class StackFrame:
    name: str
    file: str
    line: int


@dataclass(frozen=True, slots=True)
class Holder:
    name: str
    bytes: int


@dataclass(frozen=True, slots=True)
class MemoryErrorFigures:
    requested_bytes: int | None  # None if the firmware had no room even to say
    free_bytes: int
    largest_free_bytes: int
    stack: list[StackFrame]  # innermost last
    cause: str | None  # None if the error did not come from the allocator
    heap_bytes: int
    profiler_bytes: int | None  # of the heap, that the profiler and its probes took
    holders: list[Holder]  # the variables that held the most
    local_bytes: int  # held by the local variables of the calls that the error ended
    largest_is_upper_bound: bool
    is_stack_whole: bool
    ended: Ended
    time_ns: int
    rank: int
    boot: int


def memory_error(profiles: Sequence[BootProfile]) -> MemoryErrorFigures | None:
    """The MemoryError of the first boot that had one."""
    for each in profiles:
        failure = each.profile.facts.get(FAILURE)
        # A selection may have left that moment out.
        if failure and _time_of(each.profile, failure) <= each.profile.end:
            return _explained(each, failure)
    return None


def _time_of(profile: Profile, failure: Failure) -> int:
    is_fatal = failure.ended == Ended.SCRIPT
    return int(profile.facts.get("raised", failure.time)) if is_fatal else failure.time


def _explained(each: BootProfile, failure: Failure) -> MemoryErrorFigures:
    profile = each.profile
    message = failure.message
    size = _SIZE.search(message)
    requested = int(size[1]) if size else None
    free, largest, local = failure.free_bytes, failure.largest_free_bytes, failure.unwound_bytes
    heap, own = free + failure.used_bytes, _profiler_bytes(profile)
    is_fatal = failure.ended == Ended.SCRIPT
    is_bound = largest == NONE  # the heap was too full to try
    if is_bound:
        largest = min(free, requested - 1) if requested else free
    cause: str | None
    if failure.was_locked or "heap is locked" in message:
        cause = LOCKED
    elif requested is None and message and "allocation failed" not in message:
        cause = None
    elif requested is None or requested <= largest:
        # The request would fit now. So making the exception failed too, and that set off a
        # collection, which freed the locals of the calls that had already ended.
        cause = FULL
        if largest > (requested or _SMALL):
            free, largest, local = 0, 0, local + free
    elif requested > heap:
        cause = TOO_LARGE
    else:
        # If the free memory lies in pieces, it is no help to be told that the profiler took some.
        spare = free + (own or 0) * (2 * largest < free)
        cause = FRAGMENTED if spare >= requested and free >= heap / 20 else FULL
    holders = [(failure.dropped, failure.dropped_bytes)] if failure.dropped else []
    stack = [StackFrame(_qualified(profile, *frame), *frame[1:3]) for frame in failure.frames]
    is_stack_whole = bool(stack) and (not is_fatal or stack[0].name.endswith(TOP_LEVEL))
    # A probe's own failure may have overwritten the innermost frames.
    if is_fatal and not (stack and message):
        named, known = {frame.name for frame in stack}, _last_known(profile, failure)
        if len(profile.table(Unwound)) or named <= {frame.name for frame in known}:
            stack += [frame for frame in known if frame.name not in named]
    return MemoryErrorFigures(
        requested_bytes=requested,
        free_bytes=free,
        largest_free_bytes=largest,
        stack=stack,
        cause=cause,
        heap_bytes=heap,
        profiler_bytes=own,
        holders=[Holder(*row) for row in (holders or largest_holders(profile))[:5]],
        local_bytes=max(local, 0),
        largest_is_upper_bound=is_bound,
        is_stack_whole=is_stack_whole,
        ended=failure.ended,
        time_ns=_time_of(profile, failure),
        rank=each.rank,
        boot=each.boot,
    )


def _profiler_bytes(profile: Profile) -> int | None:
    taken, table = profile.facts.get("heap_bytes"), profile.facts.get("sites")
    return taken and taken + _PROBE_BYTES * (len(table.sites) if table else 0)


def _last_known(profile: Profile, failure: Failure) -> list[StackFrame]:
    """Stands in for a traceback: the calls that probes saw end, or else the last stack seen."""
    unwound = profile.table(Unwound).stack.tolist()
    frames = [frame for stack in unwound for frame in profile.frames(stack)[-1:]]
    seen, overheads = profile.table(Sightings), profile.overheads
    # The code that reports the error is loaded when the program's calls have ended.
    is_running = (seen.time < failure.time) & ~np.isin(
        seen.time, overheads.time[overheads.is_loading]
    )
    sighted = seen.stack[is_running & (seen.stack != NONE)]
    samples = profile.samples
    sampled = samples.stack[(samples.time <= failure.time) & (samples.stack != NONE)]
    if len(sampled):
        frames = profile.frames(int(sampled[-1]))
    elif len(sighted) and not frames:
        frames = profile.frames(int(sighted[-1]))
    places = dict(frames)  # A statement comes after its function, and gives it a line.
    return [StackFrame(f.name, f.file or "", line or f.line or 0) for f, line in places.items()]


def _qualified(profile: Profile, module: str, file: str, line: int, function: str) -> str:
    """A traceback gives a function's bare name. Its source gives the classes around it."""
    try:
        nodes = list(ast.walk(ast.parse(profile.sources.get(file, ""))))
    except (SyntaxError, RecursionError, ValueError):
        nodes = []
    around = [
        node.name
        for node in nodes
        if isinstance(node, ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef)
        and node.lineno <= line <= (node.end_lineno or 0)
    ]
    return ".".join([module, *(around if around[-1:] == [function] else [*around, function])])
