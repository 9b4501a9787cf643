import os
import shutil

import pytest

from etwire_host import load
from support import GOLDEN, flatc
from support.inspector_cases import HARMLESS, TRAPS

MLP = GOLDEN / "mlp_single.etdp"


@pytest.fixture
def copied(tmp_path):
    shutil.copyfile(MLP.with_suffix(".debug.bin"), tmp_path / "in.debug.bin")
    return shutil.copyfile(MLP, tmp_path / "in.etdp")


def test_a_filter_repacks_the_debug_buffer(etwire_command, tmp_path):
    output = tmp_path / "small.etdp"
    status, out, err = etwire_command("decode", MLP, "--include", ".*relu.*", "-o", output)
    assert (status, err) == (0, "")
    assert "small.etdp" in out and "small.debug.bin" in out
    (kept,) = load(output).values
    assert kept.data == load(MLP).values[2].data
    assert (tmp_path / "small.debug.bin").read_bytes() == kept.data.data
    assert b"addmm" not in output.read_bytes()


def test_a_rate_turns_cycles_into_nanoseconds(etwire_command, tmp_path):
    assert etwire_command("decode", MLP, "--clock-hz", "2GHz", "-o", tmp_path / "a.etdp")[0] == 0
    assert (load(tmp_path / "a.etdp").spans.end == load(MLP).spans.end // 2).all()


@pytest.mark.parametrize(
    "flags, words",
    [
        (["--include", "relu"], "--include 'relu' matches nothing"),
        (["--include", ".*relu.*", "--exclude", "native.*"], "together match nothing"),
    ],
)
def test_a_filter_that_matches_nothing_warns(etwire_command, tmp_path, flags, words):
    status, _, err = etwire_command("decode", MLP, *flags, "-o", tmp_path / "a.etdp")
    assert status == 0 and words in err
    assert [run["name"] for run in flatc.decode(tmp_path / "a.etdp")["run_data"]] == [
        "Default",
        "Execute",
    ]


@pytest.mark.parametrize(
    "flags",
    [
        "--include (",
        "--include-ids 5",
        "--exclude-ids 5:5",
        "--clock-hz 0",
        "--clock-hz nan",
        "--clock-hz fast",
        "--time-unit cycles",
        "--time-unit us --clock-hz 1e6",
    ],
)
def test_wrong_usage(etwire_command, tmp_path, flags):
    assert etwire_command("decode", MLP, *flags.split(), "-o", tmp_path / "a.etdp")[0] == 2
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("output", ["in.etdp", "in.debug.bin", "in.out", "old.etw"])
def test_inputs_and_captures_are_kept_unless_forced(etwire_command, copied, tmp_path, output):
    (tmp_path / "old.etw").write_text("a capture")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    command = "decode", copied, "--exclude-values", ".*", "-o", tmp_path / output
    status, _, err = etwire_command(*command)
    assert status == 1 and "--force" in err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
    assert etwire_command(*command, "--force")[0] == 0
    assert len(load(tmp_path / output).spans) == 15


def test_a_cut_debug_buffer_warns_and_fails_strict(etwire_command, copied, tmp_path):
    os.truncate(tmp_path / "in.debug.bin", 600)
    status, _, err = etwire_command("decode", copied, "--strict", "-o", tmp_path / "a.etdp")
    assert status == 3 and "outside the 600-byte debug buffer" in err
    assert load(tmp_path / "a.etdp").values[0] == load(MLP).values[0]


def test_an_output_that_is_no_file(etwire_command, tmp_path):
    status, out, err = etwire_command("decode", MLP, "-o", os.devnull)
    assert (status, out) == (0, "") and "without its tensors" in err
    for output in (tmp_path, tmp_path / "missing" / "a.etdp"):
        status, _, err = etwire_command("decode", MLP, "-o", output)
        assert status == 1 and err.count("\n") == 1


@pytest.mark.parametrize("name", TRAPS)
def test_a_dump_that_trips_inspector_gets_one_line(etwire_command, tmp_path, name):
    source = TRAPS[name].save(tmp_path / "in.etdp")
    err = etwire_command("decode", source, "-o", tmp_path / "plain.etdp")[2]
    (line,) = [line for line in err.splitlines() if "Inspector" in line]
    assert TRAPS[name].words in line and "--for-inspector" in line
    etwire_command("decode", source, "--for-inspector", "-o", tmp_path / "safe.etdp")
    assert len(load(tmp_path / "safe.etdp").spans) == len(load(source).spans)
    assert "Inspector" not in etwire_command("decode", tmp_path / "safe.etdp", "-o", os.devnull)[2]


@pytest.mark.parametrize("name", HARMLESS)
def test_a_dump_that_inspector_reads_gets_no_line(etwire_command, tmp_path, name):
    source = HARMLESS[name].save(tmp_path / "in.etdp")
    assert etwire_command("decode", source, "-o", tmp_path / "plain.etdp")[2] == ""
