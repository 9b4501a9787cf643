"""The tracer's interface: results, caps, misuse, spans and sending."""

import pytest

from support.boards import names_of, spans_of


def test_span_nests_recurses_and_survives_exceptions(board):
    trace, _ = board.trace("""
        time = rig.FakeTime()
        with Tracer(clock=time.clock) as tracer:
            span = tracer.span("walk")
            def walk(depth):
                with span:
                    time.advance(10)
                    if depth == 0:
                        raise KeyError
                    try:
                        walk(depth - 1)
                    except KeyError:
                        time.advance(1)
            walk(2)
    """)
    assert spans_of(trace) == [("walk", 20, 30), ("walk", 10, 31), ("walk", 0, 31)]


def test_recursion_past_the_cap_loses_only_the_deepest(board):
    trace, _ = board.trace("""
        time = rig.FakeTime()
        with Tracer(clock=time.clock, max_open=2) as tracer:
            span = tracer.span("walk")
            def walk(depth):
                with span:
                    time.advance(10)
                    if depth:
                        walk(depth - 1)
                    time.advance(1)
            walk(4)
    """)
    assert spans_of(trace) == [("walk", 10, 54), ("walk", 0, 55)]
    assert trace.loss.events == 3
    assert trace.boots[0].errors == {"more open spans than max_open": 3}


def test_profile_names_and_passes_through(board):
    trace, result = board.trace("""
        with Tracer() as tracer:
            @tracer.profile
            def plain(a, b=2): return a + b
            @tracer.profile("named")
            def failing(): raise KeyError
            @tracer.profile()
            def called(): pass
            try:
                failing()
            except KeyError:
                called()
            print(plain(1, b=5))
    """)
    assert [name.split(".")[-1] for name in names_of(trace)] == ["named", "called", "plain"]
    assert result == 6


MISUSE = [
    "start_profiling(5)",
    "start_profiling([])",
    "start_profiling(b'bytes')",
    "start_profiling('a', 1.5)",
    "start_profiling('a', 1 << 31)",
    "start_profiling('a', 0, None)",
    "start_profiling('n' * 97)",
    "start_profiling('é' * 49)",
    "end_profiling(True)",
    "end_profiling([1])",
    "end_profiling(-1)",
    "end_profiling('a')",
    "end_profiling(0x200fff)",
    "end_profiling(1 << 70)",
    "end_profiling(ended)",
    "end_profiling(delegate)",
    "end_profiling_delegate(plain)",
    "start_profiling_delegate('a', 1)",
    "start_profiling_delegate(None, -1)",
    "start_profiling_delegate(None, 'a')",
    "log_profiling_delegate('a', -1, 1.5, 2)",
    "log_profiling_delegate('a', -1, 1, -2)",
    "log_profiling_delegate('a', -1, 1, 1 << 64)",
    "log_intermediate_output_delegate('a', -1, 'text')",
    "log_intermediate_output_delegate('a', -1, None)",
    "log_intermediate_output_delegate('a', -1, [1])",
    "log_intermediate_output_delegate('a', -1, 1 << 63)",
    "log_evalue(b'raw')",
    "log_evalue(1, 2)",
    "counter('a', 'text')",
    "counter('a', None)",
    "mark({})",
    "track_allocator(3)",
    "track_allocation(1, -1)",
    "track_allocation(1, 0.5)",
    "track_allocation(1, 1 << 4000)",
    "track_allocation(None, 1)",
    "set_chain_debug_handle('a', 0)",
    "set_bundled_input_index(None)",
    "set_event_tracer_debug_level(3)",
    "set_event_tracer_profiling_level(-1)",
    "set_event_filter(include='(')",
    "set_event_filter(exclude=5)",
    "set_delegation_intermediate_output_filter('a')",
]


