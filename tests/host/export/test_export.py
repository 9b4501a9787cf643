import csv
import gzip
import json
import zipfile
from urllib.parse import unquote

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from etwire import ScalarType
from etwire_host import CallGraph, EtwireError, export_trace, load
from etwire_host.export.lanes import MAX_STACK, assign_lanes, in_call_order
from etwire_host.export.tensor_archive import archive_key
from etwire_host.model.columns import Blocks, Counters
from etwire_host.model.tensors import Tensor
from etwire_host.model.trace import Boot, Trace, Track, Value
from support import GOLDEN
from support.made_traces import random_intervals, trace_of

MLP = GOLDEN / "mlp_multi_diff.etdp"


def events(path, phase="X"):
    found = json.loads(path.read_text(), parse_constant=pytest.fail)["traceEvents"]
    return [event for event in found if event["ph"] == phase]


def table(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def archive(tmp_path, *logged):
    values = [Value(0, n, data, delegate_name=name) for n, (name, data) in enumerate(logged)]
    (path,) = export_trace(trace_of(values=values), tmp_path / "t.npz")
    with np.load(path) as arrays:
        return {key: arrays[key].tolist() for key in arrays}


def int8(*values):
    return Tensor(ScalarType.CHAR, (len(values),), (1,), bytes(values))


def test_parents_stand_before_their_children_and_reversed_spans_are_left_out(tmp_path):
    trace = trace_of(("inner", 1000, 2500), ("outer", 1000, 2500), ("odd", 9, 1))
    (path,) = export_trace(trace, tmp_path / "t.json")
    found = [(event["name"], event["ts"], event["dur"]) for event in events(path)]
    assert found == [("outer", 1, 1.5), ("inner", 1, 1.5)]


def test_each_rank_and_boot_has_a_file(tmp_path):
    rebooted = trace_of(
        ("before", 0, 5, 0, 0),
        ("after", 0, 5, 1, 1),
        tracks=[Track(0), Track(1)],
        boots=[Boot(), Boot()],
        blocks=Blocks.of(boot=[0, 1]),
        counters=Counters.of(name=[1], track=1, block=1, value=7),
    )
    paths = export_trace([rebooted, trace_of(("other", 0, 5))], tmp_path / "t.json")
    assert {path.name: [e["name"] for e in events(path) + events(path, "C")] for path in paths} == {
        "t.json": ["before"],
        "t.boot2.json": ["after", "after"],
        "t.rank1.json": ["other"],
    }
    assert [json.loads(p.read_text())["distributedInfo"]["rank"] for p in paths] == [0, 0, 1]


@given(seed=st.integers(0, 10**6), count=st.integers(1, 60))
def test_on_each_lane_spans_nest_as_in_the_call_graph(seed, count):
    graph = CallGraph(trace_of(*random_intervals(seed, count, tracks=2)), {2: 1})
    rows = in_call_order(graph, np.arange(count))
    lanes = assign_lanes(graph, rows)
    for lane in set(lanes.tolist()):
        stack = []
        for row in rows[(lanes == lane) & (graph.end[rows] > graph.start[rows])]:
            stack = [other for other in stack if graph.end[other] > graph.start[row]]
            assert (stack or [-1])[-1] == graph.parent[row] or (lane and not stack)
            stack.append(row)


def test_a_crowded_tick_fills_few_lanes():
    graph = CallGraph(trace_of(*[("quick", 5, 5)] * (3 * MAX_STACK)))
    assert np.bincount(assign_lanes(graph, np.arange(len(graph)))).tolist() == [MAX_STACK] * 3


def test_csv_has_a_row_for_each_span_of_each_rank(tmp_path):
    trace = trace_of(("inner", 2, 5), ("outer", 0, 9))
    (path,) = export_trace([trace, trace], tmp_path / "t.csv")
    wanted = "id", "parent", "rank", "name", "duration_ns", "self_ns", "track", "block_name"
    assert [",".join(row[key] for key in wanted) for row in table(path)] == [
        "0,1,0,inner,3,3,main,Execute",
        "1,-1,0,outer,9,6,main,Execute",
        "2,3,1,inner,3,3,main,Execute",
        "3,-1,1,outer,9,6,main,Execute",
    ]


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        *((name, f"'{name}") for name in ("=1+1", "+1", "-1", "@SUM(A1)", " =1")),
        ("\t=1\r\n", "\\t=1\\r\\n"),
        ('a,"b";=1 é', 'a,"b";=1 é'),
    ],
)
def test_a_name_stays_text_in_csv(tmp_path, name, cell):
    trace = trace_of((name, 0, 1), tracks=[Track(0, 1, name)], blocks=Blocks.of(name=[0]))
    (row,) = table(export_trace(trace, tmp_path / "t.csv")[0])
    assert row["name"] == row["track"] == row["block_name"] == cell


