"""What is known of a run before it starts.

When the host links the profiler, it puts in the values that it knows, and drops the code that they
rule out. The rest are found here, on the board.
"""

import sys

IS_CIRCUITPYTHON = sys.implementation.name == "circuitpython"
IS_MICROPYTHON = sys.implementation.name == "micropython"
IS_LINUX = sys.platform == "linux"
IS_ARM = 4 <= getattr(sys.implementation, "_mpy", 0) >> 10 & 15 <= 8
HAS_VIPER = not IS_CIRCUITPYTHON  # If this is wrong, importing viper code raises an exception.
HAS_THREADS = True  # The program may start one.
HAS_PROBES = "etwire.profiler.probes" in sys.modules  # The mode is `totals` or `trace`.
MEMORY = "etwire.profiler.heap" in sys.modules  # --memory
NEEDS_ENCODER = True  # The mode has not set `profiler.encode` to one of its own.
MAY_LINGER = True  # The script may leave callbacks running when it returns.
