"""Intervals among spans, and the inference of collections, on made-up figures."""

import pytest

from etwire_host import Report
from etwire_host.model.columns import NONE
from etwire_host.model.heap import Allocated, CollectionSigns, OwnCollections
from etwire_host.model.profile import COLLECTING, RUNNING
from etwire_host.model.profile_builder import ProfileBuilder
from etwire_host.model.trace import Boot, Gap, Trace
from etwire_host.wire.attached_program import AttachedProgram
from etwire_host.wire.heap_records import HeapReader
from etwire_host.wire.profile_records import StreamBuilder
from support.made_traces import trace_of

MS = 10**6


def report_of(spans, **fields):
    spans = [(name, round(start * MS), round(end * MS)) for name, start, end in spans]
    return Report(trace_of(*sorted(spans, key=lambda span: span[2]), **fields))


def paced(late_by=0):
    """A span each 10 ms, of which the 31st and all after it come late."""
    starts = [10 * index + late_by * (index >= 30) for index in range(50)]
    return [("sense", start, start + 1) for start in starts]


def test_a_hand_traced_spans_worst_interval_names_what_ran_in_it():
    report = report_of([*paced(40), ("save", 292, 335), ("erase", 295, 333)])
    (row,) = report.intervals
    assert (row.name, row.p50_ns, row.p99_ns, row.max_ns) == ("sense", 10 * MS, 50 * MS, 50 * MS)
    assert [(cause.name, cause.ns) for cause in row.worst[0].causes[:2]] == [
        ("erase", 38 * MS),
        ("save", 5 * MS),
    ]
    assert report.headlines[0].startswith("sense stutters") and "erase" in report.headlines[0]


def test_a_long_sleep_is_no_stutter():
    (row,) = report_of(paced(5000)).intervals
    assert row.max_ns == 5010 * MS and not row.stutters


def test_the_gaps_between_bursts_are_no_stutter():
    reads = [("read", 50 * n + 2 * k, 50 * n + 2 * k + 1.9) for n in range(9) for k in range(8)]
    sends = [("send", 50 * n + 16, 50 * n + 49) for n in range(9)]
    assert not any(row.stutters for row in report_of(reads + sends).intervals)


def test_an_interval_over_lost_frames_does_not_count():
    boot = Boot(hz=10**9, gaps=(Gap(2, 295 * MS, 320 * MS),))
    (row,) = report_of(paced(40), boots=[boot]).intervals
    assert (row.count, row.max_ns) == (48, 10 * MS)


def profile_report(builder):
    builder.end = 1000 * MS
    return Report(Trace(boots=[Boot(hz=10**9, profile=builder.build())]))


def test_a_pause_is_taken_out_of_the_function_that_it_hit():
    builder = ProfileBuilder("totals")
    control = builder.stack(NONE, builder.function("app.control"))
    builder.add_total(0, 1000 * MS, control, calls=100, self_ns=70 * MS + 2 * 30 * MS)
    builder.add_row(OwnCollections, time=0, duration=25 * MS)
    for time in (200 * MS, 700 * MS):
        builder.add_row(CollectionSigns, time=time, stack=control, call_ns=30_700_000)
    report = profile_report(builder)
    pauses = report.collections
    assert (pauses.count, pauses.total_ns, pauses.max_ns) == (2, 60 * MS, 30 * MS)
    assert (report.functions[0].self_ns, report.profile.collecting_ns) == (70 * MS, 60 * MS)
    assert "about 30.0 ms" in " ".join(report.headlines[:2]) and "inferred" in report.to_text()


def test_slow_work_that_meets_a_collection_is_not_all_called_collection():
    builder = ProfileBuilder("totals")
    save = builder.stack(NONE, builder.function("app.save"))
    builder.add_total(0, 1000 * MS, save, calls=100, self_ns=599 * MS)
    builder.add_row(OwnCollections, time=0, duration=4 * MS)
    builder.add_row(CollectionSigns, time=600 * MS, stack=save, call_ns=500 * MS)
    assert profile_report(builder).collections.max_ns <= 20 * MS


def test_samples_time_long_collections_and_count_short_ones():
    builder = ProfileBuilder("sample")
    work = builder.stack(NONE, builder.function("app.work"), 3)
    for index in range(1, 200):
        builder.add_sample(
            5 * MS * index, 5 * MS, work, COLLECTING if 50 <= index < 56 else RUNNING
        )
    builder.add_row(OwnCollections, time=0, duration=2 * MS)
    for index in (50, 120):  # The first is the one that samples fell in.
        builder.add_row(CollectionSigns, time=5 * MS * index, stack=work)
    pauses = profile_report(builder).collections
    assert (pauses.count, pauses.total_ns, pauses.max_ns) == (2, 32 * MS, 30 * MS)


def test_sampled_bytes_go_to_the_line_that_allocates_not_to_the_one_that_takes_the_time():
    builder = StreamBuilder("sample", AttachedProgram({}))
    function = builder.function("app.main", "app.py", 1)
    allocates, computes = builder.stack(NONE, function, 2), builder.stack(NONE, function, 3)
    reader, counter = builder.reader(HeapReader), 0
    pairs = [(allocates, allocates), (allocates, computes), *[(computes, computes)] * 18] * 5
    for time, (first, second) in enumerate(pairs):
        counter += 1000
        reader.sampled(2 * time, first, False, counter, False)
        counter += 32 * (first == allocates)
        reader.sampled(2 * time + 1, second, False, counter, True)
    reader.finish()
    table = builder.build().table(Allocated)
    assert table.bytes[table.stack == allocates].sum() == pytest.approx(counter - 1000, rel=0.01)
