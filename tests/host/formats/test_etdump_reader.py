import json
import random
import struct
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from etwire_host import load, write_etdump
from etwire_host.core.errors import FormatError, UsageError
from etwire_host.formats.etdump.encoder import encode
from etwire_host.formats.etdump.reader import read_etdump
from etwire_host.formats.etdump.times import with_times
from etwire_host.model.columns import Blocks, Spans
from etwire_host.model.trace import Trace
from support import GOLDEN, flatc
from support.etdumps import delegate, save, span, tensor, value

WRAP = 2**32
OPENED_BY_INSPECTOR = ["mlp_single", "mlp_profile_only", "xnnpack_single", "xnnpack_profile_only"]


@pytest.mark.parametrize("name", OPENED_BY_INSPECTOR)
def test_times_and_tensors_equal_those_that_inspector_reported(name):
    trace = load(GOLDEN / f"{name}.etdp")
    spans, (labels, label) = trace.spans, trace.span_labels()
    reported = json.loads((GOLDEN / f"{name}.inspector.json").read_text())
    (blocks,) = [each for each in reported.values() if isinstance(each, list)]
    events = [event for block in blocks for event in block["events"]]
    assert sum(len(event["raw_ms"]) for event in events) == len(spans)
    for event in events:
        rows = (label == labels.index(event["name"])) & np.isin(spans.start, event["start_time"])
        assert (spans.end - spans.start)[rows] / 1e6 == pytest.approx(event["raw_ms"], abs=1e-3)
        arrays = [
            each.data.to_numpy()
            for each in trace.values
            if (each.chain, each.handle) == (spans.chain[rows][0], event["instruction_id"])
        ]
        for array, theirs in zip(arrays, event["debug_data"], strict=False):
            assert list(array.shape) == theirs["shape"]
            assert array.ravel()[: len(theirs["head"])] == pytest.approx(theirs["head"])
        assert len(arrays) >= len(event["debug_data"])


def test_value_labels_of_a_real_model():
    assert load(GOLDEN / "mlp_multi_diff.etdp").value_labels() == 3 * [
        "native_call_permute_copy.out@0",
        "native_call_addmm.out@1",
        "native_call_relu.out",
        "native_call_permute_copy.out@3",
        "native_call_addmm.out@4",
        "native_call__softmax.out",
        "output",
    ]


def test_value_labels_of_every_kind(tmp_path):
    byte = tensor("BYTE", [1])
    events = [
        *(span("im2col", 1, 2, 0, 1), span("conv", 0, 3, 0, 1), value(1, handle=1)),
        *(value(2, handle=2), span("later", 4, 5, 0, 2), span("OPERATOR_CALL", 4, 6, 0, 2)),
        *(value(3, handle=3), span("DELEGATE_CALL", 7, 8, 0, 3)),
        *(value(4, handle=4), value(5, chain=1, handle=4), value(6, chain=-1)),
        *(value(7, delegate_debug_id_int=0), value(8, delegate_debug_id_str="npu")),
        *(value(9, name="named"), value(byte, output=True), value(byte, output=True)),
    ]
    labels = "conv later DELEGATE_CALL value@4 value@1:4 value #0 npu named output output1"
    assert load(save(tmp_path / "a.etdp", events, events)).value_labels() == 2 * labels.split()


def test_a_dump_without_its_size_prefix_loads():
    data = (GOLDEN / "mlp_single.etdp").read_bytes()
    assert read_etdump(data[4:]).spans.end.tolist() == read_etdump(data).spans.end.tolist()


def test_padding_is_ignored_quietly_and_other_bytes_with_a_note():
    data = (GOLDEN / "mlp_single.etdp").read_bytes()
    assert read_etdump(data + bytes(99)).notes == []
    assert read_etdump(data + data).notes == ["ignored 2,096 bytes after the ETDump's end"]


@pytest.fixture
def wrapping(tmp_path):
    first = [span("a", WRAP - 30, WRAP - 20), delegate(1, WRAP - 15, WRAP - 5)]
    first += [delegate(2, WRAP - 5, 3), delegate(3, 3, 8), span("run", WRAP - 40, 10)]
    return save(tmp_path / "wrap.etdp", first, [span("a", 100, 110), delegate(4, 90, 80)])


