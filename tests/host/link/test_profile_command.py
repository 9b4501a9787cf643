"""`etwire profile`, against real MicroPython on a pseudo-terminal, with no package on the board."""

import fcntl
import json
import os
import signal
import termios
import textwrap
import threading

import pytest

from etwire_host import EtwireError, Options, Report, Watcher, load, profile_program
from etwire_host.boards.firmware import Firmware
from etwire_host.link.profile_modes import ProfileSettings, choose_mode, lingers, may_fall_silent
from etwire_host.program.program import Program
from etwire_host.wire.decoder import decode
from support.interpreters import UNIX
from support.links import NO_MOUNT, PATIENCE, BarePort, etwire_process, wait_until
from support.sim_board import SimBoard

in_each_mode = pytest.mark.parametrize("mode", ["sample", "totals", "trace"])

# Each function works by the clock, so a loaded machine does not change the shares much. A `while`
# loop would get a probe in each round, and then consist of little but the price that is taken off.
SPIN = """\
    end = time.ticks_add(time.ticks_ms(), {})
    for _ in range(10**9):
        if time.ticks_diff(end, time.ticks_ms()) <= 0:
            break
"""
SENSOR = f"import time\ndef read():\n{SPIN.format(40)}"
APP = f"""\
import time
import sensor
from secrets import PASSWORD
def draw():
{SPIN.format(5)}for frame in range(ROUNDS):
    sensor.read()
    draw()
    time.sleep_ms(30)
print("done")
"""
PROJECT = {"sensor.py": SENSOR, "secrets.py": "PASSWORD = 'hunter2'\n"}
ENDING = PROJECT | {"app.py": APP.replace("ROUNDS", "12")}
ENDLESS = PROJECT | {"app.py": APP.replace("ROUNDS", "10**6")}
NO_SAMPLER = {"boot.py": "import sys\nsys.modules['ffi'] = sys\n"}


@pytest.fixture
def board(tmp_path):
    with SimBoard(tmp_path) as board:
        yield board


@pytest.fixture
def script(tmp_path):
    def write(files):
        (tmp_path / "project").mkdir(exist_ok=True)
        for name, text in ({"app.py": files} if isinstance(files, str) else files).items():
            (tmp_path / "project" / name).write_text(textwrap.dedent(text).lstrip("\n"))
        return tmp_path / "project" / "app.py"

    return write


class StopWhen(Watcher):
    def __init__(self, condition):
        self.stop, self._condition = threading.Event(), condition

    def status(self, status):
        if status.profile and self._condition(status.profile) or status.seconds > PATIENCE:
            self.stop.set()


@in_each_mode
def test_the_answer_needs_no_flash_and_changes_no_file(mode, board, script, etwire_command):
    status, out, err = etwire_command("profile", script(ENDING), "-p", board.port, "--mode", mode)
    assert (status, board.files()) == (0, {}), err
    printed, answer, *_ = out.split("\n\n")
    assert printed == "done" and answer.startswith("sensor.read (sensor.py:2) takes the most time")
    assert "time.sleep_ms(30)" in out and "No losses." in " ".join(out.split())
    assert out.count("\nfunction ") == 1 and "Spans, by self time" not in out


@in_each_mode
def test_json_has_the_same_keys_and_shares_in_each_mode(mode, board, script, etwire_command):
    flags = "-p", board.port, "--mode", mode, "--json", "--strict"
    status, out, err = etwire_command("profile", script(ENDING), *flags)
    assert status == 0 and "done" in err
    report = json.loads(out)
    whole, functions = report["profile"], {row["name"]: row for row in report["functions"]}
    assert whole["mode"] == mode and whole["waiting_ns"] > 0.2e9
    assert 0 < whole["overhead_ns"] < whole["duration_ns"] > 4 * whole["unaccounted_ns"]
    read = functions["sensor.read"]
    assert (read["file"], read["line"]) == ("sensor.py", 2)
    assert read["calls"] == (None if mode == "sample" else 12)
    assert read["self_ns"] > 2 * functions["app.draw"]["self_ns"] > 0
    assert functions["app.<module>"]["self_ns"] < whole["waiting_ns"] / 2
    sleep = max(report["lines"], key=lambda row: row["waiting_ns"])
    assert (sleep["file"], sleep["line"]) == ("app.py", 12)
    assert "sensor" in [row["name"] for row in report["imports"]]


@in_each_mode
def test_a_capture_needs_no_other_file(mode, board, script, etwire_command, tmp_path):
    path, capture, page = script(ENDLESS), tmp_path / "a.etw", tmp_path / "a.html"
    flags = "-p", board.port, "--mode", mode, "-o", capture, "--html", page, "--duration", 1
    assert etwire_command("profile", path, *flags, "--strict")[0] == 0
    for file in path.parent.iterdir():
        file.unlink()
    report = Report(load(capture))
    assert "time.sleep_ms(30)" in report.to_text() and "sensor.read" in page.read_text()
    assert report.source_texts.keys() == {"app.py", "sensor.py"}
    for ending in ("folded", "speedscope.json", "pstats", "json", "csv"):
        assert etwire_command("export", capture, "-o", tmp_path / f"out.{ending}")[0] == 0
        assert b"sensor.read" in (tmp_path / f"out.{ending}").read_bytes()
    assert etwire_command("diff", capture, capture, "--fail-over", "1%")[0] == 0
    part = Report(load(capture, time=(0, 0.5)))
    assert 0 < part.functions[0].self_ns < report.functions[0].self_ns


