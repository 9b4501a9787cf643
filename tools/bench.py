"""`make bench`: the figures of docs/performance.md. It borrows the tests' interpreters."""

import argparse
import json
import os
import pty
import resource
import subprocess
import sys
import tempfile
import time
import tty
from collections.abc import Iterator
from pathlib import Path

import bench_sampler
import mpy_cross

from etwire_host import Options, flash, load
from etwire_host.boards.repl import Repl
from etwire_host.core.resources import DEVICE_PACKAGE
from etwire_host.model.profile import MODES, TRACE
from support import tool
from support.boards import FAST
from support.boards import PORTABLE as PLAIN
from support.etdump_reference import build_one_by_one
from support.interpreters import UNIX, WASM32

Row = tuple[str, str]
ETWIRE = Path(sys.executable).with_name("etwire")
DEVICE_COSTS = Path(__file__).with_name("bench_device.py").read_text()
PORTABLE = "import sys\nsys.modules['etwire._fast'] = sys\n"
ALLOCATING = PORTABLE + "MAY_ALLOCATE = True\n"
PATHS = {"viper": "", "plain": PORTABLE, "binascii": ALLOCATING}
HEAP_BEFORE = """
import gc
before = after = tracer = etwire = None
gc.collect()
# collect
before = gc.mem_alloc()
"""
HEAP_STEPS = {
    "the import, a Tracer and a span": "import etwire; tracer = etwire.Tracer(); tracer.span('a')",
    "tensors": "etwire.Tensor",
    "a filter": "tracer.set_event_filter('conv.*')",
    "the first track": "tracer.track('a')",
    "each further track": "tracer.track('b')",
}
SMALL_TRACER = "import etwire; tracer = etwire.SpanTracer(); tracer.span('a')\n"
HEAP_AFTER = "gc.collect()\n# collect\nafter = gc.mem_alloc()\nprint(after - before)\n"
ONE_NAME = """
import etwire
with etwire.Tracer() as tracer:
    span = tracer.span("work")
    for _ in range({count}):
        with span:
            pass
"""
SPANS = """
time = rig.FakeTime(period=1 << 30, ticks=10**9)
names = ["native_call_convolution_%d.out" % n for n in range(20)]
with Tracer(clock=time.clock) as tracer:
    for run in range({count} // 20):
        tracer.create_event_block("Execute")
        for n in range(20):
            entry = tracer.start_profiling(names[n])
            time.advance(100 + (run * 7 + n * 47) % 900)
            tracer.end_profiling(entry)
            time.advance(20)
"""
CRASHING = {
    "main.py": """
import sensor, sys
def loop(rounds):
    for _ in range(rounds):
        sensor.smooth(sensor.read())
loop(int(sys.argv[1]))
raise OSError(19)
""",
    "sensor.py": """
import time
def read():
    return [n * n for n in range(2000)]
def smooth(values):
    time.sleep_ms(1)
    return sum(values)
""",
}
CRASHING_GPS = """
import adafruit_gps, sys
class Uart:
    in_waiting = 99
    def readline(self):
        return b"$GPGGA,123519,4807.038,N,01131.000,E,1,08,0.9,545.4,M,46.9,M,,*47\\r\\n"
class Time:  # The unix port has no struct_time.
    struct_time = tuple
adafruit_gps.time = Time
gps = adafruit_gps.GPS(Uart())
for _ in range(int(sys.argv[1])):
    gps.timestamp_utc = None
    gps.update()
raise OSError(19)
"""
TENSOR = """
with Tracer(etwire.sinks.file("t.etw", binary={binary})) as tracer:
    tracer.log_evalue(Tensor(bytes(1000000), 0, (1000000,)))
data = open("t.etw", "rb").read()
print(len(data) + (0 if {binary} else data.count(b"\\n")))
"""
INSPECTOR = """
import sys
from executorch.devtools import Inspector
Inspector(etdump_path=sys.argv[1]).to_dataframe()
"""
# A child's peak memory counts its parent's at the fork, so a small process starts each command.
LAUNCHER = """
import os, subprocess, sys, time
start = time.perf_counter()
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
_, status, usage = os.wait4(child.pid, 0)
megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
print(time.perf_counter() - start, megabytes)
sys.exit(status != 0)
"""


