"""Lends a test under Wine what only Linux has: its programs, a simulated board and terminals.

The Linux process that starts Wine keeps these objects. The test calls them over the loopback
interface, with a key that only those two processes know.
"""

import contextlib
import ctypes
import itertools
import os
import subprocess
import sys
import threading
import weakref
from functools import cache
from multiprocessing.managers import BaseManager
from pathlib import Path
from pkgutil import resolve_name

from support import TOOLCHAIN

PREFIX = TOOLCHAIN / "windows" / "prefix"
_VARIABLE = "WINE_BRIDGE"


class _Lent:
    """An object on the Linux side."""

    def __init__(self, name, arguments, settings):
        self._object = resolve_name(name)(*arguments, **settings)

    def use(self, name, *arguments):
        """Reads an attribute, or calls a method."""
        found = getattr(self._object, name)
        found = found(*arguments) if callable(found) else found
        return None if found is self._object else found


class _Bridge(BaseManager):
    pass


_Bridge.register("lend", _Lent)


def serve():
    """On Linux. Gives the environment variable that leads a process under Wine here."""
    key = os.urandom(16)
    server = _Bridge(("127.0.0.1", 0), key).get_server()
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return {_VARIABLE: f"{server.address[1]} {key.hex()}"}


@cache
def _bridge():
    port, key = os.environ[_VARIABLE].split()
    bridge = _Bridge(("127.0.0.1", int(port)), bytes.fromhex(key))
    bridge.connect()
    return bridge


def borrow(name, *arguments, **settings):
    """Under Wine. Calls `module:function` on Linux, and gives the `use` method of the result."""
    return _bridge().lend(name, arguments, settings).use


class ComPort:
    """On Linux. Makes a terminal a COM port for as long as this object lives.

    Wine must be running, as it makes its folders and forgets such ports when it starts.
    """

    def __init__(self, terminal):
        for number in itertools.count(100):
            self.name, link = f"COM{number}", PREFIX / "dosdevices" / f"com{number}"
            with contextlib.suppress(FileExistsError):
                link.symlink_to(terminal)
                break
        weakref.finalize(self, link.unlink, missing_ok=True)


def on_linux(path):
    convert = ctypes.cdll.kernel32.wine_get_unix_file_name
    convert.restype = ctypes.c_char_p
    found = convert(ctypes.c_wchar_p(str(path))).decode()
    # A drive's colon would split a search path.
    return found.replace("dosdevices/c:", "drive_c").rpartition("dosdevices/z:")[2]


def run_linux_program(command, **settings):
    """As `subprocess.run` with `capture_output`, on Linux or under Wine."""
    if sys.platform == "win32":
        return _run_from_wine(command, **settings)
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, **settings)


def _run_from_wine(command, cwd=".", env=None, timeout=120):
    words = [on_linux(each) if Path(each).is_absolute() else each for each in command]
    libraries = filter(None, env["PYTHONPATH"].split(";")) if env else ()
    env = {"MICROPYPATH": ":".join(["", ".frozen", *map(on_linux, libraries)])}
    done = borrow(
        f"{__name__}:run_linux_program", words, cwd=on_linux(cwd), env=env, timeout=timeout
    )
    return subprocess.CompletedProcess(command, *map(done, ("returncode", "stdout", "stderr")))
