"""What `etwire profile` runs on the board after a script, and while it loads modules."""

import gc
import time

from etwire import profiler
from etwire.profiler import facts, failure

if False:
    from typing import Any

_etwire_ask: "Any" = None  # The loader puts its function here, and uses `timed_ask` instead.


def finish(error: "BaseException | None", lingers: "Any") -> None:
    """While `lingers()` holds, the script's callbacks are profiled until the host interrupts."""
    try:
        failure.raised(error)
        profiler.send(3 if error else 2, error)  # the events RAISED and RETURNED
        if facts.MAY_LINGER and lingers and not error and lingers():
            while True:
                # On the unix port, only sleep_ms lets callbacks run.
                time.sleep_ms(250) if hasattr(time, "sleep_ms") else time.sleep(0.25)
                profiler.send()
    except KeyboardInterrupt:
        pass
    try:
        # --memory has timed collections of its own. On a heap that is still full, a failed import
        # would overwrite the program's exception.
        if not facts.MEMORY and not (isinstance(error, MemoryError) and failure.measure):
            from etwire.profiler.heap_setup import time_a_collection

            time_a_collection()
    except Exception:
        pass  # There is no room for it, or the script has changed how modules are found.
    finally:
        profiler.close()


def timed_ask(request: str) -> "Any":
    """Makes the wait for a module from the host part of a send, and so overhead."""
    answer = profiler.send(1, request, _ask_during_a_send)
    return _etwire_ask(request) if type(answer) is bool else answer


def _ask_during_a_send(request: str) -> "Any":
    profiler.reserve(2 if request == "begin" else 1, 0)  # BEGINNING or LOADING
    answer = _etwire_ask(request)
    gc.collect()  # Otherwise what is loaded would lie among holes.
    if not answer:
        _fill_holes(request)
    return answer


def _fill_holes(request: str) -> None:
    """Puts garbage into the holes that loading has left, which the next collection frees again.

    Until then the program's objects lie side by side, as they do after a reset.
    """
    global _fill_holes
    if request[:4] != "read" or "_etwire_main" not in request:
        return  # The script's file has not been read to its end yet.
    _fill_holes = len  # type: ignore[assignment]  # It is needed once, and this frees its code.
    top = id((0,) * 1000)  # This is too large for a hole.
    for _ in range(2000):
        # The same operation overwrites what the C stack still has of the large one's address.
        if id((0,) * 1) > top:
            break