def start(*command: object) -> subprocess.Popen[bytes]:
    launched = [sys.executable, "-c", LAUNCHER, *map(str, command)]
    return subprocess.Popen(launched, stdout=subprocess.PIPE, stdin=subprocess.DEVNULL)


def seconds_and_megabytes(process: subprocess.Popen[bytes]) -> tuple[float, float]:
    seconds, megabytes = map(float, process.communicate()[0].split())
    if process.returncode:
        sys.exit(f"failed: {process.args!r}")
    return seconds, megabytes


def best_of(tries: int, *command: object) -> tuple[float, float]:
    return min(seconds_and_megabytes(start(*command)) for _ in range(tries))


def cost_rows(by_path: dict[str, dict[str, float]]) -> Iterator[Row]:
    first = next(iter(by_path.values()))
    yield "the floor", f"{first['floor']:,.0f} ns"
    yield "timing with print", f"{first['print'] / first['floor']:.1f}x"
    yield "", "; ".join(by_path)
    for name in sorted(first.keys() - {"loop", "floor", "print", "tensor byte"}):
        yield name, "; ".join(f"{costs[name] / costs['floor']:.2f}x" for costs in by_path.values())
    yield (
        "a tensor byte",
        "; ".join(f"{costs['tensor byte']:,.0f} ns" for costs in by_path.values()),
    )


def device(_: Path) -> Iterator[Row]:
    def typical(program: str) -> dict[str, float]:
        """Ratios move by a few percent with where a process's tables fall in memory."""
        runs = [UNIX.result(program) for _ in range(3)]
        return sorted(runs, key=lambda costs: costs["span"] / costs["floor"])[1]

    yield from cost_rows({name: typical(path + DEVICE_COSTS) for name, path in PATHS.items()})


def wire(_: Path) -> Iterator[Row]:
    program = SPANS.format(count=20_000)
    allocating = program.replace("time.clock)", "time.clock, may_allocate=True)")
    for name, board, code in (
        ("viper", FAST, program),
        ("plain", PLAIN, program),
        ("binascii", PLAIN, allocating),
    ):
        stream = board.output(code).replace(b"\n", b"\r\n")
        yield f"bytes for a span on the console: {name}", f"{len(stream) / 20_000:.2f}"
    sizes = [FAST.result(TENSOR.format(binary=binary)) / 1e6 for binary in (False, True)]
    yield "bytes for a tensor's byte: console; binary", "{:.3f}; {:.3f}".format(*sizes)


def heap(folder: Path) -> Iterator[Row]:
    compiled = folder / "lib" / "etwire"
    compiled.mkdir(parents=True)
    for source in DEVICE_PACKAGE.glob("*.py"):
        if not source.name.startswith("_fast"):
            target = compiled / source.with_suffix(".mpy").name
            mpy_cross.run("-s", source.name, "-o", str(target), str(source)).wait()
    used = WASM32.result(HEAP_BEFORE + SMALL_TRACER + HEAP_AFTER, libraries=[compiled.parent])
    yield "32-bit, portable: the import, a SpanTracer and a span", f"{used:,} B"
    program, before = HEAP_BEFORE, 0
    for what, code in HEAP_STEPS.items():
        program += code + "\n"
        used = WASM32.result(program + HEAP_AFTER, libraries=[compiled.parent])
        yield f"32-bit, portable: {what}", f"{used - before:+,} B, {used:,} B in all"
        before = used


def capture_of(folder: Path, spans: int) -> Path:
    path = folder / f"{spans}.etw"
    if not path.exists():
        path.write_bytes(FAST.output(SPANS.format(count=spans)))
    return path


