"""compare on quantized and delegated models, and on what boards really log."""

import json
from dataclasses import replace

import numpy as np
import pytest

from etwire import ScalarType
from etwire_host import Trace, compare, load
from etwire_host.model.columns import Blocks
from etwire_host.model.tensors import Tensor, contiguous_strides
from etwire_host.model.trace import Value
from support.models import MODELS, VALUES, files, linked

INT8 = MODELS / "dscnn_int8_xnnpack"
RNG = np.random.default_rng(0)


def logged(*runs, **quantization):
    """Each run maps names to int8 or float32 arrays."""

    def tensor(array):
        kind = ScalarType.CHAR if array.dtype == np.int8 else ScalarType.FLOAT
        made = Tensor(kind, array.shape, contiguous_strides(array.shape), array.tobytes())
        return replace(made, **quantization) if array.dtype == np.int8 else made

    entries = [(block, *entry) for block, run in enumerate(runs) for entry in run.items()]
    values = [Value(b, n, tensor(a), delegate_name=name) for n, (b, name, a) in enumerate(entries)]
    return Trace(blocks=Blocks.of(damaged=[False] * len(runs)), values=values)


def by_module(name, **settings):
    return compare(linked(name, pte=None, **settings), MODELS / name / "reference.npz")


def test_a_dead_layer_departs(etwire_command):
    command = "compare", VALUES / "dead.log", VALUES / "dead.npz", "--min-cosine=0.99"
    status, out, _ = etwire_command(*command, "--min-snr=20")
    assert status == 3 and "relu: it is constant, and the reference is not" in out


def test_a_zero_point_does_not_pass_for_signal():
    reference = np.int8([-128, -110, -128, -128, -105, -128, -120, -128])
    nearly_dead = np.int8([-128] * 7 + [-127])
    for quantization in ({}, {"scale": 0.1, "zero_point": -128}):
        result = compare(logged({"x": nearly_dead}, **quantization), {"x": reference}, min_snr=20)
        assert result.first_departure.snr_db < 1


def test_a_constant_is_healthy_if_the_reference_varies_by_less_than_a_step():
    trace = logged({"x": np.int8([3] * 8)}, scale=0.1)
    assert not compare(trace, {"x": np.linspace(0.27, 0.33, 8)}).first_departure


@pytest.mark.parametrize("record", [None, INT8 / "etrecord.bin"])
def test_a_dequantized_output_is_held_to_8_bits(record):
    result = compare(load(INT8 / "run.etdp", etrecord=record), INT8 / "reference.npz")
    assert (round(result.layers[-1].snr_db), result.first_departure) == (47, None)


def test_floats_are_excused_only_after_quantization():
    real = RNG.normal(size=50).astype(np.float32)
    rounded = (real / 0.031).round() * np.float32(0.031)
    reference = {"first": real, "second": np.tanh(real)}
    assert not compare(
        logged({"first": rounded, "second": np.tanh(rounded)}), reference
    ).first_departure
    result = compare(logged({"second": np.tanh(rounded), "first": rounded}), reference)
    assert [layer.departures for layer in result.layers] == [1, 0]


@pytest.mark.parametrize("settings", [{}, files(INT8.name)])
def test_a_delegates_input_is_not_its_output(settings):
    trace = load(INT8 / "run.etdp", **settings)
    [layer] = compare(trace, VALUES / "delegate_out.npz").layers
    assert (layer.values, layer.paired, layer.max_error) == (1, 1, 0)
    assert trace.value_labels(by_module=False)[:2] == ["DELEGATE_CALL@0:input", "DELEGATE_CALL@0"]


@pytest.mark.parametrize("given", [None, "etrecord", "pte"])
def test_a_delegates_several_outputs_are_found(given):
    settings = {given: files("shared_xnnpack")[given]} if given else {}
    trace = load(MODELS / "shared_xnnpack/run.etdp", **settings)
    assert [v.slot for v in trace.values if (v.block, v.handle) == (1, 2)] == [-1, 0, 1, 2]


def test_an_export_that_kept_inputs_and_outputs_under_one_name_still_pairs():
    trace = load(INT8 / "run.etdp")
    older = {f"DELEGATE_CALL@0#{n}": trace.values[n].data.to_numpy() for n in range(2)}
    [layer] = compare(trace, older).layers
    assert (layer.paired, layer.max_error) == (2, 0)


def test_merged_axes_pair():
    result = compare(load(VALUES / "two_d.log"), VALUES / "two_d.npz")
    assert (result.is_complete, result.layers[0].paired, result.layers[0].max_error) == (True, 2, 0)


