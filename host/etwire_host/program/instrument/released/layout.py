"""Edits to a module's text that keep its statements on their lines.

MicroPython has no `#line`, and no way to end a statement without counting a line. So new code is
either put inside an existing line, or takes the place of a blank line or a comment.
"""

import ast
import io
import tokenize
from bisect import bisect_left, bisect_right
from dataclasses import dataclass, field
from itertools import accumulate

_UNSEEN = (tokenize.NL, tokenize.COMMENT, tokenize.INDENT, tokenize.DEDENT, tokenize.ENDMARKER)
_CLOSE, _SUFFIX, _GUARD, _PREFIX, _OPEN, _REPLACE = range(6)  # the order of edits at one place


@dataclass(eq=False)
class Line:
    """A logical line, with the gap of blank lines and comments above it."""

    start: int  # offsets in the text; `end` is that of its newline
    end: int
    indent: str
    gap: list[str]
    deeper: int = 0  # spaces added to its indentation
    can_move: bool = False  # no traceback can name it
    opens: str = ""  # a block's header to put on a new line after it, or before its inline body
    opens_at: int = 0
    added: list[tuple["Line", int, str]] = field(default_factory=list)  # like that line, less n
    edits: list[tuple[int, tuple[int, ...], str, int]] = field(default_factory=list)

    @property
    def spare(self) -> int:
        return len(self.gap) - len(self.added)


