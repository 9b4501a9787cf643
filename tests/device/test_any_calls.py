"""Whatever is called, the host decodes what was recorded."""

import pytest

from etwire_host.wire.decoder import decode
from support import random_calls, replay
from support.boards import NARROW, PORTABLE


@pytest.mark.parametrize("first_seed", [0, 40])
def test_the_host_decodes_what_was_called(board, first_seed):
    scripts = [random_calls.script(seed) for seed in range(first_seed, first_seed + 40)]
    runs = replay.split(board.output(replay.program(*(script.run for script in scripts))))
    for script, (stream, results) in zip(scripts, runs, strict=True):
        trace = decode(stream)
        assert all(result and "error" not in str(result) for result in results)
        assert random_calls.events_of(trace) == script.events
        assert random_calls.blocks_of(trace) == script.blocks
        assert sorted((span.name, span.start) for span in trace.incomplete) == script.left_open
        assert (trace.loss.frames, trace.loss.events) == (0, 0)
        assert trace.boots[0].terminated and not trace.blocks.damaged.any()


@pytest.mark.parametrize("board", [PORTABLE, NARROW], ids=lambda board: board.name)
def test_words_sent_through_binascii_decode_to_the_same(board):
    scripts = [random_calls.script(seed, 300, may_allocate=True) for seed in range(80, 110)]
    runs = replay.split(board.output(replay.program(*(script.run for script in scripts))))
    for script, (stream, _) in zip(scripts, runs, strict=True):
        assert b"~W2" in stream and b"~E2" not in stream
        assert random_calls.events_of(decode(stream)) == script.events
