"""How a log becomes frames.

A frame is `begin`, then a packer's `add` for each run of whole records, then its `finish`. This
module is itself the packer that writes text, and allocates nothing. The other is _base64.py.
"""

from . import _log, const
from ._log import ALL, commit, put, record

if False:
    from typing import Any

    from ._log import Log

_CELLS = const(0x21)
_PAGE = const(0x22)
_HEAD = const(0x23)
_NAME = const(0x26)
_SEND = const(0x2A)
_STATUS = const(0x2B)
_BIAS = const(0x1000000)
_MORE = const(31)
_CRC_FACTOR = const(0x20408)
_COUNT_MASK = const(0xFFFFFFF)
_EVENTS_FIELD = const(4)
_UNSENT = const(9)
_BEFORE_SEND = const(0)
_AFTER_SEND = const(1)
_SENT = const(2)

KIND = 69  # E


def emit(log: "Log") -> None:
    """Send the frame, and open the next."""
    log.due = True  # until then, in case Ctrl-C cuts this short
    _log.serve(log, _BEFORE_SEND)
    sequence = log.sequence
    count = len(log.words)
    is_lost = False
    if count > log.empty:
        if count <= log.capacity:  # Only sends that were cut short can have made it longer.
            commit(put_status(record(log, 0), log.status), 0)
        count = len(log.words)
        log.packer.add(begin(log, log.packer.KIND), log.words, 0, count)
        is_lost = not log.packer.finish(log)
    log.head[_EVENTS_FIELD] = count = log.tally + count & _COUNT_MASK
    log.words[ALL] = put_head(log, log).record
    log.tally = count - len(log.record)
    log.last = log.now
    _log.serve(log, _AFTER_SEND)
    # Names are repeated for a host that comes late: in 1% of a full frame, and more in an old one.
    if sequence != log.sequence:
        log.credit += 100 if log.now - log.opened >= log.max_age else log.full // 17
    while log.credit > 0 and len(log.words) < 32:
        if put_next_name(record(log, 0), log):
            log.credit -= 5 * len(log.record)
            commit(log, 0)
        else:
            log.credit = 0
    _log.enter(log)
    if sequence != log.sequence:
        commit(record(log, _SEND), 0)  # It lasted from the frame's first time until now.
    log.empty = len(log.words)
    log.opened = log.now
    log.due = False
    if is_lost:
        _log.fail(log, _UNSENT)
    _log.serve(log, _SENT)


def put_head(log: "Log", source: "Any") -> "Log":
    """What a frame begins with. The source is the log itself, or tells of a track's."""
    put(record(log, 0), 0, _HEAD)
    for value in source.head:
        put(log, value)
    return _log.put_time(log, source)


def put_status(log: "Log", status: "list[int]") -> "Log":
    put(put(log, 0, _STATUS), status[0])
    if sum(status) > status[0]:
        for index in range(1, 11):
            put(log, status[index])
    return log


def put_next_name(log: "Log", source: "Any") -> "Any":
    """Append the record of the name whose turn it is. Once in each round, gives False instead."""
    source.cursor = index = (source.cursor + 1) % len(source.keys)
    for name in source.keys:  # noqa: B007
        index -= 1
        if index < 0:
            break
    return name is not None and _log.put_name(put(log, 0, _NAME), name, source.keys[name])


def begin(log: "Log", kind: int) -> "Log":
    """Begin a frame of a kind, given as its letter's code."""
    log.text[0] = 126  # ~
    log.text[1] = kind
    log.text[2] = 50  # the format's version, 2
    log.length = 3
    log.packed = None
    log.crc = 0xFFFFFF
    digits(digits(log, log.boot), log.sequence)
    log.sequence = log.sequence + 1 & 0xFFFFFF
    return log


def digits(log: "Log", value: int) -> "Log":
    """Append 24 bits as four digits."""
    text = log.text
    index = log.length
    text[index] = 48 + (value >> 18)
    text[index + 1] = 48 + (value >> 12 & 63)
    text[index + 2] = 48 + (value >> 6 & 63)
    text[index + 3] = 48 + (value & 63)
    log.length = index + 4
    return log


def finish(log: "Log") -> bool:
    """Add the checksum, and write the frame. False if the sink did not take it."""
    count = log.length
    log.text[count] = 125  # }
    log.text[count + 5] = 10
    log.length += 1
    return digits(log, crc(log.text, count, log.crc)).outlet.write(log.text, 0, count + 6)


try:
    from ._fast import add, crc
except Exception:  # as in _set_up.py

    def add(log: "Log", words: "Any", start: int, end: int) -> None:
        """Append words as text, in up to six characters each."""
        log.length = _encode(log.text, log.length, words, start, end)

    def _encode(text: bytearray, index: int, words: "Any", start: int, end: int) -> int:
        type = 0  # of the word before; a cell counts as a PAGE, after which cells need no type
        while start < end:
            value = words[start]
            start += 1
            if value >= 0:
                if type != _PAGE & 31:
                    type = _PAGE & 31
                    text[index] = _CELLS
                    index += 1
                text[index] = 48 + (value >> 24)
                text[index + 1] = 48 + (value >> 18 & 63)
                text[index + 2] = 48 + (value >> 12 & 63)
                text[index + 3] = 48 + (value >> 6 & 63)
                text[index + 4] = 48 + (value & 63)
                index += 5
                continue
            type = value & 31
            value = (value >> 5) + _BIAS
            if type == _MORE:
                value = value & 0x1FFFFFF | 0x2000000  # five digits that go on, and one to drop
            elif type:
                text[index] = type + (0x20 if type < 16 else 0x60)
                index += 1
            while value + 16 >> 5:
                text[index] = 80 + (value & 31)
                index += 1
                value >>= 5
            text[index] = 48 + (value & 31)
            index += type != _MORE
        return index

    def crc(text: bytearray, count: int, value: int) -> int:
        """The polynomial has so few terms that one multiplication does the work of a table."""
        for index in range(count):
            value = (value & 127 ^ text[index]) * _CRC_FACTOR ^ value >> 7
        return value
