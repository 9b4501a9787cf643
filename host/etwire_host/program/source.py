"""Reads source files as people save them, and gives text that a board reads, line for line."""

import ast
import codecs
import io
import re
import tokenize
import warnings
from pathlib import Path

from ..boards.compiler import compiler_message
from ..core.errors import EtwireError
from ..core.text import printable

_MARKS = (  # UTF-32 first: its little-endian mark starts with UTF-16's
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
_CODING_LINE = re.compile(rb"\A(?:[ \t\f]*(?:#.*)?\n)??[ \t\f]*#.*?coding[:=][ \t]*([-\w.]+)")
_COMPILER_ERROR = re.compile(r"line (\d+).*\n(?:Syntax|Indentation)Error: (.*)")
_NEEDS_A_PROCESSOR = ("invalid micropython decorator", "invalid arch")
_MICROPYTHON_TAB = 8


def read_source(path: Path) -> str:
    """The file's text with LF line ends, a final newline and no byte order mark.

    Raises EtwireError, naming the line, if MicroPython could not compile it.
    """
    try:
        data = path.read_bytes()
    except OSError as error:
        raise EtwireError(f"cannot read {path}: {error.strerror}") from error
    text = _decode(path, data).replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")
    if "\0" in text:
        raise EtwireError(f"{path} is not Python source text: save it as UTF-8")
    if text and not text.endswith("\n"):
        text += "\n"
    return _checked(path, text)


def parse(text: str) -> ast.Module:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # CPython's opinion of escapes does not bind a board
        try:
            return ast.parse(text)
        except (RecursionError, MemoryError) as error:
            raise SyntaxError("an expression is nested too deeply") from error


def micropython_error(text: str, unknown: tuple[int, str] | None = None) -> tuple[int, str] | None:
    """The line and message with which MicroPython refuses the text.

    Returns `unknown` if this host cannot run MicroPython's compiler.
    """
    message = compiler_message(text.encode())
    if message is None:
        return unknown
    found = _COMPILER_ERROR.search(message)
    if found is None or found[2].startswith(_NEEDS_A_PROCESSOR):
        return None
    return int(found[1]), found[2].strip()


def _decode(path: Path, data: bytes) -> str:
    encoding = next((name for mark, name in _MARKS if data.startswith(mark)), "utf-8")
    try:
        return data.decode(encoding)  # a board reads UTF-8, whatever a coding line says
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
    declared = _CODING_LINE.match(data.replace(b"\r\n", b"\n").replace(b"\r", b"\n"))
    if declared and encoding == "utf-8":
        try:
            return data.decode(declared[1].decode())
        except (LookupError, UnicodeError):
            pass
    raise EtwireError(f"{path}, line {line}: this is not UTF-8 text: save the file as UTF-8")


def _checked(path: Path, text: str) -> str:
    """MicroPython decides what is an error. If CPython agrees, its clearer message is used."""
    explained = None
    try:
        try:
            parse(text)
        except TabError:
            text = _without_indent_tabs(text)
            parse(text)
    except SyntaxError as error:
        explained = (error.lineno or 1, error.msg)
    except tokenize.TokenError as error:
        explained = (error.args[1][0], error.args[0])
    refusal = micropython_error(text, explained)
    if refusal is None:
        return text
    line, message = explained or (refusal[0], f"{refusal[1]} for MicroPython")
    raise EtwireError(f"{path}, line {line}: syntax error: {printable(message)}")


def _without_indent_tabs(text: str) -> str:
    """MicroPython lets tabs and spaces mix. Tabs inside strings are data, and stay."""
    lines = text.split("\n")
    spaced = [re.sub(r"^[ \t]+", lambda m: m[0].expandtabs(_MICROPYTHON_TAB), s) for s in lines]
    for token in tokenize.generate_tokens(io.StringIO("\n".join(spaced)).readline):
        for inside in range(token.start[0], token.end[0]):
            spaced[inside] = lines[inside]
    return "\n".join(spaced)
