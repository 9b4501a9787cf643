"""The figures of docs/memory.md: what --memory adds, and that of docs/hangs.md."""

import argparse
import json
import os
import shutil
import statistics
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from printed import Printed

from etwire_host import Options, load_program, profile_program
from etwire_host.boards.profiles import CIRCUITPYTHON
from etwire_host.boards.repl import Repl
from etwire_host.link.launch import Harness
from etwire_host.link.profile import ProfileResult
from etwire_host.link.run import RunResult, run_on
from etwire_host.model.profile import MODES
from support import DATA, tool

Row = tuple[str, str]

# Each round makes two calls, of which one makes garbage. Nothing is kept unless it LEAKS.
_PROGRAM = """\
import gc, time
now = getattr(time, "ticks_ms", None) or __import__("supervisor").ticks_ms
fine = getattr(time, "ticks_us", now)
kept = []
def describe(number):
    return str(number) + " mV"
def smooth(number):
    total = 0
    for weight in range(4):
        total += number * weight
    return total
def main():
    gc.collect()
    used, began = gc.mem_alloc(), now()
    quickest = 1 << 28
    for batch in range(40):
        lap = fine()
        for number in range(ROUNDS // 40):
            describe(smooth(number))
        quickest = min(quickest, fine() - lap & 0xFFFFFFF)
        if LEAKS:
            kept.append(bytearray(500))
    print([now() - began & 0xFFFFFFF, quickest * (1000 if fine is now else 1), used])
main()
"""

# A function with a loop may hang, so the stack is sent ahead of its first call.
_FIRST_CALLS = "".join(f"def wait{n}(busy):\n    while busy():\n        pass\n" for n in range(9))
_FIRST_CALLS += f"""\
import time
now = getattr(time, "ticks_us", None) or (lambda: time.monotonic_ns() // 1000)
def extra(wait):
    first = now(), wait(int), now(), wait(int), now()
    return 2 * first[2] - first[0] - first[4]
print([extra(wait) for wait in ({", ".join(f"wait{n}" for n in range(9))})])
"""

_LIBRARIES = "leds", "drawing", "positions"
_STEPS = """\
import supervisor, {work}
began = supervisor.ticks_ms()
for _ in range({rounds}):
    {work}.step()
print([supervisor.ticks_ms() - began & 0xFFFFFFF])
"""


def _printed(port: str, text: str, mode: str | None, memory: bool = False) -> list[int]:
    """The list that a script prints last. With no `mode`, it runs without the profiler."""
    watcher, options = Printed(), Options(port=port, timeout=600)
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(DATA / "programs" / "bench", folder, dirs_exist_ok=True)
        shutil.copytree(tool("adafruit"), Path(folder, "lib"))
        Path(folder, "app.py").write_text(text)
        program, capture = load_program(Path(folder, "app.py")), Path(folder, "app.etw")
        done: ProfileResult | RunResult
        if mode:
            done = profile_program(
                program, None, options, mode=mode, memory=memory, watcher=watcher
            )
        else:
            with Repl.connect(options) as repl:
                done = run_on(repl, program, capture, Harness(), force=True, watcher=watcher)
    if done.failure:
        raise SystemExit(done.failure)
    return json.loads(watcher.printed.strip().splitlines()[-1])


def _run(port: str, mode: str, rounds: int, memory: bool, leaks: bool = False) -> list[int]:
    """The run's milliseconds, its quickest batch's microseconds, and the bytes first in use."""
    text = _PROGRAM.replace("ROUNDS", str(rounds)).replace("LEAKS", str(leaks))
    return _printed(port, text, mode, memory)


def announcement_ms(port: str) -> float:
    """How much longer a function's first call takes than its second, in the median."""
    return statistics.median(_printed(port, _FIRST_CALLS, "totals")) / 1000


def library(port: str, name: str, milliseconds: int) -> Row:
    """One of the programs that use Adafruit's libraries, against its time without the profiler."""
    (one,) = _printed(port, _STEPS.format(work=name, rounds=1), None)
    text = _STEPS.format(work=name, rounds=milliseconds // one + 1)
    (bare,), (plain,), (watched,) = (
        _printed(port, text, *settings) for settings in ((None,), ("totals",), ("totals", True))
    )
    return name, f"{watched / bare:.2f} times {bare} ms; without --memory, {plain / bare:.2f} times"


def figures(port: str, modes: list[str], rounds: int, tries: int) -> Iterator[Row]:
    for mode in modes:
        count = rounds // 4 if mode == "trace" else rounds
        (plain, quick, before), (watched, slower, used), (leaking, _, _) = (
            min(_run(port, mode, count, *settings) for _ in range(tries))
            for settings in ((False,), (True,), (True, True))
        )
        yield f"{mode}, a call", f"{(slower - quick) / (2 * count / 40):.1f} us more"
        ratios = f"{watched / plain:.2f} times {plain} ms; with a leak, {leaking / plain:.2f} times"
        yield f"{mode}, the whole run", ratios
        yield f"{mode}, more heap", f"{used - before:,} B"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--uf2", help="measure an emulated Pico with this firmware")
    parser.add_argument("--seconds", type=float, default=1.5, help="of each library's work")
    parser.add_argument("parts", nargs="*", default=[*MODES, *_LIBRARIES])
    arguments = parser.parse_args()
    with ExitStack() as stack:
        if arguments.uf2:
            from support.emulator import EmulatedPico

            pico = stack.enter_context(EmulatedPico(arguments.uf2, {"lib/empty": b""}, 600))
            port, rounds, tries = str(pico.port), 5000, 1
        else:
            os.environ["PATH"] = f"{tool('micropython/bin')}{os.pathsep}{os.environ['PATH']}"
            port, rounds, tries = "sim", 400_000, 3
        with Repl.connect(Options(port=port, timeout=600)) as repl:
            can_sample = repl.firmware.name != CIRCUITPYTHON
            print(f"What --memory adds, on {repl.firmware}")
        print(
            f"  {'a stack sent ahead':24} {announcement_ms(port):.2f} ms, without --memory",
            flush=True,
        )
        modes = [mode for mode in arguments.parts if mode in MODES[not can_sample :]]
        for title, figure in figures(port, modes, rounds, tries):
            print(f"  {title:24} {figure}", flush=True)
        for name in () if can_sample else filter(_LIBRARIES.__contains__, arguments.parts):
            title, figure = library(port, name, round(arguments.seconds * 1000))
            print(f"  {title:24} {figure}", flush=True)


if __name__ == "__main__":
    main()
