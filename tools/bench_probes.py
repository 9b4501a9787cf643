"""The figures of docs/probes.md: what probes cost, and how near the truth they come.

tools/bench_probes.py --uf2 FILE     that firmware on an emulated Pico
tools/bench_probes.py --port PORT    a board, or `sim`

Adafruit's libraries are run on CircuitPython only. The board needs no etwire package.
"""

import argparse
import ast
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from etwire_host import Options, Report, Trace, load_program
from etwire_host.boards.profiles import CIRCUITPYTHON
from etwire_host.boards.repl import Repl
from etwire_host.link.launch import Harness
from etwire_host.link.profile import profile_program
from etwire_host.link.run import run_on
from etwire_host.link.watcher import Watcher
from etwire_host.program.instrument.survey import find_functions
from etwire_host.program.program import Program
from support import DATA, tool

Row = tuple[str, str]

PROGRAMS = DATA / "programs" / "bench"
_LEAST_US = 1_500_000  # of work: on CircuitPython, that is 1,500 ticks
_SORTS = ("only counted", "a leaf", "that calls others", "with five locals", "called for long")
_MAIN = """\
import time, {work}
now = getattr(time, "ticks_us", None) or (lambda: time.monotonic_ns() // 1000)
began = now()
for _ in range({rounds}):
    {work}.step()
print("RESULT", (now() - began) // {rounds})
"""
_TRUTH = """\
import truth, {work}
own = truth.own_times({work}, {names!r})
began = truth.now()
for _ in range(3):
    {work}.step()
print("RESULT", (own, (truth.now() - began) // 3))
"""


class _Printed(Watcher):
    def __init__(self) -> None:
        self.printed = ""

    def text(self, text: str) -> None:
        self.printed += text

    def result(self, failure: str | None) -> Any:
        if failure:
            raise SystemExit(f"{self.printed}{failure}")
        return ast.literal_eval(self.printed.partition("RESULT")[2].splitlines()[0].strip())


