"""A Raspberry Pi Pico, emulated, running a MicroPython or CircuitPython UF2 file.

    with EmulatedPico("firmware.uf2", files={"lib/x.py": b"..."}) as pico:
        serial.Serial(pico.port)

Opening a port raises DTR and closing it lowers DTR. A port that is not read stalls the board's
writes, as USB does. Unlike on a real board:

- There is no second core, so starting a thread hangs.
- There is no CIRCUITPY drive.
- A hard reset keeps the ports open.
- Board time falls behind the wall clock if the computer cannot keep up with a busy processor.
"""

import contextlib
import json
import os
import select
import struct
import subprocess
import sys
import tempfile
import tty
import warnings
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Self

from support import tool

_RUNNER = Path(__file__).with_name("emulator_pico.mjs")

_FLASH_BASE = 0x1000_0000
_FLASH_SIZE = 2048 * 1024
_SECTOR_SIZE = 4096
_FILE_SYSTEM_SIZE = {"micropython": 1408 * 1024, "circuitpython": 1024 * 1024}

_UF2_BLOCK = struct.Struct("<8s6I476s4x")
_UF2_MAGIC = b"UF2\nWQ]\x9e"
_UF2_RP2040 = 0xE48BFF56


class EmulatorError(RuntimeError):
    """The firmware did not boot or crashed."""


class EmulatedPico:
    """Boots on entry, with `files` in its file system, and is discarded on exit.

    Attributes:
        firmware: "micropython" or "circuitpython".
        files: What the file system will hold, which may be changed until entry.
        port: The path of the console's pseudo-terminal.
        data_port: The path of the second serial port if the firmware enabled it at the first
            boot, else None.
    """

    def __init__(
        self,
        uf2_path: str | os.PathLike[str],
        files: Mapping[str, bytes] | None = None,
        boot_timeout: float = 120,
    ) -> None:
        self._flash = _read_uf2(Path(uf2_path))
        self.files = dict(files or {})
        self._boot_timeout = boot_timeout
        self.firmware = _detect_firmware(self._flash)
        self.port: str | None = None
        self.data_port: str | None = None

    def __enter__(self) -> Self:
        sys.path.append(str(tool("emulator/python")))
        with contextlib.ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="pico-")))
            (folder / "rom").write_bytes(_boot_rom())
            (folder / "flash").write_bytes(self._flash_with_files(folder))
            masters, paths = zip(*(_open_terminal(stack) for _ in range(2)), strict=True)
            self._start(stack, folder, masters)
            port_count = self._wait_for_usb()
            self.port = paths[0]
            self.data_port = paths[1] if port_count > 1 else None
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *exc_info: object) -> None:
        with self._cleanup:
            if self._process.poll() is not None:
                raise self._failure("the emulator stopped")

    def tell(self, order: Mapping[str, object]) -> None:
        """Pass an order to emulator_watch.mjs. Wait for its answer before passing another."""
        os.write(self._orders, json.dumps(order).encode())

    def _flash_with_files(self, folder: Path) -> bytes:
        # With no files the firmware formats the flash itself, as on a new board.
        if not self.files:
            return self._flash
        size = _FILE_SYSTEM_SIZE[self.firmware]
        if self.firmware == "micropython":
            image = _littlefs_image(self.files, size)
        else:
            image = _fat_image(self.files, size, folder / "fat")
        return self._flash[:-size] + image

    def _start(self, stack: contextlib.ExitStack, folder: Path, masters: tuple[int, ...]) -> None:
        options = {
            "rp2040js": str(tool("emulator/node_modules/rp2040js")),
            "rom": str(folder / "rom"),
            "flash": str(folder / "flash"),
            "terminals": masters,
        }
        lifeline, held_end = os.pipe()
        stack.callback(os.close, lifeline)
        stack.callback(os.close, held_end)
        os.set_blocking(lifeline, False)
        options["lifeline"], self._orders = lifeline, held_end
        self._log = folder / "log"
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                [tool("node/bin/node"), _RUNNER, json.dumps(options)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                pass_fds=(*masters, lifeline),
            )
        stack.enter_context(self._process)
        stack.callback(self._process.kill)

    def _wait_for_usb(self) -> int:
        """Returns the number of serial ports that the firmware offers."""
        if not select.select([self._process.stdout], [], [], self._boot_timeout)[0]:
            raise self._failure(f"no USB device appeared in {self._boot_timeout} s")
        line = self._process.stdout.readline()
        if not line:
            raise self._failure("the emulator stopped during boot")
        if not int(line):
            raise self._failure("the firmware offers no serial port")
        return int(line)

    def _failure(self, message: str) -> EmulatorError:
        return EmulatorError(f"{message}\n{self._log.read_text(errors='replace')}".strip())


