"""The recorder of `trace` mode: a span for each call, on top of a recorder of totals.

What the tracer costs depends on how spans nest and on when it sends, so no calibration could take
it out of a span. The totals are told to skip the time that each tracer call took instead. They give
the report its corrected times, and the spans give the timeline.
"""

import etwire

from .. import extension, profiler
from . import const, probes

if False:
    from typing import Any

_FIRST_NUMBER = const(1024)  # a site's span has this name, plus the site's number
_SPARE_ENTRIES = const(8)  # for the program's own spans
_MOST_DEPTH = const(2048)
_AFTER_SEND = const(1)  # a phase of the tracer's
_RETURNED = const(2)  # events of the profiler's
_RAISED = const(3)
_CLOSE = const(4)

spanned = b""  # for each site, whether it is a span
most_tasks = 0
new_tasks: "Any" = None  # the class that gives each asyncio task a track
enter_totals: "Any" = None
leave_totals: "Any" = None
skip: "Any" = None  # the time since the latest probe is not the program's


class Spans:
    """One thread's open sites. An interrupt may enter and leave between any two statements."""

    def __init__(self, tracer: "Any") -> None:
        self.tracer = tracer
        limit = extension.open_limit(tracer)
        self.limit = limit - min(_SPARE_ENTRIES, limit // 2)
        self.depth = 0
        self.sites = [0] * 32
        self.tokens = [0] * 32  # the totals' own
        self.entries: list[Any] = [0] * 32  # past the tracer's limit, the start, inverted
        self.tasks: Any = None
        self.task_depth = -1

    def enter(self, site: int, _: int = 0) -> int:
        depth = self.depth
        if depth == len(self.sites) and not self._grow():
            return depth
        self.entries[depth] = 0
        self.sites[depth] = site
        self.depth = depth + 1
        self.tokens[depth] = token = enter_totals(site, -1)
        if spanned[site] and token >= 0:
            if depth >= self.limit:
                self.entries[depth] = ~self.tracer.clock.read()
            else:
                if depth == self.task_depth + 1 and depth:
                    self.tasks.name(_FIRST_NUMBER + site)
                self.entries[depth] = self.tracer.begin(_FIRST_NUMBER + site)
        skip()
        return depth

    def leave(self, token: int, _: int = 0) -> None:
        depth = self.depth
        if not 0 <= token < depth:
            return
        leave_totals(self.tokens[token], -2)
        while depth > token:
            depth -= 1
            entry = self.entries[depth]
            if entry and entry < 0:
                extension.log_span_since(self.tracer, _FIRST_NUMBER + self.sites[depth], ~entry)
            elif entry:
                self.tracer.end_profiling(entry)
            elif depth == self.task_depth:
                self.task_depth = -1
                self.tasks.end(False)
            self.depth = depth
        skip()

    def enter_task(self, site: int, task: "Any") -> int:
        """Until this site is left, spans go to the task's track."""
        token = self.enter(site)
        try:
            self.tasks = getattr(self.tracer, "_tasks", None) or new_tasks(self.tracer, most_tasks)
        except MemoryError:
            return token
        if not self.tasks.state and token < self.depth:
            self.tasks.begin(task)
            self.task_depth = token
        skip()
        return token

    def stack(self) -> "list[int]":
        return self.sites[: self.depth]

    def _grow(self) -> bool:
        """Only a recursion deeper than any before gets here."""
        try:
            more = [0] * (32 if self.depth < _MOST_DEPTH else 0)
            self.tokens += more
            self.entries += more
            self.sites += more  # Last, since its length is the one that counts.
        except MemoryError:
            pass
        return self.depth < len(self.sites)


class Streams:
    """Joins the profiler's stream to the tracer's: one sink, one end, and sends made together."""

    def __init__(self, tracer: "Any", guard: "Any") -> None:
        """`guard(action, argument)` calls the action as the tracer's only user."""
        self.tracer = tracer
        self.guard = guard
        self.is_wanted = self.has_failed = False

    def write(self, line: "Any") -> None:
        extension.write_bytes(self.tracer, line)

    def send(self) -> None:
        """Made within the tracer's send, the profiler's shows on the timeline as sending too."""
        self.guard(self._flush, True)

    def _flush(self, is_wanted: bool) -> None:
        if not self.is_wanted:
            self.is_wanted = is_wanted
            try:
                self.tracer.flush()
            finally:
                self.is_wanted = False
        if is_wanted and self.tracer.closed():  # The program has closed it.
            profiler.send()

    def serve(self, phase: int) -> None:
        if phase == _AFTER_SEND and self.is_wanted:
            profiler.send()

    def part(self, event: int, detail: "Any") -> None:
        if _RETURNED <= event <= _RAISED:
            self.has_failed = event == _RAISED and not isinstance(detail, SystemExit)
            probes.program_recorder.leave(0)
        if event == _CLOSE:
            self.guard(self.tracer.close, self.has_failed)
        elif event < _CLOSE:
            self.guard(self._flush, False)


def unguarded(action: "Any", argument: "Any") -> "Any":
    return action(argument)


def give_way(tracer: "Any") -> None:
    """The program believes that it makes the default tracer. With settings, it gets its own."""
    shared = etwire.default_tracer

    def default_tracer(**settings: "Any") -> "Any":
        if settings and etwire._default is tracer:
            etwire._default = None
        etwire.default_tracer = shared
        return shared(**settings)

    etwire.default_tracer = default_tracer


# Two ways to skip, for the two recorders of totals.

_MASK = const(0x3FFFFFFF)
_LAST = const(1)  # words of totals_viper's state
_UNTIL_SEND = const(4)
_SKIPPED = const(74)  # the total of the site for housekeeping, which has no other use
_HOUSEKEEPING_PRICE = const(75)
_HOUSEKEEPING = const(2)

totals: "Any" = None


def skip_in_viper() -> None:
    own = totals.current() if totals.current else totals.state
    time = totals.now() & _MASK
    skipped = time - own[_LAST] & _MASK
    own[_LAST] = time
    own[_SKIPPED] += skipped
    own[_HOUSEKEEPING_PRICE] = 1
    own[_UNTIL_SEND] = max(0, own[_UNTIL_SEND] - skipped)


def skip_in_portable() -> None:
    time = totals.now()
    if time != totals.last:
        totals.below[_HOUSEKEEPING] += time - totals.last & _MASK >> 1
        totals.last = time
