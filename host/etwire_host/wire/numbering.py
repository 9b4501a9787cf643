"""Turns the numbers that a board gives to names, tracks and blocks into rows of a Trace.

Several boots may be read at once. To keep their numbers apart, each is turned into a key: the low
bits are the number that the board sent, and the high bits are the index of the boot.
"""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from ..model.columns import NONE, Blocks, Column, distinct_or_all
from ..model.trace import DEFAULT_BLOCK, FIRST_TASK_ID, Track
from .raw import TRACK_BITS, Placed, RawBlocks, track_of

BOOT_SHIFT = 32
_AS_SENT = (1 << BOOT_SHIFT) - 1


def in_boot(keys: Column, boots: Column) -> Column:
    return keys + (boots.astype(np.int64) << BOOT_SHIFT)


def boot_of(keys: Column) -> Column:
    """The boot of each key. If the column repeats one key, the result has just one entry."""
    keys = distinct_or_all(keys)
    return keys >> BOOT_SHIFT if keys.dtype == np.int64 else np.zeros(min(len(keys), 1), np.int64)


class Names:
    def __init__(self, sent: Sequence[Mapping[int, str]], hosts: Sequence[Mapping[int, str]]):
        """For each boot: the names that it sent, by key, and those from the host, by number."""
        self._sent, self._hosts = sent, hosts
        self.rows: dict[str, int] = {}

    def text(self, key: int) -> str:
        boot, key = divmod(key, 1 << BOOT_SHIFT)
        if key in (sent := self._sent[boot]):
            return sent[key]
        number, track = divmod(key, 1 << TRACK_BITS)
        unknown = f"<unknown:{number}>"
        return unknown if track else self._hosts[boot].get(number, unknown)

    def row(self, text: str) -> int:
        return self.rows.setdefault(text, len(self.rows))

    def column(self, keys: Column) -> Column:
        """The row of each key's name. The key 0 has none."""
        distinct, which = _distinct(keys)
        rows = [self.row(self.text(key)) if key else NONE for key in distinct.tolist()]
        if which is not None:
            return np.array(rows, np.int32)[which]
        lookup = np.zeros(distinct.max(initial=0) + 1, np.int32)
        lookup[distinct] = rows
        return lookup[keys]


def _distinct(keys: Column) -> tuple[Column, Column | None]:
    """The distinct keys and, if they had to be sorted, each key's place among them."""
    if keys.dtype == np.int64:
        return np.unique(keys, return_inverse=True)
    is_used = np.zeros(keys.max(initial=0) + 1, np.bool_)  # A long boot has millions, all small.
    is_used[keys] = True
    return np.flatnonzero(is_used), None


class TrackRows:
    def __init__(self, threads: Iterable[Column], lanes: Placed, names: Names) -> None:
        """`threads` are columns that between them hold every thread in use."""
        self._keys = np.unique(np.concatenate([_distinct(distinct_or_all(t))[0] for t in threads]))
        lanes = lanes.take(lanes.name > 0)  # A task is named after its first step has begun.
        lane_names = dict(zip(lanes.thread[::-1].tolist(), lanes.name[::-1].tolist(), strict=True))
        self.tracks: list[Track] = []
        tasks = 0
        for key in self._keys.tolist():
            boot, thread = divmod(key, 1 << BOOT_SHIFT)
            lane, number = divmod(thread, 1 << TRACK_BITS)
            if lane:
                name = names.text(lane_names[key]) if key in lane_names else f"task {lane}"
                self.tracks.append(Track(boot, FIRST_TASK_ID + tasks, name))
                tasks += 1
            else:  # A track other than the root is named after the first name that it sent.
                name = names.text(key + (1 << TRACK_BITS)) if number else "main"
                self.tracks.append(Track(boot, number + 1, name))
                tasks = 0

    def rows(self, threads: Column) -> Column:
        rows = np.searchsorted(self._keys, distinct_or_all(threads)).astype(np.int32)
        return np.broadcast_to(rows, len(threads))


class BlockRows:
    """Blocks in the order in which they began, each as the track that began it tells it."""

    def __init__(self, mentions: RawBlocks, held: Iterable[Column]) -> None:
        """The Default block is left out, unless one of the `held` columns refers to it."""
        needed = [keys[is_default(keys)] for keys in map(distinct_or_all, held)]
        is_needed = np.isin(mentions.block, np.concatenate(needed))
        mentions = mentions.take(is_needed | ~is_default(mentions.block))
        is_hearsay = track_of(mentions.block) != track_of(mentions.thread)
        mentions = mentions.take(np.argsort(is_hearsay, kind="stable"))
        self._keys, first = np.unique(mentions.block, return_index=True)
        blocks = mentions.take(first)
        boots = blocks.block.astype(np.int64) >> BOOT_SHIFT
        # One track numbers its blocks in order. Between tracks, only the time can tell.
        changes = (np.diff(track_of(blocks.block)) != 0) & (np.diff(boots) == 0)
        by_time = np.isin(boots, boots[1:][changes])
        began = np.where(by_time, np.where(is_default(blocks.block), -1, blocks.tick), blocks.block)
        order = np.lexsort((began, boots))
        self._row_of_key = np.append(np.argsort(order), NONE).astype(np.int32)
        self.raw, self.boots = blocks.take(order), boots[order]

    def rows(self, keys: Column) -> Column:
        """NONE for a block that was left out."""
        wanted = distinct_or_all(keys)
        at = np.searchsorted(self._keys, wanted)
        at[np.append(self._keys, NONE)[at] != wanted] = NONE
        return np.broadcast_to(self._row_of_key[at], len(keys))

    def table(self, names: Names, start: Column, damaged: Column) -> Blocks:
        blocks = self.raw
        name = names.column(np.maximum(blocks.name, 0))
        for row in np.flatnonzero(blocks.name < 0).tolist():
            key = int(blocks.block[row]) & _AS_SENT
            name[row] = names.row(f"<unknown:{key >> TRACK_BITS}>" if key else DEFAULT_BLOCK)
        return Blocks.of(
            name=name,
            bundled_index=blocks.bundled_index,
            boot=self.boots,
            damaged=damaged,
            start=start,
        )


def is_default(block_keys: Column) -> Column:
    """Which keys stand for the Default block, which comes before a boot's first run."""
    return block_keys.astype(np.int32, copy=False) == 0
