import csv
import json
import pstats

import pytest

from etwire_host import EtwireError, Report, export_trace, load
from etwire_host.model.trace import Trace
from support import DATA, REPO
from support.made_profiles import MS, sampled, totalled

in_both_modes = pytest.mark.parametrize("make", [sampled, totalled])
MLP = REPO / "tests" / "data" / "golden" / "mlp_profile_only.etdp"


@in_both_modes
def test_folded_stacks(make, tmp_path):
    (path,) = export_trace(make(), tmp_path / "a.folded")
    assert path.read_text().splitlines() == [
        "app.<module> (app.py:1);(waiting) 600000000",
        "app.<module> (app.py:1);app.step (app.py:2) 100000000",
        "app.<module> (app.py:1);app.step (app.py:2);lib.work (lib.py:1) 300000000",
    ]


@in_both_modes
def test_pstats_reads_times_counts_and_callers(make, tmp_path, capsys):
    (path,) = export_trace(make(), tmp_path / "a.pstats")
    stats = pstats.Stats(str(path)).sort_stats("cumulative")
    stats.print_stats().print_callers().print_callees()
    calls = 100 if make is totalled else 0
    *figures, callers = stats.stats["app.py", 2, "app.step"]
    assert figures == [calls, calls, 0.1, 0.4]
    assert callers == {("app.py", 1, "app.<module>"): (calls, calls, 0.1, 0.4)}
    assert stats.total_tt == pytest.approx(1.0)
    assert "lib.py:1(lib.work)" in capsys.readouterr().out


def test_a_plain_trace_keeps_its_self_times(tmp_path):
    trace = load(MLP)
    expected = {row.name: (row.count, row.self_ns) for row in Report(trace).spans}
    stats = pstats.Stats(str(export_trace(trace, tmp_path / "a.pstats")[0])).stats
    assert {key[2]: (row[1], round(row[2] * 1e9)) for key, row in stats.items()} == expected
    lines = export_trace(trace, tmp_path / "a.folded")[0].read_text().splitlines()
    assert sum(int(line.split()[-1]) for line in lines) == sum(ns for _, ns in expected.values())


def test_a_timeline_has_a_span_for_each_run_of_samples(tmp_path):
    events = json.loads(export_trace(sampled(), tmp_path / "a.json")[0].read_text())["traceEvents"]
    lengths = [event["dur"] for event in events if event.get("name") == "lib.work"]
    assert lengths == [3000] * 100


def test_a_timeline_has_a_counter_for_each_busy_function(tmp_path):
    events = json.loads(export_trace(totalled(), tmp_path / "a.json")[0].read_text())["traceEvents"]
    shares = [e["args"] for e in events if e.get("name") == "lib.work (% of the time)"]
    assert [round(*each.values()) for each in shares] == [29] * 10


@in_both_modes
def test_a_spreadsheet_adds_up(make, tmp_path):
    with export_trace(make(), tmp_path / "a.csv")[0].open() as file:
        rows = [row for row in csv.DictReader(file) if row["function"] == "lib.work"]
    assert sum(int(row["self_ns"]) for row in rows) == 300 * MS
    assert rows[0]["stack"] == "app.<module>;app.step;lib.work"


@pytest.mark.parametrize("name", ["a.folded", "a.pstats", "a.speedscope.json"])
def test_nothing_to_export_is_an_error(name, tmp_path):
    with pytest.raises(EtwireError, match="no time to export"):
        export_trace(Trace(), tmp_path / name)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("path", sorted((DATA / "profiles").glob("*.etw")), ids=lambda p: p.name)
def test_pstats_finds_the_busiest_function_of_a_capture_in_each_mode(path, tmp_path):
    trace = load(path)
    busiest = Report(trace).functions[0]
    stats = pstats.Stats(str(export_trace(trace, tmp_path / "a.pstats")[0])).stats
    (own,) = [row[2] for key, row in stats.items() if key[:2] == (busiest.file, busiest.line)]
    assert own == pytest.approx(busiest.self_ns / 1e9, rel=0.01)
