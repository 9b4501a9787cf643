"""Long columns of numbers, made small enough for a page. `script/columns.js` reads them."""

import base64
import zlib
from typing import TypedDict

import numpy as np

from ...model.columns import Column


class Packed(TypedDict):
    count: int
    planes: int  # how many bytes each number takes
    scale: int  # what whole numbers were divided by
    floats: bool
    data: str


def pack(values: Column) -> Packed:
    """Floats, or whole numbers from 0 up.

    The first bytes of all the numbers come first, then their second bytes, and so on. Similar
    numbers share their high bytes, so that order compresses far better.
    """
    floats = values.dtype.kind == "f"
    planes, scale = 8, 1
    if not floats:
        scale = int(np.gcd.reduce(values)) or 1  # times are multiples of the clock's tick
        values = values // scale
        planes = (int(values.max(initial=0)).bit_length() + 7) // 8
    as_bytes = values.astype("<f8" if floats else "<u8").view(np.uint8).reshape(-1, 8)
    compressed = zlib.compress(as_bytes[:, :planes].T.tobytes(), 4)
    data = base64.b64encode(compressed).decode()
    return Packed(count=len(values), planes=planes, scale=scale, floats=floats, data=data)
