"""A slow encoder of frames that needs neither `binascii` nor, on a real stream, any heap."""

from etwire import profiler

_HEAD_AT = 11
_ALPHABET = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"


def encode(end: int) -> None:
    """Turn the buffer's bytes up to `end` into a line of text, in place, and write it."""
    buffer = profiler.buffer
    close = _HEAD_AT + (end - _HEAD_AT) // 3 * 4
    _checksum(buffer, end, close + 1)
    at = close
    while end > _HEAD_AT:  # backwards, so that the text overwrites only bytes that are done
        end -= 3
        group = buffer[end] << 16 | buffer[end + 1] << 8 | buffer[end + 2]
        for _ in range(4):
            at -= 1
            buffer[at] = _ALPHABET[group & 63]
            group >>= 6
    buffer[close] = 125  # a closing brace
    buffer[close + 9] = 10
    try:
        line = memoryview(buffer)[: close + 10]
    except MemoryError:
        profiler.write(buffer, close + 10)
    else:
        profiler.write(line)


def _checksum(buffer: bytearray, end: int, at: int) -> None:
    """zlib's CRC-32, kept in two halves because 32 bits do not fit a small int."""
    high = low = 0xFFFF
    for index in range(end):
        low ^= buffer[index]
        for _ in range(8):
            is_odd = low & 1
            low = low >> 1 | (high & 1) << 15
            high >>= 1
            if is_odd:
                high ^= 0xEDB8
                low ^= 0x8320
    profiler.digits(at, high ^ 0xFFFF)
    profiler.digits(at + 4, low ^ 0xFFFF)