def test_misuse_is_refused_and_counted_and_spoils_nothing(board):
    trace, results = board.trace(f"""
        tracer = Tracer()
        ended = tracer.start_profiling("ended")
        tracer.end_profiling(ended)
        plain = tracer.start_profiling("plain")  # in the entry that `ended` had
        delegate = tracer.start_profiling_delegate("delegate", -1)
        results = [repr(eval("tracer." + call)) for call in {MISUSE!r}]
        tracer.end_profiling_delegate(delegate)
        tracer.end_profiling(plain)
        tracer.close()
        print(json.dumps(results))
    """)
    assert dict(zip(MISUSE, results, strict=True)) == dict.fromkeys(MISUSE, "Error.InvalidArgument")
    assert sum(trace.boots[0].errors.values()) == len(MISUSE)
    assert names_of(trace) == ["ended", "delegate", "plain"]
    assert not (trace.values or len(trace.counters) or len(trace.allocations) or trace.loss.frames)


def test_errors_are_falsy_and_carry_executorchs_codes(board):
    assert board.result("""
        errors = Error.InvalidArgument, Error.OutOfResources, Error.InvalidState
        print(json.dumps([(bool(e), e is False, e.code, e.name) for e in errors]))
    """) == [
        [False, False, 18, "InvalidArgument"],
        [False, False, 37, "OutOfResources"],
        [False, False, 2, "InvalidState"],
    ]


def test_exhausted_names_and_long_metadata(board):
    trace, results = board.trace("""
        with Tracer(max_names=2, max_metadata=4) as tracer:
            results = [tracer.mark(name) for name in "abca"]
            results += [tracer.create_event_block("Execute")]
            results += [tracer.log_profiling_delegate("a", -1, 1, 2, m) for m in (b"1234", b"12345", 7)]
            print(json.dumps([repr(result) for result in results]))
    """)
    full, invalid = "Error.OutOfResources", "Error.InvalidArgument"
    assert results == ["True", "True", full, "True", full, "True", invalid, invalid]
    assert [trace.metadata[row] for row in trace.spans.metadata] == [b"1234", b"", b""]
    assert trace.name_at(trace.blocks.name[0]) == "<unknown:1>"


@pytest.mark.parametrize(
    "made",
    [
        "Tracer(buffer_size=1)",
        "Tracer(max_names=0)",
        "Tracer(max_open='8')",
        "Tracer(wait_ms=-1)",
        "Tracer(sink=5)",
        "Tracer(clock=lambda: 0)",
        "Tracer(clock=etwire.Clock(lambda: 0.5, 1000, 0))",
        "etwire.Clock(5, 1000, 0)",
        "etwire.Clock(int, 0, 0)",
        "etwire.Clock(int, 1e6, 0)",
        "etwire.Clock(int, 1000, -1)",
        "etwire.Clock(int, 1000, 0, int)",
        "etwire.Clock(int, 1000000, 1024, etwire.Clock(int, 1, 0))",
        "etwire.FlightRecorder(10)",
        "Tracer(etwire.FlightRecorder(1024), buffer_size=4096)",
        "Tracer().track(None)",
    ],
)
def test_constructors_refuse_bad_settings(micropython_board, made):
    assert micropython_board.result(f"""
        try:
            {made}
        except ValueError:
            print("true")
    """)


def test_a_failing_clock_is_counted_and_an_interrupt_passes(board):
    trace, results = board.trace("""
        fault = None
        def read():
            if fault:
                raise fault
            return 5
        with Tracer(clock=etwire.Clock(read, 1000, 0)) as tracer:
            tracer.end_profiling(tracer.start_profiling("a"))
            entries = [tracer.start_profiling("a") for _ in range(2)]
            calls = (
                lambda: tracer.start_profiling("a"),
                lambda: tracer.end_profiling(entries.pop()),
                lambda: tracer.mark("m"),
            )
            results = []
            for fault in (MemoryError, KeyboardInterrupt):
                for call in calls:
                    try:
                        results.append(repr(call()))
                    except KeyboardInterrupt:
                        results.append("interrupt")
            fault = None
            tracer.end_profiling(tracer.start_profiling("after"))
            print(json.dumps(results))
    """)
    assert results == ["Error.Internal"] * 3 + ["interrupt"] * 3
    assert names_of(trace) == ["a", "after"]
    assert trace.loss.events == 3 and [span.name for span in trace.incomplete] == ["a"]


