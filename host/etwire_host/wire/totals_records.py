"""Turns the counters of `totals` mode into an estimate for the program without its probes.

For each thread, the board sends a row for each site that ran in a period, and then a record with
the stack, which ends the period. An announcement is such a record without rows, and ends nothing.

A probe's *price* is its calibrated cost. The board's viper recorder takes prices off by itself, and
names one caller of each site, under which the whole row is shown. The polled recorder leaves prices
and callers to polled_totals.py.
"""

import math
import struct
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from ..model.columns import NONE
from ..model.profile import TRACE, Function
from ..model.sites import (
    CODE_SHIFT,
    FIRST_SITE,
    HOUSEKEEPING,
    MAIN_MODULE,
    OUTSIDE,
    SITE_BITS,
    Kind,
    Probe,
    Site,
)
from .heap_records import HeapReader
from .polled_totals import MARKERS, MILLISECOND, Path, PolledPricing, Prices, Row, sampled_paths
from .probe_records import ProbesReader
from .profile_records import RAISED, RETURNED, FrameHead, RecordReader, StreamBuilder

_PATHS, _STATE, _ROW, _POLLED_ROW, _POLLED_STATE = 49, 50, 51, 52, 55
_NO_SIGHTING = -0x3FFFFFFF  # a notice, in the state of a thread other than the sender
_MICROSECONDS_WRAP, _MILLISECONDS_WRAP = 1 << 30, 1 << 29
# A probe's real cost depends on caches, and on whether it moves its function's frame to the heap.
_PRICE_DOUBT = 0.35
_POLLED_TRACE_DOUBT = 0.6  # There the price is found by counting ticks, with no span being made.
_UNKNOWN = Site(Kind.FUNCTION, Probe.STACKED, OUTSIDE, 0)
_WITHOUT_PROBES = Function("<code without probes>")


@dataclass(slots=True)
class _Period:
    start: int
    end: int
    rows: list[Row]
    is_after_script: bool
    dropped_ns: float = 0  # what the board kept out of all rows, as the profiler's own work
    prices: Prices | None = None  # from the polled recorder
    samples: dict[Path, int] = field(default_factory=dict)


