"""Turns a pattern into a program for `ure`, or refuses it.

An instruction is a set of characters, `(negated, low, high, low, high, ...)`, or an int,
`argument << 3 | operation`. Jumps are relative, so a piece of a program can be moved or copied.
"""

from ._regex import (
    ASSERTION,
    AT_END,
    AT_START,
    AT_WORD_EDGE,
    CHARACTER,
    JUMP,
    JUMP_OR_STAY,
    STAY_OR_JUMP,
    WORD,
    in_ranges,
    read_character,
)

_MAX_PATTERN_BYTES = 256
_MAX_INSTRUCTIONS = 512

# Whether a piece can match nothing, and if so whether that is its last choice.
_NEVER_EMPTY = 0
_EMPTY_LAST = 1
_EMPTY_EARLY = 2


def _count(digits: bytes) -> int:
    """-1 for anything that RE2 does not read as a number, such as `01`."""
    if not digits.isdigit() or (digits[0] == ord("0") and len(digits) > 1):
        return -1
    return int(str(digits[:4], "utf-8"))  # four digits are already past the cap


def _both(first: int, second: int) -> int:
    """The emptiness of two pieces in a row."""
    return first and second and max(first, second)


def _check_size(instructions: int) -> None:
    if instructions > _MAX_INSTRUCTIONS:
        raise ValueError("pattern repeats too much")


class _Group:
    """An open parenthesis, or the whole pattern."""

    def __init__(self, start: int) -> None:
        self.start = start
        self.branch = start
        self.exits: list[int] = []  # the jump that ends each finished branch
        self.emptiness = _EMPTY_LAST  # of the open branch
        self.passed_empty = False  # a finished branch can match nothing

    def next_branch(self, program: list) -> None:
        program.insert(self.branch, (len(program) - self.branch + 2) << 3 | STAY_OR_JUMP)
        self.exits.append(len(program))
        program.append(JUMP)
        self.branch = len(program)
        self.passed_empty = self.passed_empty or self.emptiness != _NEVER_EMPTY
        self.emptiness = _EMPTY_LAST

    def close(self, program: list) -> int:
        if len(program) == self.start:
            program.append(1 << 3 | JUMP)  # so that repeats of `()` count towards the cap
        for at in self.exits:
            program[at] |= (len(program) - at) << 3
        return _EMPTY_EARLY if self.passed_empty else self.emptiness


