import json
import math
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from etwire import ScalarType
from etwire_host import EtwireError, Trace, compare
from etwire_host.analysis.closeness import closeness
from etwire_host.export.tensor_archive import named_arrays
from etwire_host.model.columns import Blocks
from etwire_host.model.tensors import Tensor, contiguous_strides
from etwire_host.model.trace import Boot, Loss, Value
from support import GOLDEN
from support import digits_reference as digits
from support.interpreters import UNIX

RUNS = 6
TYPES = {
    "int8": ScalarType.CHAR,
    "int64": ScalarType.LONG,
    "float16": ScalarType.HALF,
    "float32": ScalarType.FLOAT,
    "float64": ScalarType.DOUBLE,
}


def tensor(array):
    strides = contiguous_strides(array.shape)
    return Tensor(TYPES[array.dtype.name], array.shape, strides, array.tobytes())


def logged(data):
    if isinstance(data, list):
        return list(map(tensor, data))
    return tensor(data) if isinstance(data, np.ndarray) else data


def trace_of(*runs, damaged=()):
    """Each run maps names to arrays, lists of arrays or scalars."""
    entries = [(block, *entry) for block, run in enumerate(runs) for entry in run.items()]
    return Trace(
        blocks=Blocks.of(damaged=[block in damaged for block in range(len(runs))]),
        values=[
            Value(block, order, logged(data), delegate_name=name)
            for order, (block, name, data) in enumerate(entries)
        ],
        boots=[Boot(loss=Loss(frames=len(damaged)))],
    )


def only_layer(actual, expected, **settings):
    [layer] = compare(trace_of({"x": actual}), {"x": expected}, **settings).layers
    return layer


def trace_demo(path, bug=""):
    program = f"import digits, digits_model as model\n{bug}\ndigits.main({RUNS})"
    path.write_bytes(UNIX.run(program, digits.program_files()))
    return path


def saved(path, arrays):
    np.savez(path, **arrays)
    return path


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    return trace_demo(tmp_path_factory.mktemp("demo") / "good.log")


BUGS = {
    "conv1": "model.CONV1 = (bytes(1) + model.CONV1[0][1:],) + model.CONV1[1:]",
    "conv2": "model.CONV2 = model.CONV2[:3] + (model.CONV2[3] + 1,)",
    "pool": "digits.max = lambda *values: max(values[:3])",
    "fc": "digits.Dense.lowest = 0",
}


@pytest.mark.parametrize("layer", BUGS)
def test_a_bug_planted_in_the_demo_is_found_at_its_layer(layer, demo, tmp_path, etwire_command):
    broken = trace_demo(tmp_path / "broken.log", BUGS[layer])
    numpy_run = saved(tmp_path / "numpy.npz", digits.layer_outputs(RUNS))
    for reference in (numpy_run, demo):
        status, out, _ = etwire_command("compare", broken, reference, "--max-error", "0")
        assert status == 3
        assert f"First departure: {layer}," in out
    status, out, _ = etwire_command("compare", broken, numpy_run, "--json")
    assert (status, json.loads(out)["first_departure"]) == (0, layer)


def test_the_demo_equals_its_own_export(demo, tmp_path, etwire_command):
    assert etwire_command("export", demo, "-o", tmp_path / "own.npz")[0] == 0
    checked = "--max-error", "0", "--strict"
    status, out, err = etwire_command("compare", demo, tmp_path / "own.npz", *checked)
    assert (status, err) == (0, "")
    assert out.count(f"{RUNS}/{RUNS}") == 5
    assert out.endswith("No layer departs.\n")


def test_each_layer_takes_its_own_scale(demo, tmp_path, etwire_command):
    scales = digits.MODEL.SCALES
    real = {name: q * scales[name] for name, q in digits.layer_outputs(RUNS).items()}
    plain = saved(tmp_path / "real.npz", real)
    assert etwire_command("compare", demo, plain, "--min-snr", "100")[0] == 0
    etwire_command("decode", demo, "-o", tmp_path / "demo.etdp")
    demo = tmp_path / "demo.etdp"  # It cannot hold the scales that the board sent.
    options = [f"--scale={name}={scale}" for name, scale in scales.items()]
    assert etwire_command("compare", demo, plain, "--min-snr", "100", *options)[0] == 0
    status, out, _ = etwire_command("compare", demo, plain, "--min-snr", "100", *options[:3])
    assert status == 3
    assert "fc: integers against floats" in out
    both = saved(tmp_path / "both.npz", real | {f"{n}.scale": s for n, s in scales.items()})
    status, _, err = etwire_command("compare", demo, both, "--min-snr", "100")
    assert status == 0
    assert "scale" not in err


