"""How each boot began and ended: the reset's cause, the last known stack, and the time awake."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum

from ..model import heap
from ..model.endings import (
    CAUSE_PREFIX,
    CUT_OFF,
    RESET_CALL,
    RESET_CAUSE,
    SILENT_NS,
    STOPPED,
    TRACEBACK,
)
from ..model.profile import SAMPLE, TOP_LEVEL, Function, Profile
from ..model.trace import Boot, Trace
from .profiles import BootProfile
from .stack_times import Frame
from .stalls import StallWatch, State

_CAUSES = {
    "PWRON_RESET": "power on",
    "POWER_ON": "power on",
    "HARD_RESET": "hard reset",
    "RESET_PIN": "reset pin",
    "WDT_RESET": "watchdog",
    "WATCHDOG": "watchdog",
    "DEEPSLEEP_RESET": "deep sleep",
    "DEEP_SLEEP_ALARM": "deep sleep",
    "SOFT_RESET": "soft reset",
    "SOFTWARE": "software",
    "BROWNOUT": "brownout",
    # CircuitPython also says why it ran code.py again, which it can do without a reset.
    "SUPERVISOR_RELOAD": "reload",
    "AUTO_RELOAD": "reload",
    "REPL_RELOAD": "reload",
}
_UNWINDING_NS = 200_000_000
_MOST_FUNCTIONS = 5  # for each cycle


class Ending(StrEnum):
    RETURNED = "returned"
    DEEP_SLEEP = "deep sleep"
    RESET = "reset"  # The program asked for it.
    RAISED = "raised"
    INTERRUPTED = "interrupted"  # by Ctrl-C, or by the host at the end of --duration
    CUT_OFF = "cut off"  # The board stopped without saying why.
    UNKNOWN = "unknown"  # The capture ended first.


@dataclass(frozen=True, slots=True)
class StackEntry:
    name: str
    file: str | None
    line: int | None


@dataclass(frozen=True, slots=True)
class LastSeen:
    """A boot that did not end by itself."""

    boot: int
    stack: list[StackEntry]  # innermost last
    ending: Ending
    detail: str | None  # the exception's last line, or the call that reset the board
    time_ns: int  # when the program was there
    state: State | None  # None without the profiler
    is_stuck: bool
    stayed_in: StackEntry | None  # the place that `state` is about
    stayed_ns: int | None  # It had been there for at least so long.
    thread: int
    next_cause: str | None  # the cause of the reset with which the next boot began
    rank: int


@dataclass(frozen=True, slots=True)
class Share:
    name: str
    file: str | None
    line: int | None
    ns: int  # running and waiting, without its callees


@dataclass(frozen=True, slots=True)
class BootFigures:
    boot: int
    reset_cause: str | None  # in plain words
    firmware_cause: str | None  # as the firmware names it
    ending: Ending
    awake_ns: int | None  # from the script's start to its end; None unless both were heard
    waiting_ns: int | None  # a part of that
    functions: list[Share]  # those that took the most of that time
    rank: int


def boot_figures(traces: Sequence[Trace], profiles: Sequence[BootProfile]) -> list[BootFigures]:
    by_boot = {(each.rank, each.boot): each for each in profiles}
    rows = []
    for rank, trace in enumerate(traces):
        for index, boot in enumerate(trace.boots):
            told, ending = _firmware_cause(boot), _ending(trace, index)
            awake = waiting = None
            spent: Counter[Function] = Counter()
            each = by_boot.get((rank, index))
            if each and boot.profile and _is_whole(boot.profile, ending):
                times = [time for time in each.times if not time.thread]
                awake = sum(time.elapsed_ns for time in times)
                waiting = sum(time.waiting_ns for time in times)
                for time in times:
                    if time.frames and time.elapsed_ns:
                        spent[time.frames[-1].function] += time.elapsed_ns
            shares = [Share(*function, ns) for function, ns in spent.most_common(_MOST_FUNCTIONS)]
            number = trace.first_boot + index
            rows.append(
                BootFigures(
                    number, _cause(trace, index), told, ending, awake, waiting, shares, rank
                )
            )
    return rows


def last_seen(traces: Sequence[Trace]) -> list[LastSeen]:
    return [row for rank, trace in enumerate(traces) for row in _last_seen(trace, rank)]


def _last_seen(trace: Trace, rank: int) -> Iterator[LastSeen]:
    open_spans = _open_spans(trace)
    for index, boot in enumerate(trace.boots):
        ending, profile = _ending(trace, index), boot.profile
        # Callbacks that a script has left running may yet get stuck.
        lingers = profile and STOPPED in profile.facts
        if ending == Ending.DEEP_SLEEP or ending == Ending.RETURNED and not lingers:
            continue
        number = trace.first_boot + index
        following = _cause(trace, index + 1) if index + 1 < len(trace.boots) else None
        if profile is None:
            stack, since = open_spans.get(index, ([], 0))
            time = max(boot.last_time or 0, since)
            span, stayed = (stack[-1], time - since) if stack else (None, None)
            yield LastSeen(
                number, stack, ending, None, time, None, False, span, stayed, 0, following, rank
            )
        elif row := _from_profile(profile, ending, number, following, rank):
            yield row


def _from_profile(
    profile: Profile, ending: Ending, number: int, following: str | None, rank: int
) -> LastSeen | None:
    ended = profile.facts.get("raised", profile.facts.get("returned"))
    if ended is not None and ended > profile.end:
        return None  # A selection has left out the end.
    watch = StallWatch()
    until, now = _last_moment(profile, ending, ended)
    watch.add(profile, until)
    detail, frames = _last_words(profile)
    if frames:
        watch.correct(now, frames)
    stack, stay = watch.stack, watch.stay(now)
    if ending == Ending.RESET and len(stack) == 1 and stack[0].function.name.endswith(TOP_LEVEL):
        return None  # That is how this script ends.
    is_stuck = bool(stay and stay.state.is_stuck and ending not in (Ending.RESET, Ending.RAISED))
    if ending == Ending.RETURNED and not is_stuck:
        return None
    if stay and stack and stack[-1].line is None and stay.frames[-1][0] == stack[-1].function:
        stack = (*stack[:-1], stay.frames[-1])
    place, since = (stay.frames[-1], stay.since) if stay else (None, now)
    if ending == Ending.RESET:
        since = watch.entered_at
    return LastSeen(
        boot=number,
        stack=list(map(_entry, stay.frames if stay and stay.is_elsewhere else stack)),
        ending=ending,
        detail=detail,
        time_ns=now if ended is not None else watch.seen_at or profile.end,
        state=stay.state if stay else None,
        is_stuck=is_stuck,
        stayed_in=_entry(place) if place else None,
        stayed_ns=max(now - since, 0) if place else None,
        thread=stay.thread if stay else 0,
        next_cause=following,
        rank=rank,
    )


def _last_moment(profile: Profile, ending: Ending, ended: int | None) -> tuple[int | None, int]:
    """When the script began to wind up, and when it was last running.

    After the first of these, the stacks show only how it wound up.
    """
    is_sampled = profile.mode == SAMPLE
    # A board that was reset may have been silent for that reason alone.
    if STOPPED in profile.facts and ending not in (Ending.RESET, Ending.CUT_OFF):
        heard = profile.facts[STOPPED]
        now = heard + profile.facts.get(SILENT_NS, 0)
        if ending == Ending.INTERRUPTED and ended is not None:
            now = min(now, ended)  # An emulator's clock is slower than the host's.
        return (now if is_sampled else heard) + 1, now
    if ended is None:
        return None, profile.end
    if is_sampled:
        return ended + 1, ended
    # Probes may send while an exception passes through them, and send an empty stack at the end.
    return ended - _UNWINDING_NS * (ending == Ending.INTERRUPTED), ended


def _last_words(profile: Profile) -> tuple[str | None, list[Frame]]:
    if traceback := profile.facts.get(TRACEBACK):
        return traceback.message, [Frame(*frame) for frame in traceback.frames]
    if (failure := profile.facts.get(heap.FAILURE)) and failure.ended == heap.Ended.SCRIPT:
        return "MemoryError", [
            Frame(_function_at(profile, f"{module}.{name}", file), line)
            for module, file, line, name in failure.frames
        ]
    return profile.facts.get(RESET_CALL), []


def _function_at(profile: Profile, name: str, file: str) -> Function:
    """A traceback names no classes, but the profile may know just one such method."""
    ending = "." + name.rpartition(".")[2]
    known = [each for each in profile.functions if each.file == file and each.name.endswith(ending)]
    return known[0] if len(known) == 1 else Function(name, file)


def _entry(frame: Frame) -> StackEntry:
    return StackEntry(frame.function.name, frame.function.file, frame.line or frame.function.line)


def _ending(trace: Trace, index: int) -> Ending:
    boot = trace.boots[index]
    facts = boot.profile.facts if boot.profile else {}
    if RESET_CALL in facts:
        return Ending.DEEP_SLEEP if _is_sleep(facts[RESET_CALL]) else Ending.RESET
    if "raised" in facts:
        kind = facts[TRACEBACK].kind if TRACEBACK in facts else None
        if kind in ("KeyboardInterrupt", "ReloadException"):
            return Ending.INTERRUPTED
        if kind == "DeepSleepRequest":  # CircuitPython's way to end code.py for a deep sleep
            return Ending.DEEP_SLEEP
        if kind != "SystemExit":
            return Ending.RAISED
    if boot.terminated:
        # A script may catch the host's Ctrl-C, and then end as if by itself.
        was_stopped = facts.get("raised", facts.get("returned", 0)) > facts.get(STOPPED, math.inf)
        return Ending.INTERRUPTED if was_stopped else Ending.RETURNED
    # `etwire profile` listens until the script's end, so it never stops first.
    was_followed = "heap_before" in facts.get("run", ())
    is_cut_off = was_followed or CUT_OFF in boot.facts or index + 1 < len(trace.boots)
    return Ending.CUT_OFF if is_cut_off else Ending.UNKNOWN


def _is_sleep(call: str) -> bool:
    return "sleep" in call or "standby" in call


def _is_whole(profile: Profile, ending: Ending) -> bool:
    has_both_ends = profile.facts.get("began") == profile.start and (
        profile.facts.get("returned", profile.facts.get("raised", profile.end + 1)) <= profile.end
    )
    return has_both_ends and ending in (Ending.RETURNED, Ending.DEEP_SLEEP, Ending.RESET)


def _firmware_cause(boot: Boot) -> str | None:
    if boot.profile and RESET_CAUSE in boot.profile.facts:
        return str(boot.profile.facts[RESET_CAUSE])
    told = (name for name in boot.facts if name.startswith(CAUSE_PREFIX))
    return next((name.removeprefix(CAUSE_PREFIX) for name in told), None)


def _cause(trace: Trace, index: int) -> str | None:
    """Some chips reset and wake by way of their watchdog. The boot before shows the real cause."""
    before = trace.boots[index - 1].profile if index else None
    words = [_CAUSES.get(name) for name in (_firmware_cause(trace.boots[index]) or "").split()]
    cause = next(filter(None, reversed(words)), None)
    if before and RESET_CALL in before.facts and cause in (None, "watchdog", "hard reset"):
        return "deep sleep" if _is_sleep(before.facts[RESET_CALL]) else "software"
    return cause


def _open_spans(trace: Trace) -> dict[int, tuple[list[StackEntry], int]]:
    """The spans that were open at the end of each boot, outermost first.

    They are those of the track that opened a span last, and come with that span's start.
    """
    by_track: dict[int, list[StackEntry]] = {}
    found = {}
    for span in sorted(trace.incomplete, key=lambda span: span.start):
        boot = trace.tracks[span.track].boot
        by_track.setdefault(span.track, []).append(StackEntry(span.name, None, None))
        found[boot] = by_track[span.track], span.start
    return found
