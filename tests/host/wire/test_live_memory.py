"""The live view of a profile takes no more memory the longer a program runs."""

import gc
import tracemalloc

import pytest

from etwire_host.wire.monitor import Monitor
from support import sampled
from support.interpreters import UNIX
from support.profiled import instrumented

PROBED = """
    import gc
    from etwire import profiler

    def work():
        gc.collect()
        return bytearray(100)

    for _ in range(900):
        work()
        profiler.send()
"""
SAMPLED = f"{sampled.faster(4)}spin(lambda: bytearray(100), 90)"


def growth_while_reading(stream):
    """Bytes, over the last two thirds of the stream."""
    monitor, sizes = Monitor(), []
    tracemalloc.start()
    try:
        for part in stream[: len(stream) // 3], stream[len(stream) // 3 :]:
            for at in range(0, len(part), 2000):
                monitor.feed(part[at : at + 2000])
                figures = monitor.profile.figures()
            gc.collect()
            sizes.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert figures.running_ns or figures.functions
    return sizes[1] - sizes[0]


@pytest.mark.parametrize(
    "settings",
    [{}, {"memory": True}, {"memory": True, "for_circuitpython": True}],
    ids=["collections", "counted garbage", "measured garbage"],
)
def test_with_probes(settings):
    sources = instrumented(PROBED, mode="totals", **settings).program.sources
    assert growth_while_reading(UNIX.run("", sources)) < 100_000


def test_with_samples_of_the_heap():
    assert growth_while_reading(UNIX.run(sampled.program(SAMPLED, "True"))) < 100_000