def test_npz_stacks_occurrences_and_numbers_those_that_differ(tmp_path):
    assert archive(
        tmp_path,
        ("file", int8(1, 2)),
        ("file", int8(3, 4)),
        ("turned", Tensor(ScalarType.CHAR, (2, 2), (1, 2), bytes([1, 2, 3, 4]))),
        ("list", [int8(5), int8(6, 7)]),
        ("score", 0.5),
        ("ragged", int8(1)),
        ("ragged", int8(2, 3)),
        ("holed", Tensor(ScalarType.CHAR, (1,), (1,), None)),
        ("holed", int8(9)),
    ) == {
        "file": [[1, 2], [3, 4]],
        "turned": [[[1, 3], [2, 4]]],
        "list[0]": [[5]],
        "list[1]": [[6, 7]],
        "score": [0.5],
        "ragged#0": [1],
        "ragged#1": [2, 3],
        "holed#1": [9],
    }


def test_a_numbered_key_never_takes_the_place_of_a_label(tmp_path):
    found = archive(tmp_path, ("a", 1), ("a", 2.5), ("a#1", 7))
    assert found == {"a##0": 1, "a##1": 2.5, "a#1": [7]}


def test_a_name_stays_text_in_npz(tmp_path):
    names = [
        "../x",
        "/etc/x",
        "..\\x",
        "C:x",
        "a",
        "a.npy",
        "nul\0",
        "%2F",
        "net/conv",
        "Method::init",
    ]
    found = archive(tmp_path, *((name, number) for number, name in enumerate(names)))
    assert {unquote(key): value for key, value in found.items()} == {
        name: [number] for number, name in enumerate(names)
    }
    assert {"net/conv", "Method::init"} <= found.keys()
    for member in zipfile.ZipFile(tmp_path / "t.npz").namelist():
        assert (tmp_path / member).resolve().is_relative_to(tmp_path.resolve())
        assert "\\" not in member and member[1] != ":"


@given(st.text("./\\:%2Fnpy\0é"))
def test_a_key_gives_back_its_label(label):
    assert unquote(archive_key(label)) == label


def test_the_command_writes_each_format(etwire_command, tmp_path):
    for name in ("t.json", "t.JSON.gz", "t.csv", "t.npz"):
        assert etwire_command("export", MLP, "-o", tmp_path / name)[:2] == (0, "")
    trace = load(MLP)
    assert len(events(tmp_path / "t.json")) == len(table(tmp_path / "t.csv")) == len(trace.spans)
    zipped = gzip.decompress((tmp_path / "t.JSON.gz").read_bytes())
    assert zipped == (tmp_path / "t.json").read_bytes()
    outputs = [value.data.to_numpy() for value in trace.values if value.is_output]
    with np.load(tmp_path / "t.npz") as arrays:
        assert len(outputs) == 3 and np.array_equal(arrays["output"], outputs)


def test_the_command_warns_of_crossing_spans(etwire_command, tmp_path):
    _, _, errors = etwire_command("export", GOLDEN / "all_calls.etdp", "-o", tmp_path / "t.json")
    assert "'handle_at_start' crosses '#1'" in errors


def test_refusals_leave_no_file(etwire_command, tmp_path):
    status, _, errors = etwire_command("export", MLP, "-o", tmp_path / "t.txt")
    assert status == 2 and "--format" in errors
    status, _, errors = etwire_command("export", MLP, "-o", tmp_path / "none" / "t.csv")
    assert status == 1 and "cannot write" in errors
    with pytest.raises(EtwireError, match="holds no values"):
        export_trace(Trace(), tmp_path / "t.npz")
    assert list(tmp_path.iterdir()) == []


def test_no_file_of_an_export_replaces_an_input(etwire_command, tmp_path):
    second = tmp_path / "t.rank1.json"
    second.write_bytes(MLP.read_bytes())
    status, _, errors = etwire_command("export", MLP, second, "-o", tmp_path / "t.json")
    assert status == 1 and "is an input" in errors
    assert list(tmp_path.iterdir()) == [second] and second.read_bytes() == MLP.read_bytes()
