"""How the time of each name, layer and module changed between two traces, told apart from noise."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..core.errors import EtwireError, UsageError
from ..model.columns import Column
from ..model.trace import Trace
from .call_graph import CallGraph
from .changes import Change, Diff, Kind, Unit, Unpaired, Verdict
from .diff_layers import LayerRows, layers_to_compare
from .noise import (
    MIN_SAMPLES,
    Estimate,
    clock_step,
    estimate,
    fastest_quarter,
    spread,
    without_outliers,
)
from .profile_diff import diff_profiles, has_light_profile
from .statistics import rows_by_name

# A board that runs alone scatters by less than this, and a desktop by much more.
STEADY_JITTER = 0.01
DRIFT_PER_JITTER = 6  # how many times its scatter between runs a whole trace may drift
DESKTOP_DRIFT = 1.0  # a desktop core's speed can halve between one process and the next
UNEVEN_DRIFT = 1.25  # Some code is slowed more by a drift than most is.
MIN_NAMES_FOR_DRIFT = 3


@dataclass(frozen=True, slots=True)
class _Samples:
    total: Column
    own: Column
    step: float
    tick: float
    count: int  # the number of samples before any were set aside

    def fastest(self) -> "_Samples":
        total, own = (fastest_quarter(each, self.step) for each in (self.total, self.own))
        return replace(self, total=total, own=own)

    def typical(self, jitter: float, keep_outliers: bool = False) -> Estimate:
        samples = self.total if keep_outliers else without_outliers(self.total, self.step)
        # A handful of samples can agree by luck, so they are taken to scatter at least as much as
        # other names do.
        borrowed = jitter * float(np.median(samples)) if len(samples) < 10 else 0.0
        return estimate(samples, max(self.tick / 2, borrowed))

    def typical_own(self) -> float:
        return float(without_outliers(self.own, self.step).mean())


_Pairs = dict[str, tuple[_Samples, _Samples]]


class _Machine(NamedTuple):
    """What all names together show about the machine: how steady it was, and how it drifted."""

    is_steady: bool
    jitter: float
    shift: float


class _Timings:
    def __init__(self, graph: CallGraph, layers: LayerRows, without_sending: bool) -> None:
        self.trace = trace = graph.traces[0]
        self.rows = dict(rows_by_name(graph))
        self.kinds: dict[str, Kind] = dict.fromkeys(self.rows, "name")
        # The rows of modules, and of names that several layers share, are only sums of other rows.
        self.sums = {graph.labels[graph.label[rows[0]]] for rows in layers.layers.values()}
        for name, rows in layers.layers.items():
            self.rows[name], self.kinds[name] = rows, "layer"
        for path, rows in layers.modules.items():
            name = f"{path} (module)" if path in self.rows else path
            self.rows[name], self.kinds[name] = rows, "module"
            self.sums.add(name)
        lengths = graph.end - graph.start
        self.step = clock_step(lengths)
        self.tick = max((1e9 / boot.hz for boot in trace.boots if boot.hz), default=0.0)
        self.total = lengths - graph.send_ns if without_sending else lengths
        self.own, self.is_recursive = graph.self_ns, graph.is_recursive
        # The last entry is for events that have no block.
        self.intact = np.append(trace.blocks.is_whole, False)

    def runs(self, name: str) -> int:
        has_name = np.zeros_like(self.intact)
        has_name[self.trace.spans.block[self.rows[name]]] = True
        return int((has_name & self.intact).sum())

    def repeats(self, name: str) -> float:
        """Calls for each instruction. Different instructions of one name are not repeats."""
        rows = self.rows[name]
        return len(rows) / len(np.unique(self.trace.spans.handle[rows]))

    def calls_in_a_run(self, name: str) -> float:
        return len(self.rows[name]) / len(np.unique(self.trace.spans.block[self.rows[name]]))

    def share_of(self, names: list[str]) -> float:
        """The part of all self time that these have."""
        return sum(float(self.own[self.rows[name]].sum()) for name in names) / max(
            self.own.sum(), 1
        )

    def unpaired(self, other: "_Timings", fastest_only: bool) -> list[Unpaired]:
        found = []
        for name in self.rows.keys() - other.rows.keys():
            per = _unit(self, self, name)
            samples = self.samples(name, per)
            samples = samples.fastest() if fastest_only else samples
            times = samples.typical(0).value, samples.typical_own()
            found.append(Unpaired(name, self.kinds[name], per, samples.count, *times))
        return sorted(found, key=lambda row: (-row.self_ns, row.name))

    def samples(self, name: str, per: Unit) -> _Samples:
        rows = self.rows[name]
        outermost = ~self.is_recursive[rows]
        if per == "run":
            blocks, sample = np.unique(self.trace.spans.block[rows], return_inverse=True)
            kept = self.intact[blocks]
        else:  # recursive calls end before the call that holds them, and add to it
            sample = (np.cumsum(outermost) - outermost).clip(max=max(outermost.sum() - 1, 0))
            kept = np.ones(sample[-1] + 1, bool)
        total = np.bincount(sample, self.total[rows] * outermost)[kept]
        own = np.bincount(sample, self.own[rows])[kept]
        return _Samples(total, own, self.step, self.tick, len(total))


def diff(a: Trace, b: Trace, *, drift: float | None = None) -> Diff:
    """Compare the timings of `b` with those of `a`, the baseline.

    `drift` is the fraction by which all names together may shift and still count as noise. By
    default it follows from how steady the traces are.
    """
    if drift is not None and not 0 <= drift < math.inf:
        raise UsageError(f"the drift {drift} is not a fraction of 0 or more")
    if has_light_profile(a) or has_light_profile(b):
        return diff_profiles(a, b, drift)
    # An ETDump does not record sending, and both sides must be measured alike.
    without_sending = bool(len(a.sends) and len(b.sends))
    graphs = CallGraph(a), CallGraph(b)
    sides = zip(graphs, layers_to_compare(*graphs), strict=True)
    old, new = (_Timings(graph, layers, without_sending) for graph, layers in sides)
    for which, timings in (("first", old), ("second", new)):
        if not timings.total.any():
            raise EtwireError(
                f"the {which} trace has no span that took time: check the filters and the clock"
            )
    units = {name: _unit(old, new, name) for name in old.rows if name in new.rows}
    if not units:
        raise EtwireError("the traces have no span name in common: give two traces of one program")
    pairs = {name: (old.samples(name, per), new.samples(name, per)) for name, per in units.items()}
    jitter = _jitter(pairs)
    is_steady = jitter <= STEADY_JITTER
    word_sizes = {boot.address_bits for boot in (*a.boots, *b.boots)}
    if drift is None:
        drift = DESKTOP_DRIFT if word_sizes == {64} and not is_steady else DRIFT_PER_JITTER * jitter
    # An operating system only ever adds time. On a board, scatter is the program's own.
    fastest_only = not is_steady and 32 not in word_sizes
    if fastest_only:
        pairs = {name: (one.fastest(), other.fastest()) for name, (one, other) in pairs.items()}
    witnesses = {name: pairs[name] for name in _unchanged_work(old, new)}
    machine = _Machine(is_steady, _jitter(pairs), _common_shift(witnesses, drift))
    changes = [
        replace(_judge(name, units[name], *pair, machine), kind=new.kinds[name])
        for name, pair in pairs.items()
    ]
    sums = old.sums | new.sums
    changes.sort(key=lambda row: (-abs(row.self_b_ns - row.self_a_ns), row.name))
    changes.sort(key=lambda row: (row.verdict == "same", row.name in sums))
    return Diff(
        changes=changes,
        only_in_a=[n for n, kind in old.kinds.items() if n not in units and kind == "name"],
        only_in_b=[n for n, kind in new.kinds.items() if n not in units and kind == "name"],
        drift=machine.shift,
        fastest_only=fastest_only,
        went=old.unpaired(new, fastest_only),
        came=new.unpaired(old, fastest_only),
    )


def _unchanged_work(old: _Timings, new: _Timings) -> list[str]:
    """The names that do the same work in both traces, so their times show the machine's speed.

    If the programs differ, such names must be called equally often, and take most of the time.
    """
    sums = old.sums | new.sums
    shared = [name for name in old.rows if name in new.rows and name not in sums]
    if old.rows.keys() == new.rows.keys():
        return shared
    shared = [
        name
        for name in shared
        if math.isclose(old.calls_in_a_run(name), new.calls_in_a_run(name), rel_tol=0.1)
    ]
    return shared if min(old.share_of(shared), new.share_of(shared)) > 0.5 else []


def _unit(old: _Timings, new: _Timings, name: str) -> Unit:
    """Whether to compare time per run or per call.

    Time per run also reveals extra calls, so time per call is used only if there are few runs.
    """
    runs = min(old.runs(name), new.runs(name))
    if runs >= MIN_SAMPLES or (runs and min(old.repeats(name), new.repeats(name)) < MIN_SAMPLES):
        return "run"
    return "call"


def _has_enough(old: _Samples, new: _Samples) -> bool:
    return min(len(old.total), len(new.total)) >= MIN_SAMPLES


def _repeated(pairs: _Pairs) -> list[tuple[_Samples, _Samples]]:
    return [pair for pair in pairs.values() if _has_enough(*pair)]


def _jitter(pairs: _Pairs) -> float:
    """The usual scatter of a name's time, as a fraction of it, in the noisier trace."""
    worst = 0.0
    for names in zip(*_repeated(pairs), strict=True):
        scatters = [spread(s.total) / middle for s in names if (middle := np.median(s.total))]
        worst = max(worst, float(np.median(scatters or [0])))
    return worst


