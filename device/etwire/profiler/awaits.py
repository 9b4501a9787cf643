"""Watches asyncio's tasks for an await that never ends.

No stack shows a task that is suspended. So the host wraps the awaits that may never end, each with
the number of its mark. Only a program that uses asyncio loads this.
"""

from struct import pack

from etwire import profiler
from etwire.profiler import facts

if False:
    from typing import Any

_AWAITING = 115  # a kind of record
_SENT = 5
_MILLISECONDS = 0x1FFFFFFF
_LONGEST_ROUND_MS = 1500
_MOST_WATCHED = 16  # in `sample` mode, at one mark between two sends

# For each mark: how many tasks are there, and when one last left or the first came.
# For a loop, also when it last went round. For an await, how often it was reached since a send.
_marks: "dict[int, list[int]]" = {}
# In `sample` mode, the program looks here first for the wrapper of a mark.
unwatched: "dict[int, Any]" = {}


async def awaited(mark: int, awaitable: "Any") -> "Any":
    row = _marks.get(mark) or _marks.setdefault(mark, [0, -1, -1, 0])
    if not row[0]:
        row[1] = profiler._milliseconds() & _MILLISECONDS
    row[0] += 1
    if not facts.HAS_PROBES:
        row[3] += 1
        if row[3] >= _MOST_WATCHED:
            unwatched[mark] = {}.get  # This gives its second argument, at the speed of C.
    try:
        return await awaitable
    finally:
        row[0] -= 1
        row[1] = profiler._milliseconds() & _MILLISECONDS


def polls(mark: int, goes_on: "Any") -> "Any":
    """Wraps the condition of a loop that only sleeps and asks again."""
    row = _marks.get(mark) or _marks.setdefault(mark, [0, -1, -1, 0])
    row[2] = profiler._milliseconds() & _MILLISECONDS
    if not row[0]:
        row[1] = row[2]
    row[0] = 1 if goes_on else 0
    return row[0]


class Entering:
    """Stands for a lock in an `async with`."""

    def __init__(self, mark: int, lock: "Any") -> None:
        self.key, self.value = mark, lock  # The firmware has these names already.

    def __aenter__(self) -> "Any":
        return awaited(self.key, self.value.__aenter__())

    def __aexit__(self, *args: "Any") -> "Any":
        return self.value.__aexit__(*args)


def _tell(event: int, detail: "Any") -> None:
    if not facts.HAS_PROBES:
        unwatched.clear()
    for mark, row in _marks.items():
        if not facts.HAS_PROBES:
            row[3] = 0
        if event != _SENT and row[1] >= 0:
            now = profiler._milliseconds()
            if row[2] >= 0 and now - row[2] & _MILLISECONDS > _LONGEST_ROUND_MS:
                row[0] = 0  # An exception has ended the loop, as a time-out does.
            waited = row[0] and now - row[1] & _MILLISECONDS
            profiler.put(_AWAITING, pack("<BI", mark, waited))
            if not row[0]:
                row[1] = -1  # The host knows by now that no task is there.


profiler.parts.append(_tell)
