"""The sampler, with real signals on MicroPython's unix port."""

import base64
import json
import re
import textwrap

import mpy_cross
import pytest

from etwire_host.model.profile import COLLECTING, RUNNING, WAITING
from support.interpreters import OLDEST, UNIX
from support.sampled import (
    FILES,
    PRELUDE,
    commonest,
    decoded,
    faster,
    leaves,
    program,
    sampled,
    stacks,
)

on_both = pytest.mark.parametrize("unix", [UNIX, OLDEST], ids=lambda each: each.name)

APP = """
    class Filter:
        def apply(self, values):
            total = 0
            for value in values: total += value * value
            return total

    class Other:
        def apply(self):
            pass

    def step():
        return Filter().apply(range(20000))
"""


def compiled(folder, source):
    (folder / "app.py").write_text(re.sub(r"(?m)^    ", "", source).lstrip("\n"))
    assert mpy_cross.run("-s", "app.py", "app.py", cwd=folder).wait() == 0
    return (folder / "app.mpy").read_bytes()


@on_both
def test_a_stack_has_each_function_with_its_class_and_line(unix):
    profile = sampled(unix, "import app\nspin(app.step)", {"app.py": APP})
    assert commonest(stacks(profile))[-2:] == (("app.step", 12), ("app.Filter.apply", 4))
    assert ("app.Filter.apply", "app.py", 2) in profile.functions


@on_both
def test_compiled_code_has_names_and_lines_but_no_classes(unix, tmp_path):
    profile = sampled(unix, "import app\nspin(app.step)", {"app.mpy": compiled(tmp_path, APP)})
    assert commonest(stacks(profile))[-2:] == (("app.step", 12), ("app.apply", 4))


@on_both
def test_a_long_function_with_many_arguments_has_the_right_line(unix):
    lines = "".join(f"    x = {n}\n" + "\n" * (n % 7 * 3) for n in range(400))
    source = f"def wärme(a=1, b=2, c=3, d=4, e=5, *, f=6):\n    g = lambda: a\n{lines}    sum(range(50000))\n"
    profile = sampled(unix, "import app\nspin(app.wärme)", {"app.py": source})
    assert commonest(leaves(profile)) == ("app.wärme", source.count("\n"))


@on_both
def test_generators_and_handlers_are_seen_and_comprehensions_belong_to_their_function(unix):
    source = """
        def produce():
            try:
                {}[0]
            except KeyError:
                yield [sum(range(50000)) for _ in range(3)]

        def consume():
            for _ in produce():
                pass
    """
    profile = sampled(unix, "import app\nspin(app.consume)", {"app.py": source})
    assert commonest(stacks(profile))[-2:] == (("app.consume", 8), ("app.produce", 5))


@on_both
def test_recursion_is_one_frame_and_a_deep_stack_keeps_its_inner_end(unix):
    chain = "".join(f"def f{n}(): f{n + 1}()\n" for n in range(30))
    source = f"{chain}def f30(n=9):\n    f30(n - 1) if n else sum(range(90000))\n"
    stack = commonest(stacks(sampled(unix, "import app\nspin(app.f0, 8)", {"app.py": source})))
    assert [name for name, _ in stack] == ["<outer frames>", *(f"app.f{n}" for n in range(7, 31))]


WAITS = {
    "sleep": "time.sleep(0.02)",
    "sleep_ms": "time.sleep_ms(20)",
    "sleep_us": "time.sleep_us(20000)",
    "an imported name": "sleep_ms(20)",
    "poll": "poller.poll(20)",
    "ipoll": "list(poller.ipoll(20))",
}


@on_both
@pytest.mark.parametrize("call", WAITS.values(), ids=WAITS)
def test_a_wait_is_waiting_and_lasts_as_long_as_it_should(unix, call):
    source = f"""
        import select, time
        from time import sleep_ms
        poller = select.poll()
        def wait():
            began = time.ticks_us()
            {call}
            assert time.ticks_diff(time.ticks_us(), began) > 18000
    """
    profile = sampled(unix, "import app\nspin(app.wait, 3)", {"app.py": source})
    assert commonest(leaves(profile, WAITING)) == ("app.wait", 6)
    assert leaves(profile, WAITING).total() > 3 * leaves(profile).total()


@pytest.mark.parametrize("as_source", [True, False], ids=["source", "mpy"])
def test_a_sleep_in_a_variable_does_not_make_other_calls_wait(as_source, tmp_path):
    source = """
    import time
    def work():
        pause = time.sleep_ms
        pause(20)
        sum(range(400000))
    """
    files = {"app.py": source} if as_source else {"app.mpy": compiled(tmp_path, source)}
    profile = sampled(UNIX, "import app\nspin(app.work)", files)
    assert set(leaves(profile, WAITING)) == {("app.work", 4)}
    assert commonest(leaves(profile)) == ("app.work", 5)


