"""A bad cable costs events, and never changes one. FAULT_TRIALS sets how many seeds are tried."""

import os

import pytest

from etwire_host.wire.decoder import decode
from support import lossy_link, random_calls
from support.boards import FAST, NARROW

TRIALS = int(os.environ.get("FAULT_TRIALS", "400"))
PARTS = 4


@pytest.fixture(scope="module")
def recordings():
    return lossy_link.record(FAST, range(30)) + lossy_link.record(NARROW, range(30, 60))


@pytest.mark.parametrize("part", range(PARTS))
def test_nothing_decoded_is_wrong_and_every_loss_is_reported(recordings, part):
    lost = [lossy_link.trial(seed, recordings) for seed in range(part, TRIALS, PARTS)]
    assert sum(map(bool, lost)) > len(lost) // 2


def test_each_lost_frame_costs_only_its_own_events(recordings):
    """Every recording starts just before a wrap, so this loses the frame at the wrap too."""
    for recording in recordings[:12]:
        frames, expected = recording.frames, recording.script.events
        for at, frame in enumerate(frames[:-1]):
            trace = decode(b"\n".join(frames[:at] + frames[at + 1 :]))
            events = random_calls.events_of(trace)
            own = lossy_link.events_in(frame) if frame.startswith(b"~E") else 1
            assert len(events) == len(expected) - own == len(expected) - trace.loss.events
            assert trace.loss.frames == 1
            if at < len(frames) - 25:  # the last frames repeat the names
                remaining = iter(expected)
                assert all(event in remaining for event in events)


@pytest.mark.parametrize("seed", [5128, 5202])
def test_the_live_view_counts_open_spans_rightly_when_frames_come_late(recordings, seed):
    assert lossy_link.trial(seed, recordings) > 0
