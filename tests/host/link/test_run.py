"""`etwire run`, against real MicroPython on a pseudo-terminal."""

import signal

import pytest

from etwire_host import Report, flash, instrument_program, load, load_program, run_program
from etwire_host.core.options import Options
from etwire_host.core.resources import EXAMPLES
from etwire_host.link.script_output import ScriptOutput
from support.links import (
    ENDLESS,
    PATIENCE,
    BarePort,
    board_with_package,
    etwire_process,
    labels_of,
    when_printed,
)
from support.sim_board import SimBoard


def test_a_program_of_packages_runs_from_ram_and_its_tracer_is_closed(tmp_path, run, boot):
    on_board = {
        "main.py": "print('the board has its own')",
        "helper.py": "WHOSE = 'board'",
        "lib/only_here.py": "X = 7",
        "boot.py": boot.get("boot.py", "") + "import helper\n",
    }
    sources = {
        "app.py": """
            import etwire, only_here
            import helper as h, net.layers.conv
            from net import *
            from loose import part
            from lib_module import LIB
            s = 'é'; from net.layers import pool
            tracer = etwire.default_tracer()
            with tracer.span("outer"):
                net.layers.conv.run()
            if __name__ == "__main__":
                print(h.WHOSE, only_here.X, DEPTH, part.P, LIB, pool.__name__, s)
                print(__import__("by_name").N, type(h) is type(etwire))
                h.WHOSE = "changed"
                print(h.whose())
        """,
        "helper.py": "WHOSE = 'local'\ndef whose(): return WHOSE",
        "by_name.py": "N = 5",
        "lib/lib_module.py": "LIB = 'lib'",
        "loose/part.py": "P = 3",
        "net/__init__.py": "from .settings import DEPTH",
        "net/settings.py": "DEPTH = 2",
        "net/layers/__init__.py": "",
        "net/layers/pool.py": "from . import conv",
        "net/layers/conv.py": """
            import etwire
            from . import pool
            def run():
                from ..settings import DEPTH
                with etwire.default_tracer().span("conv%d" % DEPTH):
                    pass
        """,
    }
    with board_with_package(tmp_path, on_board) as board:
        before = board.files()
        status, out, err = run(board, sources)
        assert board.files() == before
    assert (status, out) == (0, "local 7 2 3 lib net.layers.pool é\n5 True\nchanged\n"), err
    trace = load(tmp_path / "out.etw")
    assert labels_of(trace) == ["conv2", "outer"]
    assert trace.boots[0].terminated and not trace.loss


def test_a_failure_shows_real_lines_and_keeps_the_trace(tmp_path, run, boot):
    padding = "".join(f"def unused_{n}():\n    return {n}\n" for n in range(200))
    sources = {
        "app.py": """
            import etwire
            tracer = etwire.Tracer()
            with tracer.span("done"):
                print("before", end="")
            tracer.start_profiling("open")
            import lib_of.broken
        """,
        "lib/lib_of/broken.py": f"_A = const(2)\n{padding}_B = const(_A * 3)\n{padding}_B // 0\n",
    }
    with board_with_package(tmp_path, boot) as board:
        status, out, err = run(board, sources)
    assert status == 1
    assert out == (
        "beforeTraceback (most recent call last):\n"
        '  File "app.py", line 6, in <module>\n'
        '  File "lib/lib_of/broken.py", line 803, in <module>\n'
        "ZeroDivisionError: divide by zero\n"
    )
    assert err.endswith("error: the script raised ZeroDivisionError: divide by zero\n")
    trace = load(tmp_path / "out.etw")
    assert labels_of(trace) == ["done"] and trace.boots[0].terminated
    assert [span.name for span in trace.incomplete] == ["open"]


def test_a_module_that_failed_can_be_imported_again(tmp_path, run, boot):
    script = "for _ in range(2):\n try:\n  import sensor\n except OSError:\n  print('retry')"
    with board_with_package(tmp_path, boot) as board:
        status, out, _ = run(board, {"app.py": script, "sensor.py": "raise OSError"})
    assert (status, out) == (0, "retry\nretry\n")


def test_source_is_sent_where_no_compiler_fits(tmp_path, run, monkeypatch):
    monkeypatch.setattr("etwire_host.link.served.compiled", lambda *given: None)
    with board_with_package(tmp_path) as board:
        _, out, _ = run(board, {"app.py": "print(__name__)\nimport m", "lib/m.py": "\nx=1\n1/0"})
    assert out.splitlines()[:4] == [
        "__main__",
        "Traceback (most recent call last):",
        '  File "app.py", line 2, in <module>',
        '  File "lib/m.py", line 2, in <module>',
    ]