def test_a_closed_tracer_records_nothing(board):
    trace, results = board.trace("""
        tracer = etwire.default_tracer()
        same = tracer is etwire.default_tracer()
        results = [tracer.close(), tracer.close(), tracer.mark("m"), tracer.start_profiling("a")]
        print(json.dumps([same, tracer is etwire.default_tracer()] + [repr(r) for r in results]))
    """)
    assert results == [True, False, "True", "True", "Error.InvalidState", "Error.InvalidState"]
    assert [boot.terminated for boot in trace.boots] == [True, False]


def test_an_old_buffer_is_sent_by_the_next_call(board):
    trace, _ = board.trace("""
        time = rig.FakeTime()
        tracer = Tracer(clock=time.clock)
        tracer.end_profiling(tracer.start_profiling("sent"))
        time.advance(300000)
        tracer.end_profiling(tracer.start_profiling("still buffered"))
    """)
    assert names_of(trace) == ["sent"] and not trace.boots[0].terminated


def test_a_flush_reports_every_open_span(board):
    trace, _ = board.trace("""
        tracer = Tracer(buffer_size=128, max_open=200)
        for n in range(200):
            tracer.start_profiling("hung")
        tracer.flush()
    """)
    assert [span.name for span in trace.incomplete] == ["hung"] * 200


def test_sending_is_recorded_and_stays_out_of_the_span_that_causes_it(board):
    trace, _ = board.trace("""
        time = rig.FakeTime()
        class Slow:
            def write(self, data):
                time.advance(5000)
                print(bytes(data).decode(), end="")
        with Tracer(Slow(), time.clock) as tracer:
            for _ in range(2000):
                entry = tracer.start_profiling("a")
                time.advance(100)
                tracer.end_profiling(entry)
    """)
    assert {end - start for _, start, end in spans_of(trace)} == {100}
    assert len(trace.sends) > 5 and set(trace.sends.end - trace.sends.start) == {5_000_000}


@pytest.mark.parametrize("ticks", [100, 400, 1000])
def test_a_span_takes_under_seven_bytes_on_the_console(board, ticks):
    stream = board.output(f"""
        time = rig.FakeTime(period=1 << 30, ticks=10**9, coarse=True)
        names = ["native_call_convolution_%d.out" % n for n in range(20)]
        with Tracer(clock=time.clock) as tracer:
            for run in range(500):
                tracer.create_event_block("Execute")
                for name in names:
                    entry = tracer.start_profiling(name)
                    time.advance({ticks})
                    tracer.end_profiling(entry)
                    time.advance(20)
    """)
    assert len(stream.replace(b"\n", b"\r\n")) <= 7 * 10000
    assert set(stream) <= {*range(33, 127), 10}


def test_recording_imports_nothing(micropython):
    before, after = micropython.result("""
        import etwire, json, sys
        tracer = etwire.Tracer()
        before = sorted(sys.modules)
        tracer.create_event_block("Execute")
        tracer.end_profiling(tracer.start_profiling("a"))
        tracer.end_profiling_delegate(tracer.start_profiling_delegate("d", -1), b"m")
        tracer.log_evalue([]), tracer.log_evalue(1.5), tracer.counter("c", 1), tracer.mark("m")
        tracer.track_allocation(tracer.track_allocator("heap"), 1)
        tracer.close()
        print(json.dumps([before, sorted(sys.modules)]))
    """)
    assert before == after
    optional = {"filter", "gate", "ure", "tensor", "control", "track", "span", "hooks"}
    assert not optional & {name.removeprefix("etwire.") for name in before}


def test_a_subclass_may_have_private_properties(board):
    trace, _ = board.trace("""
        class Mine(Tracer):
            @property
            def _config(self):
                return "a"

        with Mine() as tracer:
            tracer.end_profiling(tracer.start_profiling(tracer._config))
    """)
    assert names_of(trace) == ["a"]
