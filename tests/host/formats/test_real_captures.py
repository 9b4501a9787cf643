"""The commands that read traces, on captures from MicroPython with a fake clock."""

import json
import textwrap

import pytest

from etwire_host import EtwireError, Report, export_trace, load
from etwire_host.export.timeline import Timeline
from support import flatc
from support.boards import FAST

PRELUDE = """
time = rig.FakeTime(period=1 << 30, ticks=1000)
with Tracer(clock=time.clock, buffer_size=256) as tracer:
"""
LOOP = """
with tracer.span("main"):
    for run in range(100):
        tracer.create_event_block("Execute")
        with tracer.span("layer"):
            time.advance(100)
"""


def stream(program):
    return FAST.output(PRELUDE + textwrap.indent(textwrap.dedent(program), "    "))


@pytest.fixture
def capture(tmp_path):
    def record(*programs, name="t.etw"):
        (tmp_path / name).write_bytes(b"".join(map(stream, programs)))
        return tmp_path / name

    return record


def self_us(report):
    return {row.name: row.self_ns / 1000 for row in report.spans}


def test_a_delegate_event_may_hold_many_runs(capture):
    path = capture("""
        session = tracer.start_profiling_delegate("session", -1)
        for run in range(4):
            tracer.create_event_block("Execute")
            with tracer.span("call"):
                time.advance(5)
                entry = tracer.start_profiling_delegate(None, 7)
                time.advance(100)
                tracer.end_profiling_delegate(entry)
        time.advance(1)
        tracer.end_profiling_delegate(session)
    """)
    report = Report(load(path))
    assert self_us(report) == {"#7": 400, "call": 20, "session": 1}
    assert report.findings == [] and report.runs[0].p99_ns == 105_000


def test_a_job_that_another_track_began_in_an_earlier_run_does_not_lengthen_this_one(capture):
    program = """
        worker = tracer.track("worker")
        job = worker.start_profiling("job")
        for run in range(5):
            tracer.create_event_block("Execute")
            with tracer.span("layer"):
                time.advance(130 if run == 1 else 100)
                if run == 3:
                    worker.end_profiling(job)
    """
    (runs,) = Report(load(capture(program, program))).runs
    assert (runs.count, runs.p50_ns) == (10, 100_000)
    assert [(run.block, run.duration_ns) for run in runs.slowest] == [(1, 130_000), (6, 130_000)]


def test_merging_threads_leaves_an_allocation_in_the_span_that_made_it(capture):
    path = capture("""
        worker, arena = tracer.track("worker"), tracer.track_allocator("arena")
        with tracer.span("outer"):
            time.advance(10)
            with worker.span("inner"):
                time.advance(10)
                worker.track_allocation(arena, 1000)
    """)
    trace = load(path)
    assert Report(trace, {2: 1}).allocators == Report(trace).allocators


def test_the_report_says_where_the_time_of_lost_spans_went(capture):
    path = capture(LOOP)
    assert Report(load(path)).findings == []
    lines = path.read_bytes().splitlines(keepends=True)
    path.write_bytes(b"".join(lines[:2] + lines[3:]))
    report = Report(load(path))
    assert self_us(report)["main"] == 10_000 - self_us(report)["layer"] > 0
    assert any("counts as self time" in finding.message for finding in report.findings)


def test_counters_and_marks_alone(capture, etwire_command, tmp_path):
    path = capture("tracer.counter('heap', 5)\ntime.advance(100)\ntracer.mark('done')")
    assert "0 spans, 0 blocks. No losses." in etwire_command("report", path)[1]
    status, _, errors = etwire_command("decode", path, "-o", tmp_path / "t.etdp")
    assert status == 0 and "cannot hold this trace's counters and marks" in errors
    assert flatc.decode(tmp_path / "t.etdp")["run_data"] == []


@pytest.mark.parametrize(
    ("command", "ending"), [("decode", ".etdp"), ("export", ".json"), ("export", ".JSON.gz")]
)
def test_files_left_by_an_earlier_trace_are_named(capture, etwire_command, command, ending):
    path = capture(LOOP, LOOP)
    output = path.with_name(f"out{ending}")
    assert "left from" not in etwire_command(command, path, "-o", output)[2]
    errors = etwire_command(command, capture(LOOP), "-o", output)[2]
    assert f"not of this trace: out.boot2{ending}\n" in errors


def test_an_export_that_fails_replaces_none_of_its_files(capture, tmp_path, monkeypatch):
    trace, output = load(capture(LOOP, LOOP)), tmp_path / "out.json"
    output.write_text("old")
    failures = [OSError(28, "No space left on device"), None]

    def write(self, file):
        if failure := failures.pop():
            raise failure

    monkeypatch.setattr(Timeline, "write", write)
    with pytest.raises(EtwireError, match="No space"):
        export_trace(trace, output)
    assert output.read_text() == "old" and len(list(tmp_path.iterdir())) == 2


def test_the_library_does_not_export_over_its_input(capture):
    path = capture(LOOP, name="log.json")
    with pytest.raises(EtwireError, match="is an input"):
        export_trace(load(path), path)
    export_trace(load(path), path, force=True)
    assert json.loads(path.read_text())["traceEvents"]


@pytest.mark.parametrize("command", ["decode -o", "export --format csv -o", "report --html"])
def test_outputs_that_are_refused(capture, etwire_command, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    path, log = capture(LOOP), capture(LOOP, name="putty.log")
    before = log.read_bytes()
    name, *options = command.split()
    for output, status, cause in [
        (log, 1, "is a capture"),
        (tmp_path, 1, "is a folder"),
        ("-", 2, "not a file"),
        ("", 2, "not a file"),
    ]:
        found, _, errors = etwire_command(name, path, *options, output)
        assert found == status and cause in errors and errors.count("\n") == 1
    assert log.read_bytes() == before and len(list(tmp_path.iterdir())) == 2
    assert etwire_command(name, path, *options, log, "--force")[0] == 0
    assert etwire_command(name, path, *options, log)[0] == 0  # it is a derived file now
