"""Runs a program under the profiler's heap modules alone, on a scripted clock."""

import sys

from etwire import profiler
from etwire.profiler import failure

now = 0


def start():
    from etwire.profiler import heap, heap_setup

    profiler.start(2, clock=(lambda: now, 1000000, 30))
    heap.start()
    heap_setup.start()


def rounds(step, count=60):
    """Each call of `step` stands for 20 ms of the program's time."""
    global now
    for index in range(count):
        step(index)
        now += 20000
        profiler.send()


def run(module, count=60):
    start()
    error = None
    try:
        __import__(module)
        rounds(sys.modules[module].step, count)
    except MemoryError as caught:
        error = caught
        failure.raised(error)
    profiler.send(3 if error else 2, error)
    profiler.close()
