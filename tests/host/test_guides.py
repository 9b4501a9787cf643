"""The tutorial and the guides are followed step by step, on the simulated board.

A page's programs are saved under the name in their first line, and its commands are run in order.
Times differ from run to run, so the output that a page shows is checked by its key words: the
pattern here must match both that output and the real one. A block with no language needs a person
at the board, and is passed over.
"""

import os
import re
import shlex
import shutil

import pytest

from support import DATA, REPO, tool

DOCS = REPO / "docs"
KEY_WORDS = {
    "tutorial.md": [
        r"app\.checksum \(app\.py:\d+\) takes the most time",
        r"app\.checksum .* faster",
    ],
    "guides/slow.md": [r"busiest line is display\.py:8"],
    "guides/out-of-memory.md": [r"(?i)fragmented", r"leaks into logger\.log\.rows"],
    "guides/hangs.md": [r"stuck in uploader\.wait_for_modem", r"awake for .* beacon\.join_network"],
    "guides/layers.md": [
        r"slowest layer is hidden",
        r"slowest layer is wide",
        r"second \(.*?\) adds the most error",
    ],
    "guides/ci.md": [r"bench\.average .* slower"],
}
PORTS = {"guides/out-of-memory.md": "sim:256K"}


def save(code):
    """`# app.py` starts a file, and `# app.py, in place of f` replaces the function f in it."""
    name, function = re.match(r"# (\S+\.py)(?:, in place of (\w+))?\n", code).groups()
    if function:
        with open(name) as file:
            old = rf"def {function}\(.*\n(?:    .*\n)+"
            code, count = re.subn(old, lambda _: code.partition("\n")[2], file.read())
        assert count == 1
    with open(name, "w") as file:
        file.write(code)


def test_every_guide_is_followed():
    guides = {f"guides/{page.name}" for page in (DOCS / "guides").iterdir()}
    assert KEY_WORDS.keys() == {"tutorial.md", *guides}


@pytest.mark.parametrize("name", KEY_WORDS)
def test_a_guide_works_as_written(name, tmp_path, monkeypatch, etwire_command):
    shutil.copytree(DATA / "models" / "chain_int8_bad", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(tool("micropython/bin")), prepend=os.pathsep)
    monkeypatch.setenv("ETWIRE_PORT", PORTS.get(name, "sim"))
    patterns, printed = list(KEY_WORDS[name]), ""
    for language, text in re.findall(r"```(\w*)\n(.*?)```", (DOCS / name).read_text(), re.S):
        if language == "python":
            save(text)
        elif language == "sh":
            for line in text.splitlines():
                status, printed, errors = etwire_command(*shlex.split(line, comments=True)[1:])
                stated = re.search(r"# exits with (\d)", line)
                assert status == (int(stated[1]) if stated else 0), f"{line}\n{printed}{errors}"
        elif language == "text":
            pattern = patterns.pop(0)
            assert re.search(pattern, " ".join(printed.split())), printed
            assert re.search(pattern, " ".join(text.split())), text
    assert not patterns
