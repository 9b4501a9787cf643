"""The figures of docs/sampling.md: what sampling costs, and how near the truth it comes."""

import json
from collections.abc import Callable, Iterator
from statistics import median
from typing import Any

from etwire_host import Options, flash
from etwire_host.boards.repl import Repl
from etwire_host.model.profile import Profile
from etwire_host.wire.decoder import Decoder
from support import REPO
from support.interpreters import UNIX

Row = tuple[str, str]
Run = Callable[[str], bytes]

WORKLOADS = (REPO / "tests/data/sampled/workloads.py").read_text()
LEAST_SAMPLES = 2000
_SERIAL_BYTES_A_SECOND = 11520

_IMPORT = "import gc, json, workloads\nbefore = took = None\n"
_START = "from etwire import profiler\nfrom etwire.profiler import sampler\nsampler.start()\n"
_HEAP = f"""{_IMPORT}gc.collect()
before = gc.mem_alloc()
{_START}gc.collect()
took = gc.mem_alloc() - before
profiler.close()
print(took)
"""


def _timed(run: Run, which: str, rounds: int, scale: int, sampled: bool) -> tuple[Any, bytes]:
    """The microseconds that each workload took, and all that the board wrote."""
    work = f"gc.collect()\ntook = workloads.run(workloads.ALL{which}, {rounds}, {scale})\n"
    body = f"{_START}{work}profiler.close()\n" if sampled else work
    output = run(f"{_IMPORT}{body}print(json.dumps(took))\n")
    return json.loads(output.splitlines()[-1]), output


def _profile(output: bytes) -> Profile:
    decoder = Decoder()
    decoder.feed(output)
    trace = decoder.finish()
    if not trace or trace.loss or not trace.boots[0].profile:
        raise SystemExit("the sampler lost data")
    return trace.boots[0].profile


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


def _figures(run: Run, scale: int, tries: int) -> Iterator[Row]:
    yield "heap, with the profiler's session", f"{int(run(_HEAP).splitlines()[-1]):,} B"
    one_round = sum(_timed(run, "", 1, scale, False)[0].values())
    rounds = LEAST_SAMPLES * 5400 // one_round + 1
    slowdowns, errors = [], []
    for _ in range(tries):
        truth, _ = _timed(run, "", rounds, scale, False)
        took, output = _timed(run, "", rounds, scale, True)
        profile = _profile(output)
        sampled = _sampled_shares(profile, list(truth))
        slowdowns.append({name: 100 * (took[name] / truth[name] - 1) for name in truth})
        slowdowns[-1]["all"] = 100 * (sum(took.values()) / sum(truth.values()) - 1)
        errors.append(max(abs(sampled[name] - share) for name, share in _shares(truth).items()))
    seconds = (profile.end - profile.start) / 1e9
    own = profile.overheads.duration.sum() / 1e7 / seconds
    slowdown = median(each["all"] for each in slowdowns)
    yield "slowdown; as the sampler reports it", f"{slowdown:.1f}%; {own:.1f}%"
    worst = {name: median(each[name] for each in slowdowns) for name in truth}
    name = max(worst, key=lambda each: worst[each])
    yield "the workload that slowed most", f"{name}, {worst[name]:.1f}%"
    yield "samples; a second", f"{len(profile.samples):,}; {len(profile.samples) / seconds:.0f}"
    yield "the worst of nine shares is off by", f"{median(errors):.1f} points"
    rate = len(output) / seconds
    yield "traffic", f"{rate / 1000:.1f} kB/s, {rate / _SERIAL_BYTES_A_SECOND:.0%} of 115200 baud"


def on_unix() -> Iterator[Row]:
    """A desktop's speed varies, so this takes the median of five."""
    return _figures(lambda program: UNIX.run(program, {"workloads.py": WORKLOADS}), 20, 5)


def on_emulated_pico(uf2: str) -> Iterator[Row]:
    from support.emulator import EmulatedPico

    with EmulatedPico(uf2, {"workloads.py": WORKLOADS.encode()}) as pico:
        options = Options(port=pico.port, timeout=900)
        flash(options)

        def run(program: str) -> bytes:
            with Repl.connect(options) as board:
                return board.exec(program, 900)

        yield from _figures(run, 1, 1)
