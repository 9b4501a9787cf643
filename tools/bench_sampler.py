"""The figures of docs/sampling.md: what sampling costs, and how near the truth it comes.

On a board, each program runs twice: under `etwire profile`, and under the loader of `etwire run`.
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
# A hard case: many functions that make strings, in deep stacks that change from sample to sample.
_LAYERS = 60
_LAYER = """\
def layer{number}(seed, depth):
    text = "%d:%d" % (seed, depth)
    for digit in text.split(":"):
        seed += int(digit) & 3
    return layers[(seed * 7 + {number}) % len(layers)](seed, depth - 1) if depth else text
"""
_LAYERED = """\
import asyncio, gc, json, time
from layers import layers
async def task():
    for seed in range({rounds}):
        layers[seed % len(layers)](seed, 8)
        await asyncio.sleep_ms(0)
kept = [[0] * count for count in range({padding})]
gc.collect()
heap, began = gc.mem_alloc(), time.ticks_us()
asyncio.run(task())
print("result", json.dumps([heap, {{"all": time.ticks_diff(time.ticks_us(), began)}}]))
"""
_PACED = """\
import gc, json, time, workloads
for _ in range(40):
    workloads.methods(len(str(min(abs(2), 3))))
    time.sleep_ms(10)
print("result", json.dumps([(gc.collect(), gc.mem_alloc())[1], {}]))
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


def _run(port: str, text: str, mode: str | None) -> _Run:
    watcher, options, profile = Printed(), Options(port=port, timeout=900), None
    with tempfile.TemporaryDirectory() as folder:
        script, capture = Path(folder, "app.py"), Path(folder, "app.etw")
        script.write_text(text)
        layers = [_LAYER.format(number=number) for number in range(_LAYERS)]
        layers += ["layers = ", *(f"layer{number}, " for number in range(_LAYERS))]
        Path(folder, "layers.py").write_text("".join(layers))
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
    trial = _run(port, _PROGRAM.format(rounds=4), None)
    text = _PROGRAM.format(rounds=LEAST_SAMPLES * 5800 * 4 // sum(trial.took.values()) + 1)
    truth, run = _run(port, text, None), _run(port, text, "sample")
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


def _hard_figures(port: str) -> Iterator[Row]:
    """Where objects lie moves the slowdown by a point or so, so three layouts are tried."""
    texts = [_LAYERED.format(rounds=1500, padding=padding) for padding in (0, 17, 31)]
    pairs = [(_run(port, text, None), _run(port, text, "sample")) for text in texts]
    slowdowns = [100 * (run.took["all"] / truth.took["all"] - 1) for truth, run in pairs]
    truth, run = pairs[0]
    assert run.profile
    seconds = run.took["all"] / 1e6
    samples = np.sum(run.profile.samples.time > run.profile.samples.time[-1] - 1e9 * seconds)
    yield "deep stacks: slowdown", ", ".join(f"{each:.1f}%" for each in slowdowns)
    yield "deep stacks: samples a second", f"{samples / seconds:.0f}, over {seconds:.1f} s"
    yield "deep stacks: heap, with asyncio", f"{run.heap - truth.heap:,} B"
    heap = _run(port, _PACED, "sample").heap - _run(port, _PACED, None).heap
    yield "heap, with a main loop", f"{heap:,} B"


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
        yield from _hard_figures(str(pico.port))
