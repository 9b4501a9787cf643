import itertools
import struct

import numpy as np
import pytest

from etwire.scalar_type import ScalarType
from etwire_host.core.errors import EtwireError, FormatError
from etwire_host.model.tensors import SCALAR_TYPE_NAMES, Tensor

INF, NAN = float("inf"), float("nan")
CASES = {
    "BYTE": (b"\x00\xff", "uint8", [0, 255]),
    "CHAR": (b"\x80\x7f", "int8", [-128, 127]),
    "SHORT": (b"\x00\x80", "int16", [-32768]),
    "INT": (struct.pack("<i", -7), "int32", [-7]),
    "LONG": (struct.pack("<q", -(2**62)), "int64", [-(2**62)]),
    "HALF": (b"\x00\x3e", "float16", [1.5]),
    "FLOAT": (struct.pack("<f", 0.25), "float32", [0.25]),
    "DOUBLE": (struct.pack("<d", 0.1), "float64", [0.1]),
    "BOOL": (b"\x00\x01\x02", "bool", [False, True, True]),
    "QINT8": (b"\xff", "int8", [-1]),
    "QUINT8": (b"\xff", "uint8", [255]),
    "QINT32": (b"\xff" * 4, "int32", [-1]),
    "BFLOAT16": (b"\xc0\x3f\x80\xff", "float32", [1.5, -INF]),
    "QUINT4X2": (b"\xa5", "uint8", [0xA5]),
    "QUINT2X4": (b"\xa5", "uint8", [0xA5]),
    "BITS16": (b"\xff\xff", "uint16", [65535]),
    "FLOAT8E5M2": (b"\x01\x3c\x7b\xfc\x7e", "float32", [2**-16, 1, 57344, -INF, NAN]),
    "FLOAT8E4M3FN": (b"\x01\xb8\x7e\x7f", "float32", [2**-9, -1, 448, NAN]),
    "FLOAT8E5M2FNUZ": (b"\x01\x40\x7f\x80", "float32", [2**-17, 1, 57344, NAN]),
    "FLOAT8E4M3FNUZ": (b"\x01\x40\xff\x80", "float32", [2**-10, 1, -240, NAN]),
    "UINT16": (b"\xff\xff", "uint16", [65535]),
    "UINT32": (b"\xff" * 4, "uint32", [2**32 - 1]),
    "UINT64": (b"\xff" * 8, "uint64", [2**64 - 1]),
}


@pytest.mark.parametrize("number, name", SCALAR_TYPE_NAMES.items())
def test_every_scalar_type(number, name):
    data, dtype, expected = CASES[name]
    array = Tensor(number, (len(expected),), (1,), data).to_numpy()
    np.testing.assert_array_equal(array, np.array(expected, dtype), strict=True)
    scalar = Tensor(number, (), (), data).to_numpy()
    assert isinstance(scalar, np.ndarray) and scalar.shape == () and scalar == array[0]
    assert Tensor(number, (0, 3), (3, 1), b"").to_numpy().shape == (0, 3)


@pytest.mark.parametrize("axes", list(itertools.permutations(range(3))))
def test_permuted_strides(axes):
    memory = np.arange(24, dtype="<i2").reshape(2, 3, 4)
    view = memory.transpose(axes)
    strides = tuple(step // 2 for step in view.strides)
    tensor = Tensor(ScalarType.SHORT, view.shape, strides, memory.tobytes())
    np.testing.assert_array_equal(tensor.to_numpy(), view)


def test_the_stride_of_a_single_row_does_not_matter():
    assert Tensor(ScalarType.BYTE, (1, 2), (2**62, 1), b"ab").to_numpy().tolist() == [[97, 98]]


@pytest.mark.parametrize(
    "tensor",
    [
        Tensor(ScalarType.BYTE, (2, 2), (4, 1), bytes(4)),
        Tensor(ScalarType.BYTE, (2,), (-1,), bytes(2)),
        Tensor(ScalarType.BYTE, (2, 2), (1,), bytes(4)),
        Tensor(ScalarType.BYTE, (2**40,), (0,), bytes(1)),
        Tensor(ScalarType.BYTE, (0, 2**62, 2**62), (1, 1, 1), b""),
        Tensor(99, (1,), (1,), bytes(8)),
    ],
)
def test_a_layout_that_leaves_its_bytes_is_refused(tensor):
    with pytest.raises(FormatError):
        tensor.to_numpy()


def test_missing_data_names_the_remedy():
    with pytest.raises(EtwireError, match="--debug-buffer"):
        Tensor(ScalarType.BYTE, (1,), (1,), None).to_numpy()
