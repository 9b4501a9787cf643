"""The commands on Python for Windows, under Wine, with the simulated board on a COM port."""

import re
import subprocess

import pytest

from etwire_host import load
from etwire_host.core.resources import EXAMPLES
from support.links import ENDLESS, board_with_package, labels_of
from support.sim_board import SimBoard
from support.wine.bridge import ComPort
from support.wine.python import on_windows, start, wine_running

PATIENCE = 300  # Wine's first start makes its folders
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "encoding": "cp1252"}


def finished(process):
    with process:
        try:
            out, err = process.communicate(timeout=PATIENCE)
        finally:
            process.kill()
    return process.returncode, out, re.sub(r"(?m)^wine: .*\n", "", err)


@pytest.fixture(scope="module", autouse=True)
def wine():
    with wine_running():
        yield


@pytest.fixture
def etwire(tmp_path):
    return lambda *words: finished(start("-m", "etwire_host", *words, cwd=tmp_path, **PIPES))


def test_the_demo_and_what_reads_it(tmp_path, etwire):
    status, out, err = etwire("demo")
    assert (status, err) == (0, "") and "run 19 read" in out
    assert labels_of(load(tmp_path / "etwire-demo/digits.etdp")).count("inference") == 20
    assert "conv2" in etwire("report", r"etwire-demo\digits.etw")[1]


def test_flash_then_run(tmp_path, etwire):
    with SimBoard(tmp_path) as board:
        com = ComPort(board.port)
        status, out, err = etwire("flash", "-p", com.name)
        assert status == 0 and ".mpy" in out and "it imports" in out, err
        status, out, err = etwire(
            "run", on_windows(EXAMPLES / "digits.py"), "-p", com.name, "-o", "a.etw"
        )
    assert status == 0 and len(out.splitlines()) == 20, err
    assert labels_of(load(tmp_path / "a.etw")).count("inference") == 20


def test_profile_needs_no_flash(tmp_path, etwire):
    with SimBoard(tmp_path) as board:
        com = ComPort(board.port)
        script = on_windows(EXAMPLES / "digits.py")
        status, out, err = etwire("profile", script, "-p", com.name, "--mode", "totals")
    assert status == 0 and "digits.<module>" in out, err


def test_a_program_saved_on_windows_gets_its_modules_and_files(tmp_path, etwire):
    files = {
        "app.py": "import pkg.part\r\nprint(open('data/a.txt').read())\r\npkg.part.fail()\r\n",
        "lib/pkg/part.py": "\ufeff# é\r\ndef fail():\r\n    1 / 0\r\n",
        "data/a.txt": "é",
    }
    for name, text in files.items():
        (tmp_path / "app" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "app" / name).write_bytes(text.encode())
    with board_with_package(tmp_path) as board:
        com = ComPort(board.port)
        status, out, err = etwire("run", r"app\app.py", "-p", com.name, "-o", "a.etw")
    assert status == 1 and out.startswith("é\n") and '"lib/pkg/part.py", line 3' in out, err


def test_a_capture_outlives_a_closed_pipe(tmp_path):
    with board_with_package(tmp_path, {"main.py": ENDLESS + "        print('text')"}) as board:
        com = ComPort(board.port)
        words = "capture", "-p", com.name, "-o", "a.etw", "--runs", 500
        process = start("-m", "etwire_host", *words, "--duration", 60, cwd=tmp_path, **PIPES)
        process.stdout.readline()
        process.stdout.close()
        status, _, err = finished(process)
    assert status == 0, err
    assert len(load(tmp_path / "a.etw").spans) >= 500


@pytest.mark.parametrize(
    ("words", "told"),
    [
        (["flash", "-p", "COM99"], "there is no port COM99"),
        (["flash", "-p", "sim"], "WSL"),
        (["flash"], "no board is attached"),
    ],
)
def test_what_cannot_work_is_explained(words, told, etwire):
    status, _, err = etwire(*words)
    assert status == 1 and told in err
