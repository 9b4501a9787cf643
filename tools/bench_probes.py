"""The figures of docs/probes.md: what probes cost, and how near the truth they come.

tools/bench_probes.py --uf2 FILE     that firmware on an emulated Pico
tools/bench_probes.py --port PORT    a board, or `sim`

Adafruit's libraries are run on CircuitPython only. The board needs no etwire package. True shares
can be had only from the emulator, which looks at the running program from outside.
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

from printed import Printed

from etwire_host import Options, Report, Trace, load_program
from etwire_host.boards.profiles import CIRCUITPYTHON
from etwire_host.boards.repl import Repl
from etwire_host.link.launch import Harness
from etwire_host.link.profile import profile_program
from etwire_host.link.run import run_on
from etwire_host.model.profile import TOP_LEVEL
from etwire_host.program.instrument.survey import find_functions
from etwire_host.program.program import Program
from support import DATA, tool
from support.emulator import EmulatedPico
from support.outside_sampler import MEAN_INTERVAL_NS, OutsideSampler
from support.profiled import PROBING_MODES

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
_ADDRESSES = """\
import sys, {work}
def address(module, owner, name):
    home = sys.modules.get(module)
    home = getattr(home, owner, None) if owner else home
    return id(getattr(home, "__dict__", {{}}).get(name))
