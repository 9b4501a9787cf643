"""Lets a log use a clock that is not the firmware's `ticks_us`."""

from . import _log, const

if False:
    from typing import Any

_WINDOW = const(64)


class Watch:
    """Counts the wraps of any clock. It stands in for a coarse one of milliseconds, too."""

    def __init__(self, log: "Any", clock: "Any") -> None:
        self.log = log
        self.clock = clock
        self.now = 0
        hz, period, coarse = clock.hz, clock.period, clock.coarse
        log.update = self.update
        if coarse:
            # Counting in sixteenths of a period keeps the built-in clocks in small ints. Going
            # through text makes small ints on older firmware too.
            lap = period * coarse.hz // hz
            scale = 0 if not period else 1 if lap >> 19 else 1 << 20
            sizes = period * coarse.hz * scale // hz + 8 >> 4 or 1, period >> 4, coarse.period - 1
            self.scale, self.lap, self.sixteenth, self.top = (int(str(n)) for n in (scale,) + sizes)
            self.calm = int(str(min(lap >> 1, 1 << 29)))  # so many coarse ticks can hide no wrap
        if coarse and coarse.hz >= 1000 and not 0 < coarse.period < 1 << 20:
            log.step = int(str(-(-hz // coarse.hz)))
        else:
            log.coarse, log.fine, log.step = self.check, self.fine, 1

    def update(self, log: "Any") -> None:
        """As `_log.update`."""
        now = self.clock.read()
        ms = self.clock.coarse.read() if self.clock.coarse else 0
        log.wraps += self.clock.period and _count(self, now - log.now, ms)
        log.now = now
        log.ms = ms

    def check(self) -> int:
        """A reading within the window while the frame is young and the clock has not wrapped."""
        log = self.log
        self.now = now = self.clock.read()
        if now < log.now or now - log.opened >= log.max_age or now - log.base >> 23:
            return log.ms + _WINDOW
        if self.clock.coarse:
            if self.calm and not 0 <= self.clock.coarse.read() - log.ms < self.calm:
                return log.ms + _WINDOW
        elif not log.busy:
            log.now = now  # Only a reading below the last one shows a wrap.
        return log.ms

    def fine(self) -> int:
        """The reading that `check` took."""
        return self.now


def _count(watch: Watch, ticks: int, ms: int) -> int:
    """The wraps within a difference from the log's `now`."""
    log = watch.log
    if watch.clock.coarse:
        ms -= log.ms
        if ms < 0:
            ms = max(0, ms + watch.top + 1)
        return max(0, ms * watch.scale // watch.lap - ticks // watch.sixteenth + 8 >> 4)
    # The root may have seen wraps that passed while a track slept.
    root = getattr(log, "root", log)
    behind = root.wraps - log.wraps
    ms = root.now - log.now - ticks
    if root is log or root.busy or behind != root.wraps - log.wraps:
        return int(ticks < 0)
    return max(int(ticks < 0), behind + (ms > log.max_age))


class Guard:
    """The quick path has no room to catch what a clock raises, or a long integer. This does."""

    def __init__(self, log: "Any") -> None:
        self.log = log

    def start(self, name: "Any", chain_id: int = -1, debug_handle: int = 0) -> "Any":
        """Does `start_profiling`."""
        log = self.log
        if chain_id == -1 and not log.busy and (entry := _start(log, name)) is not None:
            return entry
        if chain_id == -1 and not hasattr(log, "root"):
            return _log.run(log, _log.start_span, name)
        return log.start_carefully(name, chain_id, debug_handle)

    def end(self, entry: "Any") -> "Any":
        """Does `end_profiling`."""
        if not self.log.busy and (result := _end(self.log, entry)) is not None:
            return result
        return entry and _log.finish(self.log, entry)

    def start_delegate(self, name: "Any", delegate_debug_index: "Any") -> "Any":
        """Does `start_profiling_delegate`."""
        name = self.log.identity(name, delegate_debug_index)
        if not self.log.busy and (entry := _start_delegate(self.log, name)) is not None:
            return entry
        return self.log.start_delegate_generally(name)


def _start_delegate(log: "Any", who: "Any") -> "Any":
    try:
        if isinstance(who, str):
            return type(log).start_delegate(log, who, -1)
        return type(log).start_delegate(log, None, who)
    except Exception:
        log.busy = None
    except BaseException:
        log.busy = None
        raise


def _start(log: "Any", name: "Any") -> "Any":
    try:
        return type(log).start(log, name)
    except Exception:  # The general path meets it again, and counts it.
        log.busy = None
    except BaseException:
        log.busy = None
        raise


def _end(log: "Any", entry: "Any") -> "Any":
    try:
        return _log.Log.end(log, entry)
    except Exception:
        return None
