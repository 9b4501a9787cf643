"""Sites: the places in a program that have probes. A probe knows only its site's number."""

from collections.abc import Iterable, Mapping
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple

from .columns import NONE
from .profile import TOP_LEVEL, Function
from .profile_builder import ProfileBuilder

# Sites that every program has.
OUTSIDE = 0  # nothing with a probe is running
SENDING = 1
HOUSEKEEPING = 2  # the profiler's other work
FIRST_SITE = MAIN_MODULE = 3
CODE_SHIFT = 2  # A probe's code is its site's number, above two bits that say what to do.
SITE_BITS = 13  # The board packs a site's number into this many.
_MOST_PATHS = 1 << 12  # that are remembered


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


_SCOPES = Kind.MODULE, Kind.FUNCTION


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
        return self.kind in (Kind.WAIT, Kind.IDLE_LOOP)

    def encode(self) -> str:
        head = f"{self.kind}{self.probe}{self.owner} {self.line} {self.name}"
        return "\t".join([head, self.file, *map(str, self.callers)]).rstrip()

    @classmethod
    @lru_cache(maxsize=1 << SITE_BITS)  # Every boot sends the same descriptions.
    def decode(cls, text: str) -> "Site":
        """Parses a site's description, and raises ValueError if it is not valid."""
        head, file, *callers = f"{text}\t".split("\t")
        owner, line, *name = head[2:].split(" ", 2)
        sorts = Kind(head[:1]), Probe(head[1:2])
        numbers = tuple(map(int, callers[:-1]))
        return cls(*sorts, int(owner), int(line), "".join(name), file, numbers)


class SiteTable:
    """The sites of one program, as far as they are known."""

    def __init__(self, sites: Mapping[int, Site] | None = None) -> None:
        self.sites = dict(sites or {})
        self._functions: dict[int, Function] = {}
        self._stacks: dict[tuple[int, ...], int] = {}  # of the paths whose sites are all known

    def add(self, number: int, site: Site) -> None:
        if self.sites.setdefault(number, site) != site:
            self.sites[number], self._functions, self._stacks = site, {}, {}

    def scope(self, number: int) -> int | None:
        """The function or module that a site lies in, or is."""
        for _ in range(3):
            if number not in self.sites:
                break
            if self.sites[number].kind in _SCOPES:
                return number
            number = self.sites[number].owner
        return None

    def function(self, number: int) -> Function | None:
        """None until the site and its owners are all known."""
        if number not in self._functions and (scope := self.scope(number)) is not None:
            site = self.sites[scope]
            if module := site if site.kind == Kind.MODULE else self.sites.get(site.owner):
                function = Function(site.name, module.file or None, site.line or None)
                self._functions[number] = function
        return self._functions.get(number)

    def line(self, number: int) -> int:
        """NONE for a site that stands for its whole function."""
        site = self.sites.get(number)
        return NONE if not site or site.kind in _SCOPES else site.line

    def stack(self, builder: ProfileBuilder, numbers: Iterable[int]) -> int:
        """The call path of some sites, outermost first. A statement gives its function a line.

        A table serves one builder.
        """
        path = tuple(numbers)
        if path in self._stacks:
            return self._stacks[path]
        frames: list[tuple[Function, int]] = []
        is_known = True
        for number in path:
            if number < FIRST_SITE:
                continue
            if not (function := self._functions.get(number) or self.function(number)):
                function, is_known = Function(f"<site {number}>"), False
            line = self.line(number)
            if line != NONE and frames and frames[-1][0] == function:
                frames.pop()
            frames.append((function, line))
        stack = NONE
        for function, line in frames:
            stack = builder.stack(stack, builder.row_of(function), line)
        if is_known and len(self._stacks) < _MOST_PATHS:
            self._stacks[path] = stack
        return stack
