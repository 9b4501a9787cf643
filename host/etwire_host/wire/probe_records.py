"""The records that both probing modes send: what the sites are, the stack, and imports."""

import struct
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ..model.columns import NONE, Column, Table, column
from ..model.sites import FIRST_SITE, SITE_BITS, Kind, Path, Site, SiteTable
from .attached_program import LINE_ORIGINS, SITES
from .attachments import encode_attachment
from .heap_records import HeapReader
from .profile_records import FrameHead, RecordReader, StreamBuilder

_SITE, _MISSED, _IMPORT = 48, 53, 54
_MOST_PATHS = 1 << 10  # that are remembered


@dataclass(frozen=True, eq=False)
class Sightings(Table):
    """Where a thread was at each send. The last one is the last that is known of a hang."""

    time: Column = column(np.int64)
    stack: Column = column(np.int32, NONE)
    thread: Column = column(np.int32)
    sleep_ns: Column = column(np.int64)  # how long it was about to sleep for, if it was
    is_resetting: Column = column(np.bool_)  # it was about to reset the board on purpose


def encode_sites(sites: dict[int, Site], origins: dict[str, list[int]]) -> bytes:
    """The table and the map of lines, as the start of a capture."""
    table = [sites[number].encode() for number in sorted(sites)]
    return encode_attachment(SITES, table) + encode_attachment(LINE_ORIGINS, origins)


class ProbesReader(RecordReader):
    kinds = (_SITE, _MISSED, _IMPORT)

    def __init__(self, profile: StreamBuilder) -> None:
        super().__init__(profile)
        self.import_bytes = profile.facts["import_bytes"] = dict[int, int]()  # by site
        self._heap_before: dict[int, int] = {}  # of the imports that are under way
        self._unnamed: list[tuple[int, Path, int, int]] = []
        self._descriptions: dict[bytes, bytes] = {}  # the board's records, by their first bytes
        self._table: SiteTable | None = None  # None if a description has come since it was made
        self._stacks: dict[Path, int] = {}
        heap = profile.reader(HeapReader)
        heap.stack_of_sites, heap.site_table = self.stack, self.table

    def table(self) -> SiteTable:
        if self._table is None:
            described = tuple(self._descriptions.values())
            self._table, self._stacks = _extended(self.profile.program.sites, described), {}
        return self._table

    def stack(self, path: Path) -> int:
        """The call path of some sites. The profiler's own sites are not in it."""
        table = self.table()  # This comes first, as a new table forgets the stacks.
        stack = self._stacks.get(path)
        if stack is None:
            stack = self.profile.stack_of(table.frames(path))
            if len(self._stacks) < _MOST_PATHS:
                self._stacks[path] = stack
        return stack

    def read(self, kind: int, data: bytes, frame: FrameHead) -> None:
        if kind == _SITE:
            if self._descriptions.get(data[:2]) != data:
                _described(data)  # It raises now if the record is malformed.
                self._descriptions[data[:2]], self._table = data, None
        elif kind == _IMPORT:
            site, is_loaded, used = struct.unpack_from("<H?i", data)
            if not is_loaded:
                self._heap_before[site] = used
            elif site in self._heap_before:
                self.import_bytes[site] = max(0, used - self._heap_before.pop(site))
        else:
            missed, most_threads = struct.unpack_from("<IB", data)
            self.profile.lose(missed)
            self.profile.note(
                f"Calls in threads beyond the first {most_threads} were not recorded."
                if most_threads
                else "On this firmware, this mode sees the main thread only."
            )

    def sight(self, time: int, thread: int, stack: Path, notice: int) -> None:
        """A `notice` above zero is a site that is about to run, and one below a sleep in ms."""
        path, is_named, is_resetting = _sighted(self.table(), stack, notice if notice > 0 else 0)
        sleep_ns = -notice * 10**6 if notice < 0 else 0
        if is_named:
            row = time, self.stack(path), thread, sleep_ns, is_resetting
            self.profile.add_cells(Sightings, row)
        else:
            self._unnamed.append((time, path, thread, sleep_ns))

    def finish(self) -> None:
        table = self.profile.facts["sites"] = self.table()
        for time, path, thread, sleep_ns in self._unnamed:
            row = time, self.stack(path), thread, sleep_ns, _is_resetting(table, path)
            self.profile.add_cells(Sightings, row)

    def forget(self) -> None:
        self._unnamed.clear()


# The boots of a reset loop all send the same descriptions, and are seen in the same places.


@lru_cache(maxsize=1 << SITE_BITS)
def _described(record: bytes) -> tuple[int, Site]:
    return struct.unpack_from("<H", record)[0], Site.decode(record[2:].decode())


@lru_cache(maxsize=16)
def _extended(attached: SiteTable, records: tuple[bytes, ...]) -> SiteTable:
    return SiteTable({**attached.sites, **dict(map(_described, records))}) if records else attached


@lru_cache(maxsize=_MOST_PATHS)
def _sighted(table: SiteTable, stack: Path, announced: int) -> tuple[Path, bool, bool]:
    """The program's sites, whether all are known, and whether the last one resets the board."""
    path = tuple(site for site in stack if site >= FIRST_SITE)
    if announced and path[-1:] != (announced,):
        path += (announced,)
    return path, all(map(table.function, path)), _is_resetting(table, path)


def _is_resetting(table: SiteTable, path: Path) -> bool:
    innermost = table.sites.get(path[-1]) if path else None
    return innermost is not None and innermost.kind == Kind.RESET
