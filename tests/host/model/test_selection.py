"""--time, --runs and --boot: the right part, cut from a trace or sifted from a stream."""

import csv
import gzip
import json
import random
import tracemalloc

import pytest

from etwire_host import Filter, Report, load
from etwire_host.core.errors import UsageError
from etwire_host.export.formats import FORMATS
from etwire_host.model.losses import losses_of
from etwire_host.model.selection import Selection
from etwire_host.wire import boot_stream
from etwire_host.wire.decoder import Decoder, decode
from support import DATA, lossy_link
from support.boards import FAST, names_of, spans_of
from support.random_calls import events_of

# Ten runs of a second each, from 100 s on the board's clock, all inside one span.
TEN_RUNS = """
    time = rig.FakeTime(ticks=100_000_000)
    with Tracer(clock=time.clock) as tracer:
        with tracer.span("setup"):
            pass
        with tracer.span("main"):
            for run in range(10):
                tracer.create_event_block("Execute")
                time.advance(100_000)
                with tracer.span("step"):
                    time.advance(800_000)
                    tracer.counter("run", run)
                    tracer.log_intermediate_output_delegate("out", -1, run)
                    if run == BAD_RUN:
                        tracer.counter(None, None)
                time.advance(100_000)
                tracer.flush()
"""


def ten_runs(bad_run=None):
    return FAST.output(TEN_RUNS.replace("BAD_RUN", str(bad_run)))


@pytest.fixture(scope="module")
def stream():
    return ten_runs()


@pytest.fixture
def capture(stream, tmp_path):
    (tmp_path / "a.etw").write_bytes(stream)
    return tmp_path / "a.etw"


def part(stream, **criteria):
    decoder = Decoder(Selection(**criteria))
    decoder.feed(stream)
    return decoder.finish()


def test_time_counts_from_the_first_event_and_cuts_spans_at_its_edges(capture):
    trace = load(capture, time=(2.5, 4.5))
    assert spans_of(trace) == [
        ("step", 102_500_000, 102_900_000),
        ("step", 103_100_000, 103_900_000),
        ("step", 104_100_000, 104_500_000),
        ("main", 102_500_000, 104_500_000),
    ]
    assert trace.counters.value.tolist() == [v.data for v in trace.values] == [2, 3]
    assert trace.run_numbers().tolist() == [2, 3, 4]
    assert trace.blocks.is_whole.tolist() == [False, True, False]
    assert not losses_of(trace) and "cuts 3 spans" in trace.scope[0]
    assert Report(trace).runs[0].count == 1


@pytest.mark.parametrize("runs", [(1, None), slice(1, None), "1:", range(1, 10)])
def test_runs_count_from_the_first_after_the_default_block(capture, runs):
    trace = load(capture, runs=runs)
    assert names_of(trace) == ["step"] * 9 + ["main"] and trace.blocks.is_whole.all()
    assert spans_of(trace)[-1] == ("main", 101_000_000, 110_000_000)


@pytest.mark.parametrize("criterion", ["time", "runs"])
def test_the_parts_add_up_to_the_whole(capture, criterion):
    def self_times(*traces):
        rows = [row for trace in traces for row in Report(trace).spans]
        return [sum(row.self_ns for row in rows if row.name == n) for n in ("main", "step")]

    parts = [load(capture, **{criterion: edges}) for edges in (":3", "3:7", "7:")]
    assert self_times(*parts) == self_times(load(capture)) == [2 * 10**9, 8 * 10**9]


def test_a_selection_of_a_selection_keeps_the_first_ones_clock_and_numbers(capture):
    for first, second in ({"runs": "2:"}, {"time": "5:6"}), ({"time": "2:"}, {"runs": "5:6"}):
        trace = Selection(**second).apply(load(capture, **first))
        assert trace.counters.value.tolist() == [5]


