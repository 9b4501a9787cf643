"""Converts the words of a W frame to the text that an E frame would have for them."""

from collections.abc import Sequence

import numpy as np

from etwire import wire

from ..model.columns import Column

WORDS_MARK = b"W"  # begins the body of a W frame; that of an E frame begins with its HEAD
_DIGIT = 48
_GOES_ON = 32


def as_text(bodies: Sequence[bytes]) -> list[bytes]:
    """Bodies of text stay as they are. One that is not whole words becomes empty."""
    texts = list(bodies)
    places = [at for at, body in enumerate(bodies) if body.startswith(WORDS_MARK)]
    if not places:
        return texts
    payloads = [bodies[at][1:] if len(bodies[at]) % 4 == 1 else b"" for at in places]
    characters = _characters(np.frombuffer(b"".join(payloads), "<i4"))
    ends = np.cumsum([len(payload) // 4 for payload in payloads]).tolist()
    for at, start, end in zip(places, [0, *ends], ends, strict=False):
        texts[at] = characters[start:end].tobytes().replace(b"\0", b"")
    return texts


def _characters(words: Column) -> Column:
    """A row for each word: a type and five digits, with 0 for those that it does not need."""
    rows = np.zeros((len(words), 6), np.uint8)
    for place in range(5):
        rows[:, 5 - place] = (words >> 6 * place & 63) + _DIGIT
    fields = np.flatnonzero(words < 0)
    tags = words[fields] & 31
    followers = fields[tags != wire.PAGE & 31] + 1
    rows[followers[followers < len(words)], 0] = wire.CELLS  # a field's own type replaces it below

    is_more = tags == wire.MORE
    rows[fields, 0] = np.where((tags == 0) | is_more, 0, tags + np.where(tags < 16, 0x20, 0x60))
    values = (words[fields] >> 5) + wire.BIAS
    is_needed = np.ones(len(fields), np.bool_)
    for place in range(1, 6):
        goes_on = is_more | (values > 15) | (values < -16)
        rows[fields, place] = is_needed * (_DIGIT + (values & 31) + goes_on * _GOES_ON)
        is_needed &= goes_on
        values >>= 5
    return rows
