"""How a program and its files reach a board, and the harness that can be put around it."""

import json
import signal

import pytest

from etwire_host import EtwireError, Options, Watcher, load, load_program
from etwire_host.boards.repl import Repl
from etwire_host.link.board_modules import read_board_program
from etwire_host.link.file_server import FileServer
from etwire_host.link.launch import Harness
from etwire_host.link.run import run_on
from etwire_host.link.script_output import ScriptOutput
from support.links import PATIENCE, board_with_package, etwire_process
from support.sim_board import SimBoard

LIB = {"lib/keep": ""}
CATCHING = """
import sys, time
try:
    time.sleep(999)
except KeyboardInterrupt as error:
    sys.print_exception(error)
    time.sleep_ms(500)  # time for a second Ctrl-C to arrive, if one is wrongly sent
    print("parked")
"""


class Printed(Watcher):
    printed = ""

    def text(self, text):
        self.printed += text


def harnessed(board, tmp_path, script=None, harness=None, **settings):
    """Without a script, it runs the board's own program."""
    watcher = Printed()
    with Repl.connect(Options(port=board.port)) as repl:
        if script is None:
            program = read_board_program(repl, tmp_path / "copy")
        else:
            (tmp_path / "app.py").write_text(script)
            program = load_program(tmp_path / "app.py")
        output, harness = tmp_path / "out.etw", harness or Harness()
        result = run_on(repl, program, output, harness, watcher=watcher, **settings)
    return result, watcher.printed


def test_data_files_come_from_the_scripts_folder(tmp_path, run, boot):
    sources = {
        "app.py": """
            import array, json, os, pkg
            print(json.load(open("small.json")), open("/data/a.txt", "rb").read(), pkg.TEXT)
            print(os.listdir("data"), os.stat("data/a.txt")[6], open("both.txt").read())
            with open("log.txt", "w") as log:
                log.write("x")
            for name in ("none.txt", ".hidden", "data/../../above.txt", "data"):
                try:
                    open(name)
                except OSError as error:
                    print(error.errno)
        """,
        "small.json": '{"k": 1}',
        "data/a.txt": "é",
        "both.txt": "host",
        ".hidden": "secret",
        "../above.txt": "secret",
        "lib/pkg/__init__.py": "TEXT = open(__file__.rsplit('/', 1)[0] + '/t.txt').read()",
        "lib/pkg/t.txt": "beside",
    }
    with board_with_package(tmp_path, boot | {"both.txt": "board"}) as board:
        status, out, err = run(board, sources)
    assert (status, out) == (0, "{'k': 1} b'\\xc3\\xa9' beside\n['a.txt'] 2 board\n2\n2\n2\n2\n")
    assert "the board has a different both.txt" in err
    assert board.files()["log.txt"] == b"x" and not (tmp_path / "project/log.txt").exists()


def test_a_file_larger_than_the_heap_is_read_in_pieces(tmp_path, run, boot):
    text = "".join(f"é{n} ✓\n" for n in range(30_000))
    script = """
        import array, json
        with open("big.txt") as file:
            print(repr(file.read(7)), repr(file.readline()), sum(1 for line in file))
        with open("big.txt", "rb") as file:
            file.seek(-4, 2)
            print(file.read(), file.tell(), file.seek(1))
            words = array.array("h", bytes(1000))
            print(file.readinto(words), sum(words))
        print(sum(json.load(open("padded.json"))))
    """
    sources = {"app.py": script, "big.txt": text, "padded.json": json.dumps([1, 2], indent=5000)}
    with board_with_package(tmp_path, boot, heap="256K") as board:
        status, out, err = run(board, sources)
    data = text.encode()
    total = sum(memoryview(data[1:1001]).cast("h"))
    assert status == 0, err
    assert out.splitlines() == [
        "'é0 ✓\\né1' ' ✓\\n' 29998",
        f"{data[-4:]} {len(data)} 1",
        f"1000 {total}",
        "3",
    ]


def test_modules_are_imported_by_a_computed_name(tmp_path, run, boot):
    sources = {
        "app.py": """
            for name in ("clock", "broken"):
                __import__("apps." + name + "_app")
                __import__(name + "_top")
        """,
        "apps/clock_app.py": "import helper",
        "helper.py": "print('helper')",
        "clock_top.py": "print('top')",
        "apps/broken_app.py": "\n\nx = (",
    }
    with board_with_package(tmp_path, boot) as board:
        status, out, err = run(board, sources)
    assert status == 1 and out.startswith("helper\ntop\n")
    assert "SyntaxError" in err and "broken_app.py, line 1" in err


