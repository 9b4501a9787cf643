import json
import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from rich.cells import cell_len

from etwire import ScalarType
from etwire_host import Report, load
from etwire_host.core.resources import EXAMPLES
from etwire_host.model.columns import Allocations, Blocks, Counters, Marks, Sends
from etwire_host.model.tensors import Tensor
from etwire_host.model.trace import Boot, IncompleteSpan, Loss, Trace, Value
from etwire_host.report.forms import span_table
from support import GOLDEN
from support.interpreters import UNIX
from support.made_traces import named_everywhere, random_intervals, trace_of

DUMPS = sorted(GOLDEN.glob("*.etdp"))
MLP = GOLDEN / "mlp_profile_only.etdp"


def runs_of(conv_times, **fields):
    spans, now = [], 0
    for block, conv in enumerate(conv_times):
        spans += [("conv", now, now + conv, 0, block), ("run", now, now + conv + 10, 0, block)]
        now += conv + 50
    return trace_of(*spans, **fields)


def tensor(values, scalar_type, dtype):
    array = np.array(values, dtype)
    return Tensor(scalar_type, array.shape, (1,), array.tobytes())


def messages(trace, kind):
    return [finding.message for finding in Report(trace).findings if finding.kind == kind]


@pytest.mark.parametrize("path", DUMPS, ids=lambda path: path.stem)
def test_every_golden_dump_in_every_form(etwire_command, path, tmp_path):
    status, text, _ = etwire_command("report", path)
    assert status == 0 and "Call tree" in text
    assert max(map(len, text.splitlines())) <= 80
    figures = json.loads(etwire_command("report", path, "--json")[1])
    assert sum(row["count"] for row in figures["spans"]) == len(load(path).spans)
    assert figures["loss"] == {"frames": 0, "events": 0}
    for row in figures["spans"]:
        assert row["name"] in text
        assert row["min_ns"] <= row["p50_ns"] <= row["p90_ns"] <= row["p99_ns"] <= row["max_ns"]
        assert 0 <= row["self_ns"] <= row["total_ns"]
    assert etwire_command("report", path, "--html", tmp_path / "r.html")[:2] == (0, "")
    assert '"view":"flame"' in (tmp_path / "r.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("dump", ["mlp_profile_only", "mlp_single", "xnnpack_profile_only"])
def test_figures_equal_those_of_inspector(dump):
    blocks = json.loads((GOLDEN / f"{dump}.inspector.json").read_text())["blocks"]
    theirs = [event for block in blocks for event in block["events"]]
    names = [event["name"] for event in theirs]
    ours = {row.name: row for row in Report(load(GOLDEN / f"{dump}.etdp")).spans}
    # Inspector has a row for each instruction, where the report has one for each name.
    alone = [event for event in theirs if names.count(event["name"]) == 1]
    assert len(alone) >= 5
    for event in alone:
        row = ours[event["name"]]
        expected = [sum(event["raw_ms"]), *(event[key] for key in ("min", "p50", "p90", "max"))]
        found = [row.total_ns, row.min_ns, row.p50_ns, row.p90_ns, row.max_ns]
        assert found == pytest.approx([ms * 1e6 for ms in expected])


def test_a_trace_without_events():
    report = Report(Trace())
    assert json.loads(report.to_json())["spans"] == []
    assert "0 spans" in report.to_text() and "0 spans" in report.to_html()
    assert span_table(Trace()) == ""


@pytest.mark.parametrize("seed", range(8))
def test_any_intervals_render(seed):
    report = Report(trace_of(*random_intervals(seed, 5 * seed + 1, tracks=3)), {3: 1})
    assert sum(row["count"] for row in json.loads(report.to_json())["spans"]) == 5 * seed + 1
    assert "Call tree" in report.to_text() and "Call tree" in report.to_html()


def test_the_slowest_run_is_explained_and_a_damaged_one_is_not_ranked():
    blocks = Blocks.of(name=[2] * 7, damaged=[0, 0, 0, 0, 0, 1, 0])
    (runs,) = Report(runs_of([100, 100, 700, 100, 100, 9000, 100], blocks=blocks)).runs
    assert (runs.name, runs.count, runs.damaged, runs.p50_ns) == ("Execute", 6, 1, 110)
    (slow,) = runs.slowest
    assert (slow.block, slow.duration_ns) == (2, 710)
    assert [(c.name, c.self_ns, c.typical_ns) for c in slow.causes] == [("conv", 700, 100)]


def test_sending_and_waiting_can_be_what_made_a_run_slow():
    spans = [("a", n * 1000, n * 1000 + 10, 0, n) for n in range(4)]
    spans += [("a", 4000, 4510, 0, 4), ("a", 5000, 5005, 0, 5), ("a", 5300, 5305, 0, 5)]
    (runs,) = Report(trace_of(*spans, sends=Sends.of(start=[4005], end=[4505]))).runs
    assert [(run.block, [cause.name for cause in run.causes]) for run in runs.slowest] == [
        (4, ["(tracer sending)"]),
        (5, ["(outside spans)"]),
    ]


def test_a_main_loop_does_not_make_the_last_run_the_slowest():
    spans = [("step", n * 100 + 1, n * 100 + 11, 0, n) for n in range(5)]
    (runs,) = Report(trace_of(*spans, ("main", 0, 500, 0, 4))).runs
    assert (runs.p99_ns, runs.slowest) == (10, [])


def allocated(trace):
    return {
        (allocator.name, span.name): (span.count, span.total_bytes)
        for allocator in Report(trace).allocators
        for span in allocator.spans
    }


def test_an_allocation_goes_to_the_innermost_span_open_on_its_track():
    trace = trace_of(
        ("inner", 10, 20),
        ("outer", 0, 30),
        ("task", 0, 99, 1),
        allocators={0: ["heap", "arena"]},
        allocations=Allocations.of(
            order=[1, 2, 3, 11, 21, 22],
            time=[5, 15, 20, 20, 40, 40],
            track=[0, 0, 0, 0, 0, 1],
            allocator=[1, 1, 1, 1, 2, 9],
            size=[1, 2, 4, 8, 16, 32],
        ),
    )
    assert allocated(trace) == {
        ("heap", "outer"): (2, 9),
        ("heap", "inner"): (2, 6),
        ("arena", None): (1, 16),
        ("<allocator 9>", "task"): (1, 32),
    }


def test_an_allocation_without_a_time_is_placed_only_as_far_as_is_certain():
    trace = trace_of(
        ("first", 10, 20),
        ("second", 20, 30),
        ("outer", 0, 40),
        allocators={0: ["heap"]},
        allocations=Allocations.of(order=[1, 11, 21, 31], allocator=1, size=[1, 2, 4, 8]),
    )
    assert allocated(trace) == {("heap", "outer"): (2, 6), ("heap", None): (2, 9)}


def test_allocator_ids_hold_within_a_block_and_sums_pass_64_bits():
    events = Allocations.of(block=[0, 1, 1], allocator=[1, 2, 1], size=[1 << 63, 1 << 63, 5])
    trace = Trace(allocators={0: ["a"], 1: ["b", "a"]}, allocations=events)
    assert allocated(trace) == {("a", None): (2, 1 << 64), ("b", None): (1, 5)}


def test_ranges_nans_and_saturation():
    logged = [
        ("q", tensor([-128, 0, 127, 127], ScalarType.CHAR, "i1")),
        ("q", tensor([1, 2], ScalarType.CHAR, "i1")),
        ("f", tensor([np.nan, -np.inf, 2.5, -1], ScalarType.FLOAT, "<f4")),
        ("void", tensor([np.nan], ScalarType.HALF, "<f2")),
        ("repeat", Tensor(ScalarType.BYTE, (3,), (0,), b"\x07\xff\xff")),
        ("absent", Tensor(ScalarType.FLOAT, (2,), (1,), None)),
        ("score", 3),
        ("score", -4),
    ]
    values = [Value(0, n, data, delegate_name=name) for n, (name, data) in enumerate(logged)]
    report = Report(trace_of(values=values))
    rows = {row.name: row for row in report.values}
    assert {n: (r.count, r.min, r.max, r.nans, r.infinities) for n, r in rows.items()} == {
        "q": (2, -128, 127, 0, 0),
        "f": (1, -1, 2.5, 1, 1),
        "void": (1, None, None, 1, 0),
        "repeat": (1, 7, 7, 0, 0),
        "absent": (1, None, None, 0, 0),
        "score": (2, -4, 3, 0, 0),
    }
    assert (rows["q"].at_lowest, rows["q"].at_highest, rows["q"].shapes) == (1, 2, [(4,), (2,)])
    assert (rows["f"].at_lowest, rows["absent"].unread) == (None, 1)
    assert "16.7%" in report.to_text() and "33.3%" in report.to_text()
    assert "void" in report.to_text(top=2)


def test_sizes_beyond_the_address_space_are_findings():
    trace = trace_of(
        ("resize", 0, 10),
        allocators={0: ["planned"]},
        allocations=Allocations.of(allocator=1, size=[1 << 31, 1 << 33], time=5),
        values=[Value(0, 1, Tensor(ScalarType.FLOAT, (1 << 20, 1 << 11), (1, 1), None), 0, 0, "x")],
    )
    allocation, value = messages(trace, "address_space")
    assert "'planned' in 'resize'" in allocation and "8,589,934,592 bytes" in allocation
    assert "'x', FLOAT [1048576, 2048], needs 8,589,934,592 bytes" in value
    assert all("32-bit" in line and "unbounded" in line for line in (allocation, value))
    assert messages(replace(trace, boots=[Boot(address_bits=64)]), "address_space") == []
    unbounded = Allocations.of(allocator=1, size=[(1 << 64) - 1])
    assert "64-bit" in messages(Trace(allocations=unbounded), "address_space")[0]


def test_everything_amiss_is_a_finding():
    boot = Boot(10**6, 32, False, Loss(2, None), errors={"too many names": 3}, values_withheld=True)
    trace = trace_of(
        ("odd", 9, 1),
        ("a", 0, 10),
        ("b", 5, 15),
        boots=[boot],
        incomplete=[IncompleteSpan(0, "hung", 20)],
        findings=["a tensor was cut"],
    )
    report = Report(trace)
    found = {finding.kind: finding.message for finding in report.findings}
    expected = {
        "loss": "lost 2 frames and an unknown number of events",
        "device_error": "3 calls: too many names",
        "input": "a tensor was cut",
        "unterminated": "unterminated",
        "incomplete": "'hung'",
        "reversed": "'odd'",
        "crossing": "'b' crosses 'a'",
        "values": "debug level",
    }
    assert found.keys() == expected.keys()
    assert all(expected[kind] in found[kind] for kind in found)
    assert json.loads(report.to_json())["loss"] == {"frames": 2, "events": None}
    assert "No losses" not in report.to_text()


def test_findings_of_one_kind_are_capped():
    lines = messages(trace_of(*[(f"s{n}", 9, 1) for n in range(50)]), "reversed")
    assert len(lines) == 11 and "40 more" in lines[-1]


def test_counters_and_marks_and_json_without_nan():
    counters = Counters.of(name=0, time=[1, 2, 3], value=[1, 4, np.nan])
    report = Report(trace_of(names=["v"], counters=counters, marks=Marks.of(name=[0, 0])))
    figures = json.loads(report.to_json(), parse_constant=pytest.fail)
    assert figures["counters"] == [
        {"rank": 0, "name": "v", "count": 3, "min": 1, "mean": 2.5, "max": 4, "last": None}
    ]
    assert figures["marks"] == [{"rank": 0, "name": "v", "count": 2}]


@pytest.mark.parametrize("width", [60, 80, 120])
@pytest.mark.parametrize("name", ["x" * 45, "y" * 300, "卷积层" * 12])
def test_long_names_are_whole_and_lines_fit(name, width):
    text = Report(named_everywhere(name)).to_text(width)
    assert max(map(cell_len, text.splitlines())) <= width
    assert "".join(text.split()).count(name) >= 10


def test_a_name_stays_text_in_the_terminal_and_in_html():
    name = "[bold]\x1b[2J\r</script><img src=x>\"'&"
    report = Report(named_everywhere(name), names=[name])
    text, page = report.to_text(200), report.to_html()
    assert "[bold]\\x1b[2J\\r</script>" in text and not {"\x1b", "\r"} & set(text)
    assert page.count("</script>") == page.count("<script") == 3 and "<img" not in page
    assert json.loads(report.to_json())["spans"][0]["name"] == name


def test_tables_are_cut_at_top_and_say_so(etwire_command):
    assert "... and 6 more" in etwire_command("report", MLP, "--top", 2)[1]
    assert "... and" not in etwire_command("report", MLP, "--top", 0)[1]
    assert etwire_command("report", MLP, "--top", -1)[0] == 2


def test_the_span_table_alone():
    assert span_table(runs_of([100, 300])).splitlines() == [
        "span  count   total    self  self %     min     p50     p90     p99     max",
        "conv      2  400 ns  400 ns   95.2%  100 ns  200 ns  280 ns  298 ns  300 ns",
        "run       2  420 ns   20 ns    4.8%  110 ns  210 ns  290 ns  308 ns  310 ns",
    ]


def test_several_traces_are_ranks_and_filters_apply(etwire_command):
    arguments = "report", MLP, GOLDEN / "mlp_single.etdp", "--include", "Method::execute"
    figures = json.loads(etwire_command(*arguments, "--json")[1])
    assert [(row["name"], row["count"]) for row in figures["spans"]] == [("Method::execute", 6)]
    assert [table[0]["count"] for table in figures["spans_by_rank"]] == [5, 1]
    assert "rank 1: Spans" in etwire_command(*arguments)[1]


@pytest.mark.parametrize(
    ("flags", "self_ns"),
    [
        ([], 100),
        (["--merge-threads"], 70),
        (["--map-thread", "task1=main"], 90),
        (["--map-thread", "3=2", "--map-thread", "0:2=1"], 70),
    ],
)
def test_merging_threads_on_the_command_line(etwire_command, monkeypatch, flags, self_ns):
    trace = trace_of(("a", 10, 20, 1), ("b", 30, 50, 2), ("run", 0, 100))
    monkeypatch.setattr("etwire_host.formats.loading.load", lambda *_, **__: trace)
    figures = json.loads(etwire_command("report", *flags, "t.etw", "--json")[1])
    assert figures["spans"][0]["self_ns"] == self_ns


@pytest.mark.parametrize(("rule", "told"), [("x", "is not"), ("9=1", "threads are 1 (main)")])
def test_a_bad_thread_rule_is_wrong_usage(etwire_command, rule, told):
    status, _, errors = etwire_command("report", MLP, "--map-thread", rule)
    assert status == 2 and told in errors


def test_the_page_does_not_replace_an_input(etwire_command, tmp_path):
    copy = tmp_path / "t.etdp"
    copy.write_bytes(MLP.read_bytes())
    status, _, errors = etwire_command("report", copy, "--html", copy)
    assert status == 1 and "--force" in errors and copy.read_bytes() == MLP.read_bytes()


def test_a_pipe_that_takes_only_ascii(tmp_path):
    path = tmp_path / "café.etdp"
    path.write_bytes(MLP.read_bytes())
    done = subprocess.run(
        [sys.executable, "-m", "etwire_host", "report", path.name],
        cwd=tmp_path,
        env={**os.environ, "PYTHONIOENCODING": "ascii"},
        capture_output=True,
    )
    assert done.returncode == 0 and b"caf\\xe9.etdp" in done.stdout.splitlines()
    assert b"\x1b" not in done.stdout


def test_the_digits_example_from_real_micropython(etwire_command, tmp_path):
    examples = {path.name: path.read_text() for path in EXAMPLES.glob("digits*.py")}
    log = tmp_path / "digits.log"
    log.write_bytes(UNIX.run("import digits; digits.main(5)", examples))
    figures = json.loads(etwire_command("report", log, "--json")[1])
    inference = next(c for c in figures["call_trees"][0]["calls"] if c["name"] == "inference")
    layers = {call["name"]: call["count"] for call in inference["children"]}
    assert layers == dict.fromkeys(["conv1", "conv2", "pool", "fc"], 5)
    assert {row["name"]: row["shapes"] for row in figures["values"]}["conv1"] == [[1, 8, 6, 6]]
    assert [(runs["name"], runs["count"]) for runs in figures["runs"]][0] == ("Execute", 5)
    assert figures["loss"] == {"frames": 0, "events": 0}