def test_without_a_script_the_boards_own_program_is_profiled(tmp_path):
    files = {"main.py": ENDLESS["app.py"], "lib/sensor.py": SENSOR} | {"secrets.py": "PASSWORD=1"}
    watcher = StopWhen(lambda live: len(live.functions) >= 2 and live.running_ns > 0.3e9)
    with SimBoard(tmp_path, files) as board:
        before = board.files()
        result = profile_program(
            None, None, Options(port=board.port), watcher=watcher, stop=watcher.stop
        )
        assert board.files() == before
    first, *others = Report(result.trace).functions
    assert (result.script, result.mode, result.failure) == ("main.py", "sample", None)
    assert (first.name, first.file) == ("sensor.read", "lib/sensor.py")
    assert "main.draw" in [row.name for row in others]


def test_auto_falls_back_and_says_why(tmp_path, script, etwire_command):
    with SimBoard(tmp_path, NO_SAMPLER) as board:
        flags = script(ENDING), "-p", board.port, "-o", tmp_path / "a.etw"
        status, out, err = etwire_command("profile", *flags, "--mode", "sample")
        assert (status, out, err.count("\n")) == (1, "", 1) and "use --mode totals" in err
        assert not (tmp_path / "a.etw").exists()
        status, out, err = etwire_command("profile", *flags)
    assert status == 0 and out.count("done\n") == 1 and "Traceback" not in out + err
    assert "totals mode was chosen, as " in err and "Totals mode was chosen, as" in out
    assert len(load(tmp_path / "a.etw").boots) == 1


@in_each_mode
def test_a_script_that_raises_still_gets_its_report(mode, board, script, etwire_command):
    path = script(ENDING | {"app.py": ENDING["app.py"] + "{}['key']\n"})
    status, out, err = etwire_command("profile", path, "-p", board.port, "--mode", mode)
    assert status == 1 and "the script raised KeyError" in err.splitlines()[-1]
    assert 'File "app.py", line 14' in out and "\nsensor.read  " in out, out


TIMER = f"""
import time
from machine import Timer
def tick(timer):
{SPIN.format(8)}timer = Timer(period=50, callback=tick)
"""


@in_each_mode
def test_callbacks_are_profiled_after_the_script_returns(mode, board, script):
    options = Options(port=board.port)
    result = profile_program(script(TIMER), None, options, mode=mode, duration=1.5)
    report = Report(result.trace)
    assert (report.functions[0].name, result.failure) == ("app.tick", None)
    assert report.profile.waiting_ns > report.profile.duration_ns / 3


@pytest.mark.parametrize("mode", ["sample", "totals"])
def test_a_script_that_stops_its_timer_ends_by_itself(mode, board, script):
    path = script(TIMER + "time.sleep_ms(300)\ntimer.deinit()\n")
    profile = (
        profile_program(path, None, Options(port=board.port), mode=mode).trace.boots[0].profile
    )
    assert profile.is_whole_run


def test_a_script_that_catches_the_interrupt_does_not_linger(board, script):
    path = script(
        TIMER
        + "try:\n    while True:\n        time.sleep_ms(5)\nexcept KeyboardInterrupt:\n    pass\n"
    )  # noqa: E501
    result = profile_program(path, None, Options(port=board.port), duration=0.3)
    assert result.failure is None and result.trace.boots[0].terminated


def test_a_terminal_shows_the_busiest_functions_and_ctrl_c_gives_the_report(board, script):
    screen = bytearray()

    def shown(text):
        wait_until(lambda: screen.extend(terminal.read()) or text.encode() in screen)

    with BarePort() as terminal:
        end = os.open(terminal.name, os.O_RDWR | os.O_NOCTTY)
        with etwire_process(
            *("profile", script(ENDLESS), "-p", board.port),
            **dict.fromkeys(("stdin", "stdout", "stderr"), end),
            env=os.environ | {"TERM": "xterm", "COLUMNS": "100", "LINES": "30"},
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        ) as process:
            for text in ("sensor.read", "app.draw", "sample mode, busy for"):
                shown(text)
            process.send_signal(signal.SIGINT)
            shown("the profiler itself")
            assert process.wait(PATIENCE) == 0
        os.close(end)


