from pathlib import Path

import pytest

REPO = Path(__file__).resolve().parents[2]
TOOLCHAIN = REPO / ".toolchain"
DATA = REPO / "tests" / "data"
GOLDEN = DATA / "golden"


def tool(path):
    """A file of the toolchain. A missing one fails the run, unless it cannot be had here."""
    found = TOOLCHAIN / path
    if (why := TOOLCHAIN / f"{Path(path).parts[0]}.unavailable").exists():
        pytest.skip(why.read_text())
    assert found.exists(), f"{found} is missing: the make target for these tests installs it"
    return found
