"""What the regex compiler and the matcher share: the instructions, and reading characters."""

CHARACTER = 0
ASSERTION = 1  # its argument is a mask of places
JUMP = 2
STAY_OR_JUMP = 3
JUMP_OR_STAY = 4

AT_START = 1
AT_END = 2
AT_WORD_EDGE = 4

WORD = b"09AZ__az"


def read_character(text: bytes, at: int) -> tuple[int, int]:
    """The code point at an offset in UTF-8, or -1 at the end, and the offset after it."""
    if at >= len(text):
        return -1, at
    code = text[at]
    end = at + 1
    if code >= 0xC0:
        size = 2 if code < 0xE0 else 3 if code < 0xF0 else 4
        code &= 0x7F >> size
        for byte in text[end : at + size]:
            code = code << 6 | byte & 0x3F
            end += 1
    return code, end


def in_ranges(code: int, bounds: "bytes | tuple[int, ...]", first: int = 0) -> bool:
    while first < len(bounds):
        if bounds[first] <= code <= bounds[first + 1]:
            return True
        first += 2
    return False
