import textwrap

import pytest

from support.links import NO_MOUNT


@pytest.fixture(params=[{}, NO_MOUNT], ids=["mounted", "unmounted"])
def boot(request):
    """The files that put a board on each of the two ways by which it loads a program."""
    return request.param


@pytest.fixture
def run(tmp_path, etwire_command):
    def run(board, sources, *flags):
        for name, text in sources.items():
            path = tmp_path / "project" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(textwrap.dedent(text).lstrip("\n"), "utf-8", newline="\n")
        script, output = tmp_path / "project/app.py", tmp_path / "out.etw"
        return etwire_command("run", script, "-p", board.port, "-o", output, *flags)

    return run
