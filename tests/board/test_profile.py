"""`etwire profile`, judged against the same program timed without it."""

import re

import pytest

from etwire_host import Report, Watcher, load_program, profile_program
from etwire_host.boards.repl import Repl
from etwire_host.link.launch import Harness
from etwire_host.link.run import run_on

PROGRAM = """\
import time
now = getattr(time, "ticks_us", None) or (lambda: time.monotonic_ns() // 1000)
def heavy(count):
    total = 0
    for i in range(3 * count):
        total += i & 7
def light(count):
    total = 0
    for i in range(count):
        total += i & 7
count = COUNT
spent = 0
for _ in range(20):
    began = now()
    heavy(count)
    light(count)
    spent += now() - began
    time.sleep(0.02)
print("spent", spent)
"""


class Printed(Watcher):
    said = ""

    def text(self, text):
        self.said += text


@pytest.fixture(scope="module")
def plain(board, tmp_path_factory):
    """The script, and the nanoseconds that its two functions take by its own clock."""
    script, watcher = tmp_path_factory.mktemp("profile") / "app.py", Printed()
    with Repl.connect(board.options) as repl:
        is_desktop = repl.eval("__import__('sys').platform") == "linux"
        script.write_text(PROGRAM.replace("COUNT", "200000" if is_desktop else "1000"))
        run_on(repl, load_program(script), script.with_suffix(".etw"), Harness(), watcher=watcher)
    return script, 1000 * int(re.search(r"spent (\d+)", watcher.said)[1]), is_desktop


@pytest.mark.parametrize("mode", ["auto", "totals", "trace"])
def test_the_figures_are_those_of_the_program_alone(board, plain, mode):
    script, truth, is_desktop = plain
    result = profile_program(script, options=board.options, mode=mode)
    report = Report(result.trace)
    assert (result.failure, report.sources[0].missing) == (None, [])
    heavy, light = report.functions[:2]
    assert (heavy.name, heavy.line, light.name) == ("app.heavy", 3, "app.light")
    assert heavy.self_ns / (heavy.self_ns + light.self_ns) == pytest.approx(0.75, abs=0.1)
    if not is_desktop:  # whose speed changes from one run to the next
        assert heavy.self_ns + light.self_ns == pytest.approx(truth, rel=0.1)
        assert report.profile.waiting_ns == pytest.approx(0.4e9, rel=0.25)
    assert max(report.lines, key=lambda row: row.waiting_ns).text == "    time.sleep(0.02)"
