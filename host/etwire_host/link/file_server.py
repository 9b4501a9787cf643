"""Answers what a board asks for over its console while a script runs. It does no I/O.

The board writes `ESC ] 0 ; etwire N REQUEST BEL`, which any terminal takes for a window title,
and waits. The host types one line, `N:CHECK DATA`, and the board confirms it with an empty
request of the same number. A line that fails its check is ignored, so the host prompts with `?`
until the board either confirms or asks again. Boards lose input when their small buffers
overflow, so every prompt makes the pieces smaller.
"""

import binascii
import re
from collections.abc import Callable

REQUEST_END = b"\x07"
_START = b"\x1b]0;etwire "
_REQUEST = re.compile(re.escape(_START) + rb"(\d+) ([^\x07\x1b]*)\x07")
_LONGEST_REQUEST = 600
_LARGEST_PIECE = 384  # bytes; each becomes about three times as much garbage on the board
_UART_PIECE = 168  # a UART has no flow control, and most consoles hold a line of 256 bytes
_SMALLEST_PIECE = 24
_PROMPT_SECONDS = 2.0


class FileServer:
    def __init__(
        self, answer: Callable[[str], bytes], uses_base64: bool, is_slow: bool = False
    ) -> None:
        """`answer` gives all that there is for a request, of which the first piece is sent."""
        self._answer, self._uses_base64 = answer, uses_base64
        self._piece = _UART_PIECE if is_slow else _LARGEST_PIECE
        self._held = b""
        self._unconfirmed: dict[int, float] = {}  # when each was asked
        self._prompt_due = 0.0
        self._waited = 0.0

    def feed(self, text: bytes, now: float) -> tuple[bytes, bytes]:
        """The text without the board's requests, and what to send to the board."""
        text, self._held = self._held + text, b""
        sent = b"".join(self._take(int(n), asked, now) for n, asked in _REQUEST.findall(text))
        text = _REQUEST.sub(b"", text)
        if (at := _start_of_request(text)) is not None:
            text, self._held = text[:at], text[at:]
        if self._unconfirmed and now >= self._prompt_due:
            self._prompt_due = now + _PROMPT_SECONDS
            sent += b"?\n"
        return text, sent

    def take_waited(self) -> float:
        """The seconds that the board has waited for answers since the last call."""
        waited, self._waited = self._waited, 0.0
        return waited

    def abandon(self) -> None:
        """The board is being interrupted, and will not confirm what it has asked."""
        self._unconfirmed.clear()

    def _take(self, number: int, request: bytes, now: float) -> bytes:
        if not request:
            self._waited += now - self._unconfirmed.pop(number, now)
            return b""
        if number in self._unconfirmed:
            self._piece = max(self._piece // 2, _SMALLEST_PIECE)
        self._unconfirmed.setdefault(number, now)
        self._prompt_due = now + _PROMPT_SECONDS
        data = self._answer(request.decode(errors="replace"))[: self._piece]
        if self._uses_base64:
            digits = binascii.b2a_base64(data, newline=False)
        else:
            digits = repr(data).encode()
        return b"\n%d:%d %b\n" % (number, sum(data) + len(data), digits)


def _start_of_request(text: bytes) -> int | None:
    """Where a request begins that has not yet arrived whole."""
    at = text.rfind(b"\x1b", -_LONGEST_REQUEST)
    return at if at >= 0 and _START.startswith(text[at : at + len(_START)]) else None
