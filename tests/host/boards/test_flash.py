"""`etwire flash`, on real MicroPython as a simulated board, and on a folder as a drive."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from etwire_host import Options, flash, load
from etwire_host.boards import circuitpy
from etwire_host.boards.defaults import adjusted, board_module
from etwire_host.boards.drives import Drive
from etwire_host.boards.firmware import QUESTION, Firmware
from etwire_host.boards.package import build_package, is_native, package_sources
from etwire_host.boards.profiles import load_profile
from etwire_host.boards.repl import Repl
from support import REPO
from support.interpreters import OLDEST, UNIX
from support.links import labels_of, wait_until
from support.sim_board import SimBoard

USERS = {"boot.py": b"mine = 1\n", "main.py": b"pass\n", "lib/other.py": b"x = 1\n"}
BOOT_OUT = (
    "Adafruit CircuitPython 10.2.1 on 2026-05-13; Raspberry Pi Pico with rp2040\r\nUID:E6\r\n"
)
IS_FAST = "__import__('etwire').Tracer(__import__('io').BytesIO())._log.viper is not None"


@pytest.fixture
def board(tmp_path):
    with SimBoard(tmp_path, USERS) as board:
        yield board


@pytest.fixture
def drive(tmp_path):
    (drive := tmp_path / "CIRCUITPY").mkdir()
    (drive / "boot_out.txt").write_text(BOOT_OUT)
    (drive / "code.py").write_text("mine = 1\n")
    return drive


def ask(board, expression):
    with Repl.connect(Options(port=board.port)) as repl:
        return repl.eval(expression)


def installed(board):
    prefix = "lib/etwire/"
    return {k.removeprefix(prefix): v for k, v in board.files().items() if k.startswith(prefix)}


def test_install_again_and_uninstall(board, etwire_command):
    status, output, _ = etwire_command("flash", "-p", board.port, "--dry-run")
    assert status == 0 and "would write /lib/etwire/tracer.mpy" in output
    assert board.files() == USERS

    status, output, _ = etwire_command("flash", "-p", board.port)
    assert status == 0 and "MicroPython 1.29.0" in output and "it imports" in output
    files = installed(board)
    wanted = {name.removesuffix("py") + "mpy" for name in package_sources()}
    assert set(files) == wanted
    assert not any(str(REPO).encode() in content for content in files.values())
    assert ask(board, IS_FAST)

    board.write("lib/etwire/spans.mpy", files["spans.mpy"][:-1] + b"?")
    again = flash(Options(port=board.port))
    assert (list(again.written), again.removed) == (["/lib/etwire/spans.mpy"], [])

    assert etwire_command("flash", "-p", board.port, "--uninstall", "--dry-run")[0] == 0
    assert installed(board) == files
    assert etwire_command("flash", "-p", board.port, "--uninstall")[0] == 0
    assert board.files() == USERS and not (board.root / "lib/etwire").exists()
    assert "not installed" in etwire_command("flash", "-p", board.port, "--uninstall")[1]


def test_nothing_of_an_earlier_install_shadows_the_new_one(board):
    for name in ("tracer.py", "_fast.mpy", "_board.py", "gone.mpy", "link.mpy.part", "notes.txt"):
        board.write(f"lib/etwire/{name}", "raise SystemError")
    done = flash(Options(port=board.port), portable=True)
    assert done.was_imported and not done.has_fast_path and not ask(board, IS_FAST)
    assert [name for name, text in installed(board).items() if text[:5] == b"raise"] == [
        "notes.txt"
    ]


@pytest.mark.parametrize("name", ["etwire.py", "etwire/__init__.py"])
@pytest.mark.parametrize("text", ["", "1/0"])
def test_a_copy_earlier_in_the_path_is_reported(name, text, board, etwire_command):
    board.write(name, text)
    status, _, error = etwire_command("flash", "-p", board.port, "--disabled")
    assert status == 1 and f"/{name.split('/')[0]} on the board hides" in error
    assert name in board.files()


FAULTY_OPEN = """
import builtins
real, count = open, 0
class Faulty:
    def __init__(self, file): self.file = file
    def close(self): self.file.close()
    def write(self, data): {fault}
