"""Which callbacks and loops get a mark, and that a mark changes nothing else."""

import json
import textwrap
from pathlib import Path

import pytest

from etwire_host.program.program import Program
from etwire_host.program.recurrence import mark_starts
from support.interpreters import UNIX


def marked(text, mode="totals", memory=False):
    text = textwrap.dedent(text).lstrip("\n")
    program, marks = mark_starts(Program(Path(), "app.py", {"app.py": text}), mode, memory)
    return program.sources["app.py"], [mark["name"] for mark in marks]


def test_callbacks_and_main_loops_are_marked_and_loops_that_restart_are_not():
    _, names = marked("""
        import asyncio, time
        class Meter:
            def __init__(self):
                Timer(callback=self.sample)
                Pin(1).irq(lambda pin: pressed(pin))
            def sample(self, timer):
                pass
            async def run(self):
                while True:
                    blink()
                    await asyncio.sleep_ms(5)
        def pressed(pin):
            pass
        def blink():
            for _ in range(3):
                time.sleep_ms(1)
        async def twice():
            while True:
                await asyncio.sleep(1)
        @micropython.viper
        def quick(timer):
            pass
        Timer(callback=quick)
        sorted([], callback=blink)
        asyncio.run(asyncio.gather(Meter().run(), twice(), twice()))
    """)
    assert names == ["app.Meter.sample", "app.pressed", "app.Meter.run:9"]


def test_a_tight_loop_is_left_alone_where_a_mark_would_slow_it():
    text = (
        "n = 0\ndef add():\n    return 1\nfor i in range(9):\n    add()\nwhile True:\n    add()\n"
    )
    assert marked(text, "totals")[1] == ["app.<module>:6"]
    assert marked(text, "sample") == (text, [])


def test_when_sampling_a_busy_task_is_marked_and_watched_only_at_first():
    text = """
        import asyncio
        async def taker(lock, left):
            while left:
                left -= 1
                await lock.acquire()
                lock.release()
                await asyncio.sleep_ms(1)
        asyncio.run(taker(asyncio.Lock(), 100))
    """
    driver = """
        from etwire import profiler
        profiler.write = len
        profiler.start(1)
        import app
        from etwire.profiler import awaits
        counts = [app._etwire_row0[3], awaits._marks[1][3]]
        profiler.send()
        print(counts + [len(awaits.unwatched)])
    """
    assert UNIX.result(driver, {"app.py": marked(text, "sample")[0]}) == [60, 16, 0]


@pytest.mark.parametrize(
    "opening",
    [
        "",
        '"""Döc."""\n',
        "try:\n    import os\nexcept ImportError:\n    pass\n",
        "\nif 1:\n    x = 1\n",
    ],
)
@pytest.mark.parametrize(
    "body",
    [
        "seen[0] += 1",
        '"é"; seen[0] += 1',
        "if not timer:\n        seen[0] += 1\n    elif timer:\n        seen[0] -= 9",
        "for step in range(1, 2):\n        seen[0] += step",
        "for step in 0, 1:\n        seen[0] += step",
        "try:\n        seen[0] += 1\n    finally:\n        pass",
        "global unused\n    seen[0] += 1",
    ],
)
def test_a_mark_runs_once_a_call_with_the_heap_locked_and_moves_no_line(opening, body):

    text = (
        f"{opening}def tick(timer):\n    {body}\nseen = [0]\nTimer = dict\nTimer(callback=tick)\n"
    )
    source, names = marked("pass\n" * opening.startswith("\n") + text)
    assert names == ["app.tick"]
    assert source.count("\n") == text.count("\n") + opening.startswith("\n")
    driver = """
        import micropython
        from etwire import profiler
        profiler.write = len
        profiler.start(2)
        import app
        micropython.heap_lock()
        for _ in range(5):
            app.tick(None)
        micropython.heap_unlock()
        print([app.seen[0], app._etwire_row0[3]])
    """
    assert UNIX.result(driver, {"app.py": source}) == [5, 4]  # calls, and intervals between them


def test_only_locals_that_certainly_have_a_value_are_shown():
    source, _ = marked(
        """
        import time
        def main(first, *rest):
            global shared
            shared = rows = []
            gone = 1
            if first:
                maybe = 1
            del gone
            try:
                left, right = 1, 2
                for _ in range(3):
                    later = 1
            finally:
                pass
        main(0)
        """,
        memory=True,
    )
    assert json.dumps(["first", "rows", "left", "right"])[1:-1].replace('"', "'") + "))" in source
