"""What both probing modes measure, and that they leave a program as it was."""

import pytest

from etwire_host import CallGraph, Report
from etwire_host.model.losses import losses_of
from etwire_host.wire.probe_records import Sightings
from support.interpreters import OLDEST, UNIX, WASM32
from support.profiled import (
    PROBING_MODES,
    PROGRAMS,
    calls,
    counts,
    decoded,
    functions,
    instrumented,
    profiled,
    stacks,
)

MS = 1_000_000


@pytest.fixture(params=PROBING_MODES)
def mode(request):
    return request.param


def hazard(name):
    folder = PROGRAMS / "hazards"
    return {
        "main.py": (folder / f"{name}.py").read_text(),
        "big_mod.py": (folder / "big_mod.py").read_text(),
    }


def sightings(trace):
    """Each stack that the board announced, as names and lines."""
    profile = trace.boots[0].profile
    return [
        [(function.name.removeprefix("main."), line) for function, line in profile.frames(stack)]
        for stack in profile.table(Sightings).stack.tolist()
    ]


@pytest.mark.parametrize(
    "name",
    [
        "asyncio_in_thread",
        "deep_without_heap",
        "generator_across_threads",
        "handler_ends_in_for",
        "import_hook",
        "native_finally",
        "recursion",
        "thread_stack",
    ],
)
def test_a_hazard_prints_the_same(name, mode):
    printed, trace = profiled(UNIX, hazard(name), mode=mode)
    assert printed == UNIX.run("", hazard(name))
    lacks_stack = mode == "trace" and name in ("recursion", "thread_stack")  # for the tracer
    assert calls(trace) and (lacks_stack or not trace.loss)


def test_a_deleted_module_is_freed(mode):
    """The collector takes any word that looks like a pointer for one, which keeps the module in
    some layouts of the heap. A real reference would keep it in all of them."""
    files, printed = hazard("unload_module"), []
    for size in range(8):
        # Small objects take the holes that the set-up has left, into which stale pointers lead.
        padding = f"gc.collect()\npadding = [(n,) * (n % 7) for n in range({301 * size})]\n"
        padded = files | {"main.py": f"import gc\n{padding}{files['main.py']}"}
        printed.append(profiled(UNIX, padded, mode=mode)[0])
    assert printed.count(b"kB still held: 0\n") >= 3


@pytest.mark.parametrize("name", ["deep_without_heap", "handler_ends_in_for", "import_hook"])
def test_a_hazard_prints_the_same_without_viper(name, mode):
    assert profiled(WASM32, hazard(name), mode=mode)[0] == WASM32.run("", hazard(name))


def test_deep_recursion_with_the_heap_locked_leaves_later_calls_right(mode):
    trace = profiled(UNIX, hazard("deep_without_heap"), mode=mode)[1]
    rows = functions(trace)
    assert rows["main"].total_ns + MS >= rows["after"].total_ns > 190 * MS > rows["down"].total_ns
    assert "main after" in stacks(CallGraph(trace)) or mode == "totals"


def test_a_generator_is_timed_in_the_thread_that_resumes_it(mode):
    trace = profiled(UNIX, hazard("generator_across_threads"), mode=mode)[1]
    assert calls(trace)["samples"] == 11 and functions(trace)["consume"].total_ns > 190 * MS
    if mode == "trace":
        assert stacks(CallGraph(trace)) == {"samples", "consume", "consume samples", "wait"}


def test_a_worker_keeps_its_calls_while_the_main_thread_sleeps(mode):
    files = {"main.py": hazard("worker_only")["main.py"].replace("2500", "900")}
    files["main.py"] += "time.sleep_ms(150)\n"  # A long sleep sends what is left.
    trace = profiled(UNIX, files, mode=mode)[1]
    assert calls(trace)["filter_sample"] == 900 and not trace.loss
    assert counts(trace)["main.filter_sample"] == (900 if mode == "trace" else 0)


def test_threads_past_the_cap_are_counted_as_lost(mode):
    printed, trace = profiled(UNIX, hazard("many_threads"), mode=mode)
    missed = 12 - calls(trace)["work"]
    assert printed == b"12\n" and missed == 4 and trace.loss.events >= missed and losses_of(trace)


