"""Starts the toolchain's Windows Python. As a program, it passes its arguments on to that."""

import os
import re
import subprocess
import sys
from pathlib import Path

from support import REPO, tool
from support.wine.bridge import PREFIX, serve

_REMARK = re.compile(rb"wine: Read access denied for device .*\n")  # made by every process


def on_windows(path):
    return "Z:" + str(Path(path).absolute()).replace("/", "\\")


def start(*arguments, **settings):
    search = REPO / "host", REPO / "device", REPO / "tests", Path(__file__).with_name("site")
    environment = os.environ | {
        "WINEPREFIX": str(PREFIX.resolve()),
        "WINEDEBUG": "-all",
        # Wine's own C library lacks functions that NumPy calls. The other two would open a dialog.
        "WINEDLLOVERRIDES": "ucrtbase=n,b;mscoree=;mshtml=",
        "PYTHONPATH": ";".join(map(on_windows, search)),
        "LC_ALL": "C.UTF-8",
    }
    command = ["wine", tool("windows/python/python.exe"), *map(str, arguments)]
    return subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, **settings)


if __name__ == "__main__":
    os.environ |= serve()
    with start(*sys.argv[1:], stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as python:
        while output := python.stdout.read1():  # Python under Wine needs pipes for its streams
            sys.stdout.buffer.write(_REMARK.sub(b"", output))
            sys.stdout.buffer.flush()
    sys.exit(python.returncode)
