"""Finds the frames among a console's text. Takes bytes and returns events; does no I/O."""

import binascii
import re
from dataclasses import dataclass
from typing import NamedTuple
from zlib import crc32

from ..core.errors import FormatError
from .checksum import SPARSE, STANDARD, crc24_of_each, from_each_four, to_digits

# The format versions that can be read. The host writes its own frames in version 1.
VERSIONS = 1, 2
MAX_FRAME = 24576  # In characters. The largest frame that a board can make has 21,000.
_HEADER = 11
EVENTS, DATA, HOST, PROFILE = "E", "D", "H", "P"

# The kinds whose body is text under a CRC-24, and those whose body is base64 under a CRC-32.
TEXT_KINDS, BASE64_KINDS = b"E", b"DHPW"
_KINDS = TEXT_KINDS + BASE64_KINDS
_PACKED = b"W"
_KIND_OF = {letter: chr(letter) for letter in _KINDS} | {ord("W"): EVENTS, ord("B"): DATA}
_CRC_HALF = 1 << 16

_WHOLE = re.compile(
    rb"~(?:[%b][0-o]{9}[!-|]{0,%d}+\}[0-o]{4}|[%b][0-o]{9}[!-|]{0,%d}+\}[0-o]{8})"
    % (TEXT_KINDS, MAX_FRAME, BASE64_KINDS, MAX_FRAME)
)
_LINES = re.compile(rb"(?:%b\r*\n){1,1000}" % _WHOLE.pattern)  # Nearly every frame comes like this.
_BINARY = re.compile(rb"~B[0-o]{13}")
_BINARY_SO_FAR = re.compile(rb"~B[0-o]{0,12}\Z")
_MARKER = re.compile(rb"~[B%b][1-9][0-o]{3}" % _KINDS)

# The escape codes that terminals and status bars put into the middle of a line. After they are
# removed, the CRC shows whether the frame is whole.
_ESCAPE = rb"\x1b\[[0-?]{0,32}[ -/]?[@-~]|\x1b\][^\x1b\x07]{0,512}(?:\x1b\\|\x07)"
_ESCAPE_SO_FAR = rb"\x1b(?:\[[0-?]{0,32}[ -/]?|\][^\x1b\x07]{0,512}\x1b?)?"
_NOISE = re.compile(rb"%b|[\r\n\0]" % _ESCAPE)
# Before Python 3.11.5, a group with a possessive repeat may keep a part of a round that failed. So
# groups here are repeated in the usual way, inside an atomic group.
_NOISY = re.compile(
    rb"~(?>(?:%b)*)(?:(?P<kind>[%b])(?>(?:%b)*)(?:[1-9](?>(?:[!-|]|%b){0,%d})(?P<close>\})?)?)?"
    % (_ESCAPE, _KINDS, _ESCAPE, _NOISE.pattern, MAX_FRAME)
)
_NOISY_CHECKSUM = {
    count: re.compile(rb"(?:(?>(?:%b){0,8})[0-o]){%d}" % (_NOISE.pattern, count))
    for count in (4, 8)
}
_NOTHING_YET = re.compile(rb"(?:%b)?\Z" % _ESCAPE_SO_FAR)
_CHECKSUM_SO_FAR = re.compile(
    rb"(?>(?:%b|[0-o]){0,16})(?:%b)?\Z" % (_NOISE.pattern, _ESCAPE_SO_FAR)
)
_REMAINS = re.compile(rb"~[!-|]*+(?:(?P<end>\}[0-o]{0,8}+\r*+(?:\n|\Z|(?=~)))|\}[!-}]*+)?")
# A board that crashes in mid-frame prints its message straight after the frame's characters.
_FIRST_WORD = re.compile(rb"(?:[A-Za-z_]{3,}[:(].*|[A-Za-z_]+\W*|\W+)\Z")
_LONE_WORD = re.compile(rb"[A-Za-z_]{4,}[:.!()]*\Z")
_LONGEST_WORD = 48
_TAIL = re.compile(rb"(?<![!-|])[!-|]*?(?:!\}[0-o]{4}|\}0[0-o]{3}0[0-o]{3})\r*\n")
_TAIL_END = 16  # These characters hold a frame's checksum and its line ending.


class Frame(NamedTuple):
    kind: str
    boot: int
    sequence: int
    body: bytes  # The text as sent for TEXT_KINDS, and otherwise the bytes that it carries.


@dataclass(frozen=True, slots=True)
class Text:
    """What is not a frame: prints, tracebacks, the REPL."""

    data: bytes


