"""What test programs on a board share."""

import gc
import sys


def use_portable_path():
    """Call before importing etwire."""
    sys.modules["etwire._fast"] = sys


def has_viper():
    try:
        from etwire._fast import Viper
    except Exception:
        return False
    return bool(Viper)


def fix_boot(number):
    """Give every later tracer this boot id."""
    import etwire

    def on_open(tracer):
        tracer._log.boot = number

    etwire.on_open = on_open


class FakeTime:
    """A clock that moves when told to, and allocates nothing while its readings are small."""

    def __init__(self, hz=10**6, period=0, ticks=0, coarse=False):
        from etwire import Clock

        self.hz, self.period, self.ticks = hz, period, ticks
        self.ms = self.rest = 0
        slow = Clock(lambda: self.ms, 1000, 1 << 30) if coarse else None
        self.clock = Clock(lambda: self.ticks, hz, period, slow)
        self.top = period - 1

    def advance(self, ticks):
        if self.period and ticks > self.top - self.ticks:
            self.ticks = (
                (ticks - (self.top - self.ticks) - 1) % self.period
                if ticks > self.top
                else ticks - (self.top - self.ticks) - 1
            )
        else:
            self.ticks += ticks
        self.rest += ticks % (self.hz // 1000)
        self.ms = (
            self.ms + ticks // (self.hz // 1000) + self.rest // (self.hz // 1000)
        ) & 0x3FFFFFFF
        self.rest %= self.hz // 1000


def allocated_by(work):
    """Bytes that a second `work()` allocates. Each counter misses something, so all are read."""
    import micropython

    total = getattr(micropython, "mem_total", gc.mem_alloc)
    work()
    gc.disable()
    before = total()
    work()
    count = total() - before
    gc.enable()
    if not count:
        micropython.heap_lock()
        try:
            work()
        finally:
            micropython.heap_unlock()
    return count
