"""Gives each boot the profile that the profiler's frames hold, and that stream's losses."""

from collections.abc import Sequence
from dataclasses import replace

from ..model.columns import Lapses
from ..model.endings import SILENT_NS, STOPPED
from ..model.selection import Bounds
from ..model.trace import Boot, Gap, Loss
from .ledger import BootAccount
from .profile_stream import ProfileDecoder

_LATEST_FRAMES = 1 << 9  # This many frames are held back, in case an earlier one comes late.


class ProfileFrames:
    """The profiler's frames of one boot. Those of a long boot are decoded as they arrive."""

    def __init__(self, account: BootAccount, seconds: Bounds | None) -> None:
        """Rows that lie outside `seconds` are dropped early, so that they take no memory."""
        self._account, self._seconds = account, seconds
        self._decoder = ProfileDecoder(account.program)
        self._waiting: dict[int, bytes] = {}
        self._decoded_until = -1

    def add(self, number: int, body: bytes) -> None:
        if number < self._decoded_until:
            return self._account.strike(number)
        self._waiting[number] = body
        # A tracer's boot counts its seconds from the tracer's first event, which is not known here.
        if len(self._waiting) > 2 * _LATEST_FRAMES and self._seconds and not self._account.joins:
            self._decode(_LATEST_FRAMES)
            self._decoder.keep_only(*self._seconds)

    def _decode(self, count: int) -> None:
        for number in sorted(self._waiting)[:count]:
            self._decoder.add(number, self._waiting.pop(number))
            self._decoded_until = number

    def added_to(self, boot: Boot) -> Boot:
        """`boot` is what the rest of the same stream tells."""
        self._decode(len(self._waiting))
        decoder = self._decoder
        profile = decoder.finish()
        if not (profile and decoder.head and decoder.builder):
            return boot
        if (unheard := self._account.lost_frames - sum(gap.frames for gap in decoder.gaps)) > 0:
            decoder.gaps.append(Gap(unheard, profile.end, None))
        profile.facts.update(
            {key: boot.facts[key] for key in (STOPPED, SILENT_NS) if key in boot.facts}
        )
        malformed = {"a record of the profiler was malformed": decoder.malformed}
        return replace(
            boot,
            hz=decoder.head.hz,
            loss=boot.loss + Loss(0, decoder.builder.dropped),
            gaps=tuple(decoder.gaps),
            lapses=self._lapses(boot, 0),
            errors=boot.errors | (malformed if decoder.malformed else {}),
            profile=profile,
        )

    def tied_to(self, boot: Boot) -> Boot:
        """`boot` is that of the tracer which this stream names."""
        own, head = self.added_to(self._account.summary()), self._decoder.head
        shift = 0
        if own.profile and head and boot.first_time:
            # Both streams read one clock, but each counts its wraps from its own start.
            period = head.ns(head.period)
            shift = period * round((boot.first_time - own.profile.start) / period)
        return replace(
            boot,
            profile=own.profile.shifted(shift) if own.profile and shift else own.profile,
            loss=boot.loss + own.loss,
            frames_before_capture=boot.frames_before_capture + own.frames_before_capture,
            gaps=boot.gaps + tuple(gap.later_by(shift) for gap in own.gaps),
            lapses=self._lapses(boot, shift),
            errors=boot.errors | own.errors,
            facts=boot.facts | own.facts,
        )

    def _lapses(self, boot: Boot, shift: int) -> Lapses | None:
        if not self._decoder.drops:
            return boot.lapses
        start, end, count = zip(*self._decoder.drops, strict=True)
        own = Lapses.of(start=start, end=end, events=count)
        own = replace(own, start=own.start + shift, end=own.end + shift)
        return Lapses.concatenate([boot.lapses or Lapses.of(), own])


def ties(accounts: Sequence[BootAccount]) -> dict[BootAccount, BootAccount]:
    """For each tracer that a profiler's stream names, that stream.

    In `trace` mode the tracer sends the spans, and the profiler's own stream sends the rest. Ids
    may recur, so the nearest tracer with the right one is taken.
    """
    places: dict[int, list[int]] = {}
    for place, account in enumerate(accounts):
        if not account.joins:
            places.setdefault(account.id, []).append(place)
    tied = {}
    for place, account in enumerate(accounts):
        if account.joins and (tracers := places.get(account.joins)):
            nearest = min(tracers, key=lambda other: abs(other - place))
            tracers.remove(nearest)
            tied[accounts[nearest]] = account
    return tied
