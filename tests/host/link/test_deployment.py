"""`etwire deploy`, `fetch` and `restore`, on MicroPython for unix."""

import time

import pytest

from etwire_host import Options, deploy, load
from etwire_host.wire.decoder import decode
from support import field_answers as answers
from support import tool
from support.sim_board import SimBoard
from support.wine.bridge import run_linux_program

MODES = ["sample", "totals", "trace"]
OWN = {"main.py": "print('mine')\r\n", "settings.json": "{}", "lib/driver.py": "# \xe9\n"}
ENDLESS = """\
import time
import driver
while True:
    driver.step()
    time.sleep(0.002)
"""


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def everything(board):
    folders = {path for path in board.root.rglob("*") if path.is_dir()}
    times = {name: (board.root / name).stat().st_mtime_ns for name in board.files()}
    return board.files(), folders, times


def log_size(board):
    return sum(path.stat().st_size for path in board.root.glob("etwire-log/log.etw*"))


@pytest.fixture
def fetched(tmp_path, etwire_command):
    def fetch(board, *flags):
        path = tmp_path / "field.etw"
        status, _, error = etwire_command("fetch", "-p", board.port, "-o", path, "--force", *flags)
        assert status == 0, error
        return answers.figures_of(load(path))

    return fetch


def deployed(board, name, **settings):
    """Returns once the program has started by itself."""
    deploy(answers.PROGRAMS / f"{name}.py", Options(port=board.port, timeout=60), **settings)
    wait_for(lambda: (board.root / "etwire-log/log.etw").exists())


@pytest.mark.parametrize("mode", MODES)
def test_each_cycle_is_whole_and_the_boards_files_come_back(
    tmp_path, fetched, etwire_command, mode
):
    with SimBoard(tmp_path, OWN, keeps_port=True) as board:
        before = everything(board)
        deployed(board, "sleep_cycle", mode=mode)
        boots = board.boots
        wait_for(lambda: board.boots >= boots + 4)
        cycles = answers.check_cycles(fetched(board), "sleep_cycle", 3)
        assert cycles[1]["reset_cause"] == "software"
        status, output, error = etwire_command("restore", "-p", board.port)
        assert status == 0 and output.startswith("restored main.py"), error
        assert everything(board) == before


@pytest.mark.parametrize("mode", MODES)
def test_the_log_names_where_the_watchdog_bit(tmp_path, fetched, mode):
    with SimBoard(tmp_path, keeps_port=True) as board:
        deployed(board, "watchdog", mode=mode)
        boots = board.boots
        wait_for(lambda: board.boots > boots)
        size = log_size(board)
        wait_for(lambda: log_size(board) > size)
        figures = fetched(board)
    opening = " ".join(figures["headlines"][:2])
    assert "in watchdog.drain (watchdog.py:" in opening and "the watchdog reset the" in opening
    assert figures["last_seen"][0]["next_cause"] == figures["boots"][1]["reset_cause"] == "watchdog"


def test_a_stack_that_nothing_follows_survives_a_power_cut(tmp_path, fetched):
    with SimBoard(tmp_path) as board:
        deployed(board, "blocks", commit_seconds=0.5)
        wait_for(lambda: decode((board.root / "etwire-log/log.etw").read_bytes()))
        time.sleep(2)
        size = log_size(board)
        board.hard_reset()
        wait_for(lambda: log_size(board) > size)
        first = fetched(board)["last_seen"][0]
    assert (first["ending"], first["next_cause"]) == ("cut off", "power on")
    assert first["stack"][-1] == {"name": "blocks.receive", "file": "blocks.py", "line": 3}


def test_the_boards_own_program_gets_a_log_that_keeps_the_newest(tmp_path, fetched, etwire_command):
    files = {"main.py": ENDLESS, "lib/driver.py": "def step():\n    return sorted(range(9))\n"}
    with SimBoard(tmp_path, files) as board:
        before = everything(board)
        status, output, error = etwire_command(
            "deploy", "-p", board.port, "--mode", "trace", "--size", "8K"
        )
        assert status == 0 and "the last 5 s at most" in output, error
        old = board.root / "etwire-log/log.etw.old"
        wait_for(old.exists)
        wait_for(lambda: old.exists() and decode(old.read_bytes()).boots[0].frames_before_capture)
        figures = fetched(board)
        assert 0 < log_size(board) <= 8192
        assert "driver.step" in [row["name"] for row in figures["functions"]]
        assert figures["last_seen"][0]["ending"] == "interrupted"
        assert etwire_command("deploy", "-p", board.port)[2].count("deployed there already") == 1
        kept = tmp_path / "last.etw"
        assert etwire_command("restore", "-p", board.port, "-o", kept)[0] == 0
        assert everything(board) == before and len(load(kept).spans)


@pytest.mark.parametrize(
    "arguments, complaint",
    [
        (["fetch", "-o", "x.etw"], "nothing is deployed"),
        (["restore"], "nothing is deployed"),
        (["deploy"], "has no main.py"),
        (["deploy", "--size", "1K"], "give 8K or more"),
        (["deploy", "--size", "lots"], "is no size"),
        (["deploy", "--commit", "-1"], "give 0 to"),
        (["deploy", "missing.py"], "missing.py"),
    ],
)
def test_a_mistake_changes_nothing(tmp_path, monkeypatch, etwire_command, arguments, complaint):
    monkeypatch.chdir(tmp_path)
    with SimBoard(tmp_path) as board:
        status, _, error = etwire_command(*arguments, "-p", board.port)
        assert status and complaint in error and board.files() == {}


@pytest.mark.parametrize("mode", ["totals", "trace"])
def test_every_call_before_a_reset_is_in_the_log(tmp_path, fetched, mode):
    with SimBoard(tmp_path, keeps_port=True) as board:
        deployed(board, "field_log", mode=mode)
        boots = board.boots
        wait_for(lambda: board.boots > boots)
        fetched(board)
    first = answers.figures_of(load(tmp_path / "field.etw", boot=1))
    assert {row["name"]: row["calls"] for row in first["functions"]}["field_log.step"] == 100
    assert first["sources"][0]["missing"] == []


def test_a_drive_is_deployed_to_fetched_from_and_restored(tmp_path, etwire_command):
    """MicroPython for unix runs the drive's files, in place of a CircuitPython board."""
    drive = tmp_path / "CIRCUITPY"
    drive.mkdir()
    own = {"boot_out.txt": "Adafruit CircuitPython 10.2.1 on 2026-01-01; Pico\n", "code.py": "1\n"}
    for name, text in own.items():
        (drive / name).write_text(text)
    script = tmp_path / "app.py"
    script.write_text("import time\ndef step():\n    time.sleep(0.01)\nfor _ in range(7): step()\n")
    status, _, error = etwire_command("deploy", script, "--drive", drive)
    assert status == 0 and "eject the drive" in error
    search = {"MICROPYPATH": f":{drive / 'lib'}", "PYTHONPATH": str(drive / "lib")}
    command = [tool("micropython/bin/micropython"), "code.py"]
    done = run_linux_program(command, cwd=drive, env=search)
    assert done.returncode == 0, done.stdout + done.stderr
    assert etwire_command("fetch", "--drive", drive, "-o", tmp_path / "log.etw")[0] == 0
    rows = answers.figures_of(load(tmp_path / "log.etw"))["functions"]
    assert {row["name"]: row["calls"] for row in rows}["app.step"] == 7
    assert etwire_command("restore", "--drive", drive)[0] == 0
    assert {path.name: path.read_text() for path in drive.iterdir()} == own