@dataclass(frozen=True, slots=True)
class Damage:
    """A frame that is cut or fails its checksum."""

    at_end: bool = False  # The input stopped in the middle of it.


Piece = Frame | Text | Damage


class FrameScanner:
    """Splits a stream into frames and text. Text is held back only if it could start a frame."""

    def __init__(self) -> None:
        self._held = b""
        self._after_frame = False
        self._text_end = b""  # The end of the text that was returned last, if nothing came after.

    def feed(self, data: bytes) -> list[Piece]:
        return self._scan(self._held + data, is_last=False)

    def finish(self) -> list[Piece]:
        """Call when the input ends, or breaks off."""
        return self._scan(self._held, is_last=True)

    def _scan(self, data: bytes, is_last: bool) -> list[Piece]:
        pieces: list[Piece | bytes] = []  # Bytes are a frame that is yet to be checked.
        at = 0
        while at < len(data):
            if self._after_frame:  # A frame's line ending is not text.
                while data[at : at + 1] == b"\r":
                    at += 1
                self._after_frame = at == len(data)
                at += data[at : at + 1] == b"\n"
            while lines := _LINES.match(data, at):
                pieces += lines[0].split()
                at, self._text_end = lines.end(), b""
            marker = data.find(b"~", at)
            end = len(data) if marker < 0 else marker
            if end > at:
                if self._text_end and _ends_a_tail(self._text_end, data[at : at + _TAIL_END]):
                    pieces.append(Damage())
                _add_text(pieces, data[at:end])
                self._text_end = (self._text_end + data[at:end][-_TAIL_END:])[-_TAIL_END:]
            at = end
            if marker >= 0:
                found = _frame_at(data, at, is_last)
                if found is None:
                    break
                (piece, at), self._text_end = found, b""
                self._after_frame = not isinstance(piece, Text | Damage)
                pieces.append(piece)
        self._held = data[at:]
        return _checked(pieces)


def _frame_at(data: bytes, at: int, is_last: bool) -> tuple[Piece | bytes, int] | None:
    """Parses what begins at the marker at `at`, and says where it ends.

    Returns None if that cannot be known without more input.
    """
    whole = _WHOLE.match(data, at)
    # If text follows a frame directly, it may have begun inside the checksum. That case is left to
    # the slower code below.
    if whole and data[whole.end() : whole.end() + 1] in b"\n\r~\x1b":
        return whole[0], whole.end()
    is_cut = False
    if header := _BINARY.match(data, at):
        boot, sequence, size = from_each_four(header[0][3:])
        end = header.end() + size + 9
        is_cut = size <= MAX_FRAME and end > len(data) and not _is_overtaken(data, header)
        if size <= MAX_FRAME and end <= len(data) and data[end - 9] == ord("}"):
            body = data[header.end() : end - 9]
            if data[end - 8 : end] == _data_checksum(header[0], body):
                return Frame(_kind(header[0]), boot, sequence, body), end
    elif _BINARY_SO_FAR.match(data, at):
        is_cut = True
    elif noisy := _NOISY.match(data, at):
        digits = _NOISY_CHECKSUM[4 if (noisy["kind"] or b"?") in TEXT_KINDS else 8]
        if noisy["close"] and (checksum := digits.match(data, noisy.end())):
            cleaned = _NOISE.sub(b"", data[at : checksum.end()])
            if _WHOLE.fullmatch(cleaned):
                piece = _checked([cleaned])[0]
                if isinstance(piece, Frame):
                    return piece, checksum.end()
        else:
            so_far = _CHECKSUM_SO_FAR if noisy["close"] else _NOTHING_YET
            is_cut = bool(so_far.match(data, noisy.end()))
    if is_cut and not is_last:
        return None
    if _MARKER.match(data, at) and (remains := _REMAINS.match(data, at)):
        if remains.end() == len(data) <= at + MAX_FRAME and not is_last and data[-1] != ord("\n"):
            return None  # More of it may follow, so wait.
        return Damage(at_end=is_cut), remains.end() - len(_word_after(data, remains))
    return Text(b"~"), at + 1


def _is_overtaken(data: bytes, header: re.Match[bytes]) -> bool:
    """Whether a later frame of the same boot has arrived where this one's bytes should be."""
    boot, sequence = from_each_four(header[0][3:_HEADER])
    later = _checked(_WHOLE.findall(data, header.end()))
    return any(isinstance(f, Frame) and f.boot == boot and f.sequence > sequence for f in later)


