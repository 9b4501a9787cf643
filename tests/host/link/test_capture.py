"""`etwire capture`, against real MicroPython and against recorded streams on a pseudo-terminal."""

import base64
import os
import random
import signal
import socket
import sys
import textwrap
import threading
import tracemalloc

import pytest

from etwire_host import EtwireError, load
from etwire_host.boards.discovery import Board
from etwire_host.boards.port import open_port
from etwire_host.boards.profiles import profiles
from etwire_host.core.options import Options
from etwire_host.link.board_text import BoardText
from etwire_host.link.receiver import Receiver
from etwire_host.wire.monitor import Monitor
from support import GOLDEN
from support.interpreters import UNIX
from support.links import (
    ENDLESS,
    PATIENCE,
    BarePort,
    Capturing,
    board_with_package,
    etwire_process,
    labels_of,
    wait_until,
)

FINITE = """
    import etwire, time
    with etwire.Tracer() as tracer:
        for run in range(3):
            tracer.create_event_block("Execute")
            with tracer.span("step"):
                print("run", run)
"""


@pytest.fixture
def output(tmp_path):
    return tmp_path / "out.etw"


@pytest.fixture(scope="module")
def stream():
    return new_stream()


def new_stream():
    """20,000 spans in 200 runs, and the end record."""
    return UNIX.run("""
        import etwire
        with etwire.Tracer() as tracer:
            for run in range(200):
                tracer.create_event_block("Execute")
                for _ in range(100):
                    tracer.end_profiling(tracer.start_profiling("step"))
    """)


def test_every_byte_is_kept_and_the_end_record_ends_it(output, stream):
    sent = b"boot \xff\r\n" + stream
    with BarePort() as port, Capturing(output, port.name) as capturing:
        port.write(sent)
        capturing.wait_for_end()
    status = capturing.result
    assert output.read_bytes() == sent and capturing.printed == "boot \\xff\n"
    assert (status.events, status.runs, status.lost_frames, status.ended) == (20_000, 200, 0, True)
    spans = load(output).spans
    assert status.top_spans == [("step", 20_000, int((spans.end - spans.start).sum()))]


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        (lambda lines: lines, 0),
        (lambda lines: lines[:9] + lines[5:], 0),
        (lambda lines: lines[:3] + lines[4:9] + lines[5:7] + lines[9:], 3),
        (lambda lines: lines[:3] + lines[4:9] + lines[3:4] + lines[9:], 0),
        (lambda lines: lines[3:], 3),
        (lambda lines: new_stream().splitlines(keepends=True)[:9] + lines, 3),
    ],
    ids=["whole", "repeats", "a drop and repeats", "a late frame", "a late host", "a reset"],
)
def test_strict_agrees_with_the_report(output, stream, etwire_command, fault, expected):
    command = "capture", "-o", output, "--strict"
    with BarePort() as port, etwire_process(*command, "-p", port.name) as process:
        wait_until(lambda: port.write(b"\n") or output.exists())
        port.write(b"".join(fault(stream.splitlines(keepends=True))))
        _, said = process.communicate(timeout=PATIENCE)
    status, report, _ = etwire_command("report", output, "--strict")
    assert process.returncode == status == expected
    assert ("no losses" in said) == ("No losses" in report) == (not expected)


def test_follow_goes_past_the_end_record(output, stream):
    second = new_stream()
    with BarePort() as port, Capturing(output, port.name, follow=True) as capturing:
        port.write(stream)
        capturing.wait_for(lambda status: status.ended)
        port.write(second)
        capturing.wait_for(lambda status: status.events == 40_000)
    assert output.read_bytes() == stream + second and capturing.result.boots == 2


def test_reset_restarts_the_program_and_its_old_end_does_not_count(
    tmp_path, output, etwire_command
):
    program = textwrap.dedent(FINITE) + (
        "while 'heard' not in __import__('os').listdir(): pass\n__import__('os').remove('heard')\n"
        "with etwire.Tracer():\n    print('open')\n    while True: time.sleep_ms(5)\n"
    )
    with board_with_package(tmp_path, {"main.py": program}) as board:
        with Capturing(tmp_path / "first.etw", board.port, follow=True) as before:
            board.write("heard", "")
            wait_until(lambda: "open" in before.printed)
        status, out, _ = etwire_command("capture", "-p", board.port, "-o", output, "--reset")
    assert status == 0 and out.strip() == "run 0\nrun 1\nrun 2"
    trace = load(output)
    assert labels_of(trace) == ["step"] * 3 and not trace.loss


