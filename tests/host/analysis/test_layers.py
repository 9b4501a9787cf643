"""Layers and modules in reports, filters, exports and diff, on models that ExecuTorch ran."""

import csv
import json
from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest

from etwire_host import CallGraph, EtwireError, Filter, Report, diff, load
from support import DATA
from support import digits_reference as digits
from support.etdumps import delegate, save, span
from support.interpreters import UNIX
from support.made_traces import trace_of
from support.models import GRAPH, MODELS, VALUES, documents, files, linked, save_record

NAMES = sorted(path.name for path in MODELS.iterdir() if path.is_dir())
INT8 = "dscnn_int8_xnnpack"


def options(name):
    return [f"--{kind}={path}" for kind, path in files(name).items()]


def test_a_dump_alone_has_a_row_for_each_instruction(etwire_command):
    dump = MODELS / "dscnn/run.etdp"
    report = json.loads(etwire_command("report", dump, "--json")[1])
    assert [row["instruction"] for row in report["layers"]] == list(range(13))
    third = report["layers"][2]
    assert (third["operator"], third["shape"]) == ("convolution.out", [1, 8, 6, 5])
    assert (third["per_run_ns"], third["share"]) == (24356, 24356 / 19538726)
    assert report["methods"][0]["load_ns"] == 86692
    text = etwire_command("report", dump)[1]
    assert text.startswith("The slowest layer is relu.out@1: 11.0 ms, or 56.5% of a run")
    assert "native_call_" not in text.split("Layers, in order")[1].split("\n\n")[0]


def test_a_record_adds_modules_lines_and_their_totals():
    report = Report(linked("dscnn", "profile", pte=None))
    convolutions = [row for row in report.layers if row.operator == "convolution.out"]
    blocks = [f"blocks.{n}.{kind}" for n in "01" for kind in ("dw", "pw")]
    assert [row.modules for row in convolutions] == [(path,) for path in ("stem", *blocks)]
    assert [row.line for row in convolutions] == [46, 34, 35, 34, 35]
    assert {row.file for row in report.layers} == {"/project/models.py"}
    totals = {module.path: module.per_run_ns for module in report.modules}
    assert totals["blocks.1"] == pytest.approx(sum(row.per_run_ns for row in report.layers[6:10]))
    assert totals["blocks"] == pytest.approx(totals["blocks.0"] + totals["blocks.1"])
    assert totals[""] == pytest.approx(sum(module.self_ns for module in report.modules))


def test_a_delegate_lists_what_it_runs():
    report = Report(linked(INT8, "profile", pte=None))
    first, mean, last = report.layers
    assert [row.backend for row in report.layers] == ["XnnpackBackend", None, "XnnpackBackend"]
    assert first.modules == ("stem", "blocks.0.dw", "blocks.0", "blocks.0.pw")
    assert [each.operator for each in first.operators].count("convolution") == 3
    assert "mean" not in [each.operator for each in last.operators]  # though they share a handle
    assert (mean.modules, last.modules) == (("",), ("fc",))
    assert report.methods[0].delegated_share == first.share + last.share


def test_delegates_that_share_a_handle_each_get_their_own_nodes():
    layers = linked("residual_int8_each").layers
    assert [layer.inputs for layer in layers[3:6]] == [(2,), (3,), (2, 4)]


@pytest.mark.parametrize("given", [(), ("etrecord",), ("pte",)])
def test_methods_are_told_apart(given):
    trace = load(MODELS / "two_methods/run.etdp", **{k: files("two_methods")[k] for k in given})
    report = Report(trace)
    names = ["encode", "decode"] if given else ["method1", "method2"]
    assert [(each.method, each.runs) for each in report.methods] == [(names[0], 2), (names[1], 1)]
    assert [row.name for row in report.layers[2::3]] == [
        f"{names[0]}:relu.out@2",
        f"{names[1]}:sigmoid.out@2",
    ]


