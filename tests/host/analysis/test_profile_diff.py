from dataclasses import replace

import pytest

from etwire_host import EtwireError, diff
from etwire_host.model.trace import Trace
from support.made_profiles import sampled, totalled


def verdicts(a, b):
    return {row.name: (row.per, row.verdict) for row in diff(a, b).changes}


def without_source(trace):
    (boot,) = trace.boots
    return replace(trace, boots=[replace(boot, profile=replace(boot.profile, sources={}))])


def as_whole_run(trace):
    profile = trace.boots[0].profile
    profile.facts.update(began=profile.start, returned=profile.end)
    return trace


@pytest.mark.parametrize("first", [sampled, totalled])
@pytest.mark.parametrize("second", [sampled, totalled])
def test_any_two_modes_compare_by_rounds_of_the_main_loop(first, second):
    assert {verdict for _, verdict in verdicts(first(), second()).values()} == {"same"}
    result = diff(first(), second(work_ms=6))
    cause = result.changes[0]
    assert (cause.name, cause.per, cause.verdict) == ("lib.work", "round", "slower")
    assert cause.ratio == pytest.approx(1)
    assert "lib.work" in [row.name for row in result.regressions(0.5)]


def test_scripts_that_ran_to_their_end_show_extra_calls():
    found = verdicts(as_whole_run(sampled()), as_whole_run(sampled(rounds=200)))
    assert found["lib.work"] == ("program", "slower")


def test_without_a_loop_counted_functions_compare_by_call():
    found = verdicts(totalled(has_loop=False), totalled(work_ms=2, has_loop=False))
    assert found["lib.work"] == ("call", "faster")


def test_a_change_within_the_sampling_error_is_not_claimed():
    few = [without_source(sampled(work_ms, rounds=3)) for work_ms in (3, 4)]
    many = [without_source(sampled(work_ms, rounds=300)) for work_ms in (3, 4)]
    assert verdicts(*few)["lib.work"] == ("second", "same")
    assert verdicts(*many)["lib.work"] == ("second", "slower")


def test_a_profile_does_not_compare_with_a_plain_trace():
    with pytest.raises(EtwireError, match="second trace has no function"):
        diff(sampled(), Trace())


def test_on_a_desktop_one_faster_function_is_no_drift_and_its_loop_is_faster_too():
    traces = [sampled(work_ms, rounds=300) for work_ms in (6, 1)]
    for trace in traces:
        trace.boots[0].profile.facts["run"] = {"is_desktop": True}
    assert diff(*traces).drift == 0
    assert {verdict for _, verdict in verdicts(*traces).values()} == {"faster"}
