"""The records that both probing modes send: what the sites are, the stack, and imports."""

import struct
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ..model.columns import NONE, Column, Table, column
from ..model.sites import FIRST_SITE, Kind, Site, SiteTable
from .attachments import encode_attachment
from .heap_records import HeapReader
from .profile_records import FrameHead, RecordReader, StreamBuilder

_SITE, _MISSED, _IMPORT = 48, 53, 54
_ATTACHMENT, _ORIGINS = "sites", "line origins"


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
    return encode_attachment(_ATTACHMENT, table) + encode_attachment(_ORIGINS, origins)


class ProbesReader(RecordReader):
    kinds = (_SITE, _MISSED, _IMPORT)

    def __init__(self, profile: StreamBuilder) -> None:
        super().__init__(profile)
        self.table = profile.facts["sites"] = SiteTable()
        self.import_bytes = profile.facts["import_bytes"] = dict[int, int]()  # by site
        self._heap_before: dict[int, int] = {}  # of the imports that are under way
        self._unnamed: list[tuple[int, list[int], int, int]] = []
        attached = profile.attachments.get(_ATTACHMENT)
        for number, text in enumerate(attached if isinstance(attached, list) else (), FIRST_SITE):
            try:
                self.table.add(number, Site.decode(str(text)))
            except ValueError:
                continue  # it is shown by its number
        heap = profile.reader(HeapReader)
        heap.stack_of_site, heap.real_line = self.stack, self.real_line

    @property
    def knows_real_lines(self) -> bool:
        return _ORIGINS in self.profile.attachments

    def real_line(self, file: str, line: int) -> int:
        """The user's line for one that a traceback of the rewritten program names."""
        try:
            return int(self.profile.attachments[_ORIGINS][file][line - 1])
        except (LookupError, TypeError, ValueError):
            return line

    def stack(self, site: int) -> int:
        """The call path that holds just this site. NONE for the profiler's own sites."""
        return self.table.stack(self.profile, [site])

    def read(self, kind: int, data: bytes, frame: FrameHead) -> None:
        if kind == _SITE:
            (number,) = struct.unpack_from("<H", data)
            self.table.add(number, Site.decode(data[2:].decode()))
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

    def sight(self, time: int, thread: int, stack: Iterable[int], notice: int) -> None:
        """A `notice` above zero is a site that is about to run, and one below a sleep in ms."""
        sites = [site for site in stack if site >= FIRST_SITE]
        if notice > 0 and sites[-1:] != [notice]:
            sites.append(notice)
        if all(map(self.table.function, sites)):
            self._add_sighting(time, sites, thread, max(0, -notice))
        else:
            self._unnamed.append((time, sites, thread, max(0, -notice)))

    def finish(self) -> None:
        for sighting in self._unnamed:
            self._add_sighting(*sighting)

    def _add_sighting(self, time: int, sites: list[int], thread: int, sleep_ms: int) -> None:
        innermost = self.table.sites.get(sites[-1]) if sites else None
        self.profile.add_row(
            Sightings,
            time=time,
            stack=self.table.stack(self.profile, sites),
            thread=thread,
            sleep_ns=sleep_ms * 10**6,
            is_resetting=bool(innermost and innermost.kind == Kind.RESET),
        )
