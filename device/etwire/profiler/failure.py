"""Measures the heap at a MemoryError, and makes room to load `exhaustion`, which reports it.

This module stays on the heap for the whole run, and must work when the heap is full.
"""

# mypy: disable-error-code="attr-defined"
import gc
import sys

from . import facts

if facts.HAS_PROBES:
    from . import probes

if False:
    from typing import Any

# Bytes free, in use, in the largest block, in local variables, and in the largest global that was
# dropped; those in use as the script began; that global's module and name.
figures: "list[Any]" = [0, 0, 0, 0, 0, 0, "", ""]


def largest(most: int, shift: int = 3 if sys.maxsize >> 30 > 1 else 2) -> int:
    """The largest allocation of up to `most` bytes that succeeds, or -1 if it cannot be tried.

    A word has `1 << shift` bytes.
    """
    if most < 400 << shift:
        return -1  # With no room for them, these exceptions would overwrite the program's.
    gc.disable()
    low = 0
    step = most >> 6
    while most - low > 16 + (low >> 6):
        # Trying large sizes first matters on firmware whose heap grows when an allocation succeeds.
        size = max(most - step, low + most >> 1)
        step += step + 8
        try:
            ([0] * (size >> shift)).clear()  # This frees it at once.
            low = size
        except MemoryError:
            most = size
    gc.enable()
    return low


measure: "Any" = largest  # With --memory, `heap` has a better way. None once all is reported.


def raised(error: "Any") -> None:
    """Call this first when the script has raised, since any allocation may collect the evidence.

    A stale pointer in this call's own part of the C stack can keep the heap full. So the caller
    should then collect, and call this again.
    """
    if not isinstance(error, MemoryError) or not measure:
        return
    if not figures[1]:
        figures[0] = gc.mem_free()
        figures[1] = gc.mem_alloc()
        figures[2] = measure(figures[0])
        if facts.HAS_PROBES:  # The time from here on is the profiler's.
            probes.probe(8)  # This enters the site for housekeeping.
        gc.collect()
        figures[3] = gc.mem_free() - figures[0]
    # The program is over. If it holds the whole heap, its globals have to go, one at a time, which
    # also shows which of them held the most. The script's own go first.
    free = gc.mem_free()
    for is_main in (True, False):
        for key in sys.modules:
            names: Any = sys.modules[key]
            if type(names) is not type(sys):
                continue
            key = names.__name__  # The profiler's stand-ins are listed under other modules' names.
            names = getattr(names, "__dict__", ())
            if (key == "__main__") != is_main or "etwire" in key or "_etw" in key:
                continue
            # A built-in module's globals are read-only. To find that out by trying would raise an
            # exception, which on a full heap overwrites the program's.
            if not is_main and "__file__" not in names:
                continue
            for name in names:
                if "__" in name or "_etw" in name:
                    continue
                if free > 12000 and largest(3300) > 2400:
                    break
                names[name] = None
                gc.collect()
                free = gc.mem_free() - free
                if free > figures[4]:
                    figures[4] = free
                    figures[6] = key
                    figures[7] = name
                free = gc.mem_free()
    try:
        if free > 6000:
            from etwire.profiler.exhaustion import explain

            explain(error)
    except Exception:
        pass  # The program's own exception is the one to show.
