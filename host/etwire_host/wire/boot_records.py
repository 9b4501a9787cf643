"""Completes each Boot that the ledger gives with what only the boot's events can tell."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from ..model.columns import NONE, Column, Lapses
from ..model.trace import Boot, Gap, Loss
from .boot_stream import BootStream
from .losses import EventCount, find_gaps
from .numbering import BlockRows, boot_of, in_boot, is_default
from .raw import FIRST_NUMBERED, TRACK_BITS, FrameFacts, Placed, Told

_LONG_AGO = np.iinfo(np.int64).min


class BootRecords:
    def __init__(
        self,
        frames: FrameFacts,
        count: EventCount,
        blocks: BlockRows,
        lost_values: Placed,
        to_ns: Callable[[Column, Column], Column],
    ) -> None:
        """`to_ns` converts ticks to nanoseconds, given the ticks and the boot of each."""
        self._frames, self._count, self._blocks, self._to_ns = frames, count, blocks, to_ns
        self._first_ns = to_ns(frames.first_tick, frames.boot)
        self._last_ns = to_ns(frames.last_tick, frames.boot)
        self.block_starts = to_ns(blocks.raw.tick, blocks.boots)
        self._lost_values = lost_values
        boots = np.arange(int(frames.boot[-1]) + 2)
        self._frame_bounds = np.searchsorted(frames.boot, boots).tolist()
        self._block_bounds = np.searchsorted(blocks.boots, boots)
        self._numbers: dict[int, dict[str, int]] = {}

    def boots(self, streams: Sequence[BootStream], told: Sequence[Told], hz: int) -> list[Boot]:
        gaps, last_gaps = zip(*map(self._gaps, range(len(streams)), streams), strict=True)
        lost = self._count.lost_events([each.end_tally for each in told], last_gaps)
        lapses, lapse_bounds, lost_values = self._lapses(len(streams))
        last_times = np.maximum.reduceat(self._last_ns, self._frame_bounds[:-1]).tolist()
        ticks = np.array([stream.first_tick or 0 for stream in streams], np.int64)
        first_times = self._to_ns(ticks, np.arange(len(streams))).tolist()
        has_default = set(self._blocks.boots[is_default(self._blocks.raw.block)].tolist())
        boots = []
        for boot, stream in enumerate(streams):
            account, events = stream.account, lost[boot]
            is_known = events is not None and (account.ended or not account.damaged_after)
            own = slice(lapse_bounds[boot], lapse_bounds[boot + 1])
            earlier_runs = 0
            if stream.sieve and len(streams) == 1:
                earlier_runs = stream.sieve.runs_before(self._blocks.raw.block)
            record = replace(
                account.summary(),
                hz=hz,
                loss=Loss(
                    account.lost_frames, (events or 0) + lost_values[boot] if is_known else None
                ),
                gaps=tuple(gaps[boot]),
                lapses=lapses.take(own) if own.start < own.stop else None,
                probe_numbers=self._probe_numbers(account.names, told[boot].names),
                first_time=None if stream.first_tick is None else first_times[boot],
                last_time=last_times[boot],
                first_run=earlier_runs - (boot in has_default),
            )
            boots.append(record)
        return boots

    def damaged(self, boots: Sequence[Boot]) -> Column:
        """Which blocks may lack events."""
        frames, count, blocks = self._frames, self._count, self._blocks
        rows = np.flatnonzero((count.missing > 0) | (count.dropped > 0))
        boot, previous = frames.boot[rows], count.previous[rows]
        since = np.where(previous == NONE, 0, frames.last_block[previous])
        until = np.where(count.dropped[rows] > 0, frames.last_block[rows], frames.first_block[rows])
        first, last = (blocks.rows(in_boot(keys, boot)) for keys in (since, until))
        # A selection may have left out the block at either end of a loss, before or after the part
        # that it kept.
        low, high = self._block_bounds[boot], self._block_bounds[boot + 1]
        began = np.append(self.block_starts, 0)[low]
        from_start = (first == NONE) & ((since == 0) | (self._last_ns[previous] <= began))
        to_end = (last == NONE) & (until != 0) & (self._last_ns[rows] >= began)
        first, last = np.where(from_start, low, first), np.where(to_end, high - 1, last)
        is_run = (first != NONE) & (last >= first)
        depth = np.zeros(len(blocks.raw) + 1, np.int64)
        np.add.at(depth, first[is_run], 1)
        np.add.at(depth, last[is_run] + 1, -1)
        damaged = np.cumsum(depth) > 0  # The extra row stands for NONE.
        damaged[blocks.rows(self._lost_values.block)] = True
        # A stream that just stops leaves its last block unfinished.
        ends = np.array(self._frame_bounds[1:]) - 1
        is_cut = np.array([not each.terminated for each in boots]) & (
            np.diff(self._block_bounds) > 0
        )
        is_cut &= blocks.rows(in_boot(frames.last_block[ends], frames.boot[ends])) != NONE
        damaged[self._block_bounds[1:][is_cut] - 1] = True
        return damaged[:-1]

    def _gaps(self, boot: int, stream: BootStream) -> tuple[list[Gap], int]:
        if not stream.account.lost_frames:
            return [], NONE
        own = slice(self._frame_bounds[boot], self._frame_bounds[boot + 1])
        sequence = self._frames.sequence[own]
        return find_gaps(stream.account, sequence, self._first_ns[own], self._last_ns[own])

    def _lapses(self, boot_count: int) -> tuple[Lapses, list[int], list[int]]:
        """The lapses of all boots, where each boot's begin, and each boot's lost values."""
        count, values = self._count, self._lost_values
        rows = np.flatnonzero((count.missing > 0) | (count.dropped > 0) | (count.errors > 0))
        previous = count.previous[rows]
        on_board = count.errors[rows] + count.dropped[rows] > 0
        of_frames = Lapses.of(
            start=np.where(previous == NONE, _LONG_AGO, self._last_ns[previous]),
            end=np.where(on_board, self._last_ns[rows], self._first_ns[rows]),
            events=count.missing[rows] + count.dropped[rows],
            errors=count.errors[rows],
        )
        value_boots = np.broadcast_to(boot_of(values.thread), len(values))
        times = self._to_ns(values.tick, value_boots)
        lapses = Lapses.concatenate([of_frames, Lapses.of(start=times, end=times + 1, events=1)])
        boots = np.append(self._frames.boot[rows], value_boots)
        order = np.argsort(boots, kind="stable")
        bounds = np.searchsorted(boots[order], np.arange(boot_count + 1))
        lost_values = np.bincount(value_boots, minlength=boot_count)
        return lapses.take(order), bounds.tolist(), lost_values.tolist()

    def _probe_numbers(self, hosts: Mapping[int, str], sent: Mapping[int, str]) -> dict[str, int]:
        if id(hosts) not in self._numbers:  # The boots of a capture share the host's names.
            self._numbers[id(hosts)] = {text: n for n, text in hosts.items() if n >= FIRST_NUMBERED}
        numbers = ((text, key >> TRACK_BITS) for key, text in sent.items())
        own = {text: number for text, number in numbers if FIRST_NUMBERED <= number < 1 << 16}
        return self._numbers[id(hosts)] | own if own else self._numbers[id(hosts)]
