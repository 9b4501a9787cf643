"""Reads the profiler's records about the heap, collections and intervals: kinds 80 to 93."""

import re
import struct
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ..model import heap
from ..model.columns import NONE
from ..model.sites import HOUSEKEEPING, MAIN_MODULE, OUTSIDE, SENDING, Path, SiteTable
from .measured_calls import MeasuredCalls
from .profile_records import FrameHead, RecordReader, StreamBuilder
from .sampled_allocation import SampledAllocation

_NO_SITE = 0xFFFF
_OWN_SITES = SENDING, HOUSEKEEPING
_IS_LIVE, _IS_AT_LEAST = 1, 2
_IS_CUT = _WAS_LOCKED = 128
_STARVED = 2  # The check for a collection could not allocate.
_MOST_UNLOGGED = 10_000  # collections between two sends; a larger count is damage
_FRAME = re.compile(r'^  File "(.*)", line (\d+), in (.*?)\r?$', re.MULTILINE)
_MESSAGE = re.compile(r"^\w+: (.*)", re.MULTILINE)
_PROFILERS_FILE = re.compile(r"^<|(?:^|/)(?:etwire/|_etwire)")


class HeapReader(RecordReader):
    kinds = tuple(range(80, 94))

    def __init__(self, profile: StreamBuilder) -> None:
        super().__init__(profile)
        # A probing mode's reader sets these, as only it knows the sites.
        self.stack_of_sites: Callable[[Path], int] = lambda path: NONE
        self.site_table: Callable[[], SiteTable | None] = lambda: None
        self._traceback_text = b""
        self._unwound: list[int] = []  # sites that ended with the heap full, innermost first
        self._walked_at = self._survived_at = self._explained_at = -1
        self._program_ticks = 0
        self._unnamed: list[tuple[type, int, dict[str, Any]]] = []  # rows that await a site's name
        self._holders: list[dict[str, Any]] = []
        self.measured = MeasuredCalls()  # The reader of totals tells it the counts of calls.
        self._sampling = SampledAllocation()

    def read(self, kind: int, data: bytes, frame: FrameHead) -> None:
        _READ[kind](self, data, frame)

    def sampled(
        self, time: int, stack: int, collected: bool, allocated: int | None, is_short: bool
    ) -> None:
        """For the sampler's reader. `allocated` is the allocator's counter, in bytes."""
        if collected:
            self.profile.add_row(heap.CollectionSigns, time=time, stack=stack)
        if allocated is not None:
            self._sampling.add(time, stack, allocated, is_short, collected)

    def finish(self) -> None:
        if failure := self.profile.facts.get(heap.FAILURE):
            self.profile.facts[heap.FAILURE] = self._add_traceback(failure)
            for site in reversed(self._unwound):
                self._add_at_site(heap.Unwound, site, {"time": failure.time})
        for time, site, size in self.measured.estimates(self.site_table()):
            values = {"time": time, "bytes": size, "is_estimate": True}
            self._add_at_site(heap.Allocated, site, values)
        for table, site, values in self._unnamed:
            self.profile.add_row(table, stack=self.stack_of_sites((site,)), **values)
        for time, stack, size in self._sampling.shares():
            self.profile.add_row(
                heap.Allocated, time=time, stack=stack, bytes=size, is_estimate=True
            )

    def forget(self) -> None:
        self._unnamed.clear()
        self.measured.forget()
        self._sampling = SampledAllocation()

    def _add_at_site(self, table: type, site: int, values: dict[str, Any]) -> None:
        if site in _OWN_SITES or site == OUTSIDE and table is heap.Allocated:
            return
        if site in (_NO_SITE, OUTSIDE):
            self.profile.add_row(table, stack=NONE, **values)
        elif (sites := self.site_table()) and sites.function(site):
            self.profile.add_row(table, stack=self.stack_of_sites((site,)), **values)
        else:
            self._unnamed.append((table, site, values))

    def _slow_calls(self, data: bytes, frame: FrameHead) -> None:
        (count,) = struct.unpack_from("<I", data)
        (site, end, ticks), *hits = struct.iter_unpack("<3I", data[4:])
        if count > _MOST_UNLOGGED or count and not hits:
            raise ValueError("an impossible count of collections")
        if ticks:
            values = {"time": frame.time_of(end), "duration": frame.ns(ticks)}
            self._add_at_site(heap.LongCalls, site, values)
        hits.sort(key=lambda hit: frame.time_of(hit[1]))
        if starved := [site & _NO_SITE for site, _, _ in hits if site >> 16 == _STARVED]:
            self._unwound = [site for site in dict.fromkeys(starved) if site != _NO_SITE]
        # Collections for which the board's log had no room are taken to be like the others.
        for index in range(count):
            site, end, ticks = hits[index % len(hits)]
            if site >> 16 != _STARVED:
                time = frame.time_of(end) if index < len(hits) else frame.time
                values = {"time": time, "call_ns": frame.ns(ticks)}
                self._add_at_site(heap.CollectionSigns, site & _NO_SITE, values)

    def _asked_collections(self, data: bytes, frame: FrameHead) -> None:
        (count,) = struct.unpack_from("<I", data)
        logged = list(struct.iter_unpack("<3I", data[4:]))
        if count > _MOST_UNLOGGED or not logged:
            raise ValueError("an impossible count of collections")
        for index in range(count):
            site, end, ticks = logged[index % len(logged)]
            is_logged = index < len(logged)
            values = {
                "time": frame.time_of(end) if is_logged else frame.time,
                "duration": frame.ns(ticks),
                "is_asked_for": True,
                "is_inferred": not is_logged,
            }
            self._add_at_site(heap.Collections, site, values)

    def _own_collection(self, data: bytes, frame: FrameHead) -> None:
        (ticks,) = struct.unpack("<I", data)
        self.profile.add_row(heap.OwnCollections, time=frame.time, duration=frame.ns(ticks))

    def _survived(self, data: bytes, frame: FrameHead) -> None:
        """The board repeats this record in the send that has the error's other records."""
        flags, ticks, free, used, largest = struct.unpack_from("<B4i", data)
        ended, was_locked = list(heap.Ended)[flags & ~_WAS_LOCKED], bool(flags & _WAS_LOCKED)
        failure = heap.Failure(
            frame.time_of(ticks), free, largest, used, 0, "", 0, ended, was_locked
        )
        self.profile.facts.setdefault(heap.FAILURE, failure)
        self._survived_at = frame.time

    def _failure(self, data: bytes, frame: FrameHead) -> None:
        free, used, largest, unwound, most, before = struct.unpack_from("<6i", data)
        module, _, name = _text(data[24:]).partition("\0")
        dropped = f"{self._module(module)}.{name}" if name else ""
        failure = heap.Failure(frame.time, free, largest, used, unwound, dropped, most)
        if frame.time == self._survived_at:
            failure = replace(self.profile.facts[heap.FAILURE], dropped=dropped, dropped_bytes=most)
        self.profile.facts[heap.FAILURE] = failure
        self._traceback_text, self._explained_at = b"", frame.time
        if before:
            self.profile.facts["heap_bytes"] = before - self.profile.facts["run"].get(
                "heap_before", 0
            )

    def _traceback(self, data: bytes, frame: FrameHead) -> None:
        if frame.time == self._explained_at:
            self._traceback_text += data

    def _add_traceback(self, failure: heap.Failure) -> heap.Failure:
        text = _text(self._traceback_text).rpartition("Traceback (most recent call last)")[2]
        frames: list[tuple[str, str, int, str]] = []
        program, is_own = self.profile.program, False
        for name, line, function in _FRAME.findall(text):
            file = program.relative(name, self.site_table())
            is_own = bool(_PROFILERS_FILE.search(file))
            if not is_own:
                real = program.real_line(file, int(line))
                frames.append((program.module_of(file), file, real, function))
        # With a full heap there is one exception object, which a probe's own failure overwrites.
        message = None if is_own else _MESSAGE.search(text)
        return replace(
            failure,
            message=message[1].strip() if message else "",
            frames=tuple(frames),
        )

    def _starts(self, data: bytes, frame: FrameHead) -> None:
        limit, mark, _, count, longest, end, *latest = struct.unpack(f"<{len(data) // 4}i", data)
        marks = self.profile.program.values.get(heap.RECURRING, [])
        name = str(marks[mark]["name"])
        self.profile.facts[heap.RECURRING] = marks
        if not limit:
            self.profile.note(
                f"{name} recurs too often to time all its intervals in this mode, so only the "
                "first ones count. Use --mode totals for the rest."
            )
        rows = [(frame.time_of(end), longest, 1.0, True)]
        if longest in latest:
            latest.remove(longest)
        rows += [(frame.time, ticks, (count - 1) / len(latest), False) for ticks in latest]
        for time, ticks, weight, is_longest in rows:
            self.profile.add_row(
                heap.Intervals,
                time=time,
                mark=mark,
                duration=frame.ns(ticks),
                weight=weight,
                is_longest=is_longest,
            )

    def _point(self, data: bytes, frame: FrameHead) -> None:
        flags, used, free, largest, ticks, clock = struct.unpack("<B5i", data)
        if min(used, ticks) < 0 or min(free, largest) < NONE:
            raise ValueError("a size or a time below zero")
        self.profile.add_row(
            heap.HeapPoints,
            time=frame.time,
            age=self._age(clock, frame),
            used=used,
            free=free,
            largest=largest,
            is_live=bool(flags & _IS_LIVE),
            is_at_least=bool(flags & _IS_AT_LEAST),
        )
        if flags & _IS_LIVE:
            self.profile.add_row(heap.OwnCollections, time=frame.time, duration=frame.ns(ticks))

    def _map(self, data: bytes, frame: FrameHead) -> None:
        (size,) = struct.unpack_from("<I", data)
        self.profile.add_row(heap.HeapMaps, time=frame.time, cell_bytes=size, cells=data[4:].hex())

    def _holder(self, data: bytes, frame: FrameHead) -> None:
        flags, size, length, filled, identity = struct.unpack_from("<B4I", data)
        module, separator, steps = _text(data[17:]).partition("\0")
        self._holders.append(
            {
                "time": frame.time,
                "path": self._module(module) + separator + steps,
                "sort": heap.Kind(flags & ~_IS_CUT),
                "bytes": size,
                "length": length,
                "filled": filled,
                "identity": identity,
                "is_cut": bool(flags & _IS_CUT),
            }
        )

    def _walk(self, data: bytes, frame: FrameHead) -> None:
        """This ends a walk. One that a lost frame or a full heap has cut short does not count."""
        count, is_whole, clock = struct.unpack_from("<HBI", data)
        found = [values for values in self._holders if values["time"] == frame.time]
        self._holders = []
        if len(found) == count:
            function, age = _text(data[7:]), self._age(clock, frame)
            # Walks are told apart by their times, so no two may share one.
            time = self._walked_at = max(frame.time, self._walked_at + 1)
            self.profile.add_row(
                heap.Walks, time=time, age=age, function=function, is_whole=is_whole
            )
            for values in found:
                self.profile.add_row(
                    heap.Holders, **values | {"time": time, "is_local": bool(function)}
                )

    def _garbage(self, data: bytes, frame: FrameHead) -> None:
        site, unit, blocks = struct.unpack_from("<HBI", data)
        self._add_at_site(heap.Allocated, site, {"time": frame.time, "bytes": blocks * unit})

    def _send(self, data: bytes, frame: FrameHead) -> None:
        self._sampling.add_send(frame.time)

    def _stretches(self, data: bytes, frame: FrameHead) -> None:
        self.measured.add_stretches(data)

    def _age(self, clock: int, frame: FrameHead) -> int:
        self._program_ticks += (clock - self._program_ticks) % frame.period
        return frame.ns(self._program_ticks)

    def _module(self, name: str) -> str:
        main = self.profile.facts["run"].get("script")
        table = self.site_table()
        if name != "__main__":
            return name
        if main:
            return self.profile.program.module_of(main)
        return table.sites[MAIN_MODULE].module if table and MAIN_MODULE in table.sites else name


_READ = {
    80: HeapReader._slow_calls,
    81: HeapReader._own_collection,
    82: HeapReader._failure,
    83: HeapReader._traceback,
    84: HeapReader._asked_collections,
    85: HeapReader._starts,
    86: HeapReader._point,
    87: HeapReader._map,
    88: HeapReader._walk,
    89: HeapReader._garbage,
    90: HeapReader._holder,
    91: HeapReader._send,
    92: HeapReader._survived,
    93: HeapReader._stretches,
}


def _text(data: bytes) -> str:
    return data.decode(errors="replace")