def test_a_neighbouring_script_does_not_hide_a_built_in_module(tmp_path, run, boot):
    sources = {"app.py": "print(__import__('js' + 'on').dumps(1))", "json.py": "1 / 0"}
    with board_with_package(tmp_path, boot) as board:
        assert run(board, sources)[:2] == (0, "1\n")


def test_a_program_may_replace_the_importer(tmp_path, run, boot):
    script = """
        import builtins
        old = builtins.__import__
        builtins.__import__ = lambda a, b, c, d, e: old(a, b, c, d, e)
        import helper
    """
    with board_with_package(tmp_path, boot) as board:
        assert run(board, {"app.py": script, "helper.py": "print(1)"})[:2] == (0, "1\n")


def test_the_boards_own_copy_is_used_where_it_is_the_same(tmp_path, run, boot):
    text = "WHERE = __file__\n"
    same = {"lib/same/__init__.py": "", "lib/same/part.py": text}
    on_board = same | {"lib/edited.py": text, "lib/user.py": "from edited import EDITED\n"}
    sources = on_board | {
        "app.py": "import same.part, user\nprint(same.part.WHERE, user.EDITED)",
        "lib/edited.py": "EDITED = 1",
    }
    with board_with_package(tmp_path, boot | on_board) as board:
        assert run(board, sources)[:2] == (0, "/lib/same/part.py 1\n")


def test_what_is_never_imported_takes_no_heap(tmp_path, run, boot):
    sources = {
        "app.py": "import small\ndef never():\n    import large\nprint(small.X)",
        "small.py": f'"""{"words " * 100_000}"""\nX = 1',
        "large.py": f"DATA = {bytes(300_000)!r}",
    }
    with board_with_package(tmp_path, boot, heap="256K") as board:
        assert run(board, sources)[:2] == (0, "1\n")


def test_the_loader_takes_little_heap(tmp_path, boot):
    script = "import gc; gc.collect(); print(gc.mem_alloc())"
    with SimBoard(tmp_path, boot | LIB) as board:
        with Repl.connect(Options(port=board.port)) as repl:
            alone = int(repl.exec(script))
        _, printed = harnessed(board, tmp_path, script)
    assert int(printed) - alone < 5000  # about half of that on a 32-bit board


def test_input_that_a_board_loses_is_sent_again(tmp_path, run, boot, monkeypatch):
    class Lossy(SimBoard):
        answers = 0

        def _from_host(self, data):
            self.answers += data.startswith(b"\n") and len(data) > 100
            damage = {2: data[:50] + data[58:], 4: data[:60], 6: b""}
            if len(data) > 100 and self.answers in damage:
                data = damage[self.answers]
            super()._from_host(data)

    monkeypatch.setattr("etwire_host.link.file_server._PROMPT_SECONDS", 0.2)
    monkeypatch.setattr("etwire_host.link.file_server._SMALLEST_PIECE", 100)
    with Lossy(tmp_path, boot | LIB) as board:
        result, printed = harnessed(board, tmp_path, f"print(sum({list(range(1000))}))")
    assert (result.failure, printed) == (None, "499500\n") and board.answers > 6


@pytest.mark.parametrize("size", [1, 5, 100])
def test_a_request_is_found_however_it_is_cut(size):
    sent = b"a\x1b[0m\x1b]0;etwire 7 size x\x07b\x1b]0;etwire 7 \x07\x1b]0;title\x07"
    server = FileServer(str.encode, uses_base64=False)
    fed = [server.feed(sent[at : at + size], 0) for at in range(0, len(sent), size)]
    text, answers = map(b"".join, zip(*fed, strict=True))
    assert (text, answers) == (b"a\x1b[0mb\x1b]0;title\x07", b"\n7:601 b'size x'\n")
    assert server.feed(b"", 100) == (b"", b"")


def test_a_harness_runs_around_a_script_with_the_hosts_package(tmp_path, boot):
    harness = Harness(
        "import etwire\nt = etwire.Tracer()\nt.mark('m')",
        "t.close()\nprint(repr(_etwire_error))",
        sends_package=True,
    )
    with SimBoard(tmp_path, boot | LIB) as board:
        before = board.files()
        result, printed = harnessed(
            board, tmp_path, "\nraise KeyError(1)", harness, real_line=lambda path, line: line + 40
        )
        assert board.files() == before
    assert printed.startswith("KeyError(1,)\nTraceback") and '"app.py", line 42' in printed
    assert result.failure == "the script raised KeyError: 1"
    assert len(load(tmp_path / "out.etw").marks) == 1