print("ADDRESSES", [address(*each) for each in {names!r}])
"""


def _result(watcher: Printed, failure: str | None) -> Any:
    if failure:
        raise SystemExit(f"{watcher.printed}{failure}")
    return ast.literal_eval(watcher.printed.partition("RESULT")[2].splitlines()[0].strip())


class _Bench:
    def __init__(self, options: Options, folder: Path, sampler: OutsideSampler | None) -> None:
        self._options, self._folder, self._sampler = options, folder, sampler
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
        watcher, failure = self._run_plain(text)
        return _result(watcher, failure)

    def _run_plain(self, text: str) -> tuple[Printed, str | None]:
        watcher, capture = Printed(), self._folder / "plain.etw"
        with Repl.connect(self._options) as repl:
            done = run_on(
                repl, self._program(text), capture, Harness(), force=True, watcher=watcher
            )
        return watcher, done.failure

    def _profiled(self, text: str, mode: str) -> tuple[Any, Trace]:
        watcher = Printed()
        done = profile_program(self._program(text), None, self._options, mode=mode, watcher=watcher)
        return _result(watcher, done.failure), done.trace

    def costs(self, mode: str) -> Iterator[Row]:
        sorts = [f"a call of a function, {sort}" for sort in _SORTS]
        sorts += ["a step of a generator", "a call of a coroutine", "a step of a task, two deep"]
        runs = [self._added_times(mode, names) for names in range(3 if mode == "totals" else 1)]
        for sort, times in zip(sorts, zip(*runs, strict=True), strict=True):
            yield f"{mode}: {sort}", f"{min(times):.1f} to {max(times):.1f} us"
        text = (PROGRAMS / "small_app.py").read_text()
        heap = self._profiled(text, mode)[0] - self._plain(text)
        yield f"{mode}: heap, with an import and a main loop", f"{heap:,} B"
        if mode == "totals":
            text = "".join(f"def f{n}(x):\n    return unknown(x)\n" for n in range(100)) + text
            more = self._profiled(text, mode)[0] - self._plain(text) - heap
            yield f"{mode}: heap for each further function", f"{more / 100:.0f} B"

    def _added_times(self, mode: str, names: int) -> list[float]:
        """More `names` change which of the others collide in the interpreter's cache of them."""
        added = []
        for file in ("costs.py", "task_costs.py"):
            text = "".join(f"spare{n} = 0\n" for n in range(names)) + (PROGRAMS / file).read_text()
            text = text if mode == "totals" else text.replace("1500", "100")
            probed, bare = self._profiled(text, mode)[0], self._plain(text)
            added += [after - before for after, before in zip(probed, bare, strict=True)]
        return added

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
        one_round = self._plain(_MAIN.format(work=work, rounds=2))
        text = _MAIN.format(work=work, rounds=_LEAST_US // one_round + 1)
        bare = self._plain(text)
        probed, trace = self._profiled(text, "auto" if self.is_circuitpython else "totals")
        yield f"{work}: slowdown", f"{probed / bare:.2f}x"
        if not self._sampler:
            return
        truth = self._truth(work, text)
        own = _own_times(trace, truth, f"{work}.step")
        true, found = _shares(truth), _shares(own)
        top = sorted(true, key=true.__getitem__, reverse=True)[:5]
        worst = max(abs(found.get(name, 0) - true[name]) for name in top)
        yield f"{work}: the worst of five shares", f"{worst:.1f} points"
        yield f"{work}: all own times, over the truth", f"{own.total() / truth.total():.2f}"
        for name in top:
            yield f"    {name[-52:]}", f"{found.get(name, 0):.1f}%, truly {true[name]:.1f}%"

    def _truth(self, work: str, text: str) -> Counter[str]:
        """Each function's own nanoseconds in a run without probes, as seen from outside."""
        assert self._sampler
        places = list(_functions(self._program(text)))
        names = [".".join(filter(None, place)) for place in places]
        self._sampler.start()
        printed = self._run_plain(_ADDRESSES.format(work=work, names=places) + text)[0].printed
        samples = self._sampler.stop()
        addresses = ast.literal_eval(printed.partition("ADDRESSES")[2].splitlines()[0].strip())
        named: dict[int, str] = {}
        for name, address in zip(names, addresses, strict=True):
            # A closure, a property or a static method has its functions in its next words.
            named |= {self._sampler.word(address + 4 * at): name for at in (1, 2)}
        named |= dict(zip(addresses, names, strict=True))
        named.pop(0, None)
        times = Counter(dict.fromkeys(names, 0))
        for functions, count in samples.items():
            if f"{work}.step" in (stack := [named[at] for at in functions if at in named]):
                times[stack[0]] += count * MEAN_INTERVAL_NS
        return times


def _functions(program: Program) -> Iterator[tuple[str, str, str]]:
    """The module, class and name of each. The time of a nested function is its caller's."""
    for path, text in program.sources.items():
        module = program.module_name(path)
        tree = ast.parse(text)
        classes = {"", *(node.name for node in tree.body if isinstance(node, ast.ClassDef))}
        for function in find_functions(tree.body, module):
            owner, _, name = function.qualified.rpartition(".")
            if owner in classes:
                yield module, owner, name


def _own_times(trace: Trace, known: dict[str, int], step: str) -> Counter[str]:
    """Each row goes to the innermost function on its path that the truth has a time for."""
    times: Counter[str] = Counter()
    for time in Report(trace).profiles[0].times:
        names = [frame.function.name for frame in time.frames]
        is_loading = step not in names and any(name.endswith(TOP_LEVEL) for name in names[1:])
        names = [name for name in names if name in known]
        if names and not is_loading:
            times[names[-1]] += time.self_ns or 0
    return times


def _shares(times: dict[str, int]) -> dict[str, float]:
    return {name: 100 * time / sum(times.values()) for name, time in times.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    where = parser.add_mutually_exclusive_group(required=True)
    where.add_argument("--port")
    where.add_argument("--uf2")
    parser.add_argument("--mode", action="append", choices=PROBING_MODES)
    parser.add_argument("parts", nargs="*", help="costs, ranking, or a program such as leds")
    arguments = parser.parse_args()
    with ExitStack() as stack:
        port, sampler = arguments.port, None
        if arguments.uf2:
            pico = stack.enter_context(EmulatedPico(arguments.uf2))
            port, sampler = pico.port, OutsideSampler(pico)
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        bench = _Bench(Options(port=port, timeout=120), folder, sampler)
        libraries = ["leds", "drawing", "positions"] * bench.is_circuitpython
        print(f"\nprobes, on {'an emulated Pico' if arguments.uf2 else port}")
        for part in arguments.parts or ["costs", "ranking", "kinds", *libraries]:
            measure = {"costs": bench.costs, "ranking": bench.ranking}.get(part)
            for rows in (
                map(measure, arguments.mode or PROBING_MODES) if measure else [bench.accuracy(part)]
            ):
                for name, figure in rows:
                    print(f"  {name:<58}{figure}", flush=True)


if __name__ == "__main__":
    main()
