"""Measure what a heap query and a probe cost on a board. docs/profiling.md has the figures.

tools/measure_probes.py --port PORT     a board that has the device package
tools/measure_probes.py --port sim      MicroPython for unix, with a heap of 2 MB
tools/measure_probes.py --uf2 FILE      that firmware on an emulated Pico
"""

import argparse
import sys
import tempfile
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path

from etwire_host import Options, Report, Trace, flash, instrument_program, load, load_program
from etwire_host.core.text import byte_size, duration
from etwire_host.link.run import run_program

CALLS = 20
QUERIES = f"""
import gc, micropython, etwire
tracer = etwire.Tracer()
queries = dict(nothing=int, mem_alloc=gc.mem_alloc, mem_free=gc.mem_free)
if hasattr(micropython, "mem_current"):
    queries["mem_current"] = micropython.mem_current
gc.collect()
tracer.counter("heap", gc.mem_alloc() + gc.mem_free())
ballast = []
for state in ("as started", "half full"):
    for name, query in queries.items():
        for _ in range(5):
            with tracer.span(name + ", " + state):
                for _ in range({CALLS}):
                    query()
    for _ in range(0 if ballast else gc.mem_free() // 2 // 1100):
        ballast.append(bytearray(1000))
"""
PROBED = "def empty():\n    pass\ndef steps():\n    yield\nempty()\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    where = parser.add_mutually_exclusive_group(required=True)
    where.add_argument("--port")
    where.add_argument("--uf2")
    arguments = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        options = Options(port=_port(arguments, folder, stack), timeout=60)
        if arguments.uf2 or arguments.port == "sim":
            _install(options, folder)

        trace = _run(QUERIES, folder, options)
        print(f"heap: {byte_size(trace.counters.value[0])}")
        medians = {row.name: row.p50_ns / CALLS for row in Report(trace).spans}
        for name, median in sorted(medians.items()):
            query, _, state = name.partition(", ")
            if query != "nothing":
                print(f"{name}: {duration(median - medians[f'nothing, {state}'])}")
        for memory in (False, True):
            cost = Report(_run(PROBED, folder, options, memory)).probe_cost
            assert cost
            plain, framed = duration(cost.call_ns), duration(cost.framed_call_ns or 0)
            print(f"a call's probes{', with --memory' * memory}: plain {plain}, framed {framed}")


def _port(arguments: argparse.Namespace, folder: Path, stack: ExitStack) -> str:
    root = Path(__file__).resolve().parent.parent
    sys.path[:0] = [str(root / "tests")]
    if arguments.uf2:
        pico = import_module("support.emulator").EmulatedPico(arguments.uf2)
        if pico.firmware == "circuitpython":  # a folder stands in for its drive
            (drive := folder / "drive").mkdir()
            flash(drive=drive)
            files = (path for path in drive.rglob("*") if path.is_file())
            pico.files = {path.relative_to(drive).as_posix(): path.read_bytes() for path in files}
        return str(stack.enter_context(pico).port)
    if arguments.port == "sim":
        return str(stack.enter_context(import_module("support.sim_board").SimBoard(folder)).port)
    return str(arguments.port)


def _install(options: Options, folder: Path) -> None:
    if not (folder / "drive").exists():
        flash(options, link="console")


def _run(text: str, folder: Path, options: Options, memory: bool | None = None) -> Trace:
    """With probes, unless `memory` is None."""
    (folder / "measure.py").write_text(text)
    program, head = load_program(folder / "measure.py"), b""
    if memory is not None:
        probed = instrument_program(program, memory=memory, standalone=False)
        program, head = probed.program, probed.head
    result = run_program(program, folder / "measure.etw", options, head=head, force=True)
    if result.failure:
        sys.exit(result.failure)
    return load(folder / "measure.etw")


if __name__ == "__main__":
    main()
