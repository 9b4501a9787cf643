"""Works out callers, total times and the probes' cost for the board's polled recorder.

That recorder counts each site's calls and own milliseconds, and samples call paths. Here each
site's time is divided among its paths, and a site's total is the time of all paths through it.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from ..model.sites import FIRST_SITE, OUTSIDE, SITE_BITS, Kind, Path, Probe, Site

MILLISECOND = 1e6
MARKERS = (Kind.ROUND, Kind.POLL, Kind.BLOCKING)  # These are passed, and call nothing.
# The part of a plain probe's cost that lies outside the site's own two readings of the clock.
_PLAIN_OUTSIDE = 0.4
# A tiny function's body runs about a third as many instructions as the line that counts it.
_TINY_TO_COUNTING = 1 / 3
_GLIMPSE = 0.01  # the weight in milliseconds of a path that was seen, but not at a tick


@dataclass(slots=True)
class Row:
    """What one site added up in one period. The times are without the cost of probes."""

    thread: int
    site: int
    calls: int = 0
    self_ns: float = 0
    total_ns: float = 0
    price_ns: float = 0  # what has been taken off `self_ns`
    caller: int = OUTSIDE  # from the viper recorder: the latest
    doubt_ns: float = 0  # the part of `self_ns` that is only an estimate
    tick_ns: float = 1000
    paths: dict[Path, float] = field(default_factory=dict)  # from the polled one, with their shares


class Prices(NamedTuple):
    """In nanoseconds. The inline ones are zero unless the program has that form of probe."""

    charge: int  # the work that follows a tick of the clock
    call: int
    counting: int
    inline_call: int
    inline_leaf: int
    inline_counting: int
    inline_outside: int  # the part of a call's or a leaf's that its caller is charged for


def sampled_paths(keys: Iterable[int], values: Iterable[int]) -> dict[Path, int]:
    """The milliseconds of each path in the board's tree."""
    paths: dict[int, Path] = {0: ()}
    weights = {}
    for number, key, weight in sorted(
        (value & 255, key, value >> 8) for key, value in zip(keys, values, strict=True)
    ):
        if key >> SITE_BITS not in paths:
            raise ValueError("a call path without its parent")
        paths[number] = (*paths[key >> SITE_BITS], key % (1 << SITE_BITS))
        weights[paths[number]] = weight
    return weights


