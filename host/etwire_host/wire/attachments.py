"""Large JSON values that the host adds to a capture, such as the program's source text.

A value is compressed and cut into pieces, each in a host frame of its own.
"""

import base64
import json
import zlib
from functools import lru_cache
from typing import Any

from .frames import host_frame

_PIECE = 12000  # characters; a frame holds 18,000 bytes
_LARGEST = 1 << 26  # bytes of one value, once it is unpacked


def encode_attachment(key: str, value: Any) -> bytes:
    """Encodes a value as lines for a capture.

    The value applies to the boots that follow it, until the same key is given again.
    """
    text = base64.b64encode(zlib.compress(json.dumps(value).encode())).decode()
    pieces = [text[at : at + _PIECE] for at in range(0, len(text), _PIECE)]
    return b"".join(
        host_frame(json.dumps({"attachment": [key, number, len(pieces), piece]}).encode())
        for number, piece in enumerate(pieces)
    )


@lru_cache(maxsize=8)  # A deployed program sends its own with every boot.
def _unpacked(text: str) -> Any:
    return json.loads(zlib.decompressobj().decompress(base64.b64decode(text), _LARGEST))


class Attachments:
    def __init__(self) -> None:
        # This is replaced and never changed, so that each boot can keep the values that applied
        # when it began.
        self.values: dict[str, Any] = {}
        self._pieces: dict[str, list[str]] = {}

    def add(self, payload: bytes) -> None:
        """Takes any host frame. A value with a piece missing or damaged is left out."""
        try:
            key, number, count, piece = json.loads(payload)["attachment"]
            pieces = self._pieces[key] = [*self._pieces.get(key, [])[:number], piece]
            if len(pieces) == count == number + 1:
                self.values = self.values | {key: _unpacked("".join(self._pieces.pop(key)))}
        except (ValueError, TypeError, KeyError, RecursionError, zlib.error):
            return
