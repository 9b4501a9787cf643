"""What is known of a run before it starts.

When the host links the profiler, it puts in the values that it knows, and drops the code that they
rule out. The rest are found here, on the board.
"""

import sys

IS_CIRCUITPYTHON = sys.implementation.name == "circuitpython"
IS_MICROPYTHON = sys.implementation.name == "micropython"
IS_CPYTHON = sys.implementation.name == "cpython"
IS_LINUX = sys.platform == "linux"
HAS_VIPER = not IS_CIRCUITPYTHON  # If this is wrong, importing viper code raises an exception.
HAS_THREADS = True  # The program may start one.
HAS_PROBES = "etwire.profiler.probes" in sys.modules  # The mode is `totals` or `trace`.
MEMORY = "etwire.profiler.heap" in sys.modules  # --memory
NEEDS_LOCK = True  # Two threads may send. On the unix port, a callback may run in any thread.
NEEDS_ENCODER = True  # The mode has not set `profiler.encode` to one of its own.
FRAME_BYTES = 384  # the most that a record can hold
MAY_LINGER = True  # The script may leave callbacks running when it returns.

# The host sets the rest for a program that has probes.
IS_TRACE = False  # The mode is `trace`.
IS_INLINE = False  # The probes have the inline form, which needs the polled recorder.
IS_DEPLOYED = False  # No host runs the program, so it ends its own session.
HAS_IMPORTS = HAS_RESETS = HAS_DELEGATION = HAS_TASKS = False  # It has probes for these.
HAS_SMALL_STACKS = False  # It may start threads with stacks whose overflow unix does not catch.
# Sites are numbered in this order: those that are never announced, those that are announced before
# their first run, waits, and calls that may never return.
FIRST_ANNOUNCED = FIRST_WAIT = FIRST_BLOCKING = SITES = 0
NAMES = b""  # a line for each site, unless the host has them
SPANNED = b""  # in `trace` mode: for each site, whether it is a span
MAX_TASKS = 0  # likewise: how many asyncio tasks get a track
FRAMES: "dict[int, int]" = {}  # with --memory: the blocks of heap that a site's call frame takes