def test_the_idle_event_loop_of_frozen_asyncio_is_waiting():
    source = """
        import asyncio
        async def task():
            await asyncio.sleep_ms(20)
            sum(range(400000))
    """
    profile = sampled(
        UNIX, "import app\nspin(lambda: app.asyncio.run(app.task()))", {"app.py": source}
    )
    assert commonest(leaves(profile, WAITING))[0] == "asyncio.core.wait_io_event"
    *_, (loop, _), task = commonest(stacks(profile))
    assert (loop, task) == ("asyncio.core.run_until_complete", ("app.task", 4))


@on_both
def test_a_collection_is_told_from_the_function_that_it_hit(unix):
    source = "import gc\nworld = [[n] for n in range(90000)]\ndef tidy():\n    gc.collect()\n"
    profile = sampled(unix, "import app\nspin(app.tidy)", {"app.py": source})
    assert leaves(profile, COLLECTING)["app.tidy", 4] > 3 * leaves(profile)["app.tidy", 4]


def test_a_callback_is_not_called_by_what_it_interrupted():
    source = """
        import micropython
        def on_event(_):
            sum(range(200000))
        def main():
            micropython.schedule(on_event, None)
            for _ in range(3): pass
    """
    profile = sampled(UNIX, "import app\nspin(app.main)", {"app.py": source})
    assert commonest(stacks(profile)) == (("app.on_event", 3),)


@on_both
def test_each_import_has_its_time_and_heap_and_relative_ones_work(unix):
    files = {
        "fonts/__init__.py": "from .glyphs import TABLE\n",
        "fonts/glyphs.py": "import time\ntime.sleep_ms(60)\nTABLE = bytearray(50000)\nfor _ in range(900): bytearray(99)\n",
        "small.py": "import json\n",
        "broken.py": "raise OSError\n",
    }
    body = """
        try:
            import broken
        except OSError:
            import fonts, small, fonts
        assert len(fonts.TABLE) == 50000
    """
    imports = sampled(unix, body, files).imports
    rows = {
        n: (t, b) for n, t, b in zip(imports.name, imports.total_ns, imports.bytes, strict=True)
    }
    assert list(rows) == ["fonts.glyphs", "fonts", "small"]
    assert rows["fonts"][0] >= rows["fonts.glyphs"][0] > 40e6
    assert all(49000 < rows[name][1] < 56000 for name in ("fonts", "fonts.glyphs"))
    assert rows["small"][1] < 3000


STUCK = {
    "in C": "sum(range(1 << 50))",
    "in a loop": "while True: pass",
    "in a sleep": "time.sleep(1000)",
    "in a callback": "micropython.schedule(lambda _: sum(range(1 << 50)), None)\n    while 1: pass",
}


@pytest.mark.parametrize("place", STUCK.values(), ids=STUCK)
def test_the_stack_reaches_the_host_while_the_program_is_stuck(place):
    source = f"import micropython, time\ndef wait_for_modem():\n    {place}\n"
    body = """
        import _thread, app, ffi
        def watchdog():
            until = sends + 5
            while sends < until:
                ffi.open("libc.so.6").func("i", "usleep", "i")(20000)
            ffi.open("libc.so.6").func("v", "_exit", "i")(0)
        _thread.start_new_thread(watchdog, ())
        app.wait_for_modem()
    """
    profile = decoded(UNIX.run(program(body), {"app.py": source}))[1].boots[0].profile
    function, line = profile.frames(int(profile.samples.stack[-1]))[-1]
    assert (function.file.rpartition("/")[2], line) == ("app.py", 3)


@on_both
def test_sampling_goes_on_with_the_heap_locked(unix):
    source = """
        import micropython
        def work():
            for _ in range(9000): pass
    """
    body = "import app\napp.micropython.heap_lock()\nspin(app.work)\napp.micropython.heap_unlock()"
    profile = sampled(unix, body, {"app.py": source})
    assert commonest(leaves(profile) + leaves(profile, COLLECTING)) == ("app.work", 3)


def test_samples_that_find_no_room_are_counted():
    body = """
        import workloads
        sampler.timer._send_locked = int
        while sampler.core.state[sampler.core.LOST] < 20:
            workloads.queens(5)
    """
    assert decoded(UNIX.run(program(body), FILES))[1].loss.events >= 20


