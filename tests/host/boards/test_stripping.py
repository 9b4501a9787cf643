"""Stripped source must mean the same, line for line."""

import ast

import pytest

from etwire_host.boards.compiler import compiled
from etwire_host.boards.firmware import Firmware
from etwire_host.boards.package import is_native, package_sources
from etwire_host.boards.stripping import stripped
from support import DATA

PICO = Firmware("micropython", (1, 28, 0), mpy=4 << 10 | 3 << 8 | 6)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('"""a\nb"""\nx = 1  # c\n', "\n\nx = 1\n"),
        ('def f():\n    """a\n    b"""\n', "def f():\n pass\n\n"),
        ('class C: "é"  # é\n', "class C: pass\n"),
        ('def f():\n    "a"; return 1\n', 'def f():\n "a"; return 1\n'),
        ('if x:\n    s = """\n    # kept\n    """\n', 'if x:\n s = """\n    # kept\n    """\n'),
        (
            "if x:\n\tif y:\n\t\tz = (1,  # c\n\t\t\t2)\n    # c\n",
            "if x:\n if y:\n  z = (1,\n2)\n\n",
        ),
        ("x = 1 + \\\n    2\n", "x = 1 + \\\n2\n"),
        ("def f(é: int = 1, *b: 'X[\"]') -> None: pass\n", "def f(é = 1, *b): pass\n"),
        ("def f(a: X[\n    int\n], b): pass\n", "def f(a\n\n, b): pass\n"),
        ("@micropython.viper\ndef f(a: int) -> int: pass\n",) * 2,
        ("x = f'''{a}\n    # {b}'''\n",) * 2,
        ("not python (  # c\n",) * 2,
    ],
)
def test_only_what_a_board_ignores_goes(text, expected):
    assert stripped(text) == expected


def meaning(text):
    """The tree and each node's line, but for docstrings, `pass` and signatures' annotations."""
    tree = ast.parse(text)
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
            body = node.body[ast.get_docstring(node) is not None :]
            node.body, node.returns = [s for s in body if not isinstance(s, ast.Pass)], None
        elif isinstance(node, ast.arg):
            node.annotation = None
    return ast.dump(tree), [getattr(node, "lineno", 0) for node in ast.walk(tree)]


def test_real_files_keep_their_meaning_and_their_lines():
    before = after = 0
    for path in [*package_sources().values(), *(DATA / "programs").rglob("*.py")]:
        text = path.read_text("utf-8")
        bare = stripped(text)
        assert meaning(bare) == meaning(text) and not ast.get_docstring(ast.parse(bare)), path
        assert compiled("x.py", bare.encode(), PICO, is_native(text)), path
        before, after = before + len(text), after + len(bare)
    assert after < 0.7 * before
