import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from etwire_host import load, write_etdump
from etwire_host.core.errors import AddressSpaceOverflow, EtwireError
from etwire_host.formats.etdump import bulk
from etwire_host.formats.etdump.encoder import Encoding
from etwire_host.model.columns import Allocations, Blocks, Spans
from etwire_host.model.joining import join_boots
from etwire_host.model.tensors import SCALAR_TYPE_NAMES, Tensor, contiguous_strides
from etwire_host.model.trace import Trace, Value
from support import GOLDEN, flatc
from support.etdump_reference import build_one_by_one
from support.etdumps import allocation, delegate, save, span, tensor, value

GOLDEN_DUMPS = sorted(GOLDEN.glob("*.etdp"))


@pytest.mark.parametrize("path", GOLDEN_DUMPS, ids=lambda path: path.stem)
def test_a_golden_dump_is_rewritten_unchanged(path, tmp_path):
    write_etdump(load(path), tmp_path / "a.etdp")
    assert flatc.decode_with_tensors(tmp_path / "a.etdp") == flatc.decode_with_tensors(path)


def test_the_debug_buffer_is_laid_out_as_etdumpgen_does(tmp_path):
    write_etdump(load(GOLDEN / "all_calls.etdp"), tmp_path / "a.etdp")
    assert flatc.decode(tmp_path / "a.etdp") == flatc.decode(GOLDEN / "all_calls.etdp")


def test_forms_that_etdumpgen_never_writes_are_rewritten_unchanged(tmp_path):
    every_field = {
        "val": "Float",
        "tensor": tensor("BYTE", [1], 64),
        "tensor_list": {"tensors": [tensor("BYTE", [2])]},
        "int_value": {"int_val": -1},
        "float_value": {"float_val": 0.5},
        "double_value": {"double_val": 2.0},
        "bool_value": {"bool_val": True},
        "output": {"bool_val": False},
    }
    entries = [every_field, {"val": "Null"}, {"val": "String"}, {"val": "Int"}]
    events = [{"debug_event": {"debug_entry": entry, "name": "op"}} for entry in entries]
    events += [{"debug_event": {}}, {"profile_event": {}}, {"allocation_event": {}}]
    events += [value(7, chain=2**63 + 5, output=True), value({"scalar_type": "BYTE", "offset": 1})]
    events += [
        span("", 2**64 - 1, 2**63),
        allocation(2**64 - 1),
        span("both", 9, 2, delegate_debug_id_str="d"),
    ]
    blocks = [{"events": [], "allocators": []}, {"allocators": [{}], "bundled_input_index": 0}]
    source = save(tmp_path / "a.etdp", events, *blocks, buffer=bytes(range(99)), version=3)
    write_etdump(load(source), tmp_path / "b.etdp")
    assert flatc.decode_with_tensors(tmp_path / "b.etdp") == flatc.decode_with_tensors(source)


def test_a_dump_without_its_buffer_keeps_its_offsets(tmp_path):
    source = tmp_path / "a.etdp"
    source.write_bytes((GOLDEN / "xnnpack_single.etdp").read_bytes())
    assert write_etdump(load(source), tmp_path / "b.etdp").debug_buffers == []
    assert flatc.decode(tmp_path / "b.etdp") == flatc.decode(source)


@st.composite
def tensors(draw):
    sizes = tuple(draw(st.lists(st.integers(0, 3), max_size=3)))
    like = Tensor(
        draw(st.sampled_from(list(SCALAR_TYPE_NAMES))), sizes, contiguous_strides(sizes), b""
    )
    return replace(like, data=draw(st.binary(min_size=like.byte_count, max_size=like.byte_count)))