@pytest.mark.parametrize("interpreter", [UNIX, OLDEST], ids=lambda each: each.name)
def test_probes_need_no_heap(interpreter, mode):
    text = """
        import micropython, time
        def tiny(x): return x
        def leaf(x): return x * x
        def steps():
            for i in range(3):
                yield leaf(i)
        def outer(running):
            time.sleep_ms(300)
            for value in running:
                tiny(value)
        running = steps()
        micropython.heap_lock()
        outer(running)
        micropython.heap_unlock()
        """
    trace = profiled(interpreter, text, mode=mode)[1]
    assert calls(trace) == {"<module>": 1, "tiny": 3, "leaf": 3, "steps": 4, "outer": 1}


def test_top_level_lines_waiting_and_the_main_loop(micropython, mode):
    report = Report(
        profiled(micropython, {"main.py": hazard("flat_script")["main.py"]}, mode=mode)[1]
    )
    lines = {row.line: row for row in report.lines}
    assert lines[6].calls == 20 and lines[6].waiting_ns > 350 * MS and not lines[6].self_ns
    assert report.profile.waiting_ns >= lines[6].waiting_ns and 5 in lines
    (loop,) = report.loops
    assert (loop.line, loop.rounds) == (3, 20)


def test_a_delay_that_watches_the_clock_keeps_its_whole_length(mode):
    text = """
        import time
        def spin(ms):
            end = time.ticks_add(time.ticks_ms(), ms)
            while time.ticks_diff(end, time.ticks_ms()) > 0: pass
        for _ in range(3):
            spin(30)
        """
    assert functions(profiled(UNIX, text, mode=mode)[1])["spin"].self_ns > 80 * MS


def test_lines_of_chosen_functions(mode):
    text = """
        import time
        def spin(ms):
            end = time.ticks_add(time.ticks_ms(), ms)
            while time.ticks_diff(end, time.ticks_ms()) > 0: pass
        def work():
            for _ in range(3):
                quick = 1
                spin(30)
        work()
        """
    report = Report(
        profiled(UNIX, text, mode=mode, lines=["main.work"], skip_functions=["main.spin"])[1]
    )
    lines = {row.line: row for row in report.lines if row.function == "main.work"}
    assert {line: row.calls for line, row in lines.items()} == {7: 1, 8: 3, 9: 3}
    assert lines[7].total_ns + MS >= lines[9].self_ns > 80 * MS  # Prices are good to a few us.


def test_imports_have_their_time_and_heap(mode):
    files = {
        "main.py": "import time, fonts\nimport fonts\nname = 'late'\n__import__(name)\n",
        "fonts.py": "import time\ntime.sleep_ms(60)\nKEPT = bytearray(50000)\nbytearray(90000)\n",
        "late.py": "import time\ntime.sleep_ms(30)\n",
    }
    rows = {row.name: row for row in Report(profiled(UNIX, files, mode=mode)[1]).imports}
    assert rows.keys() == {"fonts", "late"} and rows["late"].total_ns > 25 * MS
    assert rows["fonts"].total_ns > 55 * MS and rows["fonts"].bytes >= 50000


def test_an_idle_event_loop_is_waiting_and_a_suspended_task_is_not_charged(mode):
    text = """
        import asyncio, time
        async def inner():
            await asyncio.sleep_ms(400)
            time.sleep_ms(20)
        async def outer():
            await inner()
        asyncio.run(outer())
        """
    trace = profiled(UNIX, text, mode=mode)[1]
    rows = functions(trace)
    assert rows["<module>"].waiting_ns > 300 * MS
    assert 15 * MS < rows["inner"].total_ns <= rows["outer"].total_ns + MS
    assert rows["outer"].total_ns < rows["<module>"].waiting_ns


def test_a_tiny_function_is_only_counted_unless_it_is_asked_for():
    text = (
        "def tiny(x): return x + 1\ndef wide(x): return x * 2\nfor i in range(500): wide(tiny(i))\n"
    )
    rows = functions(profiled(UNIX, text, mode="totals")[1])
    assert (rows["tiny"].calls, rows["tiny"].self_ns) == (500, None)
    assert rows["wide"].calls == 500 and rows["wide"].self_ns is not None
    asked = functions(profiled(UNIX, text, mode="totals", functions=["main.tiny"])[1])
    assert asked["tiny"].self_ns is not None


