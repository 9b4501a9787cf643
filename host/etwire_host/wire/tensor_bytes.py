"""Tensors from the bytes that a board sends: for each, a description and then its data."""

import math
import struct
from collections.abc import Iterator, Mapping

from ..model.tensors import Tensor, contiguous_strides
from .raw import TensorBytes

_HAS_STRIDES = 128
_HAS_SCALE = 64
_QUANTIZATION = struct.Struct("<di")
_SEQUENCE_MASK = 0xFFFFFF


def read_tensors(
    sent: TensorBytes, data_frames: Mapping[int, bytes]
) -> Tensor | list[Tensor] | None:
    """None unless every byte arrived."""
    first = sent.sequence - ((sent.sequence - sent.first_frame) & _SEQUENCE_MASK)
    try:
        streamed = [data_frames[number] for number in range(first, first + sent.frames)]
        tensors = list(_split(memoryview(b"".join([sent.inline, *streamed]))))
    except (KeyError, IndexError, ValueError, struct.error):
        return None
    if sent.count not in (None, len(tensors)):
        return None
    return tensors if sent.is_list else tensors[0]


def _split(data: memoryview) -> Iterator[Tensor]:
    while data:
        scalar_type, rank = data[0], data[1] & ~(_HAS_STRIDES | _HAS_SCALE)
        numbers, at = [], 2
        for _ in range(rank * (2 if data[1] & _HAS_STRIDES else 1)):
            number, at = _varint(data, at)
            numbers.append(number)
        scale, zero_point = None, 0
        if data[1] & _HAS_SCALE:
            scale, zero_point = _QUANTIZATION.unpack_from(data, at)
            at += _QUANTIZATION.size
            if not 0 < scale < math.inf:
                raise ValueError("not a scale")
        at += -at % 3
        sizes = tuple(numbers[:rank])
        strides = tuple(numbers[rank:]) or contiguous_strides(sizes)
        shape = Tensor(scalar_type, sizes, strides, None)
        end = at + shape.byte_count
        if end > len(data) or shape.layout_fault():
            raise ValueError("not a whole tensor")
        yield Tensor(
            scalar_type, sizes, strides, bytes(data[at:end]), scale=scale, zero_point=zero_point
        )
        data = data[end:]


def _varint(data: memoryview, at: int) -> tuple[int, int]:
    value = 0
    for place in range(9):
        value |= (data[at + place] & 127) << 7 * place
        if data[at + place] < 128:
            return value, at + place + 1
    raise ValueError("a size past 63 bits")