def test_a_wrap_is_undone_and_scaled_with_a_rate(wrapping, tmp_path):
    trace = load(wrapping, clock_hz=3_000_000)
    ticks = [WRAP + offset for offset in (-20, -5, 3, 8, 10, 110, 80)]
    assert trace.spans.end.tolist() == [tick * 10**9 // 3_000_000 for tick in ticks]
    write_etdump(trace, tmp_path / "out.etdp")
    assert load(tmp_path / "out.etdp").spans.end.tolist() == trace.spans.end.tolist()


def test_without_a_rate_durations_are_right_and_a_rewrite_keeps_the_wrap(wrapping, tmp_path):
    trace = load(wrapping)
    assert (trace.spans.end - trace.spans.start).tolist() == [10, 10, 8, 5, 50, 10, -10]
    assert "--clock-hz" in trace.notes[0]
    write_etdump(trace, tmp_path / "out.etdp")
    assert flatc.decode(tmp_path / "out.etdp") == flatc.decode(wrapping)


@given(
    st.integers(0, WRAP - 1),
    st.lists(
        st.tuples(st.integers(0, 2**30 - 1), st.integers(0, 2**30), st.booleans()), min_size=1
    ),
)
def test_any_number_of_wraps_is_undone(now, steps):
    starts, ends, delegates = [], [], []
    for idle, length, is_delegated in steps:
        starts.append(now := now + idle)
        ends.append(now := now + length)
        delegates += [7, -1] if is_delegated else [-1]
        if is_delegated:  # it stands inside a call of the runtime
            starts.append(starts[-1])
            ends.append(now)
    stored = Spans.of(start=np.mod(starts, WRAP), end=np.mod(ends, WRAP), delegate_id=delegates)
    spans = with_times(Trace(blocks=Blocks.of(name=[-1]), spans=stored), 10**9).spans
    origin = starts[0] // WRAP * WRAP
    assert ((spans.start + origin).tolist(), (spans.end + origin).tolist()) == (starts, ends)


def test_a_span_may_take_most_of_a_period_and_runs_of_cycles_never_overlap(tmp_path):
    long = [span("a", 2_900_000_000, 3_000_000_000), span("b", 3_000_000_000, 2_500_000_000)]
    path = save(tmp_path / "a.etdp", long, [span("c", 2_000_000_000, 2_000_000_001)])
    ends = [3_000_000_000, WRAP + 2_500_000_000, 2 * WRAP + 2_000_000_001]
    assert load(path, clock_hz=1e9).spans.end.tolist() == ends


def test_units_scale_exactly_and_refuse_to_overflow(tmp_path):
    late = 1_700_000_000_123_456_789
    path = save(tmp_path / "a.etdp", [span("a", late - 1, late)])
    for hz in (999_999_937, 10**10 + 1):
        assert load(path, clock_hz=hz).spans.end.tolist() == [late * 10**9 // hz]
    with pytest.raises(UsageError, match="292 years"):
        load(path, time_unit="us")
    short = save(tmp_path / "b.etdp", [span("a", 1, 3)])
    assert load(short, time_unit="ms").spans.end.tolist() == [3_000_000]


@pytest.mark.parametrize(
    "faulty, words",
    [
        (
            tensor("FLOAT", [2**62, 4], strides=[4, 1]),
            [f"[{2**62}, 4]", f"{2**66:,} bytes", "bound"],
        ),
        (tensor("BYTE", [-1]), [f"{2**64 - 1:,} bytes", "address space", "dynamic dimension"]),
        (tensor("BYTE", [8], offset=2**63 - 4), ["8 bytes", "address space"]),
        (tensor("INT", [2**31]), [f"{2**33:,} bytes", "32-bit address space"]),
        (tensor("BYTE", [8], offset=60), ["outside the 64-byte debug buffer"]),
        (tensor("BYTE", [2, 2], strides=[9, 1]), ["strides [9, 1]"]),
        (tensor(99, [1]), ["unknown scalar type 99"]),
    ],
)
def test_a_tensor_that_cannot_be_read_is_a_finding_and_costs_nothing_else(tmp_path, faulty, words):
    events = [value(faulty, delegate_debug_id_str="conv"), value(tensor("BYTE", [2], offset=5))]
    trace = load(save(tmp_path / "a.etdp", events, buffer=bytes(range(64))))
    (finding,) = trace.findings
    assert all(word in finding for word in ["conv", *words]), finding
    assert trace.values[0].data.data is None
    assert trace.values[1].data.to_numpy().tolist() == [5, 6]


def test_invalid_utf8_is_spelled_out(tmp_path):
    data = save(tmp_path / "a.etdp", [span("caf?", 0, 1)]).read_bytes()
    assert "caf\\xe9" in read_etdump(data.replace(b"caf?", b"caf\xe9")).names


def test_every_truncation_is_refused():
    data = (GOLDEN / "xnnpack_single.etdp").read_bytes()
    for length in range(12, len(data)):
        with pytest.raises(FormatError, match="cut short"):
            read_etdump(data[:length])


@pytest.mark.filterwarnings("error")
def test_damaged_dumps_are_refused_or_usable_in_bounded_memory():
    chance = random.Random(1)
    original = (GOLDEN / "all_calls.etdp").read_bytes()
    buffer = (GOLDEN / "all_calls.debug.bin").read_bytes()
    extremes = [0, 1, 4, 2**16, 2**31 - 1, 2**31, 2**32 - 4, 2**32 - 1]
    refused = 0
    tracemalloc.start()
    for _ in range(250):
        data = bytearray(original)
        for _ in range(chance.choice([1, 1, 2, 6])):
            at = chance.randrange(3, len(data) // 4) * 4
            if chance.random() < 0.5:
                data[at + chance.randrange(4)] ^= 1 << chance.randrange(8)
            else:
                struct.pack_into("<I", data, at, chance.choice(extremes))
        try:
            trace = with_times(read_etdump(bytes(data), buffer), None)
        except FormatError:
            refused += 1
            continue
        assert len(trace.value_labels()) == len(trace.values)
        for each in (t for v in trace.values for t in v.tensors if t.data is not None):
            assert each.to_numpy().shape == each.sizes
        again = read_etdump(b"".join(encode(trace)[0].pieces()))
        assert len(again.spans) == len(trace.spans)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 25 < refused < 225
    assert peak < 20e6


def test_shared_lists_cannot_multiply_a_small_file():
    """20,000 blocks that share one list of 20,000 events would be 400 million events."""
    from flatbuffers import Builder

    from etwire_host.formats.etdump import built

    builder = Builder()
    events = built.add_list(builder, [built.add_holder(builder, 0)] * 20_000)
    runs = built.add_list(builder, [built.add_holder(builder, events, slot=3)] * 20_000)
    with pytest.raises(FormatError, match="overlap"):
        read_etdump(bytes(built.finish_root(builder, 0, runs)))


def test_shared_tensor_bytes_cannot_multiply_a_small_buffer(tmp_path):
    events = [value(tensor("BYTE", [2**20]))] * 200
    with pytest.raises(FormatError, match="tensors overlap"):
        load(save(tmp_path / "a.etdp", events, buffer=bytes(2**20)))
