"""What a profile says: running time, tasks, blockers, garbage, and the cost of probes.

The programs run on a clock that moves only when they tell it to, so times are exact.
"""

import json
import re
import textwrap

import pytest

from etwire_host import CallGraph, Report, load
from etwire_host.core.resources import EXAMPLES
from etwire_host.model.columns import Sends, Spans
from etwire_host.model.trace import Boot, Loss, Trace
from etwire_host.wire.decoder import Decoder
from support.interpreters import CPYTHON, UNIX, WASM32_ULAB
from support.links import board_with_package
from support.profiled import counts, instrumented, profiled, stacks

CLOCK = """
import etwire
now = [0]
tracer = etwire.default_tracer(clock=etwire.Clock(lambda: now[0], 1000, 1 << 20))
def spend(ms):
    now[0] += ms
"""
MS = 1_000_000


def on_own_clock(interpreter, text, **settings):
    sources = instrumented(textwrap.dedent(text), **settings).program.sources
    sources["_etwire_probes.py"] = "import clock\n" + sources["_etwire_probes.py"]
    decoder = Decoder()
    decoder.feed(interpreter.run("", sources | {"clock.py": CLOCK}))
    return decoder.finish()


def by_hand(interpreter, text):
    decoder = Decoder()
    printed = decoder.feed(interpreter.run(CLOCK + textwrap.dedent(text) + "tracer.close()\n"))
    return bytes(printed), decoder.finish()


