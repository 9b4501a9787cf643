"""Follows where a program is, to tell for how long it has stayed there and whether it is stuck.

The report gives a StallWatch a whole profile, and the live view gives it one piece after another.
docs/hangs.md states the rules.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import lru_cache
from itertools import pairwise, repeat
from operator import itemgetter

import numpy as np

from ..model.columns import NONE, Column
from ..model.endings import Awaits
from ..model.heap import RECURRING, Intervals
from ..model.profile import SAMPLE, TOP_LEVEL, Function, Profile
from ..wire.probe_records import Sightings
from .stack_times import Frame
from .waiting_code import Call, Loop, WaitingCode, code_of

PATIENCE_NS = 2_000_000_000  # Nothing shorter is called stuck.
_RARE_CALL_PATIENCE_NS = 5_000_000_000
_ROUNDS = 3  # A waiting loop must have slept through this many rounds.
_USUAL_CALLS = 5  # This many calls show how long a function usually takes.
# A call is overdue once it takes this many times as long as the longest earlier one.
_FAR_LONGER = 20
_LONG_SLEEP_NS = 500_000_000
_RECENT_NS = 1_000_000_000
# At most this many changes of the stack are followed. Of a longer profile, only the end is.
_MOST_CHANGES = 100_000
_EVENT_LOOP = ("asyncio.", "uasyncio.")


class State(StrEnum):
    RUNNING = "running"
    SLEEPING = "sleeping"
    IDLE = "idle"  # It waits for its next piece of work, as a server or an event loop does.
    BLOCKED = "blocked"  # in one call that has not returned
    POLLING = "polling"  # in a loop that waits for something
    OVERDUE = "overdue"  # in a function that has always returned much sooner
    AWAITING = "awaiting"  # One task is in an await that has not ended. The others may go on.

    @property
    def is_stuck(self) -> bool:
        return self in (State.BLOCKED, State.POLLING, State.OVERDUE, State.AWAITING)


@dataclass(frozen=True, slots=True)
class Stay:
    """A place where the program has been, without leaving, from `since` until now."""

    frames: tuple[Frame, ...]  # innermost last
    since: int
    state: State
    thread: int = 0

    @property
    def is_elsewhere(self) -> bool:
        """Whether it is not on the main thread's stack."""
        return bool(self.thread) or self.state == State.AWAITING


@dataclass(slots=True)
class _Call:
    """A call that is under way."""

    function: Function
    since: int
    line: int | None = None  # None if probes do not tell
    rested_at: int = 0  # the end of the last long sleep within it
    last_at: dict[int | None, int] = field(default_factory=dict)  # when it was seen at each line

    def within_since(self, lines: Loop | Sequence[int | None]) -> int:
        """Since when it has been seen at no other lines than these."""
        others = (at for line, at in self.last_at.items() if line and line not in lines)
        return max([self.since, *others])


@dataclass(slots=True)
class _Track:
    """One thread's stack, or that of a callback."""

    thread: int
    calls: list[_Call] = field(default_factory=list)
    seen_at: int = 0
    asleep_until: int = 0


