"""Sites: the places in a program that have probes. A probe knows only its site's number."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from enum import StrEnum
from functools import cache, cached_property, lru_cache
from typing import NamedTuple

from .columns import NONE
from .profile import TOP_LEVEL, Function

# Sites that every program has.
OUTSIDE = 0  # nothing with a probe is running
SENDING = 1
HOUSEKEEPING = 2  # the profiler's other work
FIRST_SITE = MAIN_MODULE = 3
CODE_SHIFT = 2  # A probe's code is its site's number, above two bits that say what to do.
SITE_BITS = 13  # The board packs a site's number into this many.
_MOST_PATHS = 1 << 12  # that are remembered

Path = tuple[int, ...]  # sites, outermost first


class Kind(StrEnum):
    MODULE = "M"  # a file's top level
    FUNCTION = "F"
    STATEMENT = "S"
    INNER_STATEMENT = "N"  # the only one in a loop, timed together with that loop
    IMPORT = "I"
    WAIT = "W"
    RESET = "E"  # a call that resets the board, or sleeps until it resets
    LOOP = "L"  # a main loop in a function whose statements are not timed
    ROUND = "R"  # the top of a main loop, which is its owner
    POLL = "P"  # the top of any other loop that may never end
    BLOCKING = "B"  # a call that may never return
    TASK_STEP = "T"  # asyncio runs a task
    IDLE_LOOP = "D"  # asyncio has no task to run


SCOPES = Kind.MODULE, Kind.FUNCTION
_WAITS = Kind.WAIT, Kind.IDLE_LOOP


class Probe(StrEnum):
    STACKED = "s"  # It is on the board's stack while it runs.
    LEAF = "l"  # It only computes, so the inline form times it off the stack.
    PLAIN = "p"  # stacked with the plain form, in a program that has the inline one
    COUNT = "c"
    NONE = "-"


class Site(NamedTuple):
    kind: Kind
    probe: Probe
    # The site that this one belongs to: for a function its module, for a round its loop, and
    # otherwise the function or module that it is in.
    owner: int
    line: int
    name: str = ""  # a function's whole name, or `import x`, or what a statement's span is called
    file: str = ""  # of a module
    # The sites that name a function, if it is counted inline or is a leaf that a leaf may call.
    callers: tuple[int, ...] = ()

    @property
    def module(self) -> str:
        """The module that it imports, or whose top level it is."""
        return self.name.removeprefix("import ").removesuffix(f".{TOP_LEVEL}")

    @property
    def is_waiting(self) -> bool:
        return self.kind in _WAITS

    def encode(self) -> str:
        head = f"{self.kind}{self.probe}{self.owner} {self.line} {self.name}"
        return "\t".join([head, self.file, *map(str, self.callers)]).rstrip()

    @classmethod
    def decode(cls, text: str) -> "Site":
        """Parses a site's description, and raises ValueError if it is not valid."""
        head, file, *callers = f"{text}\t".split("\t")
        owner, line, *name = head[2:].split(" ", 2)
        sorts = Kind(head[:1]), Probe(head[1:2])
        numbers = tuple(map(int, callers[:-1]))
        return cls(*sorts, int(owner), int(line), "".join(name), file, numbers)


class SiteTable:
    """The sites of one program, as far as they are known.

    It never changes, so it remembers its answers, and the boots of a reset loop can share it.
    """

    def __init__(self, sites: Mapping[int, Site] | None = None) -> None:
        self.sites: Mapping[int, Site] = dict(sites or {})
        self.function = cache(self._function)
        self.frames = lru_cache(_MOST_PATHS)(self._frames)

    def __reduce__(self) -> tuple[type, tuple[Mapping[int, Site]]]:
        """The caches cannot be pickled, and a Trace that holds this table must be."""
        return SiteTable, (self.sites,)

    @classmethod
    def decode(cls, descriptions: Iterable[str]) -> "SiteTable":
        """They are numbered in order. A site whose description is not valid stays unknown."""
        sites = {}
        for number, text in enumerate(descriptions, FIRST_SITE):
            with suppress(ValueError):
                sites[number] = Site.decode(text)
        return cls(sites)

    @cached_property
    def rounds(self) -> dict[int, int]:
        """For each main loop, the site that counts its rounds."""
        return {site.owner: n for n, site in self.sites.items() if site.kind == Kind.ROUND}

    def scope(self, number: int) -> int | None:
        """The function or module that a site lies in, or is."""
        for _ in range(3):
            if number not in self.sites:
                break
            if self.sites[number].kind in SCOPES:
                return number
            number = self.sites[number].owner
        return None

    def _function(self, number: int) -> Function | None:
        """None unless the site and its owners are all known."""
        if (scope := self.scope(number)) is not None:
            site = self.sites[scope]
            if module := site if site.kind == Kind.MODULE else self.sites.get(site.owner):
                return Function(site.name, module.file or None, site.line or None)
        return None

    def _frames(self, path: Path) -> tuple[tuple[Function, int], ...]:
        """The call path of some sites, outermost first. A statement gives its function a line."""
        frames: list[tuple[Function, int]] = []
        for number in path:
            if number < FIRST_SITE:
                continue
            function = self.function(number) or Function(f"<site {number}>")
            site = self.sites.get(number)
            line = NONE if not site or site.kind in SCOPES else site.line
            if line != NONE and frames and frames[-1][0] == function:
                frames.pop()
            frames.append((function, line))
        return tuple(frames)
