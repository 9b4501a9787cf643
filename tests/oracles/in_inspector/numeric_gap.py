"""Runs in Inspector's environment: prints the gaps that calculate_numeric_gap finds, as JSON.

Usage: numeric_gap.py ETRECORD DUMP...
"""

import json
import sys
from pathlib import Path

from executorch.devtools.inspector import Inspector


def gaps(etrecord, dump):
    buffer = str(Path(dump).with_suffix(".debug.bin"))
    table = Inspector(dump, etrecord=etrecord, debug_buffer_path=buffer).calculate_numeric_gap(
        "MSE"
    )
    return [list(map(float, gap)) for gap in table["gap"]]


if __name__ == "__main__":
    print(json.dumps([gaps(sys.argv[1], dump) for dump in sys.argv[2:]]))
