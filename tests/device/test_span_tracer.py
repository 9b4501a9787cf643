"""SpanTracer, `may_allocate`, and what the quick path has to get right."""

import pytest

from etwire_host import Report
from etwire_host.wire.decoder import decode
from support.boards import FAST, PORTABLE, names_of, spans_of
from support.interpreters import UNIX

PROGRAM = """
time = rig.FakeTime(period=1 << 30, ticks=(1 << 30) - 5000, coarse=True)
with etwire.{kind}(clock=time.clock, max_names=80, may_allocate={may_allocate}) as tracer:
    forever, outer = tracer.start_profiling("forever"), tracer.span("outer")
    for run in range(300):
        tracer.create_event_block("Execute")
        with outer:
            entry = tracer.start_profiling("op%d" % (run % 70))
            time.advance(run * run % 6000)
            tracer.end_profiling(entry)
        tracer.counter("level", run / 4)
        tracer.mark("done")
    tracer.end_profiling(forever)
"""


@pytest.mark.parametrize("may_allocate", [False, True])
def test_the_small_tracer_records_what_the_full_one_does(board, may_allocate):
    trace, _ = board.trace(PROGRAM.format(kind="SpanTracer", may_allocate=may_allocate))
    now = first = (1 << 30) - 5000
    expected = []
    for run in range(300):
        start, now = now, now + run * run % 6000
        expected += [(f"op{run % 70}", start, now), ("outer", start, now)]
    assert spans_of(trace) == [*expected, ("forever", first, now)]
    assert trace.counters.value.tolist() == [run / 4 for run in range(300)]
    assert len(trace.marks) == len(trace.blocks) == 300 and not trace.loss


def test_the_import_and_the_small_tracer_load_little(micropython):
    imported, made = micropython.result("""
        import etwire, json, sys
        def loaded():
            return sorted(name for name in sys.modules if name.startswith("etwire."))
        imported = loaded()
        etwire.SpanTracer().span("a")
        print(json.dumps([imported, loaded()]))
    """)
    assert imported == [] and not {"etwire.tracer", "etwire._set_up", "etwire.wire"} & set(made)


@pytest.mark.parametrize(
    ("board", "may_allocate", "most"), [(FAST, False, 6), (PORTABLE, False, 6), (PORTABLE, True, 8)]
)
def test_bytes_for_a_span_on_the_console(board, may_allocate, most):
    stream = board.output(f"""
        time = rig.FakeTime(period=1 << 30, ticks=10**9, coarse=True)
        names = ["native_call_convolution_%d.out" % n for n in range(20)]
        with Tracer(clock=time.clock, may_allocate={may_allocate}) as tracer:
            for run in range(1000):
                tracer.create_event_block("Execute")
                for name in names:
                    entry = tracer.start_profiling(name)
                    time.advance(400)
                    tracer.end_profiling(entry)
    """)
    assert len(stream.replace(b"\n", b"\r\n")) <= most * len(decode(stream).spans) == most * 20000


def test_a_falsy_entry_passes_through(board):
    trace, results = board.trace("""
        with Tracer() as tracer:
            ends = tracer.end_profiling, tracer.end_profiling_delegate
            falsy = None, False, 0, Error.Internal
            print(json.dumps([end(entry) is entry for end in ends for entry in falsy]))
    """)
    assert results == [True] * 8 and not trace.boots[0].errors


def test_a_long_open_span_is_not_confused_with_later_ones_of_its_name(board):
    """Entries' serial numbers wrap after 16,384 starts."""
    trace, _ = board.trace("""
        time = rig.FakeTime(coarse=True)
        with Tracer(clock=time.clock) as tracer:
            outer = tracer.start_profiling("walk")
            for _ in range(17000):
                entry = tracer.start_profiling("walk")
                time.advance(1)
                tracer.end_profiling(entry)
            tracer.end_profiling(outer)
    """)
    assert spans_of(trace) == [*(("walk", n, n + 1) for n in range(17000)), ("walk", 0, 17000)]
    assert not trace.boots[0].errors


