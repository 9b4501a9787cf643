"""Regular expressions that mean what they mean to RE2, in linear time and without recursion.

All ways through a pattern advance together, one character at a time, in order of preference.
"""

from ._regex import (
    ASSERTION,
    AT_END,
    AT_START,
    AT_WORD_EDGE,
    CHARACTER,
    JUMP,
    STAY_OR_JUMP,
    WORD,
    in_ranges,
    read_character,
)


class Match:
    """What a pattern has matched."""

    def __init__(self, text: bytes) -> None:
        self._text = text

    def group(self, index: int = 0) -> str:
        """The matched text. Only group 0 is kept."""
        if index != 0:
            raise IndexError("only group 0 is kept")
        return str(self._text, "utf-8")


class Pattern:
    """A compiled pattern."""

    def __init__(self, program: tuple) -> None:
        self._program = program

    def match(self, string: str) -> "Match | None":
        """A match at the start of the string, or None."""
        return self._find(string, AT_START)

    def search(self, string: str) -> "Match | None":
        """The first match anywhere in the string, or None."""
        return self._find(string, 0)

    def fullmatch(self, string: str) -> "Match | None":
        """A match of the whole string, or None."""
        return self._find(string, AT_START | AT_END)

    def _find(self, string: str, anchors: int) -> "Match | None":
        if not isinstance(string, str):
            raise TypeError("can only match a str")
        text = bytes(string, "utf-8")  # MicroPython indexes a str by walking it
        visited = [-1] * (len(self._program) + 1)
        threads = [0, 0]
        found = None
        at = 0
        while threads:
            code, after = read_character(text, at)
            place = (at == 0 and AT_START) | (code < 0 and AT_END)
            if in_ranges(code, WORD) != (at > 0 and in_ranges(text[at - 1], WORD)):
                place |= AT_WORD_EDGE
            may_end = code < 0 or not anchors & AT_END
            threads, start = _step(self._program, threads, visited, at, code, place, may_end)
            if start >= 0:
                found = start, at
            if code < 0:
                break
            at = after
            if not (found or anchors):
                threads += (0, at)
        return Match(text[found[0] : found[1]]) if found else None


def _step(
    program: tuple,
    threads: list[int],
    visited: list[int],
    at: int,
    code: int,
    place: int,
    may_end: bool,
) -> tuple[list[int], int]:
    """The threads that get past a character, and the start of a match that ends before it, or -1.

    A thread is two items: its next instruction, and the offset at which it began.
    """
    survivors: list[int] = []
    pending: list[int] = []
    for index in range(0, len(threads), 2):
        start = threads[index + 1]
        pending.append(threads[index])
        while pending:
            here = pending.pop()
            if visited[here] == at:  # a preferred thread got here first
                continue
            visited[here] = at
            if here == len(program):
                if may_end:
                    return survivors, start
                continue
            instruction = program[here]
            if isinstance(instruction, tuple):
                if in_ranges(code, instruction, 1) != instruction[0]:
                    survivors += (here + 1, start)
                continue
            operation, argument = instruction & 7, instruction >> 3
            if operation == CHARACTER:
                if argument == code:
                    survivors += (here + 1, start)
            elif operation == ASSERTION:
                if argument & place:
                    pending.append(here + 1)
            elif operation == JUMP:
                pending.append(here + argument)
            elif operation == STAY_OR_JUMP:
                pending += (here + argument, here + 1)
            else:
                pending += (here + 1, here + argument)
    return survivors, -1


def _refuse_flags(flags: int) -> None:
    if flags:
        raise ValueError("flags are not supported")


def compile(pattern: str, flags: int = 0) -> Pattern:
    """Raises ValueError for a pattern that is wrong, too large, or not supported."""
    from ._regex_compiler import Compiler  # loaded late, so that a filter can let it go

    _refuse_flags(flags)
    return Pattern(Compiler(pattern).run())


def _compile_whole(pattern: str) -> Pattern:
    """For `fullmatch` alone, where preferences cannot change the result, so any loop is exact."""
    from ._regex_compiler import Compiler

    return Pattern(Compiler(pattern, True).run())


def match(pattern: str, string: str, flags: int = 0) -> "Match | None":
    """As `Pattern.match`."""
    return compile(pattern, flags).match(string)


def search(pattern: str, string: str, flags: int = 0) -> "Match | None":
    """As `Pattern.search`."""
    return compile(pattern, flags).search(string)


def fullmatch(pattern: str, string: str, flags: int = 0) -> "Match | None":
    """As `Pattern.fullmatch`."""
    _refuse_flags(flags)
    return _compile_whole(pattern).fullmatch(string)