@pytest.mark.parametrize("fault", ["lost frame", "board error", "cut short", "late start"])
def test_a_loss_counts_only_in_the_part_where_it_happened(stream, fault):
    lines = stream.splitlines(keepends=True)
    at = next(n for n in range(3, len(lines)) if len(decode(b"".join(lines[: n + 1])).values) > 6)
    damaged, around, elsewhere = {
        "lost frame": (lines[:at] + lines[at + 1 :], "5:8", "1:4"),
        "board error": ([ten_runs(bad_run=6)], "5:8", "1:4"),
        "cut short": (lines[:at], "4:", "1:4"),
        "late start": (lines[at:], "1:", "8:9"),
    }[fault]
    damaged = b"".join(damaged)
    assert losses_of(part(damaged, time=around)) == losses_of(decode(damaged)) != []
    assert losses_of(part(damaged, time=elsewhere)) == []


def test_a_boot_is_picked_by_its_number_in_the_report(stream, tmp_path, etwire_command):
    (tmp_path / "a.etw").write_bytes(stream[:600] + b"\n" + (DATA / "format-1.etw").read_bytes())
    trace = load(tmp_path / "a.etw", boot=3)
    assert names_of(trace) == ["app.main", "work"] and not losses_of(trace)
    assert trace.first_boot == 3
    status, _, said = etwire_command("report", tmp_path / "a.etw", "--boot", 4)
    assert status == 2 and said.endswith("there is no boot 4: the trace has 3 boots\n")


def test_an_etdump_is_cut_too():
    dump = DATA / "golden/mlp_multi_diff.etdp"
    whole, later = load(dump), load(dump, runs="1:")
    first = whole.run_numbers() < 1
    assert len(later.spans) == (~first[whole.spans.block]).sum() > 0
    assert [v.data for v in later.values] == [v.data for v in whole.values if not first[v.block]]
    seconds = (later.spans.start.min() - whole.spans.start.min()) / 1e9
    assert events_of(load(dump, time=(seconds, None))) == events_of(later)


@pytest.mark.parametrize("edges", ["5", "5:5", "7:3", "-1:", "a:b", "1:2:3", "nan:", "inf:", ""])
@pytest.mark.parametrize("criterion", ["time", "runs"])
def test_a_bad_range_is_refused(criterion, edges):
    with pytest.raises(UsageError, match=f"--{criterion} .* is not a range"):
        Selection(**{criterion: edges})


def test_times_may_have_units():
    assert Selection(time="1500ms:2m").time == (1.5, 120) and Selection(time="2h:").time[0] == 7200


def test_an_empty_part_says_why(capture, etwire_command):
    assert "the boot lasts 10.0 s" in load(capture, time="60:").scope[0]
    assert "the boot has 10 runs" in load(capture, runs="60:").scope[0]
    assert etwire_command("report", capture, "--runs", "60:", "--strict")[0] == 0


@pytest.mark.parametrize("option", [("--time", "1:3"), ("--exclude", "step"), ("--boot", "1")])
def test_a_report_says_at_the_top_how_it_was_narrowed(capture, etwire_command, option):
    assert option[0] in etwire_command("report", capture, *option)[1].strip().splitlines()[0]
    figures = json.loads(etwire_command("report", capture, "--json", *option)[1])
    assert option[0] in figures["sources"][0]["scope"][0]
    assert not load(capture).scope and Filter(include="a").apply(load(capture)).scope


@pytest.mark.parametrize("batch_size", [400, 2500])
def test_sifting_a_stream_gives_what_cutting_the_whole_gives(monkeypatch, batch_size):
    monkeypatch.setattr(boot_stream, "BATCH_CHARACTERS", batch_size)
    chance, kept = random.Random(1), 0
    for recording in lossy_link.record(FAST, range(16)):
        frames = list(recording.frames)
        del frames[chance.randrange(len(frames))]
        stream = b"\n".join(frames)
        whole = decode(stream)
        (boot,) = whole.boots
        for _ in range(3):
            ends = sorted(chance.sample(whole.spans.end.tolist(), 2))
            start, stop = (max(0, end - boot.first_time) / 1e9 for end in ends)
            run = chance.randrange(len(whole.blocks))
            for criteria in {"time": (start, stop + 1e-6)}, {"runs": (run, run + 2)}:
                sifted, cut = part(stream, **criteria), Selection(**criteria).apply(whole)
                assert [e[1:] for e in events_of(sifted)] == [e[1:] for e in events_of(cut)]
                assert losses_of(sifted) == losses_of(cut)
                assert sifted.run_numbers().tolist() == cut.run_numbers().tolist()
                kept += len(cut.spans)
    assert kept > 1000


