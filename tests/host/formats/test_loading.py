import argparse
import base64
import os
import subprocess
import sys

import pytest

from etwire_host import EtwireError, load
from etwire_host.cli import progress, trace_input
from etwire_host.core.errors import FormatError, UsageError
from etwire_host.model.trace import Boot, IncompleteSpan, Loss, Trace
from support import GOLDEN
from support.etdumps import save, span

MLP = GOLDEN / "mlp_single.etdp"


def arm_log(dump=MLP):
    files = {"debug_buffer": dump.with_suffix(".debug.bin"), "etdump": dump}
    lines = ["I [executorch:arm_executor_runner.cpp] Model executed successfully.", "#[RUN THIS]"]
    for name, path in files.items():
        if path.exists():
            encoded = base64.b64encode(path.read_bytes()).decode()
            lines += [f"# Writing {name}.bin [base64]", f'echo "{encoded}" | base64 -d >{name}.bin']
    return "\n".join([*lines, "#[END]", "Program complete, exiting.", ""])


def content(trace):
    return trace.span_labels()[0], trace.spans.end.tolist(), trace.values, trace.findings


def wrapped(text):
    return "\n".join(
        line[at : at + 80] for line in text.split("\n") for at in range(0, len(line), 80)
    )


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.encode(),
        lambda text: text.replace("\n", "\r\r\n").encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.replace("\n", "\x1b[0m\r\n[12:00:01.123] \x1b[1;32m").encode(),
        lambda text: b"\xff\x00 noise\n" * 200_000 + text.encode(),
        lambda text: text.partition("#[RUN THIS]")[2].partition("#[END]")[0].encode(),
        lambda text: wrapped(text).encode(),
        lambda text: wrapped(text).replace("\n", "  \n").encode(),
    ],
    ids=["plain", "bom", "utf-16", "decorated", "late", "unmarked", "wrapped", "padded"],
)
def test_an_arm_log_equals_its_dump(tmp_path, saved):
    (tmp_path / "uart.log").write_bytes(saved(arm_log()))
    trace = load(tmp_path / "uart.log")
    assert content(trace) == content(load(MLP))
    assert "--clock-hz" in trace.notes[0]


def test_an_arm_log_may_be_wrapped_anywhere_in_its_commands(tmp_path):
    log = arm_log()
    pipe = log.index('" | base64')
    for at in range(pipe, pipe + 26):
        (tmp_path / "uart.log").write_text(f"{log[:at]}\r\n{log[at:]}")
        assert content(load(tmp_path / "uart.log")) == content(load(MLP))


def test_each_dump_of_a_log_is_a_boot_and_a_cut_one_is_reported(tmp_path):
    other = GOLDEN / "no_alloc.etdp"
    (tmp_path / "uart.log").write_text(arm_log() + arm_log()[:-500] + arm_log(other))
    trace = load(tmp_path / "uart.log")
    assert len(trace.boots) == 2
    assert "dump 2 is cut short" in trace.findings[0]
    assert trace.for_boot(1).value_labels() == load(other).value_labels()


def test_a_core_without_a_counter_is_noted(tmp_path):
    assert "no cycle counter" in load(save(tmp_path / "a.etdp", [span("a", 0, 0)])).notes[0]


@pytest.mark.parametrize(
    "data, words",
    [
        (b"", "is empty"),
        (b'hello\necho "world"\n', "holds no etwire frame"),
        (b"serial: ED00 ready\n", "holds no etwire frame"),
        (bytes(range(256)) * 9, "holds no etwire frame"),
        (b"\x1c\0\0\0ET12" + bytes(40), "ExecuTorch program"),
        (b"PK\3\4" + bytes(40), "archive"),
        (MLP.read_bytes()[:7], "cut short"),
        (MLP.read_bytes()[:999], "cut short, with 999 of its 2,096 bytes"),
        (MLP.read_bytes()[:20] + b"\xff" * 3000, "damaged ETDump"),
        (arm_log()[:-500].encode(), "cut short"),
        (arm_log()[:-500].encode() + b"\xfe" + arm_log()[-499:].encode(), "is damaged"),
        (arm_log()[:-500].encode() + arm_log()[-400:].encode(), "cut short"),
    ],
    ids=range(12),
)
def test_a_bad_file_gets_one_line_with_the_cause(tmp_path, data, words):
    (tmp_path / "a.etdp").write_bytes(data)
    with pytest.raises(FormatError, match=words) as raised:
        load(tmp_path / "a.etdp")
    assert "a.etdp" in str(raised.value) and "\n" not in str(raised.value)


