"""Writes a Trace as ETDump files and their debug buffers: all of them, or none."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ...core.errors import AddressSpaceOverflow
from ...core.files import StrPath, beside, leftovers, replacing
from ...core.options import Options
from ...model.columns import NONE, Blocks, Counters, EventsT, Marks, Sends
from ...model.profile import TRACE
from ...model.trace import Trace
from ..overwriting import check_output, existing
from .debug_buffer import DebugBuffer
from .encoder import Encoding, encode, event_sequence
from .inspector_layout import laid_out_for_inspector
from .inspector_traps import inspector_traps
from .schema import debug_buffer_beside

UNKNOWN_BLOCK = "<unknown>"
_BOOTS_CHECKED = 10
_EVENTS_TOGETHER = 1 << 16  # Short boots are encoded together, up to this many events at a time.


@dataclass(frozen=True)
class Written:
    """The files that `write_etdump` made, and what a user should know of them, a line each."""

    etdumps: list[Path]
    debug_buffers: list[Path]
    notes: list[str]


def write_etdump(
    trace: Trace,
    path: StrPath,
    *,
    for_inspector: bool = False,
    force: bool = False,
    max_size: int | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Written:
    """Write F.etdp and, if there are tensors, F.debug.bin.

    Later boots go to F.boot2.etdp and so on, and what passes `max_size` to F.part2.etdp.
    Its default is the option `max_etdump_size`.
    """
    check_output(path, trace.sources, force)
    path = Path(path)
    max_size = Options(max_etdump_size=max_size).max_etdump_size
    files, notes = _plan(trace, path, for_inspector, max_size)
    buffers = {debug_buffer_beside(name): each.debug_buffer for name, each in files.items()}
    if _is_stream(path):
        if len(files) > 1 or any(buffer.is_needed for buffer in buffers.values()):
            notes.append(f"{path} is not a file: it takes one ETDump, without its tensors")
        files, buffers = {path: files[path]}, {}
    present = existing([*files, *buffers])
    for name in present:
        check_output(name, trace.sources, force)
    needed = {name: buffer for name, buffer in buffers.items() if buffer.is_needed}
    # The new files are moved into place in reverse order, and only once the old buffers are gone.
    # So there is never a moment at which an ETDump lies beside another one's buffer.
    contents: dict[Path, DebugBuffer | Encoding] = {**needed, **files}
    done, total = 0, sum(content.size for content in contents.values())
    with ExitStack() as drafts:
        for name, content in contents.items():
            with drafts.enter_context(replacing(name)) as file:
                for piece in content.pieces():
                    done += file.write(piece)
                    if progress:
                        progress(done, total)
        for name in present:
            if name in buffers and os.path.isfile(name):
                os.unlink(name.resolve() if name in needed else name)
    if buffers:
        notes += leftovers(list(files), path.suffix)
    return Written(list(files), list(needed), notes)


def _plan(
    trace: Trace, path: Path, for_inspector: bool, max_size: int
) -> tuple[dict[Path, Encoding], list[str]]:
    files: dict[Path, Encoding] = {}
    notes: list[str] = []
    traps: list[str] = []
    if len(trace.boots) > 1:
        notes.append(f"the trace holds {len(trace.boots):,} boots: each has a file of its own")
    if (len(trace.counters) or len(trace.marks)) and not (len(trace.spans) or trace.values):
        notes.append("an ETDump cannot hold this trace's counters and marks: use etwire export")
    if any(boot.profile and boot.profile.mode != TRACE for boot in trace.boots):
        notes.append("an ETDump cannot hold a profile's samples or totals: use etwire export")
    # A board that keeps resetting has many boots that are alike, so only those with the most runs
    # are checked.
    fullest = np.argsort(-np.bincount(trace.blocks.boot, minlength=len(trace.boots)), kind="stable")
    checked = [] if for_inspector else sorted(fullest[:_BOOTS_CHECKED].tolist())
    # Splitting takes time for each table, and an ETDump has no place for these.
    trace = replace(trace, sends=Sends.of(), counters=Counters.of(), marks=Marks.of())
    for own in trace.split_boots(range(boot, boot + 1) for boot in checked):
        traps += inspector_traps(_housed(own))
    boots: list[list[Encoding]] = []
    for group in trace.split_boots(None if for_inspector else _short_runs(trace)):
        together = encode(group) if len(group.boots) > 1 else []
        if together and max(each.size for each in together) <= max_size:
            boots += ([each] for each in together)
            continue
        for own in map(_housed, group.split_boots()):
            if for_inspector:
                own, changes = laid_out_for_inspector(own)
                notes += changes
            boots.append(list(_fitting(own, max_size)))
    for boot, parts in enumerate(boots):
        name = _numbered(path, "boot", boot)
        files |= {_numbered(name, "part", part): each for part, each in enumerate(parts)}
        if len(parts) > 1:
            notes.append(f"{name} is too large for one flatbuffer: split into {len(parts)} files")
    if traps:
        notes.append(
            f"Inspector will trip on {'; '.join(dict.fromkeys(traps))}: pass --for-inspector"
        )
    return files, list(dict.fromkeys(notes))


def _short_runs(trace: Trace) -> Iterator[range]:
    """Groups the boots in order. One that is long, or needs any special care, stands alone."""
    if len(trace.boots) == 1:
        yield range(1)
        return
    of_track = np.array([track.boot for track in trace.tracks])
    placed = np.array([(v.track, v.block) for v in trace.values], np.int32).reshape(-1, 2)
    tracks = np.concatenate([trace.spans.track, trace.allocations.track, placed[:, 0]])
    blocks = np.concatenate([trace.spans.block, trace.allocations.block, placed[:, 1]])
    weights = np.bincount(of_track, np.bincount(tracks, minlength=len(of_track)), len(trace.boots))
    weights[of_track[tracks[blocks == NONE]]] = np.inf
    weights[[boot.wrapped for boot in trace.boots]] = np.inf
    first, total = 0, 0.0
    for boot, weight in enumerate(weights.tolist()):
        if boot > first and total + weight > _EVENTS_TOGETHER:
            yield range(first, boot)
            first, total = boot, 0.0
        total += weight
    yield range(first, len(trace.boots))


def _is_stream(path: Path) -> bool:
    """A pipe or a device has no place beside it for further files."""
    return path.parent in (Path("/dev"), Path("/dev/fd")) or (path.exists() and not path.is_file())


def _numbered(path: Path, word: str, index: int) -> Path:
    return beside(path, path.stem, f".{word}{index + 1}{path.suffix}") if index else path


def _is_housed(trace: Trace) -> bool:
    """Whether the block of every event is known."""
    if any((table.block == NONE).any() for table in (trace.spans, trace.allocations)):
        return False
    return all(value.block != NONE for value in trace.values)


def _housed(trace: Trace) -> Trace:
    """Events whose block is not known get one at the end: ETDump has no other place for them."""
    if _is_housed(trace):
        return trace
    extra = len(trace.blocks)

    def housed(table: EventsT) -> EventsT:
        return replace(table, block=np.where(table.block == NONE, np.int32(extra), table.block))

    return replace(
        trace,
        names=[*trace.names, UNKNOWN_BLOCK],
        blocks=Blocks.concatenate([trace.blocks, Blocks.of(name=[len(trace.names)])]),
        spans=housed(trace.spans),
        allocations=housed(trace.allocations),
        values=[replace(v, block=extra) if v.block == NONE else v for v in trace.values],
    )


def _fitting(trace: Trace, max_size: int) -> Iterator[Encoding]:
    """Halve a trace between blocks until each part fits. Only a block too large alone is cut."""
    (encoding,) = encode(trace)
    if encoding.size <= max_size:
        yield encoding
        return
    size, count = encoding.size, len(trace.blocks)
    del encoding
    if count > 1:
        weights = np.cumsum(event_sequence(trace)[0] + 1)
        middle = int(np.searchsorted(weights, weights[-1] / 2, "right").clip(1, count - 1))
        halves = [_part(trace, range(middle)), _part(trace, range(middle, count))]
    else:
        logged = np.array([value.order for value in trace.values], np.int64)
        orders = np.unique(np.concatenate([trace.spans.order, trace.allocations.order, logged]))
        if len(orders) < 2:
            raise AddressSpaceOverflow(
                f"one event needs {size:,} bytes, and an ETDump holds {max_size:,}: filter it out"
            )
        first, cut, last = orders[[0, len(orders) // 2, -1]].tolist()
        halves = [
            _part(trace, range(1), each) for each in (range(first, cut), range(cut, last + 1))
        ]
    for half in halves:
        yield from _fitting(half, max_size)


def _part(trace: Trace, blocks: range, orders: range = range(-(1 << 62), 1 << 62)) -> Trace:
    def own(table: EventsT) -> EventsT:
        in_blocks = (table.block >= blocks.start) & (table.block < blocks.stop)
        kept = table.take(in_blocks & (table.order >= orders.start) & (table.order < orders.stop))
        return replace(kept, block=kept.block - np.int32(blocks.start))

    return replace(
        trace,
        blocks=trace.blocks.take(slice(blocks.start, blocks.stop)),
        allocators={b - blocks.start: a for b, a in trace.allocators.items() if b in blocks},
        spans=own(trace.spans),
        allocations=own(trace.allocations),
        values=[
            replace(value, block=value.block - blocks.start)
            for value in trace.values
            if value.block in blocks and value.order in orders
        ],
    )
