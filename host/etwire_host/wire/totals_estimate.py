"""Turns the periods of `totals` mode into an estimate for the program without its probes.

A probe's *price* is its calibrated cost. The board's viper recorder takes prices off by itself, and
names one caller of each site, under which the whole row is shown. The polled recorder leaves prices
and callers to polled_totals.py.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from math import sqrt

from ..model.columns import NONE
from ..model.profile import TRACE, Function, Totals
from ..model.sites import (
    FIRST_SITE,
    HOUSEKEEPING,
    MAIN_MODULE,
    OUTSIDE,
    SCOPES,
    Kind,
    Path,
    Probe,
    Site,
)
from .polled_totals import MARKERS, MILLISECOND, PolledPricing, Prices, Row
from .probe_records import ProbesReader
from .profile_records import StreamBuilder

# A probe's real cost depends on caches, and on whether it moves its function's frame to the heap.
_PRICE_DOUBT = 0.35
_POLLED_TRACE_DOUBT = 0.6  # There the price is found by counting ticks, with no span being made.
_UNKNOWN = Site(Kind.FUNCTION, Probe.STACKED, OUTSIDE, 0)
_WITHOUT_PROBES = Function("<code without probes>")
_WITHOUT_CALLS = Kind.LOOP, Kind.TASK_STEP, Kind.IDLE_LOOP
_LOADING = Kind.IMPORT, Kind.MODULE

_Figures = tuple[int, ...]  # calls, own time, total time, waiting and error


@dataclass(slots=True)
class Period:
    start: int
    end: int
    rows: list[Row]
    is_after_script: bool
    dropped_ns: float  # what the board kept out of all rows, as the profiler's own work
    prices: Prices | None  # from the polled recorder, as are the samples
    samples: dict[Path, int]


@dataclass(slots=True)
class _Carried:
    """What one site of one thread carries over from each period to the next."""

    # A period may hold the price of a site's probes and not its time. These are the excess.
    self_debt: float = 0
    total_debt: float = 0
    variance: float = 0  # from rounding to ticks, in ticks squared


class TotalsEstimate:
    def __init__(self, profile: StreamBuilder, probes: ProbesReader) -> None:
        self._profile, self._probes = profile, probes
        self._carried: defaultdict[tuple[int, int], _Carried] = defaultdict(_Carried)
        # For each thread, the latest caller that each site was seen to have.
        self._callers: defaultdict[int, dict[int, int]] = defaultdict(dict)
        self._loaded: dict[int, tuple[int, int]] = {}  # imports and modules: their end and time

    @cached_property
    def pricing(self) -> PolledPricing:
        return PolledPricing(partial(_site, self._probes))

    def add(self, period: Period) -> None:
        rows = period.rows
        if period.prices:
            rows = self.pricing.priced(rows, period.prices, period.samples)
        own = [row for row in rows if row.site >= FIRST_SITE]
        if own:
            self._learn_callers(own)
            self._settle_own_times(own)
        overhead = cost = period.dropped_ns
        calls, totals = 0, {}
        for row in rows:
            if row.site >= FIRST_SITE:
                totals[row.thread, row.site] = self._add_site(period, row)
                overhead += 0 if row.thread else row.price_ns
                cost, calls = cost + row.price_ns, calls + row.calls
            elif row.site == HOUSEKEEPING and not row.thread:
                overhead += row.self_ns + row.price_ns
            elif row.site == OUTSIDE and not row.thread:
                overhead += self._add_outside(period, row)
        if self._probes.table().rounds:
            self._add_loops(period.end, own, totals)
        self._profile.add_overhead(period.start, max(0, round(overhead)))
        # These give the cost of a call in `trace` mode: the probes' price, and the tracer's time.
        facts = self._profile.facts
        facts["probes_ns"] = facts.get("probes_ns", 0) + round(cost)
        facts["probed_calls"] = facts.get("probed_calls", 0) + calls

    def _add_loops(self, end: int, rows: list[Row], totals: dict[tuple[int, int], int]) -> None:
        probes = self._probes
        for row in rows:
            site = _site(probes, row.site)
            if site.kind == Kind.ROUND:
                lasted = totals.pop((row.thread, site.owner), 0)
                self._profile.add_loop(end, probes.stack((row.site,)), row.calls, lasted)
        rounds = probes.table().rounds
        for (_, number), lasted in totals.items():
            if number in rounds:  # one round took the whole period
                self._profile.add_loop(end, probes.stack((rounds[number],)), 0, lasted)

    def _learn_callers(self, rows: list[Row]) -> None:
        """Notes each site's caller, unless the site itself calls that, so paths have no cycles."""
        for row in rows:
            if row.calls and row.caller >= FIRST_SITE:
                callers = self._callers[row.thread]
                if row.site not in _chain(callers, row.caller):
                    callers[row.site] = row.caller

    def _path(self, row: Row, site: Site) -> Path:
        callers = self._callers[row.thread]
        if site.kind in SCOPES:
            return _chain(callers, row.site)
        # A statement lies in its function, whichever site the board saw beneath it.
        return *_chain(callers, self._probes.table().scope(row.site) or OUTSIDE), row.site

    def _add_outside(self, period: Period, row: Row) -> float:
        """Gives the part that is the profiler's: loading the script, and the probes themselves."""
        profile = self._profile
        if period.is_after_script:
            stack, waited = self._probes.stack((MAIN_MODULE,)), round(max(0, row.self_ns))
            self._add_total(period, 0, stack, (NONE, 0, NONE, waited, 0))
        elif _site(self._probes, MAIN_MODULE).probe == Probe.NONE:
            stack, own = profile.stack_of([(_WITHOUT_PROBES, NONE)]), round(max(0, row.self_ns))
            self._add_total(period, 0, stack, (NONE, own, own, 0, 0))
        else:
            return row.self_ns + row.price_ns
        return row.price_ns

    def _add_site(self, period: Period, row: Row) -> int:
        """Gives its total time."""
        site, carried = _site(self._probes, row.site), self._carried[row.thread, row.site]
        total, carried.total_debt = _time_and_debt(row.total_ns + carried.total_debt)
        kind = site.kind
        if kind in MARKERS:
            return total
        calls, own, shown, error = row.calls, round(row.self_ns), total, self._error(row, carried)
        waited = 0
        if not row.doubt_ns and site.probe == Probe.COUNT:
            own, shown, error = NONE, NONE, 0
        elif site.is_waiting:
            own, waited, error = 0, own, 0
        if kind in _LOADING:
            self._loaded[row.site] = period.end, self._loaded.get(row.site, (0, 0))[1] + total
        elif kind in _WITHOUT_CALLS:
            calls = shown = NONE
        elif kind == Kind.INNER_STATEMENT:
            calls = NONE
        figures = calls, own, shown, waited, error
        parts = _divided(figures, row.paths) if row.paths else [(self._path(row, site), figures)]
        for path, part in parts:
            stack = self._probes.stack(path[:-1] if kind == Kind.LOOP else path)
            self._add_total(period, row.thread, stack, part)
        return total

    def _add_total(self, period: Period, thread: int, stack: int, figures: _Figures) -> None:
        calls, own, total, waited, error = figures
        cells = period.end, period.start, stack, calls, own, total, waited, 0, error, NONE, thread
        self._profile.add_cells(Totals, cells)

    def _settle_own_times(self, rows: list[Row]) -> None:
        """No own time is left below zero. The totals around it change by as much as it does."""
        by_site = {row.site: row for row in rows}
        for row in by_site.values():
            carried = self._carried[row.thread, row.site]
            own, carried.self_debt = _time_and_debt(row.self_ns + carried.self_debt)
            if change := own - row.self_ns:
                row.self_ns += change
                for site in by_site.keys() & self._path(row, _site(self._probes, row.site)):
                    by_site[site].total_ns += change

    def _error(self, row: Row, carried: _Carried) -> int:
        """The rows' bounds are added up, while rounding to ticks grows only as a square root."""
        price, tick, before = row.price_ns, row.tick_ns, carried.variance
        stretches = max(1, row.calls, price / tick)
        carried.variance += min(stretches / 4, 1 + max(0, row.self_ns + price) / tick)
        rounding = 2.5 * (sqrt(carried.variance) - sqrt(before)) * tick
        is_rough = tick == MILLISECOND and self._profile.mode == TRACE
        doubt = _POLLED_TRACE_DOUBT if is_rough else _PRICE_DOUBT
        return round(rounding + doubt * price + 2 * row.doubt_ns)

    def add_imports(self) -> None:
        """Call at the end."""
        measured = set()
        for number, kept in self._probes.import_bytes.items():
            if number in self._loaded:
                (end, total), module = self._loaded[number], _site(self._probes, number).module
                measured.add(module)
                self._profile.add_import(end, module, total, kept)
        for number, (end, total) in self._loaded.items():
            site = _site(self._probes, number)  # a module that code without probes imported
            if number != MAIN_MODULE and site.kind == Kind.MODULE and site.module not in measured:
                self._profile.add_import(end, site.module, total)


def _time_and_debt(balance: float) -> tuple[int, float]:
    return (round(balance), 0) if balance > 0 else (0, balance)


def _site(probes: ProbesReader, number: int) -> Site:
    return probes.table().sites.get(number, _UNKNOWN)


def _chain(callers: dict[int, int], number: int) -> Path:
    """A site's callers, outermost first, and then the site itself."""
    path: Path = (number,)
    while number in callers:
        number = callers[number]
        path = (number, *path)
    return path


def _divided(figures: _Figures, shares: dict[Path, float]) -> Iterator[tuple[Path, _Figures]]:
    """Each path's part of the figures. The largest gets what rounding leaves over."""
    largest, *others = sorted(shares, key=shares.__getitem__, reverse=True)
    rest = figures
    for path in others:
        part = tuple(NONE if whole == NONE else int(whole * shares[path]) for whole in figures)
        if max(part) > 0:
            rest = tuple(left - max(given, 0) for left, given in zip(rest, part, strict=True))
            yield path, part
    yield largest, rest
