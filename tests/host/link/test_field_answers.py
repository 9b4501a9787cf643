"""Hangs, crashes and resets, through `etwire profile` on MicroPython for unix."""

import os

import pytest

from support import field_answers as answers
from support import tool

pytestmark = pytest.mark.parametrize("mode", ["sample", "totals", "trace"])


@pytest.fixture(autouse=True)
def micropython_on_path(monkeypatch):
    monkeypatch.setenv("PATH", str(tool("micropython/bin")), prepend=os.pathsep)


def test_the_stack_before_a_reset_opens_the_report(mode):
    watcher = answers.check_hang("sim", mode)
    assert [line for line in watcher.notices if "in hang.wait_for_modem (hang.py:5)" in line]


def test_the_stack_before_a_watchdog_bites_opens_the_report(mode):
    answers.check_watchdog("sim", mode)


@pytest.mark.parametrize("name", answers.STUCK)
def test_a_stuck_program_is_named_live_and_in_the_report(name, mode):
    answers.check_stuck("sim", name, mode)


def test_a_brief_function_that_never_returns_is_named(mode):
    answers.check_brief_function("sim", mode)


def test_a_crash_opens_the_report(mode):
    answers.check_crash("sim", mode)


@pytest.mark.parametrize("name", answers.HEALTHY)
def test_a_healthy_program_gets_no_finding(name, mode):
    answers.check_health("sim", name, mode)


def test_a_cycle_loses_nothing(mode):
    answers.check_one_cycle("sim", "sleep_cycle", mode)
