"""The clock and the console where there is no `time.ticks_us`: CircuitPython, and CPython."""

import sys
import time

if False:
    from typing import Any

write: "Any" = sys.stdout.write
CLOCK: "Any"

try:
    from supervisor import ticks_ms

    CLOCK = ticks_ms, 1000, 29
except ImportError:

    def ticks_ms() -> int:
        return time.monotonic_ns() // 1000000

    CLOCK = lambda: time.monotonic_ns() // 1000, 1000000, 30
    write = lambda line: print(str(line, "ascii"), end="", flush=True)  # noqa: E731

try:
    from usb_cdc import console

    # CircuitPython's sys.stdout blocks forever on a port that is open but not read.
    console.write_timeout = 0.25
    write = console.write
except (ImportError, AttributeError):
    pass
