"""What the tracer records on this board's firmware."""

import json

import numpy as np
import pytest
import re2

from etwire_host import write_etdump
from etwire_host.wire.decoder import decode
from support import GOLDEN, flatc, replay
from support.boards import names_of, spans_of

STEPPED_CLOCK = """
now = [{start}]
clock = etwire.Clock(lambda: now[0] % {period}, 1000000, {period}, {coarse})
"""


def test_the_golden_calls_give_etdumpgens_dump(board, portable, tmp_path):
    board.needs("assert 1 << 62 > 1 << 61", "long integers")
    ((stream, results),) = replay.split(board.output(replay.golden_program(), portable))
    pairs = [
        pair for pair in zip(replay.golden_calls(), results, strict=True) if "returns" in pair[0]
    ]
    assert [result for _, result in pairs] == [call["returns"] for call, _ in pairs]

    write_etdump(decode(stream), tmp_path / "calls.etdp")
    dump = flatc.decode_with_tensors(tmp_path / "calls.etdp")
    expected = flatc.with_tensor_bytes(
        json.loads((GOLDEN / "all_calls.flatc.json").read_text()),
        (GOLDEN / "all_calls.debug.bin").read_bytes(),
    )
    expected["run_data"][5]["bundled_input_index"] = 1  # ETDumpGen ignores the call that sets it
    assert take_doubles(dump) == pytest.approx(take_doubles(expected), rel=1e-6, nan_ok=True)
    assert dump == expected


def take_doubles(dump):
    """Most boards have only single precision, and CircuitPython two bits less."""
    events = (event for run in dump["run_data"] for event in run.get("events", ()))
    entries = (event.get("debug_event", {}).get("debug_entry", {}) for event in events)
    return [entry["double_value"].pop("double_val") for entry in entries if "double_value" in entry]


def test_spans_nest_and_agree_with_the_boards_time(board, portable):
    trace, _ = board.trace(
        """
        with Tracer() as tracer:
            outer, inner = tracer.span("outer"), tracer.span("inner")
            for _ in range(3):
                tracer.create_event_block("Execute")
                with outer:
                    with inner:
                        time.sleep(0.02)
            tracer.counter("level", 2.5)
            tracer.mark("done")
        """,
        portable,
    )
    spans = spans_of(trace)
    assert names_of(trace) == ["inner", "outer"] * 3 and len(trace.blocks) == 3
    for (_, start, end), (_, before, after) in zip(spans[::2], spans[1::2], strict=True):
        assert before <= start and start + 18_000 <= end <= after
    assert trace.counters.value.tolist() == [2.5] and len(trace.marks) == 1
    assert trace.boots[0].terminated and not trace.loss and not trace.boots[0].errors


def test_a_tensor_brings_its_scale_and_zero_point(board, portable):
    trace, _ = board.trace(
        """
        with Tracer() as tracer:
            values = array.array("b", (-3, 5))
            tracer.log_evalue(etwire.Tensor.from_array(values, scale=0.125, zero_point=-3))
        """,
        portable,
    )
    tensor = trace.values[0].data
    assert (tensor.to_numpy().tolist(), tensor.scale, tensor.zero_point) == ([-3, 5], 0.125, -3)


def test_tensors_arrive_exactly(board, portable):
    trace, _ = board.trace(
        """
        every_byte = bytes(range(256)) * 6
        with Tracer() as tracer:
            tracer.log_evalue(etwire.Tensor(every_byte, etwire.ScalarType.BYTE, (6, 256)))
            tracer.log_evalue(etwire.Tensor.from_array(array.array("f", (0.5, -3.0))))
            tracer.log_evalue(etwire.Tensor(array.array("h", range(6)), 2, (2, 3), (1, 2)))
            etwire.tensor.use_binascii()
            tracer.log_evalue(etwire.Tensor(every_byte, etwire.ScalarType.BYTE, (6, 256)))
        """,
        portable,
    )
    every_byte = [list(range(256))] * 6
    found = [value.data.to_numpy().tolist() for value in trace.values]
    assert found == [every_byte, [0.5, -3.0], [[0, 2, 4], [1, 3, 5]], every_byte]


def test_ulab_arrays(board):
    board.needs("import ulab", "ulab")
    trace, refused = board.trace("""
        from ulab import numpy as np
        grid = np.array([[1, 2, 3], [4, 5, 6]], dtype=np.int16)
        with Tracer() as tracer:
            for each in grid, grid.transpose(), np.array([0.5, 8]), np.array([-1], dtype=np.int8):
                tracer.log_evalue(etwire.Tensor.from_array(each))
        try:
            etwire.Tensor.from_array(grid[:, ::-1])
        except ValueError:
            print("true")
    """)
    grid = np.array([[1, 2, 3], [4, 5, 6]])
    found = [value.data.to_numpy().tolist() for value in trace.values]
    assert found == [grid.tolist(), grid.T.tolist(), [0.5, 8], [-1]] and refused


def test_filters(board, portable):
    trace, results = board.trace(
        r"""
        drop = etwire.ETDumpFilter()
        drop.add_regex(r"conv\d{1,2}")
        drop.set_debug_handle_range(3, 5)
        with Tracer() as tracer:
            tracer.set_delegation_intermediate_output_filter(drop)
            asked = ("conv12", -1), ("conv123", -1), (None, 4), (None, 5)
            results = [tracer.log_intermediate_output_delegate(n, i, 7) for n, i in asked]
            tracer.set_event_filter(include="conv.*", exclude=".*2")
            for name in ("conv1", "conv2", "relu") * 2:
                tracer.end_profiling(tracer.start_profiling(name))
        print(json.dumps(results))
        """,
        portable,
    )
    assert results == [False, True, False, True] and trace.value_labels() == ["conv123", "#5"]
    assert names_of(trace) == ["conv1", "conv1"]


