"""How boots end under `etwire run` and `etwire capture`, on MicroPython for unix."""

import pytest

from etwire_host import Options, capture, load
from etwire_host.boards.package import package_sources
from support import field_answers as answers
from support.sim_board import SimBoard

PACKAGE = {f"lib/etwire/{name}": path.read_bytes() for name, path in package_sources().items()}
BY_HAND = """\
import etwire, machine, time
tracer = etwire.Tracer()
with tracer.span("upload"):
    with tracer.span("modem"):
        tracer.flush()
        time.sleep(0.5)
        machine.reset()
"""


def test_a_tracer_tells_its_open_spans_and_the_cause_of_the_reset(tmp_path, run):
    with SimBoard(tmp_path, PACKAGE, keeps_port=True) as board:
        assert run(board, {"app.py": BY_HAND})[0] == 1
    figures = answers.figures_of(load(tmp_path / "out.etw"))
    assert figures["headlines"][0].startswith("The program was last seen in modem")
    assert [frame["name"] for frame in figures["last_seen"][0]["stack"]] == ["upload", "modem"]
    assert figures["boots"][0]["firmware_cause"] == "SOFT_RESET"


def test_an_instrumented_run_names_where_the_watchdog_bit(tmp_path, run):
    source = (answers.PROGRAMS / "watchdog.py").read_text()
    with SimBoard(tmp_path, PACKAGE) as board:
        assert run(board, {"app.py": source}, "--instrument")[0] == 1
    assert (
        "last seen in app.drain" in answers.figures_of(load(tmp_path / "out.etw"))["headlines"][0]
    )


@pytest.mark.parametrize("mode", ["sample", "totals", "trace"])
def test_a_capture_goes_on_through_each_deep_sleep(tmp_path, etwire_command, mode):
    source = (answers.PROGRAMS / "sleep_cycle.py").read_text()
    (tmp_path / "main.py").write_text(source.replace("machine.reset()", "machine.deepsleep(50)"))
    board = SimBoard(tmp_path, PACKAGE, keeps_port=True)
    arguments = tmp_path / "main.py", "-o", board.root, "--mode", mode
    assert etwire_command("instrument", *arguments)[0] == 0
    watcher, path = answers.Onlooker(lambda status: status.boots > 4), tmp_path / "out.etw"
    with board:
        capture(path, Options(port=board.port), duration=200, watcher=watcher, stop=watcher.stop)
    cycles = answers.check_cycles(answers.figures_of(load(path)), "main", 3)
    assert (cycles[-1]["ending"], cycles[-1]["reset_cause"]) == ("deep sleep", "deep sleep")
