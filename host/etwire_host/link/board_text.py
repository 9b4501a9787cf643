"""What a board prints, as text that cannot drive a terminal."""

import codecs
import re

from ..core.text import printable

# The escape codes that firmware routinely prints: a window title, colours, and clearing the line.
_ROUTINE = re.compile(r"\x1b\]0;[^\x1b\x07\n]{0,256}(?:\x1b\\|\x07)|\x1b\[[0-9;]{0,32}[mKG]")
_UNDECIDED = re.compile(
    r"(?:\r{1,8}|\x1b(?:\[[0-9;]{0,32}|\](?:0(?:;[^\x1b\x07\n]{0,256}\x1b?)?)?)?)\Z"
)
_LINE_END = re.compile(r"\r+\n?")
_UNUSUAL = re.compile(r"[^\t\n -~]+")


class BoardText:
    """Takes bytes in pieces of any size. Lines end in LF; other control codes are spelled out."""

    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")("backslashreplace")
        self._held = ""

    def feed(self, data: bytes, is_last: bool = False) -> str:
        text = _ROUTINE.sub("", self._held + self._decoder.decode(data, is_last))
        undecided = None if is_last else _UNDECIDED.search(text, max(0, len(text) - 300))
        end = undecided.start() if undecided else len(text)
        self._held = text[end:]
        return _UNUSUAL.sub(lambda found: printable(found[0]), _LINE_END.sub("\n", text[:end]))
