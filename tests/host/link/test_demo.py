"""`etwire demo`, in the checkout and from an installed wheel."""

import os
import subprocess
import sys
import sysconfig
import venv

import pytest

from etwire_host import load, run_demo
from support import REPO, tool
from support.interpreters import UNIX
from support.links import labels_of


def check_files(folder):
    for name in ("digits.etw", "digits.etdp"):
        trace = load(folder / name)
        assert labels_of(trace).count("inference") == 20 and not trace.loss
        assert len(trace.values) == 100 and trace.values[0].tensors[0].data is not None


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The command, in an environment that has etwire's dependencies but not the checkout."""
    if sys.platform == "win32":
        pytest.skip("this environment is laid out for Unix")
    folder = tmp_path_factory.mktemp("installed")
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder]
    subprocess.run(build, cwd=REPO, check=True, capture_output=True)
    venv.create(folder / "venv")
    python = folder / "venv/bin/python"
    pip = [sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", "--no-index"]
    subprocess.run([*pip, *folder.glob("*.whl")], check=True, capture_output=True)
    packages = next(folder.glob("venv/lib/*/site-packages"))
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    search = subprocess.check_output(
        [python, "-c", "import sys; print(sys.path)"], cwd=folder, env={}
    )
    assert str(REPO / "host").encode() not in search
    return folder / "venv/bin/etwire"


@pytest.mark.parametrize("board", ["MicroPython (", "CPython, since there is no micropython"])
def test_the_wheel_runs_the_demo(installed, tmp_path, board):
    path = tool(UNIX.path).parent if board.startswith("Micro") else tmp_path
    done = subprocess.run(
        [installed, "demo"], cwd=tmp_path, env={"PATH": str(path)}, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    whole, cut = done.stdout.split("The same run with")
    assert f"digits on {board}" in whole and "run 19 read" in whole
    assert "\npool " in whole and "\nconv2 " in cut and "\npool " not in cut
    check_files(tmp_path / "etwire-demo")


def test_a_failure_of_the_capture_is_not_blamed_on_the_interpreter(tmp_path, monkeypatch):
    def fail(*arguments, **named):
        raise TypeError("the decoder broke")

    monkeypatch.setattr("etwire_host.wire.monitor.Monitor.top_spans", fail)
    with pytest.raises(TypeError, match="the decoder broke"):
        run_demo(tmp_path)


def test_a_socket_stands_in_where_there_are_no_pseudo_terminals(
    tmp_path, etwire_command, monkeypatch
):
    monkeypatch.delattr(os, "openpty", raising=False)
    status, out, _ = etwire_command("demo", "-o", tmp_path)
    assert status == 0 and "through socket://127.0.0.1:" in out
    check_files(tmp_path)
    status, _, err = etwire_command("demo", "-o", tmp_path)
    assert status == 1 and "--force" in err


@pytest.mark.skipif(sys.platform == "win32", reason="its interpreter is a shell script")
def test_a_broken_interpreter_is_named(tmp_path, etwire_command, monkeypatch):
    (tmp_path / "micropython").write_text("#!/bin/sh\necho SyntaxError: too old\nexit 1\n")
    (tmp_path / "micropython").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    status, _, err = etwire_command("demo", "-o", tmp_path / "out")
    assert status == 1 and "micropython could not run the demo (SyntaxError: too old)" in err