@pytest.mark.parametrize(
    ("ending", "expected", "words"),
    [
        ("sys.exit()", 0, "wrote"),
        ("sys.exit(3)", 1, "the script exited with 3"),
        ("print('\\x04', end='')", 0, "wrote"),
        ("machine.reset()", 1, "was reset or unplugged"),
        ("machine.soft_reset()", 1, "was reset while"),
    ],
)
def test_other_ways_to_end(tmp_path, run, monkeypatch, ending, expected, words):
    script = (
        "import etwire, machine, os, sys\ntracer = etwire.Tracer()\ntracer.mark('m')\n"
        "tracer.flush()\nprint('sent')\nwhile 'heard' not in os.listdir(): pass\n"
    )
    with board_with_package(tmp_path) as board:
        when_printed(monkeypatch, "sent", lambda: board.write("heard", ""))
        status, out, err = run(board, {"app.py": script + ending})
    assert status == expected and words in err and "Traceback" not in out
    assert len(load(tmp_path / "out.etw").marks) == 1


def test_a_limit_interrupts_the_script_quietly(tmp_path, run):
    with board_with_package(tmp_path) as board:
        status, out, _ = run(board, {"app.py": ENDLESS}, "--runs", 5)
    trace = load(tmp_path / "out.etw")
    assert (status, out) == (0, "")
    assert len(trace.spans) >= 5 and trace.boots[0].terminated


def test_ctrl_c_shows_where_the_script_was_and_keeps_the_trace(tmp_path):
    script, output = tmp_path / "app.py", tmp_path / "out.etw"
    script.write_text(
        "import etwire, time\nt = etwire.Tracer()\nt.mark('m')\n"
        "print('stuck')\nwhile True: time.sleep_ms(5)\n"
    )
    with (
        board_with_package(tmp_path) as board,
        etwire_process("run", script, "-p", board.port, "-o", output) as process,
    ):
        assert process.stdout.readline() == "stuck\n"
        process.send_signal(signal.SIGINT)
        out, _ = process.communicate(timeout=PATIENCE)
    assert process.returncode == 0 and 'File "app.py", line 5' in out
    assert len(load(output).marks) == 1


def test_the_example_runs(tmp_path, etwire_command):
    output = tmp_path / "digits.etw"
    with board_with_package(tmp_path) as board:
        status, out, _ = etwire_command(
            "run", EXAMPLES / "digits.py", "-p", board.port, "-o", output
        )
    assert status == 0 and len(out.splitlines()) == 20
    assert labels_of(load(output)).count("inference") == 20


def test_500_functions_load_into_190_kb(tmp_path, run, boot):
    function = "def f{0}(x):\n    y = x * {0}\n    if y > 100:\n        y -= 3\n    return y + 1\n"
    script = "".join(map(function.format, range(500)))
    script += "import etwire\netwire.Tracer().mark('m')\nprint(f499(1))\n"
    with SimBoard(tmp_path, boot, heap="190K") as board:
        flash(Options(port=board.port))
        status, out, err = run(board, {"app.py": script})
    assert (status, out) == (0, "497\n"), err


def test_settings_hold_from_the_first_event(tmp_path, run):
    script = """
        import etwire
        tracer = etwire.Tracer()
        etwire.hooks.event_tracer_log_evalue(tracer, 5)
        for id in range(4):
            tracer.end_profiling_delegate(tracer.start_profiling_delegate(None, id))
    """
    flags = "--debug-level", 2, "--on-device", "--exclude-ids", "1:3"
    with board_with_package(tmp_path) as board:
        status, _, err = run(board, {"app.py": script}, *flags)
    trace = load(tmp_path / "out.etw")
    assert status == 0 and "acknowledged" not in err
    assert labels_of(trace) == ["#0", "#3"] and [value.data for value in trace.values] == [5]


def test_a_trace_on_a_second_port(tmp_path, run):
    with BarePort() as port:
        uart = {
            "lib/etwire/_board.py": """
                from .sinks import uart
                def configure(sink, size):
                    return uart(open("/uart", "wb")), size
            """
        }
        with board_with_package(tmp_path, uart) as board, port.as_fifo(board.root / "uart"):
            sources = {"app.py": "import etwire\netwire.Tracer().mark('m')\nprint('console')"}
            status, _, err = run(board, sources)
            assert status == 1 and "a UART: name that port with --trace-port" in err
            status, out, _ = run(board, sources, "--trace-port", port.name)
    trace = load(tmp_path / "out.etw")
    assert (status, out) == (0, "console\n")
    assert len(trace.marks) == 1 and trace.boots[0].terminated


def test_a_board_without_the_package_is_told_to_flash(tmp_path, run):
    with SimBoard(tmp_path) as board:
        status, _, err = run(board, {"app.py": "import etwire"})
    assert status == 1 and "`etwire flash`" in err
    assert not (tmp_path / "out.etw").exists()


def test_a_script_without_a_tracer_is_remarked_on(tmp_path, run):
    with board_with_package(tmp_path) as board:
        status, out, err = run(board, {"app.py": "print(1)"})
    assert (status, out) == (0, "1\n") and "made no Tracer" in err


def test_an_existing_capture_is_refused_before_the_board_is_touched(tmp_path, run):
    (tmp_path / "out.etw").write_text("precious")
    with board_with_package(tmp_path) as board:
        status, _, err = run(board, {"app.py": ""})
        assert board.boots == 1
    assert status == 1 and "--force" in err and (tmp_path / "out.etw").read_text() == "precious"


