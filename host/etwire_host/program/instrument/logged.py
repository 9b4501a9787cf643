"""A copy of a program that keeps its own profile in a log on the board."""

import re
from dataclasses import dataclass

from ...core.errors import EtwireError
from ...model.profile import SAMPLE, TRACE
from ...wire.attachments import encode_attachment
from ..profile_facts import sources_to_keep
from ..program import Program
from .build import Instrumented
from .modules import PROBES_PATH
from .sampled import HEAD_PATH

_START = """\
# Written by `etwire deploy`. `etwire restore` puts the board's own files back.
__import__("etwire.profiler.flash_log", None, None, ("start",)).start{arguments!r}
"""
# MicroPython gives a watchdog milliseconds, and CircuitPython seconds.
_WATCHDOG = re.compile(
    r"\bWDT\([^)]*timeout\s*=\s*(\d+)|\b(?:watchdog|wdt?)\.timeout\s*=\s*([\d.]+)"
)


@dataclass(frozen=True)
class LoggedProgram:
    files: dict[str, bytes]  # by their paths on the board
    head: bytes  # host frames, without which the log has no source text


def watchdog_seconds(program: Program) -> float | None:
    """The shortest timeout that the source gives to a watchdog, as a number."""
    found = (each for text in program.sources.values() for each in _WATCHDOG.findall(text))
    return min((int(ms) / 1000 if ms else float(seconds) for ms, seconds in found), default=None)


def logged_program(
    original: Program,
    copy: Instrumented,
    mode: str,
    entry: str,
    log_path: str,
    keep_bytes: int,
    commit_ms: int,
    is_fat: bool,
) -> LoggedProgram:
    """`copy` is the instrumented `original`. `entry` is the file that the board runs by itself."""
    sources, main = dict(copy.program.sources), original.main
    if entry != main:
        if entry in original.sources:
            raise EtwireError(
                f"the board must run {main} as {entry}, but the program imports another {entry}: "
                "rename that module"
            )
        sources[entry] = sources[main] if main in original.modules.values() else sources.pop(main)
    # A timer would end a light sleep early.
    in_background = not any("lightsleep" in text for text in original.sources.values())
    arguments = log_path, keep_bytes, commit_ms, is_fat, in_background, mode == TRACE
    sources[PROBES_PATH] = _START.format(arguments=arguments) + sources[PROBES_PATH]
    if mode == SAMPLE:
        head, sources[HEAD_PATH] = sources[HEAD_PATH].encode(), ""
    else:
        run = {
            "script": main,
            "files": {f"{folder}{entry}": main for folder in ("", "/", "/flash/")},
            "modules": {path: original.module_name(path) for path in original.sources},
        }
        head = encode_attachment("run", run)
        head += encode_attachment("sources", sources_to_keep(original)) + copy.head
    files = {path: text.encode() for path, text in sources.items()}
    return LoggedProgram(files | copy.program.compiled, head)
