"""ExecuTorch's ETDumpFilter, with fixed caps."""

from . import ure
from .error import Error

if False:
    from typing import Any


class ETDumpFilter:
    """Patterns and a range of ids. As a delegate output filter, a match means drop."""

    MAX_REGEX_PATTERNS = 8
    MAX_PATTERN_LENGTH = 64

    def __init__(self) -> None:
        self._patterns: list[Any] = []
        self._start = self._end = 0
        self._users: list[Any] = []  # they cache its answers

    def add_regex(self, pattern: str) -> "bool | Error":
        """Match the names that a pattern matches as a whole."""
        if len(self._patterns) >= self.MAX_REGEX_PATTERNS:
            return Error.OutOfResources
        if not isinstance(pattern, str) or len(pattern) >= self.MAX_PATTERN_LENGTH:
            return Error.InvalidArgument
        try:
            self._patterns.append(ure._compile_whole(pattern))
        except ValueError:
            return Error.InvalidArgument
        return self._changed()

    def set_debug_handle_range(self, start: int, end: int) -> "bool | Error":
        """Match the ids in [start, end), instead of the range set before."""
        if not (isinstance(start, int) and isinstance(end, int) and 0 <= start < end):
            return Error.InvalidArgument
        self._start = start
        self._end = end
        return self._changed()

    def get_n_regex(self) -> int:
        """How many patterns it has."""
        return len(self._patterns)

    def filter(self, name: "str | None", delegate_debug_index: int) -> "bool | Error":
        """Whether it matches. With no patterns every name does; with no range, every id."""
        if not isinstance(delegate_debug_index, int):
            return Error.InvalidArgument
        if name is None and delegate_debug_index != -1:
            return not self._end or self._matches(None, delegate_debug_index)
        if isinstance(name, str) and delegate_debug_index == -1:
            return not self._patterns or self._matches(name, -1)
        return Error.InvalidArgument

    def _matches(self, name: "str | None", delegate_id: int) -> bool:
        if name is None:
            return self._start <= delegate_id < self._end
        return self._matches_name(name)

    def _matches_name(self, name: str) -> bool:
        for pattern in self._patterns:  # noqa: SIM110  (a generator would allocate)
            if pattern.fullmatch(name):
                return True
        return False

    def _changed(self) -> bool:
        for user in self._users:
            user.apply()
        return True
