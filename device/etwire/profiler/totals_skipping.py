"""Lets the profiler's own work between two probes stay out of the program's times."""

if False:
    from typing import Any


def skipper(recorder: "Any") -> "Any":
    """Gives a function that makes the recorder drop the time since its latest probe.

    The host finds the dropped time as what is missing from a period.
    """
    if not hasattr(recorder, "state"):

        def skip_polled() -> None:
            recorder.last = recorder.now()

        return skip_polled
    state, ticks_us = recorder.state, recorder.ticks_us
    current = getattr(recorder, "current", None)

    def skip() -> None:
        (current() if current else state)[7] = ticks_us()  # the time of the latest probe

    return skip
