"""The recorder of `trace` mode: a span for each call, on top of a recorder of totals.

What the tracer costs depends on how spans nest and on when it sends, so no calibration could take
it out of a span. The totals are told to skip the time that each tracer call took instead. They give
the report its corrected times, and the spans give the timeline.
"""

import etwire

from .. import extension, profiler
from . import const, facts, probes
from .totals_skipping import skip

if facts.HAS_TASKS:
    from ..probe_tasks import Tasks

if False:
    from typing import Any

_FIRST_NUMBER = const(1024)  # a site's span has this name, plus the site's number
_SPARE_ENTRIES = const(8)  # for the program's own spans
_MOST_DEPTH = const(2048)
_TOTALS_DEEPEST = const(24)
_NO_TASK = const(-2)  # as a depth
_STACK_NEEDED = const(11)  # Python frames, for a send
_COUNT = const(1)  # bits of a probe's code
_LEAVE = const(2)
_RETURNED = const(2)  # events of the profiler's
_RAISED = const(3)
_CLOSE = const(4)

spanned = b""  # for each site, whether it is a span


class Spans:
    """One thread's open sites. An interrupt may enter and leave between any two statements."""

    def __init__(self, tracer: "Any") -> None:
        self.tracer = tracer
        limit = extension.open_limit(tracer)
        self.limit = limit - min(_SPARE_ENTRIES, limit // 2)
        self.usual_depth = min(self.limit, _TOTALS_DEEPEST)
        self.depth = 0
        self.sites = [0] * 32
        # Each span's entry or, past the tracer's limit of open spans, its start with the bits
        # inverted.
        self.entries: list[Any] = [0] * 32
        self.tasks: Any = None
        self.task_depth = _NO_TASK

    def probe(self, code: int) -> int:
        """The usual cases are written out here, as each further call would add to their cost."""
        token = probes.probe(code)
        if code & _LEAVE:
            depth = code >> 3
            if depth + 1 == self.depth and self.entries[depth] > 0:
                self.tracer.end_profiling(self.entries[depth])
                self.entries[depth] = 0
                self.depth = depth
            else:
                self._leave(depth)
        elif code & _COUNT:
            return token
        else:
            depth = token >> 3
            if depth < self.usual_depth and depth - 1 != self.task_depth and spanned[code >> 2]:
                self.depth = depth + 1
                self.entries[depth] = self.tracer.begin(_FIRST_NUMBER + (code >> 2)) or 0
            else:
                token = self._enter(code >> 2, depth) << 3 | _LEAVE
        skip()
        return token

    def _enter(self, site: int, depth: int) -> int:
        if depth >= _TOTALS_DEEPEST:
            depth = max(depth, self.depth)
            if depth == len(self.sites) and not self._grow():
                return depth
        self.depth = depth + 1
        if spanned[site]:
            if depth >= self.limit:
                self.sites[depth] = site
                self.entries[depth] = ~self.tracer.clock.read()
            else:
                if depth == self.task_depth + 1:
                    self.tasks.name(_FIRST_NUMBER + site)
                self.entries[depth] = self.tracer.begin(_FIRST_NUMBER + site) or 0
        return depth

    def _leave(self, kept: int) -> None:
        depth = self.depth
        while depth > kept:
            depth -= 1
            entry, self.entries[depth] = self.entries[depth], 0
            if entry < 0:
                extension.log_span_since(self.tracer, _FIRST_NUMBER + self.sites[depth], ~entry)
            elif entry:
                self.tracer.end_profiling(entry)
            elif depth == self.task_depth:
                self.task_depth = _NO_TASK
                self.tasks.end(False)
            self.depth = depth

    def enter_task(self, code: int, task: "Any") -> int:
        """Until this site is left, spans go to the task's track."""
        token = self.probe(code)
        try:
            self.tasks = getattr(self.tracer, "_tasks", None) or Tasks(self.tracer, facts.MAX_TASKS)
        except MemoryError:
            return token
        if not self.tasks.state and token >> 3 < self.depth:
            self.tasks.begin(task)
            self.task_depth = token >> 3
        skip()
        return token

    def _grow(self) -> bool:
        """Only a recursion deeper than any before gets here."""
        try:
            more = [0] * (32 if self.depth < _MOST_DEPTH else 0)
            self.entries += more
            self.sites += more
        except MemoryError:
            pass
        return self.depth < len(self.sites)


class Streams:
    """Joins the profiler's stream to the tracer's: one sink, one end, and sends made together."""

    def __init__(self, tracer: "Any", guard: "Any") -> None:
        """`guard(action, argument)` calls the action as the tracer's only user."""
        self.tracer = tracer
        self.guard = guard
        self.is_sending = self.has_failed = False

    def write(self, line: "Any") -> None:
        extension.write_bytes(self.tracer, line)

    def send(self) -> None:
        try:
            probes.find_room(_STACK_NEEDED)
        except Exception:
            return
        self.guard(self._send_both, None)

    def _send_both(self, unused: None) -> None:
        """One after the other, since a board's stack has no room for one send inside another."""
        if not self.is_sending and (self.tracer.closed() or not extension.is_busy(self.tracer)):
            self.is_sending = True
            try:
                self.tracer.flush()
                profiler.send()
            finally:
                self.is_sending = False

    def _flush(self, unused: None) -> None:
        self.tracer.flush()

    def part(self, event: int, detail: "Any") -> None:
        if _RETURNED <= event <= _RAISED:
            self.has_failed = event == _RAISED and not isinstance(detail, SystemExit)
            probes.program_probe(_LEAVE)
        if event == _CLOSE:
            self.guard(self.tracer.close, self.has_failed)
        elif event < _CLOSE and not self.is_sending:
            self.guard(self._flush, None)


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
