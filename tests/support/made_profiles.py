"""Profiles of one small program in each mode, with figures that are known exactly.

`app.<module>` loops 100 times. In each round `app.step` runs for 1 ms, `lib.work` for 3 ms under
it, and then line 8 sleeps for 6 ms.
"""

from etwire_host.model.columns import NONE
from etwire_host.model.profile import RUNNING, WAITING
from etwire_host.model.profile_builder import ProfileBuilder
from etwire_host.model.trace import Boot, Trace

MS = 1_000_000
SOURCES = {
    "app.py": (
        "import time, lib\n"
        "def step():\n"
        "    total = sum(range(9))\n"
        "    lib.work()\n"
        "PAUSE = 6\n"
        "while True:\n"
        "    step()\n"
        "    time.sleep_ms(PAUSE)\n"
    ),
    "lib.py": "def work():\n    return sorted(range(99))\n",
}


def begin(mode):
    builder = ProfileBuilder(mode)
    builder.sources = SOURCES
    places = ("app.<module>", "app.py", 1), ("app.step", "app.py", 2), ("lib.work", "lib.py", 1)
    return builder, *(builder.function(*place) for place in places)


def trace_of(builder):
    return Trace(boots=[Boot(hz=10**6, profile=builder.build())])


def sampled(work_ms=3, rounds=100):
    builder, top, step, work = begin("sample")
    calling = builder.stack(NONE, top, 7)
    stacks = [(builder.stack(calling, step, 3), RUNNING)]
    stacks += [(builder.stack(builder.stack(calling, step, 4), work, 2), RUNNING)] * work_ms
    stacks += [(builder.stack(NONE, top, 8), WAITING)] * 6
    for stack, state in stacks * rounds:
        builder.end += MS
        builder.add_sample(builder.end, MS, stack, state)
    return trace_of(builder)


def totalled(work_ms=3, has_loop=True):
    """Ten periods of ten rounds. The profiler takes 5 ms of each."""
    builder, top, step, work = begin("totals")
    outer = builder.stack(builder.stack(NONE, top), step)
    for _ in range(10):
        period = builder.end, builder.end + (75 + 10 * work_ms) * MS
        builder.end, worked = period[1], 10 * work_ms * MS
        figures = {"calls": 10, "error_ns": MS // 10}
        builder.add_total(*period, outer, self_ns=10 * MS, total_ns=10 * MS + worked, **figures)
        inner = builder.stack(outer, work)
        builder.add_total(*period, inner, self_ns=worked, total_ns=worked, **figures)
        sleep = builder.stack(NONE, top, 8)
        builder.add_total(*period, sleep, calls=10, self_ns=0, waiting_ns=60 * MS)
        builder.add_overhead(period[0], 5 * MS)
        if has_loop:
            builder.add_loop(period[1], builder.stack(NONE, top, 6), 10, 70 * MS + worked)
    return trace_of(builder)