@pytest.mark.parametrize(
    ("flags", "status", "words"),
    [
        (["--lines", "("], 2, "("),
        (["--duration", "0"], 2, "above 0"),
        (["--mode", "sample", "--functions", "f"], 2, "sample mode has none"),
        (["-o", "app.py", "--force"], 1, "part of the program"),
        (["--html", "app.py"], 1, "would overwrite"),
        (["--html", "nowhere/a.html"], 1, "cannot write"),
        (["-o", "nowhere/a.etw"], 1, "cannot write"),
    ],
)
def test_mistakes_are_refused_before_the_port_is_opened(
    flags, status, words, script, etwire_command, monkeypatch
):
    monkeypatch.chdir(script("pass\n").parent)
    found, _, err = etwire_command("profile", "app.py", "-p", "no-such-port", *flags)
    assert (found, err.count("\n")) == (status, 1) and words in err


def program_of(text, **others):
    return Program(None, "app.py", {"app.py": text} | {f"lib/{n}.py": t for n, t in others.items()})


@pytest.mark.parametrize(
    ("firmware", "text", "settings", "mode", "why"),
    [
        ("micropython", "import _thread\nlock = _thread.allocate_lock()", {}, "sample", "lightest"),
        ("micropython", "import _thread\n_thread.start_new_thread(f, ())", {}, "totals", "threads"),
        ("micropython", "", {"skip_functions": "f"}, "totals", "named for probes"),
        ("circuitpython", "", {}, "totals", "CircuitPython"),
    ],
)
def test_what_auto_chooses(firmware, text, settings, mode, why):
    board = Firmware(firmware, (1,), compiles_viper=True)
    choice = choose_mode(program_of(text), board, ProfileSettings(**settings))
    assert choice.mode == mode and why in choice.reason


def test_circuitpython_refuses_to_sample():
    with pytest.raises(EtwireError, match="use --mode totals"):
        choose_mode(program_of(""), Firmware("circuitpython", (10,)), ProfileSettings("sample"))


@pytest.mark.parametrize(
    ("text", "goes_on", "may_end"),
    [
        ("print(1)  # no Timer(0) here", False, True),
        ("pin.irq(handler)", True, False),
        ("t = Timer(0, callback=f)\nt.deinit()", True, True),
        ("_thread.start_new_thread(f, ())", True, True),
    ],
)
def test_when_a_profile_goes_on_after_the_script(text, goes_on, may_end):
    program, settings = program_of(text, driver="def f(pin): pin.irq(g)"), ProfileSettings()
    assert (lingers(program, settings), may_fall_silent(program, settings)) == (goes_on, may_end)


def test_a_sampled_copy_profiles_itself(script, tmp_path, etwire_command):
    sensor = "import time\nclass Sensor:\n    def read(self):\n"
    sensor += textwrap.indent(SPIN.format(40), "    ") + "read = Sensor().read\n"
    app = ENDING["app.py"] + "assert __name__ == '__main__'\n"
    path, copy = script(ENDING | {"sensor.py": sensor, "app.py": app}), tmp_path / "copy"
    assert etwire_command("instrument", path, "-o", copy, "--mode", "sample")[0] == 0
    assert (copy / "_etwire_script.py").read_text() == app
    files = {file.name.replace("app.py", "main.py"): file.read_bytes() for file in copy.iterdir()}
    trace = decode(UNIX.run("", files))
    report = Report(trace)
    # It spins for 480 ms. One stall of a loaded machine elsewhere could put another function first.
    times = {function.name: function.self_ns for function in report.functions}
    assert times["sensor.Sensor.read"] > 200e6 and report.sources[0].missing == []
    assert "time.sleep_ms(30)" in report.to_text()
    callers = {time.frames[:2] for time in report.profiles[0].times if len(time.frames) > 1}
    assert all(outer.function != inner.function for outer, inner in callers)


def test_a_thread_loads_nothing_for_its_track(board, script, tmp_path):
    """Each module would come from the host, while the main thread's time ran on."""
    text = """
        import _thread, time
        done = []
        def worker():
            done.append(1)
        for count in range(1, 4):
            _thread.start_new_thread(worker, ())
            while len(done) < count:
                time.sleep_ms(5)
        """
    options = Options(port=board.port)
    profile_program(script(text), tmp_path / "a.etw", options, mode="trace", linger=False)
    before, _, after = (tmp_path / "a.etw").read_bytes().partition(b"_etwire_main")
    assert b"_set_up_track" in before and b"_set_up_track" not in after


@pytest.mark.parametrize("mode", ["totals", "trace"])
def test_a_board_that_cannot_mount_the_hosts_modules(mode, script, tmp_path):
    with SimBoard(tmp_path, NO_MOUNT | {"lib/empty": ""}) as board:
        result = profile_program(script(ENDING), None, Options(port=board.port), mode=mode)
    calls = {row.name: row.calls for row in Report(result.trace).functions}
    assert result.failure is None and calls["sensor.read"] == 12


@pytest.mark.parametrize("mode, is_advised", [("totals", True), ("sample", False)])
def test_running_out_of_stack_names_the_probes(mode, is_advised, board, script, etwire_command):
    path = script("def down(n):\n    return down(n + 1) + 1\ndown(0)\n")
    status, _, err = etwire_command("profile", path, "-p", board.port, "--mode", mode)
    assert status == 1 and "maximum recursion depth" in err
    assert ("--skip-functions" in err) == is_advised