def test_many_functions_in_changing_stacks_lower_the_rate_and_are_described_about_once():
    source = "".join(
        f"def f{n}(seed, depth):\n for _ in range(30): pass\n"
        f" return depth and all[(seed * 7 + {n}) % 90](seed + depth, depth - 1)\n"
        for n in range(90)
    )
    source += f"all = {', '.join(f'f{n}' for n in range(90))}\n"
    body = """
        import app, random
        periods, set_period = [], sampler.timer.set_period
        sampler.timer.set_period = lambda period: (periods.append(period), set_period(1000))
        spin(lambda: app.f0(random.getrandbits(12), 20), 120)
        print(max(periods))
    """
    output = UNIX.run(program(body), {"app.py": source})
    printed, trace = decoded(output)
    names = [name for stack in stacks(trace.boots[0].profile) for name, _ in stack]
    assert int(printed) > 15000 and "<unknown>" not in names
    frames = re.findall(rb"~P1.{8}(.*)}.{8}\n", output)
    described = sum(base64.b64decode(frame).count(b"app.py\0") for frame in frames)
    assert 80 < described < len(names) / 10


def test_a_lost_frame_costs_its_samples_and_names_come_again():
    body = "sampler.core.state[sampler.core.PATIENCE] = 3\nimport app\nspin(app.step, 70)"
    source = re.sub(r"(?m)^    ", "", APP).lstrip("\n")
    lines = UNIX.run(program(faster(10) + body), {"app.py": source}).splitlines(keepends=True)
    _, trace = decoded(b"".join(lines[:1] + lines[5:]))
    assert trace.loss.frames == 4
    assert commonest(leaves(trace.boots[0].profile))[0].endswith("app.apply")


@on_both
def test_shares_match_those_that_the_program_times(unix):
    body = """
        import json, workloads
        took = workloads.run(workloads.ALL, 60, 10)
        profiler.close()
        print(json.dumps(took))
    """
    printed, trace = decoded(unix.run(program(faster(8) + textwrap.dedent(body)), FILES))
    took, profile = json.loads(printed), trace.boots[0].profile
    found = dict.fromkeys(took, 0)
    for stack, duration in zip(profile.samples.stack, profile.samples.duration, strict=True):
        names = [function.name.rpartition(".")[2] for function, _ in profile.frames(int(stack))]
        for name in found.keys() & names:
            found[name] += duration
    for name in took:
        share = found[name] / sum(found.values())
        assert share == pytest.approx(took[name] / sum(took.values()), abs=0.12), name


@on_both
@pytest.mark.parametrize("memory", [False, True])
def test_it_survives_every_state_of_the_vm_at_25_times_its_rate(unix, memory):
    work = """
        from soak import *
        parts = imports, exceptions, generators, collections, native, overflow, callbacks, threads
        print(run(parts, %d))
    """
    body = faster(25) + textwrap.dedent(work % 1500)
    printed, trace = decoded(unix.run(program(body, f"memory={memory}"), FILES))
    assert printed == unix.run(work % 0, FILES)
    assert len(trace.boots[0].profile.samples) > 10 and not trace.boots[0].errors


@on_both
def test_it_can_start_again_and_leaves_the_programs_own_timers_alone(unix):
    body = """
        import ffi
        alarm = ffi.open("libc.so.6").func("i", "alarm", "i")
        alarm(500)
        spin(int, 2)
        profiler.close()
        sampler.start()
        spin(int, 2)
        assert alarm(0) > 300
    """
    _, trace = decoded(unix.run(program(body)))
    assert [len(boot.profile.samples) > 20 for boot in trace.boots] == [True, True]


REFUSED = f"""{PRELUDE}
%s
try:
    sampler.start()
except ValueError as error:
    print(error)
assert not profiler.buffer and not profiler.parts
assert not [name for name in sys.modules if "_setup" in name or "_layout" in name]
"""
WRONG_LAYOUT = """
from etwire.profiler import sampler_layout
word = sampler_layout.word
sampler_layout.word = lambda start, index=0: word(start, index) ^ (index == %d) << 27
"""


@pytest.mark.parametrize(
    ("interpreter", "before", "reason"),
    [
        (UNIX, WRONG_LAYOUT % -4, "C stack is not as the sampler expects"),
        (UNIX, WRONG_LAYOUT % -1, "only from the main thread"),
        (UNIX, WRONG_LAYOUT % 3, "not as the sampler expects"),
        (UNIX, "sampler.timer.set_period = int", "self-test"),
        (OLDEST, "profiler.write = print", "only to the console"),
    ],
    ids=["stack", "thread", "function", "silent timer", "other sink"],
)
def test_on_any_doubt_it_says_why_and_leaves_nothing_behind(interpreter, before, reason):
    assert reason in interpreter.run(REFUSED % before).decode()


def test_another_sink_is_written_to_outside_the_interrupt():
    before = "profiler.write = lambda line: sys.stdout.write(bytes(line))\n"
    output = UNIX.run(f"{PRELUDE}{before}sampler.start()\nspin(int)\nprofiler.close()")
    _, trace = decoded(output)
    assert not trace.loss and leaves(trace.boots[0].profile, RUNNING).total() > 50
