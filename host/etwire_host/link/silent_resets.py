"""Guards a run against a reset that keeps the port open, prints nothing, and starts main.py.

Nothing on the link then marks the change of program, and Ctrl-C would stop the board's own. So:

- The script is given another interrupt key. A reset takes that back, after which the key is an
  ordinary byte, and cannot stop main.py.
- A call with which the script resets the board first says so.
- A tracer that gives another cause of the last reset than an earlier one did is main.py's.
"""

import ast
import re
from dataclasses import replace

from ..boards.discovery import board_at, has_own_usb
from ..boards.profiles import MICROPYTHON
from ..boards.repl import CTRL_C, OTHER_INTERRUPT, Repl
from ..boards.simulated import is_simulated
from ..model.endings import CAUSE_PREFIX
from ..program.instrument.calls import Calls
from ..program.program import Program
from ..program.source import parse
from ..wire.monitor import Monitor
from .board_modules import BoardModules

RESETTING = b"\x1b]0;resetting\x07"  # A terminal takes it for a window title.
# `f()` becomes `(f if write(...) else f)()`, which viper accepts too. It allocates nothing, since
# programs reset the board from an interrupt, or on a MemoryError.
_ANNOUNCEMENT = f"({{}} if __import__('sys',None,None,None,0).stdout.write({RESETTING!r}) else "
_MAY_RESET = re.compile(r"reset|deepsleep|bootloader|standby")
_TAKE_ONLY_CTRL_C = ("linux", "darwin")  # There it is the terminal that interrupts.
_USES_CTRL_C = re.compile(r"\b(?:kbd_intr|aiorepl)\b")


class SilentResets:
    """Does nothing on a board whose resets show, or that has no main.py."""

    def __init__(self, repl: Repl, board: BoardModules, program: Program) -> None:
        self.program = program  # as the board is to run it
        self.interrupt = CTRL_C  # what stops the script
        self.set_up = ""  # for the board to run before the script
        self._causes: set[str] = set()
        self._trusts_causes = False
        if not (platform := _platform_if_silent(repl, board)):
            return
        text = "\n".join(program.sources.values())
        sources = {path: _announcing_resets(each) for path, each in program.sources.items()}
        self.program = replace(program, sources=sources)
        self._trusts_causes = "open(" not in text  # It might print a capture of other boots.
        may_change_key = platform not in _TAKE_ONLY_CTRL_C and not _USES_CTRL_C.search(text)
        if may_change_key and repl.has("micropython", "kbd_intr"):
            self.interrupt = OTHER_INTERRUPT
            self.set_up = f"__import__('micropython').kbd_intr({ord(OTHER_INTERRUPT)})\n"

    def shows_one(self, monitor: Monitor) -> bool:
        """Call this as frames arrive."""
        if self._trusts_causes and monitor.boot:
            facts = monitor.boot.account.facts
            self._causes.update(name for name in facts if name.startswith(CAUSE_PREFIX))
        return len(self._causes) > 1


def _platform_if_silent(repl: Repl, board: BoardModules) -> str | None:
    """A board's own USB port vanishes in a reset. CircuitPython and the ESP ROMs print a line."""
    is_told = repl.firmware.name != MICROPYTHON or is_simulated(repl.port)
    if is_told or has_own_usb(board_at(repl.port)):
        return None
    platform: str = repl.eval("__import__('sys').platform")
    if platform.startswith("esp") or not ("main" in board.names or "main" in board.in_firmware):
        return None
    return platform


def _announcing_resets(text: str) -> str:
    """Each line keeps its number."""
    if not _MAY_RESET.search(text):
        return text
    try:
        tree = parse(text)
    except SyntaxError:
        return text
    calls = Calls(tree, set())
    functions = [
        node.func
        for node in ast.walk(tree)
        if isinstance(node, ast.Call) and calls.resets(node)
        if calls.meaning(node.func) != "machine.soft_reset"  # That first runs `finally` blocks.
    ]
    edits = [(f.lineno, f.col_offset, _ANNOUNCEMENT.format(ast.unparse(f))) for f in functions]
    edits += [(f.end_lineno or 0, f.end_col_offset or 0, ")") for f in functions]
    lines = text.encode().splitlines(keepends=True)
    for number, column, added in sorted(edits, reverse=True):
        line = lines[number - 1]
        lines[number - 1] = line[:column] + added.encode() + line[column:]
    return b"".join(lines).decode()