def test_scale_and_zero_point_travel_with_a_tensor(board):
    trace, refused = board.trace("""
        with Tracer() as tracer:
            tracer.log_evalue(Tensor(b"ab", 1, (2,), scale=0.25, zero_point=-128))
            tracer.log_evalue(Tensor.from_array(bytes(900), scale=2))
            tracer.log_evalue(Tensor(b"ab", 1, (2,)))
        refused = 0
        for scale, zero_point in ((0, 0), (-1.0, 0), ("1", 0), (1.0, 0.5), (None, 3), (1e999, 0)):
            try:
                Tensor(b"ab", 1, (2,), None, scale, zero_point)
            except ValueError:
                refused += 1
        print(refused)
    """)
    found = [(value.data.scale, value.data.zero_point, value.data.data) for value in trace.values]
    assert found == [(0.25, -128, b"ab"), (2, 0, bytes(900)), (None, 0, b"ab")] and refused == 6


def test_the_host_names_the_remedy_for_a_raw_array(board):
    trace, _ = board.trace("""
        with Tracer() as tracer:
            tracer.log_evalue(array.array("f", (1, 2)))
    """)
    ((text, count),) = trace.boots[0].errors.items()
    assert "Tensor.from_array" in text and count == 1


@pytest.mark.parametrize("size", [8, 3000])
def test_logging_a_tensor_is_not_charged_to_its_span_or_its_run(board, size):
    """Time passes only while the tracer reads the tensor's size, and in the program's own 50 us."""
    trace, _ = board.trace(f"""
        time = rig.FakeTime(coarse=True)
        class Slow(Tensor):
            def __getattr__(self, name):
                time.advance(100)
                return {size}
        tensor = Slow(bytes({size}), 0, ({size},))
        del tensor.nbytes
        with Tracer(clock=time.clock) as tracer:
            for _ in range(5):
                tracer.create_event_block("Execute")
                with tracer.span("layer"):
                    time.advance(50)
                    tracer.log_evalue(tensor)
    """)
    report = Report(trace)
    (layer,), (runs,) = report.spans, report.runs
    assert layer.self_ns == 5 * 50_000 and layer.total_ns > 5 * 300_000
    assert runs.latency_p50_ns == runs.latency_p99_ns == 50_000 < runs.p50_ns
    assert "Without the tracer's own time" in report.to_text()


def test_closing_leaves_asyncio_as_it_was():
    trace, (patched, restored) = FAST.trace("""
        import asyncio
        def hooks():
            return asyncio.core.IOQueue.wait_io_event, "isinstance" in dir(asyncio.core)
        before = hooks()
        with Tracer() as tracer:
            @tracer.profile("task")
            async def task():
                await asyncio.sleep_ms(0)
            asyncio.run(task())
            patched = hooks() != before
        asyncio.run(task())
        print(json.dumps([patched, hooks() == before]))
    """)
    assert patched and restored and names_of(trace) == ["task"] * 2


def test_on_zephyr_time_is_right_though_ticks_us_jumps_back():
    """A stand-in for that port: its microseconds scale a 32-bit count of cycles at 64 MHz."""
    trace = decode(
        UNIX.run("""
            import builtins, sys as real_sys
            class time:
                us = 1234
                ticks_us = lambda: time.us * 64 % (1 << 32) // 64
                ticks_ms = lambda: time.us // 1000
                ticks_add = lambda ticks, delta: (ticks + delta) % (1 << 30)
            class sys:
                platform = "zephyr"
            for name in dir(real_sys):
                if not hasattr(sys, name):
                    setattr(sys, name, getattr(real_sys, name))
            real_import = builtins.__import__
            def board_import(name, scope=None, local=None, names=(), level=0):
                if level:
                    name = "etwire." + name if name else "etwire"
                shaped = {"time": time, "sys": sys}.get(name)
                return shaped or real_import(name, None, None, names, 0)
            builtins.__import__ = board_import

            import etwire
            with etwire.SpanTracer() as tracer:
                for us in [250] + [10_000_000] * 10 + [250, 4_000_000_000]:
                    with tracer.span("a"):
                        time.us += us
        """)
    )
    lengths = [end - start for _, start, end in spans_of(trace)]
    assert lengths[0] == lengths[11] == 250
    assert lengths[1:11] + lengths[12:] == pytest.approx([10**7] * 10 + [4 * 10**9], abs=1000)


