"""Names the spans of a deployed copy, which has no host to do that."""

from .. import extension
from . import const, facts

if False:
    from typing import Any

_FIRST_NUMBER = const(1024)
_FIRST_SITE = const(3)
_BEFORE_SEND = const(0)
_CLOSING = const(5)


class Names:
    """A service of the tracer: all names at the start and the end, and one now and then."""

    def __init__(self, tracer: "Any") -> None:
        self.tracer = tracer
        self.at = self.sends = 0
        self.site = _FIRST_SITE
        self.is_writing_all = False
        extension.add_service(tracer, self)
        extension.run(tracer, self._write_all)

    def serve(self, phase: int) -> None:
        if phase == _CLOSING:
            self._write_all(self.tracer, None)
        elif phase == _BEFORE_SEND and not self.is_writing_all:
            self.sends ^= 1
            if self.sends and extension.has_room(self.tracer, 110):
                self._write_next()

    def _write_all(self, tracer: "Any", unused: None) -> bool:
        self.is_writing_all = True
        for _ in range(facts.NAMES.count(b"\n")):
            extension.make_room(tracer)
            self._write_next()
        self.is_writing_all = False
        return bool(extension.make_room(tracer))

    def _write_next(self) -> None:
        """A site's line holds two numbers, its name, and then perhaps a tab and a file."""
        names = facts.NAMES
        line_end = names.find(b"\n", self.at)
        if facts.SPANNED[self.site]:
            start = names.find(b" ", names.find(b" ", self.at) + 1) + 1
            end = names.find(b"\t", start, line_end)
            size = (line_end if end < 0 else end) - start
            extension.write_name(self.tracer, _FIRST_NUMBER + self.site, names, start, size)
        self.at, self.site = line_end + 1, self.site + 1
        if self.at == len(names):
            self.at, self.site = 0, _FIRST_SITE
