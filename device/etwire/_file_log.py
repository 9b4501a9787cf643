"""A file that is committed to storage as it grows, and may keep only its newest data.

A file system forgets whatever was written since the last commit when the power goes, and each
commit wears the flash. docs/field-logs.md gives the figures.
"""

import os

from . import const

if False:
    from typing import Any

try:
    from time import ticks_ms  # type: ignore[attr-defined]
except ImportError:
    try:
        from supervisor import ticks_ms
    except ImportError:  # CPython
        from time import monotonic_ns

        def ticks_ms() -> int:
            return monotonic_ns() // 1000000


_MASK = const(0x1FFFFFFF)
_FIRST_AGE_MS = const(250)
_LINE_FEED = const(10)


class FileLog:
    """With `keep_bytes`, the file becomes `path.old` at half that size, and a new one begins."""

    def __init__(
        self, path: str, keep_bytes: "int | None", commit_ms: "int | None", opener: "Any" = open
    ) -> None:
        for name, value, least in (("keep_bytes", keep_bytes, 2048), ("commit_ms", commit_ms, 0)):
            if value is not None and not (isinstance(value, int) and least <= value <= _MASK):
                raise ValueError("bad " + name)
        self.opener = opener
        self.file = opener(path, "ab")
        self.path = path
        self.size = os.stat(path)[6]
        self.most = keep_bytes and keep_bytes // 2
        self.commit_ms = _MASK if commit_ms is None else commit_ms
        # Commits start out frequent, so that a boot which is cut short early still leaves a log.
        self.age_ms = _MASK if commit_ms is None else min(commit_ms, _FIRST_AGE_MS)
        self.committed_at = ticks_ms()
        self.has_news = False
        self.is_writing = False  # Whatever interrupts a write must leave the file alone.

    def write(self, data: "Any", at: "Any" = None, count: "Any" = None) -> "Any":
        """Like a firmware's streams, it also takes a length, or an offset and a length."""
        if count is None and at is not None:
            count, at = at, 0
        self.is_writing = True  # After an exception it stays so, until a write succeeds.
        self._make_room(len(data) if count is None else count)
        count = self.file.write(data) if at is None else self.file.write(data, at, count)
        if count:
            self._wrote(count, data[(at or 0) + count - 1] == _LINE_FEED)
        self.is_writing = False
        return count

    def _wrote(self, count: int, ends_frame: bool) -> None:
        self.size += count
        self.has_news = True
        if ends_frame and self.is_due(0):
            self.flush()

    def is_due(self, ahead_ms: int) -> bool:
        """Whether a commit will be due in so many milliseconds."""
        return self.has_news and (ticks_ms() - self.committed_at & _MASK) >= self.age_ms - ahead_ms

    def flush(self) -> None:
        """Commit what has been written."""
        if self.has_news:
            self.has_news = False
            self.committed_at = ticks_ms()
            self.age_ms = min(self.age_ms + (self.age_ms >> 2), self.commit_ms)
            self.file.flush()

    def _make_room(self, count: int) -> None:
        if self.most and self.size and self.size + count > self.most:
            self._turn_over()

    def _turn_over(self) -> None:
        """Whichever step the power fails at, one of the two files holds the newest data."""
        old = self.path + ".old"
        self.file.close()
        for step, paths in ((os.remove, (old,)), (os.rename, (self.path, old))):
            try:
                step(*paths)
            except OSError:
                pass  # There is no such file yet, or an earlier attempt got this far.
        self.file = self.opener(self.path, "wb")
        self.size = 0
