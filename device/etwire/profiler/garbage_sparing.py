"""With --memory and no allocator's counter: measures what a few calls allocate.

`gc.mem_alloc()` counts the whole heap, which takes milliseconds. So a probe does no more than look
whether its site is `watched`. If it is, and there is time to spare, that call gets two stretches
measured: from its entry to the next probe, and from its exit to the next probe. The host scales
them up by the count of calls. A stretch lies between two probes, so it has none of their garbage.

On MicroPython a large call frame is on the heap, where a reading would count it. So the functions
that are running during a reading must stay small.
"""

# mypy: disable-error-code="attr-defined"
import gc
from array import array

from .. import profiler
from . import const, facts, probes, ram

if facts.HAS_VIPER:
    from . import totals_viper
else:
    from . import totals_polled
if facts.HAS_THREADS:
    from . import totals_threads

if False:
    from typing import Any

_STRETCHES = const(93)  # a kind of record
_SENT = const(5)
_LEAVE = const(2)  # a bit of a probe's code
_FIRST_SITE = const(3)
_MILLISECONDS = const(0x1FFFFFFF)
_MICROSECONDS = const(0x3FFFFFFF)
_TOKEN = const(6)  # words of totals_viper's state
_LAST = const(7)
_STACK = const(11)
_ENTRY = const(0)  # what begins a stretch
_EXIT = const(1)
_IN_FIRST_CALL = const(2)
_LOG_WORDS = const(72)  # three for each stretch

# Readings are paid for from a credit, in milliseconds of the program's time.
_PRICE = const(25)  # of a millisecond of reading
_FIRST_CREDIT = const(2500)
_MOST_CREDIT = const(3000)
_OVERDRAFT = const(1000)  # for a site that has been called before, and never measured
# Code that runs only once is measured only with this much to spare.
_FOR_A_FIRST_CALL = const(1500)
# The better a site is known, the more of the credit and of the log it must leave to the others.
_RESERVE_STEP = const(40)
_BEST_KNOWN = const(60)
# Below this, a spoilt measurement is taken again on the overdraft. Each try adds to what is known,
# so a site whose calls are always spoilt soon stops.
_HARDLY_KNOWN = const(7)

watched = [0] * facts.SITES
_all = [0] * _FIRST_SITE + [1] * (facts.SITES - _FIRST_SITE)
_watched_before = watched[:]  # While a stretch is open, every site is watched.
_known = bytearray(facts.SITES)  # 0 before a site's first call; it rises with each measurement
_is_spoilt = bytearray(facts.SITES)  # A site is owed another measurement.
_exits = bytearray(facts.SITES)  # for a call that is being measured, what its exit will begin
_log = array("i", range(_LOG_WORDS))
_logged = _event = _owner = _reading = _credited_at = 0  # `_event` is 0 unless a stretch is open
_credit = _FIRST_CREDIT
_chance = _usual_ms = 1
_probe: "Any"
_frames: "dict[int, int]"


def start(frames: "dict[int, int]") -> None:
    """`frames` has the blocks of heap that a site's call frame takes."""
    global _probe, _frames
    _frames = frames
    _probe, probes.program_probe = probes.program_probe, _plain_probe


def begin() -> None:
    global _credited_at
    if facts.IS_CIRCUITPYTHON and facts.IS_TRACE:
        _hide_the_clock()
    _credited_at = probes.ticks_ms()
    watched[:] = _all
    profiler.parts.append(_tell)


def _hide_the_clock() -> None:
    """The tracer's clock allocates, and a main loop's mark reads it between two probes."""
    read = profiler.ticks
    size = -1
    while size < 0:
        size = gc.mem_alloc()
        read()
        size = gc.mem_alloc() - size

    def ticks() -> int:
        global _reading
        _reading += size
        return read()

    profiler.ticks = ticks


def switch(site: int) -> int:
    """The profiler is about to work between two probes. Gives the site that is running."""
    _close(_owner)
    return _running()


def _plain_probe(code: int, watched: "Any" = watched) -> int:
    site = _running() if code & _LEAVE else code >> 2
    if site >= facts.SITES or not watched[site] or facts.HAS_THREADS and totals_threads.number():
        return _probe(code)
    # The call's own frame comes before its entry and goes after its exit, so it is no garbage.
    frame = _frames.get(site, 0) * 4 * ram.WORD
    _close(_owner, 0 if code & _LEAVE else frame)
    token = _probe(code)
    _after_exit(site, frame) if code & _LEAVE else _after_entry(site, _running())
    return token


