"""Faults of memory and timing, through `etwire profile` on MicroPython for unix."""

import os

import pytest

from support import memory_answers as answers
from support import tool

pytestmark = pytest.mark.parametrize("mode", ["sample", "totals", "trace"])
SMALL = "sim:256K"


@pytest.fixture(autouse=True)
def micropython_on_path(monkeypatch):
    monkeypatch.setenv("PATH", str(tool("micropython/bin")), prepend=os.pathsep)


def test_a_leak_is_named_and_garbage_is_not(mode):
    answers.check_leak("sim", mode)


def test_a_leak_into_a_main_loops_locals_is_named(mode):
    answers.check_local_leak("sim", mode)


def test_a_cache_that_levels_off_is_no_leak(mode):
    answers.check_health("sim", mode)


@pytest.mark.parametrize("memory", [False, True])
def test_a_fragmented_heap_is_told(mode, memory):
    answers.check_fragmentation(SMALL, mode, memory)


@pytest.mark.parametrize("memory", [False, True])
def test_a_full_heap_is_told(mode, memory):
    answers.check_full_heap(SMALL, mode, memory)


def test_a_built_in_module_in_sys_modules_does_not_hide_the_error(mode):
    answers.check_error_is_kept(SMALL, mode)


@pytest.mark.parametrize("where", answers.SURVIVED)
def test_a_memory_error_that_the_program_survives_is_told(mode, where):
    answers.check_survived_error("sim", mode, where)


def test_collections_are_shown_as_such(mode):
    answers.check_collections("sim", mode)


def test_a_main_loops_longest_round_is_explained(mode):
    _, row = answers.check_slow_round("sim", mode)
    causes = [each["causes"][0]["name"] for each in row["worst"] if each["causes"]]
    assert "slow_save.save" in causes  # A loaded machine may hold up another round for longer.
