"""The packer that turns words of a log into a text frame, without allocating.

A frame is `start`, then `add` for each run of whole records, then `finish`.
"""

from . import const
from ._log import fail

if False:
    from typing import Any

_CELLS = const(0x21)
_PAGE = const(0x22)
_BIAS = const(0x1000000)
_MORE = const(31)
_UNSENT = const(9)


def start(t: "Any", kind: int) -> "Any":
    """Begin a frame of a kind, given as its letter's code."""
    t._text[0] = 126  # ~
    t._text[1] = kind
    t._text[2] = 50  # the format's version, 2
    t._length = 3
    t._crc = 0xFFFFFF
    put(put(t, t._boot), t._sequence)
    t._sequence = t._sequence + 1 & 0xFFFFFF
    return t


def put(t: "Any", value: int) -> "Any":
    """Append 24 bits as four digits."""
    text = t._text
    at = t._length
    text[at] = 48 + (value >> 18)
    text[at + 1] = 48 + (value >> 12 & 63)
    text[at + 2] = 48 + (value >> 6 & 63)
    text[at + 3] = 48 + (value & 63)
    t._length = at + 4
    return t


def add(t: "Any", words: "Any", at: int, end: int) -> None:
    """Append words. If the buffer fills, the frame is written in parts."""
    while at < end:
        stop = min(end, at + (len(t._text) - t._length) // 6 - 2)
        if stop > at:
            stop += words[stop - 1] & 31 == _PAGE & 31 and words[stop - 1] < 0  # and its cell
            t._length = encode(t._text, t._length, words, at, stop)
            at = stop
        else:
            flush(t)


def flush(t: "Any", is_last: bool = False) -> None:
    """Write the buffer. Once the sink has refused a part of the frame, `_crc` is None."""
    if t._crc is not None:
        t._crc = crc(t._crc, t._text, t._length, _TABLE)
        if is_last:
            t._text[t._length] = 125  # }
            t._text[t._length + 5] = 10
            t._length += 1
            put(t, t._crc)._length += 1
        if not t._outlet.write(t._text, 0, t._length):
            t._crc = None
            fail(t, _UNSENT)
    t._length = 0


def finish(t: "Any") -> None:
    """Add the checksum, and write."""
    flush(t, True)


try:
    from ._fast import crc, encode
except Exception:  # as in spans.py

    def encode(text: bytearray, to: int, words: "Any", at: int, end: int) -> int:
        """Write words as text from `to` on, in up to six characters each. Gives the text's end."""
        tag = 0  # of the word before; a cell counts as a PAGE, after which cells need no type
        while at < end:
            word = words[at]
            at += 1
            if word >= 0:
                if tag != _PAGE & 31:
                    tag = _PAGE & 31
                    text[to] = _CELLS
                    to += 1
                text[to] = 48 + (word >> 24)
                text[to + 1] = 48 + (word >> 18 & 63)
                text[to + 2] = 48 + (word >> 12 & 63)
                text[to + 3] = 48 + (word >> 6 & 63)
                text[to + 4] = 48 + (word & 63)
                to += 5
                continue
            tag = word & 31
            word = (word >> 5) + _BIAS
            if tag == _MORE:
                word = word & 0x1FFFFFF | 0x2000000  # five digits that go on, and one to drop
            elif tag:
                text[to] = tag + (0x20 if tag < 16 else 0x60)
                to += 1
            while word + 16 >> 5:
                text[to] = 80 + (word & 31)
                to += 1
                word >>= 5
            text[to] = 48 + (word & 31)
            to += tag != _MORE
        return to

    def crc(value: int, text: bytearray, end: int, table: "Any") -> int:
        """Continue a CRC-24 over the start of a text."""
        at = 0
        while at < end:
            value = table[value & 127 ^ text[at]] ^ value >> 7
            at += 1
        return value


_TABLE = __import__("array").array("i", range(128))
for value in range(7 * 128):  # seven shifts for each entry
    _TABLE[value // 7] = _TABLE[value // 7] >> 1 ^ (_TABLE[value // 7] & 1) * 0xDF3261
