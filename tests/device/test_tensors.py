import random

import numpy as np
import pytest

from etwire_host.wire.decoder import decode
from support.boards import FAST, PORTABLE, Board
from support.interpreters import CPYTHON, WASM32_ULAB

SIZES = [0, 1, 2, 3, 38, 39, 40, 95, 96, 97, 1535, 1536, 1537, 3072, 70001]
DATA = random.Random(0).randbytes(max(SIZES))
TO_FILE = """
data = open("data", "rb").read()
link = etwire.sinks.file("trace.etw", binary={binary})
{before}
with Tracer(link, rig.FakeTime().clock, buffer_size={buffer_size}) as tracer:
    for size in {sizes}:
        assert tracer.log_evalue(Tensor(memoryview(data)[:size], 0, (size,))) is True
import binascii
print(binascii.hexlify(open("trace.etw", "rb").read()).decode())
"""


def streamed(board, sizes=SIZES, binary=False, buffer_size=512, before=""):
    program = TO_FILE.format(sizes=sizes, binary=binary, buffer_size=buffer_size, before=before)
    return bytes.fromhex(board.output(program, {"data": DATA}).decode())


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("buffer_size", [128, 8192])
def test_tensors_of_any_size_arrive(board, binary, buffer_size):
    trace = decode(streamed(board, binary=binary, buffer_size=buffer_size))
    assert [value.data.data for value in trace.values] == [DATA[:size] for size in SIZES]


@pytest.mark.parametrize("binary", [False, True])
def test_viper_portable_and_binascii_write_the_same_bytes(binary):
    same_boot = "rig.fix_boot(7)\n"
    with_binascii = same_boot + "assert etwire.tensor.use_binascii()"
    fast = streamed(FAST, binary=binary, before=same_boot)
    assert fast == streamed(PORTABLE, binary=binary, before=same_boot)
    assert fast == streamed(PORTABLE, binary=binary, before=with_binascii)


@pytest.mark.parametrize(("binary", "most"), [(False, 1.36), (True, 1.025)])
def test_a_large_tensors_cost_on_the_wire(binary, most):
    assert len(streamed(FAST, [70001], binary)) <= most * 70001


def test_arrays_keep_their_type_and_are_read_when_logged(board):
    trace, _ = board.trace("""
        with Tracer() as tracer:
            for code in "bBhHiIlLqQfd":
                numbers = array.array(code, range(60))
                tensor = Tensor.from_array(numbers, (2, 30))
                numbers[0] = 99
                tracer.log_evalue(tensor)
            tracer.log_evalue(Tensor(memoryview(array.array("h", range(9)))[2:], 2, (3,)))
            tracer.log_evalue(Tensor.from_array(bytearray(b"ab")))
    """)
    *arrays, view, raw = (value.data.to_numpy() for value in trace.values)
    assert "".join(each.dtype.kind for each in arrays) == "iu" * 5 + "ff"
    for each in arrays:
        assert each.tolist() == [[99, *range(1, 30)], [*range(30, 60)]]
    assert view.tolist() == [2, 3, 4] and raw.tolist() == [97, 98]


def test_channels_last_is_kept(board):
    trace, _ = board.trace("""
        with Tracer() as tracer:
            tracer.log_evalue(Tensor(bytes(range(12)), 0, (1, 3, 2, 2), (12, 1, 6, 3)))
    """)
    (value,) = trace.values
    assert value.data.strides == (12, 1, 6, 3)
    assert (value.data.to_numpy() == np.arange(12).reshape(1, 2, 2, 3).transpose(0, 3, 1, 2)).all()


REFUSED = [
    "bytes(11), 6, (3,)",
    "array.array('f', (1, 2)), 6, (3,)",
    "b'', 0, ()",
    "bytes(9), 8, (1,)",
    "bytes(9), 'f', (1,)",
    "bytes(9), 0, (-1,)",
    "bytes(9), 0, (1.0,)",
    "bytes(9), 0, 3",
    "bytes(9), 0, (1,) * 17",
    "bytes(9), 0, (2, 2), (4, 1)",
    "bytes(9), 0, (2, 2), (1, 1)",
    "bytes(9), 0, (2, 2), (0, 1)",
    "bytes(9), 0, (2, 2), (1,)",
    "bytes(9), 0, (1 << 31,)",
    "'text', 0, (1,)",
    "[1, 2], 0, (2,)",
    "None, 0, (0,)",
]


def test_what_does_not_fit_is_refused(board):
    told = board.result(f"""
        def refusal(arguments):
            try:
                eval("Tensor(%s)" % arguments)
            except ValueError as error:
                return type(error).__name__ + ": " + str(error)
        print(json.dumps([refusal(each) for each in {[*REFUSED, "b'', 6, (3, (1 << 64) - 1)"]!r}]))
    """)
    assert [given for given, said in zip(REFUSED, told, strict=False) if not said] == []
    assert told[-1].startswith("AddressSpaceOverflow: shape (3, 18446744073709551615)")
    assert "221360928884514619380 bytes" in told[-1] and "unbounded" in told[-1]


def test_a_buffer_that_shrank_is_not_read_past_its_end(board):
    assert board.result("""
        data = bytearray(500)
        tensor = Tensor(data, 0, (500,))
        data[100:] = b""
        print(json.dumps(Tracer().log_evalue(tensor) is Error.InvalidArgument))
    """)


VIEWS = ["a", "a.transpose()", "a[1:]", "a[:, ::-1]", "a[::-1]", "a[:, 1:]", "a[::2]", "a[1]", "a[:, 1]", "a[0][::-1]", "a > 5"]  # fmt: skip


@pytest.mark.parametrize(
    ("interpreter", "module"), [(WASM32_ULAB, "from ulab import numpy"), (CPYTHON, "import numpy")]
)
def test_a_view_arrives_right_or_is_refused(interpreter, module):
    trace, _ = Board(interpreter).trace(f"""
        {module} as np
        with Tracer() as tracer:
            for dtype in (np.uint8, np.int8, np.uint16, np.int16, getattr(np, "float", float)):
                a = np.array(range(12), dtype=dtype).reshape((3, 4))
                for view in {VIEWS!r}:
                    try:
                        tensor = Tensor.from_array(eval(view))
                    except ValueError:
                        continue
                    tracer.log_intermediate_output_delegate(view, -1, tensor)
            for view in ("a[:, ::-1]", "a.transpose()"):
                try:
                    tracer.log_evalue(Tensor(eval(view), 0, (12,)))
                except ValueError:
                    pass
    """)
    assert [v.delegate_name for v in trace.values] == [
        "a",
        "a.transpose()",
        "a[1:]",
        "a[1]",
        "a > 5",
    ] * 5
    a = np.arange(12).reshape(3, 4)
    for value in trace.values:
        assert value.data.to_numpy().tolist() == eval(value.delegate_name, {"a": a}).tolist()
    assert [value.data.scalar_type for value in trace.values[::5]] == [0, 1, 27, 2, 7]


def test_the_longest_description_fits_the_smallest_buffer(board):
    trace, _ = board.trace("""
        big = sys.maxsize // 2
        with Tracer(buffer_size=128, max_name_length=1, max_metadata=0) as tracer:
            assert tracer.log_evalue(Tensor(b"", 0, [0] + [big] * 15, [big] * 16)) is True
    """)
    assert (trace.loss.frames, trace.boots[0].errors) == (0, {})
