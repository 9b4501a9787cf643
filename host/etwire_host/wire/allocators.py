"""Gives each block one list of allocators, though each track counts its own from 1."""

from collections import defaultdict
from collections.abc import Callable

import numpy as np

from ..model.columns import Column
from .raw import RawAllocations, track_of

# A damaged number could imply any number of allocators. At most this many unseen ones are listed.
_MOST_UNSEEN = 256


def number_allocators(
    declarations: RawAllocations,
    allocations: RawAllocations,
    block_rows: Callable[[Column], Column],
    text_of: Callable[[int], str],
) -> tuple[dict[int, list[str | None]], Column]:
    """Returns each block's allocator names, and each allocation's id within its block."""
    declared: dict[int, dict[int, dict[int, int]]] = defaultdict(lambda: defaultdict(dict))
    for table in (declarations, allocations.take(allocations.name >= 0)):
        columns = block_rows(table.block), track_of(table.thread), table.allocator, table.name
        rows = np.stack(columns, axis=1)
        is_new = np.append(True, np.diff(rows, axis=0).any(axis=1))[: len(rows)]
        for block, track, number, key in rows[is_new].tolist():
            declared[block][track][number] = key
    allocators: dict[int, list[str | None]] = {}
    offsets: dict[tuple[int, int], int] = {}
    for block, by_track in declared.items():
        names = allocators[block] = []
        for track, keys in sorted(by_track.items()):
            offsets[block, track] = len(names)
            for number in range(1, min(max(keys), len(keys) + _MOST_UNSEEN) + 1):
                key = keys.get(number)
                names.append(text_of(key) if key else None if key == 0 else f"<unknown:{number}>")
    if not any(offsets.values()):
        return allocators, allocations.allocator
    blocks, tracks = block_rows(allocations.block), track_of(allocations.thread)
    places = zip(blocks.tolist(), tracks.tolist(), strict=True)
    moved_by = np.array([offsets.get(place, 0) for place in places], np.int32)
    return allocators, allocations.allocator + moved_by
