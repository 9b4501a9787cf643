"""The host's modules as a file system at the head of sys.path. It needs MicroPython's VFS."""

import io
import sys

if False:
    from typing import Any

    from .asking import _etwire_ask

    _etwire_names = ""  # "/a/b/" if the host has only those at the top; empty if it has many


class _EtwireFiles:
    def mount(self, *args: "Any") -> None:
        pass

    umount = mount

    def ilistdir(self, path: str) -> "Any":
        return iter(())  # a script that walks the board's files should not meet these

    def stat(self, path: str) -> "tuple[int, ...]":
        name = "/" + path.split("/")[1].split(".")[0] + "/"
        if name == "//" or not _etwire_names or name in _etwire_names or "/_etw" in name:  # noqa: SIM102
            if mode := _etwire_ask("mode " + path):
                return (mode[0] << 8,) + (0,) * 9
        raise OSError(2)

    def open(self, path: str, mode: str) -> "_EtwireFile":
        self.stat(path)
        if path.startswith("/_etwire_main."):
            # The importer has made the module by now, and has run none of it.
            sys.modules["__main__"] = value = sys.modules["_etwire_main"]
            value.__name__ = "__main__"
        return _EtwireFile(path)


class _EtwireFile(io.IOBase):
    def __init__(self, path: str) -> None:
        self.path = path
        self.start = 0
        self.data = io.BytesIO()

    def ioctl(self, *args: "Any") -> int:
        return 0

    def readinto(self, buffer: bytearray) -> int:
        count = self.data.readinto(buffer)
        while count < len(buffer):  # the importer takes a short read for the end
            data = _etwire_ask("read %d %s" % (self.start, self.path))  # noqa: UP031
            if not data:
                break
            self.start += len(data)
            self.data = io.BytesIO(data)
            count += self.data.readinto(memoryview(buffer)[count:])
        return count
