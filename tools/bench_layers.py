"""Times `etwire report --etrecord` against ExecuTorch's Inspector, each as a whole process.

`make bench` runs it. Both read the same dump and ETRecord, and print their table.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

REPO = Path(__file__).resolve().parents[1]
INSPECTOR = """
import sys
from executorch.devtools import Inspector
Inspector(etdump_path=sys.argv[1], etrecord=sys.argv[2]).print_data_tabular()
"""


def cpu_seconds(*command: object, env: dict[str, str] | None = None) -> float:
    """Processor time, which other work on the machine changes less than it does elapsed time."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(list(map(str, command)), check=True, capture_output=True, env=env)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "folder",
        nargs="?",
        type=Path,
        default=REPO / "tests/data/models/dscnn",
        help="one with profile.etdp and etrecord.bin (default: a small network of the tests)",
    )
    folder = parser.parse_args().folder
    dump, record = folder / "profile.etdp", folder / "etrecord.bin"
    etwire = Path(sys.executable).with_name("etwire"), "report", dump, "--etrecord", record
    inspector = REPO / ".toolchain/inspector/bin/python", "-c", INSPECTOR, dump, record
    with tempfile.TemporaryDirectory() as cache:  # pip compiled Inspector, but not a checkout.
        compiled = os.environ | {"PYTHONPYCACHEPREFIX": cache, "PYTHONDONTWRITEBYTECODE": ""}
        ours = min(cpu_seconds(*etwire, env=compiled) for _ in range(8))
    theirs = min(cpu_seconds(*inspector) for _ in range(3))
    print(f"report with an ETRecord: {ours:.2f} s")
    print(f"Inspector:               {theirs:.2f} s, or {theirs / ours:.0f} times as long")


if __name__ == "__main__":
    main()
