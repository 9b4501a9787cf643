"""A pytest plug-in for Windows: a test that needs what only Unix has is skipped.

That holds only where the test's own code asks for it. If etwire does, the test fails.
"""

import re
import traceback
from functools import cache
from pathlib import Path

import pytest

from etwire_host.boards import compiler
from support import REPO

_UNIX_ONLY = re.compile(
    r"No module named '(termios|fcntl|resource)'"
    r"|module '(os|signal|time|select)'.* has no attribute '\w+'"
    r"|Unsupported signal"
)


def _skip_if_for_unix(error):
    while error.__cause__:
        error = error.__cause__
    files = [Path(frame.filename) for frame in traceback.extract_tb(error.__traceback__)]
    ours = [file for file in files if file.is_relative_to(REPO) and ".toolchain" not in file.parts]
    if (found := _UNIX_ONLY.search(str(error))) and ours[-1].is_relative_to(REPO / "tests"):
        pytest.skip(f"it needs Unix: {found[0]}", allow_module_level=True)


@pytest.fixture(autouse=True)
def _no_simulated_board(monkeypatch):
    def skip():
        pytest.skip("-p sim needs Unix")

    monkeypatch.setattr("etwire_host.boards.simulated._interpreter", skip)


@pytest.fixture(autouse=True, scope="session")
def _compile_each_module_once():
    """Wine is slow to start a process, and each install would start mpy-cross a hundred times."""
    run = cache(compiler._run)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(compiler, "_run", lambda *given: run(*given[:-1], tuple(given[-1])))
        yield


class _Module(pytest.Module):
    def collect(self):
        try:
            return super().collect()
        except Exception as error:
            _skip_if_for_unix(error)
            raise


def pytest_pycollect_makemodule(module_path, parent):
    return _Module.from_parent(parent, path=module_path)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    try:
        return (yield)
    except Exception as error:
        _skip_if_for_unix(error)
        raise
