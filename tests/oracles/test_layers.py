"""Layers against ExecuTorch's Inspector and PyTorch, on models that are exported here."""

import json
import re
import subprocess
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest

from etwire_host import Report, compare, load, write_etdump
from support import tool
from support.models import files, linked

SCRIPTS = Path(__file__).with_name("in_inspector")
NAMES = re.findall(r'"(\w+)": Recipe', (SCRIPTS / "export_models.py").read_text())
PLANTED = [name for name in NAMES if name.endswith("_bad")]


def in_inspector(script, *arguments):
    command = [tool("inspector/bin/python"), SCRIPTS / script, *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    in_inspector("export_models.py", folder)
    assert [path.read_text() for path in folder.glob("*/failure.txt")] == []
    return folder


def users_lines(stack_traces):
    """The innermost frame in the models' own file, for each node that has one."""
    frames = (re.findall(r'"([^"]*export_models\.py)", line (\d+)', t or "") for t in stack_traces)
    return {(each[-1][0], int(each[-1][1])) for each in frames if each}


@pytest.mark.parametrize("name", NAMES)
def test_modules_lines_backends_and_times_equal_inspectors(root, name):
    events = defaultdict(list)  # Inspector keeps runs apart that took different branches.
    for event in json.loads((root / name / "inspector.json").read_text()):
        events[event["instruction"], event["name"].removeprefix("native_call_")].append(event)
    layers = Report(linked(name, "profile", root, pte=None)).layers
    assert {row.instruction for row in layers} == {key[0] for key in events}
    for row in layers:
        theirs = events.get((row.instruction, row.operator))
        theirs = theirs or events[row.instruction, "OPERATOR_CALL"]
        times = [time for event in theirs for time in event["times"]]
        assert row.per_run_ns == pytest.approx(np.mean(times))
        assert row.backend == theirs[0]["backend"]
        if not theirs[0]["modules"]:  # It knows nothing of the instructions in a branch.
            continue
        # It lists all nodes that share a handle, though some run in another instruction.
        modules = {paths[-1] for paths in theirs[0]["modules"].values() if paths} - {""}
        lines = users_lines(theirs[0]["stack_traces"].values())
        if "each" in name:
            assert set(row.modules) - {""} <= modules
        else:
            assert set(row.modules) - {""} == modules
        assert (row.file, row.line) in lines or not lines


@pytest.mark.parametrize("name", ["residual", "chain", "shared"])
@pytest.mark.parametrize("left_out", ["etrecord", "pte"])
def test_work_equals_pytorchs_count(root, name, left_out):
    layers = Report(linked(name, "profile", root, **{left_out: None})).layers
    counted = json.loads((root / name / "torch.json").read_text())
    assert sum(row.macs for row in layers) == counted["macs"]
    if name == "chain":  # The others also read buffers, or one weight twice.
        assert sum(row.weight_bytes for row in layers) == counted["parameter_bytes"]


def test_a_program_with_stack_traces_gives_the_records_lines(root):
    def lines(left_out):
        layers = linked("residual", "profile", root, **{left_out: None}).layers
        return [(layer.file, layer.line) for layer in layers]

    assert lines("etrecord") == lines("pte")


@pytest.mark.parametrize("name", ["chain", "chain_int8"])
def test_a_planted_slow_layer_is_named_first(root, name):
    layers = Report(linked(name, "profile", root)).layers
    assert max(layers, key=lambda row: row.median_ns).module == "wide"


@pytest.mark.parametrize("name", NAMES)
def test_only_a_planted_bad_scale_departs(root, name):
    result = compare(linked(name, "run", root, pte=None), root / name / "reference.npz")
    if name in PLANTED:
        assert result.first_departure.name == result.adds_most_error.name == "second"
    else:
        assert result.first_departure is None
        assert all(layer.paired >= 3 for layer in result.layers)


def test_a_dump_for_inspector_still_gives_its_numeric_gap(root, tmp_path):
    trace = load(root / "chain/run.etdp", runs="0:1")
    dumps = tmp_path / "plain.etdp", tmp_path / "arranged.etdp"
    write_etdump(trace, dumps[0])
    write_etdump(trace, dumps[1], for_inspector=True)
    out = in_inspector("numeric_gap.py", files("chain", root)["etrecord"], *dumps)
    plain, arranged = json.loads(out.splitlines()[-1])
    assert plain == arranged and len(plain) > 5
    notes = write_etdump(load(root / "chain/run.etdp"), dumps[1], for_inspector=True).notes
    assert any("calculate_numeric_gap" in note for note in notes)
