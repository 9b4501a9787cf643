"""The host's packages import each other in the order that pyproject.toml gives."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def lint_imports(host):
    command = [Path(sys.executable).with_name("lint-imports"), "--no-cache"]
    environment = os.environ | {"PYTHONPATH": str(host)}
    return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)


def test_imports_follow_the_order_and_form_no_cycle():
    result = lint_imports(ROOT / "host")
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize(
    ("module", "line"),
    [
        ("core/text.py", "from ..model import columns"),
        ("model/columns.py", "from . import trace"),
        ("loose.py", ""),
    ],
)
def test_an_upward_import_a_cycle_and_a_loose_module_are_each_refused(tmp_path, module, line):
    copy = shutil.copytree(ROOT / "host/etwire_host", tmp_path / "etwire_host")
    with open(copy / module, "a") as file:
        print(line, file=file)
    assert "BROKEN" in lint_imports(tmp_path).stdout