def _word_after(data: bytes, remains: re.Match[bytes]) -> bytes:
    """The end of a broken frame, if that may be the first word of a message.

    Nothing marks where the frame stopped, so the word may begin with some of its characters.
    """
    following = data[remains.end() : remains.end() + 1]
    if remains["end"] or following == b"~":
        return b""
    tail = remains[0][_HEADER:][-_LONGEST_WORD:]
    word = (_FIRST_WORD if following == b" " else _LONE_WORD).search(tail)
    return word[0] if word else tail if following == b" " else b""


def _checked(pieces: list[Piece | bytes]) -> list[Piece]:
    """Turns the text of each frame into a Frame, or into Damage if it fails its checksum."""
    texts = [piece for piece in pieces if isinstance(piece, bytes)]
    plain = iter(_text_bodies([text for text in texts if text[1] in TEXT_KINDS]))
    packed = iter(_base64_bodies([text for text in texts if text[1] not in TEXT_KINDS]))
    numbers = iter(from_each_four(b"".join([text[3:_HEADER] for text in texts])))
    checked: list[Piece] = []
    for piece in pieces:
        if isinstance(piece, bytes):
            boot, sequence = next(numbers), next(numbers)
            body = next(plain if piece[1] in TEXT_KINDS else packed)
            piece = Damage() if body is None else Frame(_kind(piece), boot, sequence, body)
        checked.append(piece)
    return checked


def _text_bodies(texts: list[bytes]) -> list[bytes | None]:
    """Version 1 has one polynomial and version 2 another. A later version may have either."""
    bodies: list[bytes | None] = [None] * len(texts)
    sent = from_each_four(b"".join([text[-4:] for text in texts]))
    for polynomial, other_version in ((STANDARD, ord("2")), (SPARSE, ord("1"))):
        own = [at for at, text in enumerate(texts) if text[2] != other_version]
        crcs = crc24_of_each([texts[at][:-5] for at in own], polynomial) if own else []
        for at, crc in zip(own, crcs, strict=True):
            if crc == sent[at]:
                bodies[at] = texts[at][_HEADER:-5]
    return bodies


def _base64_bodies(texts: list[bytes]) -> list[bytes | None]:
    bodies: list[bytes | None] = []
    sent = from_each_four(b"".join([text[-8:] for text in texts]))
    for text, high, low in zip(texts, sent[::2], sent[1::2], strict=True):
        digits = text[_HEADER:-9]
        try:
            body = binascii.a2b_base64(digits + b"=" * (-len(digits) % 4), strict_mode=True)
        except binascii.Error:
            bodies.append(None)
            continue
        if _crc_halves(text[:_HEADER], body) != (high, low):
            bodies.append(None)
        else:  # The record parser tells packed events by their letter.
            bodies.append(_PACKED + body if text[1] in _PACKED else body)
    return bodies


def _crc_halves(header: bytes, payload: bytes) -> tuple[int, int]:
    return divmod(crc32(payload, crc32(header)), _CRC_HALF)


def _data_checksum(header: bytes, payload: bytes) -> bytes:
    """A CRC-32, with each half in four digits of its own."""
    return b"".join(map(to_digits, _crc_halves(header, payload)))


def _kind(header: bytes) -> str:
    if header[2] - 48 not in VERSIONS:
        raise FormatError(
            f"the stream has format version {header[2] - 48}, and this etwire reads up to version "
            f"{VERSIONS[-1]}: upgrade etwire"
        )
    return _KIND_OF[header[1]]


def _ends_a_tail(earlier: bytes, later: bytes) -> bool:
    """Whether the end of a frame whose start was lost lies across two reads.

    Its first part has then already been shown as text.
    """
    tails = _TAIL.finditer(earlier + later)
    return any(tail.start() + tail[0].rindex(b"}") <= len(earlier) < tail.end() for tail in tails)


def _add_text(pieces: list[Piece | bytes], text: bytes) -> None:
    """Adds text to `pieces`, without the ends of frames whose start was lost."""
    at = 0
    for tail in _TAIL.finditer(text) if b"}" in text else ():
        if tail.start() > at:
            pieces.append(Text(text[at : tail.start()]))
        pieces.append(Damage())
        at = tail.end()
    if at < len(text):
        pieces.append(Text(text[at:]))


def host_frame(payload: bytes) -> bytes:
    """A line that the host adds to a capture."""
    header = b"~%b%d00000000" % (HOST.encode(), VERSIONS[0])
    digits = binascii.b2a_base64(payload, newline=False).rstrip(b"=")
    return b"%b%b}%b\n" % (header, digits, _data_checksum(header, payload))
