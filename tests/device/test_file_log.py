"""`sinks.file` on real file systems, in flash whose power is cut."""

import base64

import pytest

from etwire_host.wire.decoder import decode
from support.interpreters import UNIX

RIG = """
import binascii, etwire, os, vfs
from etwire import _file_log

class Flash:
    def __init__(self, size, data):
        self.size, self.data = size, data
    def readblocks(self, block, buffer, offset=0):
        at = block * self.size + offset
        buffer[:] = self.data[at : at + len(buffer)]
    def writeblocks(self, block, buffer, offset=0):
        at = block * self.size + offset
        self.data[at : at + len(buffer)] = buffer
    def ioctl(self, operation, argument):
        return {{4: len(self.data) // self.size, 5: self.size}}.get(operation, 0)

System, flash = vfs.{system}, Flash({block}, bytearray(256 * 1024))
System.mkfs(flash)
vfs.mount(System(flash), "/flash")
now = 0
_file_log.ticks_ms = lambda: now & 0x1FFFFFFF
tracer = etwire.Tracer(etwire.sinks.file("/flash/log", {settings}), max_age_ms=0)
for step in range({steps}):
    now += 20
    tracer.counter("step", step)
vfs.mount(System(Flash(flash.size, bytearray(flash.data))), "/after")
names = sorted(os.listdir("/after"), reverse=True)
print(binascii.b2a_base64(b"".join(open("/after/" + n, "rb").read() for n in names)).decode())
"""


@pytest.fixture(params=[("VfsLfs2", 4096), ("VfsFat", 512)], ids=["littlefs", "FAT"])
def after_a_power_cut(request):
    """Counts steps of 20 ms, and gives the log's size and the steps that are left in it."""

    def run(steps, settings=""):
        system, block = request.param
        output = UNIX.run(RIG.format(system=system, block=block, steps=steps, settings=settings))
        log = base64.b64decode(output)
        trace = decode(log)
        return len(log), [int(value) for value in trace.counters.value] if trace else []

    return run


@pytest.mark.parametrize(
    "steps, settings, most_lost_ms",
    [(100, "", 750), (2000, "", 5000), (500, "commit_ms=300", 300), (50, "commit_ms=0", 0)],
)
def test_a_power_cut_loses_no_more_than_is_stated(after_a_power_cut, steps, settings, most_lost_ms):
    _, left = after_a_power_cut(steps, settings)
    assert left == list(range(len(left)))
    assert steps - len(left) <= most_lost_ms // 20 + 1  # The last one may not have been sent.


def test_without_commits_nothing_is_left(after_a_power_cut):
    assert after_a_power_cut(100, "commit_ms=None") == (0, [])


def test_the_newest_data_stays_within_the_cap(after_a_power_cut):
    size, left = after_a_power_cut(2000, "keep_bytes=8192, commit_ms=0")
    assert 4000 < size <= 8192
    assert left[0] > 1500 and left[-1] >= 1998 and left == list(range(left[0], left[-1] + 1))
