"""What operators' names and shapes say: which are the same, and how much work each does."""

import math
from collections.abc import Sequence

from ...model.layers import Shape

_FILLER_WORDS = {"", "copy", "out", "native", "with", "per"}
# These operators have no node in the graph. They are the runtime's own helpers, and copies that the
# exporter adds after it has recorded the graph.
_ADDED_LATE = ("et_", "sym_", "copy", "_to_dim_order", "_clone_dim_order")
# For each matrix product, the index of the tensor argument whose last axis is summed over.
_PRODUCTS = {"mm": 0, "bmm": 0, "matmul": 0, "linear": 0, "addmm": 1, "baddbmm": 1}
_CONVOLUTIONS = {"convolution", "conv1d", "conv2d", "conv3d"}


def node_name(operator: str) -> str:
    """For a graph's "aten.add.Tensor", it is "add"."""
    parts = operator.split(".")
    return parts[1] if len(parts) > 1 else parts[0]


def kernel_name(operator: str) -> str:
    """For an event's "add.out", it is "add"."""
    return operator.partition(".")[0]


def is_related(kernel: str, node: str) -> bool:
    """Whether the exporter may have made this kernel from this node: "quantized_add" from "add"."""
    return bool(set(kernel.split("_")) & set(node.split("_")) - _FILLER_WORDS)


def may_be_added_late(kernel: str, is_quantized: bool) -> bool:
    """In a quantized model, passes also fuse nodes into kernels such as "quantized_conv2d"."""
    return kernel.startswith(_ADDED_LATE) or (is_quantized and kernel.startswith("quantized_"))


def is_quantization(name: str) -> bool:
    return name.startswith(("quantize_", "dequantize_", "choose_qparams"))


def multiply_accumulates(
    name: str, inputs: Sequence[Shape | None], output: Shape | None, is_transposed: bool
) -> int | None:
    """Counts the multiply-accumulates of convolutions, matrix products and attention.

    Returns None if a shape is not known.
    """
    is_attention = name.endswith("scaled_dot_product_attention")
    if not (name in _CONVOLUTIONS or name in _PRODUCTS or is_attention):
        return 0
    known = [shape for shape in inputs if shape is not None]
    if output is None or len(known) < max(len(inputs), 2) or not (known[0] and known[1]):
        return None
    if name in _PRODUCTS:
        return math.prod(output) * known[_PRODUCTS[name]][-1]
    if is_attention:
        keys = math.prod(known[1][-2:-1])
        return keys * (math.prod(known[0]) + math.prod(output))
    return math.prod(known[0] if is_transposed else output) * math.prod(known[1][1:])
