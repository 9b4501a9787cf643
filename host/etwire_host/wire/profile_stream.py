"""Turns the profiler's frames, those of kind P, into a Profile. It does no I/O."""

import struct
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..model.columns import NONE
from ..model.endings import RESTARTS, SILENT_NS, STOPPED
from ..model.profile import MODES, WAITING, Overheads, Profile, Samples, Totals
from ..model.trace import Gap, Loss, Trace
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

_RECORD = struct.Struct("<BH")
_HEAD = struct.Struct("<4B5I")
# These are empty records. They say that this send waits for the host, or ends the set-up.
_LOADING, _BEGINNING = 1, 2
_LAST_OF_SEND = 128
_COARSE_PERIOD = 1 << 29  # The clock of milliseconds wraps after this many.
_MALFORMED = (ValueError, IndexError, KeyError, struct.error)
_FAULT = "the profiler ran out of heap or stack while sending"


class _Head(NamedTuple):
    mode: int
    event: int
    bits: int  # the clock wraps at 2 to this power
    faults: int  # exceptions within the profiler so far, up to 255
    hz: int
    reading: int
    coarse: int  # milliseconds
    spent: int  # The ticks that earlier sends took. This wraps as the clock does.
    tie: int


class ProfileDecoder:
    """Decodes one boot. Give it each frame once, in the order of their numbers."""

    def __init__(self, attachments: Mapping[str, Any]) -> None:
        self.builder: StreamBuilder | None = None
        self.head: FrameHead | None = None
        self.gaps: list[Gap] = []
        self.malformed = self.tie = 0
        self._attachments = attachments
        self._reader_of = {kind: reader for reader in READERS for kind in reader.kinds}
        self._number = -1
        self._loading_at = self._set_up_until = NONE
        self._coarse = self._spent = 0

    def add(self, number: int, payload: bytes) -> None:
        try:
            sent, records = _split(payload)
            head, builder = self._read_head(number, sent)
        except _MALFORMED:
            return  # the next frame's number shows it as lost
        for kind, data in records:
            if kind in (_LOADING, _BEGINNING):
                self._loading_at = head.time
                self._set_up_until = head.time if kind == _BEGINNING else self._set_up_until
            elif kind in self._reader_of:
                try:
                    builder.reader(self._reader_of[kind]).read(kind, data, head)
                except _MALFORMED:
                    self.malformed += 1

    def finish(self) -> Profile | None:
        if self.builder is None:
            return None
        for kind in READERS:
            if kind in self.builder.readers:
                self.builder.readers[kind].finish()
        return _with_idle_end(_without_set_up(self.builder.build(), self._set_up_until))

    def _read_head(self, number: int, sent: _Head) -> tuple[FrameHead, StreamBuilder]:
        mode, event, bits, _, hz, reading, coarse, spent, tie = sent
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
        head = FrameHead(
            time=time,
            previous_time=previous,
            event=event & ~_LAST_OF_SEND,
            follows_gap=missing > 0,
            is_last=bool(event & _LAST_OF_SEND),
            hz=hz,
            period=period,
            ticks=ticks,
            spent=spent,
        )
        if self.builder is None:
            self.builder = StreamBuilder(MODES[mode - 1], self._attachments)
            self.builder.start = time
            self.builder.facts |= {} if number else {"began": time}
        builder = self.builder
        builder.end = time
        if missing:
            self.gaps.append(Gap(missing, before.time if before else None, time))
        if before and spent != self._spent:
            cost = head.ns((spent - self._spent) % period)
            builder.add_overhead(before.time, cost, is_loading=before.time == self._loading_at)
        if head.event in (RETURNED, RAISED):
            builder.facts.setdefault("returned" if head.event == RETURNED else "raised", time)
        self.head, self.tie, self._number = head, tie, number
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


def _with_idle_end(profile: Profile) -> Profile:
    """Once the script has returned, the board waits for its callbacks. If none ran, it ends.

    A script that raised leaves no callbacks to wait for.
    """
    returned = profile.facts.get("returned", profile.facts.get("raised"))
    if returned is None:
        return profile
    samples = profile.samples
    if "returned" in profile.facts and profile.last_activity() > returned:
        is_idle = (samples.time > returned) & (samples.stack == NONE)
        idle = replace(samples, state=np.where(is_idle, WAITING, samples.state))
        return replace(profile, tables=profile.tables | {Samples: idle})
    totals, overheads = profile.totals, profile.overheads
    before = {
        Samples: samples.take(samples.time <= returned),
        Totals: totals.take(totals.time <= returned),
        Overheads: overheads.take(overheads.time < returned),
    }
    return replace(profile, end=returned, tables=profile.tables | before)


