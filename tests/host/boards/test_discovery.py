"""Profiles, and finding boards and drives. The system's lists of ports and mounts are mocks."""

import json
from types import SimpleNamespace

import pytest
from serial.tools.list_ports_common import ListPortInfo

from etwire_host import EtwireError, Options
from etwire_host.boards import circuitpy, discovery, drives, port
from etwire_host.boards.profiles import load_profile, profiles
from etwire_host.boards.repl import Repl
from support.sim_board import SimBoard


@pytest.fixture
def attach(monkeypatch, tmp_path):
    ports = []
    monkeypatch.setattr(discovery.list_ports, "comports", lambda include_links=False: ports)
    monkeypatch.setattr(discovery, "_USB_DEVICES", tmp_path / "usb")
    monkeypatch.setattr(drives, "sys", SimpleNamespace(platform="linux"))
    monkeypatch.setattr(drives, "_MOUNTS", tmp_path / "mounts")
    monkeypatch.setattr(drives, "_LABELS", tmp_path / "labels")

    def add(device, usb_id=None, **facts):
        ports.append(ListPortInfo(device, skip_link_detection=True))
        if usb_id:
            facts["vid"], facts["pid"] = (int(half, 16) for half in usb_id.split(":"))
        vars(ports[-1]).update(facts)

    return add


def mount(tmp_path, name, files):
    folder = tmp_path / name
    folder.mkdir()
    for file, text in files.items():
        (folder / file).write_text(text)
    with (tmp_path / "mounts").open("a") as mounts:
        print("/dev/sdx1", folder.as_posix().replace(" ", r"\040"), "vfat rw 0 0", file=mounts)
    return folder


@pytest.mark.parametrize(
    ("usb_id", "profile"),
    [
        ("2e8a:0005", "pico"),
        ("239a:80f4", "pico-circuitpython"),
        ("239a:80cd", "circuitpython"),
        ("10c4:ea60", "esp32"),
        ("303a:4001", "esp32-s3"),
        ("303a:1001", "esp32-c3"),
        ("f055:9800", "pyboard"),
        ("f055:1234", "micropython"),
        ("239a:0145", "circuitpython"),  # Metro ESP32-S3, among its maker's bootloader ids
        ("239a:00cf", "circuitpython"),  # Nano RP2040 Connect, likewise
        ("2886:802f", "circuitpython"),
        ("2341:025e", "micropython"),
        ("2fe3:0001", "micropython"),
    ],
)
def test_the_one_board_is_found_by_its_usb_id(usb_id, profile, attach, etwire_command):
    attach("builtin")
    attach("modem", "1199:9071")
    attach("board", usb_id)
    assert discovery.choose_port(Options()) == "board"
    assert discovery.profile_for("board", Options()).name == profile
    assert etwire_command("ports")[1].splitlines()[1].split()[:3] == ["board", usb_id, profile]
    assert len(json.loads(etwire_command("ports", "--all", "--json")[1])) == 3


def test_an_unknown_id_is_a_board_if_it_names_its_firmware(attach):
    attach("board", "1209:abcd", interface="CircuitPython CDC control")
    assert discovery.profile_for("board", Options()).name == "circuitpython"


@pytest.mark.parametrize(
    ("firmware", "machine", "profile"),
    [
        ("micropython", "Raspberry Pi Pico 2 W with RP2350", "pico"),
        ("micropython", "Generic ESP32S3 module with ESP32S3", "esp32-s3"),
        ("micropython", "Generic ESP32 module with ESP32", "esp32"),
        ("micropython", "ESP module with ESP8266", "micropython"),
        ("circuitpython", "Adafruit Feather ESP32 V2 with ESP32", "circuitpython"),
    ],
)
def test_what_a_board_says_beats_its_bridge(firmware, machine, profile, attach):
    attach("board", "10c4:ea60")
    assert discovery.profile_for("board", Options(), firmware, machine).name == profile


def test_two_ports_of_a_board_are_one_board(attach):
    attach("COM3", "239a:80f4", serial_number="A", location="1-2:x.2")
    attach("COM4", "239a:80f4", serial_number="A", location="1-2:x.0")
    assert discovery.choose_port(Options()) == "COM4"
    assert discovery.choose_port(Options(), data=True) == "COM3"


def test_two_boards_need_a_choice(attach):
    attach("a", "10c4:ea60", serial_number="0001", location="1-1")
    attach("b", "10c4:ea60", serial_number="0001", location="1-2")
    attach("c", "2e8a:0005")
    with pytest.raises(EtwireError, match="pick one of a, b, c with -p"):
        discovery.choose_port(Options())
    assert discovery.choose_port(Options(board="pico")) == "c"


@pytest.mark.parametrize("seen_as", ["port", "drive", "usb"])
def test_a_bootloader_is_named_with_its_remedy(seen_as, attach, tmp_path, etwire_command):
    if seen_as == "port":
        attach("board", "239a:0035")
    elif seen_as == "drive":
        mount(tmp_path, "RPI-RP2", {"INFO_UF2.TXT": ""})
    else:
        (device := tmp_path / "usb" / "1-1").mkdir(parents=True)
        (device / "idVendor").write_text("2e8a\n")
        (device / "idProduct").write_text("0003\n")
    status, _, error = etwire_command("flash")
    assert status == 1 and "is in its bootloader" in error and ".uf2" in error
    assert "bootloader" in etwire_command("ports")[1]


