"""Measures the heap at a MemoryError, and makes room to load `exhaustion`, which reports it.

This module stays on the heap for the whole run, and must work when the heap is full.
"""

# mypy: disable-error-code="attr-defined"
import gc
import sys

if False:
    from typing import Any

used = 0  # bytes, as the script began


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
        # Coming from above matters where a success makes the heap grow.
        size = max(most - step, low + most >> 1)
        step += step + 8
        try:
            ([0] * (size >> shift)).clear()  # This frees it at once.
            low = size
        except MemoryError:
            most = size
    gc.enable()
    return low


measure: "Any" = largest  # With --memory, `heap` has a better way.


def raised(error: "Any") -> None:
    """Call this first when the script has raised, since any allocation may collect the evidence."""
    if isinstance(error, MemoryError):
        free = gc.mem_free()
        size = gc.mem_alloc()
        block = measure(free)
        gc.collect()
        left = last = gc.mem_free()
        most = 0
        module = name = ""
        # The program is over. If it holds the whole heap, its globals have to go, one at a time,
        # which also shows which of them held the most. The script's own go first.
        for is_main in (True, False):
            for key in sys.modules:
                names: Any = getattr(sys.modules[key], "__dict__", ())
                for item in names if (key == "__main__") == is_main else ():
                    if "__" in item or "etwire" in item or "etwire" in key:
                        continue
                    if last > 12000 and largest(3300) > 2400:
                        break
                    names[item] = None
                    gc.collect()
                    last = gc.mem_free() - last
                    if last > most:
                        most = last
                        module = key
                        name = item
                    last = gc.mem_free()
        try:
            from etwire.profiler.exhaustion import explain

            explain(error, (free, block, size, left - free, most, used), module + "\0" + name)
        except Exception:
            pass  # The program's own exception is the one to show.
