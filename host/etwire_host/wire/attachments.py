"""Large JSON values that the host adds to a capture, such as the program's source text.

A value is compressed and cut into pieces, each in a host frame of its own.
"""

import base64
import json
import zlib
from functools import lru_cache
from typing import Any

from .attached_program import AttachedProgram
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
        # Each boot keeps the one that applied when it began.
        self.program = AttachedProgram({})
        self._pieces: dict[str, list[str]] = {}

    def add(self, note: Any) -> None:
        """Takes what any host frame holds. A value with a piece missing or damaged is left out."""
        try:
            if "attachment" not in note:
                return
            key, number, count, piece = note["attachment"]
            pieces = self._pieces[key] = [*self._pieces.get(key, [])[:number], piece]
            if len(pieces) == count == number + 1:
                value, values = _unpacked("".join(self._pieces.pop(key))), self.program.values
                if key not in values or values[key] is not value:
                    self.program = AttachedProgram(values | {key: value})
        except (ValueError, TypeError, KeyError, RecursionError, zlib.error):
            return