def test_what_stays_unpaired_is_told_and_fails_strict(demo, tmp_path, etwire_command):
    third_run = {"conv2": digits.layer_outputs(3)["conv2"][2], "input": np.zeros(3)}
    command = "compare", demo, saved(tmp_path / "r.npz", third_run), "--max-error", "0"
    assert etwire_command(*command)[0] == 3
    status, out, err = etwire_command(*command, "--start", "2")
    assert status == 0
    assert "in the part that was compared" in out
    assert "the reference lacks them: conv1, pool, fc, output" in err
    assert "the trace lacks them: input" in err
    assert "compared 1 of 6 values in the trace and 1 in the reference: conv2" in err
    assert etwire_command(*command, "--start", "2", "--strict")[0] == 3


def test_filters_apply_to_the_arrays_too(demo, tmp_path, etwire_command):
    reference = saved(tmp_path / "r.npz", digits.layer_outputs(RUNS))
    status, _, err = etwire_command("compare", demo, reference, "--include=conv.", "--strict")
    assert (status, err) == (0, "")


def test_bad_input_gets_one_line(demo, tmp_path, etwire_command):
    good = saved(tmp_path / "good.npz", digits.layer_outputs(RUNS))
    (tmp_path / "cut.npz").write_bytes(good.read_bytes()[:500])
    np.save(tmp_path / "one.npy", np.zeros(3))
    with zipfile.ZipFile(tmp_path / "model.pt", "w") as archive:
        archive.writestr("data.pkl", "not an array")
    for arguments, expected_status, cause in [
        ([saved(tmp_path / "a.npz", {"other": 1})], 1, "no layer is on both sides"),
        ([saved(tmp_path / "b.npz", {"fc": np.array([{}])})], 1, "Python objects"),
        ([saved(tmp_path / "c.npz", {"fc": "text"})], 1, "not real numbers"),
        ([saved(tmp_path / "d.npz", {})], 1, "holds no NumPy arrays"),
        ([saved(tmp_path / "e.npz", {"fc": 1, "fc.scale": [1, 2]})], 1, "not one number"),
        ([tmp_path / "cut.npz"], 1, "as an .npz"),
        ([tmp_path / "one.npy"], 1, "without a name"),
        ([tmp_path / "model.pt"], 1, "holds no NumPy arrays"),
        ([tmp_path / "absent.npz"], 1, "cannot read"),
        ([GOLDEN / "mlp_profile_only.etdp"], 1, "the reference holds no values"),
        ([good, "--start", "6"], 1, "the trace has 6 values"),
        ([good, "--scale", "conv9=1"], 2, "no layer conv9"),
        ([good, "--scale", "0"], 2, "above 0"),
        ([good, "--max-error", "nan"], 2, "largest error"),
        ([good, "--min-snr", "nan"], 2, "least SNR"),
        ([good, "--min-cosine", "99"], 2, "from -1 to 1"),
    ]:
        status, out, err = etwire_command("compare", demo, *arguments)
        assert (status, out, err.count("\n")) == (expected_status, "", 1), err
        assert cause in err


@pytest.mark.parametrize("name", ["mlp_multi_diff", "xnnpack_multi_diff", "all_calls"])
def test_a_real_etdump_equals_itself_and_its_export(name, tmp_path, etwire_command):
    dump = GOLDEN / f"{name}.etdp"
    assert etwire_command("export", dump, "-o", tmp_path / "own.npz")[0] == 0
    for reference in (dump, tmp_path / "own.npz"):
        status, out, _ = etwire_command("compare", dump, reference, "--max-error=0", "--json")
        assert (status, json.loads(out)["is_complete"]) == (0, True)


def test_figures_are_the_textbook_ones_and_those_of_the_worst_run():
    rng = np.random.default_rng(1)
    expected = rng.normal(size=(3, 4, 5))
    actual = expected + rng.normal(size=expected.shape) * [[[0.01]], [[0.3]], [[0]]]
    trace = trace_of(*({"x": run} for run in actual))
    [layer] = compare(trace, {"x": expected}, min_snr=20).layers
    a, b, norm = actual[1].ravel(), expected[1].ravel(), np.linalg.norm
    assert layer.max_error == np.abs(a - b).max()
    assert layer.snr_db == pytest.approx(20 * math.log10(norm(b) / norm(a - b)))
    assert layer.cosine == pytest.approx(a @ b / norm(a) / norm(b))
    assert (layer.paired, layer.departures, layer.first_departure) == (3, 1, 1)


@pytest.mark.parametrize(
    "threshold, passing, failing",
    [("max_error", 1, 0.99), ("min_snr", 13.9, 14), ("min_cosine", 0.98, 0.99)],
)
def test_each_threshold(threshold, passing, failing):
    actual, expected = np.array([4.0, 4.0]), np.array([3.0, 4.0])
    assert not only_layer(actual, expected, **{threshold: passing}).departures
    assert only_layer(actual, expected, **{threshold: failing * 1.0001}).departures


