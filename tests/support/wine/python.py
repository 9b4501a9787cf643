"""Starts the toolchain's Windows Python. As a program, it passes its arguments on to that."""

import os
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from support import REPO, tool
from support.wine.bridge import PREFIX, serve

_REMARK = re.compile(rb"wine: Read access denied for device .*\n")  # made by every process


def on_windows(path):
    return "Z:" + str(Path(path).absolute()).replace("/", "\\")


def start(*arguments, **settings):
    return _wine(tool("windows/python/python.exe"), *arguments, **settings)


@contextmanager
def wine_running():
    """While one process stays, Wine does not start again, which would forget the COM ports.

    Wine's server keeps the first process's standard error. It lists all its objects there whenever
    a terminal hangs up, and every process would stall on a pipe that this had filled.
    """
    with _wine("cmd", stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as shell:
        assert shell.stdout.readline(), "Wine does not start"
        yield
        shell.communicate(b"exit\n")


def _wine(*command, **settings):
    search = REPO / "host", REPO / "device", REPO / "tests", Path(__file__).with_name("site")
    environment = os.environ | {
        "WINEPREFIX": str(PREFIX.resolve()),
        "WINEDEBUG": "-all",
        # Wine's own C library lacks functions that NumPy calls. The other two would open a dialog.
        "WINEDLLOVERRIDES": "ucrtbase=n,b;mscoree=;mshtml=",
        "PYTHONPATH": ";".join(map(on_windows, search)),
        # Without its bytecode, each process would take seconds longer to start.
        "PYTHONDONTWRITEBYTECODE": "",
        "PYTHONPYCACHEPREFIX": on_windows(PREFIX.with_name("bytecode")),
        "LC_ALL": "C.UTF-8",
    }
    command = ["wine", *map(str, command)]
    return subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, **settings)


if __name__ == "__main__":
    os.environ |= serve()
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with wine_running(), start(*sys.argv[1:], **pipes) as python:
        while output := python.stdout.read1():  # Python under Wine needs pipes for its streams
            sys.stdout.buffer.write(_REMARK.sub(b"", output))
            sys.stdout.buffer.flush()
    sys.exit(python.returncode)