def test_methods_that_look_alike_are_chosen_by_name(tmp_path):
    entries = documents("dscnn")
    entries[GRAPH.replace("forward", "twin")] = entries[GRAPH]
    entries["debug_handle_map"]["twin"] = entries["debug_handle_map"]["forward"]
    settings = {"etrecord": save_record(tmp_path / "record", entries), "pte": None}
    assert "choose with --method" in linked("dscnn", **settings).notes[0]
    assert not linked("dscnn", method="twin", **settings).notes
    with pytest.raises(EtwireError, match="no method other: use forward, twin"):
        linked("dscnn", method="other", **settings)


def test_each_branch_gets_its_own_module():
    report = Report(linked("branching", pte=None))
    yes, no, after = (row for row in report.layers if row.operator == "convolution.out")
    assert [row.module for row in (yes, no, after)] == ["yes", "no.0", "after"]
    assert yes.runs + no.runs == after.runs == 3
    assert all(row.line for row in report.layers)
    assert sum(row.share for row in report.layers) < 1
    assert [row.line for row in Report(linked("cond")).layers[5:]] == [113] * 4


@pytest.mark.parametrize("kind", ["etrecord", "pte"])
def test_a_file_of_another_model_is_an_error(kind):
    for dump, other in permutations(NAMES, 2):
        with pytest.raises(EtwireError, match="does not belong to"):
            load(MODELS / dump / "run.etdp", **{kind: files(other)[kind]})
    with pytest.raises(EtwireError, match="no timings of ExecuTorch's instructions"):
        load(DATA / "format-1.etw", **{kind: files("dscnn")[kind]})


def test_one_changed_operator_is_enough_unless_the_method_is_named(tmp_path):
    entries = json.loads(json.dumps(documents("dscnn")).replace("aten.mean.dim", "aten.amax.dim"))
    record = save_record(tmp_path / "record", entries)
    with pytest.raises(EtwireError, match=r"instruction 10 is mean\.out, not amax"):
        linked("dscnn", "profile", etrecord=record)
    assert "not amax" in linked("dscnn", "profile", etrecord=record, method="forward").notes[0]


def test_a_delegates_ids_resolve_through_the_record(tmp_path):
    entries = documents(INT8)
    maps = entries["delegate_map"]["forward"]
    maps["0"]["delegate_map"] = {"0": [6, 7], "1": [8], "pointwise": [10]}
    maps["2"]["delegate_map"] = {"0": [13]}

    def inside(identifier, start, end, handle):
        return delegate(identifier, start, end, chain=0, handle=handle)

    events = [inside(0, 10, 20, 0), inside(1, 20, 50, 0), inside("pointwise", 50, 90, 0)]
    events += [span("DELEGATE_CALL", 5, 100, 0, 0), span("native_call_mean.out", 100, 110, 0, 1)]
    events += [inside(0, 120, 140, 2), span("DELEGATE_CALL", 110, 150, 0, 2)]
    trace = load(save(tmp_path / "d.etdp", events), etrecord=save_record(tmp_path / "r", entries))
    report = Report(trace)
    assert [(e.name, e.modules) for row in report.layers for e in row.events] == [
        ("#0", ("stem",)),
        ("blocks.0.dw (#1)", ("blocks.0.dw",)),
        ("pointwise", ("blocks.0.pw",)),
        ("#0", ("fc",)),
    ]
    totals = {module.path: module.per_run_ns for module in report.modules}
    assert [totals[path] for path in ("", "stem", "blocks", "fc")] == [145, 10, 70, 40]
    assert Filter(include="blocks.0.dw").apply(trace).spans.end.tolist() == [50, 100]


def test_a_program_adds_work_weights_and_shapes():
    stem, relu, depthwise, *_, fc = Report(linked("dscnn", "profile", etrecord=None)).layers
    assert (stem.shape, relu.macs) == ((1, 8, 6, 5), 0)
    assert (depthwise.macs, depthwise.weight_bytes) == (8 * 6 * 5 * 9, 4 * (8 * 9 + 8))
    assert (fc.macs, fc.macs_per_second) == (8 * 12, pytest.approx(96e9 / fc.per_run_ns))


