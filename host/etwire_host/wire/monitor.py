"""Running totals of a live stream. It keeps no events, and does no I/O."""

from collections import defaultdict, deque
from dataclasses import dataclass, field, replace
from itertools import groupby

import numpy as np

from ..model.columns import NONE
from ..model.endings import RESTARTS
from ..model.losses import describe_losses
from ..model.trace import DEFAULT_BLOCK, UNNAMED
from .batch import Batch
from .boot_stream import Position, read_frames
from .frames import EVENTS, PROFILE, FrameScanner, Piece, Text
from .ledger import BootAccount, Entry, Ledger
from .live_profile import LiveProfile
from .profile_stream import tally_profile
from .raw import TRACK_BITS, Ack, Status, track_of
from .unended import OpenSpans

# This many boots keep their totals, as the frames of several tracers may be interleaved.
_MOST_BOOTS = 16
_MOST_IDS = 4096  # This many of a delegate's integer ids get a total of their own.


@dataclass(eq=False)
class LiveBoot:
    """The running totals of one tracer."""

    account: BootAccount
    # The root track's frames so far. The board reads its input before each of them.
    root_frames: int = 0
    is_listening: bool = False
    acks: deque[Ack] = field(default_factory=lambda: deque(maxlen=256))
    names: dict[int, str] = field(default_factory=dict)  # by raw.name_key
    totals: dict[int, list[int]] = field(default_factory=dict)  # Each name's count and time.
    block: int | None = None
    in_run: bool = False
    position: Position = Position()

    @property
    def id(self) -> int:
        return self.account.id

    @property
    def first(self) -> int:
        return self.account.first

    @property
    def statuses(self) -> dict[int, Status]:
        return self.account.statuses

    @property
    def ended(self) -> bool:
        return self.account.ended