@pytest.mark.parametrize("size", [1, 2, 7, 1000])
def test_the_end_is_found_however_the_output_is_cut(size):
    title = b"\x1b]0;Done\x1b\\"
    frames = b'  File "<stdin>", line 1, in run\r\n  File "a.py", line 2\r\n'
    sent = b"a\x04b\r\n\x04" + title + b"Traceback:\r\n" + frames + b"E: x\r\n\x04" + title + b">"
    output = ScriptOutput()
    shown = b"".join(output.feed(sent[at : at + size], 0) for at in range(0, len(sent), size))
    assert shown == b"a\x04b\r\n"
    assert output.traceback == b'Traceback:\r\n  File "a.py", line 2\r\nE: x\r\n'


@pytest.mark.parametrize("error", [b"", b"MemoryError: \r\n"])
def test_output_that_resembles_the_end_is_not_the_end(error):
    output = ScriptOutput()
    assert output.feed(b"a\x04b\x04>c\x04" + error + b"\x04>", 0) == b"a\x04b\x04>c"
    assert output.traceback == error


@pytest.mark.parametrize("name", ["app.py", "helper.py"])
def test_force_does_not_overwrite_the_program(tmp_path, etwire_command, name):
    sources = {"app.py": "import helper\n", "helper.py": "X = 1\n"}
    for path, text in sources.items():
        (tmp_path / path).write_text(text)
    with board_with_package(tmp_path) as board:
        arguments = "-p", board.port, "-o", tmp_path / name, "--force", "--instrument"
        status, _, err = etwire_command("run", tmp_path / "app.py", *arguments)
    assert status == 1 and "is part of the program" in err
    assert (tmp_path / name).read_text() == sources[name]


def test_half_an_install_is_explained(tmp_path, run):
    with SimBoard(tmp_path, {"lib/etwire/__init__.py": "from .error import Error"}) as board:
        status, _, err = run(board, {"app.py": "pass"})
    assert status == 1 and "etwire.error" in err and "run `etwire flash` again" in err


def test_running_out_of_heap_names_the_probes_only_if_there_are_any(tmp_path, run):
    sources = {"app.py": "def f(): bytearray(1 << 26)\nf()"}
    with board_with_package(tmp_path) as board:
        plain, probed = (run(board, sources, "--force", *more) for more in ([], ["--instrument"]))
    assert plain[0] == probed[0] == 1 and "MemoryError" in plain[2]
    assert "--functions" in probed[2] and "--functions" not in plain[2]
    assert labels_of(load(tmp_path / "out.etw")) == ["app.f"]  # not the attempt in totals mode


def test_a_program_with_no_room_for_the_tracer_is_profiled_in_totals_mode(tmp_path, run, boot):
    script = "def fill(size): return [bytearray(900) for _ in range(size // 1000)]\n"
    with SimBoard(tmp_path, boot, heap="400K") as board:
        flash(Options(port=board.port))
        free = int(run(board, {"app.py": "import gc\ngc.collect()\nprint(gc.mem_free())"})[1])
        sources = {"app.py": f"{script}kept = fill({free - 40_000})\nprint('fits')"}
        status, out, err = run(board, sources, "--instrument", "--force")
    assert status == 0 and out.endswith("fits\n") and "again in totals mode" in err
    calls = {row.name: row.calls for row in Report(load(tmp_path / "out.etw")).functions}
    assert calls["app.fill"] == 1


def test_500_probed_functions_in_one_file_fit_240_kb(tmp_path, run):
    script = "".join(f"def f{i}(x):\n    return x + {i}\n\n" for i in range(500))
    script += "t = 0\n" + "".join(f"t = f{i}(t)\n" for i in range(500)) + "print(t)\n"
    with SimBoard(tmp_path, heap="240K") as board:
        flash(Options(port=board.port))
        status, out, err = run(board, {"app.py": script}, "--instrument")
    assert (status, out) == (0, "124750\n"), err
    assert labels_of(load(tmp_path / "out.etw")) == [f"app.f{i}" for i in range(500)]


def test_the_live_figures_name_probed_functions(tmp_path):
    (tmp_path / "app.py").write_text("def f(): pass\nf()\n")
    probed = instrument_program(load_program(tmp_path / "app.py"), standalone=False)
    output = tmp_path / "out.etw"
    with board_with_package(tmp_path) as board:
        result = run_program(probed.program, output, Options(port=board.port), head=probed.head)
    assert [row[:2] for row in result.status.top_spans] == [("app.f", 1)]


@pytest.mark.parametrize("pattern, warns", [("app.f", True), ("other", False)])
def test_a_filter_that_cannot_mute_a_probe_says_so(tmp_path, run, pattern, warns):
    flags = "--instrument", "--on-device", "--exclude", pattern
    with board_with_package(tmp_path) as board:
        status, _, err = run(board, {"app.py": "def f(): pass\nf()"}, *flags)
    assert status == 0 and ("does not mute probed functions, such as app.f" in err) == warns
