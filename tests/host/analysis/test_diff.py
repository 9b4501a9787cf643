import json
from dataclasses import replace

import numpy as np
import pytest

from etwire_host import EtwireError, Trace, diff
from etwire_host.model.columns import Blocks, Sends, Spans
from etwire_host.model.trace import Boot
from support import GOLDEN
from support import digits_reference as digits
from support.interpreters import UNIX

# The demo on a clock that counts its multiplications, with seeded scatter and drift.
ON_A_WORK_CLOCK = """
    import random
    import digits, etwire

    random.seed({seed})
    now, dot = 0, digits.dot
    drift, pace = random.uniform(0.92, 1.08), 1

    def read():
        global now, pace
        pace = drift * random.uniform(0.92, 1.08)
        now += int(2000 * pace)
        return now

    def counted_dot(left, left_row, right, right_row, width):
        global now
        now += int(100 * width * pace * ({conv2_cost} if width == 72 else 1))
        return dot(left, left_row, right, right_row, width)

    digits.dot = counted_dot
    with etwire.Tracer(clock=etwire.Clock(read, 10**8, 0)) as tracer:
        digits.classify_images(tracer, 20)
"""
BASE = {"a": 1e6, "b": 3e6, "c": 2e5, "d": 5e5}


def trace_demo(path, seed, conv2_cost=1):
    program = ON_A_WORK_CLOCK.format(seed=seed, conv2_cost=conv2_cost)
    path.write_bytes(UNIX.run(program, digits.program_files()))
    return path


@pytest.fixture(scope="module")
def baseline(tmp_path_factory):
    return trace_demo(tmp_path_factory.mktemp("diff") / "a.log", seed=1)


def trace_of(times, one_block=False):
    """From each name's duration in each run. The spans of a run follow each other."""
    table = np.array(list(times.values())).T.round().astype(np.int64)
    ends = table.cumsum()
    runs, names = np.indices(table.shape).reshape(2, -1)
    block = runs * (not one_block)
    order = np.arange(len(ends))
    return Trace(
        names=list(times),
        blocks=Blocks.of(boot=np.zeros(block[-1] + 1)),
        spans=Spans.of(block=block, order=order, start=ends - table.ravel(), end=ends, name=names),
        boots=[Boot(hz=10**9)],
    )


def noisy(rng, scatter, runs=20, speed=1.0, **factors):
    return {
        name: time * speed * factors.get(name, 1) * rng.normal(1, scatter, runs)
        for name, time in BASE.items()
    }


def slower(a, b, **settings):
    return {row.name for row in diff(trace_of(a), trace_of(b), **settings).regressions(0.1)}


@pytest.mark.parametrize("seed", range(2, 6))
def test_a_planted_slowdown_fails_and_a_rerun_does_not(seed, baseline, tmp_path, etwire_command):
    rerun = trace_demo(tmp_path / "rerun.log", seed)
    status, out, _ = etwire_command("diff", baseline, rerun, "--fail-over", "10%")
    assert status == 0
    assert out.endswith("beyond noise: none.\n")
    assert max(map(len, out.splitlines())) <= 80

    slowed = trace_demo(tmp_path / "slowed.log", seed, conv2_cost=1.4)
    status, out, _ = etwire_command("diff", baseline, slowed, "--fail-over", "10%", "--json")
    assert status == 3
    assert set(json.loads(out)["regressions"]) == {"#2", "conv2", "inference"}
    assert json.loads(out)["changes"][0]["name"] == "#2"
    assert etwire_command("diff", baseline, slowed)[0] == 0
    assert etwire_command("diff", baseline, slowed, "--fail-over", "80%")[0] == 0
    assert etwire_command("diff", slowed, baseline, "--fail-over", "10%")[0] == 0


@pytest.mark.parametrize("runs, scatter", [(3, 0.1), (5, 0.1), (20, 0.2), (200, 0.05)])
def test_reruns_with_drift_and_outliers_rarely_fail(runs, scatter):
    rng = np.random.default_rng(runs)

    def rerun():
        times = noisy(rng, scatter, runs, speed=rng.uniform(0.9, 1.1))
        return {name: t + 4e6 * (rng.random(runs) < 0.03) for name, t in times.items()}

    assert sum(bool(slower(rerun(), rerun())) for _ in range(100)) <= 2


def test_one_slow_name_stands_out_from_drift():
    rng = np.random.default_rng(0)
    for _ in range(50):
        assert slower(noisy(rng, 0.05), noisy(rng, 0.05, speed=1.15, b=1.25)) == {"b"}


def test_all_names_slower_is_no_drift_on_a_steady_board():
    rng = np.random.default_rng(0)
    a, b = noisy(rng, 0.002), noisy(rng, 0.002, speed=1.12)
    assert slower(a, b) == set(BASE)
    assert slower(a, b, drift=0.15) == set()
    assert slower(a, noisy(rng, 0.002, c=1.12), drift=0.15) == {"c"}
    assert slower(noisy(rng, 0.05), noisy(rng, 0.05, speed=1.6)) == set(BASE)


def test_a_noisy_desktop_may_change_speed_as_a_whole():
    rng = np.random.default_rng(0)

    def on_desktop(times):
        return replace(trace_of(times), boots=[Boot(hz=10**9, address_bits=64)])

    a, b = on_desktop(noisy(rng, 0.04)), on_desktop(noisy(rng, 0.04, speed=1.65, c=1.3))
    assert [row.name for row in diff(a, b).regressions(0.1)] == ["c"]
    assert len(diff(a, b, drift=0).regressions(0.1)) == len(BASE)


