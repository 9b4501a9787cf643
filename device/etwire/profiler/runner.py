"""What `etwire profile` runs on the board after a script, and while it loads modules."""

import gc
import time

from etwire import profiler
from etwire.profiler import facts, failure

if False:
    from typing import Any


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
        if not facts.MEMORY:  # That has timed collections of its own.
            from etwire.profiler.heap_setup import time_a_collection

            time_a_collection()
    except Exception:
        pass  # There is no room for it, or the script has changed how modules are found.
    finally:
        profiler.close()


def _fill_holes(request: str) -> None:
    """Puts garbage into the holes that loading has left, which the next collection frees again.

    Until then the program's objects lie side by side, as they do after a reset.
    """
    global _fill_holes
    if request[:4] != "read" or "_etwire_main" not in request:
        return  # The script's file has not been read to its end yet.
    _fill_holes = len  # type: ignore[assignment]  # It is needed once, and this frees its code.
    top = id((0,) * 1000)  # This is too large for a hole.
    for count in range(2000):
        if id((count,)) > top:
            break


def as_overhead(ask: "Any") -> "Any":
    """Makes the wait for a module from the host part of a send, which probes do not count."""

    def asking(request: str) -> "Any":
        answer: list[Any] = []

        def part(event: int, detail: "Any") -> None:
            if detail is answer:
                profiler.reserve(2 if request == "begin" else 1, 0)  # BEGINNING or LOADING
                answer.append(ask(request))
                gc.collect()  # Otherwise what is loaded would lie among holes.
                if not answer[0]:
                    _fill_holes(request)

        profiler.parts.append(part)
        try:
            profiler.send(1, answer)
        finally:
            profiler.parts.remove(part)
        return answer[0] if answer else ask(request)

    return asking