@pytest.mark.parametrize("name", NAMES)
def test_tensors_that_are_alive_together_never_overlap_in_the_plan(name):
    """The exporter's placement is independent of how lifetimes are worked out here."""
    for plan in linked(name, etrecord=None).memory_plans:
        assert plan.peak_bytes == sum(each.bytes for each in plan.alive_at_peak) <= plan.arena_bytes
        for a, b in permutations(plan.tensors, 2):
            if a.first <= b.first <= a.last:
                assert a.offset + a.bytes <= b.offset or b.offset + b.bytes <= a.offset


def test_the_peak_names_its_tensors():
    [plan] = linked(INT8).memory_plans
    assert [(each.name, each.bytes) for each in plan.alive_at_peak] == [
        ("DELEGATE_CALL@0", 960),
        ("input", 480),
    ]
    [plan] = linked("stateful").memory_plans
    assert [(t.first, t.last) for t in plan.tensors if t.name == "state"] == [(0, 6)]


def instructions(trace):
    return [row.instruction for row in Report(trace).layers]


def test_filters_go_by_module_and_layer():
    trace = linked("dscnn")
    for criteria, kept in [
        ({"include": r"blocks\.1"}, [6, 7, 8, 9]),
        ({"include": r".*\.dw"}, [2, 6]),
        ({"exclude": ["blocks", "fc"]}, [0, 1, 10]),
        ({"include": "convolution.out@4"}, [4]),
    ]:
        narrowed = Filter(**criteria).apply(trace)
        assert instructions(narrowed) == kept
        assert [value.handle for value in narrowed.values if not value.is_output] == kept
        assert not Filter(**criteria).unmatched(trace)
    [alone] = Report(Filter(include="stem").apply(trace)).layers
    assert alone.share == Report(trace).layers[0].share
    assert Filter(include_values="stem").apply(trace).value_labels() == ["stem"]


def test_a_delegate_is_kept_for_any_module_and_dropped_only_for_all():
    assert instructions(Filter(include="stem").apply(linked(INT8))) == [0]
    assert instructions(Filter(exclude=["stem", "fc"]).apply(linked(INT8))) == [0, 1]


def test_exports_name_layers_and_modules(tmp_path, etwire_command):
    for ending in ("csv", "json", "npz"):
        command = "export", MODELS / "dscnn/run.etdp", "-o", tmp_path / f"out.{ending}"
        assert etwire_command(*command, *options("dscnn"))[0] == 0
    rows = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    assert ("convolution.out@2", "blocks.0.dw", "34") in [
        (row["layer"], row["module"], row["line"]) for row in rows
    ]
    events = json.loads((tmp_path / "out.json").read_text())["traceEvents"]
    [event] = [each for each in events if each["name"] == "blocks.0.dw: convolution.out"]
    assert event["args"]["source"] == "/project/models.py:34"
    with np.load(tmp_path / "out.npz") as ours, np.load(MODELS / "dscnn/reference.npz") as torchs:
        for name in torchs:
            np.testing.assert_allclose(ours[name], torchs[name], atol=1e-6)


def test_diff_names_the_one_convolution_that_tripled(etwire_command):
    before, after = (VALUES / f"one_layer_{when}.etdp" for when in ("before", "after"))
    status, out, _ = etwire_command("diff", before, after, "--fail-over=10%", "--json")
    result = json.loads(out)
    assert (status, result["regressions"]) == (3, ["convolution.out@2"])
    assert result["changes"][0]["name"] == "convolution.out@2"


def test_diff_goes_by_module_with_a_record():
    trace = linked("dscnn", "profile")
    spans = trace.spans
    added = np.where((spans.handle == 8) & (spans.name == spans.name[2]), 100_000, 0)
    later = np.cumsum(added)
    is_around = (spans.chain == -1) | ((spans.handle == 8) & (added == 0))
    start = spans.start + later - added - 100_000 * (is_around & (spans.block > 0))
    result = diff(trace, replace(trace, spans=replace(spans, start=start, end=spans.end + later)))
    assert (result.changes[0].name, result.changes[0].kind) == (
        "blocks.1.pw: convolution.out",
        "layer",
    )
    modules = {row.name for row in result.regressions(0.1) if row.kind == "module"}
    assert modules == {"blocks.1.pw", "blocks.1", "blocks"}