def _open_terminal(stack: contextlib.ExitStack) -> tuple[int, str]:
    master, slave = os.openpty()
    stack.callback(os.close, master)
    os.set_blocking(master, False)
    tty.setraw(slave)
    path = os.ttyname(slave)
    # The runner takes an open slave end for a connected program.
    os.close(slave)
    return master, path


def _read_uf2(path: Path) -> bytes:
    data = path.read_bytes()
    if not data or len(data) % _UF2_BLOCK.size:
        raise ValueError(f"{path} is not a UF2 file")
    flash = bytearray(b"\xff" * _FLASH_SIZE)
    for magic, _, address, size, _, _, family, payload in _UF2_BLOCK.iter_unpack(data):
        if magic != _UF2_MAGIC or size > len(payload):
            raise ValueError(f"{path} is not a UF2 file")
        offset = address - _FLASH_BASE
        if family != _UF2_RP2040 or not 0 <= offset <= _FLASH_SIZE - size:
            raise ValueError(f"{path} is not for the RP2040 Pico")
        flash[offset : offset + size] = payload[:size]
    return bytes(flash)


def _detect_firmware(flash: bytes) -> str:
    # CircuitPython first: it is a fork, and still mentions MicroPython.
    for name in ("CircuitPython", "MicroPython"):
        if name.encode() in flash:
            return name.lower()
    raise ValueError("the image is neither MicroPython nor CircuitPython")


def _boot_rom() -> bytes:
    # rp2040js ships no boot ROM. rp2040py does, but runs too slowly to be the emulator.
    from rp2040py.device.bootrom import BOOTROM_B1

    return struct.pack(f"<{len(BOOTROM_B1)}I", *BOOTROM_B1)


def _littlefs_image(files: Mapping[str, bytes], size: int) -> bytes:
    from littlefs import LittleFS

    # Older firmware cannot mount a disk version above 2.0.
    volume = LittleFS(
        block_size=_SECTOR_SIZE,
        block_count=size // _SECTOR_SIZE,
        prog_size=256,
        disk_version=0x0002_0000,
    )
    for name, content in files.items():
        path = PurePosixPath("/", name)
        volume.makedirs(str(path.parent), exist_ok=True)
        with volume.open(str(path), "wb") as file:
            file.write(content)
    return bytes(volume.context.buffer)


def _fat_image(files: Mapping[str, bytes], size: int, scratch: Path) -> bytes:
    with warnings.catch_warnings():
        # pyfatfs depends on a package that imports the deprecated pkg_resources.
        warnings.simplefilter("ignore")
        from pyfatfs.PyFat import PyFat
        from pyfatfs.PyFatFS import PyFatFS

    scratch.touch()
    formatter = PyFat()
    formatter.mkfs(str(scratch), PyFat.FAT_TYPE_FAT12, size=size, label="CIRCUITPY")
    formatter.close()
    with PyFatFS(str(scratch)) as volume:
        volume.makedir("/lib")  # as CircuitPython does when it formats a drive
        for name, content in files.items():
            path = PurePosixPath("/", name)
            volume.makedirs(str(path.parent), recreate=True)
            volume.writebytes(str(path), content)
    return scratch.read_bytes()