@pytest.mark.parametrize(("script", "answer"), [("pass", "b''"), (CATCHING, "b'n'")], ids=range(2))
def test_a_harness_lingers_only_if_the_script_ended_by_itself(tmp_path, script, answer):
    harness = Harness(tear_down="print(_etwire_ask('linger'))")
    with SimBoard(tmp_path) as board:
        duration = None if script == "pass" else 1
        result, printed = harnessed(board, tmp_path, script, harness, duration=duration)
    assert result.failure is None and printed.splitlines()[-1] == answer


def test_ctrl_c_is_repeated_only_if_a_callback_swallowed_it(tmp_path, run):
    in_callback = """
        import micropython, time
        def callback(_):
            time.sleep(999)
        micropython.schedule(callback, 0)
        while True:
            time.sleep_ms(5)
    """
    with board_with_package(tmp_path) as board:
        status, _, err = run(board, {"app.py": in_callback}, "--duration", 1)
        assert status == 0 and "may not have finished" not in err
        status, out, _ = run(board, {"app.py": CATCHING}, "--duration", 1, "--force")
    assert status == 0 and out.endswith("parked\n")


def test_the_boards_own_program_can_be_read(tmp_path):
    files = {
        "main.py": "import util\nfrom pkg import a\nprint(a.A + util.U)",
        "util.py": "U = 1",
        "unused.py": "1/0",
        "lib/pkg/__init__.py": "",
        "lib/pkg/a.py": f"A = 2\n#{'-' * 5000}",
    }
    with SimBoard(tmp_path, files) as board:
        assert harnessed(board, tmp_path)[1] == "3\n"
        (board.root / "main.py").unlink()
        with pytest.raises(EtwireError, match="has no main.py"):
            harnessed(board, tmp_path)
    copied = load_program(tmp_path / "copy/main.py").sources
    assert copied.keys() == files.keys() - {"unused.py"}


@pytest.mark.parametrize(
    ("heading", "frame"),
    [
        ("Zurückverfolgung (jüngste Aufforderung zuletzt):", '  Datei "{}", Zeile {}, in f'),
        ("トレースバック（最新の呼び出しが末尾）:", '  ファイル "{}", 行 {}f 内の'),
        ("Traceback (most recent call last):", '  "{}" dosyası, {} numaralı satır, içinde f'),
    ],
    ids=["de", "ja", "tr"],
)
def test_a_traceback_is_understood_in_any_language(tmp_path, heading, frame):
    (tmp_path / "a.py").write_text("")
    output = ScriptOutput(load_program(tmp_path / "a.py"), lambda path, line: line + 1)
    lines = [heading, frame.format("<stdin>", 9), frame.format("a.py", 2), "E: \x04", ""]
    sent = b"\x04" + "\r\n".join(lines).encode()
    assert output.feed(sent, 0) + output.feed(b"", 60) + output.feed(b"\x04>", 60) == b""
    assert output.traceback.decode().split("\r\n") == [heading, frame.format("a.py", 3), *lines[3:]]


PARKING = """
import os, time
try:
    print("driving")
    while True:
        time.sleep_ms(5)
finally:
    while "parked" not in os.listdir():
        time.sleep_ms(5)
    print("MOTOR OFF")
"""


@pytest.mark.parametrize("insists", [False, True])
def test_a_slow_clean_up_is_awaited_unless_the_user_insists(tmp_path, insists):
    (script := tmp_path / "app.py").write_text(PARKING)
    arguments = script, "-o", tmp_path / "out.etw", "--duration", 1
    with (
        board_with_package(tmp_path) as board,
        etwire_process("run", *arguments, "-p", board.port) as process,
    ):
        assert "to finish its clean-up" in process.stderr.readline()
        if insists:
            process.send_signal(signal.SIGINT)
        else:
            board.write("parked", "")
        out, err = process.communicate(timeout=PATIENCE)
    assert ("MOTOR OFF" not in out) == ("may not have finished" in err) == insists
    assert process.returncode == insists


def test_a_script_that_ignores_ctrl_c_does_not_hold_the_command(tmp_path, run, monkeypatch):
    monkeypatch.setattr("etwire_host.link.running_script.CLEAN_UP_LIMIT_SECONDS", 0.5)
    script = "import time\nwhile 1:\n try: time.sleep(99)\n except KeyboardInterrupt: pass"
    with board_with_package(tmp_path) as board:
        status, _, err = run(board, {"app.py": script}, "--duration", 1)
    assert status == 1 and "still running" in err