@st.composite
def traces(draw):
    def column(count, items):
        return draw(st.lists(items, min_size=count, max_size=count))

    names = draw(st.lists(st.text(max_size=9), max_size=4))
    metadata = draw(st.lists(st.binary(max_size=9), max_size=3))
    blocks = draw(st.integers(1, 5))
    kinds = np.array(draw(st.lists(st.sampled_from("sssav"), max_size=25)), str)
    name, block = st.integers(-1, len(names) - 1), st.integers(0, blocks - 1)
    small, time = st.sampled_from([-1, 0, 1, 2**31 - 1]), st.sampled_from([0, 5, 2**40, 2**63 - 1])
    scalars = st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.floats(allow_nan=False)
    data = st.none() | scalars | tensors() | st.lists(tensors(), max_size=2)
    spans, allocations, values = (np.flatnonzero(kinds == kind) for kind in "sav")
    span_columns = dict.fromkeys(["chain", "handle", "delegate_id"], small) | {
        **{"block": block, "start": time, "end": time, "name": name, "delegate_name": name},
        "metadata": st.integers(-1, len(metadata) - 1),
    }
    return Trace(
        names=names,
        metadata=metadata,
        blocks=Blocks.of(name=column(blocks, name), bundled_index=column(blocks, small)),
        allocators=draw(st.dictionaries(block, st.lists(st.none() | st.text(max_size=3)))),
        spans=Spans.of(order=spans, **{k: column(len(spans), s) for k, s in span_columns.items()}),
        allocations=Allocations.of(
            order=allocations,
            block=column(len(allocations), block),
            size=column(len(allocations), time),
        ),
        values=[
            Value(
                *(draw(block), order, draw(data), draw(small), draw(small)),
                *(draw(st.none() | st.text(max_size=3)), draw(small), draw(st.booleans())),
            )
            for order in values.tolist()
        ],
    )


@settings(max_examples=60)
@given(traces(), st.sampled_from([1, 3, 1000]))
def test_the_bulk_path_equals_the_builder(tmp_path, monkeypatch, trace, rows_at_once):
    monkeypatch.setattr(bulk, "ROWS_AT_ONCE", rows_at_once)
    write_etdump(trace, tmp_path / "bulk.etdp")
    (tmp_path / "built.etdp").write_bytes(build_one_by_one(trace))
    assert flatc.decode(tmp_path / "bulk.etdp") == flatc.decode(tmp_path / "built.etdp")
    in_file_order = sorted(trace.values, key=lambda each: each.block)
    read_back = load(tmp_path / "bulk.etdp").values
    assert [each.data for each in read_back] == [each.data for each in in_file_order]


def test_wide_fields_are_aligned_for_a_reader_in_c(tmp_path):
    marks = 0x1122334455667701, 0x1122334455667702, 0x1122334455667703, 0x1122334455667704
    events = [delegate("odd", *marks[:2]), allocation(marks[2]), value(marks[3]), span("a", 1, 2)]
    write_etdump(load(save(tmp_path / "a.etdp", events)), tmp_path / "b.etdp")
    data = (tmp_path / "b.etdp").read_bytes()
    assert [data.index(mark.to_bytes(8, "little")) % 8 for mark in marks] == [0] * 4
    assert int.from_bytes(data[:4], "little") == len(data) - 4


