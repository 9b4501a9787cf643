"""Packs the bytes of a trace's tensors into a debug buffer, as ETDumpGen does."""

from collections.abc import Iterator

from ...core.errors import AddressSpaceOverflow, EtwireError
from ...model.columns import NONE
from ...model.trace import Value
from .built import tensors_of
from .bulk import Piece
from .schema import TENSOR_ALIGNMENT, UNBOUNDED_HINT, event_of, stored_form


class DebugBuffer:
    """`offsets` has one entry for each tensor of each value, in order."""

    def __init__(self, values: list[Value]) -> None:
        self.offsets: list[int] = []
        self.size = 0
        self._contents: list[Piece] = []
        self.stored = list(map(stored_form, values))
        tensors = [tensor for stored in self.stored for tensor in tensors_of(stored)]
        # A dump that was read without its debug buffer keeps its offsets, so that the buffer still
        # fits it.
        is_absent = any(t.data is None for t in tensors) and not any(t.data for t in tensors)
        self.is_needed = bool(tensors) and not is_absent
        byte_counts: dict[object, int] = {}
        for value, stored in zip(values, self.stored, strict=True):
            for tensor in tensors_of(stored):
                layout = tensor.scalar_type, tensor.sizes, tensor.strides
                if layout not in byte_counts:
                    byte_counts[layout] = tensor.byte_count
                    if not all(-(1 << 63) <= n < 1 << 63 for n in tensor.sizes + tensor.strides):
                        raise AddressSpaceOverflow(
                            f"the tensor of {event_of(value)} has shape {list(tensor.sizes)} and "
                            f"needs {tensor.byte_count:,} bytes, which overflows ETDump's 64-bit "
                            f"address space: {UNBOUNDED_HINT}"
                        )
                if tensor.data is not None and len(tensor.data) != byte_counts[layout]:
                    raise EtwireError(
                        f"the tensor of {event_of(value)} has {len(tensor.data):,} bytes, "
                        f"but its shape {list(tensor.sizes)} needs {tensor.byte_count:,}"
                    )
                if tensor.data:
                    self._place(tensor.data)
                else:
                    self.offsets.append(tensor.offset if is_absent else NONE)

    def _place(self, data: Piece) -> None:
        padding = -self.size % TENSOR_ALIGNMENT
        self._contents += bytes(padding), data
        self.offsets.append(self.size + padding)
        self.size += padding + len(data)

    def pieces(self) -> Iterator[Piece]:
        return iter(self._contents)