# For a site that is watched, inline probes call these three. See the host's program/watching.py.


def enter_watched(site: int, time: int) -> int:
    _close(_owner)
    totals_polled.enter(site, totals_polled.now())
    try:
        _after_entry(site, site)
    except BaseException:  # It is Ctrl-C, and the caller has not reached its `try`.
        del totals_polled.stack[-1]
        raise
    return time


def leaf_watched(site: int) -> None:
    _close(_owner)
    totals_polled.charge(-1, totals_polled.now())
    _after_entry(site, site)


def end_watched(site: int, began: int) -> None:
    _close(site)
    totals_polled.end(site, began)
    _after_exit(site)


def _running() -> int:
    if facts.HAS_VIPER:
        return totals_viper.state[_STACK + (totals_viper.state[_TOKEN] >> 3 << 1)] >> 2
    return totals_polled.stack[-1]


def _after_entry(site: int, owner: int) -> None:
    global _chance
    if facts.HAS_TASKS:
        _exits[site] = 0  # Its task may have been suspended since, which the exit did not show.
    known = _known[site]
    _known[site] = known or 1
    if _is_spoilt[site]:
        known = 1
    _chance = (_chance * 75 + 74) % 65537
    needed = known * _RESERVE_STEP if known > 1 else -_OVERDRAFT if known else _FOR_A_FIRST_CALL
    if _credit < needed or _logged + known > _LOG_WORDS - 6:
        watched[site] = _exits[site] or not known
    elif known < 2 or not _chance & 48:  # Chance keeps it from being the same call of each round.
        first = 0 if known else _IN_FIRST_CALL
        _exits[site], _is_spoilt[site] = _EXIT | first, 0
        _open(site << 2 | _ENTRY | first, owner)


def _after_exit(site: int, frame: int = 0) -> None:
    global _reading
    event, _exits[site] = _exits[site], 0
    if event and _logged < _LOG_WORDS:
        _open(site << 2 | event, _running())
        _reading -= frame


def _open(event: int, owner: int) -> None:
    global _event, _owner, _reading
    try:
        _watched_before[:] = watched
        watched[:] = _all
        _reading = _heap_in_use()
        _event, _owner = event, owner
    except Exception:  # The heap is locked, or the stack is full.
        pass


def _close(owner: int, frame: int = 0) -> None:
    if _event:
        try:
            _note(owner, _heap_in_use() - _reading - frame)
        except Exception:
            pass


def _note(owner: int, size: int) -> None:
    """`size` is negative if a collection or a send has spoilt the measurement."""
    global _event, _logged
    event, _event = _event, 0
    if event:  # An interrupt may have closed it.
        _log[_logged], _log[_logged + 1], _log[_logged + 2] = event, owner, size
        _logged += 3
        if size < 0 and _known[event >> 2] < _HARDLY_KNOWN:
            _is_spoilt[event >> 2] = 1
        # What allocates is worth measuring more often.
        _known[event >> 2] = min(_BEST_KNOWN, _known[event >> 2] + (1 if size else 2))
        watched[:] = _watched_before


def _heap_in_use() -> int:
    """The time that this takes is kept out of the program's."""
    global _credit, _usual_ms
    began = probes.ticks_ms()
    if facts.HAS_VIPER:
        before = totals_viper.ticks_us()
    used = gc.mem_alloc()
    while facts.IS_INLINE and probes.ticks_ms() == began:
        pass  # An inline exit calls nothing unless the millisecond has changed.
    taken = probes.ticks_ms() - began & _MILLISECONDS
    _usual_ms = min(
        taken or 1, 2 * _usual_ms
    )  # One reading that was interrupted counts for little.
    _credit -= _PRICE * _usual_ms
    if facts.HAS_VIPER:
        before = totals_viper.ticks_us() - before & _MICROSECONDS
        totals_viper.state[_LAST] = totals_viper.state[_LAST] + before & _MICROSECONDS
    else:
        totals_polled.last = totals_polled.last + taken & _MILLISECONDS
    return used


def _tell(event: int, detail: "Any") -> None:
    global _credit, _credited_at, _logged
    if event != _SENT:
        _note(_owner, -1)
        passed = probes.ticks_ms() - _credited_at & _MILLISECONDS
        _credited_at = _credited_at + passed & _MILLISECONDS
        _credit = min(_MOST_CREDIT, _credit + passed)
        if probes.notice <= 0:
            watched[:] = _all
            count, _logged = _logged, 0
            profiler.put(_STRETCHES, _log, 4 * count)
