"""The figures of docs/sampling.md: what sampling costs, and how near the truth it comes.

On a board, one program runs twice: under `etwire profile`, and under the loader of `etwire run`.
"""

import json
import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from printed import Printed

from etwire_host import Options, profile_program
from etwire_host.boards.repl import Repl
from etwire_host.link.launch import Harness
from etwire_host.link.run import run_on
from etwire_host.model.profile import Profile
from etwire_host.program.program import load_program
from support import DATA
from support.interpreters import UNIX
from support.sampled import FILES, decoded, program

Row = tuple[str, str]

LEAST_SAMPLES = 2000
_SERIAL_BYTES_A_SECOND = 11520
_PROGRAM = """\
import gc, json, workloads
gc.collect()
heap = gc.mem_alloc()
print("result", json.dumps([heap, workloads.run(workloads.ALL, {rounds}, 1)]))
"""
_IN_TURN = """
    import ffi, workloads
    clock = ffi.open("libc.so.6").func("l", "clock", "")
    taken = []
    for turn in range(400):
        gc.collect()
        sampler.timer.set_period(5000) if turn & 1 else sampler.timer.stop()
        began = clock()
        workloads.run(workloads.ALL, 2, 20)
        taken.append(clock() - began)
    print(taken)
"""


class _Run(NamedTuple):
    heap: int
    took: dict[str, int]  # each workload's microseconds, by the program's own clock
    profile: Profile | None
    sent: int  # bytes of frames


def _run(port: str, rounds: int, mode: str | None) -> _Run:
    watcher, options, profile = Printed(), Options(port=port, timeout=900), None
    with tempfile.TemporaryDirectory() as folder:
        script, capture = Path(folder, "app.py"), Path(folder, "app.etw")
        script.write_text(_PROGRAM.format(rounds=rounds))
        shutil.copy(DATA / "sampled" / "workloads.py", folder)
        if mode:
            trace = profile_program(script, capture, options, mode=mode, watcher=watcher).trace
            if trace.loss or trace.boots[0].errors:
                raise SystemExit("the sampler lost data")
            profile = trace.boots[0].profile
        else:
            with Repl.connect(options) as repl:
                run_on(repl, load_program(script), capture, Harness(), watcher=watcher)
        frames = re.findall(rb"~P.*\n", capture.read_bytes()) if mode else []
    heap, took = json.loads(watcher.printed.partition("result")[2])
    return _Run(heap, took, profile, sum(map(len, frames)))


def _sampled_shares(profile: Profile, names: list[str]) -> dict[str, float]:
    times = dict.fromkeys(names, 0)
    for stack, duration in zip(profile.samples.stack, profile.samples.duration, strict=True):
        for function, _ in profile.frames(int(stack)):
            if (name := function.name.rpartition(".")[2]) in times:
                times[name] += int(duration)
                break
    return _shares(times)


def _shares(times: dict[str, int]) -> dict[str, float]:
    return {name: 100 * time / sum(times.values()) for name, time in times.items()}


def _figures(port: str) -> Iterator[Row]:
    rounds = LEAST_SAMPLES * 5400 * 4 // sum(_run(port, 4, None).took.values()) + 1
    truth, run = _run(port, rounds, None), _run(port, rounds, "sample")
    assert run.profile
    profile, sampled = run.profile, _sampled_shares(run.profile, list(truth.took))
    slowdown = 100 * (sum(run.took.values()) / sum(truth.took.values()) - 1)
    error = max(abs(sampled[name] - share) for name, share in _shares(truth.took).items())
    seconds = sum(run.took.values()) / 1e6
    own = profile.overheads.duration[~profile.overheads.is_loading].sum() / 1e7 / seconds
    yield "heap", f"{run.heap - truth.heap:,} B"
    yield "slowdown; as the sampler reports it", f"{slowdown:.1f}%; {own:.1f}%"
    yield "samples; a second", f"{len(profile.samples):,}; {len(profile.samples) / seconds:.0f}"
    yield "the worst of nine shares is off by", f"{error:.1f} points"
    rate = run.sent / seconds
    yield "traffic", f"{rate / 1000:.1f} kB/s, {rate / _SERIAL_BYTES_A_SECOND:.0%} of 115200 baud"


def on_unix() -> Iterator[Row]:
    """A desktop's speed varies, so one process has the timer on and off in turn, by CPU time."""
    output = UNIX.run(program(_IN_TURN), FILES)
    off, on = np.array(json.loads(decoded(output)[0])).reshape(-1, 2).T
    ratios = 100 * (on.reshape(-1, 10).sum(1) / off.reshape(-1, 10).sum(1) - 1)
    low, middle, high = np.percentile(ratios, [25, 50, 75])
    yield "CPU time that sampling adds; its quartiles", f"{middle:.1f}%; {low:.1f}% to {high:.1f}%"


def on_emulated_pico(uf2: str) -> Iterator[Row]:
    from support.emulator import EmulatedPico

    with EmulatedPico(uf2, {"lib/empty": b""}) as pico:
        yield from _figures(str(pico.port))
