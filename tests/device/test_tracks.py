"""Threads, callbacks and interrupts: every event is decoded or counted."""

from collections import Counter

import pytest

from support.boards import FAST, PORTABLE, names_of, spans_of

THREADED = pytest.mark.parametrize("unix", [FAST, PORTABLE], ids=lambda board: board.name)


def track_names(trace):
    return [trace.tracks[track].name for track in trace.spans.track]


def test_tracks_merge_by_end_time_and_share_blocks(board):
    trace, _ = board.trace("""
        time = rig.FakeTime()
        with Tracer(clock=time.clock) as tracer:
            worker = tracer.track("worker")
            for creator in (tracer, worker, tracer):
                creator.create_event_block("by worker" if creator is worker else "by main")
                for writer, name in ((worker, "a"), (tracer, "b"), (worker, "c")):
                    with writer.span(name):
                        time.advance(10)
                    writer.track_allocation(writer.track_allocator(name), 1)
            worker.log_evalue(Tensor(bytes(range(200)), 0, (200,)))
    """)
    assert spans_of(trace) == [(name, 10 * n, 10 * n + 10) for n, name in enumerate("abc" * 3)]
    assert track_names(trace) == ["worker", "main", "worker"] * 3
    assert trace.spans.block.tolist() == [0, 0, 0, 1, 1, 1, 2, 2, 2]
    assert [trace.names[n] for n in trace.blocks.name] == ["by main", "by worker", "by main"]
    ids = zip(trace.allocations.block, trace.allocations.allocator, strict=True)
    assert [trace.allocators[block][number - 1] for block, number in ids] == [*"abc" * 3]
    assert trace.values[0].data.data == bytes(range(200)) and not trace.loss


@pytest.mark.parametrize("flush_every", [7, 60, 1000])
def test_a_full_track_drops_and_counts_and_keeps_its_times(board, flush_every):
    trace, refused = board.trace(f"""
        time = rig.FakeTime(period=1 << 30, ticks=(1 << 30) - 100000)
        refused = 0
        with Tracer(clock=time.clock) as tracer:
            track = tracer.track("irq", buffer_size=512, max_names=80)
            for n in range(3000):
                entry = track.start_profiling("op%d" % (n % 70))
                time.advance(100)
                refused += not track.end_profiling(entry)
                if n % {flush_every} == 0:
                    tracer.flush()
        print(refused)
    """)
    first = (1 << 30) - 100000
    possible = {(f"op{n % 70}", first + 100 * n, first + 100 * n + 100) for n in range(3000)}
    assert set(spans_of(trace)) <= possible and len(set(spans_of(trace))) == 3000 - refused
    assert (trace.loss.frames, trace.loss.events) == (0, refused)
    assert (refused == 0) if flush_every == 7 else (0 < refused < 3000)


def test_the_roots_own_calls_empty_a_track_that_is_filling(board):
    trace, _ = board.trace("""
        with Tracer(clock=rig.FakeTime().clock) as tracer:
            track = tracer.track("task")
            for n in range(5000):
                track.end_profiling(track.start_profiling("a"))
                if n % 50 == 0:
                    tracer.end_profiling(tracer.start_profiling("b"))
    """)
    assert Counter(names_of(trace)) == {"a": 5000, "b": 100}