def test_interruptions_of_most_runs_neither_fail_nor_hide_a_slowdown():
    rng = np.random.default_rng(0)

    def interrupted(times):
        return {name: t + 8e6 * (rng.permutation(20) < 13) for name, t in times.items()}

    for _ in range(20):
        assert slower(noisy(rng, 0.03), interrupted(noisy(rng, 0.03))) == set()
        assert slower(noisy(rng, 0.03), interrupted(noisy(rng, 0.03, b=1.3))) == {"b"}


def test_on_a_board_slow_runs_are_the_programs_own():
    def on_board(times):
        return replace(trace_of({"a": times}), boots=[Boot(hz=10**9, address_bits=32)])

    by_input = np.random.default_rng(0).uniform(1e6, 2e6, 200)
    slowed = np.where(by_input > 1.3e6, by_input * 1.4, by_input)
    assert diff(on_board(by_input), on_board(slowed)).regressions(0.1)


def test_a_small_sure_change_is_shown_but_passes():
    result = diff(trace_of({"a": [1000] * 9}), trace_of({"a": [1050] * 9}))
    [row] = result.changes
    assert (row.a_ns, row.b_ns, row.ratio, row.verdict) == (1000, 1050, 0.05, "slower")
    assert result.regressions(0.1) == []
    assert result.regressions(0.04) == [row]


def test_a_slowdown_in_some_runs_counts_but_one_outlier_does_not():
    rng = np.random.default_rng(0)
    steady, now_and_then, once = (noisy(rng, 0.002, runs=100) for _ in range(3))
    now_and_then["a"][::4] *= 3
    once["a"][7] *= 100
    assert slower(steady, now_and_then) == {"a"}
    assert slower(steady, once) == set()


def test_a_coarse_clock_is_averaged():
    rng = np.random.default_rng(0)

    def in_whole_ms(ms):
        return {"a": np.floor(ms + rng.random(300)) * 1e6}

    assert slower(in_whole_ms(1.48), in_whole_ms(1.52)) == set()
    assert slower(in_whole_ms(1.05), in_whole_ms(1.45)) == {"a"}


def test_more_calls_in_a_run_are_a_slowdown():
    once = trace_of({"a": [1000] * 5})
    twice = replace(trace_of({"a": [1000] * 5, "again": [1000] * 5}), names=["a", "a"])
    assert [row.ratio for row in diff(once, twice).regressions(0.1)] == [1]


def test_a_loop_without_blocks_is_timed_by_call():
    a, b = (trace_of({"a": [time] * count}, one_block=True) for time, count in [(50, 9), (80, 4)])
    [row] = diff(a, b).changes
    assert (row.per, row.samples_a, row.samples_b, row.a_ns, row.b_ns) == ("call", 9, 4, 50, 80)


def test_single_runs_are_judged_unless_the_machine_is_known_to_be_noisy():
    [row] = diff(trace_of({"a": [1000]}), trace_of({"a": [1500]})).changes
    assert (row.verdict, row.noise_ns) == ("slower", None)

    def with_load(times, load):
        trace = trace_of(times | {"load": [load] * 20})
        return replace(
            trace, spans=trace.spans.take((trace.spans.name < 4) | (trace.spans.block == 0))
        )

    rng = np.random.default_rng(0)
    result = diff(with_load(noisy(rng, 0.05), 1e6), with_load(noisy(rng, 0.05), 2e6))
    assert (result.changes[0].name, result.changes[0].verdict) == ("load", "unsure")


def test_damaged_runs_and_sending_are_left_out():
    def with_send(trace, length):
        starts = trace.spans.start
        return replace(trace, sends=Sends.of(start=starts, end=starts + length))

    a = with_send(trace_of({"a": [1100] * 7}), 100)
    b = with_send(trace_of({"a": [1900] * 3 + [900] * 4}), 900)
    b = replace(b, blocks=Blocks.of(damaged=[False] * 3 + [True] * 4))
    [row] = diff(a, b).changes
    assert (row.a_ns, row.b_ns, row.samples_b, row.verdict) == (1000, 1000, 3, "same")


def test_names_on_one_side_are_listed_and_none_in_common_is_an_error():
    result = diff(trace_of({"a": [5], "old": [5]}), trace_of({"a": [5], "new": [5]}))
    assert (result.only_in_a, result.only_in_b) == (["old"], ["new"])
    with pytest.raises(EtwireError, match="no span name in common"):
        diff(trace_of({"a": [5]}), trace_of({"b": [5]}))
    for empty in (Trace(), trace_of({"a": [0]})):
        with pytest.raises(EtwireError, match="second trace has no span that took time"):
            diff(trace_of({"a": [5]}), empty)


@pytest.mark.parametrize("dump", sorted(GOLDEN.glob("*.etdp")), ids=lambda path: path.stem)
def test_a_real_etdump_is_the_same_as_itself(dump, etwire_command):
    status, out, _ = etwire_command("diff", dump, dump, "--fail-over", "0", "--json")
    assert status == 0
    assert {(row["verdict"], row["ratio"]) for row in json.loads(out)["changes"]} == {("same", 0)}


@pytest.mark.parametrize("limit", ["ten", "0.1", "-5%", "nan%", "%"])
def test_an_unclear_limit_is_wrong_usage(limit, etwire_command):
    status, _, err = etwire_command("diff", "a", "b", f"--fail-over={limit}")
    assert status == 2
    assert "not a percentage" in err