def test_diff_of_two_programs_tells_what_came_and_went(etwire_command):
    command = "diff", MODELS / "dscnn/profile.etdp", MODELS / INT8 / "profile.etdp"
    out = etwire_command(*command)[1]
    assert "Only in A" in out and "Only in B" in out and "shift" not in out
    result = json.loads(etwire_command(*command, "--json")[1])
    assert result["drift"] == 0
    assert result["went"][0]["name"] == "native_call_convolution.out"
    assert result["went"][0]["total_ns"] == pytest.approx(70e3, rel=0.05)
    records = "--etrecord", files("dscnn")["etrecord"], "--etrecord-b", files(INT8)["etrecord"]
    assert "with --etrecord-b" in etwire_command(*command, *records[:2])[2]
    result = json.loads(etwire_command(*command, *records, "--json")[1])
    assert "fc: DELEGATE_CALL" in [row["name"] for row in result["came"]]
    assert "fc" in [row["name"] for row in result["changes"]]


@pytest.mark.parametrize("runs", ["0:", "2:3"])
def test_events_that_are_only_lengths_are_siblings(runs):
    report = Report(load(VALUES / "durations_only.etdp", runs=runs))
    assert report.spans[0].name == "conv_a (cycles)"
    assert all(row.self_ns == row.total_ns for row in report.spans if "cycles" in row.name)
    assert report.runs[0].p50_ns == 1_501_000


@pytest.mark.parametrize("call", [[], [span("DELEGATE_CALL", 10**9, 10**9 + 50, 0, 0)]])
def test_lengths_that_fit_no_call_are_siblings_too(call, tmp_path):
    events = [delegate(name, 0, ns, chain=0) for name, ns in (("a", 500), ("b", 490), ("c", 10))]
    graph = CallGraph(load(save(tmp_path / "d.etdp", events + call)))
    assert graph.self_ns.tolist() == [500, 490, 10] + [50] * len(call)
    assert (graph.parent == -1).all()


def test_a_boards_own_spans_are_layers(tmp_path):
    (tmp_path / "log").write_bytes(
        UNIX.run("import digits; digits.main(3)", digits.program_files())
    )
    layers = Report(load(tmp_path / "log")).layers
    assert [(row.instruction, row.operator, row.shape) for row in layers] == [
        (1, "conv1", (1, 8, 6, 6)),
        (2, "conv2", (1, 12, 4, 4)),
        (3, "pool", (1, 12, 2, 2)),
        (4, "fc", (1, 10)),
    ]


def repeated(*spans, in_blocks=True):
    runs = [
        (n, a + 1000 * r, b + 1000 * r, 0, r * in_blocks) for r in range(4) for n, a, b in spans
    ]
    return trace_of(*runs)


@pytest.mark.parametrize("in_blocks", [True, False])
def test_layers_of_one_name_are_told_apart_by_their_place(in_blocks):
    spans = ("conv", 0, 10), ("relu", 10, 15), ("conv", 15, 75), ("run", 0, 100)
    report = Report(repeated(*spans, in_blocks=in_blocks))
    assert [(row.name, row.share) for row in report.layers] == [
        ("conv@0", 0.1),
        ("relu", 0.05),
        ("conv@2", 0.6),
    ]


def test_a_model_between_other_steps_is_opened_up():
    spans = ("read", 0, 10), ("a", 10, 30), ("b", 30, 90), ("model", 10, 90), ("send", 90, 100)
    assert [row.name for row in Report(repeated(*spans)).layers] == ["read", "a", "b", "send"]
    assert Report(repeated(("alone", 0, 10))).layers == []
