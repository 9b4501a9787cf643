"""The port `sim`."""

import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest
import serial

from etwire_host import Options, load
from etwire_host.boards import simulated_ctrl_c
from etwire_host.boards.repl import Repl
from support import tool
from support.interpreters import OLDEST, UNIX
from support.links import etwire_process, labels_of, wait_until
from support.sim_board import SimBoard

SCRIPT = "import etwire\nwith etwire.Tracer() as t, t.span('s'):\n    print(len(bytes(300000)))\n"


@pytest.fixture(autouse=True)
def on_path(monkeypatch, tmp_path):
    if sys.platform == "win32":
        pytest.skip("the simulated board needs Unix")
    monkeypatch.setenv("PATH", str(tool(UNIX.path).parent))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "app.py").write_text(SCRIPT)


def test_run_needs_no_flash_and_leaves_nothing_behind(tmp_path, etwire_command):
    assert etwire_command("run", "app.py", "-p", "sim", "-o", "a.etw")[:2] == (0, "300000\n")
    assert labels_of(load("a.etw")) == ["s"]
    assert {path.name for path in tmp_path.iterdir()} == {"app.py", "a.etw"}
    assert "etwire-sim" not in [each.name for each in threading.enumerate()]


def test_the_heap_has_the_size_that_is_named(etwire_command):
    status, _, err = etwire_command("run", "app.py", "-p", "sim:256K", "-o", "a.etw")
    assert status == 1 and "MemoryError" in err


def test_a_folder_keeps_the_boards_files(tmp_path, etwire_command):
    (tmp_path / "board").mkdir()
    (tmp_path / "board/main.py").write_text(SCRIPT)
    assert "forgets its files" in etwire_command("flash", "-p", "sim")[2]
    assert etwire_command("flash", "-p", "sim:board")[::2] == (0, "")
    assert etwire_command("capture", "-p", "sim:1M:board", "-o", "a.etw")[0] == 0
    assert labels_of(load("a.etw")) == ["s"]


@pytest.mark.skipif(sys.platform != "linux", reason="it finds the process through /proc")
def test_it_does_not_outlive_a_command_that_is_killed(tmp_path):
    (tmp_path / "app.py").write_text("print('spinning')\nwhile True: pass\n")
    with etwire_process("run", "app.py", "-p", "sim", "-o", "a.etw") as process:
        assert process.stdout.readline() == "spinning\n"
        tasks = Path(f"/proc/{process.pid}/task")
        (board,) = (pid for each in tasks.glob("*/children") for pid in each.read_text().split())

    def has_ended():
        try:
            return "zombie" in Path(f"/proc/{board}/status").read_text()
        except OSError:
            return True

    wait_until(has_ended)


def test_capture_says_how_to_give_it_a_program(etwire_command):
    status, _, err = etwire_command("capture", "-p", "sim", "-o", "a.etw")
    assert status == 2 and "sim:FOLDER" in err


@pytest.mark.parametrize("port", ["sim:", "sim:lots", "sim:1K", "sim:9999M", "sim:64K:nowhere"])
def test_a_bad_name_is_explained(port, etwire_command):
    status, _, err = etwire_command("flash", "-p", port)
    assert status == 2 and port in err and "give " in err


def test_it_says_how_to_get_micropython(tmp_path, monkeypatch, etwire_command):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "conda-forge micropython" in etwire_command("flash", "-p", "sim")[2]
    monkeypatch.setenv("PATH", str(tool(OLDEST.path).parent))
    assert "1.27 or later" in etwire_command("flash", "-p", "sim")[2]


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere Ctrl-C is a signal")
@pytest.mark.parametrize(
    "work", ["gc.collect()", "exec('x = [1.5] * 9')", "time.sleep(999)", "sys.stdin.read(1)"]
)
def test_ctrl_c_leaves_the_interpreter_whole_wherever_it_strikes(work):
    with Repl.connect(Options(port="sim:256K", timeout=60)) as repl:
        for _ in range(5):
            link = repl.start(f"import gc, sys, time\nprint('in')\nwhile True: {work}")
            assert link.readline() == b"in\r\n"
            link.write(b"\x03")
            link.read_until(b"\x04")
            traceback = link.read_until(b"\x04")
            assert b"KeyboardInterrupt" in traceback and traceback.count(b"<stdin>") == 1
            assert repl.eval("len([0] * 500)") == 500


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere it may restart the board")
def test_ctrl_c_never_strikes_the_start_up(tmp_path):
    for turn in range(40):
        with SimBoard(tmp_path / str(turn)) as board, serial.Serial(board.port, timeout=60) as link:
            heard = b""
            while b">>> " not in heard:
                link.write(b"\x03")
                heard += link.read(link.in_waiting)
            assert b"KeyboardInterrupt" not in heard and board.boots == 1


def test_ctrl_c_works_without_linuxs_view_of_signals(monkeypatch):
    monkeypatch.setattr(simulated_ctrl_c, "sys", SimpleNamespace(platform="darwin"))
    with Repl.connect(Options(port="sim")) as repl:
        link = repl.start("print('in')\nwhile True: pass")
        assert link.readline() == b"in\r\n"
        repl.interrupt()
        assert link.read_until(b"KeyboardInterrupt").endswith(b"KeyboardInterrupt")


def test_a_board_without_the_package_runs_an_instrumented_program(tmp_path, etwire_command):
    script, capture = tmp_path / "app.py", tmp_path / "app.etw"
    script.write_text("def step():\n    return sorted(range(9))\nstep()\n")
    status, _, error = etwire_command("run", script, "-p", "sim", "-o", capture, "--instrument")
    assert status == 0, error
    assert "app.step" in etwire_command("report", capture)[1]