class StallWatch:
    def __init__(self) -> None:
        self._code = code_of(())
        self._is_sampled = False
        self._tracks: dict[tuple[int, bool], _Track] = {}  # by thread, and whether in a callback
        self._current: _Track | None = None  # the main thread's latest
        self._earlier: dict[Function, tuple[int, int]] = {}  # calls that ended, and the longest
        self._awaits: dict[tuple[Frame, ...], int] = {}  # since when, for those that are late
        # By the kind, file and line of a marked loop or callback: its rounds, and the longest.
        self._rounds: dict[tuple[object, ...], tuple[float, int]] = {}

    def add(self, profile: Profile, until: int | None = None) -> None:
        """Pieces must be of one boot, and in order. What came from `until` on is left out."""
        if not self._tracks:
            self._code = code_of(tuple(profile.sources.items()))
        self._is_sampled = profile.mode == SAMPLE
        if Awaits in profile.tables or Intervals in profile.tables:
            self._add_marks(profile)
        paths: dict[int, tuple[Frame, ...]] = {}
        code = None if self._is_sampled else self._code
        for time, order, thread, stack, number in _observations(profile):
            if until is not None and time >= until:
                break
            if stack not in paths:
                paths[stack] = _with_lines(tuple(profile.frames(stack)), code)
            if order:
                self._see(time, thread, paths[stack], number)
            elif paths[stack]:
                self._count(time, thread, paths[stack][-1], number)

    def _add_marks(self, profile: Profile) -> None:
        awaits, intervals = profile.table(Awaits), profile.table(Intervals)
        latest = {stack: at for at, stack in enumerate(awaits.stack.tolist())}
        for stack, at in latest.items():
            frames = tuple(Frame(*frame) for frame in profile.frames(stack))
            self._awaits.pop(frames, None)
            if frames and awaits.waited[at] >= PATIENCE_NS:
                self._awaits[frames] = int(awaits.time[at] - awaits.waited[at])
        for number in np.unique(intervals.mark).tolist() if len(intervals) else ():
            mark, own = profile.facts[RECURRING][number], intervals.take(intervals.mark == number)
            place = mark.get("kind"), mark.get("file"), mark.get("line")
            count, longest = self._rounds.get(place, (0, 0))
            self._rounds[place] = count + own.weight.sum(), max(longest, int(own.duration.max()))

    @property
    def seen_at(self) -> int:
        return self._current.seen_at if self._current else 0

    @property
    def stack(self) -> tuple[Frame, ...]:
        """The main thread's stack, when it was last seen."""
        return _frames(self._current.calls) if self._current else ()

    @property
    def entered_at(self) -> int:
        """When the innermost function of that stack was called, as far as is known."""
        return self._current.calls[-1].since if self._current and self._current.calls else 0

    def correct(self, now: int, frames: Sequence[Frame]) -> None:
        """Replaces the main thread's stack with a traceback's, as probes do not see every frame."""
        track = self._current = self._current or _Track(0, seen_at=now)
        known, track.calls = track.calls, []
        since = 0
        for function, line in frames:
            names = [call.function.name for call in known]
            if function.name in names:
                call, *known = known[names.index(function.name) :]
            else:
                call = _Call(function, now if self._is_sampled else track.seen_at)
            since = call.since = max(since, call.since)
            if line and line != call.line:
                call.last_at[call.line], call.line = track.seen_at, line
            track.calls.append(call)

    def stay(self, now: int) -> Stay | None:
        """Where a thread or a task is stuck, or else where the main thread is."""
        late = sorted(self._awaits.items(), key=itemgetter(1))
        tasks = [Stay(frames, since, State.AWAITING) for frames, since in late]
        if not (self._current and self._current.calls):
            return next(iter(tasks), None)
        main = self._judge(self._current, now)
        others = (
            self._judge(track, track.seen_at)
            for track in self._tracks.values()
            if track.thread and track.calls and now - track.seen_at < _RECENT_NS
        )
        return next((stay for stay in (main, *others, *tasks) if stay.state.is_stuck), main)

    def _see(self, time: int, thread: int, frames: Sequence[Frame], sleep_ns: int) -> None:
        # A sample of a callback does not show the code that it interrupted.
        is_callback = self._is_sampled and not (frames and _is_top_level(frames[0].function))
        if not (track := self._tracks.get((thread, is_callback))):
            track = self._tracks[thread, is_callback] = _Track(thread)
        if not thread:
            if self._current and self._current is not track and not is_callback:
                self._end_calls(self._current, 0)
            self._current = track
        has_lasted = track.calls and time - track.calls[0].since >= _LONG_SLEEP_NS
        if has_lasted and self._is_resting(track, time):
            since = self._at_line_since(track)
            for call in track.calls if time - since >= _LONG_SLEEP_NS else ():
                call.rested_at = time
        depth = 0
        for call, (function, line) in zip(track.calls, frames, strict=False):
            if call.function != function:
                break
            depth += 1
            if line and call.line and line != call.line:
                break  # Whatever it calls from here is a new call.
        self._end_calls(track, depth)
        track.calls += [_Call(function, time) for function, _ in frames[depth:]]
        for call, (_, line) in zip(track.calls, frames, strict=True):
            call.line, call.last_at[line] = line, time
        track.seen_at, track.asleep_until = time, time + sleep_ns

    def _end_calls(self, track: _Track, depth: int) -> None:
        for call in track.calls[depth:]:
            self._note_calls(call.function, self._is_sampled, track.seen_at - call.since)
        del track.calls[depth:]

    def _note_calls(self, function: Function, count: int, lasted: int) -> None:
        before, longest = self._earlier.get(function, (0, 0))
        self._earlier[function] = before + count, max(longest, lasted)

    def _count(self, time: int, thread: int, frame: Frame, count: int) -> None:
        """Probes counted calls of a function, or runs of a line, since the last sighting."""
        if frame.line is None:
            self._note_calls(frame.function, count, 0)
        track = self._tracks.get((thread, False))
        calls = track.calls if track else []
        depth = max((at for at, c in enumerate(calls) if c.function == frame.function), default=-1)
        if track and depth >= 0:
            if frame.line:
                calls[depth].last_at[frame.line] = time
            else:
                self._end_calls(track, depth)

    def _doing(self, track: _Track) -> Call:
        call = track.calls[-1]
        if call.function.name.startswith(_EVENT_LOOP):
            return Call.RESTS
        return self._code.call_at(call.function.file, call.line)

    def _is_resting(self, track: _Track, now: int) -> bool:
        is_announced = track.seen_at < track.asleep_until > now - _RECENT_NS
        return is_announced or self._doing(track) in (Call.SLEEPS, Call.RESTS)

    def _at_line_since(self, track: _Track) -> int:
        """Probes keep sending while the program makes progress, so silence means a single call."""
        call = track.calls[-1]
        return call.within_since([call.line]) if self._is_sampled else track.seen_at

    def _judge(self, track: _Track, now: int) -> Stay:
        calls, doing, since = track.calls, self._doing(track), self._at_line_since(track)
        innermost = calls[-1]
        here = Stay(_frames(calls), since, State.RUNNING, track.thread)
        if doing == Call.RESTS:
            return replace(here, state=State.IDLE)
        held = [call for call in calls if now - call.since >= PATIENCE_NS]
        # A loop that waits may sleep by way of a function, which samples never see it leave.
        looping = [at for at, call in enumerate(held, 1) if self._around(call)]
        if looping and (stay := self._polling(calls[: looping[-1]], now)):
            return replace(stay, thread=track.thread)
        if self._is_resting(track, now):
            length = self._code.sleep_ns_at(innermost.function.file, innermost.line)
            is_many = self._is_sampled and (
                now - since > length + _RECENT_NS if length else bool(self._around(innermost))
            )
            return replace(here, state=State.IDLE if is_many else State.SLEEPING)
        if doing == Call.BLOCKS and now - since >= PATIENCE_NS:
            is_idle = _opens_main_loop(innermost.line, self._around(innermost))
            return replace(here, state=State.IDLE if is_idle else State.BLOCKED)
        if held and (self._is_overdue(held[-1], now) or self._holds_up_rounds(held, now)):
            return Stay(_frames(held), held[-1].since, State.OVERDUE, track.thread)
        return here

    def _around(self, call: _Call) -> list[Loop]:
        """The loops that the call is in, or where probes give no line, that it may be in."""
        lines = [line for line in call.last_at if line]
        line = call.line or max(lines, key=call.last_at.__getitem__, default=None)
        return [loop for loop in self._code.loops(call.function) if line is None or line in loop]

    def _polling(self, calls: list[_Call], now: int) -> Stay | None:
        *callers, call = calls
        around = self._around(call)
        for at, loop in reversed(list(enumerate(around))):
            since = call.within_since(loop)
            if now - since < max(PATIENCE_NS, _ROUNDS * loop.sleep_ns):
                continue
            own = [each for each in around[:at] if loop.first in each]
            if not _waits(loop, bool(own), any(map(self._around, callers))):
                return None
            frames = (*_frames(callers), Frame(call.function, loop.first))
            is_idle = loop.awaits_a_person or _opens_main_loop(loop.first, own)
            return Stay(frames, since, State.IDLE if is_idle else State.POLLING)
        return None

    def _is_overdue(self, call: _Call, now: int) -> bool:
        count, longest = self._earlier.get(call.function, (0, 0))
        lasted, around = now - max(call.since, call.rested_at), self._around(call)
        is_counting = bool(around) and not any(loop.is_while for loop in around)
        is_late = lasted >= max(PATIENCE_NS, _FAR_LONGER * longest)
        return count >= _USUAL_CALLS and is_late and not is_counting

    def _holds_up_rounds(self, held: list[_Call], now: int) -> bool:
        """A function may be too brief to have been seen before. Marks count its caller's rounds."""
        stuck = held[-1]
        loops = [loop for loop in self._around(stuck) if loop.is_while and not loop.is_timed]
        if not loops:
            return False
        lasted = now - max(stuck.since, stuck.rested_at)
        callback = held[0].function
        recurring = [(("callback", callback.file, callback.line), True)] + [
            (("loop", call.function.file, loop.first), call.line in loop.every_round)
            for call in held[:-1]
            for loop in self._around(call)
        ]
        for place, is_usual in recurring:
            count, longest = self._rounds.get(place, (0, 0))
            # What only some rounds call may take long every time, as a menu or a game does.
            if not (is_usual or all(loop.only_computes for loop in loops)):
                continue
            patience = PATIENCE_NS if is_usual else _RARE_CALL_PATIENCE_NS
            if count >= _USUAL_CALLS and lasted >= max(patience, _FAR_LONGER * longest):
                return True
        return False


