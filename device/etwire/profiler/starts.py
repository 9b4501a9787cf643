"""Times the intervals between the starts of callbacks, and between the rounds of main loops.

The host gives each of them a row, and puts `row[0] and mark(row)` at its top. A mark allocates
nothing, so it may run in a hard interrupt.
"""

from array import array

from etwire import profiler

if False:
    from typing import Any

try:
    from micropython import const
except ImportError:  # CPython
    from etwire.profiler import const

_STARTS = const(85)  # a kind of record
_SENT = const(5)
# The words of a row. The count and the longest interval begin anew at each send.
_LIMIT = const(0)
_NUMBER = const(1)
_LAST = const(2)
_COUNT = const(3)
_LONGEST = const(4)
_LONGEST_END = const(5)
_LATEST = const(6)  # a ring of intervals
_KEPT = const(10)

_rows: "list[Any]" = []


def add(number: int, limit: int) -> "Any":
    """A new row. It is switched off for good if it starts `limit` times between two sends."""
    row = [0] * (_LATEST + _KEPT)
    if profiler.buffer:
        row[_LIMIT] = limit
        row[_NUMBER] = number
        row[_LAST] = -1
        if not _rows:
            profiler.parts.append(_tell)
        _rows.append(row)
    return row


def mark(row: "Any") -> None:
    now = profiler.ticks() & profiler.mask
    gap = row[_LAST]
    row[_LAST] = now
    if gap >= 0:
        gap = now - gap & profiler.mask
        row[_LATEST + row[_COUNT] % _KEPT] = gap
        row[_COUNT] += 1
        if gap >= row[_LONGEST]:
            row[_LONGEST] = gap
            row[_LONGEST_END] = now
        if row[_COUNT] == row[_LIMIT]:
            row[_LIMIT] = 0


def _tell(event: int, detail: "Any") -> None:
    for row in _rows:
        if row[_COUNT] and event != _SENT:
            words = array("i", row)
            row[_COUNT] = row[_LONGEST] = 0
            profiler.put(_STARTS, words, 4 * (_LATEST + min(_KEPT, words[_COUNT])))