def decode(folder: Path) -> Iterator[Row]:
    million = capture_of(folder, 10**6)
    seconds, megabytes = best_of(3, ETWIRE, "decode", million, "-o", folder / "out.etdp")
    yield "decode, 1 million spans", f"{seconds:.2f} s, {megabytes:.0f} MB"
    trace = load(million)
    began = time.perf_counter()
    build_one_by_one(trace)
    builder = time.perf_counter() - began
    yield "flatbuffers.Builder, writing alone", f"{builder:.1f} s: {builder / seconds:.0f}x as long"
    for command in (("decode", "-o", folder / "out.etdp"), ("report",)):
        for spans in (10**6, 10**7)[command[0] == "decode" :]:
            used = best_of(1, ETWIRE, command[0], capture_of(folder, spans), *command[1:])
            yield (
                f"{command[0]}, {spans // 10**6} million spans",
                "{:.2f} s, {:.0f} MB".format(*used),
            )


def long_captures(folder: Path) -> Iterator[Row]:
    used = best_of(1, ETWIRE, "report", capture_of(folder, 10**7), "--runs", "250000:255000")
    yield "report, 100,000 of 10 million spans", "{:.2f} s, {:.0f} MB".format(*used)


def boots(folder: Path) -> Iterator[Row]:
    """A reset loop against the same work in one boot, in processor time."""
    for case, program, count in (("5 spans", ONE_NAME, 5), ("20 long names", SPANS, 20)):
        loop = FAST.output(f"for _ in range(1000): exec({program.format(count=count)!r})")
        yield from loop_rows(folder, case, loop, FAST.output(program.format(count=1000 * count)))
    gps = {
        "main.py": CRASHING_GPS,
        "adafruit_gps.py": Path(tool("adafruit"), "adafruit_gps.py").read_text(),
    }
    copies = [("a copy", CRASHING, mode) for mode in MODES] + [("adafruit_gps", gps, TRACE)]
    for number, (case, files, mode) in enumerate(copies):
        source, copy = folder / f"source{number}", folder / f"copy{number}"
        source.mkdir()
        for name, text in files.items():
            (source / name).write_text(text)
        best_of(1, ETWIRE, "instrument", source, "-o", copy, "--mode", mode)
        loop = b"".join(crash(copy, 5) for _ in range(1000))
        yield from loop_rows(folder, f"{case} in {mode} mode", loop, crash(copy, 5000))


def crash(copy: Path, rounds: int) -> bytes:
    command = [tool(UNIX.path), "main.py", str(rounds)]
    environment = {"MICROPYPATH": f":.frozen:{DEVICE_PACKAGE.parent}"}
    output = subprocess.run(command, cwd=copy, env=environment, stdout=subprocess.PIPE).stdout
    if b"ENODEV" not in output:
        sys.exit(f"the program failed in another way: {output[-500:]!r}")
    return output


def loop_rows(folder: Path, case: str, loop: bytes, single: bytes) -> Iterator[Row]:
    # Without cached bytecode, which an installation has, compiling etwire would flatter the ratio.
    cached = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(folder)}

    def seconds(capture: bytes, *command: str) -> float:
        with tempfile.TemporaryDirectory() as empty:
            Path(empty, "in.etw").write_bytes(capture)
            before = resource.getrusage(resource.RUSAGE_CHILDREN)
            words = [str(ETWIRE), *command, "in.etw"]
            subprocess.run(words, cwd=empty, env=cached, capture_output=True, check=True)
            return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - sum(before[:2])

    for command in (["report"], ["export", "-o", "out.json"], ["decode", "-o", "out.etdp"]):
        rounds = [(seconds(loop, *command), seconds(single, *command)) for _ in range(5)]
        many, one = map(min, zip(*rounds, strict=True))
        yield (
            f"{command[0]}, 1,000 boots of {case}",
            f"{many:.2f} s: {many / one:.1f}x, for {len(loop) / len(single):.0f}x the bytes",
        )


