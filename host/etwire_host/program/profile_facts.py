"""What a program's source tells the profiler: what may outlive the script, and what to keep."""

import ast
import re

from .program import Program, imported_names

_STARTS_CALLBACKS = re.compile(r"\bTimer\s*\(|\.irq\s*\(|\bcallback\s*[(=]|\bExtInt\s*\(")
_STOPS_CALLBACKS = re.compile(r"\.deinit\s*\(|(?:irq|callback)\s*\(\s*None|handler\s*=\s*None")
_SLEEPS_OR_RESETS = re.compile(
    r"(?:light|deep)sleep|(?:machine\.|(?<![.\w])(?<!def ))(?:(?:soft_)?reset|bootloader)\("
)


def starts_callbacks(program: Program) -> bool:
    return _mentions(program, _STARTS_CALLBACKS)


def stops_callbacks(program: Program) -> bool:
    return _mentions(program, _STOPS_CALLBACKS)


def starts_threads(program: Program) -> bool:
    return any(
        "start_new_thread" in text or "threading" in imported_names(text)
        for text in program.sources.values()
    )


def sleeps_deeply(program: Program) -> bool:
    """Whether it uses a sleep that a timer would end early, or resets the board."""
    return any(_SLEEPS_OR_RESETS.search(text) for text in program.sources.values())


def is_a_paced_script(program: Program) -> bool:
    """Whether it has no functions, and sleeps in a loop."""
    try:
        nodes = [node for text in program.sources.values() for node in ast.walk(ast.parse(text))]
    except (SyntaxError, RecursionError):
        return False
    if program.compiled or any(
        isinstance(n, ast.FunctionDef | ast.AsyncFunctionDef) for n in nodes
    ):
        return False
    loops = (node for node in nodes if isinstance(node, ast.For | ast.While))
    return any(re.search(r"\bsleep(_ms)?\(", ast.unparse(loop)) for loop in loops)


def sources_to_keep(program: Program) -> dict[str, str]:
    """The source text to store in a capture.

    A file of settings is left out, as it has no line worth showing and may hold passwords.
    """
    return {path: text for path, text in program.sources.items() if _has_code(text)}


def _mentions(program: Program, pattern: re.Pattern[str]) -> bool:
    """Libraries are left out: they offer callbacks whether or not the program uses them."""
    own = (text for path, text in program.sources.items() if not path.startswith("lib/"))
    return any(pattern.search(re.sub(r"#.*", "", text)) for text in own)


def _has_code(text: str) -> bool:
    try:
        nodes = ast.walk(ast.parse(text))
    except (SyntaxError, RecursionError):
        return True
    return any(isinstance(node, ast.Call | ast.stmt) and not _is_setting(node) for node in nodes)


def _is_setting(node: ast.AST) -> bool:
    match node:
        case ast.Assign() | ast.AnnAssign() | ast.Expr() | ast.Call(ast.Name("const")):
            return True
    return isinstance(node, ast.ImportFrom) and node.module == "micropython"
