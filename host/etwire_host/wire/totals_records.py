"""Turns the counters of `totals` mode into an estimate for the program without its probes.

The board sends a row for each site that ran in a period, and then a record that ends the period. A
row names one of the site's callers, under which the whole row is shown.

A probe's *price* is its calibrated cost. The board's viper recorder adds up the price of the probes
that each row holds. Its portable recorder sends only the prices, which polled_totals.py divides
among the rows.
"""

import math
import struct
from collections import defaultdict
from dataclasses import dataclass

from ..model.columns import NONE
from ..model.profile import Function
from ..model.sites import FIRST_SITE, HOUSEKEEPING, MAIN_MODULE, OUTSIDE, Kind, Probe, Site
from .polled_totals import WAITS, PolledPricing, Prices, Row
from .probe_records import ProbesReader
from .profile_records import RAISED, RETURNED, FrameHead, RecordReader, StreamBuilder

_PERIOD, _ROW, _POLLED_ROW, _SKIPPED = 50, 51, 52, 55
_WRAP = 1 << 30
_MOST_NEGATIVE = 1 << 24  # microseconds; a total is below zero where prices exceed the time
# A probe's real cost depends on caches, and on whether it moves its function's frame to the heap.
_PRICE_DOUBT = 0.35
_UNKNOWN = Site(Kind.FUNCTION, Probe.STACKED, OUTSIDE, 0)
_WITHOUT_PROBES = Function("<code without probes>")


@dataclass(slots=True)
class _Period:
    start: int
    end: int
    rows: list[Row]
    is_after_script: bool
    prices: Prices | None  # from the portable recorder
    skipped: dict[int, int]  # calls that were counted and not timed, by site


