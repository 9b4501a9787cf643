"""The manual's examples that need no board are run as they are written."""

import re
import runpy
import shlex

import pytest

from etwire_host.cli.main import COMMANDS, build_parser
from etwire_host.wire.decoder import decode
from support import REPO
from support.interpreters import CPYTHON, UNIX

PAGES = [REPO / "README.md", *sorted((REPO / "docs").rglob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.S)


def commands(page):
    lines = "".join(blocks(page, "(?:sh)?")).splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("etwire ")]


@pytest.mark.parametrize("name", ["README.md", "docs/device-api.md", "docs/filtering.md"])
def test_device_examples_run_on_micropython(name):
    examples = [code for code in blocks(REPO / name, "python") if "import etwire\n" in code]
    assert examples
    for code in examples:
        (boot,) = decode(UNIX.run(code)).boots
        assert not boot.errors


def test_the_tour_runs(tmp_path, monkeypatch, etwire_command):
    page = REPO / "docs" / "cli.md"
    monkeypatch.chdir(tmp_path)
    assert [etwire_command(*words)[0] for words in commands(page)] == [0] * 8
    for code in blocks(page, "python"):
        (tmp_path / "example.py").write_text(code)
        assert len(runpy.run_path("example.py")["trace"].spans) > 100


def test_every_command_in_the_manual_parses():
    found = [words for page in PAGES for words in commands(page)]
    assert {words[0] for words in found} >= COMMANDS.keys() - {"config"}
    for words in found:
        build_parser(words[0]).parse_args(words)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(REPO).as_posix())
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_help_does_not_import_numpy():
    program = """
        import json, sys
        from etwire_host.cli.main import main
        try:
            main(["--help"])
        except SystemExit:
            print(json.dumps("numpy" in sys.modules))
    """
    assert not CPYTHON.result(program, libraries=[REPO / "device", REPO / "host"])
