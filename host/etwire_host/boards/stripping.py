"""Source without what a board ignores, so that it takes less storage, time and heap to compile."""

import ast
import io
import tokenize
import warnings
from collections.abc import Iterator

_Place = tuple[int, int]  # a line from 1, and a column in characters
_Edit = tuple[_Place, _Place, str]

_UNPRINTED = (tokenize.NL, tokenize.NEWLINE, tokenize.ENDMARKER)
_SCOPES = (ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)


def stripped(text: str) -> str:
    """`text` without comments, docstrings and signatures' annotations, and indented by one space.

    Every statement stays on its line. Text that this Python cannot parse is returned as it is.
    """
    lines = text.split("\n")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # CPython's opinion of escapes does not bind a board
            bare = _edited(lines, _unread_parts(ast.parse(text), lines))
            bare = _edited(bare, _comments_and_margins(bare))
    except (SyntaxError, tokenize.TokenError, RecursionError):
        return text
    return "\n".join(bare)


def _unread_parts(tree: ast.AST, lines: list[str]) -> Iterator[_Edit]:
    def place(line: int | None, byte: int | None) -> _Place:
        assert line
        return line, len(lines[line - 1].encode()[:byte].decode())

    def start(node: ast.expr | ast.stmt | ast.arg) -> _Place:
        return place(node.lineno, node.col_offset)

    def end(node: ast.expr | ast.stmt | ast.arg) -> _Place:
        return place(node.end_lineno, node.end_col_offset)

    waiting = [tree]
    while waiting:
        node = waiting.pop()
        if isinstance(node, _SCOPES) and ast.get_docstring(node, clean=False) is not None:
            line, column = end(node.body[0])
            if not lines[line - 1][column:].lstrip().startswith((";", "\\")):
                is_needed = len(node.body) == 1 and not isinstance(node, ast.Module)
                yield start(node.body[0]), (line, column), "pass" * is_needed
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            if any(_reads_annotations(each) for each in node.decorator_list):
                continue
            for each in ast.walk(node.args):
                if isinstance(each, ast.arg) and each.annotation:
                    line, column = start(each)
                    if lines[line - 1].startswith(each.arg, column):
                        yield (line, column + len(each.arg)), end(each), ""
            if node.returns and node.returns.lineno == node.returns.end_lineno:
                line, column = start(node.returns)
                before = lines[line - 1][:column].rstrip()
                if before.endswith("->"):
                    yield (line, len(before[:-2].rstrip())), end(node.returns), ""
        waiting += ast.iter_child_nodes(node)


def _reads_annotations(decorator: ast.expr) -> bool:
    """Viper takes its types from them."""
    return ast.unparse(decorator).startswith("micropython.")


def _comments_and_margins(lines: list[str]) -> Iterator[_Edit]:
    depth = open_strings = last_line = 0
    begins_statement = True
    for token in tokenize.generate_tokens(io.StringIO("\n".join(lines)).readline):
        line, column = token.start
        kind = tokenize.tok_name[token.type]
        if open_strings:  # since Python 3.12, an f-string is many tokens
            pass
        elif token.type in (tokenize.INDENT, tokenize.DEDENT):
            depth += 1 if token.type == tokenize.INDENT else -1
            continue
        elif token.type == tokenize.COMMENT:
            yield (line, len(lines[line - 1][:column].rstrip())), token.end, ""
        elif token.type in _UNPRINTED:
            begins_statement |= token.type == tokenize.NEWLINE
            if line > last_line and token.type == tokenize.NL:
                yield (line, 0), token.start, ""
        elif line > last_line:
            yield (line, 0), token.start, " " * depth * begins_statement
            begins_statement = False
        open_strings += kind.endswith("STRING_START") - kind.endswith("STRING_END")
        last_line = token.end[0]


def _edited(lines: list[str], edits: Iterator[_Edit]) -> list[str]:
    """Applies the edits. One that spans several lines leaves as many, so line numbers hold."""
    lines = list(lines)
    for (first, begin), (last, end), new in sorted(edits, reverse=True):
        rest = lines[last - 1][end:]
        lines[first:last] = [""] * (last - first)
        lines[first - 1] = lines[first - 1][:begin] + new
        lines[last - 1] += rest
    return lines