@lru_cache(maxsize=1024)  # Each boot, and each piece of a live profile, asks again.
def _with_lines(
    path: tuple[tuple[Function, int | None], ...], code: WaitingCode | None
) -> tuple[Frame, ...]:
    """Probes know few lines, but the source may show where a function calls the next."""
    frames = [Frame(*frame) for frame in path]
    for at, ((function, line), (callee, _)) in enumerate(pairwise(path)):
        if code and (not line or any(line == each.first for each in code.loops(function))):
            frames[at] = Frame(function, code.line_that_calls(function, callee) or line)
    return tuple(frames)


def _opens_main_loop(line: int | None, around: list[Loop]) -> bool:
    """A wait with which each round begins is a wait for the next piece of work."""
    return any(loop.is_endless and loop.opening == line for loop in around)


def _waits(loop: Loop, is_nested: bool, is_called_from_a_loop: bool) -> bool:
    """Whether a loop that goes on and on is a wait, and not the program's main loop."""
    if loop.is_bounded:
        return False
    if loop.is_final and not is_nested:
        return loop.is_empty and not (loop.tests_a_flag or loop.asks_the_program)
    holds_up_a_loop = is_nested or is_called_from_a_loop
    if loop.is_endless:
        return holds_up_a_loop and loop.is_empty
    if holds_up_a_loop:
        return loop.is_idle
    return loop.is_empty if loop.tests_a_flag else loop.is_idle


