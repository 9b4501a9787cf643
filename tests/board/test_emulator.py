"""The emulator itself, whose cycle counts the benchmarks rest on."""

import json
import subprocess
from pathlib import Path

import pytest

import support


def test_the_quick_interpreter_does_what_the_library_does(pytestconfig):
    if not pytestconfig.getoption("--uf2"):
        pytest.skip("the board is not emulated")
    check = Path(support.__file__).with_name("emulator_thumb_check.mjs")
    command = [support.tool("node/bin/node"), check, support.tool("emulator/node_modules/rp2040js")]
    found = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert found["differences"] == [] and found["taken"] > 350_000