def test_another_layout_is_named_with_its_option(etwire_command):
    command = "compare", VALUES / "layout.log", VALUES / "layout.npz", "--max-error=0"
    status, out, _ = etwire_command(*command)
    assert status == 3 and "the layout differs" in out and "--layout nhwc" in out
    assert etwire_command(*command, "--layout=nhwc")[0] == 0


@pytest.mark.parametrize("shape", [(1, 3, 4, 5), (1, 4, 4, 4), (2, 3, 2, 7)])
def test_layouts_are_recognised_in_both_directions(shape):
    first = RNG.normal(size=(2, *shape)).astype(np.float32)
    last = np.moveaxis(first, 2, -1).copy()
    for layout, ours, theirs in (("nhwc", last, first), ("nchw", first, last)):
        trace = logged(*({"x": run} for run in ours))
        [layer] = compare(trace, {"x": theirs}).layers
        assert layer.remark.endswith(f"--layout {layout}") and layer.reference_values == 2
        assert compare(trace, {"x": theirs}, layout=layout).layers[0].max_error == 0
    unrelated = compare(trace, {"x": RNG.normal(size=first.shape)}).first_departure
    assert "layout" not in unrelated.remark


def test_a_bad_scale_is_named_first(etwire_command):
    folder = MODELS / "chain_int8_bad"
    record = f"--etrecord={folder / 'etrecord.bin'}"
    command = "compare", folder / "run.etdp", folder / "reference.npz", record
    result = json.loads(etwire_command(*command, "--json")[1])
    names = [layer["name"] for layer in result["layers"]]
    assert names == ["first", "second", "wide", "last", "fc", "output"]
    assert result["first_departure"] == result["adds_most_error"] == "second"
    assert result["is_complete"] and result["layers"][0]["snr_db"] > 35
    text = etwire_command("report", command[1], record, "--reference", command[2])[1]
    assert "second (in quantize_per_tensor.out@12) adds the most error" in text.split("\n\n")[0]


def test_scales_come_from_a_program_too():
    def scales(**settings):
        values = linked("chain_int8_bad", **settings).values
        return [(t.scale, t.zero_point) for value in values for t in value.tensors if t.scale]

    assert scales(pte=None) == scales(etrecord=None) != []


def test_fused_folded_and_shared_modules_pair():
    result = by_module("residual_int8_each")
    layers = {layer.name: layer for layer in result.layers}
    assert not result.first_departure and min(each.snr_db for each in result.layers) > 30
    assert "ReLU" in layers["stem.0"].remark
    assert layers["block.bn1"].remark.startswith("folded into block.conv1")
    assert layers["block.relu"].paired == 6 and result.is_complete


@pytest.mark.parametrize("name", ["dscnn", "recurrent", "shared_xnnpack", "stateful"])
def test_a_float_model_equals_pytorch_in_every_module(name):
    result = by_module(name)
    assert not result.only_in_reference and min(each.snr_db for each in result.layers) > 110
    assert result.adds_most_error is None


def test_a_hook_on_the_model_itself_pairs_with_its_output():
    with np.load(INT8 / "reference.npz") as arrays:
        reference = {"": arrays["output"]}
    [layer] = compare(load(INT8 / "run.etdp"), reference).layers
    assert (layer.name, round(layer.snr_db)) == ("output", 47)


def test_selected_runs_pair_with_the_same_runs_of_the_reference():
    result = by_module("shared_xnnpack", runs="1:")
    assert result.layers[0].paired == 4 and not result.first_departure


def test_a_tensors_own_scale_serves_unless_one_is_given():
    real = RNG.uniform(0, 2, 40)
    trace = logged({"x": (real / 0.01 - 128).round().astype(np.int8)}, scale=0.01, zero_point=-128)
    assert compare(trace, {"x": real}).layers[0].max_error <= 0.005
    assert compare(trace, {"x": real}, scale=0.02).first_departure


def test_top_1_agreement_counts_runs():
    scores = np.float32([[1, 5, 2], [7, 1, 6], [0, 1, 9], [3, 2, 1]])
    reference = scores.copy()
    reference[1, 2] = 8
    trace = logged(*({"hidden": run, "scores": run} for run in scores))
    result = compare(trace, {"hidden": scores, "scores": reference})
    assert [layer.top1_samples for layer in result.layers] == [0, 4]
    assert result.top1_agreement == 0.75
