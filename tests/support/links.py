"""Boards that have the device package, and captures that a test can watch and steer."""

import contextlib
import os
import select
import subprocess
import sys
import textwrap
import threading
import time
from functools import partial

import pytest

from etwire_host import Watcher, capture
from etwire_host.boards.package import package_sources
from etwire_host.cli.live_view import PlainView
from etwire_host.core.options import Options
from support.sim_board import SimBoard
from support.wine.bridge import borrow

PATIENCE = 60  # seconds before a test gives up; nothing should take that long

# CircuitPython cannot mount a file system that is written in Python, and takes a path of its own.
NO_MOUNT = {"boot.py": "import sys\nsys.modules['vfs'] = sys\n"}

ENDLESS = """
    import etwire, time
    tracer = etwire.Tracer(max_age_ms=20)
    while True:
        tracer.create_event_block("Execute")
        with tracer.span("step"):
            time.sleep_ms(2)
"""


def board_with_package(folder, files=None, **settings):
    package = {f"lib/etwire/{name}": path.read_bytes() for name, path in package_sources().items()}
    own = {name: textwrap.dedent(text) for name, text in (files or {}).items()}
    return SimBoard(folder, package | own, **settings)


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)


def when_printed(monkeypatch, words, action):
    """Call `action` once, when a command in this process shows these words from the board."""
    show, shown = PlainView.text, []

    def text(view, text):
        show(view, text)
        was_due = words in "".join(shown)
        shown.append(text)
        if words in "".join(shown) and not was_due:
            action()

    monkeypatch.setattr(PlainView, "text", text)


class Capturing(Watcher):
    """A capture on a thread. Leaving the `with` block stops it, and raises what it raised."""

    def __init__(self, path, port, options=None, **settings):
        self.printed, self.notices, self.connections = "", [], 0
        self.latest = self.result = self._error = None
        self._stop = threading.Event()
        arguments = path, options or Options(port=port)
        self._thread = threading.Thread(target=self._run, args=arguments, kwargs=settings)

    def __enter__(self):
        self._thread.start()
        self.wait_for(lambda status: True)
        return self

    def __exit__(self, kind, *rest):
        self._stop.set()
        self._thread.join()
        if self._error:
            raise self._error

    def _run(self, *arguments, **settings):
        try:
            self.result = capture(*arguments, watcher=self, stop=self._stop, **settings)
        except Exception as error:
            self._error = error

    def connected(self, port):
        self.connections += 1

    def text(self, text):
        self.printed += text

    def notice(self, line):
        self.notices.append(line)

    def status(self, status):
        self.latest = status

    def wait_for(self, condition):
        wait_until(lambda: not self._thread.is_alive() or (self.latest and condition(self.latest)))

    def wait_for_runs(self, count):
        """That many more than have been seen."""
        wanted = self.latest.runs + count
        self.wait_for(lambda status: status.runs >= wanted)

    def wait_for_end(self):
        wait_until(lambda: not self._thread.is_alive())


class PortOnLinux:
    """A pseudo-terminal with the test at its other end."""

    def __enter__(self):
        import tty  # Windows lacks it, and imports this module too

        self.end, self._host_end = os.openpty()
        tty.setraw(self._host_end)
        os.set_blocking(self.end, False)
        self.name = os.ttyname(self._host_end)
        return self

    def __exit__(self, *exception):
        os.close(self.end)
        os.close(self._host_end)

    def write(self, data):
        rest = memoryview(data)
        deadline = time.monotonic() + PATIENCE
        while rest:
            assert time.monotonic() < deadline, "nothing reads the port"
            try:
                rest = rest[os.write(self.end, rest) :]
            except BlockingIOError:
                time.sleep(0.001)

    def read(self):
        with contextlib.suppress(BlockingIOError):
            return os.read(self.end, 1 << 16)
        return b""

    @contextlib.contextmanager
    def as_fifo(self, path):
        """What is written to a named pipe comes out of this port."""
        os.mkfifo(path)
        pipe, done = os.open(path, os.O_RDWR), threading.Event()

        def relay():
            while not done.is_set():
                if select.select([pipe], [], [], 0.01)[0]:
                    self.write(os.read(pipe, 4096))

        thread = threading.Thread(target=relay)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()
            os.close(pipe)


class PortFromWine:
    """The same terminal, held by the Linux side, as a COM port."""

    def __enter__(self):
        self._use = borrow(f"{__name__}:BarePort")
        self._use("__enter__")
        self._com = borrow("support.wine.bridge:ComPort", self._use("name"))
        self.name = self._com("name")
        self.read, self.write = partial(self._use, "read"), partial(self._use, "write")
        return self

    def __exit__(self, *exception):
        self._use("__exit__")

    def __getattr__(self, name):
        pytest.skip(f"it needs Unix: a terminal's {name}")


BarePort = PortFromWine if sys.platform == "win32" else PortOnLinux


@contextlib.contextmanager
def etwire_process(*arguments, **settings):
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    command = [sys.executable, "-B", "-m", "etwire_host", *map(str, arguments)]
    with subprocess.Popen(command, text=True, **(pipes | settings)) as process:
        try:
            yield process
        finally:
            process.kill()


def labels_of(trace):
    labels, index = trace.span_labels()
    return [labels[at] for at in index.tolist()]