def test_a_board_that_answers_is_no_bootloader(attach, tmp_path):
    with SimBoard(tmp_path) as board:
        attach(board.port, "239a:0fff")
        assert discovery.board_at(board.port).role == "bootloader"
        for named in (None, board.port):
            with Repl.connect(Options(port=named)) as repl:
                assert repl.eval("6 * 7") == 42


@pytest.mark.parametrize("command", ["ports", "flash"])
def test_an_unknown_usb_port_is_offered(command, attach, etwire_command):
    attach("builtin")
    attach("COM9", "abcd:1234", product="Widget")
    assert "if COM9 (abcd:1234 Widget) is yours, pass -p COM9" in etwire_command(command)[2]


@pytest.mark.parametrize(
    ("usb_id", "capacity"),
    [("2e8a:0005", 1e6), ("303a:4001", 11520), ("303a:1001", 11520), ("10c4:ea60", 92160)],
)
def test_a_link_is_as_slow_as_the_uart_that_it_waits_for(usb_id, capacity, attach):
    attach("board", usb_id)
    assert discovery.link_capacity(discovery.board_at("board"), 921600) == capacity


def test_no_board(attach, tmp_path, etwire_command):
    mount(tmp_path, "BOOT", {})
    assert etwire_command("ports")[:2] == (0, "no boards found\n")
    status, _, error = etwire_command("flash")
    assert status == 1 and "no board is attached" in error


def test_flash_finds_a_renamed_drive(attach, tmp_path, etwire_command):
    mount(tmp_path, "CAMERA", {})
    drive = mount(tmp_path, "MY BOARD", {"boot_out.txt": "Adafruit CircuitPython 9.2.1 on x; y"})
    assert etwire_command("flash")[0] == 0
    assert (drive / "lib/etwire/__init__.py").is_file()


def test_drives_are_told_apart_by_uid(attach, tmp_path):
    mount(tmp_path, "CIRCUITPY", {"boot_out.txt": "UID:AB12\r\n"})
    second = mount(tmp_path, "CIRCUITPY1", {"boot_out.txt": "UID:AB1\r\n"})
    assert circuitpy.find_drive("Board ID:x\r\nUID:AB1\r\n") == second
    assert circuitpy.find_drive("UID:FF") is None
    with pytest.raises(EtwireError, match="--drive"):
        circuitpy.find_drive()


def test_drives_on_macos(monkeypatch, tmp_path):
    (tmp_path / "CIRCUITPY").mkdir()
    monkeypatch.setattr(drives, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(drives, "_VOLUMES", tmp_path)
    assert circuitpy.find_drive() == tmp_path / "CIRCUITPY"


def test_drives_on_windows():
    def volume(root, label, *rest):
        label.value = {"C:\\": "System", "E:\\": "CIRCUITPY"}.get(root, "")
        return bool(label.value)

    kernel = SimpleNamespace(
        GetLogicalDrives=lambda: 0b11100, SetErrorMode=lambda mode: 0, GetVolumeInformationW=volume
    )
    found = [(str(drive.path), drive.label) for drive in drives._windows_drives(kernel)]
    assert found == [("C:\\", "System"), ("E:\\", "CIRCUITPY")]


@pytest.mark.parametrize("system", ["posix", "nt"])
@pytest.mark.parametrize("name", profiles())
def test_opening_and_closing_never_pass_through_reset(name, system, monkeypatch):
    states = []

    class Lines:
        dtr = rts = True
        is_open = False

        def open(self):
            self.is_open = True

        def close(self):
            pass

        def __setattr__(self, key, value):
            vars(self)[key] = value
            if self.is_open:
                states.append((self.dtr, self.rts))

    monkeypatch.setattr(port.serial, "serial_for_url", lambda *_, **__: Lines())
    monkeypatch.setattr(port, "os", SimpleNamespace(name=system))
    profile = load_profile(name)
    link = port.open_port("x", profile)
    assert states[-1] == (profile.dtr, profile.rts)
    port.close_port(link)
    assert (False, True) not in states


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("bawd = 1", "the key bawd"),
        ('baud = "fast"', "baud cannot be 'fast'"),
        ("baud = true", "baud cannot be True"),
        ('usb = ["2E8A"]', "USB id"),
        ('link = "wifi"', "link must be"),
        ("buffer_size = 1", "buffer_size must be"),
        ('machine = "("', "regular expression"),
        ("[uart]\ntx = 1.5", "tx cannot be 1.5"),
        ("uart = 1", "uart cannot be 1"),
        ("= =", "line 1"),
    ],
)
def test_a_bad_profile_is_explained(text, told, tmp_path):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(EtwireError, match=f"mine.toml is not a board profile: .*{told}"):
        load_profile(str(tmp_path / "mine.toml"))