def faulty(path, mode="r"):
    global count
    count += mode == "wb"
    return Faulty(real(path, mode)) if mode == "wb" and count == 3 else real(path, mode)
builtins.open = faulty
"""


@pytest.mark.parametrize(
    ("fault", "told"),
    [
        ("raise OSError(28)", "no room"),
        ("raise OSError(30)", "read-only"),
        ("self.file.write(bytes(len(data)))", "did not read back"),
    ],
)
def test_a_failed_write_leaves_the_earlier_install_whole(fault, told, board, etwire_command):
    flash(Options(port=board.port), disabled=True)
    board.write("boot.py", FAULTY_OPEN.format(fault=fault))
    before = board.files()
    status, _, error = etwire_command("flash", "-p", board.port)
    assert status == 1 and told in error
    assert board.files() == before


SMALL_DISK = """
import builtins
real = open
def limited(path, mode="r"):
    if mode == "wb" and "profiler/sampler" in path:
        raise OSError(28)
    return real(path, mode)
builtins.open = limited
"""


def test_a_board_with_little_room_does_without_the_profiler(board, etwire_command, tmp_path):
    board.write("boot.py", SMALL_DISK)
    status, _, error = etwire_command("flash", "-p", board.port)
    assert status == 0 and "no room for the profiler" in error
    assert "lib/etwire/tracer.mpy" in board.files()
    assert not (board.root / "lib/etwire/profiler").exists()
    (tmp_path / "app.py").write_text("def f(): pass\nf()\n")
    arguments = tmp_path / "app.py", "-p", board.port, "-o", tmp_path / "a.etw", "--instrument"
    assert etwire_command("run", *arguments)[0] == 0
    assert labels_of(load(tmp_path / "a.etw")) == ["app.f"]


def test_files_are_checked_without_binascii(board):
    board.write("boot.py", "import sys\nsys.modules['binascii'] = sys")
    assert flash(Options(port=board.port), disabled=True).was_imported
    assert not flash(Options(port=board.port), disabled=True).written


def test_a_package_that_does_not_import_is_a_failure(tmp_path, etwire_command):
    with SimBoard(tmp_path, heap="48K") as board:
        status, _, error = etwire_command("flash", "-p", board.port, "--source")
    assert status == 1 and "does not import (MemoryError" in error


def test_the_program_is_started_again(board):
    board.write("main.py", "open('/ran', 'w').close()\nprint('ran')")
    with Repl.connect(Options(port=board.port)):
        (board.root / "ran").unlink(missing_ok=True)
    flash(Options(port=board.port), dry_run=True)
    wait_until((board.root / "ran").exists)


# A watchdog that bites after every few files, unless it has been fed since the last reset.
WATCHDOG = """
import builtins, machine, os
real, count = open, 0
machine.WDT_RESET = 3
machine.reset_cause = lambda: {cause}
class WDT:
    def __init__(self, timeout): pass
    def feed(self): real("/fed", "w").close()
machine.WDT = WDT
def counting(path, mode="r"):
    global count
    if mode == "wb":
        count += 1
        if count > {files} and "fed" not in os.listdir("/"):
            machine.reset()
        with real("/written", "a") as log:
            print(path, file=log)
    return real(path, mode)
