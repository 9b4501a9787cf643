"""Gathers the records of `totals` mode into periods.

For each thread, the board sends a row for each site that ran in a period, and then a record with
the stack, which ends the period. An announcement is such a record without rows, and ends nothing.
"""

import struct
from collections import deque
from functools import lru_cache

from ..model.sites import CODE_SHIFT, FIRST_SITE, MAIN_MODULE, SITE_BITS, Path
from .heap_records import HeapReader
from .polled_totals import MILLISECOND, Prices, Row, sampled_paths
from .probe_records import ProbesReader
from .profile_records import RAISED, RETURNED, FrameHead, RecordReader, StreamBuilder
from .totals_estimate import Period, TotalsEstimate

_PATHS, _STATE, _ROW, _POLLED_ROW, _POLLED_STATE = 49, 50, 51, 52, 55
_ROW_FIELDS, _POLLED_ROW_FIELDS = struct.Struct("<HBIiiI"), struct.Struct("<HII")
_STACK_AT = 13  # In totals_viper's state, each frame's code and total follow this many words.
_NO_SIGHTING = -0x3FFFFFFF  # a notice, in the state of a thread other than the sender
_MICROSECONDS_WRAP, _MILLISECONDS_WRAP = 1 << 30, 1 << 29
_MICROSECOND = 1e3


class TotalsReader(RecordReader):
    kinds = (_PATHS, _STATE, _ROW, _POLLED_ROW, _POLLED_STATE)

    def __init__(self, profile: StreamBuilder) -> None:
        super().__init__(profile)
        self._probes = profile.reader(ProbesReader)
        self._measured = profile.reader(HeapReader).measured
        self._estimate = TotalsEstimate(profile, self._probes)
        self._rows: list[Row] = []
        self._path_words: list[tuple[int, ...]] = []  # the tree's keys, and then its values
        self._waiting: deque[Period] = deque()  # for the names of their sites
        self._starts: dict[int, int] = {}  # of each thread's period
        self._last_probe: int | None = None  # the main thread's, by the recorder's clock
        self._gap_before: FrameHead | None = None
        self._has_ended = False
        self._prices: Prices | None = None

    def read(self, kind: int, data: bytes, frame: FrameHead) -> None:
        if frame.follows_gap and frame is not self._gap_before:
            self._path_words, self._last_probe, self._gap_before = [], None, frame
            self._end_broken_period(frame.time)
        if kind == _ROW:
            site, thread, calls, own, total, mixed = _ROW_FIELDS.unpack_from(data)
            price, caller = divmod(mixed, 1 << SITE_BITS)
            times = own * _MICROSECOND, total * _MICROSECOND, price * _MICROSECOND
            self._rows.append(Row(thread, site, calls, *times, caller - 1))
        elif kind == _STATE:
            self._read_state(_words(len(data)).unpack(data), frame)
        elif kind == _POLLED_ROW:
            site, calls, own = _POLLED_ROW_FIELDS.unpack_from(data)
            self._rows.append(Row(0, site, calls, own * MILLISECOND, tick_ns=MILLISECOND))
        elif kind == _POLLED_STATE:
            self._read_polled_state(_words(len(data)).unpack(data), frame)
        else:
            self._path_words.append(struct.unpack(f"<{len(data) // 4}I", data))

    def _read_state(self, words: tuple[int, ...], frame: FrameHead) -> None:
        """The words are those of totals_viper's state."""
        thread, notice, clock, _, last = words[3:8]
        if len(words) > _STACK_AT and (len(words) - _STACK_AT) % 2:
            raise ValueError("a frame of the stack lacks its total")
        stack = _sites_of(words[_STACK_AT::2])
        if notice != _NO_SIGHTING:
            self._probes.sight(frame.time, thread, stack, notice)
        if notice > 0:
            return
        rows = {row.site: row for row in self._rows}
        # In a recursion, the outermost frame decides.
        for site, total_less_clock in zip(stack[::-1], words[:_STACK_AT:-2], strict=True):
            if site not in rows:
                rows[site] = Row(thread, site)
            rows[site].total_ns = (total_less_clock + clock) * _MICROSECOND
        self._rows = list(rows.values())
        dropped = 0 if thread else self._dropped(last, _MICROSECONDS_WRAP, _MICROSECOND)
        self._end_period(thread, frame.time, dropped, {})
        self._has_ended |= frame.event in (RETURNED, RAISED) and not thread

    def _read_polled_state(self, words: tuple[int, ...], frame: FrameHead) -> None:
        notice, last, stack = words[0], words[1], words[2 + len(Prices._fields) :]
        self._prices = Prices(*(words[2 + at] for at in range(len(Prices._fields))))
        self._probes.sight(frame.time, 0, stack, notice)
        self._estimate.pricing.learn([*stack, notice])
        if notice <= 0:
            tree, self._path_words = self._path_words, []
            samples = sampled_paths(*tree) if len(tree) == 2 else {}
            dropped = self._dropped(last, _MILLISECONDS_WRAP, MILLISECOND)
            self._end_period(0, frame.time, dropped, samples)
            self._has_ended |= frame.event in (RETURNED, RAISED)

    def _dropped(self, last_probe: int, wrap: int, tick_ns: float) -> float:
        before, self._last_probe = self._last_probe, last_probe
        if before is None:
            return 0
        counted = sum([row.self_ns + row.price_ns for row in self._rows])
        return max(0, (last_probe - before) % wrap * tick_ns - counted)

    def finish(self) -> None:
        self._end_broken_period(self.profile.end)
        for period in self._waiting:
            self._estimate.add(period)
        self._estimate.add_imports()

    def _end_broken_period(self, time: int) -> None:
        """The frame that would have ended it was lost."""
        if self._rows:
            self._end_period(self._rows[0].thread, time, 0, {})

    def _end_period(
        self, thread: int, time: int, dropped_ns: float, samples: dict[Path, int]
    ) -> None:
        start = self._starts.get(thread, self._starts.get(0, self.profile.start))
        rows, self._rows, self._starts[thread] = self._rows, [], time
        if self._measured.is_used:
            self._measured.add_calls(time, ((row.site, row.calls) for row in rows))
        waiting = self._waiting
        waiting.append(
            Period(start, time, rows, self._has_ended, dropped_ns, self._prices, samples)
        )
        while waiting and self._is_named(waiting[0]):
            self._estimate.add(waiting.popleft())

    def _is_named(self, period: Period) -> bool:
        sites = [row.site for row in period.rows if row.site >= FIRST_SITE]
        return all(map(self._probes.table().function, [MAIN_MODULE, *sites]))


@lru_cache(maxsize=256)
def _words(size: int) -> struct.Struct:
    return struct.Struct(f"<{size // 4}i")


@lru_cache(maxsize=1024)
def _sites_of(codes: tuple[int, ...]) -> Path:
    return tuple(code >> CODE_SHIFT for code in codes)
