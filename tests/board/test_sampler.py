"""The sampler, with a board's own timer interrupt."""

import textwrap

import pytest

from etwire_host.boards.repl import Repl
from etwire_host.model.profile import COLLECTING, WAITING
from support.attached import PATIENCE_S
from support.sampled import FILES, PRELUDE, commonest, decoded, faster, leaves, program, stacks


@pytest.fixture(scope="module")
def run(board):
    board.needs(f"{PRELUDE}sampler.start()\nprofiler.close()", "sampler")
    with Repl.connect(board.options) as repl:
        for name, text in FILES.items():
            repl.write_file(name, text.encode())

    def output(body, arguments=""):
        with Repl.connect(board.options) as repl:
            return repl.exec(program(body, arguments), PATIENCE_S)

    yield output
    with Repl.connect(board.options) as repl:
        repl.exec(f"import os\nfor name in {list(FILES)}: os.remove(name)")


def profile_of(output):
    _, trace = decoded(output)
    assert not trace.loss and not trace.boots[0].errors
    return trace.boots[0].profile


def names(counter):
    return [name.rpartition(".")[2] for name, _ in commonest(counter)]


def leaf(profile, *state):
    return commonest(leaves(profile, *state))[0].rpartition(".")[2]


def test_work_waits_and_collections_are_told_apart(run):
    body = """
        import workloads
        def rest(): time.sleep_ms(15)
        def tidy(): gc.collect()
        def work(): workloads.integers(6), rest(), tidy()
        spin(work, 6)
    """
    profile = profile_of(run(body))
    assert names(stacks(profile))[-3:] == ["spin", "work", "integers"]
    text = FILES["workloads.py"].splitlines()[commonest(leaves(profile))[1] - 1]
    assert "value * 5" in text or "range(n * 400)" in text
    assert (leaf(profile, WAITING), leaf(profile, COLLECTING)) == ("rest", "tidy")
    assert profile.imports.name.tolist() == ["workloads"]


def test_the_programs_own_timer_keeps_running_and_its_callback_is_seen(run, board):
    body = """
        import machine, workloads
        calls = []
        def on_timer(_):
            calls.append(workloads.queens(1) + workloads.integers(3))
        timer = machine.Timer(-1, period=40, callback=on_timer)
        while len(calls) < 20: time.sleep_ms(10)
        timer.deinit()
    """
    assert names(stacks(profile_of(run(body))))[0] == "on_timer"


STUCK = {
    "in C": """
        began = time.ticks_us()
        min(range(20000))
        count = 20000 * 700000 // time.ticks_diff(time.ticks_us(), began)
        def stuck():
            min(range(count)); print("FREE")
        stuck()
    """,
    "in a callback": """
        def stuck(_):
            until = time.ticks_add(time.ticks_ms(), 700)
            while time.ticks_diff(until, time.ticks_ms()) > 0: pass
            print("FREE")
        __import__("micropython").schedule(stuck, None)
        time.sleep_ms(1)
    """,
}


@pytest.mark.parametrize("body", STUCK.values(), ids=STUCK)
def test_the_stack_reaches_the_host_while_the_scheduler_cannot_run(run, body):
    output = run(body)
    profile = decoded(output[: output.index(b"FREE")])[1].boots[0].profile
    assert profile.frames(int(profile.samples.stack[-1]))[-1][0].name.endswith(".stuck")
    profile_of(output)


def test_a_long_busy_callback_loses_nothing(run):
    body = """
        import micropython, workloads
        def on_event(_): workloads.run(workloads.ALL, 20, 1)
        micropython.schedule(on_event, None)
        time.sleep_ms(1)
    """
    assert names(stacks(profile_of(run(body))))[0] == "on_event"


@pytest.mark.parametrize("memory", [False, True])
def test_it_survives_every_state_of_the_vm_at_a_high_rate(run, memory):
    body = """
        from soak import *
        print(run((imports, exceptions, generators, collections, native, callbacks), 700))
    """
    printed, trace = decoded(run(faster(6) + textwrap.dedent(body), f"memory={memory}"))
    assert printed.strip() == b"[68, 6, 75, 40, 75, 1]"
    assert len(trace.boots[0].profile.samples) > 100 and not trace.boots[0].errors


@pytest.mark.parametrize("memory", [False, True])
def test_a_stack_that_overflows_again_and_again_disturbs_nothing(run, memory):
    body = """
        import soak
        soak.run([soak.overflow], 700)
        def later(): time.sleep_ms(50)
        spin(later, 3)
    """
    printed, trace = decoded(run(faster(6) + textwrap.dedent(body), f"memory={memory}"))
    assert not printed.strip() and leaf(trace.boots[0].profile, WAITING) == "later"


def test_no_object_lies_where_the_interrupt_can_overrun_the_stack(run, board):
    board.needs("import sys\nassert sys.platform == 'rp2'", "heap that ends at the C stack")
    body = """
        import gc
        gc.collect()
        ballast, kept, highest = bytearray(gc.mem_free() // 2), None, 0
        try:
            while True:
                kept = (kept,)
                highest = max(highest, id(kept))
        except MemoryError:
            ballast = kept = None
        print(highest + 16)
    """
    sampled = int(decoded(run(body))[0])
    with Repl.connect(board.options) as repl:
        plain = int(repl.exec(textwrap.dedent(body), PATIENCE_S))
    assert plain - sampled >= 296


def test_a_light_sleep_lasts_as_long_as_it_should(run, board):
    board.needs("import machine, sys\nassert sys.platform == 'rp2'", "lightsleep that keeps USB")
    body = """
        import machine
        def nap():
            began = time.ticks_ms()
            machine.lightsleep(1300)
            return time.ticks_diff(time.ticks_ms(), began)
        time.sleep_ms(100)
        print(nap())
    """
    printed, trace = decoded(run(body, "sleeps=True"))
    samples = trace.boots[0].profile.samples
    assert int(printed) > 1200 and samples.duration[samples.state == WAITING].sum() > 1.3e9