builtins.open = counting
"""


@pytest.mark.parametrize(
    ("cause", "told"), [(3, "watchdog reset it 1 time, so"), (1, "times, and flash carried on")]
)
def test_flash_resumes_after_a_reset_and_names_its_cause(cause, told, board, etwire_command):
    board.write("boot.py", WATCHDOG.format(cause=cause, files=len(package_sources()) // 3))
    status, output, error = etwire_command("flash", "-p", board.port)
    assert status == 0 and "it imports" in output and told in error
    written = (board.root / "written").read_text().split()
    assert len(written) == len(set(written)) == len(installed(board))


def test_flash_gives_up_on_a_board_that_resets_before_any_progress(board, etwire_command):
    board.write("boot.py", WATCHDOG.format(cause=1, files=0))
    status, _, error = etwire_command("flash", "-p", board.port)
    assert status == 1 and "reset, as by a watchdog" in error and "resumes" in error


@pytest.mark.parametrize("interpreter", [UNIX, OLDEST], ids=lambda each: each.name)
def test_native_code_suits_the_firmware(interpreter):
    name, version, machine, mpy, viper, *_ = eval(interpreter.run(QUESTION))
    files, is_fast = build_package(Firmware(name, version, machine, mpy, viper))
    assert is_fast and all(name.endswith(".mpy") for name in files)
    package = {f"etwire/{name}": content for name, content in files.items()}
    assert interpreter.run(f"print({IS_FAST})", package, libraries=()) == b"True\n"


def test_source_goes_where_no_compiler_fits():
    pico = Firmware("micropython", (1, 28, 0), mpy=4 << 10 | 3 << 8 | 6, compiles_viper=True)
    assert build_package(pico)[0]["_fast.mpy"][:3] == b"M\x06\x13"
    unknown_processor = replace(pico, mpy=15 << 10 | 3 << 8 | 6)
    assert {"_fast.py", "tracer.mpy"} <= set(build_package(unknown_processor)[0])
    assert {"_fast.py", "tracer.py"} <= set(build_package(replace(pico, mpy=99))[0])
    files, is_fast = build_package(replace(pico, mpy=6, compiles_viper=False))
    assert not is_fast and not any(name.startswith("_fast") for name in files)


UART = """
import io, sys
class Machine:
    made = []
    Pin = staticmethod(lambda number: number)
    def UART(self, *arguments, **keywords):
        self.made.append((arguments, keywords))
        return io.BytesIO()
sys.modules["machine"] = machine = Machine()
"""


def test_a_profile_and_flags_set_the_tracers_defaults(board, tmp_path, etwire_command):
    board.write("boot.py", UART)
    profile = tmp_path / "mine.toml"
    profile.write_text('link = "uart"\nbuffer_size = 2048\n[uart]\nid = 2\ntx = 4\nrx = 5\n')
    status, output, _ = etwire_command("flash", "-p", board.port, "--board", profile, "--tx", 7)
    assert status == 0 and "--baud 921600" in output
    with Repl.connect(Options(port=board.port)) as repl:
        assert (
            repl.exec("from etwire import Tracer\na, b = Tracer(), Tracer(buffer_size=128)") == b""
        )
        assert repl.eval("machine.made") == [((2, 921600), {"tx": 7, "rx": 5})]
        assert repl.eval("(a._log.full, b._log.full)") == (2048 // 5 + 16, 65)  # the least
        assert repl.exec("import sys\nTracer(sys.stdout)")
    flash(Options(port=board.port))
    assert "_board.py" not in installed(board)


def test_circuitpythons_uart_takes_pins_by_name():
    profile = adjusted(load_profile("pico-circuitpython"), None, None, tx="GP4")
    module = board_module(profile, "circuitpython")
    assert b"busio.UART(board.GP4, board.GP1, baudrate=921600, timeout=0)" in module


@pytest.mark.parametrize(
    ("flags", "told"),
    [
        (["--buffer-size", "1"], "128 to 8192"),
        (["--link", "console", "--tx", "GP1"], "--link uart"),
        (["--tx", "4"], "such as GP0"),
        (["--uart-baud", "0"], "baud rate is 0"),
        (["--board", "toaster"], "esp32"),
        (["--uninstall", "--disabled"], "installs nothing"),
        (["-p", "x"], "give one of them"),
    ],
)
def test_bad_flags_change_nothing(flags, told, drive, etwire_command):
    status, _, error = etwire_command("flash", "--drive", drive, *flags)
    assert status == 2 and told in error and not (drive / "lib").exists()


def test_a_drive_gets_source_and_on_request_a_boot_file(drive, etwire_command):
    (drive / "lib/etwire").mkdir(parents=True)
    (drive / "lib/etwire/tracer.mpy").write_text("old")
    status, output, _ = etwire_command("flash", "--drive", drive)
    assert status == 0 and "pico-circuitpython" in output and "not tried" in output
    folder = drive / "lib/etwire"
    found = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*.*")}
    sources = {name: path.read_text("utf-8") for name, path in package_sources().items()}
    assert found.keys() == {name for name, text in sources.items() if not is_native(text)}
    for name, path in found.items():
        text = path.read_text("utf-8")
        assert text.count("\n") == sources[name].count("\n") and not text.startswith('"""')
    assert not (drive / "boot.py").exists()

    assert "hard reset" in etwire_command("flash", "--drive", drive, "--usb-data")[2]
    assert "data=True" in (drive / "boot.py").read_text()
    etwire_command("flash", "--drive", drive, "--uninstall")
    assert {path.name for path in drive.rglob("*")} == {"boot_out.txt", "code.py", "lib"}