def test_a_late_host_gets_names_and_stops_after_its_runs(tmp_path, output, etwire_command):
    with board_with_package(tmp_path, {"main.py": ENDLESS}) as board:
        with Capturing(tmp_path / "first.etw", board.port) as before:
            before.wait_for_runs(20)
        status, _, _ = etwire_command("capture", "-p", board.port, "-o", output, "--runs", 100)
        assert board.boots == 1
    labels = labels_of(load(output))
    assert status == 0 and len(labels) >= 100 and set(labels) == {"step"}


def test_it_waits_for_the_port_and_outlives_resets_and_unplugging(tmp_path, output):
    board = board_with_package(tmp_path, {"main.py": ENDLESS})
    with Capturing(output, board.port) as capturing:
        assert capturing.notices[0].startswith(f"waiting: there is no port {board.port}")
        with board:
            for boot, upset in enumerate((lambda: None, board.soft_reset, board.hard_reset), 1):
                upset()
                capturing.wait_for(lambda status, boot=boot: status.boots == boot)
                capturing.wait_for_runs(20)
        capturing.wait_for(lambda status: not status.is_connected)
        with board:
            capturing.wait_for(lambda status: status.boots == 4)
            capturing.wait_for_runs(20)
    trace = load(output)
    assert len(trace.boots) == 4 and capturing.connections == 3
    assert len(trace.spans) >= 80 and set(labels_of(trace)) == {"step"}


def test_a_board_is_followed_to_its_new_name(output, stream, monkeypatch):
    attached = []
    for module in ("boards.discovery", "link.session"):
        monkeypatch.setattr(f"etwire_host.{module}.find_boards", lambda everything=False: attached)
    with Capturing(output, None, follow=True) as capturing, BarePort() as second:
        with BarePort() as first:
            attached[:] = [Board(first.name, "2e8a:0005", serial_number="A")]
            capturing.wait_for(lambda status: status.is_connected)
            attached[:] = [Board(second.name, "2e8a:0005", serial_number="A")]
        capturing.wait_for(lambda status: status.port == second.name)
        second.write(stream)
        capturing.wait_for(lambda status: status.ended)
    assert output.read_bytes() == stream


def test_a_url_is_a_port(output, stream):
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"socket://127.0.0.1:{server.getsockname()[1]}"
        with Capturing(output, url) as capturing, server.accept()[0] as connection:
            connection.sendall(stream)
            connection.close()
            capturing.wait_for_end()
    assert output.read_bytes() == stream


def test_a_stalled_reader_costs_counted_events_and_not_the_program(tmp_path, output):
    program = """
        import etwire, os
        with etwire.Tracer(wait_ms=0) as tracer:
            count = 0
            while "finish" not in os.listdir():
                for _ in range(100):
                    tracer.end_profiling(tracer.start_profiling("step"))
                count += 100
                if tracer.flush() is not True:
                    open("stalled", "w").close()
            with open("count", "w") as file:
                file.write(str(count))
            tracer._log.outlet.wait_ms = tracer._log.outlet._rest = 10_000
    """
    board = board_with_package(tmp_path, {"main.py": program})
    with board, etwire_process("capture", "-p", board.port, "-o", output, "--strict") as process:
        wait_until(output.exists)
        process.send_signal(signal.SIGSTOP)
        (board.root / "stalled").unlink(missing_ok=True)
        wait_until((board.root / "stalled").exists)
        board.write("finish", "")
        wait_until((board.root / "count").exists)
        process.send_signal(signal.SIGCONT)
        _, err = process.communicate(timeout=PATIENCE)
    trace = load(output)
    assert process.returncode == 3 and "lost" in err
    assert len(trace.spans) + trace.loss.events == int((board.root / "count").read_text())