def _is_top_level(function: Function) -> bool:
    return function.name.endswith((TOP_LEVEL, "<outer frames>"))


def _frames(calls: Sequence[_Call]) -> tuple[Frame, ...]:
    return tuple(Frame(call.function, call.line) for call in calls)


def _observations(profile: Profile) -> Iterator[tuple[int, int, int, int, int]]:
    """Time, order, thread, stack and a number. Order 0 counts runs, and 1 shows a whole stack.

    Counts come first at one time, because they are of the period that ends with the sighting.
    """
    rows: list[tuple[int, int, int, int, int]] = []

    def add(is_kept: Column | None, *columns: Column | int) -> None:
        last = slice(-_MOST_CHANGES, None)
        kept = last if is_kept is None else is_kept.nonzero()[0][last]
        lists = [repeat(each) if isinstance(each, int) else each[kept].tolist() for each in columns]
        rows.extend(zip(*lists, strict=False))

    if totals := profile.totals:
        has_run = (totals.calls > 0) & (totals.stack != NONE)
        add(has_run, totals.time, 0, totals.thread, totals.stack, totals.calls)
    if loops := profile.loops:
        add(loops.rounds > 0, loops.time, 0, 0, loops.stack, loops.rounds)
    if samples := profile.samples:
        is_edge, stack = np.ones(len(samples), np.bool_), samples.stack
        is_edge[1:-1] = (stack[1:-1] != stack[:-2]) | (stack[1:-1] != stack[2:])
        add(is_edge, samples.time, 1, samples.thread, stack, 0)
    if seen := profile.table(Sightings):
        add(None, seen.time, 1, seen.thread, seen.stack, seen.sleep_ns)
    return iter(sorted(rows, key=itemgetter(0, 1)))
