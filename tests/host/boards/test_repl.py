"""The REPL session, and the simulated board that it is tried on."""

import socket
import sys
import threading
from contextlib import suppress

import pytest
import serial

from etwire_host import EtwireError, Options
from etwire_host.boards.repl import BoardError, Repl
from support.links import BarePort, wait_until
from support.sim_board import SimBoard

STUBBORN = """
import time
for _ in range(2):
    try:
        while True:
            print("raw REPL")
            time.sleep_ms(5)
    except KeyboardInterrupt:
        pass
"""


def test_a_session_stops_a_stubborn_program_and_asks_the_firmware(tmp_path):
    with SimBoard(tmp_path, {"boot.py": "booted = 1", "main.py": STUBBORN}) as board:
        with serial.Serial(board.port, timeout=10) as link:
            assert link.read_until(b"raw REPL\r\n").endswith(b"raw REPL\r\n")
        with Repl.connect(Options(port=board.port)) as repl:
            firmware = repl.firmware
            assert (firmware.name, firmware.version) == ("micropython", (1, 29, 0))
            assert firmware.mpy_version == (6, 3) and firmware.compiles_viper
            assert set(repl.eval("dir()")) - {"__name__", "__file__"} == {"booted"}
            with pytest.raises(BoardError, match="ZeroDivisionError"):
                repl.exec("1/0")
            assert repl.start("print(6 * 7)").read_until(b"\x04\x04") == b"42\r\n\x04\x04"
            assert repl.eval("booted") == 1


def test_a_soft_reset_is_seen_in_any_language(tmp_path):
    with SimBoard(tmp_path, {"main.py": "print('main')"}, farewell=b"weicher reboot\r\n") as board:
        with Repl.connect(Options(port=board.port)) as repl:
            repl.restart_program()
            assert repl.serial.readline() == b"main\r\n"
        assert board.boots == 3


def test_a_board_whose_heap_is_full_is_reset(tmp_path):
    with SimBoard(tmp_path, heap="64K") as board:
        with Repl.connect(Options(port=board.port)) as repl, pytest.raises(BoardError):
            repl.exec("x = None\nwhile True: x = (x,)")
        with Repl.connect(Options(port=board.port)) as repl:
            assert repl.eval("'x' in dir()") is False


def test_a_board_that_hangs_or_goes_away_ends_the_wait(tmp_path):
    with SimBoard(tmp_path) as board, Repl.connect(Options(port=board.port)) as repl:
        with pytest.raises(EtwireError, match="stopped answering"):
            repl.exec("while True: print(1)", timeout=0.2)
        repl.enter()
        if sys.platform != "win32":  # Wine lets two programs open a terminal.
            with pytest.raises(EtwireError, match="is busy"):
                Repl.connect(Options(port=board.port))
        board.unplug()
        with pytest.raises(EtwireError, match="lost"):
            repl.exec("pass")


def test_a_session_works_over_a_url(tmp_path):
    def bridge(server, link):
        with server.accept()[0] as client, suppress(ConnectionError):
            client.settimeout(0.002)
            while True:
                client.sendall(link.read(link.in_waiting))
                with suppress(TimeoutError):
                    if not link.write(client.recv(4096)):
                        return

    with (
        SimBoard(tmp_path) as board,
        serial.Serial(board.port) as link,
        socket.create_server(("127.0.0.1", 0)) as server,
    ):
        thread = threading.Thread(target=bridge, args=(server, link), daemon=True)
        thread.start()
        with Repl.connect(Options(port=f"socket://127.0.0.1:{server.getsockname()[1]}")) as repl:
            repl.write_file("data", bytes(range(256)) * 3)
            assert repl.serial._socket.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
        thread.join()
    assert board.files() == {"data": bytes(range(256)) * 3}


@pytest.mark.parametrize(
    ("answer", "told"),
    [
        (b"", "is silent.*bootloader.*no Python firmware"),
        (b"\xf8\x00\x80\xfe", "noise at 115200 baud"),
        (b"waiting for download\r\n", "is in its bootloader"),
        (b"invalid header: 0xffffffff\r\n", "has no firmware"),
        (b"temperature 21\r\n", "no Python prompt"),
    ],
)
def test_a_port_without_python_is_explained(answer, told):
    def answer_once():
        wait_until(port.read)
        port.write(answer)

    with BarePort() as port:
        answering = threading.Thread(target=answer_once)
        answering.start()
        with pytest.raises(EtwireError, match=told):
            Repl.connect(Options(port=port.name, timeout=0.6))
        answering.join()