def many_spans(count):
    row = np.arange(count)
    spans = Spans.of(
        block=row // 10, order=row, start=row * 10**4, end=row * 10**4 + 7, delegate_id=row % 10
    )
    return Trace(["Execute"], blocks=Blocks.of(name=np.zeros(count // 10)), spans=spans)


def test_a_million_spans_are_written_in_pieces_and_read_back(tmp_path):
    trace = many_spans(1_000_000)
    tracemalloc.start()
    write_etdump(trace, tmp_path / "a.etdp")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40e6 < (tmp_path / "a.etdp").stat().st_size
    read_back = load(tmp_path / "a.etdp").spans
    for name, column in vars(trace.spans).items():
        np.testing.assert_array_equal(getattr(read_back, name), column)


def test_a_trace_too_large_is_split_between_blocks(tmp_path):
    source = GOLDEN / "mlp_multi_diff.etdp"
    written = write_etdump(load(source), tmp_path / "a.etdp", max_size=2500)
    assert [path.name for path in written.etdumps] == ["a.etdp", "a.part2.etdp", "a.part3.etdp"]
    assert all(path.stat().st_size <= 2500 for path in written.etdumps)
    assert "split into 3 files" in written.notes[0]
    runs = [run for p in written.etdumps for run in flatc.decode_with_tensors(p)["run_data"]]
    assert runs == flatc.decode_with_tensors(source)["run_data"]


def test_a_block_too_large_is_cut_and_an_event_too_large_refused(tmp_path):
    trace = load(save(tmp_path / "a.etdp", [span("a", n, n + 1) for n in range(100)]))
    parts = write_etdump(trace, tmp_path / "b.etdp", max_size=2000).etdumps
    assert len(parts) > 1
    assert [start for part in parts for start in load(part).spans.start] == list(range(100))
    with pytest.raises(AddressSpaceOverflow, match="one event needs"):
        write_etdump(trace, tmp_path / "c.etdp", max_size=100)


def test_each_boot_gets_a_file_and_leftovers_are_named(tmp_path):
    sources = [GOLDEN / f"{name}.etdp" for name in ("mlp_single", "mlp_profile_only", "no_alloc")]
    written = write_etdump(join_boots(list(map(load, sources))), tmp_path / "a.etdp")
    assert [path.name for path in written.etdumps] == ["a.etdp", "a.boot2.etdp", "a.boot3.etdp"]
    assert [path.name for path in written.debug_buffers] == ["a.debug.bin", "a.boot3.debug.bin"]
    for path, source in zip(written.etdumps, sources, strict=True):
        assert flatc.decode_with_tensors(path) == flatc.decode_with_tensors(source)
    (note,) = write_etdump(load(sources[0]), tmp_path / "a.etdp").notes
    assert note.endswith("a.boot2.etdp, a.boot3.etdp")


def test_events_of_an_unknown_block_are_kept_apart(tmp_path):
    trace = many_spans(10)
    trace = replace(trace, spans=replace(trace.spans, block=np.array([-1] * 3 + [0] * 7, np.int32)))
    write_etdump(trace, tmp_path / "a.etdp")
    runs = flatc.decode(tmp_path / "a.etdp")["run_data"]
    assert [(run["name"], len(run["events"])) for run in runs] == [("Execute", 7), ("<unknown>", 3)]


def test_a_stale_debug_buffer_is_removed(tmp_path):
    write_etdump(load(GOLDEN / "mlp_single.etdp"), tmp_path / "a.etdp")
    write_etdump(load(GOLDEN / "mlp_profile_only.etdp"), tmp_path / "a.etdp")
    assert [path.name for path in tmp_path.iterdir()] == ["a.etdp"]


def test_a_full_disk_leaves_the_old_files(tmp_path, monkeypatch):
    def failing(self):
        yield b"half"
        raise OSError(28, "No space left on device")

    write_etdump(load(GOLDEN / "mlp_single.etdp"), tmp_path / "a.etdp")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    monkeypatch.setattr(Encoding, "pieces", failing)
    with pytest.raises(EtwireError, match="a.etdp: No space"):
        write_etdump(load(GOLDEN / "no_alloc.etdp"), tmp_path / "a.etdp")
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_the_old_buffer_is_gone_before_the_new_dump_appears(tmp_path, monkeypatch):
    write_etdump(load(GOLDEN / "mlp_single.etdp"), tmp_path / "a.etdp")
    seen = []

    def watch(draft, target):
        seen.append((Path(target).name, (tmp_path / "a.debug.bin").exists()))

    monkeypatch.setattr("os.replace", watch)
    write_etdump(load(GOLDEN / "no_alloc.etdp"), tmp_path / "a.etdp")
    assert seen == [("a.etdp", False), ("a.debug.bin", False)]


def test_a_size_beyond_64_bits_names_the_event_the_shape_and_the_bytes(tmp_path):
    huge = Value(0, 99, Tensor(6, (2**64 - 1, 2), (2, 1), None), delegate_name="conv")
    with pytest.raises(AddressSpaceOverflow) as raised:
        write_etdump(replace(many_spans(10), values=[huge]), tmp_path / "a.etdp")
    words = "conv", f"[{2**64 - 1}, 2]", f"{8 * (2**64 - 1):,} bytes", "dynamic dimension"
    assert all(word in str(raised.value) for word in words)
    assert not list(tmp_path.iterdir())
