"""Lets a test under Wine run a Linux program, so that it too reads real MicroPython's streams."""

import ctypes
import shlex
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path


def on_linux(path):
    convert = ctypes.cdll.kernel32.wine_get_unix_file_name
    convert.restype = ctypes.c_char_p
    return convert(ctypes.c_wchar_p(str(path))).decode()


def run_on_linux(command, cwd, env, timeout, **ignored):
    """As `subprocess.run`. Wine can start such a program but not wait for it, so files tell."""
    words = [on_linux(each) if Path(each).is_absolute() else each for each in command]
    search = ":".join(["", ".frozen", *map(on_linux, filter(None, env["PYTHONPATH"].split(";")))])
    with tempfile.TemporaryDirectory() as folder:
        there = shlex.quote(on_linux(folder))
        script = (
            f"cd {shlex.quote(on_linux(cwd))}\n"
            f"MICROPYPATH={shlex.quote(search)} {shlex.join(words)} </dev/null >{there}/out "
            f"2>{there}/err\necho $? >{there}/draft\nmv {there}/draft {there}/status\n"
        )
        Path(folder, "script").write_bytes(script.encode())
        with suppress(OSError):  # it is started, but there is no handle for it
            subprocess.Popen([r"Z:\bin\sh", on_linux(Path(folder, "script"))])
        deadline = time.monotonic() + timeout
        while not Path(folder, "status").exists():
            assert time.monotonic() < deadline, f"{command} did not end"
            time.sleep(0.01)
        status, out, err = (Path(folder, name).read_bytes() for name in ("status", "out", "err"))
    return subprocess.CompletedProcess(command, int(status), out, err)