class PolledPricing:
    def __init__(self, site_of: Callable[[int], Site]) -> None:
        self._site_of = site_of
        # For each site, the time in all periods so far that was spent in or under each path to it.
        self._history: defaultdict[int, defaultdict[Path, float]] = defaultdict(
            lambda: defaultdict(float)
        )
        self._debts: defaultdict[int, float] = defaultdict(float)
        self._rows: dict[int, Row] = {}

    def learn(self, path: Iterable[int], milliseconds: float = _GLIMPSE) -> None:
        sites = _of_the_program(path)
        for depth, site in enumerate(sites, 1):
            self._history[site][sites[:depth]] += milliseconds

    def priced(self, rows: list[Row], prices: Prices, samples: dict[Path, int]) -> list[Row]:
        """`rows` have the times as the board counted them."""
        self._rows = {row.site: row for row in rows}
        sampled: defaultdict[int, Counter[Path]] = defaultdict(Counter)
        for path, milliseconds in samples.items():
            if milliseconds:
                self.learn(path, milliseconds)
                sampled[path[-1]][_of_the_program(path)] += milliseconds
        own = [row for row in rows if row.site >= FIRST_SITE]
        stretches: defaultdict[int, float] = defaultdict(float)
        for row in own:
            row.paths = self._shares(row, sampled[row.site])
        placed: set[int] = set()
        for row in own:
            self._place_under_leaves(row, placed)
        for row in own:
            whole, outside = self._price_of(self._site_of(row.site), prices)
            row.price_ns += row.calls * (whole - outside)
            stretches[row.site] += row.calls
            callers = self._callers(row, row.calls * outside)
            self._estimate_if_tiny(row, callers, prices)
            for caller, share in callers.items():
                self._row(caller).price_ns += row.calls * outside * share
                stretches[caller] += row.calls * share
        for row in list(self._rows.values()):
            # A stretch between two probes is followed by one charge, however many ticks it held.
            row.price_ns += prices.charge * min(
                max(0, row.self_ns) / MILLISECOND, stretches[row.site] + 1
            )
            self._settle(row)
        return list(self._rows.values())

    def _row(self, site: int) -> Row:
        if site not in self._rows:
            row = self._rows[site] = Row(0, site, tick_ns=MILLISECOND)
            row.paths = self._shares(row, Counter())
        return self._rows[site]

    def _shares(self, row: Row, sampled: Counter[Path]) -> dict[Path, float]:
        """What the period's samples leave unexplained is divided as in the periods before."""
        history = self._history[row.site]
        rest = max(row.self_ns / MILLISECOND - sampled.total(), _GLIMPSE)
        scale, whole = rest / (sum(history.values()) or 1), rest + sampled.total()
        return {path: (sampled[path] + past * scale) / whole for path, past in history.items()}

    def _place_under_leaves(self, row: Row, placed: set[int]) -> None:
        """A leaf is not on the stack, so the board's paths to what it calls leave it out."""
        site = self._site_of(row.site)
        if row.site in placed or site.probe != Probe.LEAF or not site.callers:
            return
        placed.add(row.site)
        callers = (self._rows.get(caller) for caller in site.callers)
        outer = [each for each in callers if each and self._site_of(each.site).probe == Probe.LEAF]
        for each in outer:
            self._place_under_leaves(each, placed)
        shares: defaultdict[Path, float] = defaultdict(float)
        for path, share in row.paths.items():
            stack = path[:-1]
            calls = {  # Each call of an outer leaf on the same stack is taken to make one.
                (*above, row.site): each.calls * part
                for each in outer
                for above, part in (each.paths or {(*stack, each.site): share}).items()
                if self._without_leaves(above) == stack and row.site not in above
            }
            if not any(calls.values()):
                calls = {path: 1}
            elif stack and stack[-1] in site.callers:
                calls[path] = max(0, row.calls * share - sum(calls.values()))
            for whole, count in calls.items():
                shares[whole] += share * count / sum(calls.values())
        row.paths = dict(shares)

    def _without_leaves(self, path: Path) -> Path:
        return tuple(site for site in path if self._site_of(site).probe != Probe.LEAF)

    def _price_of(self, site: Site, prices: Prices) -> tuple[float, float]:
        """The cost of a site's probes, and how much of that its caller is charged for."""
        is_inline = prices.inline_call and site.probe != Probe.PLAIN
        if site.probe == Probe.COUNT:
            inline = prices.inline_call - prices.inline_outside
            inline = inline if site.kind in MARKERS else prices.inline_counting
            return (inline, inline) if is_inline else (prices.counting, prices.counting)
        if not is_inline:
            return prices.call, prices.call * _PLAIN_OUTSIDE
        whole = prices.inline_leaf if site.probe == Probe.LEAF else prices.inline_call
        return whole, min(whole, prices.inline_outside)

    def _callers(self, row: Row, price: float) -> dict[int, float]:
        """Each one's share of the row's calls."""
        site = self._site_of(row.site)
        weights: defaultdict[int, float] = defaultdict(float)
        if site.probe != Probe.COUNT:
            for path, share in row.paths.items():
                weights[(OUTSIDE, *path)[-2]] += share
            return weights
        # No tick ever falls in a site that is only counted, so its callers are told from the source
        # text. If those have too little time to have made the calls, it has been passed around.
        busy = [each for each in self._rows.values() if self._may_call(each)]
        named = [each for each in busy if self._may_have_passed(each.site, site)]
        for each in named if sum(each.self_ns for each in named) >= price else busy:
            weights[each.site] = each.self_ns
        return {caller: weight / sum(weights.values()) for caller, weight in weights.items()}

    def _estimate_if_tiny(self, row: Row, callers: dict[int, float], prices: Prices) -> None:
        """Left with a caller that makes many such calls, its time would skew that one's share."""
        site = self._site_of(row.site)
        if (site.kind, site.probe) != (Kind.FUNCTION, Probe.COUNT) or not prices.inline_call:
            return
        row.self_ns = row.doubt_ns = row.calls * prices.inline_counting * _TINY_TO_COUNTING
        row.paths = {}
        for caller, share in callers.items():
            self._row(caller).self_ns -= row.self_ns * share
            for path, part in self._row(caller).paths.items():
                row.paths[*path, row.site] = share * part

    def _may_call(self, row: Row) -> bool:
        site = self._site_of(row.site)
        is_working = site.probe != Probe.COUNT and not site.is_waiting
        return row.site >= FIRST_SITE and row.self_ns > 0 and is_working

    def _may_have_passed(self, number: int, counted: Site) -> bool:
        if counted.kind not in MARKERS:
            return number in counted.callers
        site = self._site_of(number)
        return counted.owner == number or site.kind != Kind.FUNCTION and counted.owner == site.owner

    def _settle(self, row: Row) -> None:
        """A period may hold the price of a site's probes and not its time. That is carried over."""
        own = row.self_ns - row.price_ns + self._debts[row.site]
        self._debts[row.site] = min(0, own)
        row.self_ns = max(0, own)
        for path, share in (row.paths or {(row.site,): 1}).items():
            for site in set(path):
                self._row(site).total_ns += row.self_ns * share


def _of_the_program(path: Iterable[int]) -> Path:
    return tuple(site for site in path if site >= FIRST_SITE)
