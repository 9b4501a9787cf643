"""Ends the profile just before the program resets the board, or sleeps until it resets."""

from time import sleep

from .. import profiler
from . import const, probes

_RETURNED = const(2)


def before_reset(call: bytes) -> None:
    try:
        probes.find_room(7)
    except Exception:
        return
    probes.send()
    if profiler.send(_RETURNED, call):
        profiler.close()
    sleep(0.02)  # USB drops what the host has not yet collected.
