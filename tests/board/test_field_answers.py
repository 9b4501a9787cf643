"""Hangs, crashes and resets, through `etwire profile`."""

import time
from contextlib import nullcontext, suppress

import pytest
import serial

from etwire_host import Options, deploy, load, restore
from etwire_host.boards.repl import Repl
from support import field_answers as answers
from support.emulator import EmulatedPico

WAKES = "\nprint('woke')\njoin_"
LIST_FILES = """\
import os
def show(folder):
    for name in sorted(os.listdir(folder)):
        path = folder.rstrip('/') + '/' + name
        mode, _, _, _, _, _, size, _, changed, _ = os.stat(path)
        print(path, show(path) if mode & 0x4000 else (size, changed))
show(os.getcwd())
"""


@pytest.fixture(params=["sample", "totals", "trace"])
def mode(request, board):
    if request.param == "sample" and board.firmware.name == "circuitpython":
        pytest.skip("CircuitPython cannot sample")
    return request.param


@pytest.fixture
def micropython(board):
    if board.firmware.name == "circuitpython":
        pytest.skip("this program is for MicroPython")


@pytest.fixture
def circuitpython(board):
    if board.firmware.name != "circuitpython":
        pytest.skip("this program is for CircuitPython")


@pytest.mark.parametrize("name", ["polls", "catches", "spins"])
def test_a_stuck_program_is_named_live_and_in_the_report(board, name, mode):
    answers.check_stuck(board.port, name, mode)


@pytest.mark.parametrize("name", ["awaits", "deadlock"])
def test_a_stuck_task_is_named(board, micropython, name, mode):
    answers.check_stuck(board.port, name, mode)


def test_a_brief_function_that_never_returns_is_named(board, mode):
    answers.check_brief_function(board.port, mode)


def test_a_crash_opens_the_report(board, mode):
    answers.check_crash(board.port, mode)


@pytest.mark.parametrize("name", ["main_loop", "naps"])
def test_a_healthy_program_gets_no_finding(board, name, mode):
    answers.check_health(board.port, name, mode)


def test_a_cycle_loses_nothing(board, mode):
    is_circuitpython = board.firmware.name == "circuitpython"
    answers.check_one_cycle(board.port, "reloads" if is_circuitpython else "sleep_cycle", mode)


def test_a_cycle_with_alarms_loses_nothing(board, circuitpython, mode, pytestconfig):
    uf2 = pytestconfig.getoption("--uf2")
    # An emulated board does not answer again after this sleep, so the test gets one of its own.
    with EmulatedPico(uf2, {"lib/empty": b""}) if uf2 else nullcontext(board) as own:
        answers.check_one_cycle(own.port, "alarms", mode)


def test_a_light_sleep_is_waiting_and_no_hang(board, circuitpython, mode):
    result, figures, watcher = answers.profiled(board.port, "dozes", mode)
    assert result.failure is None and figures["sources"][0]["missing"] == []
    assert figures["last_seen"] == [] and not any(each.is_stuck for each in watcher.statuses)
    assert 5e9 < figures["profile"]["waiting_ns"] < 9e9
    assert [row["calls"] for row in figures["functions"] if row["name"] == "dozes.measure"] == [2]


def test_the_stack_before_a_reset_opens_the_report(board, micropython, mode):
    answers.check_hang(board.port, mode)


def test_the_stack_before_a_watchdog_bites_opens_the_report(board, micropython, mode):
    answers.check_watchdog(board.port, mode)


def test_the_cause_of_the_reset_is_recorded(board, mode):
    _, figures, _ = answers.profiled(board.port, "crashes", mode)
    assert figures["boots"][0]["firmware_cause"] and figures["boots"][0]["reset_cause"]


def wait_for_cycles(path, count):
    """A reset may take the port away for a moment."""
    deadline = time.monotonic() + 300
    while count:
        assert time.monotonic() < deadline
        with suppress(OSError), serial.Serial(path, timeout=10) as port:
            while count and port.read_until(b"woke").endswith(b"woke"):
                count -= 1


def test_a_deployed_program_logs_its_cycles_and_leaves_no_trace(board, mode, tmp_path):
    options = Options(port=board.port, timeout=120)
    name = "reloads" if board.firmware.name == "circuitpython" else "sleep_cycle"
    with Repl.connect(options) as repl:
        if name == "reloads":
            repl.exec("import storage\nstorage.remount('/', readonly=False)")
        before = repl.exec(LIST_FILES)
    script = tmp_path / f"{name}.py"
    text = (answers.PROGRAMS / script.name).read_text().replace("\njoin_", WAKES, 1)
    script.write_text(text)
    deploy(script, options, mode=mode)
    try:
        wait_for_cycles(board.port, 4)
    finally:
        restore(options, path=tmp_path / "field.etw")
    figures = answers.figures_of(load(tmp_path / "field.etw"))
    cycles = answers.check_cycles(figures, name, 3)
    assert cycles[-1]["reset_cause"] in ("software", "reload", "soft reset")
    with Repl.connect(options) as repl:
        assert repl.exec(LIST_FILES) == before
