"""Divides the portable probes' cost, and the time of skipped calls, among the sites."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from ..model.sites import FIRST_SITE, OUTSIDE, Kind, Probe, Site

WAITS = (Kind.WAIT, Kind.IDLE_LOOP)
# The part of a probe's cost that lies between the site's own two readings of the clock.
_INSIDE = {Probe.STACKED: 0.58, Probe.LEAF: 0.45}
# The test takes this fraction of a skipped call's cost. A timed call pays for it as well.
_TEST_FOR_SKIPPING = 0.45
# Skipped calls may be estimated to be slower than the timed ones by at most this factor.
_MOST_STRETCH = 1.3
_ESTIMATE_DOUBT = 0.25


@dataclass(slots=True)
class Row:
    """What one site added up in one period."""

    thread: int
    site: int
    calls: int
    self_ns: float
    total_ns: float
    price_ns: float = 0  # the cost of the probes within `self_ns`
    caller: int = OUTSIDE
    tick_ns: float = 1000
    doubt_ns: float = 0  # the error of the part of `self_ns` that is an estimate


class Prices(NamedTuple):
    """In nanoseconds, but for the first. A charge is the work that follows a tick of the clock."""

    charges: int
    call: int
    leaf: int
    counting: int
    charge: int
    skip: int


@dataclass(slots=True)
class _History:
    """A site's corrected sums, over the periods in which no call was skipped."""

    calls: int = 0
    self_ns: float = 0
    total_ns: float = 0
    has_callees: bool = False


class PolledPricing:
    def __init__(self, site_of: Callable[[int], Site]) -> None:
        self._site_of = site_of
        self._history: defaultdict[int, _History] = defaultdict(_History)
        self._callers: dict[int, int] = {}
        self._rows: dict[int, Row] = {}

    def priced(self, rows: list[Row], prices: Prices, skipped: dict[int, int]) -> list[Row]:
        """The rows as the viper recorder sends them: each with its price, and totals without it."""
        self._rows = {row.site: row for row in rows}
        self._callers |= {row.site: row.caller for row in rows}
        own = [row for row in rows if row.site >= FIRST_SITE]
        for row in own:
            self._history[row.site].has_callees |= row.total_ns > row.self_ns
        # Charges slow down whatever is running, in proportion. A wait holds just one.
        busy = [row for row in own if self._site_of(row.site).kind not in WAITS]
        share = min(0.5, prices.charges * prices.charge / max(1, sum(r.self_ns for r in busy)))
        for row in busy:
            self._charge(row.site, row.self_ns * share)
        for row in own:
            self._price_calls(row, prices)
        if skipped:
            self._estimate(skipped, prices.skip, busy)
        else:
            for row in self._rows.values():
                history = self._history[row.site]
                history.calls += row.calls
                history.self_ns += row.self_ns - row.price_ns
                history.total_ns += row.total_ns
        return list(self._rows.values())

    def _row(self, site: int) -> Row:
        caller = self._callers.get(site, OUTSIDE)
        return self._rows.setdefault(site, Row(0, site, 0, 0, 0, caller=caller, tick_ns=1e6))

    def _charge(self, site: int, price: float) -> None:
        self._row(site).price_ns += price
        passed = set()
        while site in self._rows and site not in passed:
            passed.add(site)
            self._rows[site].total_ns -= price
            site = self._rows[site].caller

    def _price_calls(self, row: Row, prices: Prices) -> None:
        site = self._site_of(row.site)
        each = {Probe.STACKED: prices.call, Probe.LEAF: prices.leaf}.get(
            site.probe, prices.counting
        )
        test = prices.skip * _TEST_FOR_SKIPPING * (site.kind == Kind.FUNCTION)
        whole = row.calls * (each + test)
        inside = row.calls * (each + test / 2) * _INSIDE.get(site.probe, 0)
        self._charge(row.site, inside)
        self._charge(row.caller, whole - inside)

    def _estimate(self, skipped: dict[int, int], price: int, busy: list[Row]) -> None:
        """Moves the time of skipped calls out of the rows that have more than they used to."""
        histories = {site: self._history[site] for site in skipped}
        each = {site: skipped[site] / max(1, past.calls) for site, past in histories.items()}
        expected = sum(each[site] * max(0, past.self_ns) for site, past in histories.items())
        pace = sum(skipped.values()) / max(1, sum(past.calls for past in histories.values()))
        excesses = {
            row.site: row.self_ns - row.price_ns - pace * max(0, self._history[row.site].self_ns)
            for row in busy
            if self._history[row.site].has_callees
        }
        excesses = {site: excess for site, excess in excesses.items() if excess > 0}
        available = sum(excesses.values())
        cost = min(price * sum(skipped.values()), available)
        moved = min(available - cost, _MOST_STRETCH * expected)
        for site, excess in excesses.items():
            row = self._rows[site]
            row.self_ns -= moved * excess / available
            row.doubt_ns += _ESTIMATE_DOUBT * moved * excess / available
            self._charge(site, cost * excess / available)
        for site, past in histories.items():
            row, scale = self._row(site), each[site] * moved / max(1, expected)
            row.calls += skipped[site]
            row.self_ns += scale * max(0, past.self_ns)
            row.total_ns += scale * max(0, past.total_ns)
            row.doubt_ns += _ESTIMATE_DOUBT * scale * max(0, past.self_ns)