@pytest.mark.parametrize("kind", ["SpanTracer", "Tracer"])
def test_a_span_may_outlast_what_a_cell_can_count_within_one_frame(board, kind):
    """Its ticks would run into its name's bits, while its children keep each step short."""
    trace, _ = board.trace(f"""
        time = rig.FakeTime(period=1 << 30, coarse=True)
        with etwire.{kind}(clock=time.clock, max_age_ms=100000, buffer_size=8192) as tracer:
            tracer.mark("outer"), tracer.mark("inner")
            outer = tracer.start_profiling("outer")
            for ticks in [1 << 15] * 512 + [5]:
                inner = tracer.start_profiling("inner")
                time.advance(ticks)
                tracer.end_profiling(inner)
            tracer.end_profiling(outer)
    """)
    assert spans_of(trace)[-1] == ("outer", 0, (1 << 24) + 5) and len(trace.spans) == 514


def test_a_subclass_may_replace_the_quick_calls(board):
    trace, _ = board.trace("""
        class Prefixed(Tracer):
            def start_profiling(self, name, chain_id=-1, debug_handle=0):
                return super().start_profiling("my." + name, chain_id, debug_handle)
            def start_profiling_delegate(self, name, index):
                return super().start_profiling_delegate("my." + name, index)
        with Prefixed() as tracer, tracer.span("a"):
            tracer.end_profiling_delegate(tracer.start_profiling_delegate("b", -1))
    """)
    assert names_of(trace) == ["my.b", "my.a"]


@pytest.mark.parametrize("may_allocate", [False, True])
def test_a_tracks_frame_may_be_longer_than_its_roots(board, may_allocate):
    trace, _ = board.trace(f"""
        time = rig.FakeTime(coarse=True)
        with Tracer(clock=time.clock, buffer_size=128, may_allocate={may_allocate}) as tracer:
            track = tracer.track("long", buffer_size=8192, max_names=80)
            for n in range(700):
                with track.span("op%d" % (n % 70)):
                    time.advance(3)
    """)
    assert spans_of(trace) == [(f"op{n % 70}", 3 * n, 3 * n + 3) for n in range(700)]
    assert not trace.loss


def test_the_firmwares_own_clock_takes_the_quick_path_for_every_kind_of_span(micropython_board):
    """Scripted clocks go through a guard, and so leave the bare path untried."""
    trace, general = micropython_board.trace("""
        tracer = Tracer(max_age_ms=100000)
        def calls():
            outer = tracer.start_profiling("outer")
            tracer.end_profiling(tracer.start_profiling("passed", 1, 7))
            tracer.end_profiling_delegate(tracer.start_profiling_delegate(None, 9))
            tracer.set_chain_debug_handle(0, 3)
            tracer.end_profiling(tracer.start_profiling("set"))
            tracer.end_profiling_delegate(tracer.start_profiling_delegate("named", -1))
            tracer.set_chain_debug_handle(-1, 0)
            tracer.end_profiling(outer)
        calls()
        general, update = [], tracer._log.update
        tracer._log.update = lambda log: general.append(update(log))
        for _ in range(100):
            calls()
        tracer.close()
        print(len(general))
    """)
    found = zip(
        names_of(trace), trace.spans.chain.tolist(), trace.spans.handle.tolist(), strict=True
    )
    each = [("passed", 1, 7), ("#9", -1, 0), ("set", 0, 3), ("named", 0, 3), ("outer", -1, 0)]
    assert list(found) == each * 101 and general < 250  # of 1,000 calls