@pytest.mark.parametrize("ending", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_a_signal_leaves_all_that_was_read(output, stream, ending):
    ending, killing = getattr(signal, ending), signal.SIGKILL
    sent = stream[: len(stream) // 2]
    with BarePort() as port, etwire_process("capture", "-p", port.name, "-o", output) as process:
        wait_until(lambda: port.write(b"\n") or output.exists())
        port.write(sent)
        wait_until(lambda: output.read_bytes().endswith(sent))
        process.send_signal(ending)
        _, err = process.communicate(timeout=PATIENCE)
    assert process.returncode == (-9 if ending == killing else 0), err
    assert 9_000 < len(load(output).spans) < 11_000


def test_a_full_disk_leaves_a_capture_that_decodes(output, stream):
    resource = pytest.importorskip("resource")
    with BarePort() as port, etwire_process("capture", "-p", port.name, "-o", output) as process:
        wait_until(lambda: port.write(b"\n") or output.exists())
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (9_000, 9_000))
        port.write(stream[:10_000])
        _, err = process.communicate(timeout=PATIENCE)
    assert process.returncode == 1
    assert err.endswith("File too large; its first 9.00 kB are kept, and decode\n")
    assert output.stat().st_size == 9_000 and len(load(output).spans) > 500


def test_a_capture_is_overwritten_only_by_force_and_only_with_something(
    output, stream, etwire_command
):
    output.write_text("precious")
    with BarePort() as port:
        command = "capture", "-p", port.name, "-o", output, "--duration", 0.1
        assert "pass --force" in etwire_command(*command)[2]
        assert "is silent" in etwire_command(*command, "--force")[2]
        assert output.read_text() == "precious" and port.read() == b""
        with Capturing(output, port.name, force=True) as capturing:
            port.write(stream)
            capturing.wait_for_end()
    assert output.read_bytes() == stream


@pytest.mark.parametrize(
    ("sent", "cause"),
    [
        (b"", "is silent: no tracer is running"),
        (random.Random(1).randbytes(500), "the baud rate is probably not 115200"),
        (b"hello\r\n", "gives text but no trace"),
        (b"MicroPython v1.29\r\n>>> ", "is at its prompt"),
        (b"ImportError: no module named 'etwire'\r\n>>> ", "`etwire flash`"),
        ("Drücke eine Taste um REPL zu betreten. Drücke STRG-D.\r\n".encode(), "is at its prompt"),
        (b"ImportError: Kein Modul mit dem Namen 'etwire'\r\n", "`etwire flash`"),
        (b"~E100000000#00!}0000\n" * 3, "only damaged frames"),
    ],
    ids=range(8),
)
def test_the_cause_of_no_frames_is_named(output, sent, cause):
    with (
        pytest.raises(EtwireError, match=cause),
        BarePort() as port,
        Capturing(output, port.name) as capturing,
    ):
        port.write(sent)
        capturing.wait_for(lambda status: status.bytes == len(sent))
    assert output.exists() == bool(sent)


def test_what_cannot_work_is_refused_in_one_line(tmp_path, output, etwire_command):
    with BarePort() as port, open_port(port.name, profiles()["pico"]):
        for arguments, expected, cause in [
            (("-p", port.name, "-o", output), 1, "is busy"),
            (("-p", tmp_path / "gone", "-o", output, "--duration", 0.1), 1, "there is no port"),
            (("-p", port.name, "-o", tmp_path / "no/such.etw"), 1, "cannot write"),
            (("-p", port.name, "-o", tmp_path), 1, "is a folder"),
            (("-p", port.name, "-o", output, "--duration", "nan"), 2, "above 0"),
            (("-p", port.name, "-o", output, "--runs", 0), 2, "1 or more"),
            (("-p", port.name, "-o", output, "--on-device"), 2, "nothing to apply"),
        ][sys.platform == "win32" :]:  # Wine lets two programs open a terminal.
            status, _, err = etwire_command("capture", *arguments)
            assert status == expected and cause in err.splitlines()[-1]
    assert not output.exists()


def test_a_bridge_is_reset_by_its_lines_and_only_when_asked(output, monkeypatch):
    levels = []
    lines = "serial.urlhandler.protocol_loop.Serial._update_rts_state"
    monkeypatch.setattr(lines, lambda port: levels.append((port.dtr, port.rts)))
    for reset in (False, True):
        levels.clear()
        options = Options(port="loop://", board="esp32")
        with (
            pytest.raises(EtwireError, match="silent"),
            Capturing(output, "", options, reset=reset),
        ):
            pass
        assert ((False, True) in levels) == reset


def test_a_reset_reaches_a_driver_that_sends_rts_only_with_dtr(output, monkeypatch):
    levels = []
    lines = "serial.urlhandler.protocol_loop.Serial._update_dtr_state"
    monkeypatch.setattr(lines, lambda port: levels.append((port.dtr, port.rts)))
    options = Options(port="loop://", board="esp32-c3")
    with pytest.raises(EtwireError, match="silent"), Capturing(output, "", options, reset=True):
        assert levels[-2:] == [(False, True), (False, False)]


def test_text_behind_a_frame_that_never_ends_is_shown(output, stream, monkeypatch):
    monkeypatch.setattr("etwire_host.link.session._STALE_SECONDS", 0.1)
    with BarePort() as port, Capturing(output, port.name, follow=True) as capturing:
        port.write(stream + b"~B10000000000oo" + b"\r\nwatchdog reset\r\n")
        wait_until(lambda: "watchdog reset" in capturing.printed)


def test_a_dump_that_an_arm_runner_prints_is_a_capture(output):
    dump = base64.b64encode((GOLDEN / "mlp_profile_only.etdp").read_bytes())
    log = b'#[RUN THIS]\r\necho "%b" | base64 -d >etdump.bin\r\n#[END]\r\n' % dump
    with BarePort() as port, Capturing(output, port.name) as capturing:
        port.write(log)
        capturing.wait_for(lambda status: status.bytes == len(log))
    assert "holds an ETDump" in capturing.notices[-1] and len(load(output).spans)


def test_a_folder_that_refuses_files_is_reported_at_once(output, monkeypatch, etwire_command):
    attempts = []

    def refuse(path, *rest, **named):
        attempts.append(path)
        raise PermissionError(13, "Access is denied")

    monkeypatch.setattr(os, "open", refuse)
    status, _, err = etwire_command("capture", "-p", "loop://", "-o", output)
    assert status == 1 and "Access is denied" in err and len(attempts) == 1


def test_a_blocked_terminal_does_not_hold_up_the_file(output, stream):
    release = threading.Event()
    with BarePort() as port, Capturing(output, port.name) as capturing:
        capturing.text = lambda text: release.wait(PATIENCE)
        port.write(b"print\n" + stream)
        wait_until(lambda: output.stat().st_size == len(stream) + 6)
        release.set()


def test_a_receiver_that_is_not_emptied_stops_reading(monkeypatch):
    monkeypatch.setattr("etwire_host.link.receiver._MOST_WAITING", 1000)
    kept = bytearray()
    with BarePort() as port, open_port(port.name, profiles()["pico"]) as link:
        receiver = Receiver(link, kept.extend)
        port.write(bytes(1000))
        wait_until(lambda: len(kept) == 1000)
        os.write(port.end, b"more")
        wait_until(lambda: link.in_waiting == 4)
        assert len(receiver.take()) == 1000
        wait_until(lambda: kept.endswith(b"more"))
        receiver.stop()


def test_the_monitor_does_not_grow_with_the_stream(stream):
    monitor, held, streams = Monitor(), [], [new_stream() for _ in range(6)]
    tracemalloc.start()
    for each in streams:
        monitor.feed(each)
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert monitor.events == 120_000 and held[-1] - held[1] < len(stream) / 2


@pytest.mark.parametrize("size", [1, 3, 100])
def test_prints_cannot_drive_the_terminal(size):
    sent = (
        "a\x1b[2Jé\r\r\nb\x1b]0;🐍code.py\x1b\\c\x1b[0;32m\td\re\x9b\x07\u202e".encode()
        + b"\xff\x1b"
    )
    text = BoardText()
    shown = "".join(text.feed(sent[at : at + size]) for at in range(0, len(sent), size))
    assert shown + text.feed(b"", is_last=True) == "a\\x1b[2Jé\nbc\td\ne\\x9b\\x07\\u202e\\xff\\x1b"