def test_a_reading_of_the_heap_holds_no_garbage_of_the_profilers(mode):
    text = """
        import gc
        def used():
            gc.collect()
            return gc.mem_alloc()
        inner = outer = used()
        inner = used()
        gc.collect()
        outer = gc.mem_alloc()
        print(outer - inner)
        """
    assert abs(int(profiled(UNIX, text, mode=mode)[0])) < 600


def test_traffic_does_not_grow_with_the_calls():
    def traffic(count, least_ms):
        """The bytes sent, and how long it ran: traffic does grow with the time."""
        text = f"""
            import time
            def f(x): return str(x)
            began, rounds = time.ticks_ms(), 0
            while rounds < 4 or time.ticks_ms() - began < {least_ms}:
                for i in range({count}): f(i)
                time.sleep_ms(100)
                rounds += 1
            print("took", time.ticks_ms() - began)
            """
        output = UNIX.run("", instrumented(text, mode="totals").program.sources)
        return len(output), int(output.partition(b"took ")[2].split()[0])

    busy, took = traffic(20000, 0)
    assert busy < 2 * traffic(2, took)[0]


def test_a_total_counts_recursion_once(micropython, mode):
    text = "import time\ndef down(n):\n time.sleep_ms(20)\n return n and down(n - 1)\ndown(4)\n"
    rows = functions(profiled(micropython, text, mode=mode)[1])
    assert 90 * MS < rows["down"].total_ns <= rows["<module>"].total_ns + 2 * MS


@pytest.mark.parametrize(
    "stuck, line",
    [
        ("time.sleep(0.2)", 7),
        ("modem.read()", 7),
        ("while time.ticks_diff(end, time.ticks_ms()) > 0: pass", None),
        ("sum(range(9))", None),
    ],
)
def test_the_stack_is_sent_ahead_of_a_hang(micropython, mode, stuck, line):
    text = f"""
        import io, sys, time
        modem = io.BytesIO()
        def wait_for_modem():
            end = time.ticks_add(time.ticks_ms(), 600)
            sys.stdout.write("")
            {stuck}
            print("never")
        def upload(i):
            if i == 30:
                wait_for_modem()
        for i in range(31):
            upload(i)
        """
    output = micropython.run("", instrumented(text, mode=mode).program.sources)
    assert not decoded(output)[1].loss
    *_, last = sightings(decoded(output[: output.index(b"never")])[1])
    assert last == [("<module>", 13), ("upload", None), ("wait_for_modem", line)]


def test_everything_is_sent_before_a_reset(mode):
    files = {
        "main.py": "import machine\ndef work(): return str(1)\nwork()\nmachine.reset()\n",
    }
    sources = instrumented(files, mode=mode).program.sources
    fake = "class machine:\n reset = lambda: print('reset')\n"
    sources["main.py"] = fake + sources["main.py"].replace("import machine", "pass")
    output = UNIX.run("", sources)
    trace = decoded(output[: output.index(b"reset\n")])[1]
    assert calls(trace)["work"] == 1 and counts(trace)["main.work"] == (mode == "trace")
    assert trace.boots[0].terminated and trace.boots[0].profile.table(Sightings).is_resetting.any()


def test_callbacks_are_profiled_after_the_script_has_returned(mode):
    text = """
        import micropython, time
        def sample(unused):
            time.sleep_ms(100)
        def later():
            micropython.schedule(sample, 0)
        """
    sources = instrumented(text, mode=mode).program.sources
    sources["app.py"] = sources.pop("main.py")
    program = "import app, time\nfor _ in range(4):\n app.later()\n time.sleep_ms(50)\n"
    trace = decoded(UNIX.run(program, sources))[1]
    assert calls(trace)["sample"] == 4 and Report(trace).profile.waiting_ns > 250 * MS


def test_a_callback_between_any_two_steps_of_a_probe_loses_no_span():
    text = """
        import micropython
        left = [4000]
        def callback(unused):
            left[0] -= 1
        def work():
            return str(0)
        def again(unused):
            callback(0)
            if left[0]:
                micropython.schedule(again, 0)
        again(0)
        rounds = 0
        while left[0]:
            work()
            rounds += 1
        print(rounds)
        """
    printed, trace = profiled(UNIX, text, mode="trace", functions=["main.(work|callback)"])
    assert calls(trace) == {"work": int(printed), "callback": 4000} and not trace.incomplete


