"""ExecuTorch's real Inspector against `decode --for-inspector`."""

import pickle
import subprocess
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from etwire.scalar_type import ScalarType
from etwire_host import load, write_etdump
from etwire_host.model.tensors import Tensor
from support import GOLDEN, REPO, tool
from support.etdumps import save, span
from support.inspector_cases import HARMLESS, TRAPS
from support.interpreters import LIBRARIES, UNIX

GOLDEN_NAMES = sorted(path.stem for path in GOLDEN.glob("*.etdp"))
FROM_A_BOARD = {
    "demo": "import digits; digits.main(20)",
    "short clock": """
        import etwire
        now = [2**30 - 40]
        with etwire.Tracer(clock=etwire.Clock(lambda: now[0] % 2**30, 10**6, 2**30)) as tracer:
            for run in range(3):
                tracer.create_event_block("Execute")
                for _ in range(2 + run):
                    with tracer.span("step"):
                        now[0] += 16
    """,
}
NAMES = [*TRAPS, *HARMLESS, *GOLDEN_NAMES, *FROM_A_BOARD, "invalid text"]


@pytest.fixture(scope="module")
def traces(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sources")
    paths = {name: case.save(folder / f"{name}.etdp") for name, case in (TRAPS | HARMLESS).items()}
    paths |= {name: GOLDEN / f"{name}.etdp" for name in GOLDEN_NAMES}
    for name, program in FROM_A_BOARD.items():
        paths[name] = folder / f"{name}.log"
        libraries = (*LIBRARIES, REPO / "device" / "examples")
        paths[name].write_bytes(UNIX.run(program, libraries=libraries))
    path = paths["invalid text"] = save(folder / "text.etdp", [span("caf?", 0, 1)])
    path.write_bytes(path.read_bytes().replace(b"caf?", b"caf\xe9"))
    return {name: load(path) for name, path in paths.items()}


@pytest.fixture(scope="module")
def seen(traces, tmp_path_factory):
    """What Inspector made of each trace, by its name and whether it was written for Inspector."""
    folder = tmp_path_factory.mktemp("dumps")
    paths = {
        (name, flag): folder / f"{name}-{flag}.etdp" for name in NAMES for flag in (False, True)
    }
    for (name, flag), path in paths.items():
        write_etdump(traces[name], path, for_inspector=flag)
    script = Path(__file__).with_name("in_inspector") / "read_dumps.py"
    command = [tool("inspector/bin/python"), script, folder / "seen", *paths.values()]
    subprocess.run(command, check=True)
    results = pickle.loads((folder / "seen").read_bytes())
    return results | {key: results[str(path)] for key, path in paths.items()}


def as_inspector_gives(data):
    if isinstance(data, list):
        return list(map(as_inspector_gives, data))
    if isinstance(data, Tensor):
        array = data.to_numpy()
        if array.dtype == np.uint64 and array.max() >= 2**63:
            array = array.astype(float)
        return {"shape": list(array.shape), "elements": array.ravel().tolist()}
    if isinstance(data, float):
        return float(f"{data:.12f}") if np.isfinite(data) else {"shape": [], "elements": [data]}
    return data


def inspector_name(label):
    return "" if label == "<unnamed>" else label.removeprefix("#")


def assert_same_timings(trace, blocks):
    """Each kind of span is one row, which holds all of its samples."""
    spans, (labels, label) = trace.spans, trace.span_labels()
    ours = defaultdict(list)
    for row in range(len(spans)):
        run = trace.name_at(trace.blocks.name[spans.block[row]])
        length = max(int(spans.end[row] - spans.start[row]), 0)
        ours[run, inspector_name(labels[label[row]]), spans.handle[row]].append(length)
    rows = [
        (block["name"], event) for block in blocks for event in block["events"] if event["lengths"]
    ]
    theirs = [(run, event["name"], event["lengths"], event["p90"]) for run, event in rows]
    assert sorted(theirs) == sorted(
        (*key[:2], ns, np.percentile(ns, 90)) for key, ns in ours.items()
    )
    assert sorted(start for _, event in rows for start in event["starts"]) == sorted(spans.start)


def readable_runs(trace):
    runs = defaultdict(list)
    for value, label in zip(trace.values, trace.value_labels(), strict=True):
        if all(tensor.data is not None for tensor in value.tensors):
            runs[value.block].append((label, value))
    return [runs[block] for block in sorted(runs)]


@pytest.mark.parametrize("name", NAMES)
def test_inspector_sees_every_span_and_each_runs_values(traces, seen, name):
    trace, blocks = traces[name], seen[name, True]
    assert isinstance(blocks, list), blocks
    assert_same_timings(trace, blocks)
    value_blocks = [block for block in blocks if "values of run" in block["name"]]
    for run, block in zip(readable_runs(trace), value_blocks, strict=True):
        outputs = [as_inspector_gives(value.data) for _, value in run if value.is_output]
        np.testing.assert_equal(block["outputs"], outputs)
        ours, theirs = defaultdict(list), defaultdict(list)
        for label, value in run:
            if not value.is_output or len(outputs) == len(run):
                ours[inspector_name(label)].append(as_inspector_gives(value.data))
        for event in block["events"]:
            theirs[event["name"]] += event["values"]
        np.testing.assert_equal(dict(theirs), dict(ours))


def test_the_demo_has_something_to_compare(traces, seen):
    (runs,) = [block for block in seen["demo", True] if block["name"] == "Execute"]
    assert {"conv1", "conv2", "pool", "fc"} <= {event["name"] for event in runs["events"]}
    assert {len(event["lengths"]) for event in runs["events"]} == {20}
    assert [len(run) for run in readable_runs(traces["demo"])] == [5] * 20


def test_a_wrap_of_the_boards_clock_does_not_reach_inspector(seen):
    (block,) = seen["short clock", True]
    assert block["events"][0]["lengths"] == [16_000] * 9


def assert_read_rightly(trace, blocks):
    assert isinstance(blocks, list), blocks
    assert_same_timings(trace, blocks)
    joined = [v for block in blocks for e in block["events"] if e["lengths"] for v in e["values"]]
    for value in trace.values:
        assert value.is_output or as_inspector_gives(value.data) in joined


def test_the_demos_own_dump_needs_no_flag(traces, seen):
    trace, blocks = traces["demo"], seen["demo", False]
    assert isinstance(blocks, list) and len(blocks) == 21, blocks
    for number, block in enumerate(blocks):
        values = [value for value in trace.values if value.block == number]
        assert_same_timings(
            replace(trace, spans=trace.spans.take(trace.spans.block == number)), [block]
        )
        assert {event["name"]: event["values"] for event in block["events"] if event["values"]} == {
            v.delegate_name: [as_inspector_gives(v.data)] for v in values if not v.is_output
        }
        assert block["outputs"] == [as_inspector_gives(v.data) for v in values if v.is_output]


@pytest.mark.parametrize("name", TRAPS)
def test_each_trap_is_real(traces, seen, name):
    with pytest.raises(AssertionError):
        assert_read_rightly(traces[name], seen[name, False])


@pytest.mark.parametrize("name", [*HARMLESS, "mlp_single", "xnnpack_profile_only"])
def test_a_dump_without_a_warning_needs_no_flag(traces, seen, name):
    assert_read_rightly(traces[name], seen[name, False])


@pytest.mark.parametrize(
    "name", ["bfloat16", "float8_e5m2", "float8_e4m3fn", "float8_e5m2fnuz", "float8_e4m3fnuz"]
)
def test_every_narrow_float_widens_as_in_torch(seen, name):
    codes = np.arange(len(seen[name]), dtype="<u2" if name == "bfloat16" else "u1")
    scalar_type = getattr(ScalarType, name.replace("_", "").upper())
    widened = Tensor(scalar_type, codes.shape, (1,), codes.tobytes()).to_numpy()
    np.testing.assert_array_equal(widened, np.array(seen[name], np.float32))
