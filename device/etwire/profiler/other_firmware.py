"""A clock of milliseconds where `time` has none. Also CPython's own clock and console."""

import time

try:
    from supervisor import ticks_ms
except ImportError:

    def ticks_ms() -> int:
        return time.monotonic_ns() // 1000000


def write(line: bytes) -> None:
    print(str(line, "ascii"), end="", flush=True)


CLOCK = lambda: time.monotonic_ns() // 1000, 1000000, 30
