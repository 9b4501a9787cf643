"""The rest of a track's constructor. As with _set_up.py, its heap is freed once it has run."""

from . import _log, const
from .outlet import set_up
from .track import Cut, Reader, enter

if False:
    from typing import Any

_TRACK_FIELD = const(5)
_BLOCK_FIELD = const(7)
_MAX_TRACKS = const(31)


def start(log: "Any", name: str) -> None:
    """Give a track its number and the root's time, and the root a reader for it."""
    root = log.root
    if not isinstance(name, str) or len(name.encode()) > log.max_name_length:
        raise ValueError("bad track name")
    if not hasattr(root, "logs"):
        root.newest, root.logs = root.head[_BLOCK_FIELD], [root]
        (root if root.viper is None else root.viper).enter = enter
    if len(root.logs) > _MAX_TRACKS:
        raise ValueError("too many tracks")
    log.head[_TRACK_FIELD] = log.block = len(root.logs)
    log.max_age = root.max_age
    while True:  # the root's time line, which another thread may be moving
        log.wraps, log.ms = root.wraps, root.ms
        log.now = log.last = log.opened = log.base = root.now
        if log.wraps == root.wraps and log.ms == root.ms:
            break
    log.born = log.wraps
    log.record = set_up().reserved(log.ring.longest)

    reader = Reader()
    reader.log = log
    reader.sent, reader.next, reader.check = Cut(), Cut(), Cut()
    reader.sent.head, reader.next.head, reader.check.head = (list(log.head) for _ in range(3))
    for cut in (reader.sent, reader.next, reader.check):
        cut.take(log)
    reader.young = [0] * (3 * log.free)
    reader.count = reader.owed = 0
    reader.sends_all = False
    if root.gate:
        type(root.gate)(root.gate.rules, log)
    root.logs = root.logs + [log]
    _log.run(log, _log.admit, name)  # A track is named after the first name that it announces.
    root.services = root.services + [reader]  # The root may be going through the old list.
