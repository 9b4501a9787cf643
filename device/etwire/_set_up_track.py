"""The rest of a track's constructor. As with _set_up.py, its heap is freed once it has run."""

from . import _log, const
from .outlet import set_up
from .track import Cut, Reader

if False:
    from typing import Any

_TRACK_FIELD = const(5)
_MAX_TRACKS = const(31)


def start(track: "Any", name: str) -> None:
    """Give a track its number and the root's time, and the root a reader for it."""
    root = track._root
    if not isinstance(name, str) or len(name.encode()) > track._max_name_length:
        raise ValueError("bad track name")
    number = 1 + sum(isinstance(service, Reader) for service in root._services)
    if number > _MAX_TRACKS:
        raise ValueError("too many tracks")
    track._head[_TRACK_FIELD] = number
    track._reserve = len(track._log) - track._full - track._caps[0] // 20 >> 1
    track._tail = track._top = 0
    while True:  # the root's time line, which another thread may be moving
        track._epoch, track._since = root._epoch, root._since
        track._now = track._last = track._opened = root._now
        if track._epoch == root._epoch and track._since == root._since:
            break
    reader = Reader()
    reader.track, reader._root = track, root
    reader._sent, reader._next = Cut(), Cut()
    for cut in (reader._sent, reader._next):
        cut._head = list(track._head)
        cut._at = cut._tally = 0
        cut._now = cut._last = track._last
        cut._epoch = track._epoch
    reserved = set_up().reserved
    reader._held, reader._epochs, reader._ids = (reserved(track._max_open) for _ in range(3))
    reader._last = reader._epoch = 0
    reader._sends_all = reader._changed = False
    if root._gate:
        type(root._gate)(root._gate.rules, track)
    _log.run(track, _log.admit, name)  # A track is named after the first name that it announces.
    root._services = root._services + [reader]  # the root may be going through the old list