def test_without_a_threshold_rounding_is_no_departure():
    real = np.random.default_rng(2).uniform(-1, 1, 200)
    quantized = np.round(real / 0.01 + 5).astype(np.int8)
    for rounded in (real.astype(np.float32), real.astype(np.float16)):
        assert not only_layer(rounded, real).departures
        assert only_layer(rounded, real * 1.02).departures
    assert not only_layer(quantized, real, scale=0.01, zero_point=5).departures
    assert not only_layer(real, quantized, scale=0.01, zero_point=5).departures
    assert only_layer(quantized, real, scale=0.01, zero_point=-5).departures
    assert only_layer(quantized, quantized + (real == real.max())).departures


@pytest.mark.parametrize(
    "actual, expected, departs",
    [(math.nan, math.nan, 0), (math.inf, math.inf, 0), (math.inf, -math.inf, 1)]
    + [(math.nan, 1, 1), (1, math.nan, 1), (math.inf, 1, 1), (math.nan, math.inf, 1)],
)
@pytest.mark.parametrize("threshold", [{}, {"max_error": 9}, {"min_snr": 0}, {"min_cosine": -1}])
def test_nan_and_infinity_pass_only_if_shared(actual, expected, departs, threshold):
    layer = only_layer(np.array([2.0, actual]), np.array([2.0, expected]), **threshold)
    assert (layer.departures, layer.max_error) == (departs, math.inf if departs else 0)


def test_integers_neither_wrap_nor_round():
    assert only_layer(np.int8([127]), np.int8([-128])).max_error == 255
    assert only_layer(np.int64([2**62]), np.int64([2**62 + 1]), max_error=0).departures


@given(arrays(np.float64, (2, 1, 3), elements=st.floats(allow_nan=False, allow_infinity=False)))
def test_finite_values_always_have_figures(pair):
    found = closeness(*pair)
    assert not np.isnan(found).any()
    assert (found.max_error[0] == 0) == (pair[0] == pair[1]).all()


@pytest.mark.parametrize(
    "traced, reference, paired",
    [((1, 2, 3), (1, 2, 3), 1), ((1, 2, 3), (2, 3), 1), ((6,), (1, 2, 3), 1), ((3, 3), (3, 3), 1)]
    + [((1, 2, 3), (3, 1, 2, 3), 3), ((1, 2, 3), (3, 2, 3), 3), ((6,), (3, 2, 3), 3)]
    + [((), (), 1), ((), (3,), 3), ((3,), (3, 3), 3), ((0,), (3, 0), 3), ((2,), (5, 2), 3)],
)
def test_an_array_is_one_value_or_one_for_each_run(traced, reference, paired):
    trace = trace_of(*[{"x": np.ones(traced)}] * 3)
    [layer] = compare(trace, {"x": np.ones(reference)}).layers
    assert (layer.paired, layer.departures) == (paired, 0)


def test_another_shape_is_a_departure_whatever_the_threshold():
    layer = only_layer(np.ones((2, 3)), np.ones((3, 2)), max_error=100)
    assert layer.departures == 1
    assert layer.remark.startswith("shape [2, 3], but [3, 2] in the reference: are the axes")


def test_exported_keys_pair_even_if_escaped_or_numbered():
    def run(size):
        return {"../x": np.ones(2), "grows": np.ones(size), "list": [np.ones(1)] * 2, "n": size}

    trace = trace_of(run(1), run(2), run(3))
    result = compare(trace, named_arrays(trace))
    assert [layer.name for layer in result.layers] == ["../x", "grows", "list[0]", "list[1]", "n"]
    assert result.is_complete
    assert result.first_departure is None


def test_a_loss_never_pairs_a_run_with_another():
    runs = [{"a": run, "b": -run} for run in range(5)]
    reference = {"a": np.arange(5), "b": -np.arange(5)}
    lost_value = trace_of({"b": 0}, *runs[1:], damaged={0})
    lost_run = trace_of(runs[0], runs[1], {"b": -3}, runs[4], damaged={2})
    for trace, paired in [(lost_value, [4, 5]), (lost_run, [2, 2])]:
        whole = trace_of(*runs)
        for result in (compare(trace, reference), compare(trace, whole), compare(whole, trace)):
            assert [layer.name for layer in result.layers] == ["a", "b"]
            assert [layer.paired for layer in result.layers] == paired
            assert result.first_departure is None
            assert not result.is_complete


def test_tensors_without_bytes_are_not_compared():
    trace = trace_of({"x": np.ones(2)})
    [value] = trace.values
    empty = replace(trace, values=[replace(value, data=replace(value.data, data=None))])
    with pytest.raises(EtwireError, match="--reference-debug-buffer"):
        compare(trace, empty)


def test_names_stay_text(demo, tmp_path, etwire_command):
    reference = saved(tmp_path / "r.npz", {"fc": np.zeros(10), "\x1b[31m[bold]": 1})
    _, out, err = etwire_command("compare", demo, reference)
    assert "\x1b" not in out + err
    assert r"\x1b[31m[bold]" in err