def test_the_regex_shim_agrees_with_re2(board):
    patterns = [r"l\d{1,2}", r"\bconv", r"[\w.]+", r"a\tb", "(a*)*", "(a+)+b", ".", "a.b", "a|ab"]
    texts = ["l12", "bconv", "a conv", "a.b", "a\tb", "a\nb", "a" * 24, "é", "ab", ""]
    _, found = board.trace(f"""
        found = []
        for pattern in map(etwire.ure.compile, {patterns!a}):
            for text in {texts!a}:
                matches = pattern.search(text), pattern.fullmatch(text)
                found.append([each and each.group(0) for each in matches])
        print(json.dumps(found))
    """)
    pairs = ((re2.search(p, text), re2.fullmatch(p, text)) for p in patterns for text in texts)
    assert found == [[each and each.group(0) for each in pair] for pair in pairs]


def test_the_fast_path_records_what_the_portable_one_does(board):
    if not board.has_fast_path:
        pytest.skip("this board has no viper")
    program = STEPPED_CLOCK.format(start=(1 << 29) - 30000, period=1 << 29, coarse=None)
    program += """
with Tracer(clock=clock) as tracer:
    for i in range(200):
        entry = tracer.start_profiling("op%d" % (i % 70))
        now[0] += i * i % 5000
        tracer.end_profiling(entry)
    tracer.log_evalue(etwire.Tensor(bytes(range(250)) * 3, 0, (750,)))
print("etwire._fast_tensor" in __import__("sys").modules)
"""
    *fast, was_fast = board.output(program).splitlines()
    *plain, was_too = board.output(program, portable=True).splitlines()
    assert (was_fast, was_too) == (b"True", b"False")
    fast, plain = (decode(b"\n".join([*lines, b""])) for lines in (fast, plain))
    assert spans_of(fast) == spans_of(plain) and len(fast.spans) == 200
    assert fast.values[0].data == plain.values[0].data


def test_clock_wraps_are_undone(board, portable):
    period, steps = 1 << 20, [300, 500, 900_000, 5_300_000, 7]
    coarse = "etwire.Clock(lambda: now[0] // 1000, 1000, 1 << 29)"
    program = STEPPED_CLOCK.format(start=period - 500, period=period, coarse=coarse)
    program += f"""
with Tracer(clock=clock) as tracer:
    for step in {steps}:
        entry = tracer.start_profiling("a")
        now[0] += step
        tracer.end_profiling(entry)
"""
    trace, _ = board.trace(program, portable)
    edges = np.cumsum([period - 500, *steps]).tolist()
    assert spans_of(trace) == [("a", *pair) for pair in zip(edges, edges[1:], strict=False)]


def test_steady_state_allocates_nothing(board, portable):
    trace, counts = board.trace(
        """
        import micropython
        tracer = Tracer(clock=etwire.clocks.allocation_free())
        span = tracer.span("span")
        tensor = etwire.Tensor.from_array(array.array("f", range(150)))
        def work():
            for _ in range(20):
                tracer.create_event_block("Execute")
                with span:
                    entry = tracer.start_profiling_delegate("delegate", -1)
                    tracer.end_profiling_delegate(entry, b"meta")
                tracer.counter("level", 3)
            tracer.log_intermediate_output_delegate("delegate", -1, tensor)
            tracer.flush()
        def allocated(work):
            work()
            gc.collect()
            gc.disable()
            before = gc.mem_alloc()
            work()
            count = gc.mem_alloc() - before
            gc.enable()
            return count
        def locked():
            micropython.heap_lock()
            try:
                work()
            finally:
                micropython.heap_unlock()
        counts = [allocated(work), allocated(lambda: bytearray(64))]
        (locked if hasattr(micropython, "heap_lock") else work)()
        tracer.close()
        print(json.dumps(counts))
        """,
        portable,
    )
    assert counts[0] == 0 and counts[1] >= 64
    # Under heap_lock a failed allocation would be swallowed, and counted.
    assert not trace.boots[0].errors and not trace.loss
    assert (len(trace.spans), len(trace.values)) == (120, 3)


HARD_TIMER = """
import machine, micropython, time
def start_timer(callback):
    try:
        import pyb
        return pyb.Timer(4, freq=100, callback=callback)
    except ImportError:
        pass
    try:
        return machine.Timer(-1, freq=100, callback=callback, hard=True)
    except TypeError:
        return machine.Timer(-1, freq=100, callback=callback)
"""


def test_a_hard_interrupt_has_a_track(board, portable):
    is_hard = """
locked = [False]
def check(timer):
    try:
        bytearray(8)
    except MemoryError:
        locked[0] = True
timer = start_timer(check)
time.sleep(0.05)
timer.deinit()
assert locked[0]
"""
    board.needs(HARD_TIMER + is_hard, "timer with hard interrupts")
    program = """
tracer = Tracer()
track = tracer.track("irq")
tick, loop = track.span("tick"), tracer.span("loop")
counts = [0, 0]
def handler(timer):
    with tick:
        counts[0] += 1
def main():
    timer = start_timer(handler)
    while counts[0] < 60:
        with loop:
            counts[1] += 1
    timer.deinit()
main()
tracer.close()
print(json.dumps(counts))
"""
    trace, counts = board.trace(HARD_TIMER + program, portable)
    ticks, loops = (names_of(trace).count(name) for name in ("tick", "loop"))
    # An interrupt that lands deep in a send may find the stack used up. That must be counted.
    assert [ticks + trace.loss.events, loops] == counts and ticks >= 57
    assert all("the stack ran out" in error for error in trace.boots[0].errors)
    assert [track.name for track in trace.tracks] == ["main", "irq"]
