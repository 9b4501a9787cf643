"""Views on buffers, to log as tensors."""

import io
import struct
import sys

from . import _tensor_stream

if False:
    from collections.abc import Sequence
    from typing import Any

use_binascii = _tensor_stream.use_binascii

# As in scalar_type.py, whose 23 names a program that uses `from_array` need not load.
_ITEM_SIZES = b"\1\1\2\4\10\2\4\10\0\0\0\1\1\1\4\2\1\1\0\0\0\0\2\1\1\1\1\2\4\10"


class AddressSpaceOverflow(ValueError):
    """A shape whose size in bytes no buffer on this board could have."""


class Tensor:
    """A view on any buffer: what is logged is the buffer's content at that time.

    Strides count elements, and must leave no gaps. The buffer may be longer than the tensor.
    With a `scale`, an element q stands for the real number scale * (q - zero_point).
    """

    MAX_RANK = 16
    _codec = _tensor_stream  # how a tracer knows a tensor, and finds the code that writes it

    def __init__(
        self,
        data: "Any",
        dtype: int,
        sizes: "Sequence[int]",
        strides: "Sequence[int] | None" = None,
        scale: "float | None" = None,
        zero_point: int = 0,
    ) -> None:
        if not (isinstance(dtype, int) and 0 <= dtype < len(_ITEM_SIZES) and _ITEM_SIZES[dtype]):
            raise ValueError("dtype is not a ScalarType")
        self.data = data
        self.dtype = dtype
        self.sizes = sizes = _dimensions(sizes)
        packed = _packed_strides(sizes, 1)
        self.strides = strides = packed if strides is None else _dimensions(strides)
        self.nbytes = _ITEM_SIZES[dtype]
        for size in sizes:
            self.nbytes *= size
        if max((self.nbytes,) + sizes + strides) >> (63 if sys.maxsize >> 32 else 32):
            raise AddressSpaceOverflow(
                "shape %r takes %d bytes, more than the address space: "
                "is a dynamic dimension unbounded?" % (sizes, self.nbytes)
            )
        if len(strides) != len(sizes) or self.nbytes and not _is_dense(sizes, strides):
            raise ValueError("strides %r leave gaps or overlap: log a copy" % (strides,))
        if not _is_packed(data):
            raise ValueError("the array is not contiguous: log a copy")
        if not _holds(data, self.nbytes):
            raise ValueError("shape %r needs %d bytes of buffer" % (sizes, self.nbytes))
        self.scale = scale
        self.zero_point = zero_point
        self._description = _describe(self, () if strides == packed else strides)

    @staticmethod
    def from_array(
        array: "Any",
        sizes: "Sequence[int] | None" = None,
        scale: "float | None" = None,
        zero_point: int = 0,
    ) -> "Tensor":
        """A view on an `array`, `bytes`, `bytearray` or ulab array, of its type and shape."""
        dtype = _scalar_type_of(array)
        if sizes is None and not _is_packed(array) and hasattr(array, "transpose"):
            # A transposed array refuses to be a buffer, but its own transpose is the same memory.
            strides = [stride // array.itemsize for stride in array.strides]
            if min(strides) >= 0 and _is_packed(array.transpose()):
                return Tensor(array.transpose(), dtype, array.shape, strides, scale, zero_point)
        if sizes is None:
            sizes = array.shape if hasattr(array, "shape") else (len(array),)
        return Tensor(array, dtype, sizes, None, scale, zero_point)


def _dimensions(given: "Any") -> "tuple[int, ...]":
    try:
        if len(given) <= Tensor.MAX_RANK and all(isinstance(n, int) and n >= 0 for n in given):
            return tuple(given)
    except TypeError:
        pass
    raise ValueError("sizes and strides are up to %d whole numbers" % Tensor.MAX_RANK)


def _packed_strides(sizes: "Sequence[int]", step: int) -> "tuple[int, ...]":
    strides: tuple[int, ...] = ()
    for size in reversed(sizes):
        strides = (step,) + strides
        step *= max(size, 1)
    return strides


def _is_dense(sizes: "Sequence[int]", strides: "Sequence[int]") -> bool:
    expected = 1
    for stride, size in sorted(zip(strides, sizes)):
        if size > 1 and stride != expected:
            return False
        expected *= size
    return True


def _is_packed(data: "Any") -> bool:
    """ulab checks only its first stride, and exports a reversed view's bytes wrongly."""
    if not hasattr(data, "strides") or 0 in data.shape:
        return True
    packed = _packed_strides(data.shape, data.itemsize)
    return all(a == b or size == 1 for a, b, size in zip(data.strides, packed, data.shape))


def _holds(data: "Any", count: int) -> bool:
    try:
        if isinstance(data, str):
            raise TypeError
        if sys.implementation.name == "cpython":
            from ._cpython import byte_view

            return len(byte_view(data)) >= count
        stage: Any = io.BytesIO()  # the one way to a buffer's length in bytes
        return stage.write(data, max(0, count - 1), 1) >= min(count, 1)
    except TypeError:
        raise ValueError("data is not a contiguous buffer")


def _describe(tensor: Tensor, strides: "tuple[int, ...]") -> bytes:
    """The bytes that precede a tensor's data, padded so that base64 can go straight on."""
    description = bytearray((tensor.dtype, len(tensor.sizes) | (128 if strides else 0)))
    for number in tensor.sizes + strides:
        while number > 127:
            description.append(128 | number & 127)
            number >>= 7
        description.append(number)
    scale, zero_point = tensor.scale, tensor.zero_point
    if scale is not None or zero_point != 0:
        is_scale = isinstance(scale, (int, float)) and scale > 0 and scale - scale == 0
        if not (is_scale and isinstance(zero_point, int) and -1 <= zero_point >> 31 <= 0):
            raise ValueError("scale is a number above 0, and zero_point an int that goes with it")
        description[1] |= 64
        description.extend(struct.pack("<di", scale, zero_point))
    return bytes(description) + bytes(-len(description) % 3)


def _scalar_type_of(array: "Any") -> int:
    if isinstance(array, (bytes, bytearray)):
        return 0
    code: Any = getattr(array, "dtype", None)
    if isinstance(code, int):
        code = chr(code)
    elif code is not None:
        named = {"int8": "b", "uint8": "B", "int16": "h", "uint16": "H", "bool": "?"}
        name = str(code).split("'")[1] if "'" in str(code) else str(code)
        floats = {"float32": "f", "float64": "d"}
        code = getattr(code, "char", None) or named.get(name) or floats.get(name)
    elif hasattr(array, "format"):
        code = array.format
    elif type(array).__name__ == "array":
        code = repr(array[:0])[7]  # MicroPython's arrays have no typecode
    if code in ("i", "l", "q", "I", "L", "Q"):
        code = "iqIQ"[(struct.calcsize(code) == 8) + 2 * (code < "a")]
    if not code or len(code) != 1 or code not in "Bbhiqefd?HIQ":
        raise ValueError("cannot tell the element type: use Tensor(data, dtype, sizes)")
    return (0, 1, 2, 3, 4, 5, 6, 7, 11, 27, 28, 29)["Bbhiqefd?HIQ".index(code)]
