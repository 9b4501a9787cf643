"""Hangs, crashes and resets, through `etwire profile`."""

import pytest

from support import field_answers as answers


@pytest.fixture(params=["sample", "totals", "trace"])
def mode(request, board):
    if request.param == "sample" and board.firmware.name == "circuitpython":
        pytest.skip("CircuitPython cannot sample")
    return request.param


@pytest.fixture
def micropython(board):
    if board.firmware.name == "circuitpython":
        pytest.skip("this program is for MicroPython")


@pytest.mark.parametrize("name", ["polls", "catches", "spins"])
def test_a_stuck_program_is_named_live_and_in_the_report(board, name, mode):
    answers.check_stuck(board.port, name, mode)


def test_a_crash_opens_the_report(board, mode):
    answers.check_crash(board.port, mode)


@pytest.mark.parametrize("name", ["main_loop", "naps"])
def test_a_healthy_program_gets_no_finding(board, name, mode):
    answers.check_health(board.port, name, mode)


def test_a_cycle_loses_nothing(board, mode):
    is_circuitpython = board.firmware.name == "circuitpython"
    answers.check_one_cycle(board.port, "reloads" if is_circuitpython else "sleep_cycle", mode)


def test_the_stack_before_a_reset_opens_the_report(board, micropython, mode):
    answers.check_hang(board.port, mode)


def test_the_stack_before_a_watchdog_bites_opens_the_report(board, micropython, mode):
    answers.check_watchdog(board.port, mode)


def test_the_cause_of_the_reset_is_recorded(board, mode):
    _, figures, _ = answers.profiled(board.port, "crashes", mode)
    assert figures["boots"][0]["firmware_cause"] and figures["boots"][0]["reset_cause"]
