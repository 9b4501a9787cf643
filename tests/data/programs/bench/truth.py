"""Each function's own time, with no probes in it.

One round of the work is run with wrappers that only note each call's arguments and caller. The
wrappers are then removed, and the noted calls are made again from a plain loop, which is timed from
outside. A function's own time is that of its calls, less that of the calls that it made.
"""

import gc
import sys
import time

now = getattr(time, "ticks_us", None) or (lambda: time.monotonic_ns() // 1000)
noted = {}  # by function and caller
running = [None]


def noting(name, function):
    def wrapper(*arguments, **keywords):
        noted.setdefault((name, running[-1]), []).append((arguments, keywords or NONE))
        running.append(name)
        try:
            return function(*arguments, **keywords)
        finally:
            running.pop()

    return wrapper


NONE = {}


def nothing(a=0, b=0, c=0, d=0, e=0, f=0, g=0, **keywords):
    pass


def nothing_plain(a=0, b=0, c=0, d=0, e=0, f=0, g=0):
    pass


def microseconds(function, calls):
    best = None
    for _ in range(2):
        gc.collect()
        began = now()
        for arguments, keywords in calls:
            try:
                function(*arguments, **keywords)
            except ValueError:
                pass
        took = now() - began
        best = took if best is None else min(best, took)
    return best


def own_times(work, names):
    """`names` has a module, a class or "", a function, and whether that is a static method."""
    originals = {}
    for module, owner, name, is_static in names:
        home = sys.modules.get(module)
        home = getattr(home, owner, None) if owner else home
        if home is not None and hasattr(home, name):
            wrap = staticmethod if is_static else lambda function: function
            key = ".".join(filter(None, (module, owner, name)))
            originals[key] = home, name, wrap, getattr(home, name)
            setattr(home, name, wrap(noting(key, originals[key][3])))
    work.step()
    for home, name, wrap, function in originals.values():
        setattr(home, name, wrap(function))
    own = {}
    for (name, caller), calls in noted.items():
        empty = nothing if calls[0][1] else nothing_plain
        took = microseconds(originals[name][3], calls) - microseconds(empty, calls)
        own[name] = own.get(name, 0) + took
        own[caller] = own.get(caller, 0) - took
    del own[None]
    return own