def test_a_missing_file_or_a_folder_is_named(tmp_path):
    with pytest.raises(EtwireError, match="cannot read .*gone.bin"):
        load(MLP, debug_buffer=tmp_path / "gone.bin")
    with pytest.raises(EtwireError, match="cannot read"):
        load(tmp_path)


def test_a_serial_port_is_refused_and_not_waited_on():
    controller, port = os.openpty()
    with pytest.raises(UsageError, match="etwire capture"):
        load(os.ttyname(port))
    os.close(port)
    os.close(controller)


def test_the_debug_buffer_may_be_named_or_missing(tmp_path):
    (tmp_path / "etdump.bin").write_bytes(MLP.read_bytes())
    assert "no data for 7 tensors" in load(tmp_path / "etdump.bin").notes[0]
    named = load(tmp_path / "etdump.bin", debug_buffer=MLP.with_suffix(".debug.bin"))
    assert content(named) == content(load(MLP))


@pytest.mark.parametrize(
    "path, data", [("/dev/stdin", MLP.read_bytes()), ("-", arm_log().encode())], ids=["dump", "log"]
)
def test_a_pipe(path, data):
    if path != "-" and sys.platform == "win32":
        pytest.skip("Windows has no /dev/stdin")
    program = f"import etwire_host; print(len(etwire_host.load({path!r}).spans))"
    assert subprocess.check_output([sys.executable, "-c", program], input=data).strip() == b"15"


def test_progress_is_shown_on_a_terminal_only_and_erased(capsys, monkeypatch):
    with progress.showing_progress("reading") as show:
        assert show is None
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    with progress.showing_progress("reading") as show:
        load(MLP, progress=show)
    assert capsys.readouterr().err == f"\rreading 100%\r{' ' * 12}\r"


def test_everything_amiss_is_told_once(capsys):
    boot = Boot(terminated=False, loss=Loss(2, None), errors={"full": 3}, values_withheld=True)
    trace = Trace(
        boots=[boot, boot], incomplete=[IncompleteSpan(0, "\x1b[2J", 0)], findings=["odd"]
    )
    trace_input.tell_about(trace, "a.etw")
    lines = capsys.readouterr().err.splitlines()
    expected = [
        "4 frames and an unknown",
        "\\x1b[2J",
        "full (6)",
        "odd",
        "unterminated",
        "debug level",
    ]
    assert all(words in line for words, line in zip(expected, lines, strict=True))


@pytest.mark.parametrize(
    "lossy",
    [
        Trace(boots=[Boot(loss=Loss(frames=1, events=None))]),
        Trace(boots=[Boot(loss=Loss(events=2))]),
        Trace(boots=[Boot(), Boot(terminated=False)]),
        Trace(boots=[Boot(errors={"invalid argument": 1})]),
        Trace(boots=[Boot(facts={"threads_unrecorded": 1})]),
        Trace(incomplete=[IncompleteSpan(0, "hang", 0)]),
        Trace(findings=["a tensor is cut short"]),
    ],
)
def test_strict_fails_on_every_kind_of_missing_event(lossy):
    strict, lenient = (argparse.Namespace(strict=each) for each in (True, False))
    whole = Trace(boots=[Boot(values_withheld=True)], notes=["times are counts"])
    assert trace_input.exit_status(strict, whole) == trace_input.exit_status(lenient, lossy) == 0
    assert trace_input.exit_status(strict, whole, lossy) == 3