def test_the_tensors_and_tasks_of_a_part_survive_the_sieve(monkeypatch):
    monkeypatch.setattr(boot_stream, "BATCH_CHARACTERS", 1000)
    stream = FAST.output("""
        time = rig.FakeTime()
        with Tracer(clock=time.clock) as tracer:
            worker = tracer.track("worker")
            for run in range(200):
                tracer.create_event_block("Execute")
                with worker.span("work"):
                    time.advance(1000)
                    tensor = Tensor.from_array(bytes([run]) * 4000)
                    tracer.log_intermediate_output_delegate("out", -1, tensor)
                time.advance(1000)
                tracer.flush()
    """)
    for trace in part(stream, runs="120:123"), part(stream, time="240ms:246ms"):
        assert [value.data.data for value in trace.values] == [
            bytes([n]) * 4000 for n in (120, 121, 122)
        ]
        assert [trace.tracks[track].name for track in trace.spans.track] == ["worker"] * 3
        assert not losses_of(trace) and trace.run_numbers().tolist() == [120, 121, 122]


def test_memory_follows_the_part_and_not_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr(boot_stream, "BATCH_CHARACTERS", 1 << 16)
    peaks = []
    for seconds in (60, 100, 400):  # The first load also imports the decoder.
        program = f"""
            time = rig.FakeTime()
            with Tracer(clock=time.clock) as tracer:
                for _ in range({seconds * 1000}):
                    entry = tracer.start_profiling("step")
                    time.advance(1000)
                    tracer.end_profiling(entry)
        """
        (tmp_path / "long.etw").write_bytes(FAST.output(program))
        tracemalloc.start()
        assert len(load(tmp_path / "long.etw", time="50:51").spans) == 1000
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 300_000 * 4  # A whole trace takes about 30 bytes a span.


@pytest.mark.parametrize("ending", ["json", "csv", "folded", "speedscope.json"])
def test_an_export_says_at_the_top_how_it_was_narrowed(capture, etwire_command, ending):
    output = capture.with_name(f"out.{ending}")
    said = etwire_command("export", capture, "--runs", "1:", "--exclude", "main", "-o", output)[2]
    for top in (said.splitlines()[0], output.read_text().splitlines()[0][:600]):
        assert "--runs 1:" in top and "--exclude 'main'" in top
    if ending == "csv":
        headings, *rows = csv.reader(output.read_text().splitlines())
        assert [len(row) for row in rows] == [len(headings)] * 9 and headings[0] == "id"


@pytest.mark.parametrize("mode", ["sample", "totals", "trace"])
@pytest.mark.parametrize("ending", sorted(FORMATS.keys() - {"npz"}))
def test_part_of_a_profile_is_exported_in_every_format(tmp_path, etwire_command, mode, ending):
    both, output = tmp_path / "both.etw", tmp_path / f"out.{ending}"
    both.write_bytes(
        b"".join((DATA / n).read_bytes() for n in ("format-1.etw", f"profiles/{mode}.etw"))
    )
    last = len(load(both).boots)
    status, _, said = etwire_command(
        "export", both, "--boot", last, "--time", "0.3:0.8", "-o", output
    )
    content = output.read_bytes()
    assert status == 0 and "--time 0.3:0.8" in said
    assert b"Median.update" in (gzip.decompress(content) if ending == "json.gz" else content)
    if ending == "csv":
        headings, *rows = csv.reader(content.decode().splitlines())
        assert "--time 0.3:0.8" in headings[-1]
        assert {(len(row), row[headings.index("boot")]) for row in rows} == {
            (len(headings), str(last))
        }


def test_a_delegates_bare_durations_go_with_the_call_around_them():
    stream = FAST.output("""
        time = rig.FakeTime(ticks=5_000_000)
        with Tracer(clock=time.clock) as tracer:
            for run in range(5):
                tracer.create_event_block("Execute")
                with tracer.span("call"):
                    time.advance(500_000)
                    tracer.log_profiling_delegate("kernel", -1, 0, 100 + run)
                time.advance(500_000)
    """)
    for trace in part(stream, time="2:4"), Selection(time="2:4").apply(decode(stream)):
        assert spans_of(trace)[::2] == [("kernel", 0, 102), ("kernel", 0, 103)]
