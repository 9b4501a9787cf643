"""The commands, and control from the host, over this board's real ports."""

import time

import pytest
import serial

from etwire_host import load
from etwire_host.boards.repl import Repl
from support.boards import names_of

APP = """
import etwire
import layers

tracer = etwire.default_tracer({sink})
for run in range(3):
    tracer.create_event_block("Execute")
    with tracer.span("forward"):
        print("result", layers.double(run))
tracer.log_evalue(etwire.Tensor(bytes(range(256)), 0, (256,)))
{end}
"""

ENDLESS = """
import time
import etwire

tracer = etwire.Tracer({sink})
kept, muted = tracer.span("kept"), tracer.span("muted")
while True:
    tracer.create_event_block("Execute")
    with kept, muted:
        time.sleep(0.03)
"""


@pytest.fixture
def run(board, etwire_command, tmp_path):
    (tmp_path / "layers.py").write_text("def double(x):\n    return 2 * x\n")

    def run_script(script, *flags):
        (tmp_path / "app.py").write_text(script)
        capture = tmp_path / "app.etw"
        status, output, error = etwire_command(
            "run", tmp_path / "app.py", "-p", board.port, "--timeout", 60, "-o", capture, *flags
        )
        assert capture.exists(), error
        return status, output + error, load(capture)

    return run_script


@pytest.fixture(params=["console", "usb_cdc.data"])
def link(request, board):
    """The sink, and the flags that lead to its port."""
    if request.param == "console":
        return "", ()
    if not board.data_port:
        pytest.skip("this board has no usb_cdc.data, or `etwire flash --usb-data` has not been run")
    return "sink=etwire.sinks.usb_data()", ("--trace-port", board.data_port)


def test_run_captures_a_script_and_leaves_the_files_alone(board, run, link):
    listing = "import os\nprint(json.dumps(sorted(os.listdir())))"
    before = board.trace(listing)[1]
    status, shown, trace = run(APP.format(sink=link[0], end=""), *link[1])
    assert status == 0 and "result 4" in shown
    assert names_of(trace) == ["forward"] * 3 and trace.boots[0].terminated and not trace.loss
    assert bytes(trace.values[0].data.data) == bytes(range(256))
    assert board.trace(listing)[1] == before


def test_run_keeps_the_trace_of_a_script_that_fails(run):
    status, shown, trace = run(APP.format(sink="", end="layers.double(None)"))
    assert status == 1 and 'layers.py", line 2' in shown and "TypeError" in shown
    assert names_of(trace) == ["forward"] * 3


def test_the_host_mutes_a_name_at_the_source(run, link):
    flags = ("--on-device", "--exclude", "mu.*", "--runs", 60, *link[1])
    status, shown, trace = run(ENDLESS.format(sink=link[0]), *flags)
    names = names_of(trace)
    assert status == 0 and not trace.loss and "not acknowledged" not in shown
    assert names.count("kept") >= 60 and names[-10:] == ["kept"] * 10


def test_run_instruments_a_program_that_knows_nothing_of_etwire(run):
    script = "import layers\ndef main():\n    print(sum(map(layers.double, range(5))))\nmain()\n"
    status, shown, trace = run(script, "--instrument")
    assert status == 0 and "20" in shown.split() and not trace.loss
    assert names_of(trace) == ["layers.double"] * 5 + ["app.main"]


def test_run_serves_data_files_and_computed_imports(run, tmp_path):
    (tmp_path / "numbers.json").write_text(str(list(range(100_000, 102_000))))
    (tmp_path / "word.txt").write_text("é", "utf-8")
    script = (
        "import json\nprint(open('word.txt').read(), __import__('lay' + 'ers').double(4))\n"
        "print(sum(json.load(open('numbers.json'))))\n__import__('etwire').Tracer().mark('m')\n"
    )
    status, shown, _ = run(script)
    assert status == 0 and shown.startswith("é 8\n201999000\n")


def test_a_full_heap_does_not_stop_the_next_run(run):
    status, shown, _ = run("import etwire\netwire.Tracer().flush()\nx = None\nwhile 1: x = (x,)\n")
    assert status == 1 and "MemoryError" in shown
    assert run(APP.format(sink="", end=""), "--force")[0] == 0


# It leaves holes in the heap, in which a request to the host fits and the answer does not.
IMPORT_ON_A_FULL_HEAP = """
import etwire, select, sys, time
etwire.Tracer().flush()
def fill():
    global kept
    holes = kept = None
    try:
        while True:
            holes = (holes,) * 48
            kept = (kept,) * 48
    except MemoryError:
        pass
fill()
try:
    import late
except MemoryError:
    kept = None
    time.sleep(0.5)
    poll, unread = select.poll(), ""
    poll.register(sys.stdin, select.POLLIN)
    while poll.poll(0):
        unread += sys.stdin.read(1)
    print("unread:", len(unread.strip("?\\n")))
"""


def test_an_answer_that_does_not_fit_the_heap_is_not_left_in_the_input(run, tmp_path):
    (tmp_path / "late.py").write_text(f"TEXT = {'x' * 2000!r}\n")
    status, shown, _ = run(IMPORT_ON_A_FULL_HEAP)
    assert status == 0 and shown.startswith("unread: 0\n"), shown


OWN_PROGRAM = b"import time\nwhile True: time.sleep(0.1)\n"


@pytest.mark.parametrize(
    ("ending", "told"),
    [
        ("time.sleep(999)", ""),
        ("machine.reset()", "was reset while"),
        ("machine.WDT(timeout=100); time.sleep(999)", "main.py is left running"),
    ],
)
def test_a_silent_reset_leaves_main_py_running(board, run, pytestconfig, monkeypatch, ending, told):
    if not pytestconfig.getoption("--uf2") or board.firmware.name != "micropython":
        pytest.skip("only the emulator's MicroPython keeps its port and restarts without a word")
    monkeypatch.setattr("etwire_host.link.running_script.CLEAN_UP_LIMIT_SECONDS", 5)
    with Repl.connect(board.options) as repl:
        repl.write_file("main.py", OWN_PROGRAM)
    try:
        script = f"import etwire, machine, time\netwire.Tracer().flush()\n{ending}\n"
        status, shown, _ = run(script, "--duration", 10)
        assert status == bool(told) and told in shown
        if told:
            with serial.Serial(board.port, timeout=60) as link:
                time.sleep(3)  # for it to start
                link.write(b"\x03")
                assert b'"main.py", line' in link.read_until(b">>> ")
    finally:
        with Repl.connect(board.options) as repl:
            repl.exec("import os\nos.remove('main.py')")
