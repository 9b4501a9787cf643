"""Traces made from columns, for tests of what comes after decoding."""

import random

import numpy as np

from etwire_host.model.columns import Allocations, Blocks, Counters, Marks, Spans
from etwire_host.model.trace import Boot, Trace, Track, Value


def trace_of(*spans, **fields):
    """Each span is (name, start, end), then optionally its track and block; in order of ending.

    Their `order` is 10, 20, ..., which leaves room for other events.
    """
    rows = [(*span, 0, 0)[:5] for span in spans]
    names = list(dict.fromkeys([*fields.pop("names", []), *(row[0] for row in rows), "Execute"]))
    number = {name: index for index, name in enumerate(names)}
    name, start, end, track, block = zip(*rows, strict=True) if rows else [()] * 5
    tracks = range(max(track, default=0) + 1)
    fields.setdefault("tracks", [Track(0, t + 1, f"task{t}" if t else "main") for t in tracks])
    blocks = max(block, default=0) + 1
    fields.setdefault("blocks", Blocks.of(name=[number["Execute"]] * blocks))
    fields.setdefault("boots", [Boot(hz=10**9, address_bits=32)])
    table = Spans.of(
        name=[number[each] for each in name],
        start=start,
        end=end,
        track=track,
        block=block,
        order=10 * np.arange(1, len(rows) + 1),
    )
    return Trace(names=names, spans=table, **fields)


def random_calls(seed, count, steps=(0, 0, 1, 2, 7), tick=1000, shortest=0):
    """A random program's spans in order of ending, and the row of each one's true caller."""
    chance = random.Random(seed)
    now, stack, spans, callers, row_of = 1000, [], [], [], {None: -1}
    begun = 0
    while begun < count or stack:
        now += chance.choice(steps)
        if begun < count and (not stack or chance.random() < 0.48):
            stack.append((begun, chance.choice("abcde"), now))
            begun += 1
        else:
            call, name, start = stack.pop()
            now = max(now, start + shortest)
            row_of[call] = len(spans)
            spans.append((name, start * tick, now * tick))
            callers.append(stack[-1][0] if stack else None)
    return spans, [row_of[caller] for caller in callers]


def random_intervals(seed, count, tracks=1, tick=1000):
    """Spans that tie and cross freely, in order of ending."""
    chance = random.Random(seed)
    spans = []
    for _ in range(count):
        start, length = chance.randrange(2 * count), chance.choice((0, 1, 2, 3, 5, 20))
        times = start * tick, (start + length) * tick
        spans.append((chance.choice("abc"), *times, chance.randrange(tracks)))
    return sorted(spans, key=lambda span: span[2])


def named_everywhere(name):
    """A trace that has the name in every place where a board can put one."""
    return trace_of(
        *[(name, 100 * run, 100 * run + 10 + run**3, 0, run) for run in range(4)],
        ("other", 0, 5, 1),
        tracks=[Track(0, 1, name), Track(0, 2)],
        blocks=Blocks.of(name=[0] * 4),
        values=[Value(0, 1, 1, delegate_name=name)],
        allocators={0: [name]},
        allocations=Allocations.of(allocator=[1], size=8, time=1),
        counters=Counters.of(name=[0]),
        marks=Marks.of(name=[0]),
        findings=[name],
    )


def many_spans(count, tick, longest=1000):
    """Runs of twenty spans in a row, with random lengths of up to so many ticks."""
    chance = np.random.default_rng(1)
    lengths = chance.integers(longest // 10, longest, count) * tick
    end = np.cumsum(lengths + chance.integers(0, longest // 50, count) * tick)
    rows = np.arange(count)
    return Trace(
        names=[*(f"layer{n}" for n in range(20)), "Execute"],
        spans=Spans.of(name=rows % 20, start=end - lengths, end=end, block=rows // 20, order=rows),
        blocks=Blocks.of(name=np.full(count // 20, 20)),
        boots=[Boot(hz=10**9)],
    )