def test_inline_probes_rank_a_short_callee_above_its_caller():
    """A desktop's prices are too unsteady for a shorter one, which tests/board has."""
    text = """
        import time
        def work(n):
            total = 0
            for i in range(n):
                total += i
        def heavy(): work(600), work(600), work(600)
        def steps():
            while True:
                yield heavy()
        def run(running):
            end, rounds = time.ticks_add(time.ticks_ms(), 1200), 0
            while time.ticks_diff(end, time.ticks_ms()) > 0:
                next(running)
                rounds += 1
            print(rounds)
        run(steps())
        """
    printed, trace = profiled(UNIX, text, mode="totals", for_circuitpython=True)
    rows, rounds = functions(trace), int(printed)
    assert (rows["heavy"].calls, rows["work"].calls) == (rounds, 3 * rounds)
    assert Report(trace).functions[0].name == "main.work"
    assert rows["run"].total_ns >= rows["heavy"].total_ns >= rows["work"].total_ns > 0


def test_inline_probes_divide_a_shared_callee_among_its_callers():
    text = """
        import time
        def pause(ms): time.sleep_ms(ms)
        def through(ms): pause(ms)
        def brief(): through(10)
        def long(): through(150)
        for _ in range(4):
            brief()
            long()
        """
    rows = functions(profiled(UNIX, text, mode="totals", for_circuitpython=True)[1])
    assert rows["long"].total_ns > 590 * MS and rows["brief"].total_ns > 35 * MS
    both = rows["long"].total_ns + rows["brief"].total_ns
    assert both >= rows["through"].total_ns >= rows["pause"].total_ns > 0.9 * both


@pytest.mark.parametrize("importing", ["import bad", "__import__('bad')"])
def test_inline_probes_keep_their_stack_when_a_module_fails_to_import(importing):
    files = {
        "main.py": f"if False: import bad\nimport time\ndef load():\n try: {importing}\n"
        " except OSError: pass\nload()\ntime.sleep_ms(300)\n",
        "bad.py": "def f(): raise OSError(str(1))\nf()\n",
    }
    trace = profiled(UNIX, files, mode="totals", for_circuitpython=True)[1]
    assert calls(trace)["bad.f"] == 1 and [("<module>", 7)] in sightings(trace)


def test_inline_probes_follow_a_task_through_its_awaits():
    text = """
        import asyncio, time
        async def inner(depth):
            if depth:
                return await inner(depth - 1)
            await asyncio.sleep_ms(300)
            time.sleep_ms(40)
        async def outer():
            await inner(30)
            time.sleep_ms(200)
        asyncio.run(outer())
        time.sleep_ms(100)
        """
    trace = profiled(UNIX, text, mode="totals", for_circuitpython=True)[1]
    rows = functions(trace)
    assert rows["<module>"].waiting_ns > 350 * MS and rows["inner"].waiting_ns > 35 * MS
    assert [("<module>", 12)] in sightings(trace)
    assert [("<module>", 11), ("outer", 10)] in sightings(trace)


def test_inline_probes_bear_coroutines_that_are_closed_from_outside_the_loop():
    text = """
        import asyncio
        async def idle():
            try:
                await asyncio.sleep(9)
            finally:
                closed.append(0)
        async def start():
            for each in running:
                asyncio.create_task(each)
            await asyncio.sleep_ms(5)
        closed, running = [], [idle() for _ in range(60)]
        asyncio.run(start())
        for each in running:
            each.close()
        print(len(closed))
        """
    printed, trace = profiled(UNIX, text, mode="totals", for_circuitpython=True)
    assert printed == b"60\n" and not trace.boots[0].errors


def test_inline_probes_keep_a_generator_beneath_the_one_that_it_yields_from():
    text = """
        import time
        def inner():
            yield 1
            time.sleep_ms(150)
            yield 2
        def outer():
            yield from inner()
        print(list(outer()), list(inner()))
        time.sleep_ms(100)
        """
    printed, trace = profiled(UNIX, text, mode="totals", for_circuitpython=True)
    seen = sightings(trace)
    assert printed == b"[1, 2] [1, 2]\n" and [("<module>", 10)] in seen
    assert [("<module>", 9), ("outer", None), ("inner", 5)] in seen
    assert [("<module>", 9), ("inner", 5)] in seen