def test_a_track_that_slept_learns_of_wraps_from_the_root(board):
    trace, _ = board.trace("""
        time = rig.FakeTime(period=1 << 29)
        with Tracer(clock=time.clock) as tracer:
            track = tracer.track("rare")
            for _ in range(2):
                track.mark("woke")
                for _ in range(9):
                    time.advance(1 << 27)
                    tracer.flush()
            track.mark("woke")
    """)
    assert (trace.marks.time // 1000).tolist() == [0, 9 << 27, 18 << 27]


def test_a_hung_track_is_reported_and_a_finished_one_is_not(board):
    trace, _ = board.trace("""
        time = rig.FakeTime()
        tracer = Tracer(clock=time.clock)
        track = tracer.track("worker")
        time.advance(5)
        hung, finished = track.start_profiling("hung"), track.start_profiling("finished")
        tracer.flush()
        time.advance(5)
        track.end_profiling(finished)
        tracer.flush()
    """)
    assert [(s.name, s.start, trace.tracks[s.track].name) for s in trace.incomplete] == [
        ("hung", 5000, "worker")
    ]


def test_an_interrupt_handler_needs_no_heap(micropython_board):
    trace, _ = micropython_board.trace("""
        import micropython
        with Tracer() as tracer:
            track = tracer.track("irq")
            tick = track.span("tick")
            def handler():
                with tick:
                    track.counter("level", 3)
            for _ in range(100):
                micropython.heap_lock()
                handler()
                micropython.heap_unlock()
                tracer.flush()
    """)
    assert names_of(trace) == ["tick"] * 100 and len(trace.counters) == 100


def test_a_callback_between_any_two_steps_is_recorded_or_counted(board):
    """The clock and the sink call back, so the tracer is re-entered wherever it calls out."""
    trace, attempts = board.trace("""
        now = attempts = depth = 0
        def callback():
            global attempts, depth
            if not depth and tracer and now % 3 == 0:
                depth += 1
                attempts += 1
                tracer.end_profiling(tracer.start_profiling("callback"))
                depth -= 1
        def read():
            global now
            now += 1
            reading = now
            callback()
            return reading
        class Sink:
            def write(self, data):
                data = bytes(data)
                callback()
                print(data.decode(), end="")
        tracer = None
        tracer = Tracer(Sink(), etwire.Clock(read, 1000000, 1 << 30))
        for _ in range(3000):
            tracer.end_profiling(tracer.start_profiling("main"))
        depth = 1
        tracer.close()
        print(attempts)
    """)
    counts = Counter(names_of(trace))
    assert counts["main"] == 3000 and counts["callback"] + trace.loss.events == attempts > 1000
    assert all(0 <= start < end < 100000 for _, start, end in spans_of(trace))
    assert not trace.loss.frames


@THREADED
def test_two_threads_and_a_scheduled_callback(unix):
    trace, attempts = unix.trace("""
        import _thread, micropython, time
        tracer = Tracer()
        done, scheduled, ran = [0, 0], 0, [0]
        def work(number):
            try:
                record(number)
            finally:
                done[number] = 1
        def record(number):
            track = tracer.track("thread %d" % number, buffer_size=8192)
            span = track.span("work")
            for n in range(45000):
                with span:
                    pass
                if n % 200 == 0:
                    time.sleep_ms(1)
        def callback(_):
            ran[0] += 1
            tracer.end_profiling(tracer.start_profiling("callback"))
        for number in range(2):
            _thread.start_new_thread(work, (number,))
        own = 0
        while not all(done) or scheduled < 10000:
            if scheduled < 10000 and scheduled == ran[0]:
                micropython.schedule(callback, None)
                scheduled += 1
            tracer.end_profiling(tracer.start_profiling("main"))
            own += 1
            if own % 50 == 0:
                time.sleep_us(100)
        time.sleep_ms(50)
        tracer.close()
        print(90000 + ran[0] + own)
    """)
    assert attempts > 100_000 and len(trace.spans) + trace.loss.events == attempts
    assert not trace.loss.frames and not trace.incomplete
    by_track = Counter(zip(track_names(trace), names_of(trace), strict=True))
    assert set(by_track) <= {
        ("main", "main"), ("main", "callback"), ("thread 0", "work"), ("thread 1", "work")
    }  # fmt: skip
    for track in (1, 2):
        own = trace.spans.take(trace.spans.track == track)
        assert len(own) > 1000
        assert (own.start <= own.end).all() and (own.end[:-1] <= own.start[1:]).all()


@pytest.mark.parametrize("size, metadata", [(128, 64), (256, 256), (1024, 1024)])
def test_an_emptied_track_always_has_room(board, size, metadata):
    trace, _ = board.trace(f"""
        with Tracer(clock=rig.FakeTime().clock, max_metadata={metadata}) as tracer:
            track = tracer.track("irq", buffer_size={size})
            third = Tensor(bytes({size} // 3), 0, ({size} // 3,))
            for n in range(400):
                track.counter("level", n)
                tracer.flush()
                if n % 50 == 49:
                    track.log_evalue(third)
                    tracer.flush()
    """)
    assert (len(trace.counters), len(trace.values)) == (400, 8) and not trace.loss


def test_the_largest_track_behind_the_largest_buffer_is_decoded(board):
    trace, count = board.trace("""
        with Tracer(clock=rig.FakeTime().clock, buffer_size=8192, max_name_length=1024) as tracer:
            track = tracer.track("task", buffer_size=8192)
            for count in range(1, 21):
                track.mark("x" * (1000 + count))
                tracer.flush()
            while track.mark("m"):
                count += 1
        print(count)
    """)
    assert (len(trace.marks), trace.loss.frames, trace.loss.events) == (count, 0, 1)


def test_a_span_that_a_full_track_refuses_is_counted_once(board):
    trace, refused = board.trace("""
        now = refused = 0
        def read():
            global now
            now += 250000
            return now
        with Tracer(clock=etwire.Clock(read, 10**6, 0)) as tracer:
            track = tracer.track("irq", buffer_size=256)
            for n in range(600):
                refused += not track.end_profiling(track.start_profiling("a"))
                if n % 23 == 0:
                    tracer.flush()
                    track.log_evalue(n * n)
        print(refused)
    """)
    assert trace.loss.events == refused == 600 - len(trace.spans) > 0


def test_a_track_refuses_events_once_the_root_has_closed(board):
    assert board.result("""
        with Tracer(clock=rig.FakeTime().clock) as tracer:
            track = tracer.track("task")
            track.end_profiling(track.start_profiling("a"))
        print(json.dumps(track.start_profiling("a") is Error.InvalidState))
    """)


def test_a_new_track_follows_the_filters_that_were_set_before_it(board):
    trace, _ = board.trace("""
        with Tracer(clock=rig.FakeTime(coarse=True).clock) as tracer:
            tracer.set_event_filter(exclude="b")
            track = tracer.track("task")
            for name in "abab":
                track.end_profiling(track.start_profiling(name))
            tracer.set_event_filter(exclude="a")
            for name in "abab":
                track.end_profiling(track.start_profiling(name))
    """)
    assert names_of(trace) == [*"aabb"]
