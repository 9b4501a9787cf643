"""Turns the profiler's frames, those of kind P, into a Profile. It does no I/O."""

import struct
from dataclasses import replace

import numpy as np

from ..model.columns import NONE, Table
from ..model.endings import RESTARTS
from ..model.profile import MODES, WAITING, Overheads, Profile, Samples, Totals
from ..model.trace import Gap
from .attached_program import AttachedProgram
from .ending_records import RESETTING, EndingReader
from .heap_records import HeapReader
from .ledger import BootAccount
from .probe_records import ProbesReader
from .profile_records import CLOSE, RAISED, RETURNED, FrameHead, RecordReader, StreamBuilder
from .sample_records import SampleReader
from .totals_records import TotalsReader

# To decode a new kind of record, add its reader here.
READERS: list[type[RecordReader]] = [
    SampleReader,
    TotalsReader,
    ProbesReader,
    HeapReader,
    EndingReader,
]

_RECORD_HEAD = 3
# The first record has the mode, the event, the clock's width in bits, and how many exceptions the
# profiler has had, up to 255. Then come the clock's rate and reading, a reading in milliseconds,
# the ticks that earlier sends took, and the id of a tracer in the same boot.
_HEAD = struct.Struct("<4B5I")
# These are empty records. They say that this send waits for the host, or ends the set-up.
_LOADING, _BEGINNING = 1, 2
_LAST_OF_SEND = 128
_COARSE_PERIOD = 1 << 29  # The clock of milliseconds wraps after this many.
_MALFORMED = (ValueError, IndexError, KeyError, struct.error)
_FAULT = "the profiler ran out of heap or stack while sending"