class TotalsReader(RecordReader):
    kinds = (_PATHS, _STATE, _ROW, _POLLED_ROW, _POLLED_STATE)

    def __init__(self, profile: StreamBuilder) -> None:
        super().__init__(profile)
        self._probes = profile.reader(ProbesReader)
        self._table = self._probes.table
        self._measured = profile.reader(HeapReader).measured
        self._rows: list[Row] = []
        self._path_words: list[tuple[int, ...]] = []  # the tree's keys, and then its values
        self._waiting: list[_Period] = []  # for the names of their sites
        self._starts: dict[int, int] = {}  # of each thread's period
        self._last_probe: int | None = None  # the main thread's, by the recorder's clock
        self._frame: FrameHead | None = None
        self._has_ended = False
        self._prices: Prices | None = None
        self._pricing = PolledPricing(self._site)
        # A period may hold the price of a site's probes and not its time. The excess is carried
        # over to the next period.
        self._debts: defaultdict[tuple[int, int, str], float] = defaultdict(float)
        self._variances: defaultdict[tuple[int, int], float] = defaultdict(float)
        self._callers: dict[tuple[int, int], int] = {}  # by thread and site: the latest seen
        self._loaded: dict[int, tuple[int, int]] = {}  # imports and modules: their end and time

    def read(self, kind: int, data: bytes, frame: FrameHead) -> None:
        if frame.follows_gap and frame is not self._frame:
            self._path_words, self._last_probe = [], None
            self._end_broken_period(frame.time)
        self._frame = frame
        if kind == _ROW:
            site, thread, calls, own, total, mixed = struct.unpack_from("<HBIiiI", data)
            price, caller = divmod(mixed, 1 << SITE_BITS)
            times = own * 1e3, total * 1e3, price * 1e3
            self._rows.append(Row(thread, site, calls, *times, caller=caller - 1))
        elif kind == _POLLED_ROW:
            site, calls, own = struct.unpack_from("<HII", data)
            self._rows.append(Row(0, site, calls, own * MILLISECOND, tick_ns=MILLISECOND))
        elif kind == _PATHS:
            self._path_words.append(struct.unpack(f"<{len(data) // 4}I", data))
        else:
            read_state = self._read_state if kind == _STATE else self._read_polled_state
            read_state(struct.unpack(f"<{len(data) // 4}i", data), frame)

    def _read_state(self, words: tuple[int, ...], frame: FrameHead) -> None:
        """The words are those of totals_viper's state."""
        thread, notice, clock, last = words[3], words[4], words[5], words[7]
        stack = [(code >> CODE_SHIFT, total) for code, total in _pairs(words[13:])]
        if notice != _NO_SIGHTING:
            self._probes.sight(frame.time, thread, (site for site, _ in stack), notice)
        if notice > 0:
            return
        rows = {row.site: row for row in self._rows}
        for site, total_less_clock in reversed(stack):  # In a recursion, the outermost decides.
            rows.setdefault(site, Row(thread, site)).total_ns = (total_less_clock + clock) * 1e3
        self._rows = list(rows.values())
        dropped = 0 if thread else self._dropped(last, _MICROSECONDS_WRAP, 1e3)
        self._end_period(thread, frame.time, dropped)
        self._has_ended |= frame.event in (RETURNED, RAISED) and not thread

    def _read_polled_state(self, words: tuple[int, ...], frame: FrameHead) -> None:
        notice, last, stack = words[0], words[1], words[2 + len(Prices._fields) :]
        self._prices = Prices(*(words[2 + at] for at in range(len(Prices._fields))))
        self._probes.sight(frame.time, 0, stack, notice)
        self._pricing.learn([*stack, notice])
        if notice <= 0:
            tree, self._path_words = self._path_words, []
            samples = sampled_paths(*tree) if len(tree) == 2 else {}
            dropped = self._dropped(last, _MILLISECONDS_WRAP, MILLISECOND)
            self._end_period(0, frame.time, dropped, samples)
            self._has_ended |= frame.event in (RETURNED, RAISED)

    def _dropped(self, last_probe: int, wrap: int, tick_ns: float) -> float:
        before, self._last_probe = self._last_probe, last_probe
        counted = sum(row.self_ns + row.price_ns for row in self._rows)
        return 0 if before is None else max(0, (last_probe - before) % wrap * tick_ns - counted)

    def finish(self) -> None:
        self._end_broken_period(self.profile.end)
        for period in self._waiting:
            self._add(period)
        self._add_imports()

    def _end_broken_period(self, time: int) -> None:
        """The frame that would have ended it was lost."""
        if self._rows:
            self._end_period(self._rows[0].thread, time, 0)

    def _end_period(
        self, thread: int, time: int, dropped_ns: float, samples: dict[Path, int] | None = None
    ) -> None:
        start = self._starts.get(thread, self._starts.get(0, self.profile.start))
        is_after = self._has_ended
        self._measured.add_calls(time, ((row.site, row.calls) for row in self._rows))
        self._waiting.append(
            _Period(start, time, self._rows, is_after, dropped_ns, self._prices, samples or {})
        )
        self._rows, self._starts[thread] = [], time
        while self._waiting and self._is_named(self._waiting[0]):
            self._add(self._waiting.pop(0))

    def _is_named(self, period: _Period) -> bool:
        sites = [MAIN_MODULE, *(row.site for row in period.rows if row.site >= FIRST_SITE)]
        return all(map(self._table.function, sites))

    def _site(self, number: int) -> Site:
        return self._table.sites.get(number, _UNKNOWN)

    def _add(self, period: _Period) -> None:
        if period.prices:
            period.rows = self._pricing.priced(period.rows, period.prices, period.samples)
        for row in period.rows:
            if row.calls and row.site >= FIRST_SITE:
                self._learn_caller(row)
        self._settle_own_times(period.rows)
        overhead = period.dropped_ns
        totals = {}
        for row in period.rows:
            is_main = not row.thread
            if row.site >= FIRST_SITE:
                totals[row.thread, row.site] = self._add_site(period, row)
                overhead += row.price_ns * is_main
            elif row.site == HOUSEKEEPING:
                overhead += (row.self_ns + row.price_ns) * is_main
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
        own = [row for row in period.rows if row.site >= FIRST_SITE]
        cost = period.dropped_ns + sum(row.price_ns for row in own)
        facts["probes_ns"] = facts.get("probes_ns", 0) + round(cost)
        facts["probed_calls"] = facts.get("probed_calls", 0) + sum(row.calls for row in own)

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

    def _path(self, thread: int, number: int) -> Path:
        sites = self._callers_of(thread, number)
        if self._site(number).kind not in (Kind.FUNCTION, Kind.MODULE):
            # A statement lies in its function, whichever site the board saw beneath it.
            sites = [*self._callers_of(thread, self._table.scope(number) or OUTSIDE), number]
        return tuple(sites)

    def _add_outside(self, period: _Period, row: Row) -> float:
        """Gives the part that is the profiler's: loading the script, and the probes themselves."""
        main, builder = self._table.sites.get(MAIN_MODULE, _UNKNOWN), self.profile
        own = round(max(0, row.self_ns))
        if period.is_after_script:
            stack = self._probes.stack(MAIN_MODULE)
            builder.add_total(period.start, period.end, stack, self_ns=0, waiting_ns=own)
        elif main.probe == Probe.NONE:
            stack = builder.stack(NONE, builder.function(*_WITHOUT_PROBES))
            builder.add_total(period.start, period.end, stack, self_ns=own, total_ns=own)
        else:
            return row.self_ns + row.price_ns
        return row.price_ns

    def _add_site(self, period: _Period, row: Row) -> int:
        """Gives its total time."""
        site = self._site(row.site)
        own, total = round(row.self_ns), self._settled(row, "total", row.total_ns)
        figures = {"calls": row.calls, "self_ns": own, "total_ns": total}
        figures["error_ns"] = self._error(row)
        if site.kind in MARKERS:
            return total
        if site.probe == Probe.COUNT and not row.doubt_ns:
            figures = {"calls": row.calls}
        elif site.is_waiting:
            figures |= {"self_ns": 0, "waiting_ns": own, "error_ns": 0}
        if site.kind in (Kind.LOOP, Kind.TASK_STEP, Kind.IDLE_LOOP):
            figures |= {"calls": NONE, "total_ns": NONE}
        elif site.kind == Kind.INNER_STATEMENT:
            figures["calls"] = NONE
        elif site.kind in (Kind.IMPORT, Kind.MODULE):
            self._loaded[row.site] = period.end, self._loaded.get(row.site, (0, 0))[1] + total
        paths = row.paths or {self._path(row.thread, row.site): 1.0}
        for path, part in _divided(figures, paths):
            stack = self._table.stack(self.profile, list(path[: -(site.kind == Kind.LOOP) or None]))
            self.profile.add_total(period.start, period.end, stack, thread=row.thread, **part)
        return total

    def _settle_own_times(self, rows: list[Row]) -> None:
        """No own time is left below zero. The totals around it change by as much as it does."""
        by_site = {row.site: row for row in rows if row.site >= FIRST_SITE}
        for row in by_site.values():
            if change := self._settled(row, "self", row.self_ns) - row.self_ns:
                row.self_ns += change
                for site in by_site.keys() & self._path(row.thread, row.site):
                    by_site[site].total_ns += change

    def _settled(self, row: Row, figure: str, value: float) -> int:
        value += self._debts[row.thread, row.site, figure]
        self._debts[row.thread, row.site, figure] = min(0, value)
        return round(max(0, value))

    def _error(self, row: Row) -> int:
        """The rows' bounds are added up, while rounding to ticks grows only as a square root."""
        stretches = max(1, row.calls, row.price_ns / row.tick_ns)
        ticks = max(0, row.self_ns + row.price_ns) / row.tick_ns
        variance = min(stretches / 4, 1 + ticks)  # in ticks squared
        before = self._variances[row.thread, row.site]
        after = self._variances[row.thread, row.site] = before + variance
        rounding = 2.5 * (math.sqrt(after) - math.sqrt(before)) * row.tick_ns
        is_rough = row.tick_ns == MILLISECOND and self.profile.mode == TRACE
        doubt = _POLLED_TRACE_DOUBT if is_rough else _PRICE_DOUBT
        return round(rounding + doubt * row.price_ns + 2 * row.doubt_ns)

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


def _pairs(words: tuple[int, ...]) -> Iterator[tuple[int, int]]:
    return zip(words[::2], words[1::2], strict=True)


def _divided(
    figures: dict[str, int], shares: dict[Path, float]
) -> Iterator[tuple[Path, dict[str, int]]]:
    """Each path's part of the figures. The largest gets what rounding leaves over."""
    largest, *others = sorted(shares, key=shares.__getitem__, reverse=True)
    rest = dict(figures)
    for path in others:
        part = {name: int(value * shares[path]) for name, value in figures.items() if value != NONE}
        if any(part.values()):
            rest |= {name: rest[name] - value for name, value in part.items()}
            yield path, part
    yield largest, rest
