"""Collects a program's sites as it is rewritten, and numbers them at the end."""

import re

from ...model.sites import CODE_SHIFT, FIRST_SITE, Kind, Probe, Site

_STAND_IN = re.compile("\0([0-9]+)(<?)\0")  # no source holds a NUL


class Numbering:
    """The board tells kinds of site apart by ranges of numbers, so numbers are given out last.

    Until then a site is known by its position in `sites`, and the text holds a placeholder for its
    number.
    """

    def __init__(self) -> None:
        self.sites: list[Site] = []  # the first is the main script's top level
        self._places: dict[Site, int] = {}

    def add(self, site: Site) -> int:
        if site not in self._places:
            self._places[site] = len(self.sites)
            self.sites.append(site)
        return self._places[site]

    def finish(self) -> "Numbers":
        return Numbers(self.sites)


def stand_in(place: int) -> str:
    return f"\0{place}\0"


def code_of(place: int) -> str:
    """A placeholder for the code with which the board's probe enters the site."""
    return f"\0{place}<\0"


class Numbers:
    def __init__(self, sites: list[Site]) -> None:
        sorts = [0, *map(_sort, sites[1:])]
        order = sorted(range(len(sites)), key=sorts.__getitem__)
        self._numbers = {place: number for number, place in enumerate(order, FIRST_SITE)}
        self.sites = {
            self._numbers[place]: sites[place]._replace(
                owner=self._numbers[sites[place].owner],
                callers=tuple(self._numbers[caller] for caller in sites[place].callers),
            )
            for place in order
        }
        # The first that is announced, the first wait, the first that may block, and the end.
        self.ranges = tuple(
            FIRST_SITE + sum(each < sort for each in sorts) for sort in (1, 2, 3, 4)
        )

    def filled(self, text: str) -> str:
        return _STAND_IN.sub(lambda found: str(self._filling(found)), text)

    def _filling(self, found: re.Match[str]) -> int:
        return self._numbers[int(found[1])] << (CODE_SHIFT if found[2] else 0)


def _sort(site: Site) -> int:
    if site.kind == Kind.BLOCKING:
        return 3
    if site.kind in (Kind.WAIT, Kind.IDLE_LOOP, Kind.RESET):
        return 2
    return 1 if site.probe in (Probe.STACKED, Probe.PLAIN) else 0