class ProfileDecoder:
    """Decodes one boot. Give it the frames that `tally_profile` accepts, in order and once each."""

    def __init__(self, program: AttachedProgram) -> None:
        self.builder: StreamBuilder | None = None
        self.head: FrameHead | None = None
        self.gaps: list[Gap] = []
        self.drops: list[tuple[int, int, int]] = []  # between when the board dropped how much
        self.malformed = 0
        self._program = program
        self._readers: dict[int, RecordReader] = {}  # by the kind of record
        self._kept: list[dict[type[Table], Table]] = []  # the rows that `keep_only` has left
        self._last_activity = 0
        self._number = -1
        self._loading_at = self._set_up_until = NONE
        self._coarse = self._spent = 0

    def add(self, number: int, payload: bytes) -> None:
        before = self.head
        try:
            records = _split(payload)
            head, builder = self._read_head(number, records.pop(0)[1])
        except _MALFORMED:
            return  # the next frame's number shows it as lost
        dropped, readers = builder.dropped, self._readers
        for kind, data in records:
            try:
                if kind in readers:
                    readers[kind].read(kind, data, head)
                elif kind in (_LOADING, _BEGINNING):
                    self._loading_at = head.time
                    self._set_up_until = head.time if kind == _BEGINNING else self._set_up_until
                elif known := [reader for reader in READERS if kind in reader.kinds]:
                    readers[kind] = builder.reader(known[0])
                    readers[kind].read(kind, data, head)
            except _MALFORMED:
                self.malformed += 1
        if builder.dropped != dropped:
            since = head.previous_time if head.previous_time is not None else (before or head).time
            self.drops.append((since, head.time + 1, builder.dropped - dropped))

    def keep_only(self, start: float | None, stop: float | None) -> None:
        """Drops the rows so far that lie outside these seconds of the profile."""
        if builder := self.builder:
            piece = builder.build()
            builder.forget_rows()
            builder.start = piece.start
            self._last_activity = max(self._last_activity, piece.last_activity())
            first = max(piece.start, self._set_up_until)
            low, high = first + round((start or 0) * 1e9), first + round((stop or 1e9) * 1e9)
            kept: dict[type[Table], Table] = {}
            for kind, table in piece.tables.items():
                end = vars(table)["time"]
                kept[kind] = table.take((end >= low) & (vars(table).get("start", end) <= high))
            self._kept.append(kept)

    def finish(self) -> Profile | None:
        if self.builder is None:
            return None
        for kind in READERS:
            if kind in self.builder.readers:
                self.builder.readers[kind].finish()
        self.builder.readers.clear()  # They refer to it, and a cycle would be freed only later.
        profile = self.builder.build()
        if self._kept:
            pieces = [*self._kept, profile.tables]
            tables = {
                kind: kind.concatenate([piece[kind] for piece in pieces if kind in piece])
                for kind in set().union(*pieces)
            }
            profile = replace(profile, tables=tables)
        return _with_idle_end(_without_set_up(profile, self._set_up_until), self._last_activity)

    def _read_head(self, number: int, data: bytes) -> tuple[FrameHead, StreamBuilder]:
        mode, event, bits, _, hz, reading, coarse, spent, _ = _HEAD.unpack_from(data)
        period, ticks, before = 1 << bits, reading, self.head
        if before:  # The clock of milliseconds tells how often the finer one has wrapped.
            expected = before.ticks + (coarse - self._coarse) % _COARSE_PERIOD * hz // 1000
            ticks = expected + (reading - expected + period // 2) % period - period // 2
        time = ticks * 10**9 // hz
        if time >> 62:
            raise ValueError("no board runs for so long")
        missing = number - self._number - 1
        previous = None
        if before and not missing:
            previous = before.time if before.is_last else before.previous_time
        is_last, event = event >= _LAST_OF_SEND, event & ~_LAST_OF_SEND
        head = FrameHead(time, previous, event, missing > 0, is_last, hz, period, ticks, spent)
        if self.builder is None:
            self.builder = StreamBuilder(MODES[mode - 1], self._program)
            self.builder.start = time
            self.builder.facts |= {} if number else {"began": time}
        builder = self.builder
        builder.end = time
        if missing:
            self.gaps.append(Gap(missing, before.time if before else None, time))
        if before and spent != self._spent:
            cost = head.ns((spent - self._spent) % period)
            builder.add_overhead(before.time, cost, before.time == self._loading_at)
        if head.event in (RETURNED, RAISED):
            builder.facts.setdefault("returned" if head.event == RETURNED else "raised", time)
        self.head, self._number = head, number
        self._coarse, self._spent = coarse, spent
        return head, builder


def _without_set_up(profile: Profile, until: int) -> Profile:
    """What the profiler does before the script starts is no cost to the script."""
    if until == NONE:
        return profile
    overheads = profile.overheads
    is_kept = (overheads.time > until) | (overheads.time == until) & overheads.is_loading
    samples = profile.samples.take(profile.samples.time > until)
    return replace(
        profile,
        start=until,
        facts=profile.facts | {"began": until},
        tables=profile.tables | {Overheads: overheads.take(is_kept), Samples: samples},
    )


def _with_idle_end(profile: Profile, last_activity: int) -> Profile:
    """Once the script has returned, the board waits for its callbacks. If none ran, it ends.

    A script that raised leaves no callbacks to wait for. `last_activity` is that of the rows which
    have been dropped.
    """
    returned = profile.facts.get("returned", profile.facts.get("raised"))
    if returned is None:
        return profile
    samples = profile.samples
    if "returned" in profile.facts and max(last_activity, profile.last_activity()) > returned:
        is_idle = (samples.time > returned) & (samples.stack == NONE)
        idle = replace(samples, state=np.where(is_idle, WAITING, samples.state))
        return replace(profile, tables=profile.tables | {Samples: idle})
    tables = dict(profile.tables)
    for kind, last in ((Samples, returned), (Totals, returned), (Overheads, returned - 1)):
        if kind in tables and np.count_nonzero(is_late := vars(tables[kind])["time"] > last):
            tables[kind] = tables[kind].take(~is_late)
    return replace(profile, end=returned, tables=tables)


def _split(payload: bytes) -> list[tuple[int, bytes]]:
    """A record is its kind, two bytes of size, and its data. Up to two bytes follow the last."""
    records, at, last = [], 0, len(payload) - _RECORD_HEAD
    while at <= last:
        start = at + _RECORD_HEAD
        kind, at = payload[at], start + payload[at + 1] + (payload[at + 2] << 8)
        records.append((kind, payload[start:at]))
    if at > len(payload):
        raise ValueError("a record is longer than its frame")
    return records


def tally_profile(account: BootAccount, number: int, payload: bytes) -> bool:
    """Enters a frame in its boot's account as it arrives, and says whether it makes sense."""
    try:
        records = _split(payload)
        kind, data = records.pop(0)
        mode, event, bits, faults, hz, _, _, _, tie = _HEAD.unpack_from(data)
        if kind or not (hz and 1 <= mode <= len(MODES) and 8 <= bits <= 32):
            raise ValueError("a frame opens with a head that names a mode and a clock")
    except _MALFORMED:
        account.strike(number)
        return False
    account.events += len(records)
    account.joins = tie or account.joins
    account.ended |= event == CLOSE | _LAST_OF_SEND
    if RESETTING in dict(records):
        account.facts[RESTARTS] = 1
    if faults and faults > account.errors[_FAULT]:
        account.errors[_FAULT] = faults
    return True
