"""What a person at a terminal sees during a capture, and the keys."""

import fcntl
import os
import termios

from etwire_host import load
from etwire_host.cli.live_view import _KEYS, status_lines
from etwire_host.link.watcher import LiveStatus
from support.links import PATIENCE, BarePort, board_with_package, etwire_process, wait_until

HOSTILE = r"""
    import etwire, time
    tracer = etwire.Tracer(max_age_ms=20)
    tracer.enable_control()
    while True:
        tracer.create_event_block("Execute")
        with tracer.span("[bold]\x1b[2Jstep"):
            time.sleep_ms(10)
        print("[red]\x1b]52;c;x\x07said")
"""


def test_a_terminal_gets_figures_and_keys_and_is_left_as_it_was(tmp_path):
    output, screen = tmp_path / "out.etw", bytearray()

    def shown(text):
        wait_until(lambda: screen.extend(terminal.read()) or text.encode() in screen)

    with board_with_package(tmp_path, {"main.py": HOSTILE}) as board, BarePort() as terminal:
        end = os.open(terminal.name, os.O_RDWR | os.O_NOCTTY)
        settings = termios.tcgetattr(end)
        settings[3] |= termios.ECHO | termios.ICANON
        termios.tcsetattr(end, termios.TCSANOW, settings)
        settings = termios.tcgetattr(end)
        with etwire_process(
            *("capture", "-p", board.port, "-o", output),
            **dict.fromkeys(("stdin", "stdout", "stderr"), end),
            env=os.environ | {"TERM": "xterm", "COLUMNS": "100", "LINES": "30"},
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        ) as process:
            for text in (r"[bold]\x1b[2Jstep", r"[red]\x1b]52;c;x\x07said", "% full", "p pause"):
                shown(text)
            terminal.write(b"p")
            wait_until(lambda: screen.extend(terminal.read()) or len(load(output).marks))
            terminal.write(b"q")
            shown("wrote")
            assert process.wait(PATIENCE) == 0
        assert termios.tcgetattr(end) == settings
        os.close(end)
    assert b"\x1b[2J" not in screen and b"\x1b]52" not in screen


def test_a_pipe_gets_prints_and_one_line(tmp_path, etwire_command):
    output = tmp_path / "out.etw"
    with board_with_package(tmp_path, {"main.py": HOSTILE}) as board:
        _, out, err = etwire_command("capture", "-p", board.port, "-o", output, "--runs", 3)
    assert "[red]\\x1b]52;c;x\\x07said\n" in out and "\x1b" not in out
    assert err.startswith(f"etwire: note: wrote {output}: ") and err.count("\n") == 1


def test_the_figures():
    status = LiveStatus(
        *("port", True, 12.2, 70_000, 130, 11_000, 40, 2, False, False, 3, 1),
        *(5760, 900, 0.25, 11_520, [("conv", 40, 8_000_000), ("x" * 90, 1, 5)]),
    )
    assert status_lines(status, 80, 8) == [
        "span                                          count    total    mean",
        "conv                                             40  8.00 ms  200 us",
        "..." + "x" * 41 + "      1     5 ns    5 ns",
        "12 s: 70.0 kB, 11,000 events, 40 runs, 2 boots, "
        "3 frames lost, 1 event dropped by the board",
        "900 events/s, 5.76 kB/s, link 50% full, board sending 25% of the time",
    ]


def test_the_keys_fit_80_columns():
    assert len(_KEYS) < 80
