"""speedscope and flamegraph.pl read our exports, of each kind of profile and of plain traces."""

import re
import subprocess

import pytest

from etwire_host import Report, export_trace, load
from support import DATA, GOLDEN, tool
from support.made_profiles import sampled, totalled
from support.made_traces import random_intervals, trace_of
from support.viewers import ask

SPEEDSCOPE = "profile-viewers/node_modules/speedscope/dist/release/index.html"
FLAMEGRAPH = "/usr/share/perl5/Devel/NYTProf/flamegraph.pl"


@pytest.fixture(scope="module")
def traces():
    captured = [load(path) for path in sorted((DATA / "profiles").glob("*.etw"))]
    return [sampled(), totalled(), load(GOLDEN / "mlp_profile_only.etdp"), *captured]


def self_shares(trace):
    """By our own report, in percent of all that a viewer is given."""
    report = Report(trace)
    times = {row.name: row.self_ns or 0 for row in report.functions or report.spans}
    whole = sum(times.values())
    if report.profile:
        whole = sum(time.elapsed_ns for each in report.profiles for time in each.times)
    return {name: 100 * ns / whole for name, ns in times.items() if ns > whole / 100}


def in_speedscope(traces, folder, ending):
    paths = [export_trace(trace, folder / f"{n}.{ending}")[0] for n, trace in enumerate(traces)]
    return ask("ask_speedscope.py", tool(SPEEDSCOPE), *paths)


@pytest.mark.parametrize("ending", ["speedscope.json", "folded"])
def test_speedscope_finds_the_same_self_times(traces, tmp_path, ending):
    for trace, table in zip(traces, in_speedscope(traces, tmp_path, ending), strict=True):
        shown = {re.sub(r" \(\S+:\d+\)$", "", name): own for name, (_, own) in table.items()}
        assert self_shares(trace)
        for name, share in self_shares(trace).items():
            # It rounds shares to whole percents, and gives no figure from 99 on.
            percent = float(re.search(r"\([<>]?([\d.]+)%\)", shown[name])[1])
            assert percent == pytest.approx(share, abs=1), name


def test_speedscope_takes_spans_that_cross(tmp_path):
    (table,) = in_speedscope([trace_of(*random_intervals(1, 200))], tmp_path, "speedscope.json")
    assert table.keys() == {"a", "b", "c"}


def test_flamegraph_draws_every_nanosecond(traces, tmp_path):
    for trace in traces:
        (path,) = export_trace(trace, tmp_path / "a.folded")
        done = subprocess.run(["perl", FLAMEGRAPH, path], capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")
        whole = sum(int(line.rpartition(" ")[2]) for line in path.read_text().splitlines())
        assert f"all ({whole:,} samples, 100%)" in done.stdout
        for name in self_shares(trace):
            assert name.replace("<", "(").replace(">", ")") in done.stdout  # as it draws them
