"""Each function's true share of a program's time, with nothing added to the program.

The emulator notes which Python functions are running about 10,000 times in each second of board
time. Where the interpreter keeps that is found here, from a board that is held in known functions.
"""

import array
import base64
import json
import tempfile
import time
from collections import Counter
from pathlib import Path

from etwire_host import Options
from etwire_host.boards.repl import Repl
from support.emulator import EmulatedPico

MEAN_INTERVAL_NS = 100_000  # between two samples
_RAM = 0x2000_0000
# The words around a handler buffer that may name its frame. Those in the buffer itself come first,
# as they are saved registers, which nothing overwrites.
_REACH = (*range(40), *range(-24, 0))
_LOCK_BEFORE_TOP = 3  # words from the collector's lock to the address of the newest buffer
_HELD = """\
import sys
def inner():
    print(id(sys.modules), id(globals()), id(inner), id(middle), id(outer), "held")
    while True:
        pass
def middle():
    yield inner()
def outer():
    next(middle())
outer()
"""


class OutsideSampler:
    def __init__(self, pico: EmulatedPico) -> None:
        self._pico = pico
        self._words = array.array("I")
        with Repl.connect(Options(port=pico.port, timeout=120)) as repl:
            repl.start(_HELD)
            said = repl.serial.read_until(b" held").removesuffix(b" held")
            time.sleep(0.2)  # for the print to return
            self._order()
            repl.serial.write(b"\x03")
        modules, names, *functions = map(int, said.split()[-5:])
        top = 4 + next(at for at in range(modules, _RAM, -4) if self.word(at) == names)
        frame = next(4 * at for at in _REACH if self._running(top, 4 * at)[:3] == functions)
        self._layout = {
            "interval": MEAN_INTERVAL_NS,
            "top": top,
            "frame": frame,
            "collecting": top - 4 * _LOCK_BEFORE_TOP,
        }

    def start(self) -> None:
        self._order(layout=self._layout)

    def stop(self) -> Counter[tuple[int, ...]]:
        """The samples outside collections, by the addresses of the functions, innermost first."""
        found: Counter[tuple[int, ...]] = Counter()
        for key, count in self._order().items():
            is_collecting, *functions = map(int, key.split(","))
            found[tuple(functions)] += 0 if is_collecting else count
        return found

    def word(self, address: int) -> int:
        """From the board's memory as it was at the latest start or stop."""
        index = (address - _RAM) // 4
        return self._words[index] if 0 <= index < len(self._words) else 0

    def _running(self, top: int, frame: int) -> list[int]:
        functions, buffer = [], self.word(top)
        while buffer:
            functions.append(self.word(self.word(buffer + frame)))
            buffer = self.word(buffer)
        return functions

    def _order(self, **order: object) -> dict[str, int]:
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "answer")
            self._pico.tell({"file": str(file), **order})
            while not file.exists():
                time.sleep(0.01)
            answer = json.loads(file.read_text())
        self._words = array.array("I", base64.b64decode(answer["memory"]))
        return answer["counts"]