def times(trace):
    """Total and self milliseconds."""
    rows = Report(trace).spans
    return {r.name.removeprefix("main."): (r.total_ns // MS, r.self_ns // MS) for r in rows}


def test_a_generator_is_not_charged_while_suspended(any_python):
    trace = on_own_clock(
        any_python,
        """
        from clock import spend

        def inner():
            spend(1)
            try:
                yield
                spend(2)
                yield
            finally:
                spend(4)

        def outer():
            spend(10)
            yield from [1, 2]
            spend(20)
            yield from inner()
            spend(40)

        def consume(count):
            steps = outer()
            for _ in range(count):
                next(steps)
                spend(100)
            steps.close()
            spend(1000)

        def exhaust():
            for _ in outer():
                spend(100)

        consume(3)
        exhaust()
        spend(10000)
        """,
    )
    assert times(trace) == {
        "inner": (5 + 7, 5 + 7),
        "outer": (35 + 77, 30 + 70),
        "consume": (1335, 1300),
        "exhaust": (477, 400),
    }


def test_coroutines_under_a_scheduler_of_the_programs_own(any_python):
    trace = on_own_clock(
        any_python,
        """
        from clock import spend

        class Pause:
            def __iter__(self):
                return iter([None])
            __await__ = __iter__

        class Link:
            def __aenter__(self):
                return Pause()
            def __aexit__(self, kind, value, traceback):
                return Pause()
            def __aiter__(self):
                self.left = 2
                return self
            def __anext__(self):
                self.left -= 1
                if self.left < 0:
                    raise StopAsyncIteration
                return Pause()

        async def job():
            spend(1)
            async with Link():
                spend(2)
            spend(4)
            async for _ in Link():
                spend(8)
            spend(32)
            await Pause()

        running = job()
        try:
            while True:
                running.send(None)
                spend(1000)
        except StopIteration:
            pass
        """,
        functions=["main.job"],
    )
    assert times(trace) == {"job": (55, 55)}


TASKS = """
import asyncio
from clock import spend

def parse():
    spend(70)

async def receive():
    spend(2)
    await asyncio.sleep(0)
    parse()

async def network():
    for _ in range(2):
        spend(1)
        await receive()

async def display():
    for _ in range(3):
        spend(30)
        await asyncio.sleep(0)

async def fails():
    spend(5)
    raise ValueError

async def main():
    await asyncio.gather(network(), display(), fails(), return_exceptions=True)

def after():
    spend(500)

def start():
    asyncio.run(main())
    after()

start()
"""


def test_tasks_have_tracks_and_only_their_running_time():
    trace = on_own_clock(UNIX, TASKS)
    assert times(trace) == {
        "parse": (140, 140),
        "receive": (144, 4),
        "network": (146, 2),
        "display": (90, 90),
        "fails": (5, 5),
        "main": (0, 0),
        "after": (500, 500),
        "start": (741, 241),
    }
    names = [track.name for track in trace.tracks]
    assert names == ["main", "main.main", "main.network", "main.display", "main.fails"]
    report = Report(trace)
    assert [(b.name, b.task, b.count, b.max_ns // MS) for b in report.blockers] == [
        ("main.parse", "main.network", 2, 73),
        ("main.display", "main.display", 3, 30),
    ]
    assert report.blockers[0].stack == ["main.network", "main.receive", "main.parse"]
    assert [b.name for b in Report(trace, block_threshold_ms=50).blockers] == ["main.parse"]
    assert (report.blockers[0].file, report.blockers[0].line) == ("main.py", 5)
    assert any("main.parse (main.py:5) kept the event loop" in each for each in report.headlines)


def test_tasks_past_the_cap_share_a_track():
    trace = on_own_clock(UNIX, TASKS, max_tasks=2)
    assert [t.name for t in trace.tracks] == ["main", "main.main", "main.network", "other tasks"]
    assert times(trace)["display"] == (90, 90)


def test_a_blocker_without_probes_is_named_by_its_task():
    report = Report(on_own_clock(UNIX, TASKS, functions=["main.parse"]))
    assert [(b.name, b.task) for b in report.blockers] == [
        ("main.parse", "main.parse"),
        (None, "task 3"),
    ]
    assert "(code without probes)" in report.to_text()


@pytest.mark.parametrize("interpreter", [UNIX, CPYTHON], ids=lambda each: each.name)
def test_profile_on_coroutines(interpreter):
    printed, trace = by_hand(
        interpreter,
        """
        import asyncio
        @tracer.profile
        async def inner(ms):
            spend(ms)
            try:
                await asyncio.sleep(0 if ms < 99 else 10)
            finally:
                spend(1)
            return ms
        @tracer.profile("named")
        async def outer():
            spend(10)
            return await inner(30)
        async def main():
            doomed = asyncio.create_task(inner(100))
            print(await asyncio.gather(outer(), inner(2)))
            doomed.cancel()
            await asyncio.sleep(0.01)
        with tracer.span("all"):
            asyncio.run(main())
        """,
    )
    assert printed.splitlines() == [b"[30, 2]"]
    assert times(trace) == {"inner": (135, 135), "named": (41, 10), "all": (145, 145)}
    assert sorted(track.name for track in trace.tracks) == ["inner", "inner", "main", "named"]
    assert [(b.name, b.max_ns // MS) for b in Report(trace).blockers] == [
        ("inner", 100),
        ("inner", 40),
    ]


def test_profile_on_generators(any_python):
    printed, trace = by_hand(
        any_python,
        """
        def make(ms):
            @tracer.profile("closure")
            def steps():
                try:
                    spend(ms * (yield 1))
                    yield 2
                except KeyError:
                    return "thrown"
                finally:
                    spend(1)
            return steps()
        @tracer.profile
        def relay():
            print((yield from make(5)))
            yield 3
        running = relay()
        for resume, value in (running.send, None), (running.send, 2), (running.throw, KeyError()):
            print(resume(value))
            spend(100)
        running = make(5)
        next(running)
        running.close()
        """,
    )
    assert printed.split() == [b"1", b"2", b"thrown", b"3"]
    assert times(trace) == {"closure": (12, 12), "relay": (11, 0)}


def test_recursion_past_the_open_entries_keeps_its_times(micropython):
    text = "from clock import spend\ndef down(n):\n spend(1)\n return n and down(n - 1)\ndown(99)\n"
    trace = on_own_clock(micropython, text)
    assert sorted((trace.spans.end - trace.spans.start) // MS) == list(range(1, 101))
    assert not trace.boots[0].errors


def test_threads_have_tracks():
    _, trace = profiled(
        UNIX,
        """
        import _thread, time
        done = []
        def step():
            time.sleep_ms(1)
        def work():
            for _ in range(20):
                step()
        def thread():
            work()
            done.append(time.sleep_ms(20))
        for _ in range(2):
            _thread.start_new_thread(thread, ())
        work()
        while len(done) < 2:
            time.sleep_ms(1)
        """,
        skip_functions=["main.thread"],
    )
    assert counts(trace) == {"main.step": 60, "main.work": 3} and len(trace.tracks) == 3
    assert stacks(CallGraph(trace)) == {"work", "work step"}


GARBAGE = """
import gc

def wasteful():
    return bytearray(4000)

def big_frame(a, b, c, d, e, f, g, h, i, j, k, l, m):
    return a

def steps():
    for i in range(5):
        yield i

def tidy():
    gc.collect()

def caller(running):
    for i in range(20):
        wasteful()
        big_frame(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13)
    for i in running:
        pass
    tidy()

caller(steps())
"""


def test_the_allocator_is_blamed_and_no_one_else(micropython, tmp_path, etwire_command):
    (tmp_path / "log").write_bytes(
        micropython.run("", instrumented(GARBAGE, memory=True).program.sources)
    )
    report = json.loads(etwire_command("report", tmp_path / "log", "--json")[1])
    rows = {row["name"]: row for row in report["garbage"] if row["name"]}
    assert report["garbage"][0]["name"] == "main.wasteful"
    assert 20 * 4000 <= rows.pop("main.wasteful")["total_bytes"] <= 20 * 4100
    assert rows.pop("main.tidy")["collections"] == 1
    assert not rows
    assert "heap in use" in [row["name"] for row in report["counters"]]

    assert etwire_command("decode", tmp_path / "log", "-o", tmp_path / "out.etdp")[0] == 0
    dump = load(tmp_path / "out.etdp")
    assert dump.allocators == {0: ["heap"]} and dump.allocations.size.sum() >= 20 * 4000


def made_profile(calls, send_ns=0, loss=None):
    """One function that calls another: probes of 10 us, 4 of them inside the span."""
    starts = [20_000 * call + 6_000 for call in range(calls)]
    end = 20_000 * calls + 1_000_000
    facts = {"probe_calls": 2, "probe_ticks": 20, "probe_ticks_inside": 8}
    return Trace(
        names=["app.tiny", "app.main"],
        spans=Spans.of(
            start=[*starts, 0],
            end=[*(start + 5_000 for start in starts), end],
            name=[0] * calls + [1],
            order=range(calls + 1),
        ),
        sends=Sends.of(start=[end - send_ns], end=[end]),
        boots=[Boot(hz=1_000_000, facts=facts, loss=loss or Loss())],
    )


def test_a_corrected_total_holds_the_callees():
    facts = {"probe_calls": 1, "probe_ticks": 10, "probe_ticks_inside": 4}
    spans = Spans.of(start=[1000, 0], end=[51_000, 52_000], name=[0, 1], order=[0, 1])
    trace = Trace(names=["child", "parent"], spans=spans, boots=[Boot(hz=10**6, facts=facts)])
    totals = {row.name: row.corrected_total_ns for row in Report(trace).probe_cost.functions}
    assert totals == {"child": 46_000, "parent": 46_000}


def test_corrected_times():
    report = Report(made_profile(100))
    main, tiny = report.probe_cost.functions
    assert (tiny.self_ns, tiny.corrected_self_ns, tiny.corrected_total_ns) == (
        500_000,
        100_000,
        100_000,
    )
    assert (main.total_ns, main.corrected_total_ns) == (3_000_000, 3_000_000 - 100 * 10_000 - 4_000)
    assert main.corrected_self_ns == main.corrected_total_ns - 100_000
    assert [(row.too_short, row.too_hot) for row in (main, tiny)] == [(False, False), (True, False)]
    assert '--skip-functions "app\\.tiny"\n' in report.to_text()
    assert "app.tiny" in report.to_html()


def test_each_function_is_corrected_for_its_kind_of_probe():
    trace = made_profile(100)
    trace.boots[0].facts.update(frame_ticks=30, frame_ticks_inside=9, framed_from=1025)
    trace.boots[0].probe_numbers.update({"app.main": 1024, "app.tiny": 1025})
    main, tiny = Report(trace).probe_cost.functions
    assert (main.corrected_total_ns, tiny.corrected_self_ns) == (1_496_000, 50_000)


@pytest.mark.parametrize("cause", [{"send_ns": 900_000}, {"loss": Loss(1, 50)}])
def test_too_hot_for_the_link(cause):
    functions = Report(made_profile(100, **cause)).probe_cost.functions
    assert [row.name for row in functions if row.too_hot] == ["app.tiny"]


class TestRun:
    def profile(self, command, board, script, *flags):
        output = board.root.parent / "out.etw"
        before = board.files()
        result = command(
            "run", script, "--instrument", "-p", board.port, "-o", output, "--force", *flags
        )
        assert board.files() == before
        return result, json.loads(command("report", output, "--json")[1])

    # Words are 64 bits here, so a module needs up to twice the heap that it does on a board.
    @pytest.mark.parametrize("modules, heap", [(10, "190K"), (1, "380K")])
    def test_500_functions(self, tmp_path, etwire_command, boot, modules, heap):
        body = "def function_{0}(x):\n    y = x + {0}\n    return y\n\n\n"
        size = 500 // modules
        calls = f"for i in range({size}):\n    globals()['function_%d' % i](1)\n"
        for module in range(modules):
            (tmp_path / f"m{module}.py").write_text("".join(map(body.format, range(size))) + calls)
        (tmp_path / "app.py").write_text("".join(f"import m{each}\n" for each in range(modules)))
        with board_with_package(tmp_path, boot, heap=heap) as board:
            (status, _, _), report = self.profile(etwire_command, board, tmp_path / "app.py")
        expected = {f"m{module}.function_{i}" for module in range(modules) for i in range(size)}
        assert status == 0 and {row["name"] for row in report["spans"]} == expected

    def test_a_crash_keeps_its_traceback_and_its_spans(self, tmp_path, etwire_command, boot):
        (tmp_path / "helper.py").write_text("def fail():\n    return 1 // 0\n")
        (tmp_path / "app.py").write_text("import helper\ndef main():\n    helper.fail()\nmain()\n")
        with board_with_package(tmp_path, boot) as board:
            (status, printed, _), report = self.profile(etwire_command, board, tmp_path / "app.py")
        places = re.findall(r'File "(\w+)\.py", line (\d+)', printed)
        assert status == 1 and places == [("app", "4"), ("app", "3"), ("helper", "2")]
        assert {row["name"] for row in report["spans"]} == {"app.main", "helper.fail"}

    def test_a_package_that_loads_its_parts_by_name(self, tmp_path, etwire_command, boot):
        (tmp_path / "lazy").mkdir()
        (tmp_path / "lazy/part.py").write_text("def f():\n    print('found')\n")
        (tmp_path / "lazy/__init__.py").write_text(
            "def load(name):\n    return __import__(name, globals(), None, True, 1)\n"
        )
        (tmp_path / "app.py").write_text("import lazy\nlazy.load('part').f()\n")
        with board_with_package(tmp_path, boot) as board:
            (_, printed, _), report = self.profile(etwire_command, board, tmp_path / "app.py")
        assert printed.strip() == "found"
        assert {row["name"] for row in report["spans"]} == {"lazy.load", "lazy.part.f"}

    def test_the_suggested_flag_removes_what_was_flagged(self, tmp_path, etwire_command):
        (tmp_path / "app.py").write_text(
            "def tiny(): pass\n"
            "def hot():\n    for i in range(1000000): pass\n"
            "def main():\n    hot()\n    for i in range(5000): tiny()\n"
            "main()\n"
        )
        with board_with_package(tmp_path) as board:
            _, report = self.profile(etwire_command, board, tmp_path / "app.py")
            flag = ("--skip-functions", report["probe_cost"]["skip_functions"])
            _, again = self.profile(etwire_command, board, tmp_path / "app.py", *flag)
        assert report["probe_cost"]["call_ns"] > 0
        assert [row["name"] for row in again["spans"]] == ["app.hot", "app.main"]

    def test_the_examples(self, tmp_path, etwire_command):
        with board_with_package(tmp_path) as board:
            _, loop = self.profile(etwire_command, board, EXAMPLES / "sensor_loop.py", "--memory")
            _, tasks = self.profile(etwire_command, board, EXAMPLES / "async_app.py")
        assert loop["garbage"][0]["name"] == "sensor_loop.MedianFilter.update"
        blamed = {row["name"]: row["task"] for row in tasks["blockers"]}
        assert blamed["async_app.write_to_flash"] == "async_app.log"

    def test_a_syntax_error_stops_before_the_port_is_opened(self, tmp_path, etwire_command):
        (tmp_path / "app.py").write_text("x = 1\ndef f(:\n")
        arguments = ("run", tmp_path / "app.py", "-p", tmp_path / "none", "-o", tmp_path / "o.etw")
        status, _, told = etwire_command(*arguments, "--instrument")
        assert status == 1 and "app.py, line 2: syntax error" in told
        assert "add --instrument" in etwire_command(*arguments, "--memory")[2]


def test_the_ulab_example():
    printed, trace = profiled(WASM32_ULAB, (EXAMPLES / "ulab_pipeline.py").read_text())
    assert printed.split()[::2] == [b"500", b"1000", b"1500", b"2000", b"2500"]
    assert counts(trace)["main.spectrum"] == 5