class TotalsReader(RecordReader):
    kinds = (_PERIOD, _ROW, _POLLED_ROW, _SKIPPED)

    def __init__(self, profile: StreamBuilder) -> None:
        super().__init__(profile)
        self._probes = profile.reader(ProbesReader)
        self._table = self._probes.table
        self._rows: list[Row] = []
        self._waiting: list[_Period] = []  # for the names of their sites
        self._start: int | None = None
        self._has_ended = False
        self._prices: Prices | None = None
        self._skipped: dict[int, int] = {}
        self._pricing = PolledPricing(self._site)
        # A period may hold the price of a site's probes and not its time. The excess is carried
        # over to the next period.
        self._debts: defaultdict[tuple[int, int, str], float] = defaultdict(float)
        self._variances: defaultdict[tuple[int, int], float] = defaultdict(float)
        self._callers: dict[tuple[int, int], int] = {}  # by thread and site: the latest seen
        self._loaded: dict[int, tuple[int, int]] = {}  # imports and modules: their end and time

    def read(self, kind: int, data: bytes, frame: FrameHead) -> None:
        if kind == _ROW:
            site, caller, thread, calls, own, total, price = struct.unpack_from("<HHB4I", data)
            total = (total + _MOST_NEGATIVE) % _WRAP - _MOST_NEGATIVE
            total += own * (site == HOUSEKEEPING)  # Its total holds only the tracer's time.
            row = Row(thread, site, calls, own * 1e3, total * 1e3, price / 0.256, caller)
            self._rows.append(row)
        elif kind == _POLLED_ROW:
            site, caller, calls, own, below = struct.unpack_from("<HH3I", data)
            self._rows.append(Row(0, site, calls, own * 1e6, (own + below) * 1e6, 0, caller, 1e6))
        elif kind == _SKIPPED:
            site, count = struct.unpack_from("<HI", data)
            self._skipped |= {site: count} if count else {}
        else:
            self._prices = Prices(*struct.unpack_from("<6I", data)) if data else None
            self._end_period(frame.time)
            self._has_ended |= frame.event in (RETURNED, RAISED)

    def finish(self) -> None:
        if self._rows:  # the frame that ended their period was lost
            self._end_period(self.profile.end)
        for period in self._waiting:
            self._add(period)
        self._add_imports()

    def _end_period(self, time: int) -> None:
        start = self.profile.start if self._start is None else self._start
        self._waiting.append(
            _Period(start, time, self._rows, self._has_ended, self._prices, self._skipped)
        )
        self._rows, self._skipped, self._start = [], {}, time
        while self._waiting and self._is_named(self._waiting[0]):
            self._add(self._waiting.pop(0))

    def _is_named(self, period: _Period) -> bool:
        sites = [MAIN_MODULE, *(row.site for row in period.rows if row.site >= FIRST_SITE)]
        return all(map(self._table.function, sites))

    def _site(self, number: int) -> Site:
        return self._table.sites.get(number, _UNKNOWN)

    def _add(self, period: _Period) -> None:
        if period.prices:
            period.rows = self._pricing.priced(period.rows, period.prices, period.skipped)
        if period.skipped:
            self.profile.note(
                "To slow the program less, only some calls of its busiest short functions were "
                "timed. All were counted."
            )
        for row in period.rows:
            if row.calls and row.site >= FIRST_SITE:
                self._learn_caller(row)
        overhead = 0.0
        totals = {}
        for row in period.rows:
            is_main = not row.thread
            if row.site >= FIRST_SITE:
                own, total = self._add_site(period, row)
                totals[row.thread, row.site] = total
                overhead += (row.self_ns - own) * is_main
            elif row.site == HOUSEKEEPING:
                overhead += row.total_ns * is_main
            elif row.site == OUTSIDE and is_main:
                overhead += self._add_outside(period, row)
        for row in period.rows:
            site = self._site(row.site)
            if site.kind == Kind.ROUND:
                lasted = totals.pop((row.thread, site.owner), 0)
                self.profile.add_loop(period.end, self._probes.stack(row.site), row.calls, lasted)
        loops = {site.owner: n for n, site in self._table.sites.items() if site.kind == Kind.ROUND}
        for (_, number), lasted in totals.items():
            if number in loops:  # one round took the whole period
                self.profile.add_loop(period.end, self._probes.stack(loops[number]), 0, lasted)
        self._count_probes(period)
        self.profile.add_overhead(period.start, max(0, round(overhead)))

    def _count_probes(self, period: _Period) -> None:
        """For the cost of a call in `trace` mode: the probes' price, and the tracer's time."""
        facts = self.profile.facts
        for row in period.rows:
            cost = (
                row.total_ns - row.self_ns
                if row.site == HOUSEKEEPING
                else row.price_ns * (row.site >= FIRST_SITE)
            )
            facts["probes_ns"] = facts.get("probes_ns", 0) + round(cost)
            facts["probed_calls"] = facts.get("probed_calls", 0) + row.calls * (
                row.site > HOUSEKEEPING
            )

    def _learn_caller(self, row: Row) -> None:
        """Notes a site's caller, unless the site itself calls that, so paths have no cycles."""
        if row.caller >= FIRST_SITE and row.site not in self._callers_of(row.thread, row.caller):
            self._callers[row.thread, row.site] = row.caller

    def _callers_of(self, thread: int, number: int) -> list[int]:
        """Outermost first, and ending with the site itself."""
        sites = [number]
        while (thread, sites[-1]) in self._callers:
            sites.append(self._callers[thread, sites[-1]])
        return sites[::-1]

    def _path(self, thread: int, number: int) -> int:
        sites = self._callers_of(thread, number)
        if self._site(number).kind not in (Kind.FUNCTION, Kind.MODULE):
            # A statement lies in its function, whichever site the board saw beneath it.
            sites = [*self._callers_of(thread, self._table.scope(number) or OUTSIDE), number]
        return self._table.stack(self.profile, sites)

    def _add_outside(self, period: _Period, row: Row) -> float:
        """Gives the part that is the profiler's: loading the script, and the probes themselves."""
        main, builder = self._table.sites.get(MAIN_MODULE, _UNKNOWN), self.profile
        own = round(max(0, row.self_ns - row.price_ns))
        if period.is_after_script:
            stack = self._probes.stack(MAIN_MODULE)
            builder.add_total(period.start, period.end, stack, self_ns=0, waiting_ns=own)
        elif main.probe == Probe.NONE:
            stack = builder.stack(NONE, builder.function(*_WITHOUT_PROBES))
            builder.add_total(period.start, period.end, stack, self_ns=own, total_ns=own)
        else:
            return row.self_ns
        return row.self_ns - own

    def _add_site(self, period: _Period, row: Row) -> tuple[int, int]:
        """Gives its corrected self time and total time."""
        site, builder = self._site(row.site), self.profile
        own = self._settled(row, "self", row.self_ns - row.price_ns)
        total = own if site.probe == Probe.LEAF else self._settled(row, "total", row.total_ns)
        figures = {"calls": row.calls, "self_ns": own, "total_ns": total}
        figures["error_ns"] = self._error(row)
        stack = self._path(row.thread, row.site)
        if site.kind in (Kind.ROUND, Kind.POLL):
            return own, total
        if site.probe == Probe.COUNT:
            figures = {"calls": row.calls}
        elif site.kind in WAITS:
            figures |= {"self_ns": 0, "waiting_ns": own, "error_ns": 0}
        elif site.kind == Kind.LOOP:
            stack = self._path(row.thread, site.owner)
        if site.kind in (Kind.LOOP, Kind.TASK_STEP, Kind.IDLE_LOOP):
            figures |= {"calls": NONE, "total_ns": NONE}
        elif site.kind == Kind.INNER_STATEMENT:
            figures["calls"] = NONE
        elif site.kind in (Kind.IMPORT, Kind.MODULE):
            self._loaded[row.site] = period.end, self._loaded.get(row.site, (0, 0))[1] + total
        builder.add_total(period.start, period.end, stack, thread=row.thread, **figures)
        return own, total

    def _settled(self, row: Row, figure: str, value: float) -> int:
        value += self._debts[row.thread, row.site, figure]
        self._debts[row.thread, row.site, figure] = min(0, value)
        return round(max(0, value))

    def _error(self, row: Row) -> int:
        """The rows' bounds are added up, while rounding to ticks grows only as a square root."""
        stretches = max(1, row.calls, row.price_ns / row.tick_ns)
        variance = min(stretches / 4, 1 + row.self_ns / row.tick_ns)  # in ticks squared
        before = self._variances[row.thread, row.site]
        after = self._variances[row.thread, row.site] = before + variance
        rounding = 2.5 * (math.sqrt(after) - math.sqrt(before)) * row.tick_ns
        return round(rounding + _PRICE_DOUBT * row.price_ns + row.doubt_ns)

    def _add_imports(self) -> None:
        measured = set()
        for number, kept in self._probes.import_bytes.items():
            if number in self._loaded:
                end, total = self._loaded[number]
                measured.add(self._site(number).module)
                self.profile.add_import(end, self._site(number).module, total, kept)
        for number, (end, total) in self._loaded.items():
            site = self._site(number)  # a module that code without probes imported
            if site.kind == Kind.MODULE and number != MAIN_MODULE and site.module not in measured:
                self.profile.add_import(end, site.module, total)