class Compiler:
    def __init__(self, pattern: str, whole_only: bool = False) -> None:
        if not isinstance(pattern, str):
            raise ValueError("pattern must be a str")
        self.text = bytes(pattern[: _MAX_PATTERN_BYTES + 1], "utf-8")
        if len(self.text) > _MAX_PATTERN_BYTES:
            raise ValueError("pattern too long")
        self.whole_only = whole_only
        self.at = 0
        self.program: list = []

    def run(self) -> tuple:
        program = self.program
        groups = [_Group(0)]
        while self.at < len(self.text):
            if self.take(b"|"):
                groups[-1].next_branch(program)
            elif self.take(b"("):
                if self.take(b"?") and not self.take(b":"):
                    raise ValueError("unsupported (?")
                groups.append(_Group(len(program)))
            else:
                if self.take(b")"):
                    if len(groups) == 1:
                        raise ValueError("unmatched )")
                    start = groups[-1].start
                    emptiness = groups.pop().close(program)
                else:
                    start = len(program)
                    emptiness = self.atom()
                counts = self.counts()
                if counts:
                    emptiness = self.repeat(start, emptiness, counts[0], counts[1])
                groups[-1].emptiness = _both(groups[-1].emptiness, emptiness)
        if len(groups) > 1:
            raise ValueError("missing )")
        groups[0].close(program)
        _check_size(len(program))
        return tuple(program)

    def sees(self, word: bytes) -> bool:
        return self.text[self.at : self.at + len(word)] == word

    def take(self, word: bytes) -> bool:
        found = self.sees(word)
        if found:
            self.at += len(word)
        return found

    def atom(self) -> int:
        if self.counts():
            raise ValueError("nothing to repeat")
        place = 0
        if self.take(b"^") or self.take(b"\\A"):
            place = AT_START
        elif self.take(b"$") or self.take(b"\\z"):
            place = AT_END
        elif self.take(b"\\b"):
            place = AT_WORD_EDGE
        if place:
            self.program.append(place << 3 | ASSERTION)
            return _EMPTY_LAST
        if self.take(b"."):
            self.program.append((True, 10, 10))
        elif self.take(b"["):
            self.program.append(self.character_set())
        else:
            named = self.named_set()
            self.program.append(tuple([0] + named) if named else self.character() << 3 | CHARACTER)
        return _NEVER_EMPTY

    def character(self) -> int:
        escaped = self.take(b"\\")
        code, self.at = read_character(self.text, self.at)
        if code < 0:
            raise ValueError("trailing \\" if escaped else "missing ]")
        if not escaped or (code < 128 and not in_ranges(code, b"09AZaz")):
            return code
        for index in range(6):
            if code == b"atnvfr"[index]:
                return b"\a\t\n\v\f\r"[index]
        digits = self.text[self.at : self.at + 2]
        if code == ord("x") and sum([in_ranges(digit, b"09AFaf") for digit in digits]) == 2:
            self.at += 2
            return int(str(digits, "utf-8"), 16)
        raise ValueError("unsupported escape")

    def named_set(self) -> list[int]:
        # RE2's \s leaves out the vertical tab.
        for name, bounds in ((b"\\d", b"09"), (b"\\s", b"\t\n\f\r  "), (b"\\w", WORD)):
            if self.take(name):
                return list(bounds)
            if self.take(name.upper()):
                gaps = [bounds[i] + (1 if i & 1 else -1) for i in range(len(bounds))]
                return [0] + gaps + [0x10FFFF]
        return []

    def character_set(self) -> tuple[int, ...]:
        members: list[int] = [self.take(b"^")]
        while len(members) == 1 or not self.take(b"]"):  # a leading ] is a member
            if self.sees(b"[:") and self.text.find(b":]", self.at + 2) >= 0:
                raise ValueError("unsupported [:class:]")
            bounds = self.named_set()
            if not bounds:
                low = self.character()
                high = self.character() if not self.sees(b"-]") and self.take(b"-") else low
                if high < low:
                    raise ValueError("reversed range")
                bounds = [low, high]
            members += bounds
        return tuple(members)

    def counts(self) -> "tuple[int, int] | None":
        """The least and most of a quantifier, with -1 for no limit."""
        for sign, counts in ((b"*", (0, -1)), (b"+", (1, -1)), (b"?", (0, 1))):
            if self.take(sign):
                return counts
        end = self.text.find(b"}", self.at) if self.sees(b"{") else -1
        if end < 0:
            return None
        parts = self.text[self.at + 1 : end].split(b",")
        least, most = _count(parts[0]), _count(parts[-1])
        if len(parts) > 2 or least < 0 or (most < 0 and parts[-1]):
            return None  # the brace is an ordinary character
        if 0 <= most < least:
            raise ValueError("reversed counts")
        self.at = end + 1
        return least, most

    def repeat(self, start: int, emptiness: int, least: int, most: int) -> int:
        program = self.program
        lazy = self.take(b"?")
        body = program[start:]
        if most == 0:
            program.insert(start, (len(body) + 1) << 3 | JUMP)
            return _EMPTY_LAST
        if most < 0 and emptiness == _EMPTY_EARLY and not self.whole_only:
            # Where RE2 ends such a match depends on how it has optimised the pattern.
            raise ValueError("loop prefers an empty match")
        copies = max(least, most, 1)
        end = start + copies * len(body) + copies - least + (most < 0)
        _check_size(end)
        program[start:] = body * least
        for _ in range(copies - least):
            program.append((end - len(program)) << 3 | (JUMP_OR_STAY if lazy else STAY_OR_JUMP))
            program += body
        if most < 0:
            program.append(-len(body) << 3 | (STAY_OR_JUMP if lazy else JUMP_OR_STAY))
        if least == most:
            return emptiness
        choice = _EMPTY_EARLY if lazy else _EMPTY_LAST
        return _both(emptiness, choice) if least else max(emptiness, choice)
