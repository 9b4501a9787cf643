"""Faults of memory and timing, through `etwire profile`. Sizes suit a heap of about 200 kB."""

import pytest

from support import memory_answers as answers


@pytest.fixture(params=["sample", "totals", "trace"])
def mode(request, board):
    if request.param == "sample" and board.firmware.name == "circuitpython":
        pytest.skip("CircuitPython cannot sample")
    return request.param


def test_a_leak_is_named_and_garbage_is_not(board, mode):
    answers.check_leak(board.port, mode)


def test_each_function_is_charged_its_own_garbage(board, mode):
    if mode == "sample":
        pytest.skip("its shares are by chance, and need a longer run")
    _, figures = answers.profiled(board.port, "garbage", mode, memory=True)
    sizes = {row["name"]: row["total_bytes"] for row in figures["garbage"]}
    answers.check_garbage(sizes, "garbage", block=32 if "linux" in board.firmware.machine else 16)


def test_a_leak_into_a_main_loops_locals_is_named(board, mode):
    answers.check_local_leak(board.port, mode)


def test_a_leak_is_named_when_the_program_is_nearly_always_deep_in_calls(board):
    opening, figures = answers.profiled(board.port, "deep_leak", "totals", memory=True)
    assert opening.startswith("Memory leaks into deep_leak.log.rows")
    assert answers.named(figures["functions"], "deep_leak.leaf")["calls"] == 18_000


def test_a_cache_that_levels_off_is_no_leak(board, mode):
    answers.check_health(board.port, mode)


def test_a_fragmented_heap_is_told(board, mode):
    answers.check_fragmentation(board.port, mode)


def test_a_full_heap_is_told(board, mode):
    is_circuitpython = board.firmware.name == "circuitpython"
    answers.check_full_heap(board.port, mode, is_circuitpython=is_circuitpython)


def test_a_built_in_module_in_sys_modules_does_not_hide_the_error(board, mode):
    answers.check_error_is_kept(board.port, mode)


def test_collections_open_the_report_and_leave_the_function_that_they_hit(board, mode):
    figures = answers.check_collections(board.port, mode)
    assert "Garbage collection paused" in " ".join(figures["headlines"][:3])
    control = answers.named(figures["functions"], "gc_pause.control")
    assert control["total_ns"] - control["self_ns"] > figures["collections"]["total_ns"] / 2


def test_a_main_loops_longest_round_is_explained(board, mode):
    opening, _ = answers.check_slow_round(board.port, mode)
    assert "The loop at slow_save.py:12 stutters" in opening and ".save" in opening


def test_a_late_callback_is_blamed_on_the_collection(board, mode):
    if board.firmware.name == "circuitpython" or "RP2" not in board.firmware.machine:
        pytest.skip("this program needs the virtual timers of MicroPython for RP2")
    opening, figures = answers.profiled(board.port, "jitter", mode)
    assert "jitter.on_tick stutters" in opening and "garbage collection" in opening
    row = answers.named(figures["intervals"], "jitter.on_tick")
    assert 4.5e6 < row["p50_ns"] < 5.5e6 and row["max_ns"] > 8e6


@pytest.mark.parametrize("where", ["task", "callback", "handler"])
def test_a_memory_error_that_the_program_survives_is_told(board, mode, where):
    if board.firmware.name == "circuitpython" and where != "handler":
        pytest.skip("it has no callbacks, and its asyncio is a library that may not be installed")
    answers.check_survived_error(board.port, mode, where)


def test_allocating_in_a_hard_interrupt_is_told(board, mode):
    if "RP2" not in board.firmware.machine:
        pytest.skip("this program needs the hard timers of MicroPython for RP2")
    opening, figures = answers.profiled(board.port, "in_interrupt", mode, memory=mode == "sample")
    assert opening.startswith("MemoryError in in_interrupt.on_tick (in_interrupt.py:4)")
    assert figures["memory_error"]["cause"] == "locked"
