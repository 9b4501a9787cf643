"""A module's text, statement by statement, and the rewritten text with its map of lines.

Expressions are copied as the user wrote them and are never printed from the syntax tree, since
MicroPython does not read everything that CPython prints.
"""

import ast
import re
from itertools import accumulate

_UP_TO_COLON = re.compile(rb"(?:#[^\n]*|[^:#])*:")
_BLOCKS = ("body", "orelse", "decorator_list")
_INDENT = "    "

Placed = ast.stmt | ast.expr | ast.excepthandler | ast.arg | ast.keyword


class SourceText:
    def __init__(self, text: str) -> None:
        self._bytes = text.encode()  # the tree counts columns in bytes
        self._line_starts = [0, *accumulate(len(line) + 1 for line in self._bytes.split(b"\n"))]

    def of(self, node: Placed, part: ast.expr | None = None, replacement: str = "") -> str:
        """A node's text, in which one part may be replaced."""
        if part is None:
            return self._bytes[self._start(node) : self._end(node)].decode()
        before = self._bytes[self._start(node) : self._start(part)].decode()
        return before + replacement + self._bytes[self._end(part) : self._end(node)].decode()

    def header(self, node: ast.stmt | ast.excepthandler) -> str:
        """A compound statement's text up to its colon, without decorators."""
        end = self._start(node)
        for name, value in ast.iter_fields(node):
            for child in value if isinstance(value, list) else [value]:
                if name not in _BLOCKS and isinstance(child, ast.AST):
                    placed = (each for each in ast.walk(child) if isinstance(each, Placed))
                    end = max([end, *map(self._end, placed)])
        found = _UP_TO_COLON.match(self._bytes, end)
        assert found
        return self._bytes[self._start(node) : found.end()].decode()

    def is_elif(self, block: list[ast.stmt]) -> bool:
        first = block[0]
        return isinstance(first, ast.If) and self._bytes.startswith(b"elif", self._start(first))

    def _start(self, node: Placed) -> int:
        return self._line_starts[node.lineno - 1] + node.col_offset

    def _end(self, node: Placed) -> int:
        return self._line_starts[(node.end_lineno or 1) - 1] + (node.end_col_offset or 0)


class NewText:
    def __init__(self, marks_lines: bool) -> None:
        """With `marks_lines`, a comment after each of the user's statements gives its old line."""
        self.depth = 0
        self.origins: list[int] = []  # for each line, the user's line that it stands for
        self._marks_lines = marks_lines
        self._lines: list[str] = []

    def copy(self, text: str, line: int) -> None:
        """Add the user's own text, which begins at `line`."""
        self._lines.append(_INDENT * self.depth + text + f"  # line {line}" * self._marks_lines)
        self.origins += range(line, line + text.count("\n") + 1)

    def add(self, text: str, line: int) -> None:
        """Add one line of probes that belongs with the user's `line`."""
        self._lines.append(_INDENT * self.depth + text)
        self.origins.append(line)

    def __str__(self) -> str:
        return "".join(f"{line}\n" for line in self._lines)
