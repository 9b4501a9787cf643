"""Sends the profile of a program that `etwire deploy` has installed to a log on the board."""

# mypy: disable-error-code="attr-defined"
import os
import sys
import time

import etwire

from .. import profiler
from .._file_log import FileLog

if False:
    from typing import Any

_CLOSE = 4
_SENT = 5
_SELDOM_MS = 10000
_USUAL_PERIOD_MS = 250
_GATHERED = 4096
_LOOK_MS = 250  # between two looks from the background
_VIRTUAL_TIMERS = ("rp2", "pyboard", "mimxrt", "samd", "renesas-ra", "alif", "esp8266")

log: "Any" = None
_timer: "Any" = None
_is_closing = False


def start(
    path: str, keep_bytes: int, commit_ms: int, is_fat: bool, in_background: bool, traces: bool
) -> None:
    """Call it before the profiler starts. `traces` says that the mode is `trace`."""
    global log
    try:
        log = _opened(os.getcwd().rstrip("/") + "/" + path, keep_bytes, commit_ms, is_fat)
    except (OSError, RuntimeError) as error:
        print("etwire: the profile goes to the console, as the log cannot be written:", error)
        with open(path[: path.rfind("/")] + "/head.etw") as head:  # the names and the source
            while text := head.read(256):
                sys.stdout.write(text)
        return
    if traces:
        etwire.default_tracer(sink=log, max_open=56)
    else:
        profiler.write = log.write
    profiler.parts.append(part)
    if in_background and commit_ms:
        _start_looking()


def _opened(path: str, keep_bytes: int, commit_ms: int, is_fat: bool) -> FileLog:
    if sys.implementation.name == "circuitpython":
        import storage

        if storage.getmount("/").readonly:
            storage.remount("/", readonly=False)  # It refuses while a computer has the drive.
    return FileLog(path, keep_bytes, commit_ms, _GatheringFile if is_fat else open)


class _GatheringFile:
    """FAT rewrites its table for each write that needs a new cluster, so this writes seldom."""

    gathered: "Any" = None

    def __init__(self, path: str, mode: str) -> None:
        _GatheringFile.gathered = self.gathered or bytearray(_GATHERED)
        self.file = open(path, mode)
        self.size = 0

    def write(self, data: "Any", at: int = 0, count: "int | None" = None) -> int:
        count = len(data) - at if count is None else count
        if self.size + count > _GATHERED:
            self._pass_on()
        if count > _GATHERED:
            return self.file.write(memoryview(data)[at : at + count])
        self.gathered[self.size : self.size + count] = memoryview(data)[at : at + count]
        self.size += count
        return count

    def _pass_on(self) -> None:
        size, self.size = self.size, 0
        self.file.write(memoryview(self.gathered)[:size])

    def flush(self) -> None:
        self._pass_on()
        self.file.flush()

    def close(self) -> None:
        self._pass_on()
        self.file.close()


def part(event: int, detail: "Any") -> None:
    global _is_closing
    if event == _CLOSE:
        _is_closing = True
        if _timer:
            _timer.deinit()
    elif event == _SENT:
        probes = getattr(profiler, "probes", None)
        sleep_ms = max(0, -probes.notice) if probes else 0
        if probes and log.age_ms >= _SELDOM_MS and probes.period_ms == _USUAL_PERIOD_MS:
            probes.period_ms = 1000  # The last stack may be lost anyway, so spare the flash.
        if _is_closing or sleep_ms and log.is_due(sleep_ms):
            log.flush()


def _start_looking() -> None:
    """A program that hangs writes nothing more, so something else must commit its last stack."""
    global _timer
    try:
        if sys.platform in _VIRTUAL_TIMERS:
            from machine import Timer

            _timer = Timer(-1)
            settings = {"hard": False} if sys.platform == "pyboard" else {}
            _timer.init(period=_LOOK_MS, callback=_look, **settings)
        elif sys.platform in ("esp32", "linux"):  # There the program may need every timer.
            __import__("_thread").start_new_thread(_keep_looking, ())
    except Exception:
        pass  # The log is still committed as it is written.


def _look(_: "Any") -> None:
    try:
        if log.is_due(0) and not log.is_writing:
            log.flush()
    except (OSError, ValueError):
        pass  # The next write meets the same fault, and counts it.


def _keep_looking() -> None:
    while not _is_closing:
        time.sleep_us(1000 * _LOOK_MS) if sys.platform == "linux" else time.sleep_ms(_LOOK_MS)
        _look(None)