def _common_shift(pairs: _Pairs, limit: float) -> float:
    """How far most names moved together, up to `limit`.

    It goes by self times, so that one slow layer does not count again in all of its callers.
    """
    owns = [(old.typical_own(), new.typical_own()) for old, new in _repeated(pairs)]
    shifts = [new / old - 1 for old, new in owns if old > 0 and new > 0]
    if len(shifts) < MIN_NAMES_FOR_DRIFT:
        return 0.0
    return float(np.clip(np.median(shifts), -limit, limit))


def _judge(name: str, per: Unit, old: _Samples, new: _Samples, machine: _Machine) -> Change:
    is_steady, jitter, shift = machine
    has_enough = _has_enough(old, new)

    def measured(keep_outliers: bool) -> Change:
        a, b = old.typical(jitter, keep_outliers), new.typical(jitter, keep_outliers)
        change = b.value - a.value
        noise = math.hypot(a.noise, b.noise)
        if shift * change > 0:
            noise += UNEVEN_DRIFT * abs(shift) * a.value
        verdict: Verdict = "same"
        if abs(change) > noise:
            verdict = "slower" if change > 0 else "faster"
            if not (has_enough or is_steady):
                verdict = "unsure"
        counts = old.count, new.count
        owns = [float(s.own.mean()) if keep_outliers else s.typical_own() for s in (old, new)]
        known = noise if has_enough else None
        return Change(
            name, per, *counts, a.value, b.value, owns[0], owns[1], known, verdict, keep_outliers
        )

    typical = measured(keep_outliers=False)
    # On an unsteady machine, outliers come from the operating system's scheduler.
    if is_steady and has_enough:
        mean = measured(keep_outliers=True)
        if mean.verdict != "same" and abs(mean.ratio) > 2 * abs(typical.ratio):
            return mean
    return typical
