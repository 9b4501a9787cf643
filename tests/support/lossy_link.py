"""A seeded bad cable, and the check that nothing decoded through it is wrong."""

import random
import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

from etwire_host.model.losses import describe_losses
from etwire_host.wire.decoder import decode
from etwire_host.wire.monitor import Monitor
from support import random_calls, replay

INTRUSIONS = [
    b"sensor 3: 21.5 C\r\n",
    b"Traceback (most recent call last):\r\n",
    b"\x1b]0;\xf0\x9f\x90\x8dcode.py | 10.2.1\x1b\\",
    b"\x1b[2K\x1b[0G",
    b"\x1b[",
    b"~E1",
    b"}0000\n",
    b"\r\n",
    b"\0\xff\xfe",
]
_UNKNOWN = re.compile(r"<unknown:\d+>")


@dataclass
class Recording:
    script: random_calls.Script
    stream: bytes
    frames: list  # each frame's text, without its line ending


def record(board, seeds):
    scripts = [random_calls.script(seed, 250, buffer_size=200) for seed in seeds]
    runs = replay.split(board.output(replay.program(*(script.run for script in scripts))))
    # The host's empty frame, which opens a stream, is none of the board's own.
    return [
        Recording(script, stream.replace(b"\n", b"\r\n"), re.findall(rb"~[^H][^~\n]*", stream))
        for script, (stream, _) in zip(scripts, runs, strict=True)
    ]


def damage(chance, stream):
    data = bytearray(stream)
    for _ in range(chance.choice([1, 1, 2, 5, 20])):
        at, run = chance.randrange(len(data) + 1), int(2 ** chance.uniform(0, 11))
        fault = chance.choice(["flip", "flip", "drop", "repeat", "intrude", "line", "cut"])
        if fault == "flip" and at < len(data):
            data[at] ^= 1 << chance.randrange(8)
        elif fault == "drop":
            del data[at : at + run]
        elif fault == "repeat":
            data[at:at] = data[max(0, at - run) : at]
        elif fault == "intrude":
            data[at:at] = chance.choice(INTRUSIONS)
        elif fault == "line":
            del data[data.rfind(b"\n", 0, at) + 1 : data.find(b"\n", at) + 1]
        elif chance.random() < 0.3:
            data = data[at:] if chance.random() < 0.5 else data[:at]
    return bytes(data)


def trial(seed, recordings):
    """Sends one to three boots, each but the last cut short by a reset. Gives the events lost."""
    chance = random.Random(seed)
    boots = chance.sample(recordings, chance.choice([1, 1, 2, 3]))
    sent = [boot.stream[: chance.randrange(len(boot.stream))] for boot in boots[:-1]]
    received = damage(chance, b"MPY: soft reboot\r\n".join([*sent, boots[-1].stream]))
    trace = decode(received)
    _check_live_view(chance, received, trace)
    plain = re.sub(rb"[\r\n\0]", b"", received)
    decoded = [trace.for_boot(n) for n in range(len(trace.boots) if trace else 0)]
    lost = 0
    for boot in boots:
        intact = [frame for frame in boot.frames if frame in received]
        own = next((each for each in decoded if _is_of(each, boot)), None)
        if own is None:
            assert not [frame for frame in intact if frame.startswith(b"~E")], "a boot is missing"
            continue
        decoded.remove(own)
        lost += _check(own, boot, intact, boot.frames[-1] in plain)
    assert not [each for each in decoded if each.boots[0].hz], "a boot was invented"
    return lost


def _check_live_view(chance, received, trace):
    """However the bytes are split, the monitor comes to the decoder's account."""
    monitor = Monitor()
    cuts = sorted(chance.randrange(len(received) + 1) for _ in range(chance.choice([0, 2, 8])))
    for start, stop in pairwise([0, *cuts, len(received)]):
        monitor.feed(received[start:stop])
    monitor.feed(b"", is_last=True)
    assert monitor.boots == (len(trace.boots) if trace else 0)
    if trace:
        assert monitor.lost_frames == trace.loss.frames
        # Only the decoder counts the events that were in lost frames.
        uncounted = [
            re.sub(r"and \d+ events?", "and an unknown number of events", phrase)
            for phrase in describe_losses(trace.boots, len(trace.incomplete))
        ]
        assert monitor.missing() == uncounted, monitor.missing()


def _is_of(trace, boot):
    return trace.boots[0].id == decode(boot.frames[0]).boots[0].id and trace.boots[0].hz


def _check(trace, boot, intact, end_arrived):
    events, expected = random_calls.events_of(trace), boot.script.events
    remaining = iter(expected)
    for event in events:
        assert any(_agrees(event, each) for each in remaining), f"never recorded: {event}"

    # An undamaged frame is never thrown away: those frames alone, cleanly sent, give no more.
    alone = decode(b"\n".join(intact))
    kinds = Counter(event[1] for event in events)
    assert not Counter(e[1] for e in (random_calls.events_of(alone) if alone else ())) - kinds
    assert len(events) >= sum(map(events_in, intact)) - len(_streamed(expected))

    missing, facts = len(expected) - len(events), trace.boots[0]
    assert facts.terminated or not end_arrived
    if facts.terminated:
        assert trace.loss.events == missing and (trace.loss.frames or not missing)
    else:
        assert trace.loss.events is None or trace.loss.events <= missing
    if len(intact) == len(boot.frames):
        assert events == expected and not trace.loss
    return missing


def events_in(frame):
    """Counted without the decoder: an event's tag is a letter, and a cell has five digits."""
    if not frame.startswith(b"~E"):
        return 0
    cells = sum(len(run) // 5 for run in re.findall(rb'[!"]([0-o]*)', frame[11:-5]))
    return cells + len(re.findall(rb"[p-t]", frame[11:-5]))


def _streamed(events):
    """Values whose tensors may have gone in frames of their own."""
    return [e for e in events if e[1] == "value" and "Tensor(" in repr(e[-1])]


def _agrees(decoded, recorded):
    """Equal, but for names that never arrived."""
    if isinstance(decoded, tuple) and isinstance(recorded, tuple):
        return len(decoded) == len(recorded) and all(map(_agrees, decoded, recorded))
    if isinstance(decoded, str) and isinstance(recorded, str) and _UNKNOWN.fullmatch(decoded):
        return True
    return decoded == recorded
