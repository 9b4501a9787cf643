"""Whatever happens around a command, it ends with its own status or one line, and no litter."""

import os
import shutil
import signal
import subprocess
import sys

import pytest

from etwire_host import load
from support import DATA

CAPTURE = DATA / "format-1.etw"
ETWIRE = [sys.executable, "-m", "etwire_host"]
on_unix = pytest.mark.skipif(sys.platform == "win32", reason="it needs Unix's files or signals")


def run(*arguments, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    return subprocess.run([*ETWIRE, *arguments], text=True, **options)


def run_after(preparation, *arguments):
    program = f"import sys\n{preparation}\nfrom etwire_host.cli.main import main\nsys.exit(main())"
    command = [sys.executable, "-c", program, *arguments]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.fixture
def lossy(tmp_path):
    lines = CAPTURE.read_bytes().splitlines(keepends=True)
    (tmp_path / "lossy.etw").write_bytes(b"".join(lines[:3] + lines[4:]))
    return tmp_path / "lossy.etw"


@pytest.mark.parametrize(
    "command", [["report"], ["report", "--json"], ["export", "--format=csv", "-o", "/dev/stdout"]]
)
def test_a_reader_that_has_gone_does_not_change_the_status(lossy, command):
    reading, writing = os.pipe()
    os.close(reading)
    assert run(*command, lossy, "--strict", stdout=writing, stderr=writing).returncode == 3
    os.close(writing)


@on_unix
@pytest.mark.parametrize("descriptor", [0, 1, 2])
def test_a_closed_standard_stream_is_no_fault(descriptor):
    result = run("report", CAPTURE, preexec_fn=lambda: os.close(descriptor))
    assert result.returncode == 0 and "Traceback" not in result.stderr + result.stdout


@on_unix
def test_a_full_standard_output_is_one_line():
    with open("/dev/full", "w") as full:
        result = run("config", stdout=full)
    assert result.returncode == 1
    assert result.stderr.endswith("standard output: No space left on device\n")
    assert result.stderr.count("\n") == 1


def test_running_out_of_memory_is_one_line(tmp_path):
    resource = pytest.importorskip("resource")
    huge = shutil.copy(DATA / "golden/mlp_single.etdp", tmp_path)
    os.truncate(huge, 1 << 32)
    limit = resource.RLIMIT_AS, (1 << 30, 1 << 30)
    result = run("report", huge, preexec_fn=lambda: resource.setrlimit(*limit))
    assert result.returncode == 1 and result.stderr.startswith("etwire: error: out of memory")
    assert result.stderr.count("\n") == 1


@on_unix
@pytest.mark.parametrize("command", [["-m", "etwire_host"], ["etwire"]], ids=["module", "script"])
@pytest.mark.parametrize("module", ["etwire_host.cli.process", "etwire", "numpy"])
def test_ctrl_c_while_a_module_loads_is_quiet(tmp_path, command, module):
    (tmp_path / "etwire").write_text("from etwire_host.cli.main import main\nexit(main())")
    (tmp_path / "sitecustomize.py").write_text(f"""
import os, signal, sys
signal.signal(2, signal.default_int_handler)
sys.addaudithook(lambda event, a: event == "import" and a[0] == {module!r} and os.kill(os.getpid(), 2))
""")  # noqa: E501
    search = filter(None, (str(tmp_path), os.environ.get("PYTHONPATH")))
    result = subprocess.run(
        [sys.executable, *command, "report", CAPTURE],
        capture_output=True,
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(search)},
    )
    assert result.returncode in (130, -signal.SIGINT) and not result.stderr  # A shell shows 130.


def test_a_program_that_imports_the_library_keeps_its_ctrl_c(tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/__init__.py").write_text(
        "import signal as s\ns.signal(2, s.default_int_handler)\nimport etwire_host"
    )
    (tmp_path / "mine/__main__.py").write_text("import signal\nprint(signal.getsignal(2))")
    output = subprocess.check_output([sys.executable, "-m", "mine", "etwire_host"], cwd=tmp_path)
    assert b"default_int_handler" in output


def test_ctrl_c_that_strikes_in_a_finalizer_still_ends_the_command():
    preparation = """
import signal, time
import etwire_host.cli.report
class Doomed:
    def __del__(self):
        signal.raise_signal(signal.SIGINT)
def run(arguments):
    Doomed()
    for _ in range(3000):
        time.sleep(0.01)
signal.signal(signal.SIGINT, signal.default_int_handler)
etwire_host.cli.report.run = run
"""
    result = run_after(preparation, "report", CAPTURE)
    assert (result.returncode, result.stderr) == (130, "")


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
@pytest.mark.parametrize("command", ["decode", "export"])
def test_a_signal_while_writing_leaves_no_draft(tmp_path, name, command):
    ending = getattr(signal, name)
    preparation = f"""
import os, signal
signal.signal({ending:d}, signal.SIG_DFL)
os.replace = lambda *names: signal.raise_signal({ending:d})
"""
    result = run_after(preparation, command, CAPTURE, "-o", tmp_path / "out.json")
    assert result.returncode == 128 + ending and not os.listdir(tmp_path)


@pytest.mark.parametrize("length", [250, 255])
def test_the_longest_names_work_with_their_further_files(tmp_path, etwire_command, length):
    dump, timeline = (tmp_path / ending.rjust(length, "n") for ending in (".etdp", ".json"))
    assert etwire_command("decode", CAPTURE, "-o", dump)[0] == 0
    assert etwire_command("export", CAPTURE, "-o", timeline)[0] == 0
    assert len(os.listdir(tmp_path)) == 6  # Two boots, each with tensors.
    tensors = [tensor for value in load(dump).values for tensor in value.tensors]
    assert tensors and all(tensor.data is not None for tensor in tensors)
