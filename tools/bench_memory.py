"""The figures of docs/memory.md: what --memory adds, and that of docs/hangs.md."""

import argparse
import json
import os
import statistics
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from etwire_host import Options, Watcher, profile_program
from etwire_host.boards.profiles import CIRCUITPYTHON
from etwire_host.boards.repl import Repl
from support import tool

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


class _Printed(Watcher):
    printed = ""

    def text(self, text: str) -> None:
        self.printed += text


def _run(port: str, mode: str, rounds: int, memory: bool, leaks: bool = False) -> list[int]:
    """The run's milliseconds, its quickest batch's microseconds, and the bytes first in use."""
    watcher = _Printed()
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "app.py")
        script.write_text(_PROGRAM.replace("ROUNDS", str(rounds)).replace("LEAKS", str(leaks)))
        options = Options(port=port, timeout=600)
        result = profile_program(script, None, options, mode=mode, memory=memory, watcher=watcher)
    if result.failure:
        raise SystemExit(result.failure)
    return json.loads(watcher.printed.strip().splitlines()[-1])


def announcement_ms(port: str) -> float:
    """How much longer a function's first call takes than its second, in the median."""
    watcher = _Printed()
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "app.py")
        script.write_text(_FIRST_CALLS)
        profile_program(
            script, None, Options(port=port, timeout=600), mode="totals", watcher=watcher
        )
    return statistics.median(json.loads(watcher.printed.strip().splitlines()[-1])) / 1000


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
    parser.add_argument("modes", nargs="*", default=["sample", "totals", "trace"])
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
        modes = [mode for mode in arguments.modes if can_sample or mode != "sample"]
        for title, figure in figures(port, modes, rounds, tries):
            print(f"  {title:24} {figure}", flush=True)


if __name__ == "__main__":
    main()
