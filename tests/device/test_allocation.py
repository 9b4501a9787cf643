"""Recording and sending allocate nothing, by heap_lock and by the allocator's own counters."""

import pytest

SET_UP = """
from etwire import hooks
time = rig.FakeTime(period=1 << 30, ticks=(1 << 30) - 30000, coarse=True)
tracer = Tracer(clock=time.clock)
span = tracer.span("conv")
floats = Tensor.from_array(array.array("f", range(700)))
small = Tensor(b"abc", etwire.ScalarType.CHAR, (3,))
several = [floats, small]
long_int, fraction, metadata = 1 << 40, 0.25, array.array("h", (1, 2))
{set_up}
def step():
    {step}
def work():
    left = 150
    while left:
        time.advance(400)
        step()
        left -= 1
    time.advance(0x2FFFFFFF)
    step()
    tracer.flush()
count = rig.allocated_by(work)
tracer.close()
print(count)
"""

KEEP_ALL = "class Keep:\n    def filter(self, name, id): return False\n"
DROP = "drop = etwire.ETDumpFilter(); drop.add_regex('c.*'); drop.set_debug_handle_range(0, 9)\n"
OUTPUT = "tracer.log_intermediate_output_delegate"
SET_FILTER = "tracer.set_delegation_intermediate_output_filter"

RECORDED = {
    "span": ("", "tracer.end_profiling(tracer.start_profiling('a'))"),
    "keywords": ("", "tracer.end_profiling(entry=tracer.start_profiling('a', chain_id=1))"),
    "with": ("", "span.__enter__(); span.__exit__(None, None, None)"),
    "block": ("", "tracer.create_event_block('Execute'); tracer.mark('m')"),
    "handle": ("", "tracer.set_chain_debug_handle(0, 5); tracer.end_profiling(tracer.start_profiling('a'))"),
    "delegate": ("", "tracer.end_profiling_delegate(tracer.start_profiling_delegate('d', -1), metadata)"),
    "delegate id": ("", "tracer.end_profiling_delegate(tracer.start_profiling_delegate(None, 70000))"),
    "after the fact": ("", "tracer.log_profiling_delegate('d', -1, 5, 9, b'meta')"),
    "hook after the fact": ("", "hooks.event_tracer_log_profiling_delegate(tracer, 'd', -1, 5, 9, b'm')"),
    "hooks": (
        "tracer.set_event_tracer_debug_level(2)",
        "hooks.event_tracer_log_evalue(tracer, small); "
        "hooks.event_tracer_log_output_delegate(tracer, None, 3, 7); "
        "entry = hooks.event_tracer_start_profiling_delegate(tracer, 'd', -1); "
        "hooks.event_tracer_end_profiling_delegate(tracer, entry, b'm')",
    ),
    "scope": (
        "scope = hooks.EventTracerProfileOpScope(tracer, 'op')",
        "scope.__enter__(); scope.__exit__(None, None, None)",
    ),
    "numbers": ("", f"{OUTPUT}('v', -1, long_int); {OUTPUT}('v', -1, fraction); tracer.log_evalue(True)"),
    "small tensor": ("", f"{OUTPUT}('v', -1, small)"),
    "large tensor": ("", "tracer.log_evalue(floats, 1)"),
    "tensor list": ("", f"{OUTPUT}(None, 4, several)"),
    "counter": ("", "tracer.counter('c', 5); tracer.counter('c', fraction)"),
    "allocation": ("", "tracer.track_allocation(tracer.track_allocator('heap'), 4096)"),
    "open at a flush": ("tracer.start_profiling('forever')", "e = tracer.start_profiling('a'); tracer.flush(); tracer.end_profiling(e)"),
    "own filter": (f"{KEEP_ALL}{SET_FILTER}(Keep())", f"{OUTPUT}('v', -1, 1)"),
    "track": (
        "track = tracer.track('irq')",
        "e = track.start_profiling('a'); track.log_evalue(small); tracer.flush(); track.end_profiling(e)",
    ),
}  # fmt: skip
FILTERED = {
    "muted span": ("tracer.set_event_filter(exclude='conv')", "span.__enter__(); span.__exit__(None, None, None)"),
    "muted id": (f"{DROP}tracer.set_event_filter(exclude=drop)", "tracer.log_profiling_delegate(None, 3, 1, 2)"),
    "dropped output": (f"{DROP}{SET_FILTER}(drop)", f"{OUTPUT}('conv', -1, floats); {OUTPUT}(None, 3, 1)"),
    "level off": ("", "hooks.event_tracer_log_evalue(tracer, floats)"),
}  # fmt: skip


@pytest.mark.parametrize("case", [*RECORDED, *FILTERED])
def test_steady_state_allocates_nothing(micropython_board, case):
    set_up, step = (RECORDED | FILTERED)[case]
    trace, allocated = micropython_board.trace(SET_UP.format(set_up=set_up, step=step))
    assert allocated == 0
    # Under heap_lock a failed allocation would be swallowed, and counted.
    assert trace.boots[0].errors == {} and not trace.loss
    tables = trace.spans, trace.values, trace.marks, trace.counters, trace.allocations
    assert (max(map(len, tables)) >= 3 * 151) == (case in RECORDED)


def test_the_measure_sees_an_allocation(micropython_board):
    assert micropython_board.result(SET_UP.format(set_up="", step="bytearray(1)")) >= 151 * 16


def test_the_first_use_of_a_name_allocates_nothing_either(micropython_board):
    trace, _ = micropython_board.trace("""
        import micropython
        names = ["op%d" % n for n in range(96)]
        name = None
        with Tracer() as tracer:
            micropython.heap_lock()
            for name in names:
                tracer.end_profiling(tracer.start_profiling(name))
            micropython.heap_unlock()
    """)
    assert len(set(trace.spans.name.tolist())) == 96 and not trace.loss


@pytest.mark.parametrize(
    "sink",
    [
        "etwire.sinks.file('trace.etw', binary=True)",
        "etwire.FlightRecorder(2048)",
        "None",
    ],
)
def test_sinks_and_the_built_in_clock_allocate_nothing(micropython_board, sink):
    allocated, errors = micropython_board.result(f"""
        tracer = Tracer({sink})
        tensor = Tensor(bytes(2000), 0, (2000,))
        def work():
            left = 300
            while left:
                tracer.end_profiling(tracer.start_profiling("a"))
                left -= 1
            assert tracer.log_evalue(tensor) is True
        print(json.dumps([rig.allocated_by(work), sum(tracer._log.status[1:])]))
    """)
    assert (allocated, errors) == (0, 0)