class Monitor:
    """The figures of the live view. Boots and losses come from a Ledger, as the decoder's do."""

    def __init__(self) -> None:
        self.bytes = self.frames = self.events = self.sending_ns = 0
        self.runs = 0  # The blocks, other than "Default", that were seen from beginning to end.
        self.boot: LiveBoot | None = None  # the tracer whose frame arrived last
        self.listener: LiveBoot | None = None  # the tracer that takes commands
        self.profile = LiveProfile()
        self._scanner = FrameScanner()
        self._ledger = Ledger()
        self._boots: dict[BootAccount, LiveBoot] = {}
        self._fallen_silent: set[BootAccount] = set()
        self._open_spans: dict[BootAccount, OpenSpans] = defaultdict(OpenSpans)

    @property
    def boots(self) -> int:
        """The number of boots. A profiler's stream and the tracer that it names count as one."""
        accounts = self._ledger.boots
        ids = {account.id for account in accounts}
        return sum(not (account.joins and account.joins in ids) for account in accounts)

    @property
    def damaged_frames(self) -> int:
        return self._ledger.damaged_frames

    @property
    def lost_frames(self) -> int:
        return sum(boot.lost_frames for boot in self._ledger.boots)

    @property
    def frames_before_capture(self) -> int:
        """How many of the lost frames were sent before the first one that arrived."""
        return sum(boot.frames_before_capture for boot in self._ledger.boots[:2])

    @property
    def ended(self) -> bool:
        """Whether the latest tracer has closed, other than in order to reset the board."""
        return bool(self.boot and self.boot.ended) and not self.is_resetting

    @property
    def is_resetting(self) -> bool:
        """The program has said that it is about to reset the board, or to sleep until then."""
        if not self.boot:
            return False
        own = (each for each in self._ledger.boots[-2:] if self.boot.id in (each.id, each.joins))
        return any(RESTARTS in each.facts for each in own)

    @property
    def dropped_events(self) -> int:
        """The number of events that the board itself dropped."""
        return sum(boot.dropped_events for boot in self._ledger.boots)

    @property
    def errors(self) -> int:
        """What the board counted as going wrong, apart from the events that it dropped."""
        return sum(boot.other_errors for boot in self._ledger.boots)

    @property
    def cut_boots(self) -> int:
        """The tracers that never closed, and have been silent since a newer one began."""
        return len(self._fallen_silent)

    def missing(self) -> list[str]:
        """What a report would say is missing, if the stream stopped here."""
        ids = {account.id for account in self._ledger.boots}
        boots = [  # A tracer's end also counts for the profiler's stream beside it.
            replace(a.summary(), terminated=True) if a.joins and a.joins in ids else a.summary()
            for a in self._ledger.boots
        ]
        return describe_losses(boots, sum(each.count() for each in self._open_spans.values()))

    def feed(self, data: bytes, is_last: bool = False) -> bytes:
        """Returns the text among these bytes. `is_last`: the link has ended or broken off."""
        self.bytes += len(data)
        text = self._read(self._scanner.feed(data))
        if is_last:
            text += self.flush()
            self.listener = None  # What comes back may be another program.
        return text

    def flush(self) -> bytes:
        """Give up waiting for the rest of a frame. Returns the text that it held back."""
        return self._read(self._scanner.finish())

    def _read(self, pieces: list[Piece]) -> bytes:
        for account, entries in groupby(self._ledger.add(pieces), lambda entry: entry.boot):
            self._take(account, list(entries))
        return b"".join(piece.data for piece in pieces if isinstance(piece, Text))

    def top_spans(self) -> list[tuple[str, int, int]]:
        """Name, count and total nanoseconds, most time first."""
        pooled: dict[str, list[int]] = {}
        for boot in self._boots.values():
            for key, (count, total) in boot.totals.items():
                sums = pooled.setdefault(self._label(boot, key), [0, 0])
                sums[0] += count
                sums[1] += total
        rows = [(name, count, total) for name, (count, total) in pooled.items()]
        return sorted(rows, key=lambda row: -row[2])

    def _label(self, boot: LiveBoot, key: int) -> str:
        if key <= 0:
            return f"#{~key}" if key else UNNAMED
        number = key >> TRACK_BITS
        return boot.names.get(key) or boot.account.names.get(number, f"<unknown:{number}>")

    def _take(self, account: BootAccount, entries: list[Entry]) -> None:
        boot = self._boots.get(account)
        if boot is None:
            self._fallen_silent |= {old for old in self._boots if old.statuses and not old.ended}
            boot = self._boots[account] = LiveBoot(account)
            self.listener = None  # The board was reset, unless the listener is heard again.
            for old in list(self._boots)[-3:-2]:  # Only the latest two may still get late frames.
                self._open_spans[old].settle()
            if len(self._boots) > _MOST_BOOTS:
                del self._boots[next(iter(self._boots))]
        self.boot = boot
        self._fallen_silent.discard(account)
        self.frames += len(entries)
        events = account.events
        for _, number, frame in entries:
            if frame.kind == PROFILE and tally_profile(account, number, frame.body):
                self.profile.add(account, number, frame.body)
        self.events += account.events - events
        bodies = sorted((n, frame.body) for _, n, frame in entries if frame.kind == EVENTS)
        if batch := read_frames(account, bodies, boot.position):
            boot.position = Position(batch.next_item, batch.clock)
            self._open_spans[account].add(batch)
            self.events += int(batch.frames.events.sum())
            self.sending_ns += int(
                (batch.sends.tick - batch.sends.start).sum() / batch.clock.hz * 1e9
            )
            boot.root_frames += int((batch.frames.track == 0).sum())
            boot.acks += batch.acks
            boot.names |= batch.told[0].names
            boot.is_listening |= any(status.is_listening for status in boot.statuses.values())
            self._add_totals(boot, batch)
            self._count_runs(boot, batch)
        if boot.is_listening and self.listener in (None, boot):
            self.listener = None if boot.ended else boot

    def _add_totals(self, boot: LiveBoot, batch: Batch) -> None:
        """Adds a batch's spans to the totals. A delegate's integer id N has the key ~N."""
        spans, details = batch.spans, batch.details
        keys, ticks = spans.name.astype(np.int64), spans.tick - spans.start
        rows = np.searchsorted(spans.item, details.item)
        ticks[rows] -= details.end_offset
        has_id = details.delegate_id > NONE
        keys[rows[has_id]] = ~details.delegate_id[has_id]
        distinct, which = np.unique(keys, return_inverse=True)
        sums = np.bincount(which, np.maximum(ticks, 0)) * (1e9 / batch.clock.hz)
        for key, count, total in zip(distinct.tolist(), np.bincount(which), sums, strict=True):
            if key >= 0 or key in boot.totals or len(boot.totals) < _MOST_IDS:
                totals = boot.totals.setdefault(key, [0, 0])
                totals[0] += int(count)
                totals[1] += int(total)

    def _count_runs(self, boot: LiveBoot, batch: Batch) -> None:
        blocks = batch.blocks
        own = blocks.take(track_of(blocks.block) == track_of(blocks.thread))
        for key, name in zip(own.block.tolist(), own.name.tolist(), strict=True):
            is_new = boot.block is None or key > boot.block or (key - boot.block) % 32
            if is_new and (key or boot.block is None):
                self.runs += boot.in_run
                boot.in_run = boot.block is not None and boot.names.get(name) != DEFAULT_BLOCK
                boot.block = key
        if batch.told[0].end_tally is not None:
            self.runs += boot.in_run
            boot.in_run = False