class _Bench:
    def __init__(self, options: Options, folder: Path) -> None:
        self._options, self._folder = options, folder
        shutil.copytree(PROGRAMS, folder, dirs_exist_ok=True)
        shutil.copy(DATA / "sampled" / "workloads.py", folder)
        with Repl.connect(options) as repl:
            self.is_circuitpython = repl.firmware.name == CIRCUITPYTHON
        if self.is_circuitpython:
            shutil.copytree(tool("adafruit"), folder / "lib")

    def _program(self, text: str) -> Program:
        (self._folder / "app.py").write_text(text)
        return load_program(self._folder / "app.py")

    def _plain(self, text: str) -> Any:
        watcher, capture = _Printed(), self._folder / "plain.etw"
        with Repl.connect(self._options) as repl:
            done = run_on(
                repl, self._program(text), capture, Harness(), force=True, watcher=watcher
            )
        return watcher.result(done.failure)

    def _profiled(self, text: str, mode: str) -> tuple[Any, Trace]:
        watcher = _Printed()
        done = profile_program(self._program(text), None, self._options, mode=mode, watcher=watcher)
        return watcher.result(done.failure), done.trace

    def costs(self, mode: str) -> Iterator[Row]:
        text = (PROGRAMS / "costs.py").read_text()
        text = text if mode == "totals" else text.replace("1500", "100")
        heap, *bare = self._plain(text)
        (probed_heap, *probed), _ = self._profiled(text, mode)
        yield f"{mode}: heap under `etwire profile`", f"{probed_heap - heap:,} B"
        for sort, before, after in zip(_SORTS, bare, probed, strict=True):
            yield f"{mode}: a call of a function, {sort}", f"{after - before:.1f} us"
        if mode == "totals":
            many = "".join(f"def f{n}(x):\n    return unknown(x)\n" for n in range(100))
            text = many + text.replace("1500", "1")
            more = self._profiled(text, mode)[0][0] - self._plain(text)[0] - (probed_heap - heap)
            yield f"{mode}: heap for each further function", f"{more / 100:.0f} B"

    def ranking(self, mode: str) -> Iterator[Row]:
        text = (DATA / "programs" / "hazards" / "wrong_ranking.py").read_text()
        text = text.replace('"US"', '"RESULT"')
        rows = {row.name: row for row in Report(self._profiled(text, mode)[1]).functions}
        callees = {"many": "app.tiny", "usegen": "app.gen"}
        for name, microseconds in self._plain(text):
            row = rows[f"app.{name}"]
            total, calls = (row.total_ns or 0) / 1000, row.calls or 1
            bounds = (each.error_ns or 0 for each in (row, rows.get(callees.get(name, ""))) if each)
            figure = f"{total / calls:,.0f} +/- {sum(bounds) / calls / 1000:,.0f} us"
            yield f"{mode}: wrong_ranking.{name}, truly {microseconds:,} us", figure

    def accuracy(self, work: str) -> Iterator[Row]:
        names = list(_plain_functions(self._program(f"import {work}\n")))
        truth, one_round = self._plain(_TRUTH.format(work=work, names=names))
        text = _MAIN.format(work=work, rounds=_LEAST_US // one_round + 1)
        bare = self._plain(text)  # A fresh heap collects more often than truth.py's did.
        probed, trace = self._profiled(text, "auto" if self.is_circuitpython else "totals")
        true, found = _shares(truth), _shares(_own_times(trace, truth))
        top = sorted(true, key=true.__getitem__, reverse=True)[:5]
        worst = max(abs(found.get(name, 0) - true[name]) for name in top)
        yield (
            f"{work}: slowdown; the worst of five shares",
            f"{probed / bare:.2f}x; {worst:.1f} points",
        )
        for name in top:
            yield f"    {name[-52:]}", f"{found.get(name, 0):.1f}%, truly {true[name]:.1f}%"


def _plain_functions(program: Program) -> Iterator[tuple[str, str, str, bool]]:
    """Those that truth.py can wrap. The time of any other is its caller's."""
    for path, text in program.sources.items():
        module = program.module_name(path)
        for function in find_functions(ast.parse(text).body, module):
            owner, _, name = function.qualified.rpartition(".")
            is_special = name.startswith("__") or function.decorators - {"staticmethod"}
            if not (is_special or function.suspends or "." in owner):
                yield module, owner, name, bool(function.decorators)


def _own_times(trace: Trace, known: dict[str, int]) -> Counter[str]:
    """Each row goes to the innermost function on its path that the truth has a time for."""
    profile = trace.boots[0].profile
    assert profile
    times: Counter[str] = Counter()
    for stack, own in zip(profile.totals.stack, profile.totals.self_ns, strict=True):
        names = [function.name for function, _ in profile.frames(stack) if function.name in known]
        if names and own > 0:
            times[names[-1]] += int(own)
    return times


def _shares(times: dict[str, int]) -> dict[str, float]:
    return {name: 100 * time / sum(times.values()) for name, time in times.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    where = parser.add_mutually_exclusive_group(required=True)
    where.add_argument("--port")
    where.add_argument("--uf2")
    parser.add_argument("parts", nargs="*", help="costs, ranking, or a program such as leds")
    arguments = parser.parse_args()
    with ExitStack() as stack:
        port = arguments.port
        if arguments.uf2:
            from support.emulator import EmulatedPico

            port = stack.enter_context(EmulatedPico(arguments.uf2)).port
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        bench = _Bench(Options(port=port, timeout=120), folder)
        libraries = ["leds", "drawing", "positions"] * bench.is_circuitpython
        print(f"\nprobes, on {'an emulated Pico' if arguments.uf2 else port}")
        for part in arguments.parts or ["costs", "ranking", "kinds", *libraries]:
            measure = {"costs": bench.costs, "ranking": bench.ranking}.get(part)
            for rows in map(measure, ("totals", "trace")) if measure else [bench.accuracy(part)]:
                for name, figure in rows:
                    print(f"  {name:<58}{figure}", flush=True)


if __name__ == "__main__":
    main()
