"""Boots stay apart: in a reset loop, and when captures are joined."""

import json
import random

import numpy as np
import pytest

from etwire_host import CallGraph, export_trace, load, write_etdump
from etwire_host.analysis.arrays import covered_within
from etwire_host.model.losses import losses_of
from etwire_host.wire import decoder, host_notes
from etwire_host.wire.decoder import decode
from support import DATA, flatc, random_calls, replay
from support.boards import FAST, names_of

CASES = DATA / "joined"
SAME_ID = """
    rig.fix_boot(1)
    with Tracer(clock=rig.FakeTime().clock) as tracer:
        tracer.end_profiling(tracer.start_profiling("own"))
"""
TRACKS = """
    for boot in range(6):
        time = rig.FakeTime(ticks=boot % 3 * 1000)
        tracer = Tracer(clock=time.clock)
        worker = tracer.track("worker%d" % boot)
        tracer.start_profiling("hang")
        for writer in (worker, tracer, worker):
            writer.create_event_block("run%d" % boot)
            with writer.span("step%d" % boot):
                time.advance(10)
        tracer.close()
"""


def described(trace):
    blocks = random_calls.blocks_of(trace), trace.blocks.damaged.tolist()
    return random_calls.events_of(trace), blocks, trace.tracks, trace.incomplete, trace.boots


def test_short_boots_decoded_together_are_what_each_is_alone(monkeypatch):
    chance = random.Random(5)
    clocks = [random_calls.CLOCKS[0]] * 20 + [random_calls.CLOCKS[2]] * 10
    scripts = [random_calls.script(seed, 60, clock).run for seed, clock in enumerate(clocks)]
    streams = [stream for stream, _ in replay.split(FAST.output(replay.program(*scripts)))]
    lines = [line for stream in streams for line in stream.split() if chance.random() < 0.9]
    stream = b"\n".join(lines) + b"\n" + FAST.output(TRACKS)
    assemblies, assemble = [], decoder.assemble
    monkeypatch.setattr(decoder, "assemble", lambda *a: assemblies.append(1) or assemble(*a))
    together = decode(stream)
    assert len(together.boots) == 36 and len(assemblies) < 12
    monkeypatch.setattr(decoder, "BATCH_CHARACTERS", 0)
    pairs = zip(together.split_boots(), decode(stream).split_boots(), strict=True)
    for joint, alone in pairs:
        assert described(joint) == described(alone)


def test_short_boots_beside_profiles_are_decoded_together_too(monkeypatch):
    scripts = [random_calls.script(seed, 60).run for seed in range(6)]
    profiled = (DATA / "profiles/trace.etw").read_bytes()
    stream = FAST.output(replay.program(*scripts)) + profiled + FAST.output(TRACKS)
    assemblies, assemble = [], decoder.assemble
    monkeypatch.setattr(decoder, "assemble", lambda *a: assemblies.append(1) or assemble(*a))
    together = decode(stream)
    assert len(assemblies) < 13 and any(together.metadata)
    assert [boot.profile is not None for boot in together.boots] == [n == 6 for n in range(13)]
    monkeypatch.setattr(decoder, "BATCH_CHARACTERS", 0)
    alone = decode(stream)
    assert together.findings == alone.findings
    for joint, own in zip(together.split_boots(), alone.split_boots(), strict=True):
        assert described(joint)[:-1] == described(own)[:-1]


def test_joined_captures_each_keep_their_own_names():
    trace = decode(b"".join((CASES / name).read_bytes() for name in ("alpha.etw", "beta.etw")))
    assert names_of(trace) == ["a.alpha"] * 5 + ["b.beta"] * 5 and not losses_of(trace)


def test_the_same_frames_under_other_names_are_another_boot():
    frames = (CASES / "alpha.etw").read_bytes().partition(b"\n")[2]
    trace = decode(b"".join(host_notes.encode_names({1024: name}) + frames for name in "ab"))
    assert names_of(trace) == ["a"] * 5 + ["b"] * 5


def test_a_boot_that_opens_like_the_one_before_loses_nothing():
    first, second = (FAST.output(SAME_ID.replace("own", name)) for name in "ab")
    assert first.split()[0] == second.split()[0]
    trace = decode(first + second)
    assert names_of(trace) == ["a", "b"] and not losses_of(trace)


def test_short_threads_nested_together_are_what_each_is_alone():
    scripts = [random_calls.script(seed, 80).run for seed in range(14)]
    trace = decode(FAST.output(replay.program(*scripts)) + FAST.output(TRACKS))
    together, alone = CallGraph(trace), list(map(CallGraph, trace.split_boots()))
    for figure in ("depth", "self_ns", "send_ns", "is_recursive", "is_uncertain"):
        expected = [value for graph in alone for value in getattr(graph, figure).tolist()]
        assert getattr(together, figure).tolist() == expected
    assert len(together.crossings) == sum(len(graph.crossings) for graph in alone) > 0


def test_sending_is_taken_off_the_runs_of_its_own_boot():
    chance = np.random.default_rng(3)
    first, start = chance.integers(-50, 50, (2, 200))
    runs = first, first + chance.integers(0, 40, 200), chance.integers(0, 30, 200)
    sends = start, start + chance.integers(-2, 15, 200), chance.integers(1, 25, 200)
    sending = {(boot, t) for a, b, boot in zip(*sends, strict=True) for t in range(a, b)}
    expected = [sum((k, t) in sending for t in range(a, b)) for a, b, k in zip(*runs, strict=True)]
    assert covered_within(runs, sends).tolist() == expected and any(expected)


def varied_boots():
    """Boots with tensors, allocators, tracks and no events at all, some of their frames lost."""
    chance = random.Random(7)
    scripts = [random_calls.script(seed, 60).run for seed in range(14)]
    lines = [
        line for line in FAST.output(replay.program(*scripts)).split() if chance.random() < 0.9
    ]
    rest = FAST.output("Tracer().close()") + FAST.output(TRACKS)
    return decode(b"\n".join(lines) + b"\n" + rest)


def test_short_boots_encoded_together_are_what_each_is_alone(tmp_path):
    trace = varied_boots()
    assert trace.values and trace.allocators and any(trace.metadata)
    written = write_etdump(trace, tmp_path / "all.etdp").etdumps
    for path, own in zip(written, trace.split_boots(), strict=True):
        (alone,) = write_etdump(own, tmp_path / "one.etdp").etdumps
        assert flatc.decode_with_tensors(path) == flatc.decode_with_tensors(alone)
        assert random_calls.events_of(load(path)) == random_calls.events_of(load(alone))


def test_short_boots_exported_together_are_what_each_is_alone(tmp_path):
    def events(path):
        found = json.loads(path.read_text())["traceEvents"][1:]  # The first has the boot's number.
        for event in found:
            event.get("args", {}).pop("block", None)  # Blocks are numbered through all boots.
        return sorted(map(repr, found))

    trace = varied_boots()
    written = export_trace(trace, tmp_path / "all.json")
    for path, own in zip(written, trace.split_boots(), strict=True):
        assert events(path) == events(*export_trace(own, tmp_path / "one.json"))


@pytest.mark.parametrize("command", ["export", "decode"])
def test_many_files_take_one_line(tmp_path, etwire_command, command):
    (tmp_path / "loop.etw").write_bytes(FAST.output("for _ in range(40): Tracer().close()"))
    status, out, err = etwire_command(command, tmp_path / "loop.etw", "-o", tmp_path / "a.json")
    assert status == 0 and "wrote 40 files" in out + err and (out + err).count("\n") <= 3
