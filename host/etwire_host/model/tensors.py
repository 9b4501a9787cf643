"""Tensors as a trace holds them, and as NumPy arrays."""

import math
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from etwire.scalar_type import ITEM_SIZES, ScalarType

from ..core.errors import EtwireError, FormatError

SCALAR_TYPE_NAMES = {number: name for name, number in vars(ScalarType).items() if name.isupper()}
MAX_RANK = 32  # NumPy 1's limit

_STORAGE = {
    ScalarType.CHAR: "i1",
    ScalarType.SHORT: "<i2",
    ScalarType.INT: "<i4",
    ScalarType.LONG: "<i8",
    ScalarType.HALF: "<f2",
    ScalarType.FLOAT: "<f4",
    ScalarType.DOUBLE: "<f8",
    ScalarType.QINT8: "i1",
    ScalarType.QINT32: "<i4",
}  # the rest are read as unsigned integers

# For each FLOAT8 type: its mantissa bits, its exponent bias, and the codes that are not finite.
_FLOAT8: dict[int, tuple[int, int, dict[int, float]]] = {
    ScalarType.FLOAT8E5M2: (
        2,
        15,
        {0x7C: math.inf, 0xFC: -math.inf} | dict.fromkeys(b"\x7d\x7e\x7f\xfd\xfe\xff", math.nan),
    ),
    ScalarType.FLOAT8E4M3FN: (3, 7, {0x7F: math.nan, 0xFF: math.nan}),
    ScalarType.FLOAT8E5M2FNUZ: (2, 16, {0x80: math.nan}),
    ScalarType.FLOAT8E4M3FNUZ: (3, 8, {0x80: math.nan}),
}
_NOT_INTEGERS = {ScalarType.HALF, ScalarType.FLOAT, ScalarType.DOUBLE, ScalarType.BFLOAT16}
_NOT_INTEGERS |= {ScalarType.BOOL, *_FLOAT8}


@dataclass(frozen=True)
class Tensor:
    scalar_type: int
    sizes: tuple[int, ...]
    strides: tuple[int, ...]
    data: bytes | memoryview | None  # in memory order; None without a debug buffer
    offset: int = field(default=-1, compare=False)  # in the debug buffer of the ETDump it came from
    # the fields that this ETDump left out
    omitted: tuple[str, ...] = field(default=(), compare=False, repr=False)
    # An integer q stands for (q - zero_point) * scale. An ETDump has no place for these.
    scale: float | None = field(default=None, compare=False)
    zero_point: int = field(default=0, compare=False)

    @property
    def is_integer(self) -> bool:
        return self.scalar_type not in _NOT_INTEGERS

    @property
    def item_size(self) -> int:
        return ITEM_SIZES[self.scalar_type] if self.scalar_type in SCALAR_TYPE_NAMES else 0

    @property
    def byte_count(self) -> int:
        return math.prod(self.sizes) * self.item_size

    def layout_fault(self) -> str | None:
        """Why the type, sizes and strides describe no array in `byte_count` bytes, if so."""
        if not self.item_size:
            return f"has the unknown scalar type {self.scalar_type}"
        if len(self.sizes) > MAX_RANK:
            return f"has {len(self.sizes):,} dimensions, and the limit is {MAX_RANK}"
        if min(self.sizes, default=0) < 0 or math.prod(filter(None, self.sizes)) >= 1 << 60:
            return f"has the impossible shape {list(self.sizes)}"
        if len(self.strides) != len(self.sizes):
            return f"has {len(self.strides):,} strides for the shape {list(self.sizes)}"
        count = math.prod(self.sizes)
        steps = [(size - 1) * stride for size, stride in zip(self.sizes, self.strides, strict=True)]
        if count and (min(steps, default=0) < 0 or sum(steps) >= count):
            return f"has strides {list(self.strides)} that leave its shape {list(self.sizes)}"
        return None

    def to_numpy(self) -> NDArray[Any]:
        """The elements by logical index, which may be a read-only view of `data`.

        BFLOAT16 and the FLOAT8 types widen to float32. Quantized types give their integers, and
        the packed ones, QUINT4X2 and QUINT2X4, their bytes.
        """
        if fault := self.layout_fault():
            raise FormatError(f"a tensor {fault}")
        if self.data is None:
            raise EtwireError("a tensor has no data: name its debug buffer with --debug-buffer")
        if len(self.data) < self.byte_count:
            raise FormatError(f"a tensor of shape {list(self.sizes)} has {len(self.data):,} bytes")
        dtype = np.dtype(_STORAGE.get(self.scalar_type, f"<u{self.item_size}"))
        if self.byte_count:
            pairs = zip(self.sizes, self.strides, strict=True)
            steps = [stride * dtype.itemsize if size > 1 else 0 for size, stride in pairs]
            stored = np.ndarray(self.sizes, dtype, self.data, strides=steps)
        else:
            stored = np.zeros(self.sizes, dtype)
        if self.scalar_type == ScalarType.BOOL:
            return stored.astype(bool)
        if self.scalar_type == ScalarType.BFLOAT16:
            return np.asarray(stored.astype(np.uint32) << np.uint32(16)).view(np.float32)
        if self.scalar_type in _FLOAT8:
            return np.asarray(_float8_values(self.scalar_type)[stored])
        return stored


@lru_cache(maxsize=1024)
def contiguous_strides(sizes: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(math.prod(max(s, 1) for s in sizes[axis + 1 :]) for axis in range(len(sizes)))


@cache
def _float8_values(scalar_type: int) -> NDArray[np.float32]:
    mantissa_bits, bias, special = _FLOAT8[scalar_type]
    exponent, mantissa = np.divmod(np.arange(128), 1 << mantissa_bits)
    magnitude = ((exponent > 0) + mantissa / (1 << mantissa_bits)) * 2.0 ** (
        exponent.clip(1) - bias
    )
    values = np.concatenate([magnitude, -magnitude]).astype(np.float32)
    values[list(special)] = list(special.values())
    return values
