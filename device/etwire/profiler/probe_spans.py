"""The recorder of `trace` mode: a span for each call, on top of a recorder of totals.

What the tracer costs depends on how spans nest and on when it sends, so no calibration could take
it out of a span. The totals are told to skip the time that each tracer call took instead. They give
the report its corrected times, and the spans give the timeline.
"""

import etwire

from .. import extension, profiler
from . import const, facts, probes
from .totals_skipping import skip

if facts.HAS_VIPER:
    from . import totals_viper
else:
    from . import totals_polled
if facts.HAS_TASKS:
    from ..probe_tasks import Tasks

if False:
    from typing import Any

_FIRST_NUMBER = const(1024)  # a site's span has this name, plus the site's number
_SPARE_ENTRIES = const(8)  # for the program's own spans
_MOST_DEPTH = const(2048)
_TOTALS_DEEPEST = const(24)
_GROWTH = const(32)  # depths
_LAST = const(7)  # the word of totals_viper's state that has the time of the latest probe
_NO_TASK = const(-2)  # as a depth
# A send is deepest when a part has filled a frame, and the sink writes that. It takes as much stack
# as this many small Python frames. An announcement fills no frame, and so takes fewer.
_STACK_NEEDED = const(15)
_STACK_NEEDED_ON_CIRCUITPYTHON = const(20)
_LESS_TO_ANNOUNCE = const(4)
_COUNT = const(1)  # bits of a probe's code
_LEAVE = const(2)
_LEAVE_NOTHING = const(0xFFFFA)  # a token that is deeper than any stack
_RETURNED = const(2)  # events of the profiler's
_RAISED = const(3)
_CLOSE = const(4)

spanned = b""  # for each site, whether it is a span


class Spans:
    """One thread's open sites. An interrupt may enter and leave between any two statements."""

    def __init__(self, tracer: "Any") -> None:
        self.tracer = tracer
        self.begin, self.end = tracer.begin, tracer.end_profiling
        self.quick = extension.quick_begin(tracer)
        limit = extension.open_limit(tracer)
        self.limit = limit - min(_SPARE_ENTRIES, limit // 2)
        self.sites = [0] * _GROWTH
        # For each depth: None if nothing is open, 0 for a site that is no span, or the span's
        # entry. Past the tracer's limit of open spans, it is the start with the bits inverted.
        self.entries: list[Any] = [None] * _GROWTH
        self.tasks: Any = None
        self.task_depth = _NO_TASK
        self.probe = _probe_of(self)

    def enter(self, site: int, depth: int) -> int:
        """Gives the token. `depth` is that of the totals, whose stack is shorter."""
        if depth >= _TOTALS_DEEPEST:
            depth = self._top(depth)
            if depth + 1 >= len(self.sites) and not self._grow():
                return depth << 3 | _LEAVE
        self.entries[depth] = 0
        if spanned[site]:
            if depth >= self.limit:
                self.sites[depth] = site
                self.entries[depth] = ~self.tracer.clock.read()
            else:
                if depth == self.task_depth + 1:
                    self.tasks.name(_FIRST_NUMBER + site)
                site += _FIRST_NUMBER
                self.entries[depth] = facts.HAS_VIPER and self.quick(site) or self.begin(site) or 0
        return depth << 3 | _LEAVE

    def leave(self, token: int) -> None:
        probes.probe(_LEAVE_NOTHING)  # This ends the program's stretch.
        depth = self._top(token >> 3)
        while depth > token >> 3:
            depth -= 1
            entry = self.entries[depth] or 0
            if entry < 0:
                extension.log_span_since(self.tracer, _FIRST_NUMBER + self.sites[depth], ~entry)
            elif entry:
                self.end(entry)
            elif depth == self.task_depth:
                self.task_depth = _NO_TASK
                self.tasks.end(False)
            self.entries[depth] = None
        skip()
        probes.probe(token)

    def enter_task(self, code: int, task: "Any") -> int:
        """Until this site is left, spans go to the task's track."""
        token = self.probe(code)
        try:
            self.tasks = getattr(self.tracer, "_tasks", None) or Tasks(self.tracer, facts.MAX_TASKS)
        except MemoryError:
            return token
        if not self.tasks.state and self.entries[token >> 3] is not None:
            self.tasks.begin(task)
            self.task_depth = token >> 3
        skip()
        return token

    def _top(self, depth: int) -> int:
        """The first depth from this one on at which nothing is open."""
        while depth < len(self.sites) and self.entries[depth] is not None:
            depth += 1
        return depth

    def _grow(self) -> bool:
        """Only a recursion deeper than any before gets here."""
        if len(self.sites) >= _MOST_DEPTH:
            return False
        try:
            self.entries += [None] * _GROWTH
            self.sites += [0] * _GROWTH
        except MemoryError:
            return False
        return True


def _probe_of(spans: Spans) -> "Any":
    """The usual cases are written out in the probe, and what they need is in its arguments."""

    def probe(
        code: int,
        spans: Spans = spans,
        entries: "Any" = spans.entries,
        usual_depth: int = min(spans.limit, _TOTALS_DEEPEST),
    ) -> int:
        if code & _LEAVE:
            # A depth is cleared before the totals give it up, as a callback may then take it.
            depth = code >> 3
            if depth < usual_depth and entries[depth + 1] is None and depth != spans.task_depth:
                token = entries[depth]
                entries[depth] = None
                probes.probe(code)
                if token:
                    spans.end(token)
            else:
                spans.leave(code)
            token = code
        else:
            token = probes.probe(code)
            if code & _COUNT:
                return token
            depth = token >> 3
            if depth < usual_depth and spans.task_depth < 0 and spanned[code >> 2]:
                code = _FIRST_NUMBER + (code >> 2)
                entries[depth] = facts.HAS_VIPER and spans.quick(code) or spans.begin(code) or 0
            else:
                token = spans.enter(code >> 2, depth)
        if facts.HAS_THREADS:  # The other two branches are `skip` too, without its call.
            skip()
        elif facts.HAS_VIPER:
            totals_viper.state[_LAST] = totals_viper.ticks_us()
        else:
            totals_polled.last = totals_polled.now()
        return token

    return probe


class Streams:
    """Joins the profiler's stream to the tracer's: one sink, one end, and sends made together."""

    def __init__(self, tracer: "Any", guard: "Any") -> None:
        """`guard(action, argument)` calls the action as the tracer's only user."""
        self.tracer = tracer
        self.guard = guard
        self.is_sending = self.has_failed = False

    def write(self, line: "Any") -> None:
        extension.write_bytes(self.tracer, line)

    def send(self, is_guarded: "Any" = not facts.HAS_THREADS) -> None:
        """One after the other, since a board's stack has no room for one send inside another.

        CircuitPython's has none to spare for the guard either, which only threads need.
        """
        try:
            probes.find_room(
                (_STACK_NEEDED_ON_CIRCUITPYTHON if facts.IS_CIRCUITPYTHON else _STACK_NEEDED)
                - (_LESS_TO_ANNOUNCE if probes.notice > 0 else 0)
            )
        except Exception:
            return
        if not is_guarded:
            self.guard(self.send, True)
        elif not self.is_sending and (self.tracer.closed() or not extension.is_busy(self.tracer)):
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
