"""Lets a test under Wine run a Linux program, so that it too reads real MicroPython's streams."""

import ctypes
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def on_linux(path):
    convert = ctypes.cdll.kernel32.wine_get_unix_file_name
    convert.restype = ctypes.c_char_p
    found = convert(ctypes.c_wchar_p(str(path))).decode()
    return found.replace("dosdevices/c:", "drive_c")  # A colon would split a search path.


def run_linux_program(command, **settings):
    """As `subprocess.run` with `capture_output`, on Linux or under Wine."""
    if sys.platform == "win32":
        return _run_from_wine(command, **settings)
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, **settings)


def _run_from_wine(command, cwd=".", env=None, timeout=120):
    """Wine can start such a program but not wait for it, so files tell."""
    import _winapi

    words = [on_linux(each) if Path(each).is_absolute() else each for each in command]
    libraries = filter(None, env["PYTHONPATH"].split(";")) if env else ()
    search = ":".join(["", ".frozen", *map(on_linux, libraries)])
    with tempfile.TemporaryDirectory() as folder:
        there = shlex.quote(on_linux(folder))
        script = (
            f"cd {shlex.quote(on_linux(cwd))}\n"
            f"MICROPYPATH={shlex.quote(search)} {shlex.join(words)} </dev/null >{there}/out "
            f"2>{there}/err\necho $? >{there}/draft\nmv {there}/draft {there}/status\n"
        )
        Path(folder, "script").write_bytes(script.encode())
        line = subprocess.list2cmdline([r"Z:\bin\sh", on_linux(Path(folder, "script"))])
        # Popen would fail on the handles, which Wine does not give for such a program.
        _winapi.CreateProcess(
            None, line, None, None, False, 0, None, None, subprocess.STARTUPINFO()
        )
        deadline = time.monotonic() + timeout
        while not Path(folder, "status").exists():
            assert time.monotonic() < deadline, f"{command} did not end"
            time.sleep(0.01)
        status, out, err = (Path(folder, name).read_bytes() for name in ("status", "out", "err"))
    return subprocess.CompletedProcess(command, int(status), out, err)
