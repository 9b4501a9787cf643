"""Compares each function's time in two profiles, allowing for their errors of measurement."""

import math
from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np

from ..core.errors import EtwireError
from ..model.columns import NONE
from ..model.profile import TRACE
from ..model.trace import Trace
from .call_graph import CallGraph
from .changes import Change, Diff, Unit, Unpaired, Verdict
from .main_loops import loop_rates
from .noise import MIN_SAMPLES, estimate
from .profile_figures import function_figures, sampling_error, summarize
from .profiles import boot_profiles

_LEAST_NOISE = 0.01  # On a board, noise is taken to be at least this fraction of a time.
# On a desktop it is at least this fraction of the running time. A sleep keeps its length.
_LEAST_DESKTOP_NOISE = 0.15
_DESKTOP_DRIFT = 1.0  # A desktop core's speed can halve between one process and the next.
_MIN_NAMES_FOR_DRIFT = 3
# A self time of at least this many times its error can show the machine's speed.
_WELL_MEASURED = 4


class _Time(NamedTuple):
    total: float
    own: float
    running: float  # the part of the total that is not waiting
    noise: float
    samples: int  # the number of samples, or of calls


class _Side:
    def __init__(self, trace: Trace, which: str) -> None:
        self.profiles = profiles = boot_profiles(CallGraph(trace))
        whole = summarize(profiles)
        self.functions = {row.name: row for row in function_figures(profiles) if row.total_ns}
        if whole is None or not self.functions:
            raise EtwireError(
                f"the {which} trace has no function that took time: give two profiles of one "
                "program, and check the filters"
            )
        self.samples = whole.samples or 0
        self.own_ns = whole.running_ns + whole.waiting_ns + whole.collecting_ns
        self.is_desktop = any(e.profile.facts.get("run", {}).get("is_desktop") for e in profiles)
        loops = [loop for loop in loop_rates(profiles) if loop.total_ns >= self.own_ns / 2]
        self.amounts: dict[Unit, float] = {"second": self.own_ns / 1e9}
        self.loop = loops[0].function if loops else None
        if loops:
            self.amounts["round"] = loops[0].rounds
        if all(each.profile.is_whole_run for each in profiles):
            self.amounts["program"] = len(profiles)
        # The error of the count of rounds, as a fraction. The last round was cut short.
        self._doubt_of_rounds = 0.0
        if loops and loops[0].is_estimate:
            error = sampling_error(whole.waiting_ns, self.own_ns, self.samples)
            self._doubt_of_rounds = error / max(whole.waiting_ns, 1)
        elif loops:
            self._doubt_of_rounds = 1 / loops[0].rounds
        self._waiting: Counter[str] = Counter()  # in each function, and below it
        for time in (time for each in profiles for time in each.times if time.waiting_ns):
            self._waiting.update({frame.function.name: time.waiting_ns for frame in time.frames})
        self._periods = self._times_a_call()

    def _times_a_call(self) -> dict[str, list[float]]:
        """For each function, the mean length of a call in each period that had any."""
        found: dict[str, list[float]] = defaultdict(list)
        for each in self.profiles:
            totals, stacks = each.profile.totals, each.profile.stacks
            totals = totals.take((totals.calls > 0) & (totals.total_ns != NONE))
            totals = totals.take(stacks.line[totals.stack] == NONE)
            means = (totals.total_ns / totals.calls).tolist()
            for function, mean in zip(stacks.function[totals.stack].tolist(), means, strict=True):
                found[each.profile.functions[function].name].append(mean)
        return found

    def time(self, name: str, per: Unit) -> _Time:
        row = self.functions[name]
        total = row.total_ns or 0
        if self.samples:
            noise = float(sampling_error(total, self.own_ns, self.samples))
            count = round(self.samples * total / self.own_ns)
        else:
            noise, count = row.error_ns or 0, row.calls or 1
            if len(periods := self._periods[name]) >= MIN_SAMPLES and row.calls:
                noise = max(noise, estimate(np.array(periods), 0).noise * row.calls)
        amount = (row.calls or 1) if per == "call" else self.amounts[per]
        if per == "round":
            noise = math.hypot(noise, total * self._doubt_of_rounds)
        running = max(total - self._waiting[name], 0)
        noise = max(noise, total * _LEAST_NOISE, running * _LEAST_DESKTOP_NOISE * self.is_desktop)
        times = total, row.self_ns or 0, running, noise
        return _Time._make([*(ns / amount for ns in times), count])

    def measures_well(self, name: str) -> bool:
        row = self.functions[name]
        return (row.self_ns or 0) > _WELL_MEASURED * (row.error_ns or 0)


def has_light_profile(trace: Trace) -> bool:
    """Whether its time is in samples or totals, which spans cannot be compared with."""
    return any(boot.profile and boot.profile.mode != TRACE for boot in trace.boots)


def diff_profiles(a: Trace, b: Trace, drift: float | None) -> Diff:
    old, new = _Side(a, "first"), _Side(b, "second")
    units = {name: _unit(old, new, name) for name in old.functions if name in new.functions}
    if not units:
        raise EtwireError("the profiles have no function in common: give two of one program")
    pairs = {name: (old.time(name, per), new.time(name, per)) for name, per in units.items()}
    if drift is None:
        drift = _DESKTOP_DRIFT if old.is_desktop and new.is_desktop else 0.0
    witnesses = [n for n in pairs if old.measures_well(n) and new.measures_well(n)]
    shifts = [pairs[name][1].own / pairs[name][0].own - 1 for name in witnesses]
    shift = 0.0
    if len(shifts) >= _MIN_NAMES_FOR_DRIFT:
        shift = float(np.clip(np.median(shifts), -drift, drift))
    changes = [_judge(name, units[name], *pair, shift) for name, pair in pairs.items()]
    weight = {name: old.functions[name].calls or 1 for name, per in units.items() if per == "call"}
    changes.sort(key=lambda r: (-abs(r.self_b_ns - r.self_a_ns) * weight.get(r.name, 1), r.name))
    changes.sort(key=lambda row: row.verdict == "same")
    went, came = _unpaired(old, new), _unpaired(new, old)
    return Diff(
        changes=changes,
        only_in_a=[row.name for row in went],
        only_in_b=[row.name for row in came],
        drift=shift,
        fastest_only=False,
        went=went,
        came=came,
    )


def _unpaired(side: _Side, other: _Side) -> list[Unpaired]:
    """Samples miss a rare function by chance, so one that is within its error is left out."""
    found = []
    for name in side.functions:
        if name not in other.functions:
            per = _unit(side, side, name)
            time = side.time(name, per)
            if time.total > time.noise:
                found.append(Unpaired(name, "name", per, time.samples, time.total, time.own))
    return found


def _unit(old: _Side, new: _Side, name: str) -> Unit:
    """The first unit of work, such as a round of a loop, that both profiles have counted.

    The units that are tried first also reveal extra calls.
    """
    if "program" in old.amounts and "program" in new.amounts:
        return "program"
    if old.loop and old.loop == new.loop:
        return "round"
    is_counted = min(side.functions[name].calls or 0 for side in (old, new)) > 1
    return "call" if is_counted else "second"


def _judge(name: str, per: Unit, a: _Time, b: _Time, shift: float) -> Change:
    change, noise = b.total - a.total, math.hypot(a.noise, b.noise)
    if shift * change > 0:
        noise += abs(shift) * a.running
    verdict: Verdict = "same" if abs(change) <= noise else "slower" if change > 0 else "faster"
    return Change(name, per, a.samples, b.samples, a.total, b.total, a.own, b.own, noise, verdict)