def report(folder: Path) -> Iterator[Row]:
    dump = folder / "report.etdp"
    best_of(1, ETWIRE, "decode", capture_of(folder, 100_000), "-o", dump)
    ours, megabytes = best_of(3, ETWIRE, "report", dump)
    yield "report, an ETDump of 100,000 events", f"{ours:.2f} s, {megabytes:.0f} MB"
    theirs, megabytes = best_of(2, tool("inspector/bin/python"), "-c", INSPECTOR, dump)
    yield "Inspector, the same", f"{theirs:.1f} s, {megabytes:.0f} MB: {theirs / ours:.0f}x as long"


def capture(folder: Path) -> Iterator[Row]:
    """A pseudo-terminal holds the writer back, so the rate is the most that the host takes."""
    for spans in (10**6, 10**7):
        stream, output = capture_of(folder, spans).read_bytes(), folder / "live.etw"
        output.unlink(missing_ok=True)
        board, host = pty.openpty()
        tty.setraw(host)
        process = start(ETWIRE, "capture", "-p", os.ttyname(host), "-o", output)
        time.sleep(2)  # for it to open the port
        began = time.perf_counter()
        with open(board, "wb") as link:
            link.write(stream)
            link.flush()
            rate = len(stream) / (time.perf_counter() - began) / 1e6
            _, megabytes = seconds_and_megabytes(process)
        os.close(host)
        verdict = "whole" if output.read_bytes().strip() == stream.strip() else "NOT WHOLE"
        yield (
            f"live capture of {len(stream) / 1e6:.0f} MB",
            f"{rate:.1f} MB/s, {megabytes:.0f} MB, {verdict}",
        )


def emulated(uf2: str) -> Iterator[Row]:
    """Either firmware on an emulated Pico, whose times are not a real board's."""
    from support.emulator import EmulatedPico

    pico, paths = EmulatedPico(uf2), PATHS
    if pico.firmware == "circuitpython":  # it has no viper, and a folder stands in for its drive
        paths = {"plain": PORTABLE, "binascii": ALLOCATING}
        with tempfile.TemporaryDirectory() as drive:
            flash(drive=drive)
            files = (path for path in Path(drive).rglob("*") if path.is_file())
            pico.files = {path.relative_to(drive).as_posix(): path.read_bytes() for path in files}
    with pico:
        options = Options(port=pico.port, timeout=600)
        if pico.firmware != "circuitpython":
            flash(options)

        def result(program: str) -> bytes:
            with Repl.connect(options) as board:
                return board.exec(program).splitlines()[-1]

        for name, code in (
            ("SpanTracer", SMALL_TRACER),
            ("Tracer", SMALL_TRACER.replace("Span", "")),
        ):
            sizes = (result(path + HEAP_BEFORE + code + HEAP_AFTER) for path in paths.values())
            yield (
                f"heap, the import, a {name} and a span",
                "; ".join(f"{int(n):,} B" for n in sizes),
            )
        costs = {name: json.loads(result(path + DEVICE_COSTS)) for name, path in paths.items()}
        yield from cost_rows(costs)


def show(title: str, rows: Iterator[Row]) -> None:
    print(f"\n{title}")
    for measure, figure in rows:
        print(f"  {measure:<58}{figure}", flush=True)


def main() -> None:
    measures = device, wire, heap, decode, long_captures, boots, report, capture
    parts = {part.__name__: part for part in measures}
    parts["sampler"] = lambda _: bench_sampler.on_unix()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    parser.add_argument("--uf2", help="measure only an emulated Pico with this MicroPython")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - parts.keys():
        parser.error(f"no part is called {unknown.pop()}")
    if arguments.uf2:
        if "device" in (arguments.parts or parts):
            show("emulated Pico", emulated(arguments.uf2))
        if "sampler" in (arguments.parts or parts):
            show("emulated Pico, sampled", bench_sampler.on_emulated_pico(arguments.uf2))
        return
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.parts or parts:
            show(name, parts[name](Path(folder)))


if __name__ == "__main__":
    main()