@pytest.mark.parametrize("name", ["boot.py", "BOOT.PY", "boot.txt"])
def test_a_users_boot_file_is_left_alone(name, drive, etwire_command):
    (drive / name).write_text(mine := "# usb_cdc.enable(data=True)\n")
    status, _, error = etwire_command("flash", "--drive", drive, "--usb-data")
    assert status == 0 and "add `import usb_cdc" in error
    assert [path.name for path in drive.iterdir() if path.stem.lower() == "boot"] == [name]
    etwire_command("flash", "--drive", drive, "--uninstall")
    assert (drive / name).read_text() == mine


def test_unfit_drives_are_refused(drive, etwire_command):
    assert "is not a folder" in etwire_command("flash", "--drive", drive / "none")[2]
    (drive / "boot_out.txt").write_text(BOOT_OUT.replace("10.2.1", "8.2.0"))
    assert "update it" in etwire_command("flash", "--drive", drive)[2]
    (drive / "INFO_UF2.TXT").touch()
    assert "bootloader" in etwire_command("flash", "--drive", drive)[2]
    assert not (drive / "lib").exists()


def test_a_port_that_says_circuitpython_leads_to_its_drive(board, monkeypatch, etwire_command):
    """MicroPython stands in, with a read-only `storage`, and its root folder as the drive."""
    board.write("boot_out.txt", BOOT_OUT)
    board.write("lib/storage.py", "class getmount:\n readonly = True\n def __init__(s, p): pass")
    monkeypatch.setattr(Repl, "firmware", Firmware("circuitpython", (10, 2, 1)))
    mounted = []
    monkeypatch.setattr(circuitpy, "mounted_drives", lambda: mounted)
    assert "--drive" in etwire_command("flash", "-p", board.port)[2]
    mounted.append(Drive(board.root, "CIRCUITPY"))
    done = flash(Options(port=board.port))
    assert done.place == str(board.root) and done.was_imported
    assert "has no usb_cdc" in etwire_command("flash", "-p", board.port, "--usb-data")[2]


def test_mip_installs_all_of_the_package(board):
    listed = json.loads((REPO / "package.json").read_text())
    command = [sys.executable, "-m", "mpremote", "connect", board.port, "mip", "install"]
    subprocess.run([*command, "package.json"], cwd=REPO, check=True, timeout=120)
    wanted = {name: path.read_bytes() for name, path in package_sources().items()}
    assert set(installed(board)) == set(wanted), "run tools/write_package_json.py"
    assert ask(board, "__import__('etwire').__version__") == listed["version"]


@pytest.mark.parametrize("portable", [False, True])
def test_the_manifest_freezes_what_flash_installs(portable, monkeypatch, tmp_path):
    def package(name, files, base_path):
        frozen.update({file: Path(base_path, name, file).read_text() for file in files})

    frozen = {}
    shutil.copytree(REPO / "device", tmp_path / "device")
    monkeypatch.chdir(tmp_path / "device")  # as MicroPython's build does
    names = {
        "metadata": dict,
        "options": SimpleNamespace(portable=portable, defaults=dict),
        "package": package,
    }
    exec((REPO / "device/manifest.py").read_text(), names)
    firmware = Firmware("micropython", (), compiles_viper=True)
    assert frozen.keys() == set(build_package(firmware, portable=portable)[0])
    assert "@micropython.native" not in "".join(frozen.values())


def test_a_boot_file_beside_a_users_profile_is_installed_but_never_removed(drive, tmp_path):
    (tmp_path / "mine.toml").write_text('firmware = "circuitpython"')
    (tmp_path / "boot.py").write_text("mine = 2\n")
    options = Options(board=str(tmp_path / "mine.toml"))
    flash(options, drive=drive, usb_data=True)
    flash(options, drive=drive, uninstall=True)
    assert (drive / "boot.py").read_text() == "mine = 2\n"