def _records(payload: bytes) -> Iterator[tuple[int, bytes]]:
    """Up to two bytes of padding follow the last."""
    at = 0
    while at + _RECORD.size <= len(payload):
        kind, size = _RECORD.unpack_from(payload, at)
        at += _RECORD.size + size
        if at > len(payload):
            raise ValueError("a record is longer than its frame")
        yield kind, payload[at - size : at]


def _split(payload: bytes) -> tuple[_Head, list[tuple[int, bytes]]]:
    (kind, data), *records = _records(payload)
    head = _Head._make(_HEAD.unpack_from(data))
    if kind or not (head.hz and 1 <= head.mode <= len(MODES) and 8 <= head.bits <= 32):
        raise ValueError("a frame opens with a head that names a mode and a clock")
    return head, records


def tally_profile(account: BootAccount, number: int, payload: bytes) -> None:
    try:
        head, records = _split(payload)
    except _MALFORMED:
        return account.strike(number)
    account.events += len(records)
    account.ended |= head.event == CLOSE | _LAST_OF_SEND
    if any(kind == RESETTING for kind, _ in records):
        account.facts[RESTARTS] = 1
    if head.faults > account.errors[_FAULT]:
        account.errors[_FAULT] = head.faults


def read_profile(trace: Trace, account: BootAccount, frames: Sequence[tuple[int, bytes]]) -> Trace:
    decoder = ProfileDecoder(account.attachments)
    for number, payload in frames:
        decoder.add(number, payload)
    profile = decoder.finish()
    if not (profile and decoder.head and decoder.builder):
        return trace
    boot, gaps = trace.boots[0], decoder.gaps
    if (unheard := account.lost_frames - sum(gap.frames for gap in gaps)) > 0:
        gaps.append(Gap(unheard, profile.end, None))
    profile.facts.update(
        {key: boot.facts[key] for key in (STOPPED, SILENT_NS) if key in boot.facts}
    )
    if decoder.tie:
        profile.facts["tie"] = decoder.tie, decoder.head.ns(decoder.head.period)
    malformed = {"a record of the profiler was malformed": decoder.malformed}
    boot = replace(
        boot,
        hz=decoder.head.hz,
        loss=boot.loss + Loss(0, decoder.builder.dropped),
        gaps=tuple(gaps),
        errors=boot.errors | (malformed if decoder.malformed else {}),
        profile=profile,
    )
    return replace(trace, boots=[boot])


def tie_profiles(traces: list[Trace]) -> list[Trace]:
    """Moves each profile into the boot of the tracer that it names. Each trace has one boot.

    In `trace` mode the tracer sends the spans, and the profiler's own stream sends the rest.
    """
    joined: list[Trace | None] = list(traces)
    places: dict[int | None, list[int]] = {}
    for index, trace in enumerate(traces):
        if not trace.boots[0].profile:
            places.setdefault(trace.boots[0].id, []).append(index)
    for index, trace in enumerate(traces):
        own = trace.boots[0]
        if not own.profile or "tie" not in own.profile.facts:
            continue
        tracer_id, period = own.profile.facts["tie"]
        if not places.get(tracer_id):
            continue
        place = min(places[tracer_id], key=lambda other: abs(other - index))
        places[tracer_id].remove(place)
        tracer, boot = traces[place], traces[place].boots[0]
        # Both streams read one clock, but each counts its wraps from its own start.
        laps = round((boot.first_time - own.profile.start) / period) if boot.first_time else 0
        boot = replace(
            boot,
            profile=own.profile.shifted(laps * period),
            loss=boot.loss + own.loss,
            gaps=boot.gaps + tuple(gap.later_by(laps * period) for gap in own.gaps),
            errors=boot.errors | own.errors,
            facts=boot.facts | own.facts,
        )
        joined[place], joined[index] = replace(tracer, boots=[boot]), None
    return [trace for trace in joined if trace]
