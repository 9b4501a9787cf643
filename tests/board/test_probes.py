"""The two probing modes, on a board's own clock, compiler and heap."""

import pytest

from etwire_host import Report, Watcher, load_program, profile_program
from etwire_host.boards.repl import Repl
from etwire_host.link.launch import Harness
from etwire_host.link.run import run_on
from support.profiled import PROBING_MODES, PROGRAMS

PROGRAM = """\
import time, table
def tiny(x):
    return x + 1
def samples():
    for i in range(30):
        yield tiny(i)
def rest():
    time.sleep(0.05)
for _ in range(4):
    total = sum(samples())
    rest()
print(total)
table.fail()
"""
TABLE = "import time\nKEPT = bytearray(5000)\ntime.sleep(0.1)\n\n\ndef fail():\n    1 // 0\n"


class Printed(Watcher):
    said = ""

    def text(self, text):
        self.said += text


@pytest.mark.parametrize("mode", PROBING_MODES)
def test_calls_waiting_imports_and_tracebacks(board, tmp_path, mode):
    (tmp_path / "app.py").write_text(PROGRAM)
    (tmp_path / "table.py").write_text(TABLE)
    watcher = Printed()
    result = profile_program(tmp_path / "app.py", None, board.options, mode=mode, watcher=watcher)
    assert watcher.said.startswith("465") and "ZeroDivisionError" in result.failure
    assert '"app.py", line 13' in watcher.said and '"table.py", line 7' in watcher.said
    report = Report(result.trace)
    calls = {row.name: row.calls for row in report.functions}
    assert (calls["app.tiny"], calls["app.samples"], calls["app.rest"]) == (120, 124, 4)
    assert not result.trace.loss and report.profile.waiting_ns > 0.28e9
    (table,) = report.imports
    assert table.name == "table" and table.total_ns > 0.09e9 and table.bytes > 4000
    assert [loop.rounds for loop in report.loops] == [4]


def test_a_program_prints_the_same_with_every_line_timed(board, tmp_path):
    program, plain, probed = load_program(PROGRAMS / "generators.py"), Printed(), Printed()
    with Repl.connect(board.options) as repl:
        run_on(repl, program, tmp_path / "plain.etw", Harness(), watcher=plain)
    profile_program(program, None, board.options, mode="totals", lines=[".*"], watcher=probed)
    assert "the end" in plain.said and probed.said == plain.said


@pytest.mark.parametrize("mode", PROBING_MODES)
def test_a_corrected_time_is_near_that_of_the_program_without_probes(board, tmp_path, mode):
    if "linux" in board.firmware.machine.lower():
        pytest.skip("a desktop's times are too unsteady for this")
    (tmp_path / "app.py").write_text(
        "import time\n"
        "now = getattr(time, 'ticks_us', None) or (lambda: time.monotonic_ns() // 1000)\n"
        "def work():\n    total = 0\n    for i in range(100):\n        total += i\n"
        "began = now()\nfor _ in range(600):\n    work()\nprint(now() - began)\n"
    )
    program, plain = load_program(tmp_path / "app.py"), Printed()
    with Repl.connect(board.options) as repl:
        run_on(repl, program, tmp_path / "plain.etw", Harness(), watcher=plain)
    rows = Report(profile_program(program, None, board.options, mode=mode).trace).functions
    (work,) = (row for row in rows if row.name == "app.work")
    assert work.self_ns == pytest.approx(int(plain.said) * 1000, rel=0.25)


def test_totals_lose_nothing_at_any_depth_of_calls(board, tmp_path):
    (tmp_path / "app.py").write_text(
        "import time\n"
        "def down(n):\n    if n:\n        return down(n - 1) + 1\n"
        "    time.sleep(0.1)\n    return 0\n"
        "try:\n    for depth in range(40):\n        down(depth)\n"
        "except RuntimeError:\n    pass\n"
    )
    trace = profile_program(tmp_path / "app.py", None, board.options, mode="totals").trace
    (down,) = (row for row in Report(trace).functions if row.name == "app.down")
    assert down.calls > sum(range(12)) and not trace.loss and not trace.boots[0].errors


@pytest.mark.parametrize("memory", [False, True])
def test_trace_mode_counts_every_call_at_depths_that_cost_it_spans(board, tmp_path, memory):
    (tmp_path / "app.py").write_text(
        "import time\n"
        "def leaf():\n    return bytearray(64)\n"
        "def down(n):\n    if n:\n        return down(n - 1)\n"
        "    for _ in range(40):\n        leaf()\n        time.sleep(0.02)\n"
        "for depth in range(14 if hasattr(time, 'ticks_us') else 6):\n    down(depth)\n"
    )
    script = tmp_path / "app.py"
    trace = profile_program(script, None, board.options, mode="trace", memory=memory).trace
    (leaf,) = (row for row in Report(trace).functions if row.name == "app.leaf")
    assert leaf.calls == 40 * (6 if board.firmware.name == "circuitpython" else 14)
    assert trace.loss.events is not None


def test_a_very_short_callee_ranks_above_its_caller(board, tmp_path):
    if "linux" in board.firmware.machine.lower():
        pytest.skip("a desktop's prices are too unsteady for this")
    (tmp_path / "app.py").write_text(
        "def work(n):\n    total = 0\n    for i in range(n):\n        total += i\n"
        "def heavy(): work(30), work(30), work(30)\n"
        "for _ in range(1500):\n    heavy()\n"
    )
    trace = profile_program(tmp_path / "app.py", None, board.options, mode="totals").trace
    first = Report(trace).functions[0]
    assert (first.name, first.calls) == ("app.work", 4500)
