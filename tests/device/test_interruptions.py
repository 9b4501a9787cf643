"""A call that is cut short, or overtaken, leaves a tracer that works and tells the truth."""

from collections import Counter

from support.boards import Board, spans_of
from support.interpreters import CPYTHON, WASM32

CALLS = """
time = rig.FakeTime()
tensor = Tensor(bytes(range(200)), 0, (200,))

def span(name, ticks):
    entry = tracer.start_profiling(name)
    time.advance(ticks)
    tracer.end_profiling(entry)

def calls():
    span("short", 7)
    span("long", 300000)
    tracer.counter("level", 5)
    tracer.log_profiling_delegate("given", -1, 1, 4)
    etwire.hooks.event_tracer_log_profiling_delegate(tracer, "hooked", -1, 2, 4)
    tracer.log_evalue(tensor)
"""
DURATIONS = {"short": 7, "long": 300000, "given": 3, "hooked": 2}


def assert_truthful(trace):
    assert {(name, end - start) for name, start, end in spans_of(trace)} == {*DURATIONS.items()}
    assert {value.data.data for value in trace.values} == {bytes(range(200))}
    assert set(trace.counters.value) == {5} and trace.boots[0].terminated


def test_a_stack_overflow_at_any_depth_leaves_the_tracer_working(board):
    if board.interpreter is WASM32:  # it does not check its stack
        board = Board(CPYTHON)
    program = """
def descend(depth):
    return descend(depth - 1) if depth else calls()

with Tracer(clock=time.clock, max_open=200) as tracer:
    calls()
    depth = overflows = 0
    while overflows < 20:
        depth += 1
        try:
            descend(depth)
        except RuntimeError:
            overflows += 1
        assert tracer.mark("alive") is True
"""
    assert_truthful(board.trace(CALLS + program)[0])


# CPython handles signals where a function begins, which is where its profiler is called too.
AT_EACH_FUNCTION = """
def run_with(intruder, turn):
    left = turn
    def watch(frame, event, argument):
        nonlocal left
        left -= event == "call"
        if left == 0:
            sys.setprofile(None)
            intruder()
    sys.setprofile(watch)
    try:
        calls()
    except KeyboardInterrupt:
        pass
    sys.setprofile(None)
    return left <= 0

with Tracer(clock=time.clock, max_open=512) as tracer:
    calls()
    turn = 1
    while run_with(intruder, turn):
        assert tracer.mark("alive") is True
        turn += 1
    print(turn)
"""


def test_ctrl_c_at_any_function_leaves_the_tracer_working():
    intruder = "def intruder(): raise KeyboardInterrupt"
    assert_truthful(Board(CPYTHON).trace(CALLS + intruder + AT_EACH_FUNCTION)[0])


def test_a_handler_at_any_function_costs_at_most_its_own_event():
    intruder = "def intruder(): tracer.log_profiling_delegate('handler', -1, 10, 90)"
    trace, turns = Board(CPYTHON).trace(CALLS + intruder + AT_EACH_FUNCTION)
    counts = Counter((name, end - start) for name, start, end in spans_of(trace))
    assert counts.pop(("handler", 80)) + trace.loss.events == turns - 1
    assert counts == dict.fromkeys(DURATIONS.items(), turns + 1)
    assert len(trace.values) == len(trace.counters) == turns + 1


def test_a_fast_path_that_fails_to_load_gives_way_to_the_portable_one(micropython):
    program = """
        import json, sys
        class Starved:
            def __getattr__(self, name):
                raise MemoryError
        sys.modules["etwire._fast"] = Starved()
        import etwire
        with etwire.Tracer() as tracer:
            logged = tracer.end_profiling(tracer.start_profiling("a"))
        print(json.dumps([logged, tracer._log.viper is None]))
    """
    assert micropython.result(program) == [True, True]