class Layout:
    def __init__(self, text: str) -> None:
        self._text = text
        self._rows = text.split("\n")
        self._row_starts = [0, *accumulate(len(row) + 1 for row in self._rows)]
        self._offsets: list[int] = []  # of the tokens
        self._tokens: list[str] = []
        self.lines: list[Line] = []
        self._read_lines()
        self._starts = [line.start for line in self.lines]
        self._count = 0

    def _read_lines(self) -> None:
        first, next_row = None, 0
        for token in tokenize.generate_tokens(io.StringIO(self._text).readline):
            row, column = token.start[0] - 1, token.start[1]
            if token.type == tokenize.NEWLINE and first:
                indent = self._rows[first[0]][: first[1]]
                start, end = self._row_starts[first[0]] + first[1], self._row_starts[row + 1] - 1
                self.lines.append(Line(start, end, indent, self._rows[next_row : first[0]]))
                first, next_row = None, row + 1
            elif token.type not in _UNSEEN and token.type != tokenize.NEWLINE:
                first = first or (row, column)
                self._offsets.append(self._row_starts[row] + column)
                self._tokens.append(token.string)
        size = len(self._text)
        self.lines.append(Line(size, size, "", self._rows[next_row:-1]))  # past the last

    # Places

    def start(self, node: ast.expr | ast.stmt | ast.arg) -> int:
        return self._offset(node.lineno, node.col_offset)

    def end(self, node: ast.expr | ast.stmt) -> int:
        return self._offset(node.end_lineno or 0, node.end_col_offset or 0)

    def _offset(self, row: int, byte: int) -> int:
        return self._row_starts[row - 1] + len(self._rows[row - 1].encode()[:byte].decode())

    def index(self, offset: int) -> int:
        return bisect_right(self._starts, offset) - 1

    def first_index(self, statement: ast.stmt) -> int:
        return self.index(
            self.start((getattr(statement, "decorator_list", None) or [statement])[0])
        )

    def last_index(self, statement: ast.stmt) -> int:
        return self.index(self.end(statement) - 1)

    def colon_before(self, block: list[ast.stmt]) -> int:
        line = self.lines[self.first_index(block[0])]
        first = line.start if self.begins_line(block[0]) else self.start(block[0])
        return self.last_before(":", first)

    def begins_line(self, statement: ast.stmt) -> bool:
        decorated = bool(getattr(statement, "decorator_list", None))
        return decorated or self.lines[self.first_index(statement)].start == self.start(statement)

    def is_elif(self, statement: ast.stmt) -> bool:
        return isinstance(statement, ast.If) and self._text.startswith(
            "elif", self.start(statement)
        )

    def past(self, offset: int, token: str) -> int:
        """The end of the first such token from here on."""
        at = self._tokens.index(token, bisect_left(self._offsets, offset))
        return self._offsets[at] + len(token)

    def last_before(self, token: str, offset: int) -> int:
        at = bisect_left(self._offsets, offset) - 1
        while self._tokens[at] != token:
            at -= 1
        return self._offsets[at]

    def token_before(self, offset: int) -> str:
        return self._tokens[bisect_left(self._offsets, offset) - 1]

    # Edits within a line

    def _edit(self, offset: int, order: tuple[int, ...], text: str, removed: int = 0) -> None:
        self.lines[self.index(offset)].edits.append((offset, order, text, removed))

    def _next(self) -> int:
        self._count += 1
        return self._count

    def prefix(self, offset: int, text: str) -> None:
        self._edit(offset, (_PREFIX, self._next()), text)

    def suffix(self, offset: int, text: str) -> None:
        self._edit(offset, (_SUFFIX, self._next()), text)

    def guard(self, line: Line, header: str) -> None:
        """Put a line of simple statements in a block of its own."""
        self._edit(line.start, (_GUARD, self._next()), f"{header} ")

    def replace(self, offset: int, old: str, new: str) -> None:
        self._edit(offset, (_REPLACE,), new, len(old))

    def wrap(self, start: int, end: int, opening: str, closing: str) -> None:
        """Of two wrappings of the same text, the later is the outer."""
        turn = self._next()
        self._edit(start, (_OPEN, -end, -turn), opening)
        self._edit(end, (_CLOSE, -start, turn), closing)

    # Edits that need a line

    def has_spare(self, index: int) -> bool:
        return index == len(self.lines) - 1 or self.lines[index].spare > 0

    def add_line(self, index: int, like: int, text: str, shallower: int = 0) -> bool:
        """Put a line in the gap above line `index`, indented as line `like` is."""
        if self.has_spare(index):
            self.lines[index].added.append((self.lines[like], shallower, text))
            return True
        return False

    def drop(self, index: int) -> None:
        """Turn a line that does nothing, such as a docstring, into spare lines."""
        line = self.lines[index]
        rows = self._text.count("\n", line.start, line.end) + 1
        self.lines[index + 1].gap[:0] = line.gap + [""] * rows
        line.gap, line.end = [], line.start

    def open_block(self, block: list[ast.stmt], header: str) -> bool:
        """Make a function's body the body of `header`, if a line can be found for that."""
        colon = self.colon_before(block)
        own, last = self.index(colon), self.last_index(block[-1])
        inner = [line for line in self.lines[own + 1 : last + 1] if line.end > line.start]
        giver = inner[0] if inner and inner[0].spare > 0 else self._giver_above(own)
        if giver is None:
            return False
        giver.gap.pop()
        self.lines[own].opens, self.lines[own].opens_at = header, colon + 1
        self.indent(own + 1, last + 1)
        return True

    def _giver_above(self, index: int) -> Line | None:
        while index >= 0 and self.lines[index].can_move:
            if self.lines[index].spare > 0:
                return self.lines[index]
            index -= 1
        return None

    def indent(self, first: int, past: int) -> None:
        for line in self.lines[first:past]:
            line.deeper += 1

    def render(self) -> str:
        rows = []
        for line in self.lines:
            # What ends the blocks above comes first, the innermost before the others.
            added = sorted(line.added, key=lambda each: -len(each[0].indent.expandtabs()))
            rows += [like.indent + " " * (like.deeper - less) + text for like, less, text in added]
            rows += line.gap[len(added) :]
            if line.end > line.start:
                rows.append(line.indent + " " * line.deeper + self._edited(line))
        return "".join(f"{row}\n" for row in rows)

    def _edited(self, line: Line) -> str:
        edits = list(line.edits)
        if line.opens:
            header = f"\n{line.indent}{' ' * line.deeper} {line.opens}"
            edits.append((line.opens_at, (_CLOSE,), header, 0))
        pieces, at = [], line.start
        for offset, _, text, removed in sorted(edits):
            pieces += [self._text[at:offset], text]
            at = max(at, offset + removed)
        return "".join(pieces) + self._text[at : line.end]
