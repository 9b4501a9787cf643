import pytest

from etwire_host.core.errors import EtwireError
from etwire_host.program.program import load_program

TEXT = 'def f():\n\treturn "é\ttab"\nprint(f())\n'


def program_of(folder, files):
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return load_program(folder / next(iter(files)))


def test_finds_what_is_imported_and_nothing_else(tmp_path):
    wanted = {
        "app.py": "import time, etwire, a\nimport sys\nsys.path.append('/more')\n"
        "def f():\n from pkg.sub import deep\n import driver, bare.one, extra\n"
        " __import__('late')\n",
        "a.py": "import app, blob, lazy\n",
        "lazy/__init__.py": "def __getattr__(name): return __import__(name, globals(), 0, 1, 1)\n",
        "lazy/part.py": "",
        "late.py": "",
        "pkg/__init__.py": "from . import near\n",
        "pkg/near.py": "",
        "pkg/far.py": "",
        "pkg/sub/__init__.py": "",
        "pkg/sub/deep.py": "from ..far import x\n",
        "bare/one.py": "",
        "lib/driver.py": "",
        "more/extra.py": "",
    }
    others = {"unused.py": "(", "pkg/unused.py": "", "etwire/__init__.py": "", "blob.mpy": b"M\6"}
    program = program_of(tmp_path, wanted | others)
    assert program.sources == wanted
    assert program.compiled == {"blob.mpy": b"M\6"}
    names = [program.module_name(p) for p in ("app.py", "lib/driver.py", "pkg/sub/__init__.py")]
    assert names == ["app", "driver", "pkg.sub"]


@pytest.mark.parametrize(
    "saved",
    [
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.encode("utf-32"),
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.replace("\n", "\r").encode(),
        TEXT.rstrip().encode(),
    ],
)
def test_reads_files_as_people_save_them(tmp_path, saved):
    assert program_of(tmp_path, {"app.py": saved}).sources == {"app.py": TEXT}


def test_follows_a_coding_line(tmp_path):
    text = "#!/bin/x\n# -*- coding: latin-1 -*-\n" + TEXT
    assert program_of(tmp_path, {"app.py": text.encode("latin-1")}).sources == {"app.py": text}


def test_mixed_indentation_is_read_as_micropython_reads_it(tmp_path):
    program = program_of(tmp_path, {"app.py": 'if 1:\n\ta = """\n\tx"""\n        b = 2\n'})
    assert program.sources["app.py"] == 'if 1:\n        a = """\n\tx"""\n        b = 2\n'


def test_syntax_that_only_micropython_takes_is_no_error(tmp_path):
    program = program_of(tmp_path, {"app.py": "import a\nprint(x for x in (), 1)\n", "a.py": ""})
    assert list(program.sources) == ["app.py", "a.py"]


@pytest.mark.parametrize(
    "content, message",
    [
        ("x = 1\ndef f(:\n", r"a\.py, line 2: syntax error"),
        ("x = 1\n\nreturn 3\n", r"a\.py, line 3: syntax error: 'return' outside"),
        ("match 1:\n case 1: pass\n", r"a\.py, line 1: syntax error: .* for MicroPython"),
        ("\nx = 'é'\n".encode("latin-1"), r"a\.py, line 2: this is not UTF-8"),
        ("x = 1\n".encode("utf-16-le"), r"a\.py is not Python source text"),
    ],
)
def test_errors_name_the_file_and_line(tmp_path, content, message):
    with pytest.raises(EtwireError, match=message):
        program_of(tmp_path, {"app.py": "import a\n", "a.py": content})
