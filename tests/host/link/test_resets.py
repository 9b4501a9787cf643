"""A reset that keeps the port, under `etwire run`, on a board with a main.py of its own."""

import pytest

from etwire_host import Options
from etwire_host.boards.repl import Repl
from etwire_host.link.script_output import ScriptOutput
from etwire_host.link.silent_resets import RESETTING, _announcing_resets
from support.links import board_with_package, wait_until, when_printed
from support.sim_board import SimBoard

OWN_PROGRAM = """
import time
with open("log", "a") as log:
    log.write("started ")
try:
    while True:
        time.sleep_ms(5)
finally:
    with open("log", "a") as log:
        log.write("stopped ")
"""
TRACING = "import etwire\netwire.Tracer().flush()\n"
WAITING = "import os, time\nos.remove('log')\nprint('running')\nwhile True: time.sleep_ms(5)\n"
RESET = "was reset while the script ran"


def silent_board(folder, main=OWN_PROGRAM, farewell=b""):
    files = {"main.py": main, "log": ""}
    return board_with_package(folder, files, farewell=farewell, keeps_port=True)


def log_of(board):
    wait_until(lambda: board.files().get("log"))
    return board.files()["log"].decode()


def reset_when_running(monkeypatch, board):
    when_printed(monkeypatch, "running", lambda: (board.soft_reset(), log_of(board)))


@pytest.mark.parametrize(
    "farewell", [b"MPY: soft reboot\r\n", b"ets Jul 29 2019\r\n\r\nrst:0x1 (POWERON_RESET)\r\n"]
)
def test_a_start_up_message_ends_the_run(tmp_path, run, monkeypatch, farewell):
    with silent_board(tmp_path, farewell=farewell) as board:
        reset_when_running(monkeypatch, board)
        status, _, err = run(board, {"app.py": WAITING})
        assert log_of(board) == "started "
    assert status == 1 and RESET in err


@pytest.mark.parametrize("heading", [b"code.py output:", b"main.py Ausgabe:"])
def test_so_does_circuitpythons_heading_for_its_own_program(heading):
    for is_circuitpython in (True, False):
        output = ScriptOutput(is_circuitpython=is_circuitpython)
        output.feed(b"\r\n" + heading + b"\r\n", 0)
        assert output.has_restarted == is_circuitpython


@pytest.mark.parametrize(
    "ending",
    [
        "import machine\nif True: s = 'é'; machine.reset()",
        "from machine import deepsleep as nap\nnap(\n 1)",
    ],
)
def test_a_script_that_resets_the_board_says_so(tmp_path, run, ending):
    with silent_board(tmp_path) as board:
        status, out, err = run(board, {"app.py": f"import os\nos.remove('log')\n{ending}"})
        assert log_of(board) == "started "
    assert (status, out) == (1, "") and RESET in err


def test_saying_so_needs_no_heap(micropython):
    script = "import micropython\nclass machine:\n    reset = print\n" + _announcing_resets(
        "def f():\n micropython.heap_lock()\n machine.reset()\n micropython.heap_unlock()\n"
        "if False: import machine\nf()"
    )
    assert micropython.run(script).startswith(RESETTING)


def test_a_tracer_with_another_cause_of_reset_is_the_boards_own(tmp_path, run):
    script = TRACING * 2 + (
        "import machine, os, time\nos.remove('log')\n"
        "while 'heard' not in os.listdir(): print('two tracers'); time.sleep_ms(50)\n"
        "machine.WDT(timeout=1)\ntime.sleep(999)"
    )
    with silent_board(tmp_path, TRACING + OWN_PROGRAM) as board, pytest.MonkeyPatch.context() as m:
        when_printed(m, "two tracers\n" * 5, lambda: board.write("heard", ""))
        status, _, err = run(board, {"app.py": script})
        assert log_of(board) == "started " and "heard" in board.files()
    assert status == 1 and RESET in err


def test_where_only_ctrl_c_interrupts_the_boards_program_is_restarted(tmp_path, run, monkeypatch):
    with silent_board(tmp_path, "print('own')" + OWN_PROGRAM) as board:
        reset_when_running(monkeypatch, board)
        status, _, err = run(board, {"app.py": WAITING}, "--duration", 2)
        wait_until(lambda: log_of(board) == "started stopped started ")
    assert status == 1 and RESET in err and "is restarted" in err


KEYED_BOOT = """
import micropython, sys
class Keyed:
    def kbd_intr(self, key):
        with open("/key", "w") as file:
            file.write(chr(key))
    def __getattr__(self, name):
        return getattr(micropython, name)
sys.modules["micropython"] = Keyed()
Keyed().kbd_intr(3)
"""


class KeyedBoard(SimBoard):
    """As on a microcontroller, `kbd_intr` chooses the one byte that interrupts."""

    def _from_host(self, data):
        key = self.files().get("key") or b"\x03"
        if key in data:
            self.write("key", "\x03")  # Firmware does this once the script has ended.
        super()._from_host(data.translate(bytes.maketrans(b"\x03" + key, key + b"\x03")))


@pytest.fixture
def keyed(tmp_path, monkeypatch):
    monkeypatch.setattr("etwire_host.link.silent_resets._TAKE_ONLY_CTRL_C", ())
    monkeypatch.setattr("support.links.SimBoard", KeyedBoard)
    board = silent_board(tmp_path)
    board.write("boot.py", KEYED_BOOT)
    with board:
        yield board


def test_the_scripts_own_key_stops_it(keyed, run):
    script = "import time\ntry: time.sleep(999)\nfinally: print('parked')"
    assert run(keyed, {"app.py": script}, "--duration", 1)[:2] == (0, "parked\n")


def test_that_key_leaves_the_boards_program_alone(keyed, run, monkeypatch):
    monkeypatch.setattr("etwire_host.link.running_script.CLEAN_UP_LIMIT_SECONDS", 2.5)
    reset_when_running(monkeypatch, keyed)
    status, _, err = run(keyed, {"app.py": WAITING}, "--duration", 1)
    assert log_of(keyed) == "started "
    assert status == 1 and "main.py is left running" in err


def test_the_next_command_stops_a_script_that_was_left_with_that_key(keyed):
    with Repl.connect(Options(port=keyed.port)) as repl:
        repl.start("import micropython, time\nmicropython.kbd_intr(28)\ntime.sleep(999)")
        wait_until(lambda: keyed.files()["key"] == b"\x1c")
        repl.let_go()
    with Repl.connect(Options(port=keyed.port)) as repl:
        assert repl.eval("6 * 7") == 42
